"""Writes that join a transaction on the application's own connection."""

import sqlite3
from contextlib import AsyncExitStack, closing

import aiosqlite
import psycopg
import pytest
from sqlalchemy import event
from sqlalchemy.orm import Session, scoped_session, sessionmaker

from settlement import (
    AlreadySettled,
    AsyncLedger,
    InvalidArgument,
    Ledger,
    NotInTransaction,
    RetryTransaction,
    SettlementError,
    UnknownInvocation,
    WrongDatabase,
)
from tests.support import hosts, postgres
from tests.support.helpers import connect, sql
from tests.support.hosts import Kind, connected, done, hosted, in_a_loop
from tests.support.results import finished


def each(kinds):
    return pytest.mark.parametrize("kind", kinds, ids=str)


@pytest.fixture
def url(request, kind):
    return request.getfixturevalue(f"{kind.database}_url")


async def queued(ledger, key="k"):
    chat = ledger.agent("chat")
    task = await done(chat.open(key))
    return (await done(ledger.publish(task.id, "the answer"))).result_id


@each(hosts.EVERY_KIND)
@in_a_loop
async def test_a_result_and_its_message_commit_together_and_once(kind, url, transcript):
    async with hosted(kind, url) as (ledger, host):
        chat, result = ledger.agent("chat"), await queued(ledger)

        async def deliver(message_id, *, then=None):
            async with host.transaction() as conn:
                await done(chat.admit(result, message_id=message_id, conn=conn))
                assert (await done(ledger.get(result))).state == "queued"
                await host.write(message_id, result)
                if then:
                    await host.execute(then)

        with pytest.raises(Exception, match="no_such_table"):
            await deliver("m1", then="INSERT INTO no_such_table VALUES (1)")
        assert [found.id for found in await done(chat.inbox())] == [result]
        assert transcript.rows() == []

        await deliver("m2")
        for message_id in ("m2", "m3"):
            with pytest.raises(AlreadySettled):
                async with host.transaction() as conn:
                    await host.write(message_id, result)
                    await done(chat.admit(result, message_id=message_id, conn=conn))
        assert transcript.rows() == [("m2", result)]
        assert (await done(ledger.get(result))).message_id == "m2"
        assert await done(chat.inbox()) == []


@each(hosts.EVERY_KIND)
@in_a_loop
async def test_what_the_host_rolls_back_was_never_called(kind, url):
    async with hosted(kind, url) as (ledger, host):
        chat = ledger.agent("chat")
        with pytest.raises(ZeroDivisionError):
            async with host.transaction() as conn:
                task = await done(chat.open("k", input="first", conn=conn))
                raise ZeroDivisionError
        with pytest.raises(UnknownInvocation):
            await done(ledger.publish(task.id, "for nobody"))
        assert (await done(chat.open("k", input="second"))).created

        with pytest.raises(ZeroDivisionError):
            async with host.transaction() as conn:
                await done(ledger.publish(task.id, "withdrawn", conn=conn))
                raise ZeroDivisionError
        assert await done(chat.inbox()) == []
        assert (await done(ledger.publish(task.id, "kept"))).status == "accepted"
        assert (await done(chat.result(task.id))).value == "kept"


@each(hosts.DEFAULTS)
@in_a_loop
async def test_every_write_works_on_a_borrowed_connection(kind, url):
    async with hosted(kind, url) as (ledger, host):
        chat, other, odd = ledger.agent("chat"), ledger.agent("other"), b"\0\xff 100% :name $1"
        async with host.transaction() as conn:
            a, b, c = await done(chat.open_many(["a", "b", "c"], input=odd, conn=conn))
            await done(chat.open("child", parent=c.id, conn=conn))
            assert not (await done(chat.open("a", input=odd, conn=conn))).created
            assert (await done(ledger.announce(a.id, "succeeded", conn=conn))).input == odd
            await done(ledger.publish_many({a.id: odd, b.id: {"n": 1}}, conn=conn))
            await done(chat.cancel(c.id, conn=conn))
            await done(chat.dismiss(b.id, conn=conn))
            await done(ledger.admin.erase(b.id, conn=conn))
            call = await done(chat.call("call", to="other", conn=conn))
            await done(other.answer(call.id, "yes", conn=conn))
            await done(other.close_work_item("item", conn=conn))
            await done(other.reset(conn=conn))
            assert await done(chat.tasks()) == []
        results = {result.key: result for result in await done(chat.inbox())}
        assert sorted(results) == ["a", "c", "call", "child"]
        assert (results["a"].value, results["child"].outcome) == (odd, "cancelled")
        assert (await done(other.status())).generation == 1


@each(hosts.AUTOCOMMITTING)
@in_a_loop
async def test_an_admission_that_would_commit_by_itself_is_refused(kind, url):
    async with hosted(kind, url) as (ledger, host):
        chat = ledger.agent("chat")
        task = await done(chat.open("k", conn=host.conn))
        await done(ledger.publish(task.id, "no message depends on this", conn=host.conn))
        with pytest.raises(NotInTransaction):
            await done(chat.admit(task.id, message_id="m", conn=host.conn))
        assert (await done(ledger.get(task.id))).state == "queued"

        await host.execute("BEGIN")
        await done(chat.admit(task.id, message_id="m", conn=host.conn))
        await host.execute("ROLLBACK")
        assert (await done(ledger.get(task.id))).state == "queued"


@pytest.fixture(scope="module")
def elsewhere(postgres_server, tmp_path_factory):
    """Another ledger on each kind of database."""
    with postgres.new_database(postgres_server) as url:
        urls = {"postgres": url, "sqlite": str(tmp_path_factory.mktemp("other") / "ledger.db")}
        for other in urls.values():
            Ledger(other).close()
        yield urls


@each(hosts.DEFAULTS)
@in_a_loop
async def test_a_connection_to_another_database_is_refused(kind, url, elsewhere):
    async with hosted(kind, url) as (ledger, _):
        chat, result = ledger.agent("chat"), await queued(ledger)
        for stranger in hosts.DEFAULTS:
            if (stranger.is_async, stranger.through) == (kind.is_async, kind.through):
                async with connected(stranger, elsewhere[stranger.database]) as host:
                    with pytest.raises(WrongDatabase):
                        await done(chat.admit(result, message_id="m", conn=host.conn))
        assert (await done(ledger.get(result))).state == "queued"


@each(hosts.DEFAULTS)
@in_a_loop
async def test_an_old_snapshot_asks_for_the_transaction_again(kind, url, transcript):
    isolate = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"
    async with hosted(kind, url) as (ledger, host):
        chat = ledger.agent("chat")

        async def deliver(meanwhile):
            async with host.transaction() as conn:
                await host.execute("BEGIN" if kind.database == "sqlite" else isolate)
                await host.execute("SELECT count(*) FROM messages")
                await meanwhile()
                await done(chat.admit(task.id, message_id="m", conn=conn))
                await host.write("m", task.id)

        # In the snapshot the task has not ended; then it has, but its agent has moved on.
        task = await done(chat.open("k"))
        with pytest.raises(RetryTransaction):
            await deliver(lambda: done(ledger.publish(task.id, "the answer")))
        with pytest.raises(RetryTransaction):
            await deliver(lambda: queued(ledger, "another"))
        await deliver(lambda: done(None))
        assert transcript.rows() == [("m", task.id)]


@each(hosts.DEFAULTS)
@in_a_loop
async def test_a_connection_needs_the_ledger_of_its_own_colour(kind, url):
    other = kind._replace(driver="sqlite3" if kind.is_async else "aiosqlite")
    async with hosted(kind, url) as (_, host):
        ledger = (AsyncLedger if other.is_async else Ledger)(url)
        with pytest.raises(InvalidArgument, match="so it needs"):
            await done(ledger.agent("chat").open("k", conn=host.conn))
        await done(ledger.close())


@each([kind for kind in hosts.DEFAULTS if kind.through != "session"])
@in_a_loop
async def test_a_closed_connection_is_a_typed_error_and_no_sign_of_a_wrong_database(kind, url):
    async with hosted(kind, url) as (ledger, _):
        async with connected(kind, url) as host:
            pass
        with pytest.raises(SettlementError, match=r"(?i)closed|no active"):
            await done(ledger.agent("chat").open("k", conn=host.conn))


@each([kind for kind in hosts.PLAIN if kind.database == "postgres"])
@in_a_loop
async def test_a_connection_in_pipeline_mode_is_refused(kind, url):
    async with hosted(kind, url) as (ledger, host), AsyncExitStack() as stack:
        enter = stack.enter_async_context if kind.is_async else stack.enter_context
        await done(enter(host.conn.pipeline()))
        with pytest.raises(InvalidArgument, match="pipeline"):
            await done(ledger.agent("chat").open("k", conn=host.conn))


@each([Kind("sqlite3", "session")])
def test_a_scoped_session_stands_for_its_session(kind, url):
    engine = hosts.engine_for(kind, url)
    session = scoped_session(sessionmaker(engine))
    with Ledger(url) as ledger:
        task = ledger.agent("chat").open("k")
        with ledger.attempt(task.id) as attempt:
            attempt.publish("the answer", conn=session)
        assert ledger.get(task.id).state == "pending"
        session.commit()
        assert ledger.get(task.id).state == "queued"
    engine.dispose()


@each([Kind("sqlite3"), Kind("psycopg")])
def test_the_connection_is_left_as_the_application_set_it_up(kind, url):
    with Ledger(url) as ledger, closing(connect(url)) as conn:
        chat = ledger.agent("chat")
        conn.row_factory = rows = sqlite3.Row if kind.driver == "sqlite3" else psycopg.rows.dict_row
        level = conn.isolation_level
        chat.admit(finished(ledger, chat, "k"), message_id="m", conn=conn)
        assert (conn.row_factory, conn.isolation_level) == (rows, level)
        conn.rollback()
        assert len(chat.inbox()) == 1


@each([Kind("sqlite3", "session"), Kind("psycopg", "session")])
def test_an_admission_rolls_back_with_its_savepoint(kind, url):
    engine = hosts.engine_for(kind, url)
    if kind.database == "sqlite":  # SQLAlchemy's documented set-up for savepoints on sqlite3.
        event.listen(engine, "connect", lambda conn, _: setattr(conn, "isolation_level", None))
        event.listen(engine, "begin", lambda conn: conn.exec_driver_sql("BEGIN"))
    with Ledger(url) as ledger:
        chat = ledger.agent("chat")
        first, second = finished(ledger, chat, "a"), finished(ledger, chat, "b")
        with Session(engine) as session, session.begin():
            with pytest.raises(ZeroDivisionError), session.begin_nested():
                chat.admit(first, message_id="m1", conn=session)
                raise ZeroDivisionError
            chat.admit(second, message_id="m2", conn=session)
        assert chat.inbox() == [first]
    engine.dispose()


@each([kind for kind in hosts.ALCHEMY if kind.database == "sqlite"])
@in_a_loop
async def test_a_savepoint_whose_release_would_commit_is_refused(kind, url):
    async with hosted(kind, url) as (ledger, host):
        result = await queued(ledger)
        savepoint = await done(host.conn.begin_nested())
        with pytest.raises(NotInTransaction, match="begin_nested"):
            await done(ledger.agent("chat").admit(result, message_id="m", conn=host.conn))
        await done(savepoint.commit())
        assert (await done(ledger.get(result))).state == "queued"


@each([Kind("sqlite3"), Kind("aiosqlite")])
@in_a_loop
async def test_sqlite3s_autocommit_attribute_outranks_its_isolation_level(kind, url):
    driver = aiosqlite if kind.is_async else sqlite3
    async with hosted(kind, url) as (ledger, _):
        chat, result = ledger.agent("chat"), await queued(ledger)
        conn = await done(driver.connect(url, autocommit=True))
        with pytest.raises(NotInTransaction):
            await done(chat.admit(result, message_id="m", conn=conn))
        await done(conn.close())

        conn = await done(driver.connect(url, autocommit=False, isolation_level=None))
        for end, state in [(conn.rollback, "queued"), (conn.commit, "settled")]:
            await done(chat.admit(result, message_id="m", conn=conn))
            await done(end())
            assert (await done(ledger.get(result))).state == state
        await done(conn.close())


@each([Kind("sqlite3")])
def test_a_connection_that_reads_text_as_bytes_is_refused(kind, url):
    with Ledger(url) as ledger, closing(connect(url)) as conn:
        conn.text_factory = bytes
        with pytest.raises(InvalidArgument, match="text_factory"):
            ledger.agent("chat").open("k", conn=conn)


@each([Kind("sqlite3")])
def test_a_write_that_fails_halfway_leaves_nothing_for_the_host_to_commit(kind, url):
    with Ledger(url) as ledger, closing(connect(url)) as conn:
        task = ledger.agent("chat").open("k")
        refuse = "BEFORE INSERT ON settlement_bodies BEGIN SELECT RAISE(FAIL, 'no room'); END"
        sql(url, f"CREATE TRIGGER refuse {refuse}")
        with conn, pytest.raises(SettlementError, match="no room"):
            ledger.publish(task.id, "the answer", conn=conn)
        assert ledger.get(task.id).state == "pending"
        assert ledger.audit.verify().ok


@each([Kind("sqlite3", "session")])
def test_what_is_no_connection_is_named(kind, url):
    with Ledger(url) as ledger:
        for wrong in (url, hosts.engine_for(kind, url), Session(), object()):
            with pytest.raises(InvalidArgument, match=type(wrong).__name__):
                ledger.agent("chat").open("k", conn=wrong)
