-- For each boundary: its referrals, approval rate, bad rate and review hours.
-- One is too strict if people pass nearly all that it refers, and those cases are no worse than the rest.
-- Rates of bad cases are among labelled runs. Review hours are the time that closed tasks stood open.
-- $flow = null  -- Only this flow.
-- $good = ["approve"]  -- The true outcomes of good cases. Any other label is a bad case.
WITH reached AS (
    SELECT flow, path, run_id, bool_or(held) AS referred
    FROM conditions WHERE kind = 'Boundary' GROUP BY ALL
), reviewed AS (
    -- A referral is approved if the last answer in it was a passing one.
    SELECT flow, boundary AS path, run_id, sum(hours) AS hours,
           arg_max(passed::INTEGER, (closed_at, opened_at, length(wait_id), wait_id)) AS approved
    FROM human_tasks WHERE status <> 'open' GROUP BY ALL
), judged AS (
    SELECT run_id, label,
           CASE WHEN list_has_any(outcomes, $good) THEN NOT list_contains($good, label) END::INTEGER AS bad
    FROM runs JOIN flow_versions USING (version)
    WHERE label IS NOT NULL
)
SELECT flow, path, count(*) AS reached, count(*) FILTER (referred) AS referrals,
       round(avg(referred::INTEGER), 4) AS referral_rate,
       count(approved) AS answered, round(avg(approved), 4) AS approval_rate,
       count(label) FILTER (referred) AS labelled,
       round(avg(bad) FILTER (referred), 4) AS bad_rate,
       round(avg(bad) FILTER (approved = 1), 4) AS bad_rate_approved,
       round(avg(bad) FILTER (NOT referred), 4) AS bad_rate_not_referred,
       round(coalesce(sum(hours), 0), 2) AS review_hours
FROM reached LEFT JOIN reviewed USING (flow, path, run_id) LEFT JOIN judged USING (run_id)
WHERE flow = coalesce($flow, flow)
GROUP BY ALL
ORDER BY approval_rate DESC NULLS LAST, flow, path
