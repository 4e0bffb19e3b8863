"""Reads and rewrites a ledger's log behind its back."""

from contextlib import closing
from pathlib import Path

from settlement.store import log
from tests.support.helpers import connect, is_postgres, sql


def records(url):
    """Every stored event, in order."""
    rows = sql(url, f"SELECT {', '.join(log.COLUMNS)} FROM settlement_log ORDER BY position")
    return [record for row in rows for record in log.unpack(row)]


def bodies(url):
    """The stream and slot of every stored body."""
    rows = sql(url, "SELECT stream, slot FROM settlement_bodies WHERE part = 0")
    return sorted((log.id_of(key), slot) for key, slot in rows)


def literal(url, stream):
    """A stream's key in SQL."""
    digits = log.key_of(stream).hex()
    return rf"'\x{digits}'::bytea" if is_postgres(url) else f"x'{digits}'"


def rewrite(url, stream, change):
    """Replace a stream's events by `change` of them, with good checksums, as a forger would."""
    kept = change([record for record in records(url) if record.stream == stream])
    marks = ", ".join(["%s" if is_postgres(url) else "?"] * len(log.APPENDED))
    with closing(connect(url)) as conn:
        conn.execute(f"DELETE FROM settlement_log WHERE stream = {literal(url, stream)}")
        for record in kept:
            ((_, *row),) = log.runs([(*record[1:], record.checksum)])
            insert = f"INSERT INTO settlement_log ({', '.join(log.APPENDED)}) VALUES ({marks})"
            conn.execute(insert, (record.position, *row))
        conn.commit()


def append(url, stream, version, topic, state):
    """Add an event with a good checksum, which only the rules can find out."""
    last = max([1_000_000, *(record.position for record in records(url))])
    rewrite(url, stream, lambda old: [*old, log.Record(last + 1, stream, version, topic, state)])


def everything_stored(url):
    """Every byte of a SQLite ledger's files, or every cell of its PostgreSQL tables."""
    if not is_postgres(url):
        return b"".join(x.read_bytes() for x in Path(url).parent.glob(Path(url).name + "*"))
    tables = sql(url, "SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
    return repr([sql(url, f"SELECT * FROM {table}") for (table,) in tables]).encode()
