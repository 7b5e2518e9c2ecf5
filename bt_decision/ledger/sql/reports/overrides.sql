-- Where people changed a proposed outcome, and who was right by the label.
-- $flow = null  -- Only this flow.
WITH changed AS (
    -- After a correction the same answer is applied again, and counts once.
    SELECT DISTINCT run_id, flow, path, array_to_string(decided_by, ', ') AS decided_by,
           replaces AS proposed, outcome AS decided
    FROM decisions
    WHERE source = 'person' AND outcome <> replaces AND flow = coalesce($flow, flow)
)
SELECT changed.flow, path, decided_by, changed.proposed, decided, count(*) AS overrides,
       count(label) AS labelled,
       count(*) FILTER (label = decided) AS person_right,
       count(*) FILTER (label = changed.proposed) AS proposal_right
FROM changed JOIN runs USING (run_id)
GROUP BY ALL
ORDER BY overrides DESC, 1, 2, 3, 4, 5
