"""Loads the part of the ledger that a command needs into a `Book`, and saves what it decides."""

from collections.abc import Callable, Iterable, Sequence
from typing import assert_never

from projections import rows
from settlement.concurrency.runtime import Operation
from settlement.domain import Book, Missing, Part, agent as agents, events as e
from settlement.domain.commands import Command
from settlement.domain.contents import is_in_message
from settlement.domain.errors import CorruptLedger
from settlement.domain.identity import agent_id, shard_of
from settlement.domain.states import AgentState, InvocationState
from settlement.domain.vocabulary import Kind
from settlement.ledger.engine.leases import LeaseRow, holder_of, lease_row, read_leases
from settlement.ledger.engine.state_cache import StateCache, new_stamp
from settlement.ledger.engine.telemetry import Tracing
from settlement.store import body_codec, history, log, queries
from settlement.store.body_codec import StoredBody
from settlement.store.session import Changes, Rows, Session, json_list
from settlement.store.watcher import DUE


class Stale(Exception):
    """An agent changed between two of the unit's reads."""


class UnitOfWork:
    """One try at one write. It gathers changes in memory, and saves all of them or none."""

    def __init__(
        self,
        session: Session,
        now: float,
        cache: StateCache,
        tracing: Tracing | None,
        *,
        may_guess: bool,
    ) -> None:
        self.session, self.now, self.tracing = session, now, tracing
        self.book = Book(partial=True)
        self.tasks = self.book.invocations
        self.changes = Changes()
        self.guessed = False
        self.once_saved: Callable[[], Operation[None]] | None = None
        """Further writes for the same transaction, which the command must have begun."""
        self._cache, self.may_guess = cache, may_guess
        self._stored_agents: dict[str, tuple[int, AgentState]] = {}  # Each with its stamp.
        self._stored_tasks: dict[str, InvocationState] = {}
        self._versions: dict[str, int] = {}  # By stream, for those that have new events.
        self._own_attempts: set[str | None] = set()

    @property
    def agent_ids(self) -> list[str]:
        return [agent_id(name) for name in self.book.agents]

    async def handle[A](self, command: Command[A], *bodies: StoredBody) -> A:
        """Have the book decide a command. `bodies` are the stored forms of the values in it."""
        while True:
            try:
                decision = self.book.handle(command, self.now)
            except Missing as missing:
                await self._load_parts(missing.parts)
            else:
                break
        for event in decision.events:
            self._append(event, bodies)
        self._own_attempts.add(getattr(command, "attempt", None))
        return decision.answer

    # Loading. An invocation always comes with every agent that it concerns.

    async def agent(self, name: str) -> AgentState:
        known = name in self.book.agents or await self._recall_agent(name)
        if not (known or await self.agent_with_id(agent_id(name))):
            await self._add_agent(0, AgentState(name))
        return self.book.agents[name]

    async def load_agents(self, names: Iterable[str]) -> None:
        """Load many agents with one query."""
        unknown = {agent_id(name): name for name in names if name not in self.book.agents}
        if ids := [id for id, name in unknown.items() if not await self._recall_agent(name)]:
            for id, stamp, data in await self.session.fetch(queries.SNAPSHOTS, ids=json_list(ids)):
                agent = rows.agent_from(data) if stamp else AgentState(unknown[id])
                await self._add_agent(stamp or 0, agent)

    async def agent_with_id(self, stream: str) -> AgentState | None:
        for stamp, snapshot in await self.session.fetch(queries.AGENT, agent=stream):
            if stamp:
                return await self._add_agent(stamp, rows.agent_from(snapshot))
        return None

    async def load(self, ids: Sequence[str], *, new: bool = False) -> None:
        """Load those of the invocations that exist. With `new`, they are expected not to."""
        if missing := [id for id in ids if id not in self.tasks and not await self._recall(id)]:
            if new and self.may_guess:
                self.guessed = True
                self.changes.absent += missing
            else:
                await self._load_stored(missing)
            self.book.loaded.update([Part("invocation", id) for id in missing])

    async def task(self, id: str) -> InvocationState:
        await self.load([id])
        return self.book.invocation(id)

    async def lease(self, token: str) -> LeaseRow | None:
        return next(iter(await read_leases(self.session, [token])), None)

    async def _load_parts(self, parts: Sequence[Part]) -> None:
        await self.load([name for kind, name, _ in parts if kind == "invocation"])
        for kind, name, detail in parts:
            match kind:
                case "invocation":
                    pass
                case "agent":
                    await self.agent(name)
                case "children":
                    await self._load_descendants(name)
                case "unsettled":
                    await self._select(queries.UNSETTLED, agent=agent_id(name))
                case "inbox":
                    limit = int(detail[0])
                    await self._select(
                        queries.INBOX, agent=agent_id(name), limit=limit, values=False
                    )
                case "reserved":
                    await self._select(queries.RESERVED, agent=agent_id(name))
                case "calls":
                    queue = rows.call_queue(name)
                    await self._select(queries.QUEUE, queue=queue, limit=queries.EVERYTHING)
                case "message":
                    await self._load_message(name, *detail)
                case "key":
                    await self._load_key(name, *detail)
                case _:
                    assert_never(kind)
        self.book.loaded.update(parts)

    async def _load_descendants(self, id: str) -> None:
        """Load every tree that may be cancelled. Parent by parent, each would cost a new try."""
        parents = [id, *(t.id for t in self.tasks.values() if t.running and t.links.has_children)]
        while parents:
            if (part := Part("children", parents.pop())) not in self.book.loaded:
                children = await self._select(queries.CHILDREN, parent=part.name)
                self.book.loaded.add(part)
                parents += [t.id for t in children if t.running and t.links.has_children]

    async def _load_stored(self, ids: Sequence[str]) -> None:
        live, settled = await history.load(self.session, ids)
        await self._add_rows(live)
        # An agent's stamp vouches only for what was read after it.
        if owners := {task.agent for task in settled}.difference(self._stored_agents):
            for name in owners:
                await self.agent(name)
                if not self._stored_agents[name][0]:
                    raise CorruptLedger(f"agent {name!r} has no view; run admin.rebuild()")
            settled = await history.states(self.session, [task.id for task in settled])
        for task in settled:
            await self._add_task(task)

    async def _load_message(self, agent: str, message_id: str) -> None:
        """No index leads to a message, so this searches the agent's events and the calls to it."""
        own = await history.mentions(
            self.session, "message_id", message_id, shard_of(agent_id(agent))
        )
        ids = {*own, *await history.calls_to(self.session, agent)}
        tasks = await history.states(self.session, [id for id in ids if id.startswith("inv_")])
        await self.load([task.id for task in tasks if is_in_message(task, agent, message_id)])

    async def _load_key(self, agent: str, command: str, key: str) -> None:
        stream, digest = log.key_of(agent_id(agent)), history.key_digest(command, key)
        if await self.session.fetch(queries.KEY_USED, stream=stream, digest=digest):
            self.book.used.add((agent, command, key))

    async def _select(self, query: str, **params: object) -> list[InvocationState]:
        return await self._add_rows(await self.session.fetch(query, **params))

    async def _recall_agent(self, name: str) -> bool:
        """Take an agent from the cache, if it is there."""
        cached = self._cache.recall(agent_id(name)) if self.may_guess else None
        if not cached or cached.agent.name != name:
            return False
        self.guessed = True
        await self._add_agent(cached.stamp, cached.agent)
        return True

    async def _recall(self, id: str) -> bool:
        """Take an invocation from the cache, if it is there."""
        cached = self._cache.recall(id) if self.may_guess else None
        if not cached or id not in cached.tasks:
            return False
        self.guessed = True
        await self._add_agent(cached.stamp, cached.agent)
        await self._add_task(cached.tasks[id])
        return True

    async def _add_rows(self, found: Rows) -> list[InvocationState]:
        tasks = []
        for stamp, owner, _, snapshot, _ in found:
            tasks.append(task := rows.invocation_from(snapshot))
            if not stamp:
                raise CorruptLedger(f"agent {task.agent!r} has no view; run admin.rebuild()")
            known = self._stored_agents.get(task.agent)
            await self._add_agent(stamp, known[1] if known else rows.agent_from(owner))
        if len(tasks) > 1:
            await self.load_agents([task.callee for task in tasks if task.callee])
        for task in tasks:
            await self._add_task(task)
        return tasks

    async def _add_task(self, task: InvocationState) -> None:
        if task.id not in self.tasks:
            if task.callee:
                await self.agent(task.callee)
            self._stored_tasks[task.id] = task
            self.book.put(task)

    async def _add_agent(self, stamp: int, agent: AgentState) -> AgentState:
        if known := self._stored_agents.get(agent.name):
            if known[0] != stamp:
                raise Stale
            return self.book.agents[agent.name]
        if agent.turn and agent.lease_until <= self.now:
            lease = await self.lease(agent.turn.id)
            agent = agent._replace(lease_until=lease.until) if lease else agent
        self._stored_agents[agent.name] = stamp, agent
        self.book.agents[agent.name] = agent
        return agent

    # Saving.

    def _append(self, event: e.Event, bodies: Sequence[StoredBody]) -> None:
        """Add an event's row, and whatever else it stores or deletes."""
        stream, changes = event.stream, self.changes
        if not (version := self._versions.get(stream, 0)):
            if isinstance(event, e.AgentEvent):
                version = self._stored_agents[event.agent][1].version
            elif stored := self._stored_tasks.get(stream):
                version = stored.version
        self._versions[stream] = version + 1
        changes.events.append(log.event_row(stream, version + 1, event))
        if type(event) in body_codec.EVENTS_WITH_BODIES:
            self._write_bodies(stream, event, bodies)
        elif type(event) is e.KeyUsed and not event.duplicate:
            changes.keys.append((log.key_of(stream), history.key_digest(event.command, event.key)))

    def _write_bodies(self, stream: str, event: e.Event, bodies: Sequence[StoredBody]) -> None:
        changes = self.changes
        for slot, body in body_codec.slots_filled(event):
            for stored in bodies if body else ():
                if stored.body == body:
                    changes.bodies[stream, slot] = stored.data
                    changes.secrets.add(stored.secret)
        had_output = bool((task := self.tasks.get(stream)) and task.work.output_size)
        if emptied := body_codec.slots_emptied(event, had_output=had_output):
            changes.wipes.append((stream, *emptied))

    async def save(self) -> bool:
        """False if anything that the commands were decided on has changed."""
        changes, book = self.changes, self.book
        if not changes.events:
            return not self.guessed
        for name, (stamp, stored) in self._stored_agents.items():
            self._write_agent(stamp, stored, book.agents[name])
        owned: dict[str, list[InvocationState]] = {name: [] for name in book.agents}
        for id, task in book.invocations.items():
            owned[task.agent].append(task)
            if id in self._versions:
                self._write_task(self._stored_tasks.get(id) or InvocationState(id), task)
        if not await self.session.save(changes):
            return False
        for row in changes.agents:
            before = self._stored_agents[row.name][0]
            self._cache.remember(row.stamp, book.agents[row.name], owned[row.name], after=before)
        return True

    def _write_agent(self, stamp: int, stored: AgentState, agent: AgentState) -> None:
        """Add an agent's row and its turn's lease, and tell dispatchers and watches of it."""
        changes, row = self.changes, rows.agent_row(agent, new_stamp())
        changes.agents.append(row)
        changes.expected[row.id] = stamp
        if row.due_at is not None and row.due_at != agents.due_at(stored):
            changes.topics.add(DUE)
        old, new = stored.turn, agent.turn
        if old and not (new and new.id == old.id):
            changes.old_leases.append(old.id)
            changes.topics.add(row.id)
        tally, before = agent.tally, stored.tally
        if agent.turn and (tally.calls > before.calls or tally.answering < before.answering):
            changes.topics.add(row.id)
        if new and not (old and old.id == new.id):
            changes.new_leases.append(lease_row(new.id, row.id, new.lease, self.now))

    def _write_task(self, stored: InvocationState, task: InvocationState) -> None:
        """Add an invocation's row and its attempt's lease, and tell whom the change concerns."""
        changes = self.changes
        row = changes.show(task, was_live=bool(stored.version) and rows.is_live(stored))
        old, new = stored.work.attempt, task.work.attempt
        if old and old != new:
            changes.old_leases.append(old)
            if old not in self._own_attempts:
                changes.topics.add(holder_of(old))
        if new and new != old:
            changes.new_leases.append(lease_row(new, task.id, task.work.lease, self.now))
        if (
            row
            and row.queue
            and task.request.kind != Kind.AGENT
            and row.queue != rows.queue_of(stored)
        ):
            changes.topics.add(row.queue)
        if stored.running and not task.running:
            changes.topics.add(agent_id(task.agent))
