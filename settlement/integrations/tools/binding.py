"""The tools of one agent, in blocking and in asyncio form."""

from collections.abc import Iterable, Mapping

from settlement import Settlement
from settlement.concurrency.runtime import drive
from settlement.integrations.tools.desk import Desk, Reply, admit

Given = str | Mapping[str, object] | None


class BoundTools:
    """The tools of one agent for one run of its loop. Calls may run in parallel."""

    def __init__(self, desk: Desk) -> None:
        self._desk = desk

    def call(self, name: str, arguments: Given, *, key: str) -> Reply:
        """Carry out a tool call. A model's mistake is a reply with `is_error`, not an exception.

        Args:
            name: The tool's name.
            arguments: As the model gave them: a dict, or JSON text.
            key: `f"{assistant_message_id}:{tool_call_id}"`, since models reuse call ids.
        """
        return drive(self._desk.call(name, arguments, key))

    def late(self, *, unstored: Iterable[str] = ()) -> Reply | None:
        """The results that nobody waited for. Call it before a model request, when no tool runs.

        Earlier replies that were not admitted count as dropped, and their results are offered
        again, except for the receipts in `unstored`.
        """
        return drive(self._desk.late(unstored))

    def admit(
        self, receipts: Iterable[str], *, message_id: str, conn: object, exist_ok: bool = False
    ) -> list[Settlement]:
        """Settle a reply's receipts in the transaction that stores its text."""
        return drive(admit(self._desk.agent, receipts, message_id, conn, exist_ok))

    def digest(self) -> str:
        """The outstanding tasks in a few lines, for a compacted prompt; empty if there are none."""
        return drive(self._desk.digest())


class AsyncBoundTools:
    """`BoundTools` for an `AsyncAgent`."""

    def __init__(self, desk: Desk) -> None:
        self._desk = desk

    async def call(self, name: str, arguments: Given, *, key: str) -> Reply:
        return await self._desk.call(name, arguments, key)

    async def late(self, *, unstored: Iterable[str] = ()) -> Reply | None:
        return await self._desk.late(unstored)

    async def admit(
        self, receipts: Iterable[str], *, message_id: str, conn: object, exist_ok: bool = False
    ) -> list[Settlement]:
        return await admit(self._desk.agent, receipts, message_id, conn, exist_ok)

    async def digest(self) -> str:
        return await self._desk.digest()
