"""Looking needs no right to write."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from starlette.testclient import TestClient

from settlement import Ledger, Unavailable
from settlement.ledger.audit import following
from settlement.ledger.audit.following import StandbyHorizons
from settlement.store.session import Horizon
from settlement.ui import create_app
from tests.support import histories
from tests.support.cli import in_process
from tests.support.helpers import connect, eventually, sql
from tests.support.postgres import Server


@pytest.fixture(scope="module")
def primary(postgres_binaries):
    with Server(fsync="off", autovacuum="off") as server, Ledger(server.url) as ledger:
        yield server, ledger, histories.populate(ledger)


@pytest.fixture(scope="module")
def standby(primary):
    with Server(primary[0], fsync="off") as server:
        yield server


@pytest.fixture(params=["standby", "role"])
def reader(request, primary):
    server = primary[0]
    if request.param == "standby":
        return request.getfixturevalue("standby").url
    manual = (Path(__file__).parents[2] / "docs/troubleshooting.md").read_text()
    sql(server.url, re.search(r"```sql\n(.*?)```", manual, re.DOTALL)[1])
    return server.url.replace("postgres@", "viewer@")


def test_every_reading_command_and_the_page_work(primary, reader, caplog, request):
    _, writer, made = primary
    for words in (
        *(["tasks", "--since", "1h"], ["agents"], ["stats"], ["metrics"], ["verify"], ["export"]),
        *(
            ["why", made.failed.id],
            ["show", made.delivered.id],
            ["trail", "chat"],
            ["as-of", "now"],
        ),
        ["watch", "--since", "1h", "--timeout", "0"],
        ["retry", "--outcome", "failed", "--dry-run"],
        ["doctor"],
        ["log"],
        ["follow", "--timeout", "0"],
    ):
        ran = in_process(*words, "--db", reader)
        assert ran.code == 0 and ran.out, (words, ran.err)
    refused = in_process("retry", made.failed.id, "--yes", "--db", reader)
    assert refused.code == 5 and "read-only" in refused.err
    with Ledger(reader, create=False) as ledger:
        browser = TestClient(create_app(ledger, show_values=True))
        for path in ("/", "/tasks", f"/tasks/{made.failed.id}", "/agent?name=chat"):
            assert browser.get(path).status_code == 200
        with ThreadPoolExecutor() as pool, ledger:  # Closing it ends the wait.
            entries = ledger.audit.watch(timeout=600)
            first = pool.submit(next, entries)
            eventually(lambda: first.running() or first.done())
            writer.agent("chat").open(request.node.name)
            assert first.result(timeout=20).key == request.node.name
    assert not caplog.records


def test_a_standbys_log_passes_nothing_that_may_yet_be_committed(primary, standby, monkeypatch):
    def replayed(key):
        return any(task.key == key for task in reader.audit.tasks())

    server, writer, _ = primary
    with (
        Ledger(standby.url, create=False) as reader,
        closing(connect(server.url)) as older,
        closing(connect(server.url)) as slow,
    ):
        last = writer.audit.log()[-1].position
        eventually(lambda: reader.audit.verify().events == writer.audit.verify().events)
        entries = reader.audit.follow(last, timeout=600)
        watched = reader.audit.watch(since="1h", prefix="on-", timeout=600)
        # Its transaction's id is then the lower, so that no snapshot lists the other as running.
        older.execute("SELECT pg_current_xact_id()")
        writer.agent("on-hold").open("first", conn=slow)
        writer.agent("on-time").open("second", conn=older)
        older.commit()
        eventually(lambda: replayed("second"))
        assert next(watched).key == "second"
        with monkeypatch.context() as patch, pytest.raises(Unavailable, match="on the primary"):
            patch.setattr(following, "STANDBY_WAIT", 0)
            reader.audit.log(last)
        slow.commit()
        assert [next(entries).key, next(entries).key] == ["first", "second"]
        assert next(watched).key == "first"


def test_a_standby_that_is_never_idle_still_knows_how_far_the_log_is_final():
    busy = [Horizon(10 * n, 0, range(n, n + 2)) for n in range(1, 7)]
    assert list(map(StandbyHorizons().final, busy)) == [None, None, 10, 10, 30, 30]
