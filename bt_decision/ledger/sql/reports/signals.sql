-- Which agents' signals agreed with the true outcome, over labelled runs.
-- For a signal that names an outcome, agreement is how often it named the true one.
-- For a number or a yes/no, auc is the chance that a bad case scored above a good one: 0.5 is a
-- coin's toss, 1 is a perfect risk score, and 0 is a perfect score on which high is good.
-- $flow = null  -- Only this flow.
-- $good = ["approve"]  -- The true outcomes of good cases. Any other label is a bad case.
-- $field = null  -- The field to judge, for signals whose values are objects.
WITH latest AS (
    -- A corrected fact has its signals worked out again, and the last one counts.
    SELECT version, path, run_id, item, arg_max(coalesce(value ->> $field, value ->> '$'), seq) AS said
    FROM signals WHERE flow = coalesce($flow, flow) GROUP BY ALL
), counted AS (
    SELECT latest.version, path, said, label, count(*) AS cases
    FROM latest JOIN runs USING (run_id)
    WHERE label IS NOT NULL AND said IS NOT NULL GROUP BY ALL
), by_score AS (
    SELECT flow, path, settings ->> '$.fn.version' AS function_version,
           CASE said WHEN 'true' THEN 1 WHEN 'false' THEN 0 ELSE try_cast(said AS DOUBLE) END AS score,
           sum(cases) AS cases, bool_or(list_contains(outcomes, said)) AS names_outcome,
           sum(CASE WHEN said = label THEN cases ELSE 0 END) AS agreeing,
           sum(CASE WHEN list_contains($good, label) THEN cases ELSE 0 END) AS good,
           sum(CASE WHEN list_has_any(outcomes, $good) THEN cases ELSE 0 END) - good AS bad
    FROM counted JOIN nodes USING (version, path) JOIN flow_versions USING (flow, version)
    GROUP BY ALL
), ranked AS (
    SELECT *, sum(good) OVER (PARTITION BY flow, path, function_version ORDER BY score NULLS LAST) - good / 2 AS good_below
    FROM by_score
)
SELECT flow, path, function_version, sum(cases)::BIGINT AS labelled,
       CASE WHEN bool_or(names_outcome) THEN round(sum(agreeing) / sum(cases), 4) END AS agreement,
       round(sum(bad * good_below) FILTER (score IS NOT NULL)
             / nullif(sum(bad) FILTER (score IS NOT NULL) * sum(good) FILTER (score IS NOT NULL), 0), 4) AS auc
FROM ranked
GROUP BY ALL
ORDER BY 1, 2, 3
