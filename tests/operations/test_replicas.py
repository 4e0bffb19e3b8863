"""Looking needs no right to write."""

import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from starlette.testclient import TestClient

from settlement import Ledger
from settlement.ui import create_app
from tests.support import histories
from tests.support.cli import in_process
from tests.support.helpers import eventually, sql
from tests.support.postgres import Server


@pytest.fixture(scope="module")
def primary(postgres_binaries):
    with Server(fsync="off") as server, Ledger(server.url) as ledger:
        yield server, ledger, histories.populate(ledger)


@pytest.fixture(params=["standby", "role"])
def reader(request, primary):
    server = primary[0]
    if request.param == "standby":
        with Server(server, fsync="off") as standby:
            yield standby.url
    else:
        manual = (Path(__file__).parents[2] / "docs/troubleshooting.md").read_text()
        sql(server.url, re.search(r"```sql\n(.*?)```", manual, re.DOTALL)[1])
        yield server.url.replace("postgres@", "viewer@")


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
