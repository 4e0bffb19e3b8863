"""An agent whose transcript is a JSONL file, which no database transaction can cover.

The turn reserves its results, writes and syncs the message, and confirms. This one is killed
at each step in turn, and `reconcile` still gets every result into the file once.
"""

import json
import multiprocessing
import os
import signal
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from settlement import Ledger

LEDGER, TRANSCRIPT = "chat.db", Path("chat.jsonl")
STEPS = ["reserve", "half a write", "write", "confirm"]


def load() -> list[dict]:
    """The whole messages, made durable. A line that a crash cut short is removed."""
    with TRANSCRIPT.open("r+b") as file:
        data = file.read()
        whole = data[: data.rfind(b"\n") + 1]
        file.truncate(len(whole))
        os.fsync(file.fileno())
    return [json.loads(line) for line in whole.splitlines()]


def append(text: str) -> None:
    with TRANSCRIPT.open("a") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())


def take_turn(die_after: str | None = None) -> None:
    def reached(step: str) -> None:
        if step == die_after:
            os.kill(os.getpid(), signal.SIGKILL)

    # `takeover` is safe here because the last writer is known to be dead.
    with Ledger(LEDGER) as ledger, ledger.agent("chat").turn(takeover=True) as turn:
        written = {message["id"] for message in load()}
        if (report := turn.reconcile(written.__contains__)).confirmed or report.released:
            print(f"confirmed {len(report.confirmed)}, released {len(report.released)}")
        if results := turn.inbox():
            line = json.dumps({"id": turn.id, "results": [result.value for result in results]})
            turn.reserve(results, message_id=turn.id)
            reached("reserve")
            append(line[:10])
            reached("half a write")
            append(line[10:] + "\n")
            reached("write")
            turn.confirm(turn.id)
            reached("confirm")


def main() -> None:
    TRANSCRIPT.touch()
    with Ledger(LEDGER) as ledger:
        chat = ledger.agent("chat")
        for step in STEPS:
            ledger.publish(chat.open(step).id, f"killed after {step}")
            process = multiprocessing.get_context("spawn").Process(target=take_turn, args=[step])
            process.start()
            process.join()
            assert process.exitcode == -signal.SIGKILL
            take_turn()

        assert [m["results"] for m in load()] == [[f"killed after {step}"] for step in STEPS]
        assert [task.message_id for task in chat.tasks()] == [m["id"] for m in load()]


if __name__ == "__main__":
    with TemporaryDirectory() as directory, chdir(directory):
        main()
