"""Settle a result in a transaction on the application's own connection."""

import sqlite3
from contextlib import closing, suppress
from tempfile import TemporaryDirectory

from settlement import AlreadySettled, Ledger, Result

with (
    TemporaryDirectory() as folder,
    Ledger(f"{folder}/app.db") as ledger,
    closing(sqlite3.connect(f"{folder}/app.db")) as conn,
):
    conn.execute("CREATE TABLE messages (id TEXT, body TEXT CHECK (body <> ''))")
    chat = ledger.agent("chat-42")

    def deliver(result: Result, message_id: str, body: str) -> None:
        with conn:  # The application commits or rolls back; the ledger only joins in.
            chat.admit(result, message_id=message_id, conn=conn)
            conn.execute("INSERT INTO messages VALUES (?, ?)", (message_id, body))

    task = chat.open("m8:call_1")
    ledger.publish(task.id, "the answer")
    (result,) = chat.wait(task).results

    # The message cannot be stored, so the admission rolls back and the result stays queued.
    with suppress(sqlite3.IntegrityError):
        deliver(result, "m9", body="")
    assert chat.inbox() == [result]

    deliver(result, "m10", result.value)

    # A second message for the same result is refused.
    try:
        deliver(result, "m11", result.value)
    except AlreadySettled as refusal:
        print("refused:", refusal)

    transcript = conn.execute("SELECT id, body FROM messages").fetchall()
    print("transcript:", transcript)
    assert transcript == [("m10", "the answer")]
