"""Reads the tree of nested work under some invocations, up to a size that a page can show."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from projections import drawing, trail
from projections.stories import Story, stories
from projections.trail import TrailEntry
from settlement.concurrency.runtime import drive
from settlement.domain.identity import agent_id
from settlement.domain.states import AgentState
from settlement.store import history, log, queries
from settlement.store.history import History
from settlement.store.scan import fetch
from settlement.store.session import Session

MAX_ROWS = 500

MAX_AGENT_EVENTS = 1000


@dataclass(frozen=True, slots=True)
class Tree:
    stories: list[Story]
    streams: dict[str, list[TrailEntry]]
    left_out: int
    """Invocations that did not fit, not counting what is nested in them."""


def read(session: Session, roots: Sequence[str], now: datetime, *, runs: bool = False) -> Tree:
    """Level by level, so that the top is whole. With `runs`, also the roots' later runs."""
    streams: dict[str, list[TrailEntry]] = {}
    waiting = list(roots)
    while waiting and (room := MAX_ROWS - len(streams)):
        page, waiting = waiting[:room], waiting[room:]
        for id, found in drive(history.read(session, page)).items():
            streams[id] = _entries(found)
            for entry in streams[id]:
                if entry.event == "ChildOpened":
                    waiting.append(entry.child)
                elif entry.event == "NextRunOpened" and runs:
                    waiting.append(entry.invocation)
        waiting = [id for id in dict.fromkeys(waiting) if id not in streams]
    in_order = sorted(filter(None, streams.values()), key=lambda stream: stream[0].position)
    told = stories((entry for stream in in_order for entry in stream), now)
    return Tree(told, streams, len(waiting))


def _entries(found: History) -> list[TrailEntry]:
    task, entries = found.start, []
    for record in found.records:
        task, event = history.step_invocation(task, record)
        entries.append(trail.entry(record.position, record.version, event, task))
    return entries


def latest_events(session: Session, agent: AgentState) -> list[TrailEntry]:
    """The last of an agent's own events."""
    found = fetch(
        session,
        queries.STREAM,
        stream=log.key_of(agent_id(agent.name)),
        after=agent.version - MAX_AGENT_EVENTS,
        until=agent.version,
        limit=MAX_AGENT_EVENTS,
    )
    records = (record for row in found for record in log.unpack(row))
    return [trail.entry(x.position, x.version, history.event_of(x)) for x in records]


def turns_between(events: Sequence[TrailEntry], first: float, last: float) -> list[TrailEntry]:
    """An agent's events in a stretch of time, which is widened to hold whole turns."""
    for start, end in drawing.turns(events):
        begun, ended = start.at.timestamp(), end.at.timestamp() if end else math.inf
        first = begun if begun <= first <= ended else first
        last = ended if begun <= last <= ended else last
    return [entry for entry in events if first <= entry.at.timestamp() <= last]
