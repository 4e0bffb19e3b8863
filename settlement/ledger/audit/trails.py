"""Finds the streams that a trail is of, by any one id or name."""

import re
from collections.abc import Collection
from itertools import groupby
from typing import NamedTuple

from projections import trail as trails
from projections.trail import TrailEntry
from settlement.domain import events as e
from settlement.domain.errors import InvalidArgument, UnknownInvocation, unknown
from settlement.domain.identity import agent_id, checked_name, family, label
from settlement.ledger import arguments
from settlement.ledger.engine.resources import Resources
from settlement.store import audit_queries, queries
from settlement.store.decoding import parse
from settlement.store.scan import Row, fetch, scan, under
from settlement.store.session import Session, json_list

ID_PREFIX = re.compile(r"(?:inv|res|stl)_([0-9a-f]{1,38})[a-z]?")
_SUGGESTIONS = 3


class Selection(NamedTuple):
    """What a trail is of. It holds what matches every field that is given."""

    ref: arguments.Reference | None = None
    agent: str | None = None
    key: str | None = None
    turn: str | None = None
    work_item: str | None = None
    message_id: str | None = None


def find(resources: Resources, prefix: str) -> str:
    """The one invocation whose own, result's or settlement's id starts with `prefix`."""
    found = ID_PREFIX.fullmatch(checked_name(prefix, "an id").strip().lower())
    if not found:
        raise UnknownInvocation(f"{prefix!r:.80} is not the start of an inv_, res_ or stl_ id")
    with resources.backend.snapshot() as session:
        ids = _ids_under(session, f"inv_{found[1]}", _SUGGESTIONS)
    if not ids:
        raise unknown(prefix)
    if len(ids) > 1:
        raise InvalidArgument(f"{prefix} fits several, such as {', '.join(ids)}; give more of it")
    return ids[0]


def trail(resources: Resources, selection: Selection, children: bool) -> list[TrailEntry]:
    if all(field is None for field in selection):
        raise InvalidArgument("give an id, or agent=, key=, turn=, work_item= or message_id=")
    for what in Selection._fields[1:]:
        arguments.optional_name(getattr(selection, what), what)
    with resources.backend.snapshot() as session:
        ids, own = _candidates(session, selection)
        streams = _streams(session, ids)
        if selection.ref is not None and not streams:
            raise unknown(arguments.id_of(selection.ref))
        streams = {id: stream for id, stream in streams.items() if _matches(stream, selection)}
        newest = streams
        while children and newest:
            born = {x.child for each in newest.values() for x in each if x.event == "ChildOpened"}
            newest = _streams(session, born - streams.keys())
            streams.update(newest)
    in_order = sorted(streams.values(), key=lambda stream: (stream[0].at, stream[0].position))
    return trails.timeline([own, *in_order])


def _candidates(session: Session, selection: Selection) -> tuple[set[str], list[TrailEntry]]:
    """The invocations that may match, and the agents' own events that do."""
    ref, agent, key, turn, work_item, message_id = selection
    if ref is not None:
        return {arguments.id_of(ref)}, []
    # Agents may all use the same keys and message ids, so look only within this one's ids.
    own_stream = agent_id(agent) if agent else "agt_"
    tasks = f"inv_{family(own_stream)}"
    ids = _calls_to(session, own_stream) if agent else set()
    labels = [("turn", turn), ("name", message_id), ("name", key), ("work_item", work_item)]
    if given := [(audit_queries.LABELLED[column], label(x)) for column, x in labels if x]:
        query, name = given[0]
        ids.update(row[0] for row in fetch(session, query, label=name, **under(tasks)))
        events = [*fetch(session, query, label=name, **under(own_stream))]
    else:
        ids.update(_ids_under(session, tasks, queries.EVERYTHING))
        events = [*scan(session, audit_queries.EVENTS_PAGE, subkey=0, **under(own_stream))]
    own = [_agent_entry(row) for row in sorted(events, key=lambda row: (row[0], row[1]))]
    if not agent:
        own.sort(key=lambda entry: entry.at)
    return ids, [entry for entry in own if _has_facts([entry], selection)]


def _ids_under(session: Session, prefix: str, limit: int) -> list[str]:
    found = fetch(session, audit_queries.STREAMS_BETWEEN, limit=limit, **under(prefix))
    return [id for (id,) in found]


def _calls_to(session: Session, agent: str) -> set[str]:
    taken = fetch(session, audit_queries.CALLS_TAKEN, stream=agent)
    waiting = fetch(session, queries.OFFERS, queue=agent, ids="[]", limit=queries.EVERYTHING)
    return {vars(parse(agent, "CallTaken", state))["call"] for (state,) in taken} | {
        id for _, id in waiting
    }


def _agent_entry(row: Row) -> TrailEntry:
    event = parse(row[0], row[2], row[3])
    assert isinstance(event, e.AgentEvent)
    return trails.agent_entry(row[1], event)


def _streams(session: Session, ids: Collection[str]) -> dict[str, list[TrailEntry]]:
    found = fetch(session, audit_queries.STREAMS, ids=json_list(ids)) if ids else ()
    return {
        id: trails.invocation_entries(id, (parse(row[0], row[2], row[3]) for row in stream))
        for id, stream in groupby(found, key=lambda row: row[0])
    }


def _matches(stream: list[TrailEntry], selection: Selection) -> bool:
    opened = stream[0]
    callee = opened.target if opened.kind == "agent" else None
    return selection.agent in (None, opened.agent, callee) and _has_facts(stream, selection)


def _has_facts(entries: list[TrailEntry], selection: Selection) -> bool:
    return all(
        any(entry.facts.get(fact) == name for entry in entries)
        for fact in ("key", "turn", "work_item", "message_id")
        if (name := getattr(selection, fact))
    )
