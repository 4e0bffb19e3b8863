"""Two agents call one reviewer, which answers in reverse order and is killed in between.

A call is settled only by an answer to its own id, so neither order nor restarts can cross two.
"""

import multiprocessing
import os
import signal
from contextlib import chdir
from tempfile import TemporaryDirectory

from settlement import Ledger

PATH = "reviewer.db"
PATCHES = {"backend": "the retry patch", "frontend": "the layout patch"}
STORE = "INSERT INTO messages VALUES (?, ?, ?)"


def review_the_newest(*, then_die: bool) -> None:
    """One life of the reviewer's process."""
    with Ledger(PATH, lease=0.5) as ledger:
        # After a kill, this blocks until the dead turn's lease has lapsed.
        (wake,) = ledger.due(prefix="reviewer", timeout=60)
        reviewer = ledger.agent(wake.agent)
        newest = reviewer.calls()[-1]
        with reviewer.turn(if_due=True, serving=[newest]) as turn:
            with ledger.transaction() as conn:
                for call in turn.calls():
                    if not call.accepted:
                        turn.admit(call, message_id=call.id, conn=conn)
                        conn.execute(STORE, (turn.name, call.id, call.input))
            turn.answer(newest, f"approved {newest.input}")
            print(f"woken for {wake.reason}, answered {newest.caller}", flush=True)
            if then_die:
                os.kill(os.getpid(), signal.SIGKILL)


def main() -> None:
    with Ledger(PATH) as ledger:
        with ledger.transaction() as conn:
            conn.execute("CREATE TABLE messages (agent TEXT, id TEXT, text TEXT)")
        for name, patch in PATCHES.items():
            ledger.agent(name).call("m4:call_1", to="reviewer", input=patch)

        for then_die, answered in ((True, ["frontend"]), (False, ["backend", "frontend"])):
            process = multiprocessing.get_context("spawn").Process(
                target=review_the_newest, kwargs={"then_die": then_die}
            )
            process.start()
            process.join()
            assert [name for name in PATCHES if ledger.agent(name).inbox()] == answered

        with ledger.transaction() as conn:
            for name, patch in PATCHES.items():
                (result,) = ledger.agent(name).inbox()
                assert result.value == f"approved {patch}"
                ledger.agent(name).admit(result, message_id="m5", conn=conn)
                conn.execute(STORE, (name, "m5", result.value))
            stored = sorted(agent for (agent,) in conn.execute("SELECT agent FROM messages"))
        assert stored == ["backend", "frontend", "reviewer", "reviewer"]

        for entry in ledger.audit.trail(agent="backend", key="m4:call_1"):
            print(entry.event, entry.facts.get("turn") or "")


if __name__ == "__main__":
    with TemporaryDirectory() as directory, chdir(directory):
        main()
