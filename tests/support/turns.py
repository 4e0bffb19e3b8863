"""Shorthand for tests of turns."""

import pytest


def due(ledger, **options):
    """Why each agent that needs a turn does."""
    return {wake.agent: wake.reason for wake in ledger.due(**options)}


def deliver(ledger, agent, results, message_id="m1"):
    with ledger.transaction() as conn:
        return agent.admit(results, message_id=message_id, conn=conn)


def values(results):
    return [result.value for result in results]


def fail_a_turn(agent, **options):
    with pytest.raises(ConnectionError), agent.turn(**options):
        raise ConnectionError("the model is down")
