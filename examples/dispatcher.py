"""A dispatcher wakes idle agents. Between its turns, an agent has no thread and no process.

Each agent asks for two pieces of research, parks until both are in, and stores them in one
message. Any number of processes could run `dispatch` on the same ledger.
"""

from contextlib import chdir, suppress
from tempfile import TemporaryDirectory

from settlement import Ledger, NotDue, Turn, Worker

AGENTS = ["chat-1", "chat-2", "chat-3"]


def take_turn(ledger: Ledger, turn: Turn) -> None:
    if not turn.parked:
        # A model would choose these. The keys make a repeat of this turn harmless.
        questions = {"m1:call_1": "tides", "m1:call_2": "currents"}
        turn.park(turn.open_many(questions, target="researcher"), mode="all", timeout=3600)
    elif results := turn.inbox():
        text = "; ".join(sorted(result.value for result in results))
        with ledger.transaction() as conn:
            turn.admit(results, message_id="m2", conn=conn)
            conn.execute("INSERT INTO messages VALUES (?, 'm2', ?)", (turn.name, text))


def dispatch(ledger: Ledger) -> None:
    for wake in ledger.due(timeout=30):
        print(f"{wake.agent}: {wake.reason}")
        # NotDue means that another dispatcher got there first.
        with suppress(NotDue), ledger.agent(wake.agent).turn(if_due=True) as turn:
            take_turn(ledger, turn)


def transcript(ledger: Ledger) -> list[tuple[str, str]]:
    with ledger.transaction() as conn:
        return conn.execute("SELECT agent, text FROM messages ORDER BY agent").fetchall()


def main() -> None:
    researcher = {"researcher": lambda topic, attempt: f"notes on {topic}"}
    with Ledger("dispatcher.db") as ledger, Worker(ledger, researcher):
        with ledger.transaction() as conn:
            conn.execute("CREATE TABLE messages (agent TEXT, id TEXT, text TEXT)")
        for name in AGENTS:
            ledger.agent(name).wake()  # Its user has written.

        while len(transcript(ledger)) < len(AGENTS):
            dispatch(ledger)

        assert transcript(ledger) == [(a, "notes on currents; notes on tides") for a in AGENTS]
        assert [ledger.agent(name).status().turns for name in AGENTS] == [2, 2, 2]
        assert ledger.due() == []


if __name__ == "__main__":
    with TemporaryDirectory() as directory, chdir(directory):
        main()
