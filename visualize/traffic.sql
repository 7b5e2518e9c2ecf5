-- For each node of one version: the runs that reached it, and how each of them last left it.
-- Most runs take one of a few ways through a flow, so only one run of each way is taken apart.
WITH signed AS (
    SELECT run_id, sum(hash(step, trail)) AS way
    FROM stored.steps
    WHERE version = $1
    GROUP BY run_id
), ways AS (
    SELECT any_value(run_id) AS run_id, count(*) AS runs FROM signed GROUP BY way
), trails AS (
    SELECT run_id, runs,
           regexp_extract_all(string_agg(trail, '' ORDER BY step), '[a-z]\d+') AS marks
    FROM stored.steps JOIN ways USING (run_id)
    WHERE version = $1
    GROUP BY run_id, runs
), latest AS (
    SELECT runs, mark[2:]::INTEGER AS number, arg_max(mark[1], place) AS code
    FROM (
        SELECT run_id, runs, unnest(marks) AS mark, generate_subscripts(marks, 1) AS place
        FROM trails
    )
    GROUP BY run_id, runs, number
)
SELECT number, code, sum(runs) FROM latest GROUP BY ALL
