"""The queries that both databases share. They find rows; no rule lives here.

Each dialect fills in `{wanted}` (the invocations `i` whose ids are in the JSON list `:ids`),
`{streams}` (their events `e`), `{ids}` (that list as a table `w` with a column `value`),
`{owner}` (joins `i` to its agent `a`, if that has a row) and `{skip_locked}`.

Queries for states return the agent's stamp and snapshot, an invocation's id and snapshot,
and perhaps its value, all from one statement and so from one instant.
"""

from projections.rows import AgentRow, InvocationRow
from settlement.store import log

SMALL_BODY = 16 * 1024
"""Values up to this size come with their invocation, which saves a round trip."""

_VALUE = f"""CASE WHEN i.state = 'queued' AND :values THEN (
    SELECT data FROM settlement_bodies
    WHERE invocation = i.id AND slot = 'value' AND length(data) <= {SMALL_BODY}
) END"""


def _with_owner(
    where: str, value: str = "NULL", invocations: str = "settlement_invocations i"
) -> str:
    return f"""
SELECT a.stamp, a.snapshot, i.id, i.snapshot, {value}
FROM {invocations} {{owner}} {where}"""


def _of_agent(invocations: str, value: str = "NULL") -> str:
    return f"""
SELECT a.stamp, a.snapshot, i.id, i.snapshot, {value}
FROM ({invocations}) i CROSS JOIN settlement_agents a WHERE a.id = :agent"""


_IN_STATES = (
    "SELECT id, state, snapshot FROM settlement_invocations "
    "WHERE agent = :agent AND state <> 'settled' AND state"
)
_QUEUED = f"{_IN_STATES} = 'queued' ORDER BY position LIMIT :limit"

AGENT = "SELECT stamp, snapshot FROM settlement_agents WHERE id = :agent"

STAMPS = """
SELECT w.value, (SELECT stamp FROM settlement_agents WHERE id = w.value) FROM {ids}"""

INVOCATION = _with_owner("WHERE i.id = :id", _VALUE)

INVOCATIONS = _with_owner("", _VALUE, "{wanted}")

INBOX = _of_agent(_QUEUED, _VALUE)

# All that a wait without named tasks covers, less the results beyond its limit.
OUTSTANDING = _of_agent(
    f"{_IN_STATES} IN ('pending', 'produced') UNION ALL SELECT * FROM ({_QUEUED}) q", _VALUE
)

UNSETTLED = _of_agent(f"{_IN_STATES} IS NOT NULL")

RESERVED = _of_agent(f"{_IN_STATES} = 'admitted'")

# An agent's invocations share the first digits of its id, so they need no index of their own.
EVER_OPENED = _of_agent(
    "SELECT id, snapshot FROM settlement_invocations "
    "WHERE id > :family AND id < :family || 'g' AND agent = :agent"
)

CHILDREN = _with_owner("WHERE i.parent = :parent AND i.state IN ('pending', 'produced', 'queued')")

QUEUE = _with_owner("WHERE i.queue = :queue ORDER BY i.opened_at LIMIT :limit")

# Held agents are left out, or a page could hold nothing but what cannot be written just now.
_NOT_SKIPPED = "agent NOT IN (SELECT w.value FROM {ids})"

OFFERS = f"""
SELECT opened_at, id FROM settlement_invocations WHERE queue = :queue AND {_NOT_SKIPPED}
ORDER BY opened_at LIMIT :limit"""

EXPIRED = f"""
SELECT agent, id FROM settlement_invocations WHERE expires_at <= :now AND {_NOT_SKIPPED}
ORDER BY expires_at LIMIT :limit"""

DUE = """
SELECT snapshot FROM settlement_agents
WHERE due_at <= :now AND substr(name, 1, length(:prefix)) = :prefix
ORDER BY due_at LIMIT :limit"""

BODIES = """
SELECT w.value, (SELECT data FROM settlement_bodies WHERE invocation = w.value AND slot = :slot)
FROM {ids}"""

ANY_EVENT = """
SELECT 1 FROM settlement_events UNION ALL SELECT 1 FROM settlement_transcripts LIMIT 1"""

# Chunks are named by their first byte's offset, padded so that they sort.
OUTPUT_CHUNKS = """
SELECT slot, data FROM settlement_bodies
WHERE invocation = :id AND slot < :before AND slot >= (
    SELECT max(slot) FROM settlement_bodies
    WHERE invocation = :id AND slot > 'output:' AND slot <= :first
) ORDER BY slot"""

_LEASE = "SELECT id, subject, seconds, until, suspected_at FROM settlement_leases"

LEASES = _LEASE + " WHERE id IN (SELECT w.value FROM {ids})"

LAPSED_LEASES = _LEASE + " WHERE until <= :now"

# A lease that some open transaction is deleting must not hold up all the others.
_FREE_LEASES = """id IN (
    SELECT id FROM settlement_leases WHERE id IN (SELECT w.value FROM {ids}) {skip_locked}
)"""

RENEW_LEASES = f"""
UPDATE settlement_leases SET until = :now + seconds, suspected_at = NULL
WHERE {_FREE_LEASES} RETURNING id"""

SUSPECT_LEASES = f"""
UPDATE settlement_leases SET suspected_at = :now
WHERE until <= :now AND suspected_at IS NULL AND {_FREE_LEASES}"""

WIPE_BODIES = """
DELETE FROM settlement_bodies
WHERE invocation = :invocation AND slot >= :first AND slot < :before"""

ANY_OF = "SELECT 1 FROM {wanted} LIMIT 1"

AGENT_COLUMNS = ", ".join(AgentRow._fields)

INVOCATION_COLUMNS = ", ".join(InvocationRow._fields)

EVENT_COLUMNS = ", ".join(log.COLUMNS)

BODY_COLUMNS = "invocation", "slot", "data"


def replacing(key: str, *columns: str) -> str:
    """Makes an insert update the row that it finds."""
    settings = ", ".join(f"{c} = excluded.{c}" for c in columns if c != key)
    return f"ON CONFLICT ({key}) DO UPDATE SET {settings}"


_STREAM = f"""
SELECT {EVENT_COLUMNS} FROM settlement_events
WHERE stream = :stream AND version > :after AND version <= :until ORDER BY version"""

STREAM = _STREAM + " LIMIT :limit"

STREAM_BACKWARDS = _STREAM + " DESC LIMIT :limit"

STREAMS_BY = {
    column: f"SELECT stream, version FROM settlement_events WHERE {column} = :label"
    for column in ("name", "turn", "work_item")
}

KEY_USES = "SELECT topic, state FROM settlement_events WHERE name = :label AND stream = :stream"

META = "SELECT name, value FROM settlement_meta"

ADD_META = """
INSERT INTO settlement_meta (name, value) VALUES (:name, :value) ON CONFLICT (name) DO NOTHING"""

EVERYTHING = 2**31 - 1
"""A limit that is none."""
