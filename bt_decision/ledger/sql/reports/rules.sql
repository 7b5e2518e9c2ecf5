-- How often each rule, condition and boundary was checked and held. Those that never fire come first.
-- A rule that keeps its path and its expression counts as one across versions.
-- $flow = null  -- Only this flow.
WITH checks AS (
    SELECT version, path, count(*) AS checked, count(*) FILTER (held) AS fired,
           max(ts) FILTER (held) AS last_fired
    FROM conditions GROUP BY ALL
)
SELECT flow, path, kind, expression, coalesce(sum(checked), 0)::BIGINT AS checked,
       coalesce(sum(fired), 0)::BIGINT AS fired, coalesce(sum(fired), 0) = 0 AS never_fires,
       max(last_fired) AS last_fired
FROM nodes LEFT JOIN checks USING (version, path)
WHERE expression IS NOT NULL AND flow = coalesce($flow, flow)
GROUP BY flow, path, kind, expression
ORDER BY fired, flow, path, expression
