"""Shorthand for tests of turns."""

import pytest

from tests.support.helpers import eventually


def due(ledger, **options):
    """Why each agent that needs a turn does."""
    return {wake.agent: wake.reason for wake in ledger.due(**options)}


def next_due(ledger, **options):
    """The same, as soon as any is. It looks more often than a blocked `due` would."""
    return eventually(lambda: due(ledger, **options))


def deliver(ledger, agent, results, message_id="m1"):
    with ledger.transaction() as conn:
        return agent.admit(results, message_id=message_id, conn=conn)


def values(results):
    return [result.value for result in results]


def fail_a_turn(agent, **options):
    with pytest.raises(ConnectionError), agent.turn(**options):
        raise ConnectionError("the model is down")
