"""The one write path: load, decide, evolve, append."""

from collections.abc import Sequence

from projections import rows
from projections.tally import recount
from settlement.domain import agent as agents, commands as c, events as e, invocation
from settlement.domain.errors import CorruptLedger, UnknownInvocation
from settlement.domain.identity import agent_id
from settlement.domain.states import AgentState, InvocationState
from settlement.domain.vocabulary import Kind, Outcome, State
from settlement.ledger.engine.leases import LeaseRow, holder_of, lease_row, read_leases
from settlement.ledger.engine.state_cache import StateCache, new_stamp
from settlement.ledger.engine.telemetry import Tracing
from settlement.store import body_codec, log, queries
from settlement.store.session import Changes, Rows, Session, json_list
from settlement.store.watcher import DUE


class Stale(Exception):
    """An agent changed between two of the unit's reads."""


def unknown(invocation_id: str) -> UnknownInvocation:
    return UnknownInvocation(
        f"this ledger has no invocation {invocation_id}; check the id and the database, "
        "and that the transaction which opened it has committed"
    )


async def fetch_tasks(session: Session, ids: Sequence[str], *, values: bool = False) -> Rows:
    if len(ids) == 1:
        return await session.fetch(queries.INVOCATION, id=ids[0], values=values)
    return await session.fetch(queries.INVOCATIONS, ids=json_list(ids), values=values)


class UnitOfWork:
    """One try at one command. It gathers changes in memory, and saves all of them or none."""

    def __init__(
        self,
        session: Session,
        now: float,
        cache: StateCache,
        tracing: Tracing | None,
        *,
        may_guess: bool,
    ) -> None:
        self.session = session
        self.now = now
        self.agents: dict[str, AgentState] = {}
        self.tasks: dict[str, InvocationState] = {}
        self.changes = Changes()
        self.guessed = False
        self._cache = cache
        self._tracing = tracing
        self._may_guess = may_guess
        self._stamps: dict[str, int] = {}
        self._met: dict[str, AgentState] = {}  # As they were before the command.
        self._loaded_at: dict[str, int] = {}  # The first version of each that has changed.
        self._ended_parents: list[str] = []
        self._born: dict[str, list[str]] = {}  # By parent, the children that are not yet saved.

    @property
    def agent_ids(self) -> list[str]:
        return [agent_id(name) for name in self.agents]

    # Load.

    async def agent(self, name: str) -> AgentState:
        if name not in self.agents:
            seen = self._cache.recall(agent_id(name)) if self._may_guess else None
            if seen and seen.agent.name == name:
                self.guessed = True
                await self._meet(seen.stamp, seen.agent)
            elif not await self.agent_with_id(agent_id(name)):
                await self._meet(0, AgentState(name))
        return self.agents[name]

    async def agent_with_id(self, stream: str) -> AgentState | None:
        for stamp, snapshot in await self.session.fetch(queries.AGENT, agent=stream):
            if stamp:
                return await self._meet(stamp, rows.agent_from(snapshot))
        return None

    async def load(self, ids: Sequence[str], *, new: bool = False) -> list[InvocationState]:
        """The invocations, with every agent that they concern.

        With `new`, they are expected not to exist yet, and those that do not come back blank.
        """
        missing = [id for id in ids if id not in self.tasks and not await self._recall(id)]
        if missing and new and self._may_guess:
            self.guessed = True
            self.changes.absent += missing
        elif missing:
            await self._absorb(await fetch_tasks(self.session, missing))
        for id in missing:
            if id not in self.tasks:
                if not new:
                    raise unknown(id)
                self.tasks[id] = InvocationState(id)
        return [self.tasks[id] for id in ids]

    async def select(self, query: str, **params: object) -> list[InvocationState]:
        """The stored invocations that a query finds, with every agent that they concern."""
        return await self._absorb(await self.session.fetch(query, **params))

    async def lease(self, token: str) -> LeaseRow | None:
        return next(iter(await read_leases(self.session, [token])), None)

    async def _recall(self, invocation_id: str) -> bool:
        seen = self._cache.recall(invocation_id) if self._may_guess else None
        if not seen or invocation_id not in seen.tasks:
            return False
        self.guessed = True
        await self._meet(seen.stamp, seen.agent)
        await self._add(seen.tasks[invocation_id])
        return True

    async def _absorb(self, found: Rows) -> list[InvocationState]:
        tasks = []
        for stamp, owner, _, snapshot, _ in found:
            task = rows.invocation_from(snapshot)
            if not stamp:
                raise CorruptLedger(f"agent {task.agent!r} has no view; run admin.rebuild()")
            if self._stamps.get(task.agent) != stamp:
                await self._meet(stamp, rows.agent_from(owner))
            tasks.append(await self._add(task))
        return tasks

    async def _add(self, task: InvocationState) -> InvocationState:
        if task.callee:
            await self.agent(task.callee)
        return self.tasks.setdefault(task.id, task)

    async def _meet(self, stamp: int, agent: AgentState) -> AgentState:
        if self._stamps.setdefault(agent.name, stamp) != stamp:
            raise Stale
        if agent.name not in self.agents:
            if agent.turn and agent.lease_until <= self.now:
                lease = await self.lease(agent.turn.id)
                agent = agent._replace(lease_until=lease.until) if lease else agent
            self.agents[agent.name] = self._met[agent.name] = agent
        return self.agents[agent.name]

    # Decide and evolve.

    def apply(
        self, invocation_id: str, command: c.InvocationCommand, owner: str | None = None
    ) -> list[e.Event]:
        """Run a command on a loaded invocation. One that is not yet opened needs its `owner`."""
        task = before = self.tasks[invocation_id]
        if self._tracing and not task.version and isinstance(command, c.Open):
            command = command._replace(trace=self._tracing.begin_open(invocation_id))
        events = invocation.decide(task, self.agents[owner or task.agent], command, self.now)
        if not events:
            return events
        for event in events:
            task = invocation.evolve(task, event)
            self.changes.events.append(log.event_row(task.id, task.version, event))
        self.tasks[task.id] = task
        self._loaded_at.setdefault(task.id, before.version)
        self.agents[task.agent] = recount(self.agents[task.agent], before, task)
        if (callee := task.callee) and callee != task.agent:
            self.agents[callee] = recount(self.agents[callee], before, task)
        self._follow(before, task, command)
        return events

    def tell(self, name: str, command: c.AgentCommand) -> AgentState:
        """Run a command on a loaded agent."""
        agent = before = self.agents[name]
        for event in agents.decide(agent, command, self.now):
            agent = agents.evolve(agent, event)
            self.changes.events.append(log.event_row(agent_id(name), agent.version, event))
        old, new = before.turn, agent.turn
        if old and not (new and new.id == old.id):
            self.changes.old_leases.append(old.id)
        if new and not (old and old.id == new.id):
            self.changes.new_leases.append(lease_row(new.id, agent_id(name), new.lease, self.now))
        self.agents[name] = agent
        return agent

    def keep(self, invocation_id: str, slot: str, sealed: body_codec.StoredBody) -> None:
        if sealed.body:
            self.changes.bodies[invocation_id, slot] = sealed.data

    def spare_children(self, invocation_id: str) -> None:
        self._ended_parents = [id for id in self._ended_parents if id != invocation_id]

    def _follow(
        self, before: InvocationState, task: InvocationState, command: c.InvocationCommand
    ) -> None:
        """What a change of state means for leases, bodies, children and waiters."""
        changes = self.changes
        if before.attempt and not task.attempt:
            changes.old_leases.append(before.attempt)
            if getattr(command, "attempt", None) != before.attempt:
                changes.topics.add(holder_of(before.attempt))
        if task.attempt and not before.attempt:
            changes.new_leases.append(lease_row(task.attempt, task.id, task.lease, self.now))
        if task.parent and not before.version:
            self._born.setdefault(task.parent, []).append(task.id)
        if isinstance(command, c.NoteOutput) and command.cut_start < command.kept_from:
            first, before_slot = map(body_codec.output_slot, (command.cut_start, command.kept_from))
            changes.wipes.append((task.id, first, before_slot))
        if task.state is State.PENDING:
            queue = rows.queue_of(task)
            if queue and task.kind != Kind.AGENT and queue != rows.queue_of(before):
                changes.topics.add(queue)
        elif before.running and not task.running:
            changes.topics.add(agent_id(task.agent))
            if task.has_children:
                self._ended_parents.append(task.id)
            if task.output_size and task.value:
                changes.wipes.append((task.id, body_codec.OUTPUT, f"{body_codec.OUTPUT}~"))
        elif isinstance(command, c.Erase):
            changes.wipes.append((task.id, "", "~"))

    # Append.

    async def finish(self) -> None:
        """Cancel the work that was being done for invocations which have now ended."""
        while self._ended_parents:
            parent = self.tasks[self._ended_parents.pop()]
            stored = await self.select(queries.CHILDREN, parent=parent.id)
            for child in [*(task.id for task in stored), *self._born.get(parent.id, ())]:
                self.cancel_orphan(child, parent)

    def cancel_orphan(self, child: str, parent: InvocationState) -> None:
        self.stop(child, Outcome.CANCELLED, f"its parent {parent.id} ended as {parent.outcome}")

    def stop(self, invocation_id: str, outcome: Outcome, reason: str) -> None:
        """End the work on the ledger's own account, unless it has ended."""
        task = self.tasks[invocation_id]
        if task.state is State.PENDING:
            overdue = task.deadline is not None and task.deadline <= self.now
            self.apply(invocation_id, c.Expire() if overdue else c.Stop(outcome, reason))

    async def save(self) -> bool:
        """False if anything that the command was decided on has changed."""
        changes = self.changes
        if not changes.events:
            return not self.guessed
        for name, agent in self.agents.items():
            row = rows.agent_row(agent, new_stamp())
            changes.agents.append(row)
            changes.expected[row.id] = self._stamps[name]
            if row.due_at is not None and row.due_at != agents.due_at(self._met[name]):
                changes.topics.add(DUE)
        for id, version in self._loaded_at.items():
            written = changes.invocations if version else changes.opened
            written.append(rows.invocation_row(self.tasks[id]))
        if not await self.session.save(changes):
            return False
        owned: dict[str, list[InvocationState]] = {name: [] for name in self.agents}
        for task in self.tasks.values():
            owned[task.agent].append(task)
        for _, stamp, _, name, _ in changes.agents:
            self._cache.remember(stamp, self.agents[name], owned[name], after=self._stamps[name])
        return True
