"""Start several tasks at once, and deliver their results as they end. One of them fails."""

import asyncio

from settlement import AsyncLedger, Invocation

MOONS = {"Earth": 1, "Mars": 2, "Venus": 0}


async def count_moons(ledger: AsyncLedger, task: Invocation) -> None:
    await asyncio.sleep(0.05 * len(task.input))
    if task.input in MOONS:
        await ledger.publish(task.id, MOONS[task.input])
    else:
        await ledger.publish(task.id, outcome="failed", error="no such planet")


async def main() -> None:
    async with AsyncLedger("fan_out.db") as ledger, asyncio.TaskGroup() as producers:
        async with ledger.transaction() as conn:
            await conn.execute("CREATE TABLE IF NOT EXISTS messages (id TEXT, body TEXT)")

        chat = ledger.agent("chat-42")
        inputs = {f"m1:call_{n}": planet for n, planet in enumerate([*MOONS, "Vulcan"])}
        for task in await chat.open_many(inputs, target="astronomer"):
            producers.create_task(count_moons(ledger, task))

        # With no tasks named, a wait covers all that are unsettled, and ends at the first result.
        while results := (await chat.wait(timeout=None)).results:
            async with ledger.transaction() as conn:
                for result in results:
                    message_id = f"reply:{result.key}"
                    body = f"{inputs[result.key]}: {result.error or result.value}"
                    await chat.admit(result, message_id=message_id, conn=conn)
                    await conn.execute("INSERT INTO messages VALUES (?, ?)", (message_id, body))

        async with ledger.transaction() as conn:
            stored = await conn.execute_fetchall("SELECT body FROM messages ORDER BY id")
        transcript = [body for (body,) in stored]
        print(*transcript, sep="\n")
        assert transcript == ["Earth: 1", "Mars: 2", "Venus: 0", "Vulcan: Error: no such planet"]


asyncio.run(main())
