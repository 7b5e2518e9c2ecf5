-- For each limit in an expression, how many runs came just under it and just over it.
-- Far more under than over suggests that cases are shaped to fit. A value on the limit itself is on
-- the side that the comparison puts it. Whole numbers get as many values on each side, at least one.
-- $flow = null  -- Only this flow.
-- $within = 0.05  -- How near counts, as a share of the limit.
WITH around AS (
    SELECT flow, path, fact, operator, threshold, run_id, value,
           abs(threshold) * $within * (1 + 1e-12) AS reach,
           value < threshold OR (value = threshold AND operator IN ('>', '<=')) AS is_under
    FROM comparisons
    WHERE (abs(value - threshold) <= reach OR (abs(value - threshold) = 1 AND threshold % 1 = 0))
      AND flow = coalesce($flow, flow)
), near AS (
    SELECT DISTINCT flow, path, fact, operator, threshold, run_id, is_under
    FROM around
    QUALIFY CASE
        WHEN threshold % 1 = 0 AND bool_and(value % 1 = 0) OVER (PARTITION BY flow, path, fact)
        THEN abs(value - threshold - if(operator IN ('>', '<='), 0.5, -0.5)) < greatest(floor(reach), 1)
        ELSE abs(value - threshold) <= reach END
)
SELECT flow, path, fact, operator, threshold,
       count(*) FILTER (is_under) AS just_under, count(*) FILTER (NOT is_under) AS just_over
FROM near
GROUP BY ALL
ORDER BY just_under - just_over DESC, 1, 2, 3, 4, 5
