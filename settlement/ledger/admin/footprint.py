"""Finds all that a ledger holds of an agent, and of the work that was opened for it."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain

from settlement.concurrency.runtime import drive
from settlement.domain.identity import agent_id, shard_of
from settlement.domain.states import InvocationState
from settlement.ledger.operations.reading import agent_state
from settlement.store import audit_queries, history, log, pruned, scan
from settlement.store.history import History
from settlement.store.scan import fetch
from settlement.store.session import Session

_INVOCATION_ID = re.compile("inv_[0-9a-f]{38}")
_IN_A_TEAM = r"[^@]+#\d+\.[0-9a-f]{24}@"
"""What comes before the conversation's name in the name of a team's subagent."""


def histories(session: Session, ids: Iterable[str]) -> Iterator[History]:
    """The histories of any number of invocations, a page at a time."""
    for page in history.pages(ids):
        yield from drive(history.read(session, page)).values()


class Footprint:
    """What is to be forgotten with an agent.

    Attributes:
        agents: The agent, and those that existed only to work for it.
        invocations: By id, the owner of each that these agents opened, and of its descendants.
        running: The ids of those of them that have not ended.
        calls: By id, the owner of each call that some other agent made to one of `agents`.
        concerned: Every agent that any of these counts towards.
    """

    def __init__(self, session: Session, name: str) -> None:
        self.agents: set[str] = set()
        self.invocations: dict[str, str] = {}
        self.running: set[str] = set()
        self.calls: dict[str, str] = {}
        self.concerned: set[str] = set()
        self._session = session
        named = [each for (each,) in fetch(session, audit_queries.AGENTS_NAMED_FOR_TASKS)]
        joining, subagent = {name}, re.compile(_IN_A_TEAM + re.escape(name))
        while joining:
            self.agents |= joining
            self.concerned |= joining
            self._add([id for each in joining for id in self._opened_by(each)])
            for_a_task = {each for each in named if self._is_named_for_a_task(each)}
            for_a_task.update(filter(subagent.fullmatch, self.concerned))
            others = self.concerned - self.agents - for_a_task
            joining = for_a_task - self.agents | set(filter(self._only_served, others))
        for call in chain.from_iterable(map(self._calls_to, self.agents)):
            if call.id not in self.invocations:
                self.calls[call.id] = call.agent
                self.concerned.add(call.agent)

    def _opened_by(self, name: str, *, pruned_too: bool = True) -> list[str]:
        id, opened = agent_id(name), []
        for stream, remains, records in scan.streams(self._session, **log.under(shard_of(id))):
            if not stream.startswith("inv_") or (remains.state and not pruned_too):
                continue
            if remains.state:
                owner = pruned.owner_of(stream, remains.state)
            elif first := next(records, None):
                owner = agent_id(vars(history.event_of(first))["agent"])
            else:
                continue
            if owner == id:
                opened.append(stream)
        return opened

    def _add(self, ids: list[str]) -> None:
        while ids := [id for id in ids if id not in self.invocations]:
            children, pruned_parents = list[str](), set[str]()
            for found in histories(self._session, ids):
                self._note(found.state())
                born = (record for record in found.records if record.topic == "ChildOpened")
                children += [vars(history.event_of(record))["child"] for record in born]
                if found.start.links.has_children:
                    pruned_parents.add(found.start.id)
            ids = children + self._children_of(pruned_parents)

    def _note(self, task: InvocationState) -> None:
        self.invocations[task.id] = task.agent
        self.concerned.update((task.agent, task.callee or task.agent))
        if task.running:
            self.running.add(task.id)

    def _children_of(self, parents: set[str]) -> list[str]:
        """A tombstone does not list its children, but they still name it."""
        found = [
            log.id_of(key)
            for digits in set(map(shard_of, parents))
            for (key,) in fetch(
                self._session, audit_queries.MENTIONS, text=f'"parent":"inv_{digits}'
            )
        ]
        tasks = (each.state(1) for each in histories(self._session, found))
        return [task.id for task in tasks if task.request.parent in parents]

    def _is_named_for_a_task(self, name: str) -> bool:
        return any(id in self.invocations for id in _INVOCATION_ID.findall(name))

    def _only_served(self, name: str) -> bool:
        """Whether all that an agent was ever asked, opened or woken for is being forgotten."""
        agent = drive(agent_state(self._session, name))
        if agent.own_turns or not agent.turns:
            return False
        calls = [task.id for task in self._calls_to(name)]
        # A tombstone does not name its parent, but what such an agent opens is for its calls.
        opened = self._opened_by(name, pruned_too=False)
        return bool(calls) and self.invocations.keys() >= {*calls, *opened}

    def _calls_to(self, name: str) -> Iterator[InvocationState]:
        ids = drive(history.calls_to(self._session, name))
        if not self._is_named_for_a_task(name):
            text = pruned.mention(name)
            found = fetch(self._session, audit_queries.TOMBSTONE_MENTIONS, bytes=text)
            ids += [log.id_of(key) for (key,) in found if len(key) == log.INVOCATION_KEY]
        tasks = (each.state() for each in histories(self._session, set(ids)))
        return (task for task in tasks if task.callee == name)
