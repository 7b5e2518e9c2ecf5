CREATE VIEW stored.trails AS
WITH tokens AS (
    SELECT version, trail, unnest(tokens) AS token, generate_subscripts(tokens, 1) AS place
    FROM (SELECT *, string_split(rtrim(trail, ' |'), ' ') AS tokens
          FROM (SELECT DISTINCT version, trail FROM stored.steps))
), parsed AS (
    SELECT *, regexp_extract(token, '[A-Za-z]+') AS code,
           string_split(regexp_extract(token, '[0-9/]+'), '/') AS slot
    FROM tokens
)
SELECT version, trail, place - 1 AS place, type, node, path, slot[2:]::INTEGER[] AS item,
       sum(length(token) - length(ltrim(token, '|'))) OVER so_far AS ticks,
       CASE WHEN code < 'a' THEN count(*) FILTER (code < 'a') OVER so_far END AS payload
FROM parsed JOIN stored.event_types USING (code)
LEFT JOIN (SELECT version AS v, * EXCLUDE (version) FROM stored.nodes) ON v = version AND number = try_cast(slot[1] AS INTEGER)
WINDOW so_far AS (PARTITION BY version, trail ORDER BY place);

CREATE VIEW events AS
SELECT run_id, (events + place)::INTEGER AS seq, (s.ticks + t.ticks)::INTEGER AS tick, ts, type, node,
       coalesce(payloads[payload], '{}')::JSON AS payload, path, item, step
FROM stored.steps s JOIN stored.trails t USING (version, trail);

CREATE VIEW runs AS
SELECT run_id, flow, version, status, CASE WHEN status = 'completed' THEN proposed END AS outcome,
       proposed, started_at, finished_at, input::JSON AS input
FROM stored.runs JOIN stored.flows USING (version);
