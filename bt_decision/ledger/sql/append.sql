CREATE OR REPLACE TEMP TABLE batch AS
SELECT position, head[1] AS run_id, head[2]::INTEGER AS step,
       make_timestamptz(head[3]::BIGINT) AS ts, head[4] AS version, head[5] AS cause,
       head[6] AS status, head[7] AS proposed, head[8]::INTEGER AS ticks,
       head[9]::INTEGER AS events, head[10] AS trail, payloads
FROM (
    SELECT position::BIGINT AS position, json_extract_string(head, '$[*]') AS head,
           json_extract(nullif(payload, ''), '$.events[*]')::VARCHAR[] AS payloads
    FROM (SELECT unnest(string_split(decode($1), chr(10))) AS position,
                 unnest(string_split(decode($2), chr(10))) AS head,
                 unnest(string_split(decode($3), chr(10))) AS payload)
);

INSERT INTO stored.steps BY NAME SELECT * EXCLUDE (status, proposed) FROM batch;

INSERT INTO stored.runs
SELECT position, run_id, version, status, proposed, ts, NULL, payloads[1]->'input' FROM batch WHERE step = 0;

UPDATE stored.runs r SET version = b.version, status = b.status, proposed = b.proposed, finished_at = b.finished_at
FROM (SELECT run_id, arg_max(version, step) AS version, arg_max(status, step) AS status, arg_max_null(proposed, step) AS proposed,
   min(ts) FILTER (status IN ('completed', 'failed', 'cancelled')) AS finished_at FROM batch GROUP BY run_id) b
WHERE r.run_id = b.run_id;
