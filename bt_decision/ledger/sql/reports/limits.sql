-- For each limit in an expression, how many runs came just under it and just over it.
-- Far more under than over suggests that cases are shaped to fit. A value on the limit itself is on
-- the side that the comparison puts it. Whole numbers get as many values on each side, at least one.
-- $flow = null  -- Only this flow.
-- $within = 0.05  -- How near counts, as a share of the limit.
WITH near AS (
    SELECT DISTINCT flow, path, fact, operator, threshold, run_id, is_under
    FROM stored.near_limits($within) WHERE flow = coalesce($flow, flow)
)
SELECT flow, path, fact, operator, threshold,
       count(*) FILTER (is_under) AS just_under, count(*) FILTER (NOT is_under) AS just_over
FROM near
GROUP BY ALL
ORDER BY just_under - just_over DESC, 1, 2, 3, 4, 5
