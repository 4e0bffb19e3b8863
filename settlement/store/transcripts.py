"""The queries on transcripts. An entry keeps its position when its value is replaced."""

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

PUT = """
INSERT INTO settlement_transcripts (agent, name, key, written_at, data)
VALUES (:agent, :name, :key, :now, :data)
ON CONFLICT (key, name, agent)
DO UPDATE SET written_at = excluded.written_at, data = excluded.data"""

DELETE = f"DELETE FROM settlement_transcripts WHERE key = :key AND {_OF_TRANSCRIPT}"

CLEAR = f"DELETE FROM settlement_transcripts WHERE {_OF_TRANSCRIPT}"
