"""Messages to an agent. Each is an invocation that has ended at once, so it is admitted once."""

from typing import NamedTuple

from settlement import AgentStatus, AsyncAgent, AsyncLedger, Invocation, State

MESSAGE = "message"
"""The kind of such an invocation. Its input is the text."""


class Brief(NamedTuple):
    """The input of a subagent's or a function's task. No model is shown the context."""

    input: object
    context: object

    def stored(self) -> dict[str, object]:
        return {"team_input": self.input, "team_context": self.context}

    @classmethod
    def read(cls, stored: object) -> Brief:
        match stored:
            case {"team_input": input, "team_context": context}:
                return cls(input, context)
        return cls(stored, None)


async def deliver(
    ledger: AsyncLedger,
    agent: AsyncAgent,
    key: str,
    text: str,
    conn: object,
    parent: str | None = None,
) -> Invocation:
    """Queue a message within a transaction. The same key again changes nothing."""
    message = await agent.open(
        f"{MESSAGE}:{key}", kind=MESSAGE, input=text, parent=parent, conn=conn
    )
    if message.created:
        await ledger.publish(message.id, conn=conn)
    return message


async def unread(agent: AsyncAgent) -> list[Invocation]:
    """The messages that are not yet in the agent's transcript, oldest first."""
    return [task for task in await agent.tasks(state=State.QUEUED) if task.kind == MESSAGE]


async def look(agent: AsyncAgent) -> tuple[AgentStatus, list[Invocation]]:
    """The agent's status, and its unread messages."""
    status = await agent.status()
    return status, await unread(agent) if status.queued else []
