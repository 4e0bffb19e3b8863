"""Creating, finding and migrating a ledger's tables."""

import os
from contextlib import closing

import pytest

from settlement import (
    InvalidArgument,
    Ledger,
    NotALedger,
    StorageError,
    UnsupportedFormat,
    WrongDatabase,
)
from settlement.store import schema
from tests.support import hosts
from tests.support.helpers import connect, is_postgres, sql
from tests.support.hosts import done, hosted, in_a_loop
from tests.support.results import finished, stored

FORMAT = "SELECT value FROM settlement_meta WHERE name = 'format'"
NEXT = schema.FORMAT + 1


def tables(url):
    if is_postgres(url):
        return sql(url, "SELECT schemaname FROM pg_tables WHERE tablename LIKE 'settlement%'")
    return sql(url, "SELECT name FROM sqlite_master WHERE name LIKE 'settlement%'")


def add_migration(monkeypatch, *statements):
    migration = schema.Migration(NEXT, {"sqlite": statements, "postgresql": statements})
    monkeypatch.setitem(schema.MIGRATIONS, schema.FORMAT, migration)
    monkeypatch.setattr(schema, "FORMAT", NEXT)


def test_without_create_nothing_is_created(url, open_ledger):
    with pytest.raises(NotALedger):
        open_ledger(create=False)
    assert not os.path.exists(url)
    sql(url, "CREATE TABLE mine (id TEXT)")
    with pytest.raises(NotALedger):
        open_ledger(create=False)
    assert tables(url) == []


def test_the_schemas_sql_makes_a_working_ledger(url, open_ledger):
    with closing(connect(url)) as conn:
        for statement in schema.statements("postgresql" if is_postgres(url) else "sqlite"):
            conn.execute(statement)
        conn.commit()
    ledger = open_ledger(create=False)
    assert finished(ledger, ledger.agent("chat"), "k").value == "the answer"


def test_a_newer_format_is_refused_and_left_alone(url, open_ledger):
    open_ledger().agent("chat").open("k")
    sql(url, f"UPDATE settlement_meta SET value = '{NEXT}' WHERE name = 'format'")
    before = stored(url)
    with pytest.raises(UnsupportedFormat, match="upgrade"):
        open_ledger()
    assert (stored(url), sql(url, FORMAT)) == (before, [(str(NEXT),)])


def test_an_older_format_is_migrated_once_and_carries_on(url, open_ledger, monkeypatch):
    old = open_ledger()
    result = finished(old, old.agent("chat"), "k")
    old.close()
    add_migration(monkeypatch, "CREATE TABLE settlement_added (id {id})")
    with pytest.raises(UnsupportedFormat, match="migrate"):
        open_ledger(create=False)

    for create in (True, True, False):
        ledger = open_ledger(create=create)
        assert ledger.agent("chat").inbox() == [result]
    assert (sql(url, FORMAT), sql(url, "SELECT id FROM settlement_added")) == ([(str(NEXT),)], [])
    assert ledger.audit.verify().ok


def test_a_migration_that_fails_changes_nothing(url, open_ledger, monkeypatch):
    open_ledger().close()
    before = tables(url), sql(url, FORMAT)
    add_migration(monkeypatch, "CREATE TABLE settlement_added (id {id})", "NOT SQL")
    with pytest.raises(StorageError):
        open_ledger()
    assert (tables(url), sql(url, FORMAT)) == before


@pytest.mark.parametrize("columns", ["name TEXT, value TEXT", "mine TEXT, also TEXT"])
def test_a_strangers_table_of_the_same_name_is_no_ledger(url, columns):
    sql(url, f"CREATE TABLE settlement_meta ({columns})")
    sql(url, "INSERT INTO settlement_meta VALUES ('colour', 'red')")
    before = tables(url)
    with pytest.raises(StorageError):
        Ledger(url)
    assert tables(url) == before


@pytest.mark.parametrize(
    "kind",
    [k for k in hosts.DEFAULTS if k.database == "postgres" and k.through != "session"],
    ids=str,
)
@in_a_loop
async def test_each_schema_is_a_ledger_of_its_own_whatever_its_name(postgres_url, kind):
    names = ["Tenant A", "a\"b'c; -- :id %s $1 {ids} \\", "settlement_é.x"]
    for name in names:
        async with hosted(kind, postgres_url, schema=name) as (ledger, host):
            chat = ledger.agent("chat")
            task = await done(chat.open("k"))
            async with host.transaction() as conn:
                await done(ledger.publish(task.id, name, conn=conn))
                await done(chat.admit(task.id, message_id="m", conn=conn))
            assert task.created and (await done(chat.result(task.id))).value == name
    assert {found for (found,) in tables(postgres_url)} == set(names)


def test_a_schema_that_cannot_be_is_refused(postgres_url, sqlite_url):
    for url, name in [(postgres_url, ""), (postgres_url, "é" * 32), (sqlite_url, "any")]:
        with pytest.raises(InvalidArgument, match="schema"):
            Ledger(url, schema=name)
    assert tables(postgres_url) == []


def test_a_copy_of_the_ledgers_file_is_another_database(sqlite_url, tmp_path):
    with Ledger(sqlite_url) as ledger:
        result = finished(ledger, ledger.agent("chat"), "k")
        sql(sqlite_url, f"VACUUM INTO '{tmp_path / 'copy.db'}'")
        os.symlink(sqlite_url, tmp_path / "link.db")
        for other in (str(tmp_path / "copy.db"), ":memory:"):
            with closing(connect(other)) as conn, pytest.raises(WrongDatabase):
                ledger.agent("chat").admit(result, message_id="m", conn=conn)
        with closing(connect(str(tmp_path / "link.db"))) as conn, conn:
            ledger.agent("chat").admit(result, message_id="m", conn=conn)
        assert ledger.get(result).message_id == "m"
