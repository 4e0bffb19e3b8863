"""One result, published twice and settled into the transcript once."""

from settlement import Ledger

with Ledger("quickstart.db") as ledger:
    with ledger.transaction() as conn:
        conn.execute("CREATE TABLE IF NOT EXISTS messages (id TEXT, body TEXT)")

    # The agent asks for work. A replay with the same key finds the same task.
    chat = ledger.agent("chat-42")
    task = chat.open("m8:call_1", target="researcher", input={"question": "Why is the sky blue?"})

    # The producer, in any process, publishes. It may well retry.
    for _ in range(2):
        print("published:", ledger.publish(task.id, "Rayleigh scattering.").status)

    # Waiting consumes nothing. Admitting does, and commits with the message or not at all.
    for result in chat.wait(task, timeout=60).results:
        with ledger.transaction() as conn:
            chat.admit(result, message_id="m9", conn=conn)
            conn.execute("INSERT INTO messages VALUES (?, ?)", ("m9", result.value))

    with ledger.transaction() as conn:
        transcript = conn.execute("SELECT id, body FROM messages").fetchall()
    print("transcript:", transcript)
    print("trail:", ", ".join(entry.event for entry in ledger.audit.trail(task.id)))

    # This holds however often the script is run.
    assert transcript == [("m9", "Rayleigh scattering.")]
