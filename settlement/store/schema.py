"""The tables, and the migrations that bring an older ledger up to this release's format."""

from collections.abc import Sequence
from typing import Literal

from settlement.domain.errors import NotALedger, UnsupportedFormat
from settlement.store import queries
from settlement.store.session import Session

DialectName = Literal["sqlite", "postgresql"]

_TYPES = {
    "sqlite": {
        "id": "TEXT",
        "time": "REAL",
        "bytes": "BLOB",
        # For small tables. Wide rows under random keys would split many pages; they are appended.
        "keyed": " WITHOUT ROWID",
        "random": "lower(hex(randomblob(16)))",
    },
    "postgresql": {
        "id": 'TEXT COLLATE "C"',
        "time": "DOUBLE PRECISION",
        "bytes": "BYTEA",
        "keyed": "",
        "random": "replace(gen_random_uuid()::text, '-', '')",
    },
}

# The views. They hold nothing that the log does not, and `admin.rebuild` makes them anew.
_VIEWS = (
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

_FORMAT_1 = (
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
        for column in queries.STREAMS_BY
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
    *_VIEWS,
)

# One entry per format, each holding the statements that lead to it from the one before.
MIGRATIONS: list[dict[DialectName, Sequence[str]]] = [
    {
        "sqlite": (
            *_FORMAT_1,
            # SQLite's stand-in for NOTIFY: the topics of the last thousand or so commits.
            "CREATE TABLE settlement_signals (number INTEGER PRIMARY KEY, topics TEXT NOT NULL)",
            """CREATE TRIGGER settlement_signals_trim AFTER INSERT ON settlement_signals
    WHEN new.number % 256 = 0
    BEGIN DELETE FROM settlement_signals WHERE number <= new.number - 1024; END""",
        ),
        "postgresql": (
            *_FORMAT_1,
            # Compressing a large value takes longer than writing it.
            "ALTER TABLE settlement_bodies ALTER data SET STORAGE EXTERNAL",
        ),
    },
]


def statements(dialect: DialectName, since: int = 0) -> list[str]:
    """The SQL that leads from format `since` (0 for no ledger) to this release's."""
    steps = [step for migration in MIGRATIONS[since:] for step in migration[dialect]]
    steps.append(f"UPDATE settlement_meta SET value = '{len(MIGRATIONS)}' WHERE name = 'format'")
    return [step.format_map(_TYPES[dialect]) for step in steps]


async def missing_views(session: Session, dialect: DialectName) -> list[str]:
    """The SQL that puts back each view, or index of a view, that was dropped."""
    return [
        step.format_map(_TYPES[dialect])
        for step in _VIEWS
        if not await session.has(step.split()[2])
    ]


async def read_meta(session: Session) -> dict[str, str]:
    """The ledger's own facts; empty if there is no ledger here."""
    if not await session.has("settlement_meta"):
        return {}
    return {name: value for name, value in await session.fetch(queries.META)}  # noqa: C416


def stored_format(meta: dict[str, str], where: str) -> int:
    if not meta:
        return 0
    if not meta.get("format", "").isdecimal() or "ledger" not in meta:
        raise NotALedger(f"{where} has a settlement_meta table that is not a ledger's")
    found = int(meta["format"])
    if found > len(MIGRATIONS):
        raise UnsupportedFormat(
            f"{where} has format {found}, and this release knows formats up to "
            f"{len(MIGRATIONS)}; upgrade the settlement package"
        )
    return found


async def migrate(session: Session, dialect: DialectName, where: str) -> dict[str, str]:
    """Bring the ledger up to date in one transaction, however many processes try at once."""
    await session.begin_ddl()
    found = stored_format(await read_meta(session), where)
    if found < len(MIGRATIONS):
        for statement in statements(dialect, found):
            await session.execute(statement)
    return await read_meta(session)
