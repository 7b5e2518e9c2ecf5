-- What waits, on whom, and what is due.
-- $flow = null  -- Only this flow.
-- $now = null  -- The present instant. By default, the engine's clock.
-- $soon = 24  -- How many hours ahead a deadline counts as due soon.
WITH open AS (
    SELECT flow, path, 'human' AS kind, opened_at, due,
           coalesce(claimed_by, nullif(array_to_string(reviewers || ['role ' || role FOR role IN roles], ', '), ''), 'anyone') AS waits_for
    FROM human_tasks WHERE status = 'open'
    UNION ALL
    SELECT flow, path, kind, opened_at, due, needs
    FROM waits WHERE status = 'open' AND kind <> 'human'
), clock AS (
    SELECT epoch_us(coalesce($now::TIMESTAMPTZ, now())) AS now
)
SELECT flow, path, kind, waits_for, count(*) AS waits,
       count(*) FILTER (epoch_us(due) <= now) AS overdue,
       count(*) FILTER (epoch_us(due) > now AND epoch_us(due) <= now + $soon * 3.6e9) AS due_soon,
       min(due) AS first_due,
       round(max(now - epoch_us(opened_at)) / 3.6e9, 2) AS oldest_hours
FROM open, clock
WHERE flow = coalesce($flow, flow)
GROUP BY ALL
ORDER BY overdue DESC, waits DESC, flow, path, kind, waits_for
