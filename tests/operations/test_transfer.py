"""Export and import: between the databases, all or nothing, and repeatable."""

import io
import json
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from settlement import InvalidArgument, Ledger, UnsupportedFormat, WrongKey
from settlement.domain.values import MAX_BYTES
from settlement.ledger.admin import importing
from settlement.store.log import checksum
from tests.support.cli import as_process, in_process
from tests.support.helpers import sql
from tests.support.histories import KEY, LARGE, OTHER_KEY, cipher, deliver, everything, populate


def exported(ledger):
    file = io.BytesIO()
    ledger.audit.export(file)
    return file.getvalue()


def load(ledger, data):
    return ledger.admin.import_(io.BytesIO(data))


def contents(url):
    tables = ("meta", "log", "bodies", "agents", "invocations", "settled", "leases", "pruned")
    return [sorted(sql(url, f"SELECT * FROM settlement_{table}")) for table in tables]


@pytest.fixture
def source(tmp_path):
    with Ledger(tmp_path / "source.db") as opened:
        yield opened


@pytest.fixture
def made(source):
    return populate(source)


def test_pending_work_carries_on_in_the_new_ledger(source, made, ledger, chat, transcript):
    data = exported(source)
    report = load(ledger, data)
    assert (report.events + report.bodies + 2, report.duplicate) == (data.count(b"\n"), False)
    assert everything(ledger) == everything(source)
    assert exported(ledger) == data
    assert {wake.agent for wake in ledger.due()} == {"chat", "newcomer"}

    assert ledger.publish(made.delivered, "the answer").status == "duplicate"
    ledger.publish(made.pending, "a draft")
    ledger.publish(made.child, "clean")
    with ledger.agent("reviewer").turn(if_due=True) as turn:
        assert turn.parked.met
        turn.answer(made.call, "approved")
    assert [result.value for result in chat.inbox()] == [LARGE, "a draft", "approved"]
    transcript.deliver(ledger, chat, chat.inbox(), "m4")
    assert len(transcript.rows()) == 3


def test_the_holders_of_imported_leases_are_found_to_be_gone(source, ledger, chat, advance):
    with source.agent("chat").turn() as turn, source.attempt(turn.open("k")):
        load(ledger, exported(source))
    for _ in ("suspected", "believed"):
        advance(31)
        ledger.admin.sweep()
    assert [result.outcome for result in chat.inbox()] == ["lost"]
    assert chat.status().turn is None


def test_a_repeat_changes_nothing_even_after_the_ledger_has_moved_on(source, made, ledger, url):
    data = exported(source)
    load(ledger, data)
    deliver(ledger, ledger.agent("chat"), ledger.agent("chat").inbox(), "m4")
    ledger.admin.prune(0)
    before = contents(url)
    assert load(ledger, data).duplicate
    assert contents(url) == before


def test_imports_that_race_load_the_file_once(source, made, ledger, open_ledger):
    data, ledgers = exported(source), [ledger, open_ledger(), open_ledger()]
    with ThreadPoolExecutor() as pool:
        reports = list(pool.map(load, ledgers, [data] * 3))
    assert sorted(report.duplicate for report in reports) == [False, True, True]
    assert everything(ledger) == everything(source)


def test_two_histories_are_not_merged(source, made, ledger, chat, url):
    chat.open("its own")
    before = contents(url)
    with pytest.raises(InvalidArgument, match="not empty"):
        load(ledger, exported(source))
    assert contents(url) == before


def test_a_faulty_file_is_refused_whole(source, made, ledger, url, monkeypatch):
    monkeypatch.setattr(importing, "PAGE", 5)  # So that batches are written before the fault.
    header, *middle, end = map(json.loads, exported(source).splitlines())
    last_body = middle[-1]
    settled = next(line for line in middle if line.get("topic") == "Settled")
    persisted = next(line for line in middle if line.get("topic") == "Persisted")
    again = settled | {"version": settled["version"] + 1, "position": 1000}
    again["checksum"] = checksum(
        again["stream"], again["version"], "Settled", again["state"].encode()
    )

    def counted(lines):
        events = sum(line["type"] == "event" for line in lines)
        return [header, *lines, end | {"events": events, "bodies": len(lines) - events}]

    def replaced(old, *new):
        return counted([x for line in middle for x in (new if line is old else [line])])

    faults = [
        ("does not start with the header", []),
        ("does not start with the header", [*middle, end]),
        ("fails its digest", [header | {"secret": "00"}, *middle, end]),
        ("cut short", [header, *middle]),
        ("but the file has", [header, *middle[1:], end]),
        ("after the export's end", [header, *middle, end, end]),
        ("second header", [header, header, *middle, end]),
        ("fails its checksum", replaced(settled, settled | {"version": 99})),
        ("no 'Invented' event", replaced(settled, settled | {"topic": "Invented"})),
        ("stream: String should match", replaced(settled, settled | {"stream": "x"})),
        ("two events at one version", replaced(settled, settled, settled)),
        (
            "two events at one position",
            replaced(settled, settled, again | {"position": persisted["position"]}),
        ),
        ("is out of order", replaced(middle[0], middle[0] | {"position": 1000})),
        ("Settled cannot be event", replaced(settled, settled, again)),
        ("event 1 is missing", replaced(middle[0])),
        ("is missing", replaced(last_body)),
        ("not Base64", replaced(last_body, last_body | {"data": "?"})),
        ("fails its digest", replaced(last_body, last_body | {"data": b64encode(b"t").decode()})),
        (
            "no event accounts for",
            counted([*middle, last_body | {"invocation": "inv_" + "0" * 38}]),
        ),
    ]
    before = contents(url)
    for cause, lines in faults:
        with pytest.raises(InvalidArgument, match=f"{cause}.*nothing was imported"):
            load(ledger, "\n".join(map(json.dumps, lines)).encode())
        assert contents(url) == before
    with pytest.raises(UnsupportedFormat, match="format 99"):
        load(ledger, json.dumps(header | {"format": 99}).encode())
    assert not load(ledger, exported(source)).duplicate


def test_a_file_that_another_tool_has_saved_is_read_alike(source, made, ledger):
    header, *middle, end = map(json.loads, exported(source).splitlines())
    lines = [json.dumps(line, sort_keys=True) for line in (header, *reversed(middle), end)]
    load(ledger, "\r\n\r\n".join(lines).encode("utf-8-sig"))
    assert everything(ledger) == everything(source)


@pytest.mark.parametrize("with_key", [True, False])
def test_an_encrypted_ledger_moves_with_or_without_its_key(tmp_path, open_ledger, url, with_key):
    with Ledger(tmp_path / "source.db", cipher=cipher()) as source:
        made, data, expected = populate(source), exported(source), everything(source)
    bodies = [json.loads(line).get("data") for line in data.splitlines()]
    assert b64encode(b"tthe answer").decode() not in bodies

    importer = open_ledger(cipher=cipher() if with_key else None)
    load(importer, data)
    ledger = importer if with_key else open_ledger(cipher=cipher())
    assert everything(ledger) == expected
    assert ledger.publish(made.queued, LARGE).status == "duplicate"
    report = ledger.audit.verify()
    assert report.ok and report.digests_checked
    with pytest.raises(WrongKey):
        open_ledger().agent("chat").inbox()


def test_a_file_and_a_ledger_whose_keys_differ_are_refused(
    tmp_path, source, made, open_ledger, url
):
    with Ledger(tmp_path / "encrypted.db", cipher=cipher()) as encrypted:
        populate(encrypted)
        data = exported(encrypted)
    ledger = open_ledger(cipher=cipher(OTHER_KEY))
    before = contents(url)
    for file in (data, exported(source)):
        with pytest.raises(WrongKey):
            load(ledger, file)
    assert contents(url) == before


def test_an_import_that_was_given_the_wrong_key_can_be_tried_again(source, made, tmp_path):
    with Ledger(tmp_path / "encrypted.db", cipher=cipher()) as encrypted:
        populate(encrypted)
        right_keys = {exported(encrypted): {"SETTLEMENT_CIPHER_KEY": KEY}, exported(source): {}}
    for number, (data, key) in enumerate(right_keys.items()):
        words = ("import", "-", "--db", tmp_path / f"new-{number}.db")
        assert "WrongKey" in in_process(*words, stdin=data, SETTLEMENT_CIPHER_KEY=OTHER_KEY).err
        assert in_process(*words, stdin=data, **key).out.startswith("Imported")


@pytest.mark.parametrize("deadline", [datetime.min, datetime.max])
def test_the_furthest_deadlines_can_be_moved_and_shown(source, sqlite_url, deadline):
    task = source.agent("chat").open("k", deadline=deadline.replace(tzinfo=UTC))
    with Ledger(sqlite_url) as ledger:
        load(ledger, exported(source))
        assert ledger.audit.trail(task) == source.audit.trail(task)


def test_the_largest_value_fits_in_a_line(source, sqlite_url):
    task = source.agent("chat").open("k")
    source.publish(task, bytes(MAX_BYTES))
    with Ledger(sqlite_url) as ledger:
        assert load(ledger, exported(source)).bodies == 1
        assert ledger.agent("chat").result(task).size == MAX_BYTES


def test_the_commands_move_a_ledger_there_and_back(source, made, tmp_path, postgres_url):
    there = as_process("export", "--db", tmp_path / "source.db")
    target = ("--db", postgres_url, "--schema", "moved here")
    ran = as_process("import", "-", *target, stdin=there.data)
    assert (ran.code, ran.out[:9]) == (0, "Imported:")
    (tmp_path / "back.jsonl").write_bytes(as_process("export", *target).data)
    assert as_process("import", tmp_path / "back.jsonl", "--db", tmp_path / "back.db").code == 0
    with Ledger(tmp_path / "back.db") as back:
        assert everything(back) == everything(source)
