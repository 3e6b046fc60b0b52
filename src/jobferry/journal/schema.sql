-- One row: the name of this journal's cache on each cluster.
CREATE TABLE identity (token TEXT NOT NULL);
INSERT INTO identity VALUES (lower(hex(randomblob(8))));

CREATE TABLE submission (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    token TEXT NOT NULL,            -- names its folder on each cluster
    name TEXT NOT NULL,
    created_at REAL NOT NULL,
    policy TEXT,
    seed INTEGER,
    keep_going INTEGER NOT NULL,
    search TEXT NOT NULL,           -- a Search as JSON
    jobs INTEGER NOT NULL,
    swept INTEGER NOT NULL,         -- whether any of them come from a sweep
    cleaned INTEGER NOT NULL DEFAULT 0
);

-- A Sweep as MessagePack: one job, or the template and values of many.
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

-- A job's row holds its latest attempt, so it cannot have two that are live.
CREATE TABLE job (
    submission INTEGER NOT NULL,
    number INTEGER NOT NULL,
    template INTEGER NOT NULL,
    state TEXT NOT NULL DEFAULT 'held',
    cause TEXT,
    exit_code INTEGER,
    detail TEXT NOT NULL DEFAULT '',
    sample TEXT,                                -- the end of its errors, for a few failed jobs
    cancelling INTEGER NOT NULL DEFAULT 0,
    failures INTEGER NOT NULL DEFAULT 0,        -- these four start afresh at `retry`
    interruptions INTEGER NOT NULL DEFAULT 0,
    false_starts INTEGER NOT NULL DEFAULT 0,
    refusals TEXT NOT NULL DEFAULT '',          -- JSON: CLUSTER or CLUSTER/QUEUE to its complaint
    pinned TEXT,                                -- the cluster that has its checkpoint
    alone INTEGER NOT NULL DEFAULT 0,           -- not to be packed again
    moves INTEGER NOT NULL DEFAULT 0,           -- to a queue that would start it sooner
    attempt INTEGER NOT NULL DEFAULT 0,         -- counts them; the rest is of the latest
    parcel INTEGER,
    ticket INTEGER,
    form INTEGER NOT NULL DEFAULT 0,
    live INTEGER NOT NULL DEFAULT 0,
    outcome TEXT,
    host TEXT,                                  -- set once it started
    started_at REAL,                            -- on this machine's clock, as are all times here
    runtime_s REAL,
    gone_since REAL,                            -- when the batch system was first seen without it
    pulse TEXT NOT NULL DEFAULT '',
    told_to_stop INTEGER NOT NULL DEFAULT 0,
    fetched INTEGER NOT NULL DEFAULT 0,
    cleaned INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (submission, number)
) WITHOUT ROWID;
CREATE INDEX live_job ON job (submission, parcel, ticket) WHERE live;
CREATE INDEX stopping_job ON job (submission) WHERE live AND cancelling;

CREATE TABLE earlier_attempt (
    submission INTEGER NOT NULL,
    job INTEGER NOT NULL,
    number INTEGER NOT NULL,
    parcel INTEGER NOT NULL,
    outcome TEXT,
    host TEXT,
    started_at REAL,
    runtime_s REAL,
    PRIMARY KEY (submission, job, number)
) WITHOUT ROWID;

CREATE TABLE parcel (
    id INTEGER PRIMARY KEY,
    submission INTEGER NOT NULL,
    token TEXT NOT NULL,
    label TEXT NOT NULL,
    cluster TEXT NOT NULL,
    queue TEXT NOT NULL,
    folder TEXT NOT NULL,           -- absolute, on the cluster; or the address of its service
    batch_jobs INTEGER NOT NULL,
    packed INTEGER NOT NULL,        -- else batch job N runs ticket N, which is one job
    checkpoints INTEGER NOT NULL,
    stage TEXT NOT NULL,
    batch_id TEXT,
    changed_at REAL NOT NULL,
    refusal TEXT,
    complaint TEXT NOT NULL,
    reason TEXT NOT NULL,           -- why it waits, in the batch system's words
    progressed INTEGER NOT NULL,    -- some job in it has started
    recalled INTEGER NOT NULL,      -- what has not started is to be taken back
    moving_from INTEGER,            -- so are the tickets from this one on, for a queue that starts them sooner
    sent_at REAL,                   -- when its submit command left
    why TEXT NOT NULL DEFAULT '',   -- the broker's reason for this queue
    forecast_s REAL,                -- the wait of its first job as the broker foresaw it, uncorrected
    waited_s REAL                   -- and as the cluster measured it
);
CREATE INDEX parcel_by_submission ON parcel (submission);
CREATE INDEX measured_parcel ON parcel (cluster, queue, id) WHERE waited_s NOTNULL;

-- Batch jobs that have nothing left to run, until the batch system has been told.
CREATE TABLE withdrawal (
    parcel INTEGER NOT NULL,
    member INTEGER NOT NULL,
    PRIMARY KEY (parcel, member)
) WITHOUT ROWID;

-- How a submission's attempts have ended on each cluster. `retry` may set `failed` back.
CREATE TABLE score (
    submission INTEGER NOT NULL,
    cluster TEXT NOT NULL,
    succeeded INTEGER NOT NULL,
    failed INTEGER NOT NULL,
    PRIMARY KEY (submission, cluster)
);

-- The files that `fetch` wrote for a job, which it may therefore replace: MessagePack.
CREATE TABLE fetched (
    submission INTEGER NOT NULL,
    job INTEGER NOT NULL,
    body BLOB NOT NULL,
    PRIMARY KEY (submission, job)
);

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
