"""The protocol by which any agent loop joins a team."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol, runtime_checkable

from settlement.integrations.tools import Reply, TaskTools
from settlement.team.approvals import Decision
from settlement.team.session import TeamSession


class AgentRun:
    """One run of a `Loop`, within a turn that the team holds.

    Attributes:
        conversation: The conversation that the agent works for.
        deps: The context that was given to `send`, or what the agent's factory made of it.
        tools: To offer the model: `for_openai()`, `for_anthropic()` and `specs` describe them.
        decision: The answer to the `Approval` that the last run returned, if it returned one.
        was_stopped: Whether the last run was stopped or failed. Tool calls that it left open
            are then to be answered with `unanswered`, and not to be run.
    """

    def __init__(self, session: TeamSession, deps: Any) -> None:
        self._session = session
        self.conversation, self.deps = session.address.conversation, deps
        self.tools: TaskTools = session.toolset
        self.decision: Decision | None = session.decision
        self.was_stopped = session.was_stopped

    async def messages(self) -> list[Any]:
        """Read what `store` has stored in this run and all earlier ones.

        Returns:
            The messages, oldest first.
        """
        return [entry.value for entry in await self._session.agent.transcript().read()]

    async def store(self, message: object, receipts: Iterable[str] = ()) -> str:
        """Append a message and settle its receipts, in one commit.

        Args:
            message: Any value that can be stored.
            receipts: Those of the replies that the message holds.

        Returns:
            The message's id.
        """
        return await self._session.store(message, receipts)

    async def arrivals(self) -> list[Reply]:
        """The messages, results and questions that have come. Store each as a user's message.

        Call it before each model request, once every tool call has its answer stored. Let what
        it raises pass: the token budget is spent, or the run is to begin again with new deps.

        Returns:
            A reply for each, with its text and its receipts.
        """
        replies = await self._session.all_late(())
        await self._session.before_request()
        return replies

    async def call(
        self, name: str, arguments: str | Mapping[str, object] | None, *, key: str
    ) -> Reply:
        """Carry out a call of one of `tools`. A model's mistake is a reply with `is_error`.

        Args:
            name: The tool's name.
            arguments: As the model gave them: a dict, or JSON text.
            key: Unique to this call, and the same if the call is made again after a crash.

        Returns:
            The text for the model, and the receipts to store with it.
        """
        return await self._session.call(name, arguments, key)

    async def unanswered(self, keys: Sequence[str]) -> list[str]:
        """Answer stored calls that will not be run.

        Args:
            keys: The key that each call would be given.

        Returns:
            The text of an answer for each.
        """
        return await self._session.unanswered(keys)

    async def count(self, input_tokens: int = 0, output_tokens: int = 0) -> None:
        """Record one model response, for `Team.usage` and the token budget.

        Args:
            input_tokens: The tokens of the request.
            output_tokens: The tokens of the response.
        """
        await self._session.after_response(input_tokens, output_tokens)

    def emit(self, text: str) -> None:
        """Pass on a piece of the reply as it is generated.

        Args:
            text: The piece.
        """
        self._session.emit(text)


@runtime_checkable
class Loop(Protocol):
    """An agent loop of your own."""

    async def run(self, run: AgentRun, /) -> object:
        """Go on from the stored messages, and return the model's final output or an `Approval`.

        A run may begin at any step that was stored. If the model has given its final output and
        nothing has arrived, return that output again.

        Args:
            run: The stored messages, the tools and what arrives.

        Returns:
            The output, or an `Approval` to pause.
        """


class LoopDriver:
    """Runs a `Loop`."""

    def __init__(self, loop: Loop) -> None:
        self._loop = loop

    async def output_type(self, agent: str) -> None:
        """Only `Team.add` can say."""

    async def run(self, session: TeamSession, deps: object) -> object:
        session.streams = False  # Whether it streams is the loop's own affair.
        return await self._loop.run(AgentRun(session, deps))
