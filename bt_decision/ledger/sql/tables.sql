-- What the ledger stores. Every row is a pure function of the journal. Read the views instead.
-- Naming a column's compression spares DuckDB trying each in turn; other text gets zstd.
CREATE SCHEMA stored;

-- One row: the digest of this layout, and the last step streamed in.
CREATE TABLE stored.progress (layout VARCHAR, position BIGINT, hash BLOB);

CREATE TABLE stored.event_types (code VARCHAR, type VARCHAR);

CREATE TABLE stored.flows (
    version VARCHAR, flow VARCHAR, outcomes VARCHAR[], params JSON, spec JSON,
    large_params STRUCT(reference VARCHAR, content VARCHAR)[]
);

CREATE TABLE stored.nodes (
    version VARCHAR, number INTEGER, node VARCHAR, path VARCHAR, kind VARCHAR, parent VARCHAR,
    boundary VARCHAR, settings JSON
);

-- Where an expression compares a fact with a fixed number. `pointer` finds the fact in a payload.
CREATE TABLE stored.limits (
    version VARCHAR, number INTEGER, fact VARCHAR, pointer VARCHAR, operator VARCHAR,
    threshold DOUBLE
);

-- A large value is stored once. Payloads hold its reference, and the views put it back.
CREATE TABLE stored.snapshots (reference VARCHAR, content VARCHAR);
CREATE TABLE stored.citations (run_id VARCHAR, reference VARCHAR);

-- `payloads` has an entry for each upper-case code in the trail, and is NULL once erased.
-- `shape` is a short digest of the version and the trail, which many steps share.
CREATE TABLE stored.steps (
    position BIGINT, run_id VARCHAR, step INTEGER, ts TIMESTAMPTZ,
    version VARCHAR USING COMPRESSION dict_fsst, ticks INTEGER, events INTEGER,
    trail VARCHAR USING COMPRESSION dict_fsst, shape VARCHAR USING COMPRESSION dict_fsst,
    payloads VARCHAR[]
);

-- `position` is that of the run's first step.
CREATE TABLE stored.runs (
    position BIGINT, run_id VARCHAR, version VARCHAR USING COMPRESSION dict_fsst,
    status VARCHAR USING COMPRESSION dict_fsst, proposed VARCHAR USING COMPRESSION dict_fsst,
    started_at TIMESTAMPTZ, finished_at TIMESTAMPTZ, input VARCHAR,
    label VARCHAR USING COMPRESSION dict_fsst
);
