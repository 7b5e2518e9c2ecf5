-- SQLite has one writer at a time, so `position` is dense and in commit order.
CREATE TABLE steps (
    position INTEGER PRIMARY KEY,
    run_id   TEXT NOT NULL,
    seq      INTEGER NOT NULL,
    head     BLOB NOT NULL,
    salt     BLOB,
    hash     BLOB NOT NULL,
    digest   BLOB,
    payload  BLOB,
    -- A commit succeeds only if nobody else has taken the run's next step.
    UNIQUE (run_id, seq)
);

CREATE TABLE flows (version TEXT PRIMARY KEY, name TEXT NOT NULL, spec BLOB NOT NULL);

CREATE TABLE snapshots (id TEXT PRIMARY KEY, content BLOB NOT NULL);

CREATE TABLE citations (
    snapshot TEXT NOT NULL,
    run_id   TEXT NOT NULL,
    PRIMARY KEY (run_id, snapshot)
) WITHOUT ROWID;
CREATE INDEX citations_by_snapshot ON citations (snapshot);

CREATE TABLE waits (
    run_id   TEXT NOT NULL,
    number   INTEGER NOT NULL,
    audience TEXT NOT NULL,
    lead     INTEGER NOT NULL,
    kind     TEXT NOT NULL,
    version  TEXT NOT NULL,
    due      INTEGER NOT NULL,
    opened   INTEGER NOT NULL,
    wake     INTEGER,
    PRIMARY KEY (run_id, number, audience)
) WITHOUT ROWID;
CREATE INDEX waits_by_audience ON waits (audience, due, opened, run_id, number);
CREATE INDEX waits_by_wake ON waits (wake, run_id, number) WHERE wake IS NOT NULL;

-- Only work under way is here, so a sweep reads all of it.
CREATE TABLE leases (
    run_id TEXT NOT NULL,
    number INTEGER NOT NULL,
    until  INTEGER NOT NULL,
    PRIMARY KEY (run_id, number)
) WITHOUT ROWID;

CREATE TABLE claims (claim TEXT PRIMARY KEY, holder TEXT NOT NULL) WITHOUT ROWID;
