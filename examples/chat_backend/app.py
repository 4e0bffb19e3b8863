"""A chat whose lead starts subagents, with a page that shows its reply and its tasks live.

    python examples/chat_backend/app.py    # then open http://127.0.0.1:8000

Restart it, or kill it, while it works: the tasks go on, and the page catches up by itself.
DATABASE_URL is the ledger, by default a SQLite file. MODEL names a model for pydantic-ai, such as
`openai:gpt-5`; without it the models are scripted. There is no authentication.
"""

import json
import os
from contextlib import aclosing, asynccontextmanager
from pathlib import Path as File
from typing import Annotated

import uvicorn
from fastapi import Body, FastAPI, Header, HTTPException, Path
from fastapi.responses import FileResponse, StreamingResponse
from members import build_team

from settlement import AsyncLedger, InvalidArgument, KeyConflict

Chat = Annotated[str, Path(pattern=r"^[\w-]{1,64}$")]
SHOWN = ("kind", "text", "id", "parent", "target", "outcome")

# A killed process's work is taken up after two leases, here even sooner than by default.
ledger = AsyncLedger(os.environ.get("DATABASE_URL", "chat.db"), lease=3)
team = build_team(ledger, os.environ.get("MODEL"))


@asynccontextmanager
async def lifespan(app):
    async with ledger, team:
        yield


app = FastAPI(lifespan=lifespan)


@app.get("/")
async def page():
    return FileResponse(File(__file__).with_name("page.html"))


@app.post("/chats/{chat}/messages", status_code=202)
async def say(chat: Chat, text: Annotated[str, Body()], key: Annotated[str, Body()]):
    try:
        await team.send(chat, text, to="lead", key=key)
    except (InvalidArgument, KeyConflict) as error:
        raise HTTPException(422, str(error)) from None


@app.post("/chats/{chat}/stop", status_code=204)
async def stop(chat: Chat):
    await team.stop(chat)


@app.get("/chats/{chat}/updates")
async def updates(chat: Chat, last_event_id: Annotated[int, Header(ge=0, lt=2**62)] = 0):
    """A browser sends the last id that it got when it reconnects. Deltas have none."""

    async def events():
        yield "retry: 500\n\n"
        async with aclosing(team.updates(chat, after=last_event_id)) as stream:
            async for update in stream:
                id = f"id: {update.position}\n" if update.position else ""
                data = json.dumps({field: getattr(update, field) for field in SHOWN})
                yield f"{id}data: {data}\n\n"

    return StreamingResponse(events(), media_type="text/event-stream")


if __name__ == "__main__":
    # Streams of updates never end, so a shutdown must not wait for them.
    uvicorn.run(app, port=int(os.environ.get("PORT", 8000)), timeout_graceful_shutdown=1)
