-- Which agents' signals agreed with the true outcome, over labelled runs.
-- For a signal that names an outcome, agreement is how often it named the true one.
-- For a number or a yes/no, auc is the chance that a bad case scored above a good one: 0.5 is a
-- coin's toss, 1 is a perfect risk score, and 0 is a perfect score on which high is good.
-- $flow = null  -- Only this flow.
-- $good = ["approve"]  -- The true outcomes of good cases. Any other label is a bad case.
-- $field = null  -- The field to judge, for signals whose values are objects.
WITH latest AS (
    -- A corrected fact has its signals worked out again, and the last one counts.
    SELECT flow, path, function_version, run_id, item,
           arg_max(coalesce(value ->> $field, value ->> '$'), seq) AS said
    FROM signals WHERE error IS NULL AND flow = coalesce($flow, flow) GROUP BY ALL
), by_score AS (
    SELECT latest.flow, path, function_version,
           CASE said WHEN 'true' THEN 1 WHEN 'false' THEN 0 ELSE try_cast(said AS DOUBLE) END AS score,
           count(*) AS cases,
           count(*) FILTER (list_contains(outcomes, said)) AS naming,
           count(*) FILTER (said = label) AS agreeing,
           count(*) FILTER (list_contains($good, label)) AS good,
           count(*) FILTER (list_has_any(outcomes, $good)) - good AS bad
    FROM latest JOIN runs USING (run_id) JOIN flow_versions USING (version)
    WHERE label IS NOT NULL GROUP BY ALL
), ranked AS (
    SELECT *, sum(good) OVER (PARTITION BY flow, path, function_version ORDER BY score NULLS LAST) - good / 2 AS good_below
    FROM by_score
)
SELECT flow, path, function_version, sum(cases)::BIGINT AS labelled,
       CASE WHEN sum(naming) > 0 THEN round(sum(agreeing) / sum(cases), 4) END AS agreement,
       round(sum(bad * good_below) FILTER (score IS NOT NULL)
             / nullif(sum(bad) FILTER (score IS NOT NULL) * sum(good) FILTER (score IS NOT NULL), 0), 4) AS auc
FROM ranked
GROUP BY ALL
ORDER BY 1, 2, 3
