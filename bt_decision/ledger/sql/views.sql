-- The ledger's views. docs/ledger.md describes those outside the schema `stored`.
-- DuckDB 1.5 must read them too: it cannot cast a sliced list, and its list_reduce keeps to one type.

-- Puts large values back where a JSON text holds their references.
CREATE MACRO stored.filled(text, large) AS (
    CASE WHEN len(large) > 0 AND contains(text, '{"$')
         THEN list_reduce(
             large,
             lambda so_far, one: {reference: '', content: replace(so_far.content, one.reference, one.content)},
             {reference: '', content: text::VARCHAR}
         ).content
         ELSE text END
)::JSON;

CREATE MACRO stored.hours(since, until) AS (epoch_us(until) - epoch_us(since)) / 3.6e9;

-- Each distinct trail is split into its events only once. core/events.py describes trails: a code
-- is one small letter, or two capitals if it takes the next payload. `payload` is that one's index.
CREATE VIEW stored.trails AS
WITH split AS (
    SELECT shape, version, string_split(rtrim(replace(trail, '|', '')), ' ') AS tokens,
           range(1, len(tokens) + 1) AS places,
           list_where(places, [token < 'a' FOR token IN tokens]) AS with_payload,
           with_payload || list_where(places, [token >= 'a' FOR token IN tokens]) AS payloads_first,
           flatten(list_transform(
               string_split(trail, ' '),
               lambda token, place: repeat([place], strlen(token) - strlen(replace(token, '|', '')))
           )) AS tick_starts
    FROM (
        SELECT shape, any_value(version) AS version, any_value(trail) AS trail
        FROM stored.steps GROUP BY shape
    )
), tokens AS (
    SELECT shape, version, tick_starts, unnest(payloads_first) AS nth,
           unnest(list_select(tokens, payloads_first)) AS token,
           unnest(range(1, len(with_payload) + 1)) AS payload
    FROM split
), parsed AS (
    SELECT shape, version, type, (nth - 1)::INTEGER AS place, payload,
           len([start FOR start IN tick_starts IF start <= nth])::INTEGER AS ticks,
           try_cast(split_part(substr(token, strlen(code) + 1), '/', 1) AS INTEGER) AS number,
           [part::INTEGER FOR part IN list_slice(string_split(token, '/'), 2, -1)] AS item
    FROM tokens JOIN stored.event_types ON code = left(token, CASE WHEN payload IS NULL THEN 1 ELSE 2 END)
)
FROM parsed
JOIN (SELECT version, flow, large_params FROM stored.flows) USING (version)
LEFT JOIN stored.nodes USING (version, number);

-- Every event, with large values still as references in `data`.
CREATE VIEW stored.events AS
SELECT run_id, events + place AS seq, steps.ticks + trails.ticks AS tick, ts, type, node, path,
       item, step, flow, trails.version, number, kind, boundary, settings, large_params,
       payloads[payload] AS data
FROM stored.steps JOIN stored.trails USING (shape);

CREATE VIEW stored.run_snapshots AS
SELECT run_id, list({reference: reference, content: content}) AS snapshots
FROM stored.citations JOIN stored.snapshots USING (reference)
GROUP BY run_id;

CREATE VIEW stored.whole_events AS
SELECT *, stored.filled(stored.filled(data, snapshots), large_params) AS payload
FROM stored.events LEFT JOIN stored.run_snapshots USING (run_id);

CREATE VIEW events AS
SELECT run_id, seq, tick, ts, type, node, coalesce(payload, '{}')::JSON AS payload, path, item, step
FROM stored.whole_events;

CREATE VIEW runs AS
SELECT run_id, flow, version, status, CASE WHEN status = 'completed' THEN proposed END AS outcome,
       proposed, started_at, finished_at, stored.filled(input, snapshots) AS input, label, position
FROM stored.runs JOIN stored.flows USING (version) LEFT JOIN stored.run_snapshots USING (run_id);

CREATE VIEW flow_versions AS
SELECT flow, version, outcomes, params, spec FROM stored.flows;

CREATE VIEW nodes AS
SELECT flow, version, number, node, path, kind, parent, boundary,
       settings ->> 'when' AS expression, settings
FROM stored.nodes JOIN stored.flows USING (version);

CREATE VIEW decisions AS
SELECT run_id, seq, ts, flow, version, node, path, item, data ->> 'outcome' AS outcome,
       CASE WHEN json_exists(data, 'by') THEN 'person'
            WHEN json_exists(data, 'expired') THEN 'expiry'
            WHEN data IS NOT NULL THEN 'rule' END AS source,
       (data -> 'by')::VARCHAR[] AS decided_by, data ->> 'reason' AS reason,
       data ->> 'replaces' AS replaces, stands
FROM (
    SELECT *, seq = max(seq) OVER (PARTITION BY run_id) AS stands
    FROM stored.events WHERE type IN ('decision.made', 'decision.withdrawn')
)
WHERE type = 'decision.made';

CREATE VIEW signals AS
SELECT run_id, seq, ts, flow, version, node, path, item, kind, payload -> 'value' AS value,
       try_cast(data ->> 'value' AS DOUBLE) AS number, data ->> 'error' AS error,
       payload -> 'args' AS args, settings ->> '$.fn.name' AS function,
       settings ->> '$.fn.version' AS function_version, data ->> 'code' AS code,
       try_cast(data ->> 'confidence' AS DOUBLE) AS confidence, data ->> 'model' AS model, payload
FROM stored.whole_events
-- An Aggregate with a function of its own records that call as well as its result.
WHERE type IN ('signal.generated', 'signal.failed', 'signal.aggregated')
  AND (type, kind) <> ('signal.generated', 'Aggregate');

CREATE VIEW conditions AS
SELECT run_id, seq, ts, flow, version, node, path, item, kind, settings ->> 'when' AS expression,
       type <> 'condition.not_met' AS held, payload AS facts
FROM stored.whole_events
WHERE type IN ('condition.met', 'condition.not_met', 'boundary.triggered');

CREATE VIEW comparisons AS
SELECT run_id, events + place AS seq, ts, flow, steps.version, node, path, item, fact,
       try_cast(payloads[payload] ->> pointer AS DOUBLE) AS value, operator, threshold
FROM stored.steps
JOIN (
    FROM stored.trails JOIN stored.limits USING (version, number)
    WHERE type IN ('condition.met', 'condition.not_met', 'boundary.triggered')
) USING (shape);

-- The comparisons within a share of their limit, and on which side of it each fell.
-- Whole numbers get as many values on each side, at least one.
CREATE MACRO stored.near_limits(share) AS TABLE
WITH around AS (
    SELECT flow, path, fact, operator, threshold, run_id, value,
           abs(threshold) * share * (1 + 1e-12) AS reach,
           value < threshold OR (value = threshold AND operator IN ('>', '<=')) AS is_under
    FROM comparisons
    WHERE abs(value - threshold) <= reach OR (abs(value - threshold) = 1 AND threshold % 1 = 0)
)
FROM around
QUALIFY CASE
    WHEN threshold % 1 = 0 AND bool_and(value % 1 = 0) OVER (PARTITION BY flow, path, fact)
    THEN abs(value - threshold - if(operator IN ('>', '<='), 0.5, -0.5)) < greatest(floor(reach), 1)
    ELSE abs(value - threshold) <= reach END;

CREATE VIEW boundaries AS
SELECT run_id, seq, ts, flow, version, node, path, item, settings ->> 'when' AS expression,
       payload AS facts
FROM stored.whole_events WHERE type = 'boundary.triggered';

CREATE VIEW labels AS
SELECT run_id, seq, ts, flow, version, data ->> 'label' AS label, data ->> 'by' AS labelled_by,
       data ->> 'reason' AS reason
FROM stored.events WHERE type = 'run.labelled' AND data IS NOT NULL;

-- The events that name a wait. Erasure takes the name away, so erased runs have none.
CREATE VIEW stored.wait_events AS
SELECT *, data ->> 'wait' AS wait_id FROM stored.events WHERE data IS NOT NULL;

CREATE VIEW waits AS
SELECT wait_id, run_id, latest.flow, latest.version, latest.node, latest.path, latest.item,
       kind, opened_at, due, CASE WHEN status <> 'open' THEN latest.ts END AS closed_at, status,
       needs
FROM (
    SELECT wait_id, run_id, min(ts) AS opened_at,
           arg_max({flow: flow, version: version, node: node, path: path, item: item, ts: ts}, seq) AS latest,
           arg_max(CASE type WHEN 'wait.opened' THEN data ->> 'kind' WHEN 'action.abandoned' THEN 'effect' END, seq) AS kind,
           arg_max(CASE type WHEN 'wait.closed' THEN data ->> 'how' ELSE 'open' END, seq) AS status,
           max(CASE type WHEN 'wait.opened' THEN (data ->> 'due')::TIMESTAMPTZ END) AS due,
           max(CASE type WHEN 'wait.opened' THEN coalesce(data ->> 'needs', data ->> 'event') END) AS needs
    FROM stored.wait_events
    WHERE type IN ('wait.opened', 'wait.closed')
       OR (type = 'action.abandoned' AND (settings ->> 'idempotent') = 'false')
    GROUP BY wait_id, run_id
);

CREATE VIEW stored.assignments AS
SELECT wait_id, run_id, flow, version, node, path, item, boundary, ts AS opened_at,
       (data ->> 'due')::TIMESTAMPTZ AS due, data ->> 'proposed' AS proposed,
       (data -> 'roles')::VARCHAR[] AS roles, (data -> 'reviewers')::VARCHAR[] AS reviewers
FROM stored.wait_events WHERE type = 'human_gate.assigned';

CREATE VIEW votes AS
SELECT wait_id, run_id, seq, ts, vote.flow, vote.version, vote.node, vote.path, vote.item,
       data ->> 'by' AS reviewer, coalesce((data -> 'roles')::VARCHAR[], []) AS roles,
       data ->> 'option' AS option,
       list_contains((settings -> 'passing')::VARCHAR[], option) AS passing, proposed,
       data ->> 'reason' AS reason, payload -> 'form' AS form, opened_at,
       stored.hours(opened_at, ts) AS hours
FROM (SELECT *, data ->> 'wait' AS wait_id FROM stored.whole_events) AS vote
JOIN stored.assignments USING (run_id, wait_id)
WHERE type IN ('human_gate.approved', 'human_gate.rejected', 'human_gate.answered');

CREATE VIEW human_tasks AS
WITH later AS (
    SELECT run_id, wait_id,
           max(ts) FILTER (type = 'wait.closed') AS closed_at,
           max(CASE type WHEN 'wait.closed' THEN data ->> 'how' END) AS how,
           count(*) FILTER (type = 'human_gate.escalated') AS escalations,
           bool_or(type = 'human_gate.approved') AS approved,
           arg_max(data, seq) FILTER (is_vote) AS last_vote,
           list(data ->> 'by') FILTER (is_vote) AS voters,
           -- A vote, a release or new people end a claim. A mere reminder does not.
           arg_max_null(CASE type WHEN 'human_gate.claimed' THEN data ->> 'by' END, seq)
               FILTER (NOT is_reminder) AS claimed_by,
           list_sort(list(handover) FILTER (handover IS NOT NULL)) AS handovers
    FROM (
        SELECT *, type IN ('human_gate.approved', 'human_gate.rejected', 'human_gate.answered') AS is_vote,
               CASE type WHEN 'human_gate.escalated'
                    THEN json_array_length(data, 'roles') + json_array_length(data, 'reviewers') = 0
                    ELSE false END AS is_reminder,
               CASE WHEN type IN ('human_gate.escalated', 'human_gate.reassigned') THEN {
                   seq: seq, replaces: type = 'human_gate.reassigned',
                   roles: (data -> 'roles')::VARCHAR[], reviewers: (data -> 'reviewers')::VARCHAR[]
               } END AS handover
        FROM stored.wait_events
        WHERE type = 'wait.closed' OR (type LIKE 'human_gate.%' AND type <> 'human_gate.assigned')
    )
    GROUP BY run_id, wait_id
), tasks AS (
    -- An escalation adds people. A reassignment replaces them, but keeps the roles if it names none.
    SELECT *, CASE WHEN handovers IS NOT NULL THEN list_reduce(
        handovers,
        lambda so_far, one: {
            seq: 0, replaces: false,
            roles: CASE WHEN one.replaces AND len(one.roles) > 0 THEN one.roles
                        ELSE so_far.roles || one.roles END,
            reviewers: CASE WHEN one.replaces THEN one.reviewers
                            ELSE so_far.reviewers || one.reviewers END
        },
        {seq: 0, replaces: false, roles: roles, reviewers: reviewers}
    ) END AS people
    FROM stored.assignments LEFT JOIN later USING (run_id, wait_id)
)
SELECT wait_id, run_id, flow, version, node, path, item, boundary, coalesce(how, 'open') AS status,
       opened_at, due, closed_at, stored.hours(opened_at, closed_at) AS hours, proposed,
       CASE how WHEN 'answered' THEN last_vote ->> 'option' END AS answer,
       CASE how WHEN 'answered' THEN last_vote ->> 'by' END AS answered_by,
       CASE how WHEN 'answered' THEN approved END AS passed,
       list_sort(list_distinct(coalesce(people.roles, roles))) AS roles,
       list_sort(list_distinct(coalesce(people.reviewers, reviewers))) AS reviewers,
       coalesce(list_sort(voters), []) AS voters, claimed_by, coalesce(escalations, 0) AS escalations
FROM tasks;

CREATE VIEW actions AS
SELECT wait_id, run_id, first.flow, first.version, first.node, first.path, first.item, first.kind,
       first.payload ->> 'key' AS idempotency_key, first.payload -> 'args' AS args,
       first.ts AS dispatched_at, last.status,
       CASE WHEN last.status <> 'pending' THEN last.ts END AS ended_at,
       last.payload -> 'value' AS result, last.payload ->> 'error' AS error
FROM (
    -- An action that was never dispatched has no wait, and is one event.
    SELECT run_id, data ->> 'wait' AS wait_id, CASE WHEN wait_id IS NULL THEN seq END AS alone,
           arg_min({flow: flow, version: version, node: node, path: path, item: item, kind: kind, ts: ts, payload: payload}, seq)
               FILTER (type IN ('action.dispatched', 'action.skipped', 'action.duplicate')) AS first,
           arg_max({ts: ts, payload: payload, status: CASE type
               WHEN 'action.executed' THEN 'executed'
               WHEN 'action.failed' THEN 'failed'
               WHEN 'action.settled' THEN CASE data ->> 'happened' WHEN 'true' THEN 'executed' ELSE 'failed' END
               WHEN 'action.abandoned' THEN CASE WHEN kind = 'AsyncAction' AND (settings ->> 'idempotent') = 'true'
                                                 THEN 'pending' ELSE 'unknown' END
               WHEN 'action.skipped' THEN 'skipped'
               WHEN 'action.duplicate' THEN 'duplicate'
               WHEN 'wait.closed' THEN data ->> 'how'
               ELSE 'pending' END}, seq) AS last
    FROM stored.whole_events
    WHERE (type LIKE 'action.%' OR type = 'wait.closed') AND data IS NOT NULL
      AND (type <> 'wait.closed' OR (data ->> 'how') <> 'answered')
    GROUP BY ALL
)
WHERE first IS NOT NULL AND first.kind NOT IN ('HumanGate', 'SignOff');
