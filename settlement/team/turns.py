"""One turn of a team's agent: whether its model has anything to do, and how the run ends."""

import asyncio
import logging

from settlement import (
    AgentBusy,
    AgentStatus,
    AsyncTurn,
    Call,
    Fenced,
    InvalidArgument,
    LedgerClosed,
    Reason,
    Unavailable,
)
from settlement.integrations.blocking import resolved
from settlement.integrations.tools.runs import hosted
from settlement.team import approvals, crashes
from settlement.team.addresses import Address
from settlement.team.approvals import Approval
from settlement.team.deltas import Draft
from settlement.team.errors import (
    LimitReached,
    backoff,
    describe,
    is_outage,
    retry_delay,
    status_of,
)
from settlement.team.members import Roster
from settlement.team.messages import Brief, look, unread
from settlement.team.records import OUTAGE_PAUSE, Phase, Record, Settings, atomically, lock, until
from settlement.team.session import Restart, TeamSession
from settlement.team.slots import Slot

_NOBODY_TO_ASK = "Nobody can answer just now. Decide for yourself, and say what you assumed."
_IGNORED_INPUT = (
    "this agent did not store the message that it was run for. Build a graph with "
    "middleware=[BackgroundTasks().middleware] or the node late_results; in a loop of your own, "
    "store each of run.arrivals() with its receipts"
)

log = logging.getLogger("settlement")


class TeamTurn:
    """What one turn does, from reading where its agent stands to storing how it ended."""

    def __init__(self, roster: Roster, address: Address, slot: Slot, turn: AsyncTurn) -> None:
        self._roster, self._ledger = roster, roster.ledger
        self._address, self._slot, self._turn = address, slot, turn
        self._brief: Call | None = None
        self._session: TeamSession | None = None
        self._is_answering = self._has_failed = False

    async def until_called_off(self) -> None:
        """Return once `stop` has replaced the turn, or a subagent's task has ended without it."""

        async def is_called_off(status: AgentStatus) -> bool:
            if status.turn != self._turn.id:
                return True
            if status.answering or self._is_answering:
                return False
            # Until the brief is stored, the one new call is most likely that, and not a follow-up.
            is_starting = status.calls and not (self._session and self._session.has_asked)
            return not is_starting and await self._has_lost_brief()

        await until(self._turn, is_called_off)

    async def _has_lost_brief(self) -> bool:
        if not (brief := self._brief):
            return False
        is_open = any(call.id == brief.id for call in await self._turn.calls())
        return not (is_open or self._is_answering)

    async def run(self) -> None:
        """Take the turn's steps. If the ledger fails, leave them to a later turn, however often."""
        try:
            await self._run()
        except Exception as error:
            if self._has_failed or not is_outage(error):
                raise
            log.warning("%r will go on when the ledger answers: %s", self._turn.name, error)
            await self._sit_out()

    async def _sit_out(self) -> None:
        while True:
            try:
                # Afresh, since the last writes of the record in memory may not have committed.
                record = await Record.load(self._turn)
                record.outages += 1
                await record.save(self._turn)
                return await self._turn.hand_over(delay=backoff(record.outages - 1))
            except Unavailable:
                await asyncio.sleep(OUTAGE_PAUSE)

    async def _run(self) -> None:
        turn = self._turn
        if self._address.depth:
            self._brief = await self._find_brief()
            if not self._brief:
                return None
        self._status, self._messages = status, messages = await look(turn)
        self._record = record = await Record.load(turn) if status.turns > 1 else Record(turn.name)
        if self._brief and record.call != self._brief.id:
            await self._begin_task(self._brief)
        self._unread = [] if self._brief else messages
        try:
            await self._count_crashes()
            if not self._roster.suspects.has_room_for(record):
                return await turn.hand_over(delay=backoff(1))
            with self._roster.suspects.running(record):
                if record.is_suspect:
                    record.is_on_trial = True
                    await record.save(turn)
                if await self._has_work():
                    await self._work()
        except Fenced, LedgerClosed:
            raise
        except Restart:
            await turn.hand_over()
        except Exception as error:
            if is_outage(error):
                raise
            await self._retry_or_fail(error)

    async def _find_brief(self) -> Call | None:
        """The call from the parent. With none, what is left of an ended task is dropped."""
        left = [] if self._turn.reason is Reason.CALL else await self._turn.inbox()
        calls = await self._turn.calls()
        for call in calls:
            if self._address.is_below(Address.of(call.caller)):
                return call
        for call in calls:
            await self._turn.answer(call, outcome="rejected", error="this subagent has ended")
        if left:
            await self._turn.dismiss(left)
        return None

    async def _begin_task(self, brief: Call) -> None:
        """A follow-up may find the last run cut short, with tool calls that are not to be run."""
        record = self._record
        record.call = brief.id
        record.note_progress()
        has_run_before = self._status.turns > 1 and not brief.accepted
        if has_run_before and record.phase != Phase.AWAITS_APPROVAL:
            record.phase = Phase.STOPPED
            await record.save(self._turn)

    async def _count_crashes(self) -> None:
        record, is_retry = self._record, self._turn.reason is Reason.RETRY
        strikes = self._status.strikes if is_retry else 0
        if record.phase != Phase.FAILED and (strikes or record.is_suspect):
            await crashes.count(self._turn, record, strikes)
            if record.crashes >= crashes.MAX_CRASHES:
                raise LimitReached(f"its process died {record.crashes} times at the same step")

    async def _has_work(self) -> bool:
        record, status, turn = self._record, self._status, self._turn
        if self._brief or record.phase in (Phase.WORKING, Phase.AWAITS_APPROVAL):
            return True
        if not self._unread and record.wakes >= self._roster.limits.max_wakes and status.running:
            for call in await turn.calls():
                await turn.answer(call, _NOBODY_TO_ASK)
            await atomically(self._ledger, self._wait_for_all)
            return False
        if turn.parked:
            await turn.unpark()
        return bool(status.queued or status.calls)

    async def _work(self) -> None:
        record, brief, decision = self._record, self._brief, None
        if record.phase == Phase.AWAITS_APPROVAL:
            overtaken = bool(self._unread or (brief and not brief.accepted))
            decision = await approvals.decision_for(self._ledger, record, overtaken=overtaken)
            if not decision:
                return await atomically(self._ledger, lambda _: self._await_approval(record))
        if brief:
            name, context = self._address.member, Brief.read(brief.input).context
        else:
            name, context = await Settings.load(self._turn)
        self._member = self._roster.agents[name or ""]
        is_between_runs = record.phase not in (Phase.WORKING, Phase.AWAITS_APPROVAL)
        self._is_fresh = is_between_runs and not (brief and brief.accepted)
        async with self._roster.deltas.drafting(self._turn, brief.id if brief else None) as draft:
            output = await self._run_agent(context, decision, draft)
        if isinstance(output, Approval):

            async def ask(conn: object) -> None:
                facts = {"value": list(output.requests), "state": output.state, "call": record.call}
                await self._await_approval(
                    await record.end(self._turn, Phase.AWAITS_APPROVAL, **facts)
                )

            return await atomically(self._ledger, ask)
        return await self._conclude(output)

    async def _run_agent(
        self, context: object, decision: approvals.Decision | None, draft: Draft
    ) -> object:
        """The agent's text is streamed if someone reads it, unless its model cannot."""
        roster, member, record = self._roster, self._member, self._record
        deps = await resolved(member.deps(context)) if member.deps else context

        def begin(*, streams: bool) -> TeamSession:
            session = self._session = TeamSession(
                roster, member, self._turn, record, self._slot, self._brief, context
            )
            session.decision, session.streams, session.draft = decision, streams, draft
            session.was_stopped = record.phase in (Phase.STOPPED, Phase.FAILED)
            hosted.set(session)
            return session

        session = begin(streams=draft.is_read and member.can_stream is not False)
        if self._is_fresh:  # No tool will run before the first look.
            session.first_look = self._status, self._messages
            session.is_first_run = bool(self._brief) and self._status.turns == 1
        try:
            return await member.driver.run(session, deps)
        except Fenced, Restart, LimitReached:
            raise
        except Exception as error:
            is_unproven = session.streams and not (member.can_stream or session.responses)
            if (
                not is_unproven
                or is_outage(error)
                or status_of(error)
                or retry_delay(error, 0) is not None
            ):
                raise
        finally:
            member.can_stream = True if session.streams and session.responses else member.can_stream
        output = await member.driver.run(begin(streams=False), deps)
        member.can_stream = False
        return output

    async def _conclude(self, output: object) -> None:
        turn, record = self._turn, self._record
        if self._session and self._session.has_stored_brief and await self._answer_if_idle(output):
            return
        status = await turn.status()
        if self._is_fresh and await self._has_ignored_input(status):
            raise InvalidArgument(_IGNORED_INPUT)
        if status.running or not self._brief:
            for call in await turn.calls():
                is_question = Address.of(call.caller).is_below(self._address)
                if call.accepted and (is_question or not (self._brief or status.running)):
                    await turn.answer(call, output)
        if not self._brief:
            await record.end(turn, Phase.REPLIED, value=output, member=self._member.name)
            if status.running and record.wakes + 1 >= self._roster.limits.max_wakes:
                await atomically(self._ledger, self._wait_for_all)
        elif not (status.running or status.queued):
            await self._answer_if_idle(output)
        elif record.note_progress():
            await record.save(turn)

    async def _answer_if_idle(self, output: object) -> bool:
        """End a subagent's task, unless one of its own or a message will make it due again."""
        assert self._brief
        self._is_answering = True
        try:
            await self._turn.answer(self._brief, output, if_idle=True)
        except AgentBusy:
            self._is_answering = False
        return self._is_answering

    async def _has_ignored_input(self, status: AgentStatus) -> bool:
        if self._brief and status.calls:
            return self._brief in await self._turn.calls()
        return bool(self._unread and status.queued) and self._unread[0] in await unread(self._turn)

    async def _wait_for_all(self, conn: object) -> None:
        """Save a lead's last wake for when it has every result. `send` wakes it sooner."""
        await self._turn.park(mode="all")
        if await unread(self._turn):
            await self._turn.unpark()

    async def _await_approval(self, record: Record) -> None:
        turn = self._turn
        await lock(turn)
        is_decided = await approvals.decision_for(self._ledger, record, overtaken=False)
        is_overtaken = await self._has_lost_brief() if self._brief else await unread(turn)
        if not (is_decided or is_overtaken):
            await turn.pause()

    async def _retry_or_fail(self, error: Exception) -> None:
        turn, record, cause = self._turn, self._record, describe(error)
        delay = retry_delay(error, record.failures)
        if delay is not None and record.failures < self._roster.limits.max_retries:
            log.info("%r failed with %s; trying again in %.1f s", turn.name, cause.type, delay)
            record.failures += 1
            await record.save(turn)
            return await turn.hand_over(delay=delay)
        if self._brief:
            log.warning("subagent %r failed with %s", turn.name, cause.type)
            self._is_answering = True
            await turn.answer(self._brief, outcome="failed", error=cause)
            return None

        async def fail(conn: object) -> None:
            await record.end(turn, Phase.FAILED, error=cause)
            seen = {message.id for message in self._unread}
            if all(message.id in seen for message in await unread(turn)):
                await turn.pause()

        await atomically(self._ledger, fail)
        self._has_failed = True
        raise error  # As the turn's error, it is what `why` and `status` tell.
