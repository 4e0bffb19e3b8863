"""Finds the streams that a trail is of, by any one id or name."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from projections import rows, trail as trails
from projections.trail import TrailEntry
from settlement.concurrency.runtime import drive
from settlement.domain.book import RULES
from settlement.domain.errors import InvalidArgument, UnknownInvocation, unknown
from settlement.domain.identity import LEDGER, agent_id, checked_name, invocation_id, shard_of
from settlement.domain.states import InvocationState
from settlement.ledger import arguments
from settlement.ledger.audit.past import Point, position_of
from settlement.ledger.audit.spool import Spool
from settlement.ledger.engine.resources import Resources
from settlement.store import audit_queries, history, log, queries, scan
from settlement.store.history import History
from settlement.store.session import Session, json_list

ID_PREFIX = re.compile(r"(?:inv|res|stl)_([0-9a-f]{1,38})[a-z]?")
_SUGGESTIONS = 3
_FACTS = ("turn", "message_id", "key", "work_item")


class Selection(NamedTuple):
    """What a trail is of. It holds what matches every field that is given."""

    ref: arguments.Reference | None = None
    agent: str | None = None
    key: str | None = None
    turn: str | None = None
    work_item: str | None = None
    message_id: str | None = None

    @property
    def facts(self) -> list[tuple[str, str]]:
        return [(fact, value) for fact in _FACTS if (value := getattr(self, fact))]


def find(resources: Resources, prefix: str) -> str:
    """The one invocation whose own, result's or settlement's id starts with `prefix`."""
    found = ID_PREFIX.fullmatch(checked_name(prefix, "an id").strip().lower())
    if not found:
        raise UnknownInvocation(f"{prefix!r:.80} is not the start of an inv_, res_ or stl_ id")
    with resources.backend.snapshot() as session:
        ids = drive(_ids_between(session, _SUGGESTIONS, **log.under(found[1])))
    if not ids:
        raise unknown(prefix)
    if len(ids) > 1:
        raise InvalidArgument(f"{prefix} fits several, such as {', '.join(ids)}; give more of it")
    return ids[0]


class Trail:
    """One question, to be answered on one session."""

    def __init__(self, selection: Selection, children: bool, at: Point | None) -> None:
        if all(field is None for field in selection):
            raise InvalidArgument("give an id, or agent=, key=, turn=, work_item= or message_id=")
        for what in Selection._fields[1:]:
            arguments.optional_name(getattr(selection, what), what)
        self._selection, self._children, self._at = selection, children, at

    def read_snapshot(self, resources: Resources) -> Sequence[TrailEntry]:
        with resources.backend.snapshot() as session:
            return drive(self.read(session))

    async def read(self, session: Session) -> Sequence[TrailEntry]:
        self._session, self._found, self._related = session, Spool(), set[str]()
        self._until = 2**63 if self._at is None else await position_of(session, self._at)
        await self._add_matches()
        added = set[str]()
        while ids := self._related - added:
            added |= ids
            for page in history.pages(ids):
                for each in (await history.read(session, page)).values():
                    self._add(*self._entries(each))
        return self._found.finish()

    async def _add_matches(self) -> None:
        session, (ref, agent, *_) = self._session, self._selection
        if ref is not None:
            if not await self._add_invocations([arguments.id_of(ref)]):
                raise unknown(arguments.id_of(ref))
            return
        digits = shard_of(agent_id(agent)) if agent else ""
        if agent:
            await self._add_invocations(await history.calls_to(session, agent))
        if self._selection.key and not agent:
            await self._add_with_key(self._selection.key)
        elif facts := self._selection.facts:
            streams = await history.mentions(session, *facts[0], digits)
            await self._add_invocations(id for id in streams if id.startswith("inv_"))
            for id in streams:
                if id.startswith("agt_") and id != LEDGER:
                    await self._add_agent(id)
        elif agent:
            await self._add_agent(agent_id(agent))
            bounds = log.under(digits)
            while ids := await _ids_between(session, history.PAGE, **bounds):
                await self._add_invocations(ids)
                bounds["key"] = log.key_of(ids[-1]) + b"\0"

    async def _add_with_key(self, key: str) -> None:
        """No index has keys, so try the id that this one has in each generation of each agent."""
        session, where = self._session, {**scan.under("agt_"), "limit": history.PAGE}
        while page := await session.fetch(audit_queries.AGENTS_PAGE, **where):
            where["key"] = page[-1][0]
            await self._add_invocations(
                invocation_id(agent.name, generation, key)
                for agent in [rows.agent_from(view[-1]) for view in page if view[-1]]
                for generation in range(agent.generation + 1)
            )
        digests = json_list([history.key_digest(command.__name__, key) for command in RULES])
        for (stream,) in await session.fetch(audit_queries.USERS_OF_KEYS, ids=digests):
            await self._add_agent(log.id_of(stream))

    async def _add_invocations(self, ids: Iterable[str]) -> int:
        """Add those that match, and count those that exist."""
        count = 0
        for page in history.pages(ids):
            for each in (await history.read(self._session, page)).values():
                task, entries = self._entries(each)
                count += 1
                if self._selection.agent in (None, task.agent, task.callee) and self._has(entries):
                    self._add(task, entries)
        return count

    def _entries(self, found: History) -> tuple[InvocationState, list[TrailEntry]]:
        task, entries = found.start, []
        for record in found.records:
            if record.position <= self._until:
                task, event = history.step_invocation(task, record)
                entries.append(trails.entry(record.position, record.version, event, task))
        return task, entries

    def _add(self, task: InvocationState, entries: list[TrailEntry]) -> None:
        self._found.add(entries)
        all_runs = self._selection.ref == task.id  # Any other reference names one run.
        for entry in entries:
            if entry.event == "ChildOpened" and self._children:
                self._related.add(entry.child)
            elif entry.event == "NextRunOpened" and all_runs:
                self._related.add(entry.invocation)

    async def _add_agent(self, id: str) -> None:
        where = {"stream": log.key_of(id), "until": queries.EVERYTHING, "limit": history.PAGE}
        version = 0
        while found := await self._session.fetch(queries.STREAM, after=version, **where):
            version = found[-1][1]
            records = (x for row in found for x in log.unpack(row) if x.position <= self._until)
            entries = (trails.entry(x.position, x.version, history.event_of(x)) for x in records)
            wanted = (x for x in entries if self._selection.agent in (None, x.agent))
            self._found.add([entry for entry in wanted if self._has([entry])])

    def _has(self, entries: list[TrailEntry]) -> bool:
        return all(
            any(entry.facts.get(fact) == value for entry in entries)
            for fact, value in self._selection.facts
        )


async def _ids_between(session: Session, limit: int, key: bytes, end: bytes) -> list[str]:
    found = await session.fetch(audit_queries.KEYS_UNDER, key=key, end=end, limit=limit)
    return [log.id_of(key) for (key,) in found]
