-- The cases just under a limit, nearest first.
-- $flow = null  -- Only this flow.
-- $fact = null  -- Only the limits on this fact.
-- $within = 0.05  -- How near counts, as a share of the limit.
-- $rows = 100  -- How many cases to list.
WITH nearest AS (
    SELECT DISTINCT run_id, path, fact, value, operator, threshold,
           (threshold - value) / abs(threshold) AS gap
    FROM stored.near_limits($within)
    WHERE is_under AND fact = coalesce($fact, fact) AND flow = coalesce($flow, flow)
    ORDER BY gap, run_id, path, fact
    LIMIT $rows
)
SELECT run_id, flow, path, fact, value, operator, threshold, status, outcome, label
FROM nearest JOIN runs USING (run_id)
ORDER BY gap, run_id, path, fact
