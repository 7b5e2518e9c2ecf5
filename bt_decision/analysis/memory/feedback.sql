SELECT flow, node, run_id, ts, data ->> 'by', data ->> 'text'
FROM stored.events WHERE type = 'rule.feedback' AND data IS NOT NULL ORDER BY ts, run_id, seq
