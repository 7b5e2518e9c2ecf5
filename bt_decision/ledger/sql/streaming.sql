-- The statements that take one batch of steps from the journal to the tables.

-- name: prepare
-- The SQL twin of core.values.plain. References stay, and so do enums of lists or objects.
-- In JSON text, {"$ can only open an object, so no pattern can match inside a string.
CREATE OR REPLACE TEMP MACRO without_scalar_marks(text) AS regexp_replace(
    text,
    '\{"\$(?:decimal|date|time|datetime|uuid|bytes|microseconds|enum)":("(?:[^"\\]|\\.)*"|[^"\[{,}]+)(?:,"of":"[^"]*")?\}',
    '\1', 'g'
);
CREATE OR REPLACE TEMP MACRO without_class_marks(text) AS regexp_replace(
    text, '(\[)\{"\$":"(?:tuple|set|frozenset|dict)"\},?|(\{)"\$":"[^"]*",?', '\1\2', 'g'
);

-- name: parse
CREATE OR REPLACE TEMP TABLE batch AS
WITH lines AS (
    SELECT unnest(string_split(decode($positions), chr(10))) AS position,
           unnest(string_split(decode($heads), chr(10))) AS head,
           unnest(string_split(decode($payloads), chr(10))) AS payload
), scalars AS (
    SELECT position, head, contains(payload, '$') AS marked,
           CASE WHEN marked THEN without_scalar_marks(payload) ELSE payload END AS payload
    FROM lines
), classes AS (
    SELECT position::BIGINT AS position, json_extract_string(head, '$[*]') AS head, marked,
           CASE WHEN marked AND contains(payload, '{"$":') THEN without_class_marks(payload)
                ELSE payload END AS payload
    FROM scalars
)
SELECT position, head[1] AS run_id, head[2]::INTEGER AS step,
       make_timestamptz(head[3]::BIGINT) AS ts, head[4] AS version, head[5] AS cause,
       head[6] AS status, head[7] AS proposed, head[8]::INTEGER AS ticks,
       head[9]::INTEGER AS events, head[10] AS trail,
       json_extract(nullif(payload, 'null'), '$.events[*]')::VARCHAR[] AS payloads,
       marked AND contains(payload, '{"$') AS marked
FROM classes;

-- name: survey
SELECT list(DISTINCT version), list(DISTINCT cause), bool_or(marked),
       max(position) FILTER (cause = 'erasure')
FROM batch;

-- name: find_enums
SELECT position, version FROM batch
WHERE marked AND contains(array_to_string(payloads, ''), '{"$enum":');

-- name: set_payloads
UPDATE batch SET payloads = fixed.payloads
FROM (SELECT unnest($positions) AS position, unnest($payloads) AS payloads) AS fixed
WHERE batch.position = fixed.position;

-- name: cite
CREATE OR REPLACE TEMP TABLE cited AS
SELECT DISTINCT run_id, unnest(
    regexp_extract_all(array_to_string(payloads, ''), '\{"\$snapshot":"[0-9a-f]{64}"\}')
) AS reference
FROM batch WHERE marked;

INSERT INTO stored.citations FROM cited ANTI JOIN stored.citations USING (run_id, reference);

SELECT DISTINCT reference FROM cited ANTI JOIN stored.snapshots USING (reference);

-- name: append
INSERT INTO stored.steps
SELECT position, run_id, step, ts, version, ticks, events, trail,
       to_base64(unhex(md5(version || trail)))[:12], payloads
FROM batch;

CREATE OR REPLACE TEMP TABLE latest AS
SELECT run_id, version, status, proposed, first_step, finished_at
FROM batch JOIN (
    SELECT max(position) AS position, min(step) AS first_step,
           arg_min(ts, position) FILTER (status IN ('completed', 'failed', 'cancelled')) AS finished_at
    FROM batch GROUP BY run_id
) USING (position);

-- A finished run's status never changes, which keeps this scan short.
UPDATE stored.runs
SET version = latest.version, status = latest.status, proposed = latest.proposed,
    finished_at = latest.finished_at
FROM latest
WHERE latest.first_step > 0 AND runs.finished_at IS NULL AND runs.run_id = latest.run_id;

INSERT INTO stored.runs
SELECT position, run_id, latest.version, latest.status, latest.proposed, ts, finished_at,
       payloads[1] -> 'input', NULL
FROM batch JOIN latest USING (run_id)
WHERE step = 0 ORDER BY position;

-- name: correct
-- A correction replaces whole fields; a migration replaces the whole input.
UPDATE stored.runs
SET input = to_json(list_reduce(
    changes,
    lambda fields, change: CASE WHEN change.whole THEN change.fields
                                ELSE map_concat(fields, change.fields) END,
    input::JSON::MAP(VARCHAR, JSON)
))
FROM (
    SELECT run_id, list(
        {whole: cause = 'arrive', fields: (payloads[1] -> 'input')::MAP(VARCHAR, JSON)}
        ORDER BY step
    ) AS changes
    FROM batch WHERE cause IN ('facts', 'arrive') AND payloads IS NOT NULL GROUP BY run_id
) AS corrected
WHERE runs.run_id = corrected.run_id;

-- name: label
UPDATE stored.runs SET label = labelled.label
FROM (
    SELECT run_id, arg_max_null(payloads[1] ->> 'label', step) AS label
    FROM batch WHERE cause = 'label' GROUP BY run_id
) AS labelled
WHERE runs.run_id = labelled.run_id;
