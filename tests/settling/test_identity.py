"""Ids are a stored format, and names may be any text."""

from enum import Enum

import pytest
from hypothesis import given, strategies as st

from settlement import InvalidName, Outcome
from settlement.domain import identity
from tests.support.results import finished, stored


def test_ids_have_their_golden_values(ledger):
    chat = ledger.agent("chat-42")
    task = chat.open("m8:call_1")
    receipt = ledger.publish(task.id, "no id depends on this")
    assert task.id == task.task_id == "inv_f68b3ab161928612092ccb332cfec49abe66ae"
    assert receipt.result_id == "res_f68b3ab161928612092ccb332cfec49abe66aes"
    assert receipt.settlement_id == "stl_f68b3ab161928612092ccb332cfec49abe66aes"
    chat.reset()
    assert chat.open("m8:call_1").id == "inv_f68b3ad1ade1b7716a0ae59f9782ebcf5003f8"
    assert ledger.agent("会話").open("🔑").id == "inv_e77f42ceb9fc17e0edcf437537955710716e08"


def test_the_other_derived_names_have_their_golden_values():
    assert identity.agent_id("chat-42") == "agt_f68b3af5754160a9aa6f97c6199d6b96"
    assert identity.shortened("k" * 64, 16) == "kkk…2519b49bcf"
    assert {str(outcome): identity.result_id("inv_0", outcome) for outcome in Outcome} == {
        "succeeded": "res_0s",
        "failed": "res_0f",
        "cancelled": "res_0c",
        "rejected": "res_0r",
        "interrupted": "res_0i",
        "timed_out": "res_0t",
        "lost": "res_0l",
    }


@given(st.sets(st.tuples(st.text("a:0 ", min_size=1), st.integers(0, 10), st.text("a:0 "))))
def test_different_parts_give_different_ids(parts):
    assert len({identity.invocation_id(*part) for part in parts}) == len(parts)


def test_requests_that_only_look_alike_are_kept_apart(ledger):
    pairs = [("p", "k"), ("q", "k"), ("a:b", "c"), ("a", "b:c"), ("P", "k"), ("p ", "k")]
    pairs += [("\u00e9", "k"), ("e\u0301", "k")]
    for agent, key in pairs:
        finished(ledger, ledger.agent(agent), key, [agent, key])
    for agent, key in pairs:
        assert [result.value for result in ledger.agent(agent).inbox()] == [[agent, key]]


def test_names_may_be_long_and_in_any_script(ledger):
    incompressible = "".join(chr(0x20000 + n * 7919 % 40000) for n in range(1024))
    for name in [incompressible, "محادثة", " ", "'; --", '"\\u0000%s{x}:id$1', "\n\x1b\uffff"]:
        agent = ledger.agent(name)
        task = agent.open(name, kind=name, target=name, work_item=name)
        ledger.publish(task.id, name)
        with ledger.transaction() as conn:
            agent.admit(agent.inbox(), message_id=name, conn=conn)
        t = ledger.get(task.id)
        assert {t.agent, t.key, t.kind, t.target, t.work_item, t.message_id} == {name}
        for selector in ("agent", "key", "work_item", "message_id"):
            assert {e.invocation_id for e in ledger.audit.trail(**{selector: name})} == {task.id}


def test_a_name_that_is_an_enum_member_counts_as_its_text(ledger):
    member = Enum("Name", {"MAIN": "main"}, type=str).MAIN
    assert ledger.agent(member).open(member).id == ledger.agent("main").open("main").id


def test_a_name_that_cannot_be_stored_is_refused_wherever_it_is_given(url, ledger, chat):
    result = finished(ledger, chat, "k")
    before = stored(url)
    uses = [
        ledger.agent,
        chat.open,
        lambda name: chat.open_many(["fine", name]),
        lambda name: chat.open("new", kind=name),
        lambda name: chat.open("new", target=name),
        lambda name: chat.open("new", work_item=name),
        lambda name: chat.admit(result, message_id=name, conn=conn),
    ]
    with ledger.transaction() as conn:
        for name in ["", "x" * 1025, "a\0b", "\udc80", b"bytes", 7]:
            for use in uses:
                with pytest.raises(InvalidName):
                    use(name)
    assert stored(url) == before
