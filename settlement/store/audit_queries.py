"""The queries of audits and maintenance. Those that end in `_PAGE` are for `scan`."""

from settlement.store.queries import AGENT_COLUMNS, EVENT_COLUMNS, INVOCATION_COLUMNS, SMALL_BODY

EVENTS_PAGE = f"""
SELECT {EVENT_COLUMNS} FROM settlement_events
WHERE (stream, version) > (:key, :subkey) AND stream < :end ORDER BY stream, version LIMIT :limit"""

AGENTS_PAGE = f"""
SELECT {AGENT_COLUMNS} FROM settlement_agents
WHERE id > :key AND id < :end ORDER BY id LIMIT :limit"""

INVOCATIONS_PAGE = f"""
SELECT {INVOCATION_COLUMNS} FROM settlement_invocations
WHERE id > :key AND id < :end ORDER BY id LIMIT :limit"""

# A large body is left for `BODY`, so that a page's size has a bound.
BODIES_PAGE = f"""
SELECT invocation, slot, CASE WHEN length(data) <= {SMALL_BODY} THEN data END
FROM settlement_bodies
WHERE (invocation, slot) > (:key, :subkey) AND invocation < :end
ORDER BY invocation, slot LIMIT :limit"""

BODY = "SELECT data FROM settlement_bodies WHERE invocation = :id AND slot = :slot"

# Trails.

STREAMS = """
SELECT e.stream, e.version, e.topic, e.state FROM {streams} ORDER BY e.stream, e.version"""

STREAMS_BETWEEN = """
SELECT stream FROM settlement_events WHERE stream >= :key AND stream < :end AND version = 1
ORDER BY stream LIMIT :limit"""

LABELLED = {
    column: f"""
SELECT stream, version, topic, state FROM settlement_events
WHERE {column} = :label AND stream >= :key AND stream < :end"""
    for column in ("name", "turn", "work_item")
}

CALLS_TAKEN = "SELECT state FROM settlement_events WHERE stream = :stream AND topic = 'CallTaken'"


def newest(*, of_agent: bool, in_state: bool, unsettled: bool) -> str:
    """Says `unsettled` in the words of the partial index, so that the index can be used."""
    conditions = {
        "id > :key AND id < :end": not unsettled,
        "state <> 'settled'": unsettled,
        "agent = :agent": of_agent,
        "state = :state": in_state,
    }
    where = " AND ".join(condition for condition, applies in conditions.items() if applies)
    return f"""
SELECT snapshot FROM settlement_invocations WHERE {where}
ORDER BY opened_at DESC, position DESC LIMIT :limit"""


# Rebuilding.

OPEN_CALLS = "SELECT snapshot FROM settlement_invocations WHERE queue >= :key AND queue < :end"

CALLED_AGENTS = """
SELECT DISTINCT queue FROM settlement_invocations WHERE queue > 'agt_' AND queue < 'agt_g'"""

STREAM_AFTER = """
SELECT stream FROM settlement_events WHERE stream >= :key ORDER BY stream LIMIT 1 OFFSET :skip"""

RESTAMP = "UPDATE settlement_agents SET stamp = :stamp WHERE id = :id AND stamp <> 0"

DROP_AGENT = "DELETE FROM settlement_agents WHERE id = :id"

# Importing.

SET_META = """
INSERT INTO settlement_meta (name, value) VALUES (:name, :value)
ON CONFLICT (name) DO UPDATE SET value = excluded.value"""

POSTGRES_ANALYZE = "ANALYZE settlement_events, settlement_bodies, settlement_invocations"
