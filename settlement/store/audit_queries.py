"""The queries of audits and maintenance. Those that end in `_PAGE` are for `scan`."""

from settlement.store.queries import (
    AGENT_COLUMNS,
    INVOCATION_COLUMNS,
    LOG_COLUMNS,
    SETTLED_COLUMNS,
    SMALL_BODY,
    replacing,
)

_BY_STREAM = "WHERE stream > :key AND stream < :end ORDER BY stream LIMIT :limit"

LOG_PAGE = f"""
SELECT {LOG_COLUMNS} FROM settlement_log
WHERE (stream, version) > (:key, :subkey) AND stream < :end ORDER BY stream, version LIMIT :limit"""

PRUNED_PAGE = f"SELECT stream, position, state, digests FROM settlement_pruned {_BY_STREAM}"

SETTLED_PAGE = f"SELECT {SETTLED_COLUMNS} FROM settlement_settled {_BY_STREAM}"

AGENTS_PAGE = f"""
SELECT {AGENT_COLUMNS} FROM settlement_agents
WHERE id > :key AND id < :end ORDER BY id LIMIT :limit"""

INVOCATIONS_PAGE = f"""
SELECT {INVOCATION_COLUMNS} FROM settlement_invocations
WHERE id > :key AND id < :end ORDER BY id LIMIT :limit"""

# A large body is left to be read by itself, so that a page's size has a bound.
_IF_SMALL = f"CASE WHEN length(data) <= {SMALL_BODY} THEN data END"

BODIES_PAGE = f"""
SELECT stream, slot, {_IF_SMALL} FROM settlement_bodies
WHERE (stream, slot) > (:key, :subkey) AND stream < :end AND part = 0
ORDER BY stream, slot LIMIT :limit"""

TRANSCRIPTS_PAGE = f"""
SELECT position, agent, name, key, written_at, {_IF_SMALL} FROM settlement_transcripts
WHERE position > :key ORDER BY position LIMIT :limit"""

TRANSCRIPT_DATA = "SELECT data FROM settlement_transcripts WHERE position = :position"

KEYS_PAGE = """
SELECT stream, digest FROM settlement_keys
WHERE (stream, digest) > (:key, :subkey) ORDER BY stream, digest LIMIT :limit"""

# The log in order.

_BETWEEN = (
    f"SELECT {LOG_COLUMNS} FROM settlement_log WHERE position > :after AND position <= :until"
)

BETWEEN = f"{_BETWEEN} ORDER BY position LIMIT :limit"

IN_SPANS = f"""
SELECT {LOG_COLUMNS} FROM {{ids}} CROSS JOIN LATERAL (
    SELECT * FROM settlement_log WHERE position >= CAST(split_part(w.value, ' ', 1) AS BIGINT)
    AND position < CAST(split_part(w.value, ' ', 2) AS BIGINT) OFFSET 0
) k"""
"""Each of `ids` is a start and a stop. Only PostgreSQL leaves gaps that may yet be filled."""

BETWEEN_IN_SHARDS = f"""
{_BETWEEN} AND substr(stream, 1, 3) IN (SELECT substr(w.value, 1, 3) FROM {{keys}})
ORDER BY position LIMIT :limit"""

# Adding 0 keeps both planners off the primary key, by which they would read all other shards.
BY_SHARDS = f"""
SELECT {LOG_COLUMNS} FROM {{shards}} WHERE position + 0 > :after AND position + 0 <= :until
ORDER BY position + 0 LIMIT :limit"""

FIRST_AFTER_TIME = f"""
SELECT {LOG_COLUMNS} FROM settlement_log WHERE at > :at ORDER BY position LIMIT 1"""

TIME_AT = """
SELECT coalesce(
    (SELECT at FROM settlement_log WHERE position >= :position ORDER BY position LIMIT 1),
    (SELECT at FROM settlement_log ORDER BY position DESC LIMIT 1)
)"""

# Trails.

KEYS_UNDER = """
SELECT stream FROM (
    SELECT DISTINCT stream FROM settlement_log
    WHERE stream >= :key AND stream < :end AND length(stream) = 19 ORDER BY stream LIMIT :limit
) a UNION SELECT stream FROM (
    SELECT stream FROM settlement_pruned
    WHERE stream >= :key AND stream < :end AND length(stream) = 19 AND state IS NOT NULL
    ORDER BY stream LIMIT :limit
) b ORDER BY stream LIMIT :limit"""

MENTIONS = "SELECT stream FROM settlement_log WHERE {events_have_text}"

MENTIONS_UNDER = f"{MENTIONS} AND stream >= :key AND stream < :end"

USERS_OF_KEYS = """
SELECT DISTINCT stream FROM settlement_keys WHERE digest IN (SELECT w.value FROM {ids})"""

SETTLED_CALLS = "SELECT stream FROM settlement_settled WHERE callee = :agent"

LIVE_CALLS = "SELECT stream FROM settlement_invocations WHERE callee = :agent"


# Rebuilding.

OPEN_CALLS = "SELECT snapshot FROM settlement_invocations WHERE queue >= :key AND queue < :end"

CALLED_AGENTS = """
SELECT DISTINCT queue FROM settlement_invocations WHERE queue > 'agt_' AND queue < 'agt_g'"""

STREAM_AFTER = """
SELECT stream FROM settlement_log WHERE stream >= :key ORDER BY stream LIMIT 1 OFFSET :skip"""

RESTAMP = "UPDATE settlement_agents SET stamp = :stamp WHERE id = :id AND stamp <> 0"

DROP_AGENT = "DELETE FROM settlement_agents WHERE id = :id"

# Seals, pruning and forgetting.

SEALS = "SELECT position FROM settlement_seals ORDER BY position"

ADD_SEAL = "INSERT INTO settlement_seals (position) VALUES (:position) ON CONFLICT DO NOTHING"

LAST_VERSION = "SELECT coalesce(max(version), 0) FROM settlement_log WHERE stream = :stream"

OLD_STREAMS = """
SELECT DISTINCT stream FROM settlement_log WHERE stream > :key AND stream < :end AND at <= :at
ORDER BY stream LIMIT :limit"""

SETTLED_BEFORE = """
SELECT stream FROM settlement_settled WHERE settled_at <= :at AND holds_bodies = 1 AND stream > :key
ORDER BY stream LIMIT :limit"""

KEEP_REMAINS = replacing("stream", "position", "state", "digests")

DROP_STREAM = {
    table: f"DELETE FROM settlement_{table} WHERE stream = :stream"
    for table in ("bodies", "settled", "pruned", "keys")
}

DROP_INVOCATIONS = [
    f"DELETE FROM settlement_{table} WHERE stream IN (SELECT w.value FROM {{keys}})"
    for table in ("log", "bodies", "settled")
]

DROP_EVENTS = "DELETE FROM settlement_log WHERE stream = :stream AND version <= :version"

REWRITE_ROW = (
    "UPDATE settlement_log SET checksum = :checksum, events = :events WHERE position = :position"
)

DROP_TRANSCRIPTS = "DELETE FROM settlement_transcripts WHERE agent = :agent RETURNING 1"

AGENTS_NAMED_FOR_TASKS = "SELECT name FROM settlement_agents WHERE name LIKE '%inv!_%' ESCAPE '!'"

TOMBSTONE_MENTIONS = "SELECT stream FROM settlement_pruned WHERE {state_has_bytes}"

SET_META = f"""
INSERT INTO settlement_meta (name, value) VALUES (:name, :value) {replacing("name", "value")}"""

DROP_META = "DELETE FROM settlement_meta WHERE name = :name"

# Rekeying. A row that was written meanwhile has the new key already, and is left alone.

REKEY_BODY = """
UPDATE settlement_bodies SET data = :new
WHERE stream = :stream AND slot = :slot AND part = 0 AND data = :old RETURNING 1"""

REKEY_TRANSCRIPT = """
UPDATE settlement_transcripts SET data = :new WHERE position = :position AND data = :old"""

# Importing.

OVERLAP = """
SELECT position FROM (
    SELECT position, lag(position) OVER (ORDER BY position) AS before,
        length(events) - length(replace(events, :newline, '')) AS further
    FROM settlement_log
) runs WHERE position - further <= before LIMIT 1"""
