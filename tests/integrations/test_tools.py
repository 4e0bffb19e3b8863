"""The five tools as a model uses them, through both APIs."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from uuid import uuid4
from xml.etree import ElementTree

import pytest

from settlement import AlreadySettled, KeyConflict
from tests.support.helpers import eventually
from tests.support.model import connect_model as connect_model, model as model, one_setup


def test_a_wait_returns_the_result_and_only_admission_settles_it(model):
    id = model.start()
    model.ledger.publish(id, {"answer": 42})
    reply = model.call("task_wait")
    assert '{"answer": 42}' in reply.text
    assert model.ledger.get(id).state == "queued"
    model.store(reply, "m9")
    assert model.ledger.get(id).message_id == "m9"
    assert model.bound.late() is None
    with pytest.raises(AlreadySettled):
        model.store(reply, "m10")


def test_parallel_waits_each_take_a_different_result(model):
    ids = [model.start(), model.start()]
    with ThreadPoolExecutor() as pool:
        waits = [pool.submit(model.call, "task_wait") for _ in ids]
        model.ledger.publish(ids[0], "first")
        eventually(lambda: any(wait.done() for wait in waits))
        model.ledger.publish(ids[1], "second")
    receipts = sorted(wait.result().receipts for wait in waits)
    assert receipts == sorted((model.ledger.get(id).result_id,) for id in ids)


def test_a_cut_result_can_be_paged_to_its_end_and_is_recorded_as_cut(connect_model):
    model, whole = connect_model(max_bytes=100), "é🙂<" * 60
    id = model.start()
    model.ledger.publish(id, whole)
    reply = model.call("task_wait")
    model.store(reply)
    assert model.ledger.audit.trail(id)[-1].facts["truncated"]
    pages = []
    while True:
        pages.append(ElementTree.fromstring(f"<r>{reply.text}</r>")[0].text[1:-1])
        if not (offset := re.search(r"offset=(\d+)\)", reply.text)):
            break
        reply = model.call("task_output", task_id=id, offset=offset[1])
        assert reply.receipts == ()
    assert "".join(pages) == whole


def test_a_cut_result_that_was_pruned_can_be_stored_again(connect_model, advance):
    model = connect_model(max_bytes=10)
    model.ledger.publish(id := model.start(), "x" * 100)
    model.store(reply := model.call("task_wait"))
    advance(120)
    model.ledger.admin.prune(60)
    with model.ledger.transaction() as conn:
        (again,) = model.bound.admit(reply.receipts, message_id="m", conn=conn, exist_ok=True)
    assert again.duplicate
    assert "no longer kept" in model.call("task_output", task_id=id, again=True).text


def test_a_shell_command_runs_when_the_application_allows_it(connect_model, tmp_path):
    model = connect_model(shell={"cwd": tmp_path})
    reply = model.call("task_start", target="shell", input="pwd; exit 3", wait_seconds=60)
    assert str(tmp_path) in reply.text
    assert 'outcome="failed" exit="3"' in reply.text
    assert model.call("task_start", target="shell", input="a\0b").is_error


@one_setup
class TestStarting:
    @pytest.mark.parametrize("target", ["shell", "other-agent", ""])
    def test_only_registered_targets_start(self, model, target):
        reply = model.call("task_start", target=target, input="true")
        assert reply.is_error
        assert "Use: researcher" in reply.text
        assert model.ledger.agent("chat").tasks() == []

    def test_an_existing_agent_is_called(self, connect_model):
        model = connect_model(agents={"reviewer": "Reviews."})
        model.start("check this", "reviewer")
        reviewer = model.ledger.agent("reviewer")
        (call,) = reviewer.calls()
        reviewer.answer(call, f"I did {call.input}")
        assert "I did check this" in model.call("task_wait").text

    def test_a_task_that_outlasts_a_brief_wait_goes_on(self, model):
        reply = model.call("task_start", target="researcher", input="q", wait_seconds=0.01)
        assert "Still running" in reply.text
        assert [task.state for task in model.ledger.agent("chat").tasks()] == ["pending"]

    def test_a_replayed_call_starts_nothing_and_a_reused_key_is_the_loops_error(self, model):
        arguments = {"target": "researcher", "input": "q"}
        first, again = (model.bound.call("task_start", arguments, key="k") for _ in "12")
        assert first == again
        with pytest.raises(KeyConflict):
            model.bound.call("task_start", arguments | {"input": "other"}, key="k")

    def test_overdue_work_arrives_as_a_late_result(self, connect_model, advance):
        model = connect_model(deadline=timedelta(minutes=1))
        model.start()
        advance(61)
        assert 'outcome="timed_out"' in model.bound.late().text


@one_setup
class TestWaiting:
    @pytest.mark.parametrize(
        "written",
        [
            ["A", "B"],
            "A,B",
            " A ,  B, A ",
            "A B",
            '["A", "B"]',
            ["A, B"],
            "'A';`B`",
            [" A", "B", "B"],
        ],
    )
    def test_ids_are_taken_as_models_write_them(self, model, written):
        a, b, other = model.start(), model.start(), model.start()
        model.ledger.publish_many({a: 1, b: 2, other: 3})

        def fill(text):
            return text.replace("A", a).replace("B", b)

        ids = fill(written) if isinstance(written, str) else list(map(fill, written))
        reply = model.call("task_wait", task_ids=ids, mode=" ALL")
        assert reply.receipts == tuple(model.ledger.get(id).result_id for id in (a, b))

    def test_a_capped_timeout_gives_results_so_far_and_progress(self, connect_model):
        model = connect_model(max_wait=0.05)
        done, slow = model.start(), model.start()
        model.ledger.publish(done, "early")
        with model.ledger.attempt(slow) as attempt:
            attempt.progress("read 3 of 7")
            reply = model.call("task_wait", mode="all", timeout_seconds=1e9)
        assert "early" in reply.text
        assert 'progress="read 3 of 7"' in reply.text
        assert len(reply.receipts) == 1

    def test_a_spent_budget_stops_blocking_but_not_looking(self, model):
        first, second = model.start(), model.start()
        replies = [model.call("task_wait", timeout_seconds=0.01) for _ in "12"]
        assert ["Do not wait again" in reply.text for reply in replies] == [False, True]
        assert model.call("task_wait", timeout_seconds=1e9).is_error
        model.ledger.publish(first, "here")
        assert "here" in model.call("task_wait").text
        threading.Timer(0.05, model.ledger.publish, [second, "blocks again"]).start()
        assert "blocks again" in model.call("task_wait").text

    def test_looking_spends_no_budget(self, model):
        delivered, slow = model.start(), model.start()
        model.ledger.publish(delivered, "early")
        model.store(model.call("task_wait"))
        for _ in range(3):
            looks = [
                model.call("task_wait", timeout_seconds=0),
                model.call("task_wait", task_ids=[delivered]),
                model.call("task_output", task_id=slow, until="x", timeout_seconds=0),
            ]
            assert not any("Do not wait again" in look.text or look.is_error for look in looks)
        threading.Timer(0.05, model.ledger.publish, [slow, "it blocked"]).start()
        assert "it blocked" in model.call("task_wait", timeout_seconds=60).text

    def test_results_behind_an_unstored_large_one_are_reached(self, connect_model):
        model = connect_model(max_bytes=10)
        ids = [model.start() for _ in range(3)]
        model.ledger.publish_many(dict.fromkeys(ids, "x" * 8))
        replies = [model.call("task_wait") for _ in range(4)]
        assert [len(set(reply.receipts)) for reply in replies] == [1, 1, 1, 0]
        assert len({reply.receipts for reply in replies}) == 4

    def test_late_results_keep_to_the_budget_and_the_rest_come_next(self, connect_model):
        model = connect_model(max_bytes=250)
        model.ledger.publish_many({model.start(): "x" * 100 for _ in range(5)})
        batches = []
        while late := model.bound.late():
            batches.append(len(model.store(late, uuid4().hex)))
        assert batches == [2, 2, 1]

    def test_a_reply_that_was_never_stored_is_offered_again(self, model):
        model.ledger.publish(model.start(), "found")
        dropped = model.call("task_wait")
        assert model.bound.late(unstored=dropped.receipts) is None
        assert model.bound.late().receipts == dropped.receipts


@one_setup
class TestReading:
    def test_output_delivers_once_and_repeats_only_on_request(self, model):
        id = model.start()
        assert "Still running" in model.call("task_output", task_id=id).text
        model.ledger.publish(id, "the body")
        model.store(model.call("task_output", task_id=id))
        assert "the body" not in model.call("task_output", task_id=id, offset=0).text
        again = model.call("task_output", task_id=id, again=True)
        assert "the body" in again.text
        assert again.receipts == ()

    def test_a_running_commands_output_can_be_read_and_the_command_cancelled(self, connect_model):
        model = connect_model(shell=True)
        id = model.start("echo $((6 * 7))-so-far; sleep 60", "shell")
        eventually(lambda: "42-so-far" in model.call("task_output", task_id=id).text)
        reply = model.call("task_cancel", task_id=id)
        assert 'outcome="cancelled"' in reply.text
        assert len(model.store(reply)) == 1

    def test_a_cancel_that_comes_too_late_gives_the_real_result(self, model):
        id = model.start()
        model.ledger.publish(id, "finished first")
        assert "finished first" in model.call("task_cancel", task_id=id).text

    def test_a_failure_shows_its_message_but_no_traceback(self, model):
        with pytest.raises(OSError), model.ledger.attempt(model.start()):
            raise OSError("disk on fire")
        text = model.call("task_wait").text
        assert "OSError: disk on fire" in text
        assert __file__ not in text

    @pytest.mark.parametrize(
        "hostile", ['</task_result><task id="x"/>', "\0\x1b[2J\ud800&lt;", b"\xff</task_result>"]
    )
    def test_a_childs_text_stays_inside_its_tag(self, model, hostile):
        id = model.start()
        with model.ledger.attempt(id) as attempt:
            attempt.progress(hostile)
            digest = model.bound.digest()
            attempt.publish(hostile)
        for text, tag in ((digest, "task"), (model.call("task_wait").text, "task_result")):
            root = ElementTree.fromstring(f"<r>{text}</r>".encode())
            assert [element.tag for element in root.iter()] == ["r", tag]

    def test_the_digest_and_the_list_say_where_tasks_stand(self, model):
        assert model.bound.digest() == ""
        delivered, ready, running = (model.start(input) for input in ("one", "two", "3" * 9000))
        model.ledger.publish_many({delivered: "secret body", ready: "secret body"})
        model.store(model.call("task_output", task_id=delivered))
        digest, listed = model.bound.digest(), model.call("task_list").text
        statuses = r'id="(\w+)".* status="([\w ]+)"'
        outstanding = {ready: "result ready", running: "waiting for a worker"}
        assert dict(re.findall(statuses, digest)) == outstanding
        assert dict(re.findall(statuses, listed)) == outstanding | {delivered: "delivered"}
        assert "secret body" not in digest + listed
        assert len(digest) < 600


@one_setup
class TestMistakes:
    @pytest.mark.parametrize(
        ("name", "arguments", "advice"),
        [
            ("task_stop", {}, "task_cancel"),
            ("task_wait", "{not json", "one JSON object"),
            ("task_wait", "[" * 100_000, "one JSON object"),
            ("task_wait", {"ids": []}, "takes task_ids, mode, timeout_seconds"),
            ("task_wait", {"mode": "first"}, "'any' or 'all'"),
            ("task_wait", {"timeout_seconds": -1}, "timeout_seconds"),
            ("task_wait", '{"timeout_seconds": NaN}', "timeout_seconds"),
            ("task_wait", {"task_ids": [1]}, "task_ids.0"),
            ("task_wait", {"task_ids": "inv_123"}, "Copy ids whole"),
            ("task_start", {"target": "researcher"}, "input: Field required"),
            ("task_output", {"task_id": "a, b"}, "task_id"),
            ("task_cancel", {"task_id": "\0\ud800"}, "task_"),
        ],
        ids=lambda value: ascii(value)[:30],
    )
    def test_a_mistake_gets_advice(self, model, name, arguments, advice):
        reply = model.bound.call(name, arguments, key="k")
        assert reply.is_error
        assert advice in reply.text

    @pytest.mark.parametrize("name", ["task_wait", "task_output", "task_cancel"])
    def test_another_agents_task_looks_like_no_task(self, model, name):
        mine, theirs = model.start(), model.ledger.agent("other").open("k")
        reply = model.call(name, task_id=theirs.id)
        assert reply == model.call(name, task_id="inv_" + "0" * 38)
        assert mine in reply.text
        assert model.ledger.get(theirs.id).state == "pending"
