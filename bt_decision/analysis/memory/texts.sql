-- What people and directors have written in runs, each distinct text once. Rules' own reasons are
-- found in the specs instead.
SELECT what, flow, node, text, arg_max(run_id, ts), max(ts), count(DISTINCT run_id)
FROM (
    SELECT flow, node, run_id, ts,
           CASE type WHEN 'judgement.recorded' THEN 'judgement' WHEN 'rule.feedback' THEN 'feedback'
                     WHEN 'signal.generated' THEN 'reasoning' ELSE 'reason' END AS what,
           CASE type WHEN 'judgement.recorded' THEN payload
                     WHEN 'rule.feedback' THEN payload -> 'text'
                     WHEN 'signal.generated' THEN payload -> 'reasoning'
                     ELSE payload -> 'reason' END AS text
    FROM stored.whole_events
    WHERE type IN ('judgement.recorded', 'rule.feedback', 'human_gate.approved', 'human_gate.rejected',
                   'human_gate.answered', 'human_gate.reassigned', 'facts.provided', 'flow.cancelled',
                   'flow.retried', 'flow.migrated', 'action.settled', 'run.labelled')
       OR (type = 'signal.generated' AND (settings ->> 'finding') = 'true')
)
WHERE text IS NOT NULL
GROUP BY ALL ORDER BY max(ts) DESC, text
