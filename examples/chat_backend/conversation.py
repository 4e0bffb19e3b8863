"""The messages table, and one turn of a chat."""

from uuid import uuid4

from sqlalchemy import JSON, UniqueConstraint, select, update
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

MAX_REQUESTS = 25


class Base(DeclarativeBase):
    pass


class Message(Base):
    """A user's message gets its position from a turn, so it cannot split a tool exchange."""

    __tablename__ = "chat_messages"
    __table_args__ = (UniqueConstraint("chat", "position"),)

    arrival: Mapped[int] = mapped_column(primary_key=True)
    id: Mapped[str] = mapped_column(default=lambda: uuid4().hex)
    chat: Mapped[str]
    position: Mapped[int | None]
    body: Mapped[dict] = mapped_column(JSON)


async def load(sessions, chat):
    """The transcript, and the messages that wait to join it."""
    async with sessions() as session:
        query = select(Message).filter_by(chat=chat).order_by(Message.position, Message.arrival)
        found = (await session.scalars(query)).all()
    return [m for m in found if m.position is not None], [m for m in found if m.position is None]


async def post(sessions, agent, text):
    """The message and the wake-up commit together, so no message is left without a turn."""
    async with sessions.begin() as session:
        await agent.wake(conn=session)
        session.add(Message(chat=agent.name, body={"role": "user", "content": text}))


async def take_turn(sessions, turn, tools, model):
    """Go on from wherever the transcript ends, which after a crash may be anywhere."""
    tasks = tools.bind(turn)
    history, waiting = await load(sessions, turn.name)

    async def store(*entries):
        async with sessions.begin() as session:
            for body, receipts in entries:
                message = Message(id=uuid4().hex, chat=turn.name, position=len(history), body=body)
                await tasks.admit(receipts, message_id=message.id, conn=session)
                session.add(message)
                history.append(message)

    async def answer(call):
        name, arguments = call["function"]["name"], call["function"]["arguments"]
        reply = await tasks.call(name, arguments, key=f"{history[-1].id}:{call['id']}")
        return {"role": "tool", "tool_call_id": call["id"], "content": reply.text}, reply.receipts

    for _ in range(MAX_REQUESTS):
        if history and (calls := history[-1].body.get("tool_calls")):
            await store(*[await answer(call) for call in calls])
        while waiting:
            async with sessions.begin() as session:
                taken = update(Message).filter_by(arrival=waiting[0].arrival)
                await session.execute(taken.values(position=len(history)))
            history.append(waiting.pop(0))
        if late := await tasks.late():
            await store(({"role": "user", "content": late.text}, late.receipts))
        if not history or history[-1].body["role"] == "assistant":
            return
        await store((await model([message.body for message in history], tools), ()))
