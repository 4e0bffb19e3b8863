"""A run of an agent loop as one turn of its agent. Every adapter runs on this."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import AsyncExitStack, suppress
from contextvars import ContextVar
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cached_property, partial
from uuid import uuid4

from settlement import (
    Agent,
    AsyncAgent,
    AsyncLedger,
    AsyncTurn,
    Call,
    Invocation,
    Ledger,
    SettlementError,
    State,
    Turn,
    UnstorableValue,
)
from settlement.integrations.blocking import resolved
from settlement.integrations.tools import catalog, wording
from settlement.integrations.tools.catalog import Policy, Spec
from settlement.integrations.tools.queueing import take_turn
from settlement.integrations.tools.session import Reply, ToolSession, results_of

_UNTIL_RESUMED = timedelta(days=365 * 77)
_UNSETTLED = State.PENDING, State.PRODUCED, State.QUEUED

hosted: ContextVar[RunSession | None] = ContextVar("settlement_hosted", default=None)
"""A run that its host has begun and will end. An adapter that runs its agent uses it as it is."""


class RunSession(ToolSession):
    """The task tools within a turn, and what a run owes to the agents that have called it.

    A run keeps nothing in memory that matters. Which calls are in the transcript, and which
    tasks serve them, is read from the ledger, so any process can go on after a kill.
    """

    agent: Turn | AsyncTurn

    def __init__(
        self, policy: Policy, ledger: Ledger | AsyncLedger, turn: Turn | AsyncTurn, prompted: bool
    ) -> None:
        super().__init__(policy, turn)
        self.ledger, self._prompted = ledger, prompted
        self._calls: list[Call] | None = None
        """The unanswered calls as of the last look."""
        self._serving: list[str] = []
        """The calls that this run is about."""

    @classmethod
    async def begin(
        cls,
        stack: AsyncExitStack,
        policy: Policy,
        ledger: Ledger | AsyncLedger,
        name: str,
        prompted: bool,
    ) -> RunSession:
        """Take or join the agent's turn. The run lasts until `stack` closes."""
        if (run := hosted.get()) and run.ledger is ledger and run.agent.name == name:
            return run
        turn, joined = await take_turn(stack, ledger, name)

        async def stay_due(kind: object, error: BaseException | None, traceback: object) -> None:
            if error:  # The turn's holder may catch it, and end the turn as a good one.
                with suppress(SettlementError):
                    await resolved(turn.wake())

        if joined:
            stack.push_async_exit(stay_due)
        if _awaits_approval(turn):
            await resolved(turn.unpark())
        return cls(policy, ledger, turn, prompted)

    @cached_property
    def specs(self) -> list[Spec]:
        """The tools that this run's model is offered."""
        return catalog.specs(self.policy)

    async def late(self, unstored: Iterable[str]) -> Reply | None:
        held = set(unstored)
        await self._look_at_calls()
        results = await super().late(held)
        # One reply answers one call. The next keeps the agent due, and gets a run of its own.
        waiting = [call for call in self._calls or () if not call.accepted]
        if waiting and not self._serving:
            self._serving = [waiting[0].id]
        for call in waiting:
            if call.id in self._serving and call.id not in held:
                text = wording.call(call, self._room())
                if results is None:
                    return Reply(text, (call.id,))
                if len(text.encode()) > self._room(results.text):
                    return replace(results, more=True)
                text = f"{results.text}\n{text}"
                return replace(results, text=text, receipts=(*results.receipts, call.id))
        return results

    async def has_call_to_show(self) -> bool:
        """Whether `late` would now bring a call."""
        await self._look_at_calls()
        return not self._serving and any(not call.accepted for call in self._calls or ())

    async def store(self, message: object, receipts: Iterable[str]) -> str:
        """Append a message to the default transcript, and admit its receipts with it."""
        if message is None:
            raise UnstorableValue("a message cannot be None")
        id = new_message_id()
        await store(self.agent, "messages", {id: message}, {id: receipts})
        return id

    async def write_with_own_entries(self, write: Callable[..., bool | Awaitable[bool]]) -> bool:
        """Make a transcript's write. A host may pass `also`, to spare itself a commit."""
        return await resolved(write())

    async def finish(self, output: object) -> None:
        """Answer the calls in the transcript for which no task is outstanding."""
        if self._calls == []:
            return
        calls = [call for call in await resolved(self.agent.calls()) if call.accepted]
        busy = {task.parent for task in await self._tasks(*_UNSETTLED)} if calls else set()
        for call in calls:
            if call.id not in busy:
                try:
                    await resolved(self.agent.answer(call, output))
                except UnstorableValue as error:
                    await resolved(self.agent.answer(call, outcome="failed", error=error))
        if any(call.id in busy for call in calls):
            await resolved(self.agent.park())

    async def pause(self) -> None:
        """Keep results from waking an agent whose model cannot be asked until a human answers."""
        await resolved(self.agent.park([], timeout=_UNTIL_RESUMED))

    async def _output(self, read: catalog.Read) -> Reply:
        """A call that was cut is read on as a task's result is."""
        for call in self._calls or await resolved(self.agent.calls()):
            if call.id == read.task_id:
                return Reply(wording.call(call, self._room(), read.offset or 0))
        return await super()._output(read)

    async def _look_at_calls(self) -> None:
        is_first_look = self._calls is None
        calls: list[Call] = await resolved(self.agent.calls())
        self._calls = calls
        if is_first_look and (accepted := [call.id for call in calls if call.accepted]):
            # A call whose tasks are all still running is not what this run was started for.
            tasks: list[Invocation] = await self._tasks(*_UNSETTLED)
            ready = {task.parent for task in tasks if task.state is State.QUEUED}
            idle = {task.parent for task in tasks} - ready
            self._serving = [id for id in accepted if id not in idle]

    async def _parent(self) -> str | None:
        if self._calls is None:  # A resumed run may call a tool before it asks the model.
            await self._look_at_calls()
        if len(self.agent.serving) == 1:
            return self.agent.serving[0]
        # What the user asked for must not be cancelled along with another agent's call.
        if len(self._serving) == 1 and not self._prompted:
            return self._serving[0]
        return await super()._parent()


def _awaits_approval(turn: Turn | AsyncTurn) -> bool:
    """Whether the turn found the timer that `pause` sets, and not one of the application's."""
    if not (parked := turn.parked) or parked.tasks or not parked.until:
        return False
    return parked.until > datetime.now(UTC) + _UNTIL_RESUMED / 2


def new_message_id() -> str:
    return f"msg_{uuid4().hex}"


async def store(
    agent: Agent | AsyncAgent,
    name: str,
    entries: Mapping[str, object],
    receipts: Mapping[str, Iterable[str]],
    expect: Mapping[str, object] | None = None,
) -> bool:
    """Write entries of a transcript and admit receipts, by message id, in one commit.

    A message that is stored again, as after compaction, is no error. Returns False, having
    done nothing, if `expect` does not hold.
    """
    admit = {id: await results_of(agent, given) for id, given in receipts.items()}
    write = partial(agent.transcript(name).write, entries, expect=expect, admit=admit)
    if (run := hosted.get()) and run.agent.name == agent.name:
        return await run.write_with_own_entries(write)
    return await resolved(write())
