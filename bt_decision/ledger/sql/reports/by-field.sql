-- Outcome rates by an input field, over completed runs.
-- A number with many values is cut into bands of about equal size, each named by its range.
-- $field = null  -- The input field, such as amount or address.city. Required.
-- $flow = null  -- Only this flow.
-- $good = ["approve"]  -- The true outcomes of good cases. Any other label is a bad case.
-- $bands = 10  -- A number with more values than this is cut into this many bands.
WITH by_value AS (
    SELECT runs.flow, input ->> ('/' || replace(replace(replace($field, '~', '~0'), '/', '~1'), '.', '/')) AS value,
           outcome, count(*) AS runs,
           count(label) AS labelled, count(label) FILTER (list_has_any(outcomes, $good)) AS judged,
           judged - count(*) FILTER (list_contains($good, label)) AS bad
    FROM runs JOIN flow_versions USING (version)
    WHERE status = 'completed' AND runs.flow = coalesce($flow, runs.flow)
      AND json_exists(spec -> '$.input.properties', '/' || replace(replace(split_part($field, '.', 1), '~', '~0'), '/', '~1'))
    GROUP BY ALL
), numbered AS (
    -- Text such as the postcode 01234 is no number.
    SELECT *, CASE WHEN NOT regexp_matches(value, '^0\d') THEN try_cast(value AS DOUBLE) END AS number FROM by_value
), numeric_flows AS (
    SELECT flow, sum(runs) FILTER (number IS NOT NULL) AS total FROM numbered GROUP BY flow
    HAVING count(number) = count(value) AND count(DISTINCT number) > $bands
), banded AS (
    SELECT *, CASE WHEN number IS NOT NULL
                   THEN (sum(runs) OVER (PARTITION BY flow ORDER BY number NULLS LAST) * $bands - 1) // total END AS rank
    FROM numbered LEFT JOIN numeric_flows USING (flow)
), cells AS (
    SELECT flow, coalesce(rank::VARCHAR, value) AS band, outcome, min(number) AS low, max(number) AS high,
           arg_min(value, coalesce(number, 0)) AS low_text, arg_max(value, coalesce(number, 0)) AS high_text,
           sum(runs) AS runs, sum(labelled) AS labelled, sum(judged) AS judged, sum(bad) AS bad
    FROM banded GROUP BY ALL
), named AS (
    SELECT *, min(low) OVER same AS lowest, runs / sum(runs) OVER same AS share,
           CASE WHEN lowest < max(high) OVER same
                THEN arg_min(low_text, low) OVER same || ' to ' || arg_max(high_text, high) OVER same
                ELSE low_text END AS value
    FROM cells
    WINDOW same AS (PARTITION BY flow, band)
)
SELECT flow, value, outcome, runs::BIGINT AS runs, round(share, 4) AS share,
       labelled::BIGINT AS labelled, round(bad / nullif(judged, 0), 4) AS bad_rate
FROM named
ORDER BY flow, lowest, value, outcome
