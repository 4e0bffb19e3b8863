"""Turns, parked waits, and finding the agents that are due."""

import time
from collections.abc import Iterable
from typing import NamedTuple

from projections import rows, views
from projections.tally import is_new_call
from projections.views import ParkedWait, Wake
from projections.waits import standing
from settlement.domain import agent as agents, commands as c, events as e
from settlement.domain.errors import CorruptLedger, InvalidArgument, NestedTransaction, Unavailable
from settlement.domain.identity import checked_name
from settlement.domain.ownership import Requester
from settlement.domain.states import AgentState
from settlement.domain.vocabulary import Binding, Mode, Reason
from settlement.ledger import arguments
from settlement.ledger.arguments import Duration, Reference
from settlement.ledger.engine.engine import Engine
from settlement.ledger.engine.unit_of_work import UnitOfWork
from settlement.ledger.operations import expiry, waiting
from settlement.ledger.operations.caller import Caller
from settlement.ledger.operations.calls import check_callee
from settlement.store import decoding, queries
from settlement.store.session import MAX_WAIT, Session
from settlement.store.watcher import DUE

LOOK_EVERY = 0.5
"""Seconds between a blocked dispatcher's looks for what has timed out or lapsed."""


class Begun(NamedTuple):
    """What a turn finds when it starts."""

    reason: Reason | None
    parked: ParkedWait | None
    serving: list[str]


class TurnLease:
    """One turn, from before its start until after its end."""

    def __init__(
        self,
        agent: Caller,
        work_item: str | None,
        binding: str | None,
        serving: Reference | Iterable[Reference],
        if_due: bool,
        takeover: bool,
    ) -> None:
        work_item = arguments.optional_name(work_item, "work_item")
        implied = Binding.WORK_ITEM if work_item else Binding.CONVERSATION
        bound = implied if binding is None else arguments.choice(Binding, binding, "binding")
        if bound is Binding.WORK_ITEM and not work_item:
            raise InvalidArgument('binding="work_item" needs work_item=')
        self._engine = engine = agent.engine
        self._lease = engine.renewer.new("trn")
        token, calls = self._lease.token, tuple(arguments.ids_of(serving))
        self._start = c.StartTurn(
            token, engine.renewer.seconds, bound, work_item, calls, if_due, takeover
        )
        self.caller = Caller(engine, Requester(agent.name, token, bound, work_item))

    async def begin(self) -> Begun:
        if await self._engine.enclosing_block(None):
            raise NestedTransaction("start the turn first, and ledger.transaction() inside it")
        return await self._engine.runtime.finish(self._begin())

    async def _begin(self) -> Begun:
        begun = await self._engine.write(self._take_agent)
        self._engine.renewer.hold(self._lease)
        return begun

    async def _take_agent(self, unit: UnitOfWork) -> Begun:
        name = self.caller.name
        before = await unit.agent(name)
        turn = unit.tell(name, self._start).turn
        assert turn
        for call in await unit.load(turn.serving):
            check_callee(self.caller, call)
            unit.apply(call.id, c.Serve(turn.id))
            if is_new_call(call):
                unit.tell(name, c.TakeCall(call.id))
        parked = await self._parked(unit, before)
        return Begun(agents.need(before, unit.now), parked, list(turn.serving))

    async def _parked(self, unit: UnitOfWork, agent: AgentState) -> ParkedWait | None:
        if not (park := agent.park):
            return None
        found = await unit.session.fetch(
            queries.STREAM, stream=self.caller.id, after=park.number - 1, until=park.number, limit=1
        )
        event = decoding.parse(found[0][2], found[0][3]) if found else None
        if not isinstance(event, e.Parked):
            raise CorruptLedger(f"agent {agent.name!r} is parked, but not by its log; run verify")
        ending = agents.park_ending(agent, unit.now)
        return ParkedWait(
            tasks=list(event.tasks),
            mode=park.mode,
            until=None if park.until is None else views.moment(park.until),
            work_item=park.work_item,
            met=ending is Reason.WAIT_MET,
            timed_out=ending is Reason.WAIT_TIMED_OUT,
        )

    async def end(self, error: BaseException | None) -> None:
        async def command(unit: UnitOfWork) -> None:
            await unit.agent(self.caller.name)
            unit.tell(self.caller.name, c.EndTurn(self._lease.token, failed=error is not None))

        await self._engine.release(self._lease, command, error)


async def park(
    caller: Caller, tasks: waiting.Tasks, mode: str, timeout: Duration | None, conn: object
) -> str | None:
    named = None if tasks is None else arguments.ids_of(tasks)
    chosen = arguments.choice(Mode, mode, "mode")
    seconds = arguments.optional_seconds(timeout, "timeout")

    async def command(unit: UnitOfWork) -> str | None:
        await caller.enter(unit)
        if named is None:
            found = await waiting.outstanding(unit, caller)
        else:
            found = await waiting.current_runs(unit, await unit.load(named))
        covered, handoff = waiting.covering(caller, found)
        queued, _, running = standing(covered)
        ids = tuple([task.id for task in covered])
        parking = c.Park(ids, chosen, len(queued) + len(running), seconds, handoff)
        number = unit.tell(caller.name, parking).version
        for task in queued + running:
            unit.apply(task.id, c.Await(number))
        return handoff

    return await caller.engine.write(command, conn)


async def due(engine: Engine, prefix: str, limit: int, timeout: Duration | None) -> list[Wake]:
    if prefix != "":
        checked_name(prefix, "prefix")
    most = arguments.count(limit, "limit")
    give_up = time.monotonic() + arguments.time_limit(timeout)

    async def look(session: Session) -> list[Wake]:
        now = await engine.clock.now(session)
        found = await session.fetch(
            queries.DUE, now=now, prefix=prefix, length=len(prefix), limit=most
        )
        wakes = [views.wake(rows.agent_from(snapshot), now) for (snapshot,) in found]
        return [wake for wake in wakes if wake]

    with engine.watch(DUE) as watch:
        while True:
            patience = min(max(give_up - time.monotonic(), 1), MAX_WAIT)
            try:
                await expiry.sweep(engine, patience)
                wakes = await engine.read(look, patience)
                if wakes or time.monotonic() >= give_up:
                    return wakes
            except Unavailable:
                if time.monotonic() >= give_up:
                    raise
            pause = min(LOOK_EVERY, engine.renewer.seconds / 4)
            await watch.wait(min(pause, give_up - time.monotonic()))
