"""Builds the one statement that saves a command on PostgreSQL.

It is a guard, `go`, that yields a row only if the command's assumptions hold, and one insert
for each table that selects from it. A single row travels as plain parameters and several as
one array for each column, so a few prepared statements serve batches of every size.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Any

from projections.rows import Row
from settlement.store import queries

_MAX_PARCEL = 256 * 1024 * 1024  # A parameter may have 1 GB at most.

_NOT_TEXT = {
    **dict.fromkeys(("stamp", "position", "version", "checksum"), "bigint"),
    **dict.fromkeys(("due_at", "opened_at", "expires_at", "seconds", "until"), "float8"),
    **dict.fromkeys(("start", "size"), "int"),
}


def _replacing(key: str, columns: str) -> str:
    settings = ", ".join(f"{c} = excluded.{c}" for c in columns.split(", ") if c != key)
    return f"ON CONFLICT ({key}) DO UPDATE SET {settings}"


_SWAP = """UPDATE settlement_agents SET stamp = :stamp, due_at = :due_at, snapshot = :snapshot
WHERE id = :id AND stamp = :expected"""

_GUARDS = {
    "locked": "SELECT",
    "new": f"""INSERT INTO settlement_agents AS stored ({queries.AGENT_COLUMNS})
VALUES (:id, :stamp, :due_at, :name, :snapshot)
{_replacing("id", queries.AGENT_COLUMNS)} WHERE stored.stamp = 0 RETURNING 1""",
    "known": f"{_SWAP} RETURNING 1",
    "one absent": f"""{_SWAP}
AND NOT EXISTS (SELECT FROM settlement_invocations WHERE id = :absent) RETURNING 1""",
    "all absent": f"{_SWAP} AND NOT EXISTS (SELECT FROM {{wanted}}) RETURNING 1",
}

_INTO_INVOCATIONS = f"INSERT INTO settlement_invocations ({queries.INVOCATION_COLUMNS})"

# For each kind of write: the columns of its rows, and its SQL around them.
_WRITES = {
    "agents": (
        queries.AGENT_COLUMNS,
        f"INSERT INTO settlement_agents ({queries.AGENT_COLUMNS}) {{rows}} "
        + _replacing("id", queries.AGENT_COLUMNS),
    ),
    "opened": (queries.INVOCATION_COLUMNS, f"{_INTO_INVOCATIONS} {{rows}}"),
    # Unlike an update joined to its rows, this can only ever be planned on the primary key.
    "changed": (
        queries.INVOCATION_COLUMNS,
        f"{_INTO_INVOCATIONS} {{rows}} {_replacing('id', queries.INVOCATION_COLUMNS)}",
    ),
    "events": (
        queries.EVENT_COLUMNS,
        f"INSERT INTO settlement_events ({queries.EVENT_COLUMNS}) {{rows}}",
    ),
    "leases": (
        "id, subject, seconds, until",
        "INSERT INTO settlement_leases (id, subject, seconds, until) {rows} ON CONFLICT DO NOTHING",
    ),
    "old_leases": ("id", "DELETE FROM settlement_leases WHERE id IN ({rows})"),
    # The bodies travel end to end as one binary parameter, and are cut apart on arrival.
    "bodies": (
        "invocation, slot, start, size",
        """INSERT INTO settlement_bodies (invocation, slot, data)
SELECT r.invocation, r.slot, substr(CAST(:data AS bytea), r.start, r.size)
FROM ({rows}) r (invocation, slot, start, size) """
        + _replacing("invocation, slot", "data"),
    ),
}
_PARAMETERS = {
    write: [(f"{write}_{column}", column) for column in columns.split(", ")]
    for write, (columns, _) in _WRITES.items()
}


def statement(guard: str, writes: dict[str, Sequence[Row]], params: dict[str, Any]) -> str:
    """The SQL for these writes, whose rows are added to `params`."""
    shape = []
    for write, rows in writes.items():
        if len(rows) == 1:
            row = rows[0]
            for name, column in _PARAMETERS[write]:
                params[name] = row[column]
            shape.append((write, False))
        elif rows:
            for name, column in _PARAMETERS[write]:
                params[name] = _array([row[column] for row in rows])
            shape.append((write, True))
    return _sql(guard, tuple(shape))


@cache
def _sql(guard: str, shape: tuple[tuple[str, bool], ...]) -> str:
    parts = [f"go AS ({_GUARDS[guard]})"]
    for write, several in shape:
        cell = "unnest(CAST(:{} AS text)::{}[])" if several else "CAST(:{} AS {})"
        cells = [cell.format(name, _NOT_TEXT.get(c, "text")) for name, c in _PARAMETERS[write]]
        sql = _WRITES[write][1].format(rows=f"SELECT {', '.join(cells)} FROM go")
        parts.append(f"{write} AS ({sql})")
    return f"WITH {', '.join(parts)} SELECT 1 FROM go"


def _array(values: Iterable[Any]) -> str:
    """An array's text form, which every driver can send, and faster than it sends a list."""
    items = [
        "NULL"
        if value is None
        else '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"'
        if isinstance(value, str)
        else repr(value)
        for value in values
    ]
    return "{" + ",".join(items) + "}"


def parcels(bodies: dict[tuple[str, str], bytes]) -> Iterator[tuple[list[Row], bytes]]:
    """The bodies' rows and their joined data, in as few parameters as will hold them."""
    rows: list[Row] = []
    chunks: list[bytes] = []
    used = 0
    for (invocation, slot), data in bodies.items():
        if used + len(data) > _MAX_PARCEL:
            yield rows, b"".join(chunks)
            rows, chunks, used = [], [], 0
        rows.append({"invocation": invocation, "slot": slot, "start": used + 1, "size": len(data)})
        chunks.append(data)
        used += len(data)
    if rows:
        yield rows, b"".join(chunks)
