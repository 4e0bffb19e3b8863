"""What happens around each model request of a turn, in whichever framework it is made."""

from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import replace

from settlement import AgentStatus, Call, Invocation
from settlement.integrations.blocking import resolved
from settlement.integrations.tools import Reply, wording
from settlement.integrations.tools.session import ToolSession
from settlement.team.addresses import Address
from settlement.team.approvals import Decision
from settlement.team.deltas import Draft
from settlement.team.errors import LimitReached
from settlement.team.messages import Brief, look
from settlement.team.records import TRANSCRIPT, Phase, Settings
from settlement.team.tools import TeamTools

_LAST_WAKE = (
    "You have reached the limit of turns with no word from the user, and can start no more "
    "tasks. Say where the work stands, and ask whether to go on."
)
_BUDGET_SPENT = "The token budget is spent. Call no more tools, and give your final answer now."


class Restart(Exception):
    """The run is not to go on: its task has ended, or a message brought another context or lead."""


class TeamSession(TeamTools):
    """One turn of a team's agent, as its framework's driver sees it.

    A driver lets its adapter call `late`, stores what that brings, and calls `before_request`
    and `after_response` around each model request.

    Attributes:
        draft: Takes the text for the conversation's readers.
        decision: The answer to the approval that the last turn ended with.
        was_stopped: Whether tool calls that the transcript leaves open are not to be run.
        is_first_run: True if this is a subagent that has certainly stored nothing yet.
        has_stored_brief: Whether a look has shown that its brief is in its transcript.
        has_asked: Whether it has got as far as a model request.
        stores_at_once: Whether the adapter calls `store` right after each response and look,
            so that the record can wait for that commit. Then call `save_record` after the run.
        streams: Whether to pass the reply's text to `emit` as it comes.
        responses: How many the model has given in this turn.
    """

    draft: Draft
    decision: Decision | None = None
    was_stopped = is_first_run = has_stored_brief = has_asked = stores_at_once = streams = False
    responses = 0

    first_look: tuple[AgentStatus, list[Invocation]] | None = None
    """The status and the unread messages that the turn has just read."""

    _arrivals: deque[Reply] | None = None
    _is_outdated = _is_record_unsaved = False
    _last_request: int | None = None
    """Once the budget is spent, how many responses the turn had when the model was told so."""

    async def late(self, unstored: Iterable[str]) -> Reply | None:
        self._arrivals = self._arrivals or deque(await self._gather(set(unstored)))
        if not self._arrivals:
            return None
        return replace(self._arrivals.popleft(), more=bool(self._arrivals))

    async def before_request(self) -> None:
        """Call this once the last step is stored. It raises if no request is to be made."""
        self.has_asked = True
        await self.save_record()
        if self.responses:
            self.record.note_progress()
        if self._is_outdated:
            raise Restart
        if self._last_request is not None and self.responses > self._last_request:
            budget = self.roster.limits.max_tokens
            raise LimitReached(f"the conversation's budget of {budget} tokens is spent")
        if self.responses >= self.roster.limits.max_steps:
            raise LimitReached(f"the model made {self.responses} requests without ending its turn")
        if self.record.phase in (Phase.AWAITS_APPROVAL, Phase.STOPPED):
            self.record.phase = Phase.WORKING
            await self.record.save(self.agent)
        await self.slot.claim()

    async def after_response(self, input_tokens: int, output_tokens: int) -> None:
        self.responses += 1
        self.record.requests += 1
        self.record.input_tokens += input_tokens
        self.record.output_tokens += output_tokens
        await self._note_record_changed()

    async def save_record(self) -> None:
        """Store the record, if it has changes that no step has stored."""
        if self._is_record_unsaved:
            await self.record.save(self.agent)
            self._is_record_unsaved = False

    async def write_with_own_entries(self, write: Callable[..., bool | Awaitable[bool]]) -> bool:
        if not self._is_record_unsaved:
            return await resolved(write())
        is_written = await resolved(write(also={TRANSCRIPT: self.record.entry()}))
        self._is_record_unsaved = not is_written
        return is_written

    async def _note_record_changed(self) -> None:
        if self.stores_at_once:
            self._is_record_unsaved = True
        else:
            await self.record.save(self.agent)

    def emit(self, text: str) -> None:
        if text:
            self.draft.add(text)

    async def has_call_to_show(self) -> bool:
        return bool((await self.agent.status()).calls)

    async def finish(self, output: object) -> None:
        """The turn concludes the run, not the adapter."""

    async def pause(self) -> None:
        """Likewise."""

    async def _gather(self, held: set[str]) -> list[Reply]:
        """Results, then questions, then messages, so that the user has the last word."""
        (status, messages), self.first_look = self.first_look or await look(self.agent), None
        if self.brief and not (status.answering or (status.calls and not self.responses)):
            self._is_outdated = True
        self.has_stored_brief |= bool(self.brief and status.answering and not status.calls)
        calls = await self.agent.calls() if status.calls and not self._has_brief(status) else []
        others = []
        if status.queued > len(messages) and (results := await ToolSession.late(self, held)):
            others.append(results)
        others += [await self._question(c) for c in calls if self._is_question(c, held)]
        prompts = [
            Reply(message.input, (message.result_id,), is_prompt=True)
            for message in messages
            if message.result_id and message.result_id not in held
        ]
        if (brief := self.brief) and not brief.accepted and brief.id not in held:
            text = wording.printable(wording.flat(Brief.read(brief.input).input))
            prompts.insert(0, Reply(text, (brief.id,), is_prompt=True))
            self.brief = replace(brief, accepted=True)
        has_news = bool(others or prompts)
        if has_news:
            await self._note_news(has_prompt=bool(prompts))
        # A notice by itself must not make a model that has finished speak again.
        notices = await self._notices(is_wake=bool(others)) if has_news or self.responses else []
        return [*others, *notices, *prompts]

    def _has_brief(self, status: AgentStatus) -> bool:
        """Whether the one new call is the brief, which was read when the turn began."""
        return status.calls == 1 and self.brief is not None and not self.brief.accepted

    def _is_question(self, call: Call, held: set[str]) -> bool:
        is_from_above = self.address.is_below(Address.of(call.caller))
        return not (call.accepted or call.id in held or is_from_above)

    async def _question(self, call: Call) -> Reply:
        asker = Address.of(call.caller)
        if not asker.is_below(self.address):
            return Reply(wording.call(call, self._room()), (call.id,))
        task = await self.roster.ledger.get((await self.roster.ledger.get(call.id)).parent or "")
        text = wording.clipped(wording.flat(call.input), self._room())
        return Reply(wording.question(task.id, asker.member, text), (call.id,))

    async def _note_news(self, *, has_prompt: bool) -> None:
        """No later than anything is admitted, store that the model will owe an answer to it."""
        record, before = self.record, replace(self.record)
        self.empty_waits = 0
        if self.brief:  # Its unanswered call says so.
            if record.phase in (Phase.AWAITS_APPROVAL, Phase.STOPPED):
                record.phase = Phase.WORKING
        else:
            if has_prompt:
                settings = await Settings.load(self.agent)
                self._is_outdated = settings != (self.member.name, self.context)
            record.wakes = 0 if has_prompt else record.wakes + (record.phase == Phase.REPLIED)
            record.phase = Phase.WORKING
        if record != before:
            await self._note_record_changed()

    async def _notices(self, *, is_wake: bool) -> list[Reply]:
        if self._last_request is None and await self.is_over_budget():
            self._last_request = self.responses
            return [Reply(_BUDGET_SPENT)]
        return [Reply(_LAST_WAKE)] if is_wake and self.is_last_wake and not self.responses else []
