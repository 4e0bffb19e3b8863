"""Fills a ledger with a little of everything, for the operator's tools to work on."""

from base64 import b64encode
from contextlib import suppress
from types import SimpleNamespace

from eventsourcing.cryptography import AESCipher
from eventsourcing.utils import Environment

KEY, OTHER_KEY = (b64encode(byte * 32).decode() for byte in (b"k", b"o"))
LARGE = "a large value " * 3000


def cipher(key=KEY):
    return AESCipher(Environment(env={"CIPHER_KEY": key}))


def deliver(ledger, agent, results, message_id):
    with ledger.transaction() as conn:
        return agent.admit(results, message_id=message_id, conn=conn)


def populate(ledger):
    """Returns the invocations, named for where each is left."""
    chat, reviewer = ledger.agent("chat"), ledger.agent("reviewer")
    made = SimpleNamespace()
    with chat.turn(work_item="report") as turn:
        made.turn = turn.id
        made.delivered = turn.open("m1:a", target="researcher", input={"q": "why"})
        ledger.publish(made.delivered, "the answer")
        ledger.publish(made.delivered, "the answer")
        ledger.publish(made.delivered, "another answer")
        deliver(ledger, turn, turn.inbox(), "m2")
    made.queued = chat.open("m3:a", input=b"\x00\xff")
    ledger.publish(made.queued, LARGE)
    made.failed = chat.open("m3:b")
    with suppress(ValueError), ledger.attempt(made.failed) as attempt:
        attempt.progress("halfway")
        raise ValueError("no luck")
    chat.dismiss(made.failed)
    made.pending = chat.open("m3:c", target="writer", input="draft it")
    made.call = chat.call("m3:d", to="reviewer", input="review it")
    with reviewer.turn(serving=[made.call]) as turn:
        deliver(ledger, turn, turn.calls(), "r1")
        made.child = turn.open("r2:a", target="linter")
        turn.park([made.child], mode="all")
    made.new_call = chat.call("m3:e", to="newcomer")
    return made


def everything(ledger):
    """All that the public API shows of a populated ledger."""
    agents = [ledger.agent(name) for name in ("chat", "reviewer", "newcomer")]
    return [
        (x.status(), x.tasks(), x.inbox(), x.calls(), ledger.audit.trail(agent=x.name))
        for x in agents
    ]
