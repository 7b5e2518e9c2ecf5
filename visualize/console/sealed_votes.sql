-- The views of these names, without the votes that a second reviewer must not see yet.
WITH votes AS (
    FROM main.votes
    WHERE run_id NOT IN (SELECT run_id FROM runs WHERE status IN ('waiting', 'error'))
       OR (version, path) NOT IN (
           SELECT version, path FROM nodes WHERE (settings ->> 'quorum')::INTEGER > 1
       )
), human_tasks AS (
    SELECT * REPLACE (CASE status WHEN 'open' THEN [] ELSE voters END AS voters)
    FROM main.human_tasks
)
