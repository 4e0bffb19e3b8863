"""The same commands go to a `Book`, to SQLite and to PostgreSQL, and nothing differs."""

from contextlib import ExitStack
from dataclasses import fields, replace

from hypothesis import given, settings

from settlement import Ledger, Refusal
from settlement.domain import Book
from settlement.ledger.operations.reading import InvocationReader, agent_state
from settlement.testing import Clock
from settlement.testing.strategies import AGENTS, histories
from tests.model.harness import empty


def outcome(action, *arguments):
    try:
        return action(*arguments)
    except Refusal as refusal:
        return repr(refusal)


def send(ledger, command):
    """Give the command to the write path that every public method uses."""
    engine, sealed = ledger._engine, {}
    for name in {"input", "value", "note", "chunk", "error"} & {x.name for x in fields(command)}:
        seal = engine.codec.seal_error if name == "error" else engine.codec.seal
        sealed[name] = seal(getattr(command, name))
    command = replace(command, **{name: stored.body for name, stored in sealed.items()})
    return engine.run(engine.write(lambda unit: unit.handle(command, *sealed.values())))


def stored(ledger, ids):
    async def read(session):
        agents = [await agent_state(session, name) for name in AGENTS]
        return agents, await InvocationReader(ledger._engine, session).load(ids)

    return ledger._engine.run(ledger._engine.read(read))


def test_a_book_and_both_databases_answer_and_end_alike(sqlite_url, postgres_url):
    @settings(max_examples=settings().max_examples // 6)
    @given(histories())
    def compare(history):
        book, clock = Book(), Clock()
        with ExitStack() as stack:
            # Two ledgers take turns on each database, so that their caches go stale.
            pairs = []
            for url in (sqlite_url, postgres_url):
                empty(url)
                pairs.append([stack.enter_context(clock.attach(Ledger(url))) for _ in range(2)])
            for number, (command, now) in enumerate(history):
                clock.set(now)
                for _ in range(1 + (number % 7 == 0 and not hasattr(command, "lease"))):
                    decided = outcome(book.handle, command, now)
                    for pair in pairs:
                        answer = outcome(send, pair[number % 3 // 2], command)
                        assert answer == getattr(decided, "answer", decided)
            states = [book.agent(name) for name in AGENTS], list(book.invocations.values())
            for ledger, _ in pairs:
                assert stored(ledger, list(book.invocations)) == states
                assert ledger.audit.verify().problems == []

    compare()
