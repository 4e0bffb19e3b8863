"""A command and two subagents run in the background, and all end in the same inbox."""

import asyncio
import sys
from contextlib import chdir
from tempfile import TemporaryDirectory

from settlement import AsyncAttempt, AsyncLedger, Worker, start_command_async


async def summarise(text: str, attempt: AsyncAttempt) -> str:
    await attempt.progress("reading")
    return text.partition(".")[0]


async def ponder(question: str, attempt: AsyncAttempt) -> None:
    await asyncio.sleep(3600)  # Cancelling the invocation cancels this coroutine.


async def main() -> None:
    functions = {"summariser": summarise, "philosopher": ponder}
    async with AsyncLedger("agents.db") as ledger, Worker(ledger, functions):
        chat = ledger.agent("chat")
        argv = [sys.executable, "-c", "print('12 passed')"]
        tests = await start_command_async(chat, "m1:call_1", argv, deadline=600)
        summary = await chat.open("m1:call_2", target="summariser", input="Tides turn. Twice.")
        musing = await chat.open("m1:call_3", target="philosopher", input="Why?")

        await chat.wait([tests, summary], mode="all")
        await chat.cancel(musing)

        results = await chat.inbox()
        async with ledger.transaction() as conn:
            await chat.admit(results, message_id="m2", conn=conn)
            await conn.execute("CREATE TABLE messages (id TEXT, text TEXT)")
            await conn.execute("INSERT INTO messages VALUES ('m2', ?)", [repr(results)])

        for result in results:
            print(result.key, result.outcome, result.value)
        assert {result.key: (result.outcome, result.value) for result in results} == {
            "m1:call_1": ("succeeded", {"exit_code": 0, "output": "12 passed\n"}),
            "m1:call_2": ("succeeded", "Tides turn"),
            "m1:call_3": ("cancelled", None),
        }
        # A replay of the turn finds the command, and does not run it again.
        assert (await start_command_async(chat, "m1:call_1", argv)).state == "settled"


if __name__ == "__main__":
    with TemporaryDirectory() as directory, chdir(directory):
        asyncio.run(main())
