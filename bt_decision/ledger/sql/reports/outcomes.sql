-- Outcomes by week and version.
-- Weeks start on Monday, in UTC. A run that has not completed counts under its status.
-- $flow = null  -- Only this flow.
SELECT date_trunc('week', make_timestamp(epoch_us(started_at)))::DATE AS week,
       flow, version[:8] AS version, status, outcome, count(*) AS runs,
       round(count(*) / sum(count(*)) OVER (PARTITION BY week, flow, runs.version), 4) AS share
FROM runs
WHERE flow = coalesce($flow, flow)
GROUP BY week, flow, runs.version, status, outcome
ORDER BY ALL
