"""Replays the log beside the views and bodies, and says where they differ.

`audit.verify` reports what this finds, and `admin.rebuild` mends it. An agent's id and its
invocations' ids share their first digits, so the tables can be walked one such shard at a
time, in flat memory.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from projections import rows
from settlement.concurrency.runtime import drive
from settlement.domain import events as e
from settlement.domain.errors import CorruptLedger
from settlement.domain.identity import LEDGER, agent_id, shard_of
from settlement.domain.states import AgentState, InvocationState
from settlement.domain.tally import recount
from settlement.domain.vocabulary import Body
from settlement.ledger.audit import findings
from settlement.ledger.audit.findings import Finding, Problem, Slots
from settlement.store import audit_queries, bodies, history, log, pruned, scan
from settlement.store.body_codec import ERROR, BodyCodec, is_encrypted
from settlement.store.log import Record
from settlement.store.pruned import FINGERPRINTS, PrunedStream
from settlement.store.scan import PAGE, Cursor, Progress, Row
from settlement.store.session import Session

FIRST, LAST = "", "g"
"""Bounds that lie before and after every shard."""

_UNOPENED = InvocationState("")


class Shards(NamedTuple):
    """Those after `first`, up to and with `last`. A bound is a shard followed by `LAST`."""

    first: str = FIRST
    last: str = LAST

    @classmethod
    def of(cls, id: str) -> Shards:
        return cls(shard_of(id), shard_of(id) + LAST)

    def ids(self, prefix: str) -> dict[str, str]:
        return {"key": prefix + self.first, "end": prefix + self.last}

    @property
    def keys(self) -> dict[str, bytes]:
        first = log.under(self.first.removesuffix(LAST))
        return {
            "key": first["end" if self.first.endswith(LAST) else "key"],
            "end": log.under(self.last.removesuffix(LAST))["end"],
        }


@dataclass(slots=True)
class _Shard:
    """Its agents as far as they have been counted, by id. Nearly always there is one."""

    agents: dict[str, AgentState] = field(default_factory=dict)
    views: dict[str, Row] = field(default_factory=dict)
    last_opened: dict[str, int] = field(default_factory=dict)
    damaged: bool = False


class LogCheck:
    """One walk. Iterating gives the findings; the counts are complete at the end."""

    def __init__(
        self,
        session: Session,
        shards: Shards,
        codec: BodyCodec | None = None,
        progress: Progress | None = None,
    ) -> None:
        def by_key(query: str, subkey: object = None) -> Cursor:
            return Cursor(scan.scan(session, query, subkey=subkey, **shards.keys))

        def by_id(query: str, prefix: str) -> Cursor:
            return Cursor(scan.scan(session, query, **shards.ids(prefix)), _key_of_id)

        self.events = self.invocations = self.agents = 0
        self.removals: list[int] = []
        """The position of each record of a prune or a forget."""
        self._session, self._codec, self._progress = session, codec, progress
        self._name_of = history.names(session)
        self._is_whole, self._unaccounted = shards == Shards(), 0
        self._log = by_key(audit_queries.LOG_PAGE, -1)
        self._pruned = by_key(audit_queries.PRUNED_PAGE)
        self._agent_views = by_id(audit_queries.AGENTS_PAGE, "agt_")
        self._calls = Cursor(_open_calls(session, shards), _key_of_id)
        self._live = by_id(audit_queries.INVOCATIONS_PAGE, "inv_")
        self._settled = by_key(audit_queries.SETTLED_PAGE)
        self._bodies = by_key(audit_queries.BODIES_PAGE, "") if codec else Cursor(())

    def __iter__(self) -> Iterator[Finding]:
        views = self._agent_views, self._calls, self._live, self._settled
        keys = scan.keys(self._log, self._pruned, self._bodies, *views)
        for _, of_shard in groupby(keys, key=lambda key: key[:3]):
            shard = _Shard()
            for key in of_shard:
                yield from self._stream(key, shard)
            self.agents += len(shard.agents)
            if shard.damaged:  # Counts from a damaged log would only echo the damage.
                continue
            for id, agent in shard.agents.items():
                last_opened, view = shard.last_opened.get(id, 0), shard.views.get(id)
                if finding := findings.compare_agent(id, agent, last_opened, view):
                    yield finding
        if self._is_whole and self._unaccounted % FINGERPRINTS:
            detail = "what pruning left is not what the log's records of prunes account for"
            yield Finding(Problem("altered_event", LEDGER, detail))

    def _stream(self, key: bytes, shard: _Shard) -> Iterator[Finding]:
        id, remains = log.id_of(key), PrunedStream(*next(self._pruned.take(key), (key,)))
        self._unaccounted += remains.fingerprint
        slots: Slots = {}
        try:
            if id == LEDGER:
                finding = self._ledger(key)
            elif len(key) == log.INVOCATION_KEY:
                finding = self._task(id, remains, shard, slots)
            else:
                finding = self._agent(id, remains, shard, slots)
        except CorruptLedger as error:  # Its remains cannot be read.
            finding = Finding(Problem("altered_event", id, str(error)))
        if finding:
            yield finding
        if finding and finding.state is None:
            shard.damaged = True
        elif self._codec:
            yield from self._check_bodies(id, key, slots, self._codec)

    def _ledger(self, key: bytes) -> Finding | None:
        def step(state: None, record: Record) -> tuple[None, e.Event]:
            event = history.event_of(record)
            if not isinstance(event, e.LedgerEvent):
                raise CorruptLedger(f"{event.TOPIC} belongs in another stream")
            self._unaccounted -= int(event.digest, 16)
            self.removals.append(record.position)
            return None, event

        _, problem = self._fold(key, None, 0, step, {})
        return Finding(problem) if problem else None

    def _agent(self, id: str, remains: PrunedStream, shard: _Shard, slots: Slots) -> Finding | None:
        key, agent = remains.stream, AgentState("")
        if remains.state:
            agent = pruned.agent_from(remains)
            slots[ERROR] = agent.error
        agent, problem = self._fold(key, agent, agent.version, history.step_agent, slots)
        for view in self._agent_views.take(key):
            _, stamp, _, name, *_ = view
            if stamp:  # A row without a stamp only ever served as a lock.
                shard.views[id] = view
                # An agent that has only been called has no events to give its name.
                agent = agent._replace(name=name) if name and agent_id(name) == id else agent
        for _, call in self._calls.take(key):
            agent = recount(agent._replace(name=call.callee), _UNOPENED, call)
        if agent.name:
            shard.agents[id] = agent
        return Finding(problem) if problem else None

    def _task(self, id: str, remains: PrunedStream, shard: _Shard, slots: Slots) -> Finding | None:
        key, task = remains.stream, history.start_of(id, remains, self._name_of)
        has_events = self._log.key == key
        task, problem = self._fold(key, task, task.version, history.step_invocation, slots)
        if task.version:
            self.invocations += 1
            owner = agent_id(task.agent)
            agent = shard.agents.get(owner) or AgentState(task.agent)
            shard.agents[owner] = recount(agent, _UNOPENED, task)
            shard.last_opened[owner] = max(shard.last_opened.get(owner, 0), task.request.position)
        if problem := problem or (None if remains.state else findings.check_stream(task)):
            return Finding(problem)
        live, settled = next(self._live.take(key), None), next(self._settled.take(key), None)
        return findings.compare_task(task, live, settled, has_events=has_events)

    def _check_bodies(
        self, id: str, key: bytes, slots: Slots, codec: BodyCodec
    ) -> Iterator[Finding]:
        stored = {slot: data for _, slot, data in self._bodies.take(key)}

        def is_sound(slot: str, body: Body) -> bool:
            if codec.rekeying:  # Which of the two keys a body has is not known.
                return True
            data = stored[slot] or drive(bodies.read(self._session, id, slot)) or b""
            return is_encrypted(data) if codec.locked else codec.matches(data, body)

        return map(Finding, findings.check_bodies(id, slots, stored, is_sound))

    def _fold[S](
        self,
        key: bytes,
        state: S,
        version: int,
        step: Callable[[S, Record], tuple[S, e.Event]],
        slots: Slots,
    ) -> tuple[S, Problem | None]:
        """Replay a stream as far as it is sound."""
        problem, position = None, 0
        for row in self._log.take(key):
            records = log.unpack(row)
            self._count(len(records))
            if problem := problem or findings.check_row(row, records, version):
                continue
            if records[0].position <= position:
                problem = Problem(
                    "altered_event", log.id_of(key), f"event {row[1]} is out of order"
                )
                continue
            position = records[-1].position
            try:
                for record in records:
                    state, event = step(state, record)
                    version = record.version
                    if self._codec:
                        findings.note_bodies(slots, event)
            except (CorruptLedger, ValueError) as error:
                problem = Problem("illegal_event", log.id_of(key), f"event {version + 1}: {error}")
        return state, problem

    def _count(self, events: int) -> None:
        self.events += events
        if self._progress and self.events % PAGE < events:
            self._progress(self.events)


def _key_of_id(row: Row) -> bytes:
    return log.key_of(row[0])


def _open_calls(session: Session, shards: Shards) -> list[tuple[str, InvocationState]]:
    """A call counts towards its target too, but lies in its caller's shard."""
    calls = []
    for (snapshot,) in scan.fetch(session, audit_queries.OPEN_CALLS, **shards.ids("agt_")):
        try:
            call = rows.invocation_from(snapshot)
        except CorruptLedger:  # Reported with its own shard.
            continue
        if call.callee and call.callee != call.agent:
            callee = agent_id(call.callee)
            if shards.first <= shard_of(callee) < shards.last:
                calls.append((callee, call))
    return sorted(calls, key=lambda pair: pair[0])
