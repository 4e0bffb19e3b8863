"""An agent for a team's tests, whose model is a function."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from settlement.integrations.blocking import resolved
from settlement.team import AgentRun
from settlement.testing.stage import ModelReply, ToolCall


@dataclass(frozen=True, slots=True)
class Message:
    """One message of a scripted agent's transcript.

    Attributes:
        role: `user` also for results that nobody waited for, and for questions.
        text: Its words.
        calls: The tool calls of an assistant's message.
        answers: For a tool's message, the id of its call.
    """

    role: Literal["user", "assistant", "tool"]
    text: str
    calls: Sequence[ToolCall] = ()
    answers: str | None = None

    @classmethod
    def of(cls, stored: dict[str, Any]) -> Message:
        """The message that an entry of the agent's default transcript holds."""
        return replace(cls(**stored), calls=[ToolCall(**call) for call in stored["calls"]])


class ScriptedAgent:
    """A `settlement.team.Loop` that needs no framework, key or network.

    Args:
        model: Takes the transcript and the run, and gives the next reply or its text. It may be
            async. Let it depend on the transcript alone, as a run may go on in another process.
    """

    def __init__(
        self,
        model: Callable[
            [Sequence[Message], AgentRun], ModelReply | str | Awaitable[ModelReply | str]
        ],
    ) -> None:
        self._model = model

    async def run(self, run: AgentRun) -> str:
        """Go on from the stored messages to the model's next final reply.

        Args:
            run: The team's run of this agent.

        Returns:
            The reply's text.
        """
        messages = [Message.of(stored) for stored in await run.messages()]

        async def store(message: Message, receipts: Sequence[str] = ()) -> None:
            await run.store(message, receipts)
            messages.append(message)

        is_abandoned = run.was_stopped
        while True:
            for key, call in _open_calls(messages).items():
                if is_abandoned:
                    await store(Message("tool", (await run.unanswered([key]))[0], answers=call.id))
                else:
                    reply = await run.call(call.name, call.arguments, key=key)
                    await store(Message("tool", reply.text, answers=call.id), reply.receipts)
            is_abandoned = False
            for arrival in await run.arrivals():
                await store(Message("user", arrival.text), arrival.receipts)
            if messages[-1].role != "assistant":
                said: Any = await resolved(self._model(messages, run))
                said = ModelReply(text=said) if isinstance(said, str) else said
                await run.count(sum(len(m.text) for m in messages) // 4, len(said.text) // 4 + 1)
                await store(Message("assistant", said.text, said.calls))
            if not messages[-1].calls:
                return messages[-1].text


def _open_calls(messages: Sequence[Message]) -> dict[str, ToolCall]:
    """The last step's calls that have no answer, by keys that are the same in every run."""
    for place in reversed(range(len(messages))):
        if messages[place].role == "assistant":
            calls = list(enumerate(messages[place].calls))
            return {f"{place}:{n}": call for n, call in calls[len(messages) - place - 1 :]}
    return {}
