"""The tools of one agent, and a run of its loop, in blocking and in asyncio form."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import AsyncExitStack
from types import TracebackType
from typing import Any, Self, cast

from settlement import AsyncLedger, AsyncTurn, Ledger, Settlement, Turn
from settlement.integrations.blocking import drive
from settlement.integrations.tools.catalog import Policy
from settlement.integrations.tools.runs import RunSession
from settlement.integrations.tools.session import Reply, ToolSession, admit

Given = str | Mapping[str, object] | None


class BoundTools:
    """The tools of one agent for one run of its loop. Calls may run in parallel."""

    def __init__(self, session: ToolSession) -> None:
        self._session = session

    def call(self, name: str, arguments: Given, *, key: str) -> Reply:
        """Carry out a tool call. A model's mistake is a reply with `is_error`, not an exception.

        Args:
            name: The tool's name.
            arguments: As the model gave them: a dict, or JSON text.
            key: `f"{assistant_message_id}:{tool_call_id}"`, since models reuse call ids.

        Returns:
            The text for the model, and the receipts to admit with it.

        Raises:
            KeyConflict: If `key` has already started other work.
        """
        return drive(self._session.call(name, arguments, key))

    def late(self, *, unstored: Iterable[str] = ()) -> Reply | None:
        """The results that nobody waited for. Call it before a model request, when no tool runs.

        Earlier replies that were not admitted count as dropped, and their results are offered
        again.

        Args:
            unstored: The receipts of replies that are yet to be stored, and so are not dropped.

        Returns:
            A message for the model, or None if nothing has come.
        """
        return drive(self._session.late(unstored))

    def admit(
        self, receipts: Iterable[str], *, message_id: str, conn: object, exist_ok: bool = False
    ) -> list[Settlement]:
        """Settle a reply's receipts in the transaction that stores its text.

        Args:
            receipts: Those of a `Reply`.
            message_id: The id of the message that holds the reply's text.
            conn: The connection whose transaction stores that message.
            exist_ok: Allow receipts that are all in this same message already.

        Returns:
            Where each result ended up.

        Raises:
            AlreadySettled: If another run stored one first. Roll back, and reload.
        """
        return drive(admit(self._session.agent, receipts, message_id, conn, exist_ok))

    def withhold(self, receipts: Iterable[str]) -> None:
        """Settle as `withheld` the results of a reply that a guardrail kept from the model.

        Args:
            receipts: Those of the reply.
        """
        drive(self._session.withhold(receipts))

    def unanswered(self, keys: Sequence[str]) -> list[str]:
        """An answer for each stored call that will not be run again.

        Args:
            keys: Those that the calls were given, or would have been.

        Returns:
            A text for each. A `task_start` that got as far as its task gets the task's id.
        """
        return drive(self._session.unanswered(keys))

    def digest(self) -> str:
        """Sum up the outstanding tasks, for a compacted prompt.

        Returns:
            A few lines; empty if there are none.
        """
        return drive(self._session.digest())


class AsyncBoundTools:
    """`BoundTools` for an `AsyncAgent`."""

    def __init__(self, session: ToolSession) -> None:
        self._session = session

    async def call(self, name: str, arguments: Given, *, key: str) -> Reply:
        return await self._session.call(name, arguments, key)

    async def late(self, *, unstored: Iterable[str] = ()) -> Reply | None:
        return await self._session.late(unstored)

    async def admit(
        self, receipts: Iterable[str], *, message_id: str, conn: object, exist_ok: bool = False
    ) -> list[Settlement]:
        return await admit(self._session.agent, receipts, message_id, conn, exist_ok)

    async def withhold(self, receipts: Iterable[str]) -> None:
        await self._session.withhold(receipts)

    async def unanswered(self, keys: Sequence[str]) -> list[str]:
        return await self._session.unanswered(keys)

    async def digest(self) -> str:
        return await self._session.digest()


class _RunBlock:
    """What the two forms of a run's block have in common."""

    def __init__(
        self, policy: Policy, ledger: Ledger | AsyncLedger, agent: str, prompted: bool
    ) -> None:
        self._terms = policy, ledger, agent, prompted

    async def _begin(self) -> None:
        async with AsyncExitStack() as stack:
            self._run = await RunSession.begin(stack, *self._terms)
            self._session: ToolSession = self._run
            self._stack = stack.pop_all()


class Run(_RunBlock, BoundTools):
    """One run of an agent's loop. Its block takes the agent's turn, or joins the caller's.

    It waits while another run has the turn. If the block raises, or its process dies, the agent
    is due again. Here `late` also brings calls from other agents, one for each run.
    """

    def __enter__(self) -> Self:
        drive(self._begin())
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        at: TracebackType | None,
    ) -> None:
        drive(self._stack.__aexit__(kind, error, at))

    @property
    def turn(self) -> Turn:
        """The turn that the run holds."""
        return cast("Turn", self._run.agent)

    def messages(self) -> list[Any]:
        """Read what `store` has stored in this run and all earlier ones.

        Returns:
            The messages, oldest first.
        """
        return [entry.value for entry in self.turn.transcript().read()]

    def store(self, message: object, receipts: Iterable[str] = ()) -> str:
        """Append a message to the agent's transcript and settle its receipts, in one commit.

        Args:
            message: Any value that the ledger can store.
            receipts: Those of the reply whose text the message holds.

        Returns:
            The message's id, which is its key in `turn.transcript()`.
        """
        return drive(self._run.store(message, receipts))

    def finish(self, output: object) -> None:
        """Send the model's final reply to the agents whose calls are in the transcript.

        A call stays open while a task that was started for it is outstanding. That task's
        result makes the agent due, and the reply of that later run is the answer.

        Args:
            output: The reply. If the ledger cannot store it, those calls are `failed`.
        """
        drive(self._run.finish(output))

    def pause(self) -> None:
        """End the run to wait for a human. Results do not wake the agent until its next run."""
        drive(self._run.pause())


class AsyncRun(_RunBlock, AsyncBoundTools):
    """`Run` for an `AsyncLedger`."""

    async def __aenter__(self) -> Self:
        await self._begin()
        return self

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        at: TracebackType | None,
    ) -> None:
        await self._stack.__aexit__(kind, error, at)

    @property
    def turn(self) -> AsyncTurn:
        return cast("AsyncTurn", self._run.agent)

    async def messages(self) -> list[Any]:
        return [entry.value for entry in await self.turn.transcript().read()]

    async def store(self, message: object, receipts: Iterable[str] = ()) -> str:
        return await self._run.store(message, receipts)

    async def finish(self, output: object) -> None:
        await self._run.finish(output)

    async def pause(self) -> None:
        await self._run.pause()
