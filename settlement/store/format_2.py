"""The SQL of storage format 2. Once a release has written it, it never changes.

`{id}`, `{time}`, `{bytes}`, `{serial}`, `{keyed}` and `{random}` are filled in for each database.
"""

# The views. They hold nothing that the log does not, and `admin.rebuild` makes them anew.
VIEWS = (
    """CREATE TABLE settlement_agents (
    id {id} PRIMARY KEY,
    stamp BIGINT NOT NULL,
    due_at {time},
    name TEXT,
    snapshot TEXT
){keyed}""",
    """CREATE INDEX settlement_agents_due
    ON settlement_agents (due_at) WHERE due_at IS NOT NULL""",
    """CREATE TABLE settlement_invocations (
    id {id} NOT NULL PRIMARY KEY,
    agent {id} NOT NULL,
    state {id} NOT NULL,
    position BIGINT NOT NULL,
    opened_at {time} NOT NULL,
    expires_at {time},
    queue {id},
    parent {id},
    snapshot TEXT NOT NULL
)""",
    """CREATE INDEX settlement_invocations_unsettled
    ON settlement_invocations (agent, state, position) WHERE state <> 'settled'""",
    """CREATE INDEX settlement_invocations_expiry
    ON settlement_invocations (expires_at) WHERE expires_at IS NOT NULL""",
    """CREATE INDEX settlement_invocations_queue
    ON settlement_invocations (queue, opened_at) WHERE queue IS NOT NULL""",
    """CREATE INDEX settlement_invocations_parent
    ON settlement_invocations (parent) WHERE parent IS NOT NULL""",
)

_KEPT = (
    """CREATE TABLE settlement_meta (
    name {id} PRIMARY KEY,
    value TEXT NOT NULL
){keyed}""",
    "INSERT INTO settlement_meta (name, value) VALUES ('format', '0'), ('ledger', {random})",
    """CREATE TABLE settlement_events (
    stream {id} NOT NULL,
    version BIGINT NOT NULL,
    topic TEXT NOT NULL,
    state TEXT NOT NULL,
    checksum BIGINT NOT NULL,
    name {id},
    turn {id},
    work_item {id},
    PRIMARY KEY (stream, version)
)""",
    *(
        f"""CREATE INDEX settlement_events_{column}
    ON settlement_events ({column}) WHERE {column} IS NOT NULL"""
        for column in ("name", "turn", "work_item")
    ),
    """CREATE TABLE settlement_bodies (
    invocation {id} NOT NULL,
    slot {id} NOT NULL,
    data {bytes} NOT NULL,
    PRIMARY KEY (invocation, slot)
)""",
    """CREATE TABLE settlement_leases (
    id {id} PRIMARY KEY,
    subject TEXT NOT NULL,
    seconds {time} NOT NULL,
    until {time} NOT NULL,
    suspected_at {time}
){keyed}""",
)

# The tables and indexes that format 1 did not have.
_ADDED = (
    """CREATE TABLE settlement_transcripts (
    position {serial},
    agent {id} NOT NULL,
    name {id} NOT NULL,
    key {id} NOT NULL,
    written_at {time} NOT NULL,
    data {bytes} NOT NULL
)""",
    "CREATE INDEX settlement_transcripts_order ON settlement_transcripts (agent, name, position)",
    "CREATE UNIQUE INDEX settlement_transcripts_key ON settlement_transcripts (key, name, agent)",
)

_FROM_FORMAT_1 = (
    "DROP TABLE IF EXISTS settlement_agents",
    "DROP TABLE IF EXISTS settlement_invocations",
    *VIEWS,
    *_ADDED,
    "INSERT INTO settlement_meta (name, value) VALUES ('converting', '1')",
)

FROM_FORMAT_1 = {"sqlite": _FROM_FORMAT_1, "postgresql": _FROM_FORMAT_1}

FROM_NOTHING = {
    "sqlite": (
        *_KEPT,
        *VIEWS,
        *_ADDED,
        # SQLite's stand-in for NOTIFY: the topics of the last thousand or so commits.
        "CREATE TABLE settlement_signals (number INTEGER PRIMARY KEY, topics TEXT NOT NULL)",
        """CREATE TRIGGER settlement_signals_trim AFTER INSERT ON settlement_signals
    WHEN new.number % 256 = 0
    BEGIN DELETE FROM settlement_signals WHERE number <= new.number - 1024; END""",
    ),
    "postgresql": (
        *_KEPT,
        *VIEWS,
        *_ADDED,
        # Compressing a large value takes longer than writing it.
        "ALTER TABLE settlement_bodies ALTER data SET STORAGE EXTERNAL",
    ),
}
