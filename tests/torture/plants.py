"""Bugs to plant in the reducer, to show that the checker can fail.

Each leaves a log that keeps all the rules, so `audit.verify` cannot see it.
"""

import random

from settlement.domain import commands as c, events as e, invocation
from settlement.domain.vocabulary import Disposition


def lost_result(command, events, now):
    """The producer is told `accepted`, and the result is settled without a message."""
    if isinstance(command, c.Publish) and isinstance(events[-1], e.Queued):
        return [*events, e.Settled(at=now, disposition=Disposition.DISMISSED)]
    return events


def double_delivery(command, events, now):
    """The message commits, and the result stays queued."""
    admits = isinstance(command, c.Admit) and not (command.request or command.reserve)
    return [] if admits else events


BUGS = {"lost-result": lost_result, "double-delivery": double_delivery}


def plant(name):
    """Make one command in ten go wrong, in this process and those that it forks."""
    decide = invocation.decide

    def faulty(state, agent, command, now):
        events = decide(state, agent, command, now)
        return BUGS[name](command, events, now) if random.random() < 0.1 else events

    invocation.decide = faulty
