"""Where a SQLite file is, what happens to it under an open ledger, and its write-ahead log."""

import os
import shutil
import sqlite3
from contextlib import closing, suppress
from types import SimpleNamespace

import psutil
import pytest

from settlement import InvalidArgument, InvalidURL, Ledger, StorageError, Unavailable, Worker
from settlement.store.sqlite import writer
from tests.support.helpers import connect, sql


@pytest.fixture
def url(sqlite_url):
    return sqlite_url


def replace(path):
    os.replace(shutil.copy(path, path + ".copy"), path)


HARMS = {
    "deleted": os.remove,
    "moved": lambda path: os.rename(path, path + ".old"),
    "replaced": replace,
    "emptied": lambda path: os.truncate(path, 0),
    "log deleted": lambda path: os.remove(path + "-wal"),
    "index deleted": lambda path: os.remove(path + "-shm"),
    "folder deleted": lambda path: shutil.rmtree(os.path.dirname(path)),
}


@pytest.mark.parametrize("harm", HARMS)
@pytest.mark.parametrize("when", ["before a write", "during a transaction"])
def test_nothing_is_acknowledged_once_the_file_is_gone(open_ledger, url, harm, when):
    ledger = open_ledger()
    task = ledger.agent("chat").open("key")
    with pytest.raises(Unavailable, match=r"(deleted|replaced|emptied).* under the open ledger"):
        if when == "before a write":
            HARMS[harm](url)
            ledger.publish(task, "value")
        with ledger.transaction():
            ledger.publish(task, "value")
            HARMS[harm](url)


@pytest.mark.parametrize("harm", ["replaced", "log deleted"])
def test_nor_on_a_connection_of_the_applications(url, harm):
    with Ledger(url) as ledger, closing(connect(url)) as conn:
        ledger.agent("chat").open("key", conn=conn)
        conn.commit()
        HARMS[harm](url)
        with pytest.raises(Unavailable, match="under the open ledger"):
            ledger.agent("chat").open("another", conn=conn)


def test_a_block_that_sqlite_rolled_back_never_passes_for_committed(ledger, chat, url):
    sql(url, "CREATE TABLE notes (text NOT NULL)")
    task = chat.open("key")
    with pytest.raises(StorageError, match="rolled back inside"), ledger.transaction() as conn:
        ledger.publish(task, "value")
        with suppress(sqlite3.IntegrityError):
            conn.execute("INSERT OR ROLLBACK INTO notes VALUES (NULL)")
    with ledger.transaction() as conn:
        assert ledger.publish(task, "value").status == "accepted"
        conn.commit()
    assert ledger.get(task).outcome == "succeeded"


def test_a_pragma_ends_with_its_block(ledger, chat):
    with ledger.transaction() as conn:
        conn.commit()
        conn.execute("PRAGMA synchronous = OFF")
        conn.execute("PRAGMA query_only = ON")
    with ledger.transaction() as conn:
        assert conn.execute("PRAGMA synchronous").fetchall() == [(2,)]
        assert chat.open("key").created


@pytest.mark.parametrize("kind", ["nfs4", "cifs", "fuse.sshfs"])
def test_a_network_file_system_is_refused(tmp_path, monkeypatch, kind):
    mounts = {"/": "ext4", f"{tmp_path}/net": kind, f"{tmp_path}/net/local": "tmpfs"}
    table = [SimpleNamespace(mountpoint=path, fstype=kind) for path, kind in mounts.items()]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: table)
    for folder in ("net/local", "network"):
        (tmp_path / folder).mkdir(parents=True)
        Ledger(tmp_path / folder / "ledger.db").close()
    (tmp_path / "link").symlink_to(tmp_path / "net")
    with pytest.raises(InvalidURL, match=f"network file system .{kind}"):
        Ledger(tmp_path / "link" / "ledger.db")
    assert os.listdir(tmp_path / "net") == ["local"]


def test_an_old_sqlite_is_refused_with_the_version_needed(url, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(StorageError, match=r"needs SQLite 3\.35\.2"):
        Ledger(url)


def test_a_path_that_is_no_text_and_a_worker_with_no_ledger_are_refused(url):
    with pytest.raises(InvalidArgument, match="surrogate"):
        Ledger(url + "\ud800")
    with pytest.raises(InvalidArgument, match="not a str"):
        Worker(url, {"target": print})


def test_the_log_shrinks_once_a_long_reader_has_gone(ledger, chat, url, monkeypatch):
    with closing(connect(url, isolation_level=None)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM settlement_meta").fetchall()
        for key in range(10):
            ledger.publish(chat.open(str(key)), bytes(4 << 20))
        assert os.path.getsize(url + "-wal") > 2 * writer.WAL_LIMIT
    chat.open("afterwards")
    assert os.path.getsize(url + "-wal") <= writer.WAL_LIMIT


def test_no_connection_can_write_while_the_ledger_makes_a_checkpoint(url, monkeypatch):
    locked, connect_to_file = [], writer.connect

    def try_to_write(sql):
        if "wal_checkpoint" in sql:
            with closing(connect(url, timeout=0)) as other:
                try:
                    other.execute("BEGIN IMMEDIATE")
                    locked.append(False)
                except sqlite3.OperationalError:
                    locked.append(True)

    def traced(path):
        connection = connect_to_file(path)
        connection.set_trace_callback(try_to_write)
        return connection

    monkeypatch.setattr(writer, "connect", traced)
    with Ledger(url) as ledger:
        chat = ledger.agent("chat")
        ledger.publish(task := chat.open("large"), bytes(writer.WAL_LIMIT + 1))
        chat.dismiss(task)
        ledger.admin.erase(task)
        with ledger.transaction() as conn:
            assert conn.execute("PRAGMA wal_autocheckpoint").fetchall() == [(0,)]
    assert len(locked) >= 2 and all(locked)
