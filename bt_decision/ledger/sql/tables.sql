-- What the ledger stores. Every row is a pure function of the journal. Read the views instead.
CREATE SCHEMA stored;

-- One row: this layout's digest, and the last step streamed in.
CREATE TABLE stored.progress (layout VARCHAR, position BIGINT, hash BLOB);

CREATE TABLE stored.event_types (code VARCHAR, type VARCHAR);

CREATE TABLE stored.flows (version VARCHAR, flow VARCHAR, params JSON, spec JSON);

CREATE TABLE stored.nodes (
    version VARCHAR, number INTEGER, node VARCHAR, path VARCHAR, kind VARCHAR,
    parent INTEGER, last_descendant INTEGER, settings JSON
);

-- A large value or param is stored once. Payloads hold its `reference`, and views put it back.
CREATE TABLE stored.large_values (reference VARCHAR, content VARCHAR);
CREATE TABLE stored.citations (position BIGINT, run_id VARCHAR, reference VARCHAR);

-- `payloads` has one entry for each upper-case code in the trail, and is NULL once erased.
CREATE TABLE stored.steps (
    position BIGINT, run_id VARCHAR, step INTEGER, ts TIMESTAMPTZ, version VARCHAR, cause VARCHAR,
    ticks INTEGER, events INTEGER, trail VARCHAR, payloads VARCHAR[]
);

CREATE TABLE stored.runs (
    position BIGINT, run_id VARCHAR, version VARCHAR, status VARCHAR, proposed VARCHAR,
    started_at TIMESTAMPTZ, finished_at TIMESTAMPTZ, input VARCHAR
);
