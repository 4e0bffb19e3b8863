"""The queries that both databases share. They find rows; no rule lives here.

Each dialect fills in `{ids}` (the JSON list `:ids` as a table `w` with a column `value`),
`{wanted}` (the live invocations `i` with those ids), `{owner}` (joins `i` to its agent `a`, if that
has a row) and `{skip_locked}`. `{keys}` is such a table of the invocations in `log.key_list`, and
`{keyed_log}`, `{keyed_pruned}` and `{keyed_bodies}` are their rows `k` in those tables.

Queries for states return the agent's stamp and snapshot, an invocation's id and snapshot,
and perhaps its value, all from one statement and so from one instant.
"""

from projections.rows import AgentRow, InvocationRow, SettledRow
from settlement.store import log

SMALL_BODY = 16 * 1024
"""Values up to this size come with their invocation, which saves a round trip."""

_VALUE = f"""CASE WHEN i.state = 'queued' AND :values THEN (
    SELECT data FROM settlement_bodies
    WHERE stream = i.stream AND slot = 'value' AND part = 0 AND length(data) <= {SMALL_BODY}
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
    "SELECT id, stream, state, snapshot FROM settlement_invocations WHERE agent = :agent AND state"
)
_QUEUED = f"{_IN_STATES} = 'queued' ORDER BY position LIMIT :limit"

AGENT = "SELECT stamp, snapshot FROM settlement_agents WHERE id = :agent"

SNAPSHOTS = """
SELECT w.value, (SELECT stamp FROM settlement_agents WHERE id = w.value),
(SELECT snapshot FROM settlement_agents WHERE id = w.value) FROM {ids}"""

STAMPS = """
SELECT w.value, (SELECT stamp FROM settlement_agents WHERE id = w.value) FROM {ids}"""

INVOCATION = _with_owner("WHERE i.id = :id", _VALUE)

INVOCATIONS = _with_owner("", _VALUE, "{wanted}")

INBOX = _of_agent(_QUEUED, _VALUE)

# All that a wait without named tasks covers, less the results beyond its limit.
OUTSTANDING = _of_agent(
    f"{_IN_STATES} IN ('pending', 'produced') UNION ALL SELECT * FROM ({_QUEUED}) q", _VALUE
)

# What was opened or has ended after these counts, the first results, and a row for the agent alone.
OUTSTANDING_SINCE = _of_agent(
    f"""{_IN_STATES} IN ('pending', 'produced') AND position > :opened
UNION ALL {_IN_STATES} IN ('queued', 'admitted') AND position > :ended
UNION ALL SELECT * FROM ({_QUEUED}) q UNION ALL SELECT NULL, NULL, NULL, NULL""",
    _VALUE,
)

UNSETTLED = _of_agent(f"{_IN_STATES} <> 'settled'")

RESERVED = _of_agent(f"{_IN_STATES} = 'admitted'")

LIVE = _of_agent("SELECT id, snapshot FROM settlement_invocations WHERE agent = :agent")

# An agent's invocations share the first digits of its id, so they need no index of their own.
SETTLED = """
SELECT stream FROM settlement_settled WHERE stream > :key AND stream < :end AND agent = :name"""

CHILDREN = _with_owner("WHERE i.parent = :parent AND i.state IN ('pending', 'produced', 'queued')")

QUEUE = _with_owner("WHERE i.queue = :queue ORDER BY i.opened_at LIMIT :limit")

# Held agents are left out, or a page could hold nothing but what cannot be written just now.
_NOT_SKIPPED = "agent NOT IN (SELECT w.value FROM {ids})"

OFFERS = f"""
SELECT opened_at, id, (SELECT name FROM settlement_agents WHERE id = i.agent)
FROM settlement_invocations i WHERE queue = :queue AND {_NOT_SKIPPED}
ORDER BY opened_at LIMIT :limit"""

EXPIRED = f"""
SELECT agent, id FROM settlement_invocations WHERE expires_at <= :now AND {_NOT_SKIPPED}
ORDER BY expires_at LIMIT :limit"""

DUE = """
SELECT snapshot FROM settlement_agents
WHERE due_at <= :now AND substr(name, 1, length(:prefix)) = :prefix
AND name NOT IN (SELECT w.value FROM {ids}) ORDER BY due_at LIMIT :limit"""

LOG_COLUMNS = ", ".join(log.COLUMNS)

_EVENTS = f"SELECT {LOG_COLUMNS}, NULL AS state, NULL AS digests FROM {{keyed_log}}"

_REMAINS = "SELECT stream, 0, position, 0, 0, '', state, digests FROM {keyed_pruned}"

# One statement, so that a prune cannot come in between.
HISTORIES = f"{_EVENTS} UNION ALL {_REMAINS}"

_SNAPSHOT = "(SELECT snapshot FROM settlement_settled WHERE stream = w.value)"

# The same, but with its snapshot in place of the events of one that has a snapshot.
LATEST = f"""
{_EVENTS} WHERE {_SNAPSHOT} IS NULL UNION ALL {_REMAINS}
UNION ALL SELECT w.value, 0, 0, 0, 0, {_SNAPSHOT}, NULL, NULL FROM {{keys}}"""

REMAINS = "SELECT stream, position, state, digests FROM settlement_pruned WHERE stream = :stream"

ANY_OF = """
SELECT 1 FROM {keyed_log} UNION ALL SELECT 1 FROM {keyed_pruned} WHERE state IS NOT NULL LIMIT 1"""

EXISTS = """
SELECT 1 FROM settlement_log WHERE stream = :absent
UNION ALL SELECT 1 FROM settlement_pruned WHERE stream = :absent AND state IS NOT NULL LIMIT 1"""

STREAM = f"""
SELECT {LOG_COLUMNS} FROM settlement_log
WHERE stream = :stream AND version > :after AND version <= :until ORDER BY version LIMIT :limit"""

HEAD = "SELECT coalesce(max(position), 0) FROM settlement_log"

KEY_USED = "SELECT 1 FROM settlement_keys WHERE stream = :stream AND digest = :digest"

ANY_EVENT = """
SELECT 1 FROM settlement_log UNION ALL SELECT 1 FROM settlement_transcripts LIMIT 1"""

BODIES = "SELECT stream, part, data FROM {keyed_bodies} WHERE slot = :slot"

BODY_PARTS = """
SELECT data FROM settlement_bodies
WHERE stream = :stream AND slot = :slot AND part >= :first AND part <= :last ORDER BY part"""

# Chunks are named by their first byte's offset, padded so that they sort.
OUTPUT_CHUNKS = """
SELECT slot, data FROM settlement_bodies
WHERE stream = :stream AND slot < :before AND slot >= (
    SELECT max(slot) FROM settlement_bodies
    WHERE stream = :stream AND slot > 'output:' AND slot <= :first
) ORDER BY slot, part"""

_LEASE = "SELECT id, subject, seconds, until, suspected FROM settlement_leases"

LEASES = _LEASE + " WHERE id IN (SELECT w.value FROM {ids})"

LAPSED_LEASES = _LEASE + " WHERE until <= :now"

# A lease that some open transaction is deleting must not hold up all the others.
_FREE_LEASES = """id IN (
    SELECT id FROM settlement_leases WHERE id IN (SELECT w.value FROM {ids}) {skip_locked}
)"""

RENEW_LEASES = f"""
UPDATE settlement_leases SET until = :now + seconds, suspected = NULL
WHERE {_FREE_LEASES} RETURNING id"""

SUSPECT_LEASES = f"""
UPDATE settlement_leases SET suspected = :now
WHERE until <= :now AND suspected IS NULL AND {_FREE_LEASES}"""

WIPE_BODIES = """
DELETE FROM settlement_bodies
WHERE stream = :stream AND slot >= :first AND slot < :before"""

AGENT_COLUMNS = ", ".join(AgentRow._fields)

INVOCATION_COLUMNS = ", ".join(InvocationRow._fields)

SETTLED_COLUMNS = ", ".join(SettledRow._fields)

BODY_COLUMNS = "stream", "slot", "part", "data"


def replacing(key: str, *columns: str) -> str:
    """Makes an insert update the row that it finds."""
    settings = ", ".join(f"{c} = excluded.{c}" for c in columns if c not in key.split(", "))
    return f"ON CONFLICT ({key}) DO UPDATE SET {settings}"


REPLACING_BODY = replacing("stream, slot, part", "data")

SECRET = "coalesce((SELECT value FROM settlement_meta WHERE name = 'secret'), '')"

META = "SELECT name, value FROM settlement_meta"

ADD_META = """
INSERT INTO settlement_meta (name, value) VALUES (:name, :value) ON CONFLICT (name) DO NOTHING"""

EVERYTHING = 2**31 - 1
"""A limit that is none."""
