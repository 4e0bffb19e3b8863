"""However PostgreSQL is set up, acknowledged writes are stored and its settings left alone."""

import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from urllib.parse import urlsplit

import psycopg
import pytest

from settlement import InvalidArgument, InvalidURL, Ledger, StorageError, Unavailable
from settlement.store.watcher import Watcher
from tests.support.helpers import connect, eventually, sql
from tests.support.postgres import Server, through


@pytest.fixture(params=["direct", "pooled"])
def url(request, postgres_url):
    if request.param == "direct":
        return postgres_url
    return through(request.getfixturevalue("pgbouncer").port, postgres_url)


def set_default(url, setting):
    sql(url, f"ALTER DATABASE {urlsplit(url).path[1:]} SET {setting}")


def show(conn, setting):
    return conn.execute("SELECT current_setting(%s, true)", [setting]).fetchone()[0]


@pytest.fixture
def role(postgres_url):
    """A new role's name, and the URL at which it logs in."""
    name, parts = f"role_{uuid.uuid4().hex}", urlsplit(postgres_url)
    sql(postgres_url, f"CREATE ROLE {name} LOGIN PASSWORD 'secret'")
    yield name, parts._replace(netloc=f"{name}:secret@{parts.hostname}:{parts.port}").geturl()
    sql(postgres_url, f"DROP OWNED BY {name}; DROP ROLE {name}")


@pytest.mark.parametrize("level", ["serializable", "repeatable read"])
def test_every_acknowledged_write_is_stored_at_any_default_isolation(url, postgres_url, level):
    set_default(postgres_url, f"default_transaction_isolation = '{level}'")

    def work(number):
        with Ledger(url) as ledger:
            tasks = []
            for key in range(25):
                tasks.append(ledger.agent(f"chat-{key % 3}").open(f"{number}:{key}"))
                with ledger.attempt(tasks[-1]) as attempt:
                    assert attempt.publish(key).status == "accepted"
            return tasks

    with ThreadPoolExecutor(6) as threads, Ledger(url) as ledger:
        tasks = [task for some in threads.map(work, range(6)) for task in some]
        assert [ledger.get(task).outcome for task in tasks] == ["succeeded"] * 150


def test_an_error_at_the_commit_is_never_an_acknowledgement(ledger, chat, postgres_url):
    ledger.publish(chat.open("earlier"), "A ledger's first value may take a longer way.")
    task, call = chat.open("key"), chat.call("call", to="other")
    sql(
        postgres_url,
        """CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql
            AS $$ BEGIN RAISE 'not today'; END $$;
        CREATE CONSTRAINT TRIGGER refuse AFTER INSERT OR UPDATE ON settlement_agents
            DEFERRABLE INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION refuse()""",
    )
    for id in (task.id, call.id):
        with pytest.raises(StorageError, match="not today"):
            ledger.publish(id, "value")
    with pytest.raises(StorageError, match="not today"), ledger.transaction():
        ledger.publish(task, "value")
    sql(postgres_url, "DROP TRIGGER refuse ON settlement_agents")
    assert [ledger.publish(id, "value").status for id in (task, call)] == ["accepted"] * 2


def test_the_applications_limits_hold(url, postgres_url):
    set_default(postgres_url, "lock_timeout = '200ms'")
    set_default(postgres_url, "idle_in_transaction_session_timeout = '1h'")
    with Ledger(url) as ledger, closing(connect(postgres_url)) as holder:
        with ledger.transaction() as conn:
            assert show(conn, "lock_timeout") == "200ms"
            assert show(conn, "idle_in_transaction_session_timeout") == "1h"
        ledger.agent("chat").open("holding", conn=holder)
        with pytest.raises(Unavailable, match="holding the agent"):
            ledger.agent("chat").open("key")


def test_no_setting_reaches_the_next_user_of_a_connection(url):
    names = "lock_timeout", "idle_in_transaction_session_timeout", "work_mem", "role", "search_path"
    with Ledger(url) as ledger, closing(connect(url, prepare_threshold=None)) as other:
        before = [show(other, name) for name in names]
        other.commit()
        for number in range(6):
            ledger.agent("chat").call(str(number), to="other")
            with ledger.transaction() as conn:
                assert [show(conn, name) for name in names] == ["30s", "10min", *before[2:]]
                assert not show(conn, "app.tenant")
                conn.execute("SET work_mem = '7MB'; SET app.tenant = 'a'; SET search_path = ''")
                conn.execute("CREATE TEMPORARY TABLE scratch (); SET ROLE pg_monitor")
            assert [show(other, name) for name in names] == before
            other.commit()


def test_a_poolers_own_settings_outlast_a_transaction(postgres_url, pgbouncer):
    url = through(pgbouncer.port, postgres_url)
    with Ledger(url) as ledger:
        with closing(connect(url, autocommit=True, prepare_threshold=None)) as conn:
            for _ in range(6):  # On each of its connections, as its `connect_query` would.
                conn.execute("SET work_mem = '9MB'")
        for _ in range(6):
            with ledger.transaction() as conn:
                assert show(conn, "work_mem") == "9MB"


def test_the_options_of_a_service_file_hold(postgres_url, tmp_path, monkeypatch):
    sql(postgres_url, "CREATE SCHEMA app; CREATE TABLE app.notes (); CREATE TABLE public.notes ()")
    (services := tmp_path / "services").write_text("[app]\noptions=-c search_path=app\n")
    monkeypatch.setenv("PGSERVICEFILE", str(services))
    with Ledger(f"{postgres_url}?service=app") as ledger:
        for _ in range(2):
            with ledger.transaction() as conn:
                conn.execute("INSERT INTO notes DEFAULT VALUES")
    assert sql(postgres_url, "SELECT count(*) FROM app.notes") == [(2,)]


def test_a_role_with_a_schema_of_its_own_finds_the_ledger_on_its_search_path(postgres_url, role):
    name, url = role
    with Ledger(postgres_url) as ledger:
        task = ledger.agent("chat").open("key")
    sql(postgres_url, f"CREATE SCHEMA {name} AUTHORIZATION {name}")
    sql(postgres_url, f"GRANT SELECT ON ALL TABLES IN SCHEMA public TO {name}")
    with Ledger(url) as ledger:
        assert ledger.get(task).key == "key"


def assert_only_reads_work(url, task):
    with Ledger(url) as ledger:
        chat = ledger.agent("chat")
        for number in range(20):
            with pytest.raises(Unavailable, match="read-only") as refusal:
                chat.open(str(number))
            assert type(refusal.value) is Unavailable
        assert chat.wait(task, timeout=0.1).running == [task.id]
        assert ledger.due() == [] and ledger.audit.verify().ok


@pytest.mark.timeout(25)  # Less than a write keeps trying.
@pytest.mark.parametrize("by", ["setting", "privileges"])
def test_a_read_only_role_is_told_so(postgres_url, role, advance, by):
    name, url = role
    with Ledger(postgres_url) as ledger:
        task = ledger.agent("chat").open("key", deadline=60)
    advance(120)
    granted = "ALL" if by == "setting" else "SELECT"
    sql(postgres_url, f"GRANT {granted} ON ALL TABLES IN SCHEMA public TO {name}")
    if by == "setting":
        sql(postgres_url, f"ALTER ROLE {name} SET default_transaction_read_only = on")
    assert_only_reads_work(url, task)


def test_a_standby_serves_reads_and_its_connections_give_way_to_the_primarys(own_server, proxy):
    with Ledger(own_server.url) as ledger:
        task = ledger.agent("chat").open("key")
    with Server(own_server) as standby:
        assert_only_reads_work(standby.url, task)
        proxy.upstream_port = standby.port
        with Ledger(through(proxy.port, own_server.url)) as ledger:
            assert ledger.audit.trail(task.id)
            proxy.upstream_port = own_server.port
            assert ledger.publish(task, "value").status == "accepted"
            with ledger.transaction() as conn:
                assert ledger.agent("chat").admit(task, message_id="m", conn=conn)


def test_a_write_joins_a_two_phase_transaction_and_wakes_its_waiter(postgres_binaries, monkeypatch):
    checks = []
    monkeypatch.setattr(Watcher, "_compare_stamps", lambda *_: checks.append(True))
    with (
        Server(max_prepared_transactions=1, fsync="off") as server,
        Ledger(server.url) as ledger,
        Ledger(server.url) as other,
        psycopg.connect(server.url) as conn,
        ThreadPoolExecutor(1) as thread,
    ):
        task = ledger.agent("chat").open("key")
        waiting = thread.submit(other.agent("chat").wait, task, timeout=60)
        eventually(lambda: checks)
        conn.tpc_begin("two-phase")
        ledger.publish(task, "value", conn=conn)
        conn.tpc_prepare()
        conn.tpc_commit()
        assert waiting.result().done


def test_a_sql_ascii_database_works_on_connections_that_read_text(postgres_server):
    name = f"test_{uuid.uuid4().hex}"
    url = urlsplit(postgres_server)._replace(path=f"/{name}").geturl()
    with psycopg.connect(postgres_server, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name} ENCODING SQL_ASCII LOCALE 'C' TEMPLATE template0")
        try:
            with Ledger(url) as ledger:
                chat = ledger.agent("été")
                with connect(url) as conn, pytest.raises(InvalidArgument, match="client_encoding"):
                    chat.open("clé", conn=conn)
                with connect(url, client_encoding="utf8") as conn:
                    ledger.publish(chat.open("clé", conn=conn), "☃", conn=conn)
                for _ in range(2):
                    with ledger.transaction():
                        assert [result.key for result in chat.inbox()] == ["clé"]
                assert [wake.agent for wake in ledger.due(prefix="é")] == ["été"]
        finally:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


def test_an_asyncpg_url_works_or_is_told_which_option_does_not(postgres_url):
    url = postgres_url.replace("postgresql:", "postgresql+asyncpg:")
    Ledger(f"{url}?ssl=disable").close()
    with pytest.raises(InvalidURL, match="prepared_statement_cache_size"):
        Ledger(f"{url}?prepared_statement_cache_size=0")
