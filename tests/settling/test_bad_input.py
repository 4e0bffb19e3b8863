"""Bad input gets a typed error that names the cause, with nothing written."""

import socket
from datetime import datetime
from urllib.parse import urlsplit

import pytest
from psycopg.conninfo import make_conninfo

from settlement import (
    AsyncLedger,
    InvalidArgument,
    InvalidURL,
    Ledger,
    LedgerClosed,
    NotALedger,
    NotOwner,
    Unavailable,
    UnknownInvocation,
)
from tests.support.children import opened
from tests.support.results import finished, stored

PASSWORD = "hunter2"


def everything_said(error):
    """What a log or an error tracker could show: suppressed contexts too."""
    if error is None:
        return ""
    chained = everything_said(error.__cause__) + everything_said(error.__context__)
    return f"{error} {error!r} {vars(error)} {chained}"


def by_id(ledger, agent):
    def admit(id):
        with ledger.transaction() as conn:
            agent.admit(id, message_id="m", conn=conn)

    return [
        agent.wait,
        agent.result,
        agent.output,
        agent.dismiss,
        agent.cancel,
        lambda id: agent.open("new", task_id=id),
        admit,
    ]


def test_an_unknown_id_is_named(url, ledger, chat):
    known = chat.open("k").id
    before = stored(url)
    uses = [
        *by_id(ledger, chat),
        ledger.get,
        ledger.publish,
        ledger.audit.replay,
        ledger.audit.evidence,
        lambda id: ledger.announce(id, "failed"),
        lambda id: chat.open("new", parent=id),
    ]
    for id in [known[:10] + "0" * 32, known[:-1], known + "\n", "k", "inv_\0"]:
        for use in uses:
            with pytest.raises(UnknownInvocation) as refusal:
                use(id)
            assert repr(id)[1:-1] in str(refusal.value)
    assert stored(url) == before


def test_another_agents_id_is_refused_before_and_after_it_ends(url, ledger, chat):
    ids = [chat.open("running").id, finished(ledger, chat, "ended").id]
    before = stored(url)
    for id in ids:
        for use in by_id(ledger, ledger.agent("other")):
            with pytest.raises(NotOwner, match="'chat'"):
                use(id)
    assert stored(url) == before


def test_a_wrong_argument_is_named(url, ledger, chat):
    task = chat.open("k")
    before = stored(url)
    durations = [-1, float("nan"), "5", True]
    counts = [0, -1, 1.5, "5", True]
    for call, name, wrong in [
        (chat.wait, "timeout", durations),
        (chat.wait, "mode", ["most", None, 1]),
        (chat.wait, "limit", [*counts, None]),
        (chat.inbox, "max_bytes", counts),
        (chat.tasks, "state", ["done"]),
        (lambda **given: chat.output(task, **given), "offset", [-1, None]),
        (lambda **given: chat.open("new", **given), "deadline", [*durations, datetime(2030, 1, 1)]),
        (lambda **given: chat.open("new", **given), "silence", durations),
        (lambda **given: chat.open("new", **given), "max_attempts", counts),
        (lambda **given: chat.open_many({"new": 1}, **given), "input", [2]),
        (chat.open_many, "keys", ["new", 7, None]),
        (lambda **given: ledger.publish(task.id, **given), "outcome", ["ok", None]),
        (lambda **given: ledger.publish(task.id, **given), "error", ["though it succeeded"]),
        (lambda **given: Ledger(url, **given), "lease", [*durations, 0]),
    ]:
        for value in wrong:
            with pytest.raises(InvalidArgument, match=name):
                call(**{name: value})
    for call in (chat.wait, chat.dismiss, ledger.publish_many):
        with pytest.raises(InvalidArgument):
            call(7)
    assert stored(url) == before


def test_a_closed_ledger_says_so(open_ledger):
    ledger = open_ledger()
    chat = ledger.agent("chat")
    task = chat.open("k")
    ledger.close()
    ledger.close()
    for call in (chat.inbox, chat.wait, lambda: ledger.publish(task.id), ledger.audit.verify):
        with pytest.raises(LedgerClosed):
            call()
    with pytest.raises(LedgerClosed), ledger.transaction():
        pass


@pytest.mark.parametrize(
    "wrong",
    [
        None,
        b"ledger.db",
        "",
        "a\0b",
        ":memory:",
        "sqlite:///:memory:",
        "sqlite://ledger.db",
        "sqlite:ledger.db",
        "sqlite:///ledger.db?mode=ro",
        "file:ledger.db?mode=memory",
        ".",
        "no/such/directory/ledger.db",
        "mysql://me:{}@127.0.0.1:1/db",
        "postgresql:/me:{}@127.0.0.1:1/db",
        "postgresql//me:{}@127.0.0.1:1/db",
        "jdbc:postgresql://127.0.0.1:1/db?password={}",
        "me:{}@127.0.0.1",
        "postgresql://127.0.0.1:{}/db",
        "postgresql://me:a@{}@127.0.0.1:1/db",
        "postgresql://127.0.0.1:{}/x@127.0.0.1:1/db",
        "postgresql://me:{}%zz@127.0.0.1:1/db",
        "postgresql://me:{}@[::1/db",
        "postgresql://me:{}@127.0.0.1:1/db?no_such_option=1",
        "postgresql://me:{}@127.0.0.1:1/db\0",
        "postgresql://me:{}\ud800@127.0.0.1:1/db",
        "host=127.0.0.1 port=1 password=a {}",
    ],
    ids=ascii,
)
def test_a_wrong_url_creates_nothing_and_shows_no_password(wrong, api, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    url = wrong.format(PASSWORD) if isinstance(wrong, str) else wrong
    with pytest.raises(InvalidURL) as refusal, opened(url, api):
        pass
    assert PASSWORD not in everything_said(refusal.value)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("form", ["{}", "sqlite:///{}", "sqlite+aiosqlite:///{}", "./a b/../{}"])
def test_a_file_can_be_named_in_several_ways(form, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Ledger(form.format("é%20#.db")) as ledger:
        task = ledger.agent("chat").open("k")
    with Ledger(tmp_path / "é%20#.db", create=False) as ledger:
        assert ledger.get(task.id).key == "k"


def test_a_server_can_be_named_in_several_ways(postgres_url):
    rest = postgres_url.partition(":")[2]
    urls = [
        f"postgres:{rest}",
        f"postgresql+asyncpg:{rest}\n",
        make_conninfo(postgres_url, application_name="x"),
    ]
    for n, url in enumerate(urls):
        with Ledger(url) as ledger:
            assert ledger.agent("chat").open("k").created == (n == 0)


def test_an_unreachable_server_is_named_and_its_password_is_not(api, caplog):
    caplog.set_level("DEBUG")
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        port = not_listening.getsockname()[1]
        url = f"postgresql://me:{PASSWORD}@127.0.0.1:{port}/db"
        with pytest.raises(Unavailable, match=str(port)) as refusal, opened(url, api):
            pass
    assert PASSWORD not in everything_said(refusal.value) + caplog.text + repr(AsyncLedger(url))


def test_a_missing_database_is_named(postgres_server, api):
    url = urlsplit(postgres_server)._replace(path="/no_such_database").geturl()
    with pytest.raises(Unavailable, match="no_such_database"), opened(url, api):
        pass


@pytest.mark.parametrize("content", [b"x", b"These are my notes.\n" * 999], ids=len)
def test_a_file_that_is_no_database_is_left_as_it_is(tmp_path, api, content):
    path = tmp_path / "notes.txt"
    path.write_bytes(content)
    with pytest.raises(NotALedger), opened(path, api):
        pass
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], content)
