-- Each stored version, in the order of first use.
SELECT version, flow, min(ts), count(DISTINCT run_id)
FROM stored.steps JOIN stored.flows USING (version)
GROUP BY ALL ORDER BY min(position)
