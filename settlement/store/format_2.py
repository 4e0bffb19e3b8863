"""The SQL of storage format 2. Once a release has written it, it never changes.

`{id}`, `{time}`, `{bytes}`, `{position}`, `{serial}`, `{keyed}` and `{random}` are filled in for
each database. A `stream` column holds an agent's or an invocation's id as `log.key_of` packs it.
Columns are ordered widest first, which spares PostgreSQL's padding.
"""

# The views. They hold nothing that the other tables do not, and `admin.rebuild` makes them anew.
VIEWS = (
    """CREATE TABLE settlement_agents (
    id {id} PRIMARY KEY,
    stamp BIGINT NOT NULL,
    due_at {time},
    name {id},
    standing TEXT,
    snapshot TEXT
){keyed}""",
    """CREATE INDEX settlement_agents_due
    ON settlement_agents (due_at) WHERE due_at IS NOT NULL""",
    """CREATE TABLE settlement_invocations (
    id {id} PRIMARY KEY,
    stream {bytes} NOT NULL,
    agent {id} NOT NULL,
    state {id} NOT NULL,
    position BIGINT NOT NULL,
    opened_at {time} NOT NULL,
    expires_at {time},
    queue {id},
    parent {id},
    target TEXT,
    callee {id},
    outcome TEXT,
    route TEXT,
    ended_at {time},
    duplicates INTEGER NOT NULL,
    snapshot TEXT NOT NULL
){keyed}""",
    """CREATE INDEX settlement_invocations_unsettled
    ON settlement_invocations (agent, state, position)""",
    """CREATE INDEX settlement_invocations_expiry
    ON settlement_invocations (expires_at) WHERE expires_at IS NOT NULL""",
    """CREATE INDEX settlement_invocations_queue
    ON settlement_invocations (queue, opened_at) WHERE queue IS NOT NULL""",
    """CREATE INDEX settlement_invocations_parent
    ON settlement_invocations (parent) WHERE parent IS NOT NULL""",
    """CREATE INDEX settlement_invocations_callee
    ON settlement_invocations (callee) WHERE callee IS NOT NULL""",
    """CREATE TABLE settlement_settled (
    opened_at {time} NOT NULL,
    ended_at {time} NOT NULL,
    settled_at {time} NOT NULL,
    version INTEGER NOT NULL,
    duplicates INTEGER NOT NULL,
    holds_bodies SMALLINT NOT NULL,
    stream {bytes} PRIMARY KEY,
    agent TEXT NOT NULL,
    target TEXT,
    callee {id},
    outcome TEXT NOT NULL,
    route TEXT NOT NULL,
    disposition TEXT NOT NULL,
    snapshot TEXT
){keyed}""",
    """CREATE INDEX settlement_settled_callee
    ON settlement_settled (callee) WHERE callee IS NOT NULL""",
)

_TABLES = (
    """CREATE TABLE settlement_log (
    position {position} PRIMARY KEY,
    at BIGINT NOT NULL,
    version INTEGER NOT NULL,
    checksum INTEGER NOT NULL,
    stream {bytes} NOT NULL,
    events TEXT NOT NULL
)""",
    "CREATE UNIQUE INDEX settlement_log_stream ON settlement_log (stream, version)",
    """CREATE TABLE settlement_bodies (
    stream {bytes} NOT NULL,
    slot {id} NOT NULL,
    part SMALLINT NOT NULL,
    data {bytes} NOT NULL,
    CONSTRAINT settlement_bodies_place PRIMARY KEY (stream, slot, part)
)""",
    """CREATE TABLE settlement_pruned (
    position BIGINT NOT NULL,
    stream {bytes} PRIMARY KEY,
    state {bytes},
    digests {bytes} NOT NULL
){keyed}""",
    # What pruning and forgetting took out of `settlement_settled`, so that no metric falls.
    """CREATE TABLE settlement_totals (
    seconds {time} NOT NULL,
    number BIGINT NOT NULL,
    duplicates BIGINT NOT NULL,
    bucket INTEGER NOT NULL,
    target TEXT NOT NULL,
    outcome TEXT NOT NULL,
    route TEXT NOT NULL,
    disposition TEXT NOT NULL,
    PRIMARY KEY (target, outcome, route, disposition, bucket)
){keyed}""",
    "CREATE TABLE settlement_seals (position {position} PRIMARY KEY)",
    """CREATE TABLE settlement_keys (
    stream {bytes} NOT NULL,
    digest {id} NOT NULL,
    PRIMARY KEY (stream, digest)
){keyed}""",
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
    *VIEWS,
)

_POSTGRES = (
    # Compressing a large value takes longer than writing it.
    "ALTER TABLE settlement_bodies ALTER data SET STORAGE EXTERNAL",
    # Were it cut down to its few live rows, lookups would be planned as scans, and keep those
    # plans while it grew again.
    "ALTER TABLE settlement_invocations SET (vacuum_truncate = false)",
    "CREATE SEQUENCE settlement_positions OWNED BY settlement_log.position",
    # Takes `wanted` positions in a row, and returns the last. If another writer takes one in
    # between, those before it are left unused.
    #
    # A transaction first shows readers, in `pg_locks`, the position beyond which all its own will
    # lie. The lock is shared, so nobody ever waits for it.
    """CREATE FUNCTION settlement_take(positions regclass, taken bigint, wanted integer)
RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    tag bigint := positions::oid::bigint;
    latest bigint := 0;
    before bigint;
    run integer := 0;
BEGIN
    IF current_setting('settlement.writing', true) IS DISTINCT FROM tag::text THEN
        PERFORM pg_advisory_xact_lock_shared((mod(tag, 32768) << 48) + taken),
            set_config('settlement.writing', tag::text, true);
    END IF;
    WHILE run < wanted LOOP
        before := latest;
        latest := nextval(positions);
        run := CASE WHEN latest = before + 1 THEN run + 1 ELSE 1 END;
    END LOOP;
    RETURN latest;
END $$""",
)

_NEW = (
    """CREATE TABLE settlement_meta (
    name {id} PRIMARY KEY,
    value TEXT NOT NULL
){keyed}""",
    "INSERT INTO settlement_meta (name, value) VALUES ('format', '0'), ('ledger', {random})",
    """CREATE TABLE settlement_leases (
    id {id} PRIMARY KEY,
    subject TEXT NOT NULL,
    seconds {time} NOT NULL,
    until {time} NOT NULL,
    suspected {time}
){keyed}""",
    *_TABLES,
)

FROM_NOTHING = {
    "sqlite": (
        *_NEW,
        # SQLite's stand-in for NOTIFY: the topics of the last thousand or so commits.
        "CREATE TABLE settlement_signals (number INTEGER PRIMARY KEY, topics TEXT NOT NULL)",
        """CREATE TRIGGER settlement_signals_trim AFTER INSERT ON settlement_signals
    WHEN new.number % 256 = 0
    BEGIN DELETE FROM settlement_signals WHERE number <= new.number - 1024; END""",
    ),
    "postgresql": (*_NEW, *_POSTGRES),
}

# Every write of a format-1 process needs one of the names that change here, and so fails.
_UPGRADED = (
    "DROP TABLE IF EXISTS settlement_agents",
    "DROP TABLE IF EXISTS settlement_invocations",
    "ALTER TABLE settlement_events RENAME TO settlement_format_1_events",
    "ALTER TABLE settlement_bodies RENAME TO settlement_format_1_bodies",
    "ALTER TABLE settlement_leases RENAME COLUMN suspected_at TO suspected",
    *_TABLES,
    "INSERT INTO settlement_meta (name, value) VALUES ('converting', '1')",
)

FROM_FORMAT_1 = {"sqlite": _UPGRADED, "postgresql": (*_UPGRADED, *_POSTGRES)}
