CREATE TABLE submission (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    token TEXT NOT NULL,            -- names its folders, here and on clusters
    name TEXT NOT NULL,
    created_at REAL NOT NULL,
    policy TEXT,
    seed INTEGER,
    cleaned INTEGER NOT NULL DEFAULT 0
);

-- A Job as JSON. Many jobs may share one.
CREATE TABLE template (
    submission INTEGER NOT NULL,
    number INTEGER NOT NULL,
    body BLOB NOT NULL,
    PRIMARY KEY (submission, number)
);

-- A local input as it was at submission: a Snapshot as MessagePack.
CREATE TABLE snapshot (
    submission INTEGER NOT NULL,
    number INTEGER NOT NULL,
    body BLOB NOT NULL,
    PRIMARY KEY (submission, number)
);

CREATE TABLE job (
    submission INTEGER NOT NULL,
    number INTEGER NOT NULL,
    template INTEGER NOT NULL,
    name TEXT NOT NULL,
    state TEXT NOT NULL DEFAULT 'held',
    cause TEXT,
    exit_code INTEGER,
    detail TEXT NOT NULL DEFAULT '',
    attempt INTEGER NOT NULL DEFAULT 0,         -- the latest; 0 before the first
    cancelling INTEGER NOT NULL DEFAULT 0,
    failures INTEGER NOT NULL DEFAULT 0,        -- these four start afresh at `retry`
    interruptions INTEGER NOT NULL DEFAULT 0,
    false_starts INTEGER NOT NULL DEFAULT 0,
    refusals TEXT NOT NULL DEFAULT '{}',        -- JSON: CLUSTER or CLUSTER/QUEUE to its complaint
    PRIMARY KEY (submission, number)
) WITHOUT ROWID;

CREATE TABLE parcel (
    id INTEGER PRIMARY KEY,
    submission INTEGER NOT NULL,
    token TEXT NOT NULL,
    label TEXT NOT NULL,
    cluster TEXT NOT NULL,
    queue TEXT NOT NULL,
    folder TEXT NOT NULL,           -- absolute, on the cluster
    tickets INTEGER NOT NULL,
    stage TEXT NOT NULL DEFAULT 'recorded',
    batch_id TEXT,
    changed_at REAL NOT NULL DEFAULT 0,
    refusal TEXT,
    complaint TEXT NOT NULL DEFAULT ''
);
CREATE INDEX parcel_by_submission ON parcel (submission);

CREATE TABLE attempt (
    submission INTEGER NOT NULL,
    job INTEGER NOT NULL,
    number INTEGER NOT NULL,
    parcel INTEGER NOT NULL,
    ticket INTEGER NOT NULL,
    form INTEGER NOT NULL,
    live INTEGER NOT NULL DEFAULT 1,
    outcome TEXT,
    host TEXT,                      -- set once the job started
    runtime_s REAL,
    gone_since REAL,                -- when the batch system was first seen without it
    pulse TEXT NOT NULL DEFAULT '',
    told_to_stop INTEGER NOT NULL DEFAULT 0,
    fetched INTEGER NOT NULL DEFAULT 0,
    cleaned INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (submission, job, number)
) WITHOUT ROWID;
CREATE UNIQUE INDEX one_live_attempt ON attempt (submission, job) WHERE live;

-- Batch jobs that have nothing left to run, until the batch system has been told.
CREATE TABLE withdrawal (
    parcel INTEGER NOT NULL,
    ticket INTEGER NOT NULL,
    PRIMARY KEY (parcel, ticket)
) WITHOUT ROWID;

-- Files that `fetch` wrote, which it may therefore replace.
CREATE TABLE fetched (
    submission INTEGER NOT NULL,
    job INTEGER NOT NULL,
    path BLOB NOT NULL,
    attempt INTEGER NOT NULL,
    digest TEXT NOT NULL,
    PRIMARY KEY (submission, job, path)
) WITHOUT ROWID;

-- The last answers of a batch system, so that poll_interval holds across processes.
CREATE TABLE answer (
    cluster TEXT NOT NULL,
    question TEXT NOT NULL,
    asked_at REAL NOT NULL DEFAULT 0,
    wanted_at REAL NOT NULL DEFAULT 0,
    answered_at REAL NOT NULL DEFAULT 0,
    body BLOB,
    PRIMARY KEY (cluster, question)
);

CREATE TABLE replica (
    name TEXT PRIMARY KEY,
    body BLOB NOT NULL              -- an Entry as JSON
);
