"""Turns, parked waits, and finding the agents that are due."""

import time
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

from projections import rows, views
from projections.views import ParkedWait, Wake
from settlement.domain import commands as c, events as e
from settlement.domain.errors import CorruptLedger, InvalidArgument, NestedTransaction, Unavailable
from settlement.domain.identity import checked_name
from settlement.domain.ownership import Requester
from settlement.domain.states import ParkState
from settlement.domain.values import clipped
from settlement.domain.vocabulary import Binding, Reason
from settlement.ledger import arguments
from settlement.ledger.arguments import Duration, Reference
from settlement.ledger.engine.enclosing import Enclosure
from settlement.ledger.engine.engine import Engine
from settlement.ledger.engine.unit_of_work import UnitOfWork
from settlement.ledger.operations import expiry
from settlement.ledger.operations.caller import Caller
from settlement.store import history, queries
from settlement.store.session import Session, json_list
from settlement.store.watcher import DUE

LOOK_EVERY = 0.5
"""Seconds between a blocked dispatcher's looks for what has timed out or lapsed."""


class TurnContext(NamedTuple):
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
        lease: Duration | None,
    ) -> None:
        self._engine = engine = agent.engine
        self._enclosure = Enclosure(agent.name)
        self._lease = engine.renewer.new("trn", arguments.lease_limit(lease))
        self._start = start = c.StartTurn(
            agent=agent.name,
            turn=self._lease.token,
            lease=self._lease.seconds,
            binding=None if binding is None else arguments.choice(Binding, binding, "binding"),
            work_item=work_item,
            serving=arguments.ids_of(serving),
            if_due=if_due,
            takeover=takeover,
        )
        requester = Requester(agent.name, start.turn, start.bound_to, start.work_item)
        self.caller = Caller(engine, requester)

    async def begin[T](self, make_handle: Callable[[Caller, TurnContext], T]) -> T:
        if await self._engine.enclosing_block(None):
            raise NestedTransaction("start the turn first, and ledger.transaction() inside it")
        begun = await self._engine.take_leases([self._lease], self._take_agent)
        self._engine.renewer.hold(self._lease)
        self._enclosure.enter(self._engine, (self.caller.requester, begun))
        return make_handle(self.caller, begun)

    async def _take_agent(self, unit: UnitOfWork) -> TurnContext:
        found = await unit.handle(self._start)
        parked = found.park and await self._parked(unit, found.park, found.park_ending)
        return TurnContext(found.reason, parked, list(found.serving))

    async def _parked(self, unit: UnitOfWork, park: ParkState, ending: Reason | None) -> ParkedWait:
        """The wait with its tasks, which only its event lists."""
        found = await history.event_at(unit.session, self.caller.id, park.number)
        event = found and history.event_of(found)
        if not isinstance(event, e.Parked):
            raise CorruptLedger(f"agent {self.caller.name!r} is parked, but not by its log")
        return ParkedWait(
            tasks=list(event.tasks),
            mode=park.mode,
            until=None if park.until is None else views.moment(park.until),
            work_item=park.work_item,
            met=ending is Reason.WAIT_MET,
            timed_out=ending is Reason.WAIT_TIMED_OUT,
        )

    async def end(self, error: BaseException | None) -> None:
        self._enclosure.leave()
        codec, failed = self._engine.codec, error is not None
        cause = codec.seal_error(None if error is None or codec.locked else clipped(error))
        name, token = self.caller.name, self._lease.token
        command = c.EndTurn(agent=name, turn=token, failed=failed, error=cause.body)
        await self._engine.release(self._lease, lambda unit: unit.handle(command, cause), error)


async def due(
    engine: Engine, prefix: str, limit: int, timeout: Duration | None, skip: Collection[str]
) -> list[Wake]:
    if isinstance(skip, str) or not isinstance(skip, Collection):
        raise InvalidArgument(f"skip must be a set of agents' names, not a {type(skip).__name__}")
    if prefix != "":
        checked_name(prefix, "prefix")
    most = arguments.count(limit, "limit")
    give_up = time.monotonic() + arguments.time_limit(timeout)

    async def look(session: Session) -> list[Wake]:
        now = await engine.clock.now(session)
        ids = json_list([checked_name(name, "agent") for name in list(skip)])
        found = await session.fetch(queries.DUE, now=now, prefix=prefix, limit=most, ids=ids)
        wakes = [views.wake(rows.agent_from(snapshot), now) for (snapshot,) in found]
        return [wake for wake in wakes if wake]

    async def keep_looking() -> list[Wake]:
        while True:
            try:
                more = await expiry.sweep_until(engine, give_up)
                wakes = await engine.read(look, expiry.timeout_until(give_up))
                if wakes or time.monotonic() >= give_up:
                    return wakes
            except Unavailable:
                if time.monotonic() >= give_up:
                    raise
                more = False
            pause = 0 if more else min(LOOK_EVERY, engine.renewer.seconds / 4)
            await watch.wait(min(pause, give_up - time.monotonic()))

    watch = engine.watch(DUE)
    return await watch.during(keep_looking())
