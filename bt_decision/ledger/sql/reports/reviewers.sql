-- For each reviewer: the backlog, the median and 95th percentile of hours to answer, and rubber-stamping.
-- The backlog is the open tasks that they have claimed, and the unclaimed ones that they could answer
-- by name or in a role that they have used before. An answer is hasty if it comes soon after the task
-- opened or after the reviewer's previous answer. A rubber stamp, over enough answers, passes or
-- follows the proposal nearly always. Every answer given counts, even if the facts changed later.
-- $flow = null  -- Only this flow.
-- $hasty = 10  -- Seconds within which an answer is hasty.
-- $enough = 20  -- How many answers it takes to be called a rubber stamp.
-- $nearly_always = 0.98  -- The share of answers that counts as nearly always.
WITH answers AS (
    SELECT lower(trim(reviewer)) AS person, reviewer, roles, hours, passing, option = proposed AS follows,
           epoch_us(ts) - epoch_us(greatest(opened_at, lag(ts) OVER (PARTITION BY person ORDER BY ts, opened_at)))
               < $hasty * 1e6 AS is_hasty
    FROM votes WHERE flow = coalesce($flow, flow)
), queues AS (
    SELECT lower(trim(claimed_by)) AS holder, roles, [lower(trim(name)) FOR name IN reviewers] AS named,
           [lower(trim(name)) FOR name IN voters] AS voted, count(*) AS tasks
    FROM human_tasks WHERE status = 'open' AND flow = coalesce($flow, flow) GROUP BY ALL
), habits AS (
    SELECT person, min(reviewer) AS reviewer, count(*) AS answers,
           list_distinct(flatten(list(DISTINCT roles))) AS own_roles,
           quantile_cont(hours, [0.5, 0.95]) AS hours, avg(passing::INTEGER) AS pass_rate,
           avg(follows::INTEGER) AS follow_rate, avg(is_hasty::INTEGER) AS hasty_rate
    FROM answers GROUP BY person
), people AS (
    FROM habits FULL JOIN (
        SELECT DISTINCT unnest(CASE WHEN holder IS NULL THEN named ELSE [holder] END) AS person FROM queues
    ) USING (person)
)
SELECT coalesce(reviewer, person) AS reviewer,
       (SELECT coalesce(sum(tasks), 0)::BIGINT FROM queues
        WHERE coalesce(holder = person, NOT list_contains(voted, person) AND (
            list_contains(named, person) OR list_has_any(roles, own_roles) OR len(named || roles) = 0
        ))) AS backlog,
       coalesce(answers, 0) AS answers, round(hours[1], 2) AS p50_hours, round(hours[2], 2) AS p95_hours,
       round(pass_rate, 4) AS pass_rate, round(follow_rate, 4) AS follow_rate,
       round(hasty_rate, 4) AS hasty_rate,
       coalesce(answers >= $enough AND greatest(pass_rate, follow_rate) >= $nearly_always, false) AS rubber_stamp
FROM people
ORDER BY backlog DESC, answers DESC, reviewer
