"""What `doctor` finds and `why` says, and what they leave alone."""

from contextlib import suppress

from settlement import Ledger
from tests.support import histories
from tests.support.cli import in_process


def findings(ledger, older_than=0):
    return {x.kind: x.example for x in ledger.audit.doctor(older_than=older_than)}


def fail_a_turn(agent):
    with suppress(ValueError), agent.turn():
        raise ValueError("no such\nmodel")


def test_a_failed_turn_shows_its_error_until_one_succeeds(ledger, chat, cli):
    fail_a_turn(chat)
    told = "Its last turn failed with ValueError: no such model."
    assert told in cli("why", "chat").out
    assert told in findings(ledger, 300)["failing"].text
    for _ in range(4):
        fail_a_turn(chat)
    assert told in cli("doctor", code=1).out and list(findings(ledger)) == ["stalled"]
    with chat.turn():
        pass
    assert "failed" not in cli("why", "chat").out and not findings(ledger)


def test_without_its_key_a_ledger_tells_of_the_failure_but_not_the_error(url):
    with Ledger(url, cipher=histories.cipher()) as ledger:
        fail_a_turn(ledger.agent("chat"))
    assert "turn failed. " in in_process("why", "chat", "--db", url).out
    assert (
        "no such" in in_process("why", "chat", "--db", url, SETTLEMENT_CIPHER_KEY=histories.KEY).out
    )


def test_a_call_is_dropped_only_if_nothing_will_bring_its_agent_back(ledger, chat):
    call, reviewer = chat.call("k", to="reviewer"), ledger.agent("reviewer")
    with reviewer.turn(serving=[call]) as turn:
        histories.deliver(ledger, turn, turn.calls(), "m1")
        assert not findings(ledger)
        child = turn.open("child")
    ledger.publish(child)
    assert "dropped" not in findings(ledger)
    with reviewer.turn() as turn:
        histories.deliver(ledger, turn, turn.inbox(), "m2")
    dropped = findings(ledger)["dropped"]
    assert (dropped.subject, dropped.command) == (call.id, "settlement wake reviewer")
    assert not findings(ledger, 300)


def test_an_outcome_with_no_body_is_found(ledger, chat):
    ledger.announce(task := chat.open("k"), "succeeded")
    assert findings(ledger)["no_body"].command.startswith(f"settlement publish {task.id}")


def test_a_call_to_a_name_without_turns_gets_the_nearest_name(ledger, chat):
    with ledger.agent("reviewer").turn():
        pass
    call = chat.call("k", to="Reveiwer")
    text = findings(ledger)["unknown_agent"].text
    assert "has ever had a turn. Did you mean 'reviewer'?" in text
    assert "Did you mean 'reviewer'?" in ledger.audit.why(call).text
    assert "Did you mean" not in ledger.audit.why(chat.call("other", to="accounts")).text


def test_a_target_is_unserved_unless_a_producer_has_been_at_it_meanwhile(ledger, chat):
    misspelt, waiting = chat.open("a", target="crwal"), chat.open("b", target="crawl")
    with ledger.attempt(chat.open("c", target="crawl")) as attempt:
        found = findings(ledger)
        attempt.publish("done")
    assert (found["unserved"].subject, found["unclaimed"].subject) == (misspelt.id, waiting.id)
    assert found["unserved"].text.endswith("Did you mean 'crawl'?")
    assert findings(ledger)["unclaimed"].subject == waiting.id
    ledger.publish(waiting)
    chat.cancel(misspelt)
    chat.open("d", target="crawl")  # Its worker has gone since.
    assert findings(ledger)["unserved"].text.startswith("No worker serves 'crawl'.")


def test_why_gives_a_failure_its_error_and_the_retry(ledger, made):
    why = ledger.audit.why(made.failed)
    assert why.text.endswith("Its error was ValueError: no luck.")
    assert why.command == f"settlement retry {made.failed.id}"
