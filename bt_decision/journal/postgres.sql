-- Transactions commit out of order, so a step has no position until the sealer gives it one.
-- Text that the engine merges in order is collated by its bytes.
CREATE TABLE steps (
    position bigint,
    arrival  bigint GENERATED ALWAYS AS IDENTITY,
    run_id   text COLLATE "C" NOT NULL,
    seq      integer NOT NULL,
    head     bytea NOT NULL,
    salt     bytea,
    hash     bytea NOT NULL,
    digest   bytea,
    payload  bytea,
    -- A commit succeeds only if nobody else has taken the run's next step.
    PRIMARY KEY (run_id, seq)
);
CREATE UNIQUE INDEX steps_by_position ON steps (position) WHERE position IS NOT NULL;
CREATE INDEX steps_unsealed ON steps (arrival) WHERE position IS NULL;

CREATE TABLE flows (version text COLLATE "C" PRIMARY KEY, name text NOT NULL, spec bytea NOT NULL);

CREATE TABLE snapshots (id text COLLATE "C" PRIMARY KEY, content bytea NOT NULL);

-- The reference stops an erasure from deleting a snapshot that another run is citing just then.
CREATE TABLE citations (
    snapshot text COLLATE "C" NOT NULL REFERENCES snapshots,
    run_id   text COLLATE "C" NOT NULL,
    PRIMARY KEY (run_id, snapshot)
);
CREATE INDEX citations_by_snapshot ON citations (snapshot);

CREATE TABLE waits (
    run_id   text COLLATE "C" NOT NULL,
    number   integer NOT NULL,
    audience text COLLATE "C" NOT NULL,
    lead     smallint NOT NULL,
    kind     text COLLATE "C" NOT NULL,
    version  text COLLATE "C" NOT NULL,
    due      bigint NOT NULL,
    opened   bigint NOT NULL,
    wake     bigint,
    -- Keeps workers out of each other's way. Nothing that is promised depends on it.
    reserved_by    text,
    reserved_pid   integer,
    reserved_until timestamptz,
    PRIMARY KEY (run_id, number, audience)
);
CREATE INDEX waits_by_audience ON waits (audience, due, opened, run_id, number);
CREATE INDEX waits_by_wake ON waits (wake, run_id, number) WHERE wake IS NOT NULL;

CREATE TABLE leases (
    run_id text COLLATE "C" NOT NULL,
    number integer NOT NULL,
    until  bigint NOT NULL,
    PRIMARY KEY (run_id, number)
);

CREATE TABLE claims (claim text COLLATE "C" PRIMARY KEY, holder text NOT NULL);

-- One row. `id` names the folder of each analyst's ledger.
CREATE TABLE store (format integer NOT NULL, id uuid NOT NULL DEFAULT gen_random_uuid());
