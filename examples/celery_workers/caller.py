"""Sends a task to the Celery workers and stores its result. It is safe to run again."""

from tasks import ledger, read_report


def main() -> None:
    chat = ledger().agent("chat")
    with ledger().transaction() as conn:
        conn.execute("CREATE TABLE IF NOT EXISTS messages (id text, body text)")

    task = chat.open("m1:call_1", target="reader", input={"pages": 16}, max_attempts=3)
    # Also on a replay: the last run may have died between the open and the send.
    read_report.delay(task.id)

    for result in chat.wait([task], timeout=None).results:
        body = result.value or str(result.error)
        with ledger().transaction() as conn:
            chat.admit(result, message_id="m2", conn=conn)
            conn.execute("INSERT INTO messages VALUES ('m2', %s)", [body])
        print(f"{result.outcome}: {body}")


if __name__ == "__main__":
    with ledger():
        main()
