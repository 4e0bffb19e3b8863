"""The queries on transcripts. An entry keeps its position when its value is replaced."""

from collections.abc import Collection, Mapping
from functools import cache
from typing import NamedTuple

from settlement.store.session import Session, json_list

MAX_SHARED_BYTES = 256 * 1024
"""A larger write goes entry by entry, so that it holds up no other."""

_ENTRIES = "SELECT key, written_at, data FROM settlement_transcripts"
_OF_TRANSCRIPT = "agent = :agent AND name = :name"
_POSITION = f"SELECT position FROM settlement_transcripts WHERE key = :key AND {_OF_TRANSCRIPT}"

LAST = f"{_ENTRIES} WHERE {_OF_TRANSCRIPT} ORDER BY position DESC LIMIT :limit"

LAST_AFTER = f"""{_ENTRIES} WHERE {_OF_TRANSCRIPT} AND position > coalesce(({_POSITION}), -1)
ORDER BY position DESC LIMIT :limit"""

ONE = f"{_ENTRIES} WHERE key = :key AND {_OF_TRANSCRIPT}"

OF_ANY_AGENT = f"""{_ENTRIES} WHERE key = :key AND name = :name
ORDER BY written_at DESC, position DESC LIMIT :limit"""

NAMES = "SELECT DISTINCT name FROM settlement_transcripts WHERE agent = :agent ORDER BY name"

_INSERT = "INSERT INTO settlement_transcripts (agent, name, key, written_at, data)"
_OR_REPLACE = """ON CONFLICT (key, name, agent)
DO UPDATE SET written_at = excluded.written_at, data = excluded.data"""

PUT = f"{_INSERT} VALUES (:agent, :name, :key, :now, :data) {_OR_REPLACE}"

DELETE = f"DELETE FROM settlement_transcripts WHERE key = :key AND {_OF_TRANSCRIPT}"

CLEAR = f"DELETE FROM settlement_transcripts WHERE {_OF_TRANSCRIPT}"

TURN_IS_LIVE = "SELECT 1 FROM settlement_leases WHERE id = :turn AND subject = :agent"
"""A turn's lease is deleted by the commit that ends it."""

_STORED = "FROM settlement_transcripts WHERE key = e.key AND name = e.name AND agent = e.agent"

# The conditions are read from the statement's snapshot, which is older than its locks. Every
# writer makes a new version of its agent's row, so an unchanged `xmin` shows that they still hold.
# Each row is looked up by itself, which keeps a plan made for small tables good for large ones.
_TRY_WRITES = f"""
WITH entries AS (
    SELECT n, v->>0 AS agent, v->>1 AS name, v->>2 AS key, CAST(v->>3 AS boolean) AS is_expected,
    substr(CAST(:data AS bytea), CAST(v->>4 AS int), CAST(v->>5 AS int)) AS data
    FROM json_array_elements(CAST(:entries AS text)::json) WITH ORDINALITY r (v, n)
), go AS (
    INSERT INTO settlement_agents AS a (id, stamp) SELECT held.id, 0
    FROM (
        SELECT v->>0 AS agent, v->>1 AS turn, v->>2 AS secret
        FROM json_array_elements(CAST(:writes AS text)::json) r (v)
    ) w, LATERAL (
        SELECT xmin AS version FROM settlement_agents WHERE id = w.agent
        AND (w.turn IS NULL OR (SELECT subject FROM settlement_leases WHERE id = w.turn) = id)
        AND (w.secret IS NULL OR w.secret = <secret>)
        AND id <> ALL (ARRAY(
            SELECT agent FROM entries e
            WHERE is_expected AND data <> coalesce((SELECT data {_STORED}), '')
        )) LIMIT 1
    ) seen, LATERAL (
        SELECT id FROM settlement_agents WHERE id = w.agent AND xmin = seen.version
        FOR UPDATE SKIP LOCKED
    ) held
    ON CONFLICT (id) DO UPDATE SET stamp = a.stamp RETURNING id
), changed AS (
    SELECT * FROM entries WHERE NOT is_expected AND agent = ANY (ARRAY(SELECT id FROM go))
), put AS (
    {_INSERT} SELECT agent, name, key, CAST(:now AS float8), data FROM changed
    WHERE data <> '' ORDER BY n {_OR_REPLACE}
), deleted AS (
    DELETE FROM settlement_transcripts WHERE position = ANY (ARRAY(
        SELECT (SELECT position {_STORED}) FROM changed e WHERE data = ''
    ))
) SELECT id FROM go"""


@cache
def _with_secret(secret_sql: str) -> str:
    return _TRY_WRITES.replace("<secret>", secret_sql)


type Place = tuple[str, str]
"""The name of an agent's transcript, and a key in it."""


class TranscriptWrite(NamedTuple):
    """One write, with its values as they are stored. Empty data stands for no entry."""

    agent: str
    turn: str | None
    entries: Mapping[Place, bytes]
    expected: Mapping[Place, bytes]
    secret: str | None
    """Of the key that the entries were made with."""


async def try_writes(session: Session, writes: Collection[TranscriptWrite], now: float) -> set[str]:
    """On PostgreSQL, make writes of different agents in one statement that waits for no row.

    Returns:
        The agents whose writes were made. Each of the others is held, new or just changed, or
        a condition of its write does not hold.
    """
    entries: list[object] = []
    data = bytearray()
    for write in writes:
        for is_expected, values in ((True, write.expected), (False, write.entries)):
            for place, value in values.items():
                entries.append((write.agent, *place, is_expected, len(data) + 1, len(value)))
                data += value
    conditions = json_list([(write.agent, write.turn, write.secret) for write in writes])
    found = await session.fetch(
        _with_secret(session.secret_sql),
        data=bytes(data),
        entries=json_list(entries),
        writes=conditions,
        now=now,
    )
    return {agent for (agent,) in found}
