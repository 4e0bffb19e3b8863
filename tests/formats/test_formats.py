"""Each committed sample opens, verifies and carries on."""

import shutil
from pathlib import Path

import pytest

from settlement import AlreadySettled, Ledger
from tests.formats.make import CIPHER, LONG, VALUES, deliver
from tests.support.helpers import is_postgres, sql
from tests.support.postgres import new_database

SAMPLES = Path(__file__).parent

_LAYOUT = {
    False: "SELECT name, sql FROM sqlite_master ORDER BY 1",
    True: """SELECT indexdef FROM pg_indexes WHERE schemaname = 'public' UNION ALL
        SELECT concat_ws(' ', table_name, ordinal_position, column_name, data_type, is_nullable)
        FROM information_schema.columns WHERE table_schema = 'public' ORDER BY 1""",
}


DATABASES = ["plain.sqlite", "encrypted.sqlite", "postgresql.sql", "encrypted.sql"]
FILES = [*DATABASES, "plain.jsonl", "encrypted.jsonl"]


@pytest.fixture(params=[f"{format}/{file}" for format in (1, 2) for file in FILES])
def sample(request):
    return SAMPLES / request.param


@pytest.fixture
def url(sample, request, sqlite_url):
    if sample.suffix == ".sqlite":
        return shutil.copyfile(sample, sqlite_url)
    if sample.suffix == ".sql":
        sql(url := request.getfixturevalue("postgres_url"), sample.read_text())
        return url
    url = sqlite_url if sample.stem == "encrypted" else request.getfixturevalue("postgres_url")
    with Ledger(url) as new, sample.open("rb") as export:
        new.admin.import_(export)
    return url


@pytest.fixture
def ledger(url, sample):
    with Ledger(url, cipher=CIPHER if sample.stem == "encrypted" else None) as opened:
        assert opened.audit.verify().problems == []
        yield opened
        assert opened.audit.verify().problems == []


def test_a_sample_has_the_tables_and_indexes_of_a_new_ledger(ledger, url, request, tmp_path):
    def layout_of_new(place):
        Ledger(place).close()
        return sql(place, query)

    query = _LAYOUT[is_postgres(url)]
    if is_postgres(url):
        with new_database(request.getfixturevalue("postgres_server")) as place:
            assert sql(url, query) == layout_of_new(place)
    else:
        assert sql(url, query) == layout_of_new(str(tmp_path / "new.db"))


def test_stored_results_read_as_they_were_published(ledger):
    results = {result.key: result for result in ledger.agent("chat").inbox()}
    assert results.pop("error").error.message == "no luck"
    assert {key: result.value for key, result in results.items()} == VALUES
    assert ledger.admin.rebuild().repaired == 0


def test_repeats_of_old_commands_are_still_suppressed(ledger):
    chat = ledger.agent("chat")
    task = chat.open("delivered", input="question")
    assert (task.created, task.message_id) == (False, "m1")
    assert ledger.publish(task, "answer").status == "duplicate"
    assert [result.value for result in ledger.audit.evidence(task)] == ["too late"]
    with pytest.raises(AlreadySettled):
        deliver(ledger, chat, [task.id], "m2")


@pytest.mark.parametrize("sample", [f"2/{file}" for file in FILES], indirect=True)
def test_what_pruning_and_forgetting_left_still_holds(ledger):
    old = ledger.agent("old")
    task = old.open("task", target=LONG, input="question")
    assert (task.created, old.call("call", to=LONG).target) == (False, LONG)
    assert ledger.publish(task, "answer").status == "duplicate"
    assert (ledger.get(task.id, current=True).run, old.wake(key="once")) == (2, False)
    assert ledger.agent("user").open("private").created
    assert ledger.audit.metrics().targets[LONG[:200]].outcomes == {"succeeded": 1, "failed": 1}
    seals = [entry.value for entry in old.transcript("seals").read()]
    assert [ledger.audit.verify(seal=seal).ok for seal in seals] == [True] * 3


def test_a_parked_agent_wakes_and_takes_its_result(ledger):
    sleeper = ledger.agent("sleeper")
    ledger.publish(sleeper.open("awaited"), "at last")
    with sleeper.turn() as turn:
        assert turn.parked.met
        deliver(ledger, turn, results := turn.inbox(), "m2")
    assert [result.value for result in results] == ["at last"]


def test_what_a_crash_left_behind_is_cleared_up(ledger, advance):
    with ledger.agent("crashed").turn(takeover=True) as turn:
        assert turn.reconcile(lambda message_id: True).confirmed == ["m1"]
    for _ in ("suspected", "lapsed"):
        advance(10 * 365 * 86_400)
        ledger.admin.sweep()
    assert [(r.key, r.outcome) for r in ledger.agent("crashed").inbox()] == [("held", "lost")]
