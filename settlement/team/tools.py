"""The task tools as a team's agent has them: subagents, functions, talk, and the limits."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal, cast

from settlement import AgentStatus, AsyncTurn, Call, Invocation, Kind, NotOwner, State
from settlement.integrations.tools import Reply, catalog, wording
from settlement.integrations.tools.catalog import Mistake
from settlement.integrations.tools.runs import RunSession
from settlement.integrations.tools.session import Collected
from settlement.team.addresses import Address, digest
from settlement.team.functions import FUNCTION, Function
from settlement.team.members import Member, Roster
from settlement.team.messages import MESSAGE, Brief, deliver, unread
from settlement.team.records import Record, atomically, lock, notes, until, usage_of
from settlement.team.slots import Slot
from settlement.team.starting import Starter, subagent_of

_INTERRUPTED = "A message has come, which ended the wait. It follows."
_UNANSWERED = "There is no answer yet. End your turn: it will reach you when it comes."


class TeamTools(RunSession):
    """The tools of one turn.

    Args:
        roster: The team.
        member: The agent that the turn runs.
        turn: The turn.
        record: What earlier turns have left.
        slot: What the turn holds while it does not wait.
        brief: For a subagent, the call that it works on.
        context: What its tasks inherit.
    """

    agent: AsyncTurn

    def __init__(
        self,
        roster: Roster,
        member: Member,
        turn: AsyncTurn,
        record: Record,
        slot: Slot,
        brief: Call | None,
        context: object,
    ) -> None:
        self.toolset = roster.tools(member, is_subagent=brief is not None)
        super().__init__(self.toolset.policy, roster.ledger, turn, prompted=False)
        self.roster, self.member, self.record, self.slot = roster, member, record, slot
        self.address, self.brief, self.context = Address.of(turn.name), brief, context
        self.specs = self.toolset.specs
        self._call_terms: dict[str, Any] = {
            "parent": brief and brief.id,
            "deadline": self.policy.deadline,
            "silence": None,
        }
        call_many = partial(turn.call_many, **self._call_terms)
        self._starter = Starter(roster.ledger, turn, roster.limits.max_tasks, call_many)
        self._talking: dict[str, asyncio.Lock] = {}
        self._was_interrupted = False

    @property
    def is_last_wake(self) -> bool:
        return self.record.wakes >= self.roster.limits.max_wakes

    async def is_over_budget(self) -> bool:
        if (budget := self.roster.limits.max_tokens) is None:
            return False
        used = await usage_of(self.roster.ledger, self.address.conversation)
        return used.input_tokens + used.output_tokens >= budget

    async def _carry_out(
        self, name: str, given: str | Mapping[str, object] | None, key: str
    ) -> Reply:
        if name not in (offered := [spec.name for spec in self.specs]):
            raise Mistake(f"You have no tool {name!r:.80}. You have: {', '.join(offered)}.")
        if function := self.roster.functions.get(name):
            return await self._run_function(function, function.checked(given), key)
        if name not in catalog.TEAM_ARGUMENTS:
            return await super()._carry_out(name, given, key)
        asked = catalog.parse(name, given, catalog.TEAM_ARGUMENTS)
        if isinstance(asked, catalog.Message):
            return await self._send_message(asked, key)
        return await self._ask_parent(cast("catalog.Ask", asked).question, key)

    # Starting.

    async def _parent(self) -> str | None:
        return self.brief.id if self.brief else None

    async def _open(self, start: catalog.Start, key: str) -> Invocation:
        target, limits = start.target.strip(), self.roster.limits
        if target not in self.member.delegates or target == catalog.SHELL:
            open = partial(super()._open, start, key)
            return await self._within_limits(key, partial(self._starter.start_outside, key, open))
        if target in self.roster.functions:
            raise Mistake(f"{target} is a tool of its own. Call it directly.")
        if self.address.depth >= limits.max_depth:
            raise Mistake(
                f"Not started: subagents may be nested to a depth limit of {limits.max_depth}, "
                "and you are at it. Do this work yourself."
            )
        subagent, input = self.address.child(target, key), Brief(start.input, self.context).stored()
        return await self._within_limits(key, partial(self._starter.call, key, subagent, input))

    async def _run_function(self, function: Function, arguments: object, key: str) -> Reply:
        open = partial(
            self.agent.open,
            key,
            kind=FUNCTION,
            target=function.name,
            input=Brief(arguments, self.context).stored(),
            parent=await self._parent(),
            deadline=function.deadline or self.policy.deadline,
            max_attempts=function.retries + 1,
        )
        task = await self._within_limits(key, partial(self._starter.start, key, open))
        return Reply(wording.started(task.id))

    async def _within_limits(
        self, key: str, start: Callable[[], Awaitable[Invocation]]
    ) -> Invocation:
        refusal = None
        if self.is_last_wake:
            refusal = (
                f"Not started: you are at the limit of {self.record.wakes} turns with no word "
                "from the user. Say where the work stands, and ask whether to go on."
            )
        elif await self.is_over_budget():
            refusal = "Not started: the token budget is spent. Give your final answer now."
        if refusal:  # A call that is repeated after a crash may have its task already.
            if started := [task for task in await self.agent.tasks() if task.key == key]:
                return started[0]
            raise Mistake(refusal)
        self.empty_waits = 0
        return await start()

    # Talking.

    async def _send_message(self, message: catalog.Message, key: str) -> Reply:
        ledger, sent = self.roster.ledger, f"sent:{digest(key)}"
        task = await ledger.get(message.task_id, current=True)
        if task.agent != self.agent.name:
            raise NotOwner(f"{task.id} is another agent's")
        if not (address := subagent_of(task)):
            raise Mistake("That task is not a subagent, so it takes no messages.")
        subagent, text = ledger.agent(address.name), wording.printable(message.message)

        async def steer(conn: object) -> str | None:
            await lock(subagent)  # So that it cannot end with the message unread.
            if (run := await ledger.get(task.id, current=True)).outcome or run.key == key:
                return None
            asked = [c for c in await self.agent.calls() if c.accepted and c.caller == address.name]
            for question in asked:
                await self.agent.answer(question, text)
            if not asked:
                await deliver(ledger, subagent, digest(key), text, conn, run.id)
            said = "Your answer was sent." if asked else "Sent. It reads this before its next step."
            await notes(self.agent).write({sent: said})
            return said

        async def follow_up() -> Invocation:
            input = Brief(text, self.context).stored()
            run = await self.agent.call(
                key, to=address.name, input=input, task_id=task.task_id, **self._call_terms
            )
            await subagent.resume()  # It may have been cancelled while it awaited an approval.
            return run

        self.empty_waits = 0
        async with self._talking.setdefault(address.name, asyncio.Lock()):
            if said := await notes(self.agent).get(sent) or await atomically(ledger, steer):
                return Reply(said)
            run = await self._within_limits(key, partial(self._starter.start, key, follow_up))
        return Reply(f"It had ended, and goes on with your message. {wording.started(run.id)}")

    async def _ask_parent(self, question: str, key: str) -> Reply:
        assert self.brief
        asked = await self.agent.call(
            key, to=self.brief.caller, input=question, parent=self.brief.id, silence=None
        )
        found = await self._collect([asked.id], "any", self.policy.max_wait)
        before = "Your parent has answered. " if found.results else ""
        return await self._reply(found._replace(running=[]), _UNANSWERED, before=before)

    # Waiting, which a message or a question ends.

    async def _wait(self, wait: catalog.Wait) -> Reply:
        self._was_interrupted = False
        reply = await super()._wait(wait)
        return (
            replace(reply, text=f"{reply.text}\n{_INTERRUPTED}") if self._was_interrupted else reply
        )

    def _count_empty_wait(self) -> tuple[str, bool]:
        return ("", False) if self._was_interrupted else super()._count_empty_wait()

    async def _collect(
        self, ids: Sequence[str] | None, mode: Literal["any", "all"], timeout: float
    ) -> Collected:
        blocks = timeout > 0 and not self.record.is_suspect
        found = await self._wait_for(ids, mode, timeout) if blocks else None
        while True:
            found = found or await super()._collect(ids, mode, 0)
            results = [result for result in found.results if result.kind != MESSAGE]
            if results or not found.results:
                return found._replace(results=results)
            # Messages enter the transcript as messages. Being handed out, they are now passed over.
            found, self._was_interrupted = None, True

    async def _wait_for(
        self, ids: Sequence[str] | None, mode: Literal["any", "all"], timeout: float
    ) -> Collected | None:
        async with self.slot.set_aside():
            waiting = asyncio.create_task(super()._collect(ids, mode, timeout))
            message = asyncio.create_task(self._until_message())
            try:
                await asyncio.wait([waiting, message], return_when=asyncio.FIRST_COMPLETED)
            finally:
                waiting.cancel()
                message.cancel()
                await asyncio.wait([waiting, message])
        if not waiting.cancelled():
            return waiting.result()
        message.result()
        self._was_interrupted = True
        return None

    async def _until_message(self) -> None:
        outstanding = None

        async def has_message(status: AgentStatus) -> object:
            nonlocal outstanding
            # A task that ends leaves this sum as it is, and a message raises it.
            before, outstanding = outstanding, status.running + status.queued
            may_have_one = status.queued and outstanding != before
            return status.calls or (may_have_one and await unread(self.agent))

        await until(self.agent, has_message)

    # Showing tasks as the model started them.

    async def _reply(
        self, found: Collected, otherwise: str = "", *, before: str = "", room: int | None = None
    ) -> Reply:
        results = [replace(r, target=self._shown(r.kind, r.target)) for r in found.results]
        found = found._replace(results=results)
        return await super()._reply(found, otherwise, before=before, room=room)

    async def _listing(self, heading: str, tasks: Sequence[Invocation], room: int) -> str:
        shown = [
            replace(t, target=self._shown(t.kind, t.target), input=Brief.read(t.input).input)
            for t in tasks
            if t.kind != MESSAGE
        ]
        if not shown:
            return "No tasks have been started."
        return await super()._listing(heading, shown, room)

    async def _tasks(self, *states: State) -> list[Invocation]:
        return [task for task in await super()._tasks(*states) if task.kind != MESSAGE]

    def _shown(self, kind: str, target: str | None) -> str | None:
        if kind != Kind.AGENT or not target:
            return target
        if self.brief and target == self.brief.caller:
            return "parent"
        return Address.of(target).member or target
