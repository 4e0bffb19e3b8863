"""The demo's processes: a parent agent with a transcript, and children that hash files."""

import hashlib
import os
import sqlite3
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from settlement import AlreadySettled, Ledger, Result
from settlement.cli import options, terminal

MESSAGE = "m2"
UNCOMMITTED = "is about to commit"


class Transcript:
    """The application's own table. It has no unique key: only the ledger keeps repeats out."""

    def __init__(self, ledger: Ledger, agent: str) -> None:
        self._ledger, self._agent = ledger, agent

    def create(self) -> None:
        with self._ledger.transaction() as conn:
            conn.execute(
                "CREATE TABLE IF NOT EXISTS settlement_demo_messages "
                "(agent TEXT, id TEXT, file TEXT, digest TEXT)"
            )

    def write(self, conn: Any, message_id: str, results: list[Result]) -> None:
        for result in results:
            row = (message_id, result.value["file"], result.value["sha256"])
            self._run(conn, "INSERT INTO settlement_demo_messages VALUES (?, ?, ?, ?)", *row)

    def rows(self) -> list[tuple[str, ...]]:
        query = "SELECT id, file, digest FROM settlement_demo_messages WHERE agent = ?"
        with self._ledger.transaction() as conn:
            return sorted(self._run(conn, query).fetchall())

    def _run(self, conn: Any, sql: str, *params: str) -> Any:
        mark = "?" if isinstance(conn, sqlite3.Connection) else "%s"
        return conn.execute(sql.replace("?", mark), (self._agent, *params))


def digest(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()


def parent(ledger: Ledger, name: str, *files: str) -> None:
    chat, transcript = ledger.agent(name), Transcript(ledger, name)
    inputs = {f"m1:call_{number}": file for number, file in enumerate(files, 1)}
    tasks = chat.open_many(inputs, target="hasher")
    new = [task for task in tasks if task.created]
    _tell(f"opened {len(tasks)} tasks, {len(new)} of them new")
    children = [subprocess.Popen(_command("child", task.id)) for task in new]
    results = chat.wait(tasks, mode="all", timeout=60).results
    for process in children:
        process.wait()
    with ledger.transaction() as conn:
        transcript.write(conn, MESSAGE, results)
        chat.admit(results, message_id=MESSAGE, conn=conn)
        _tell(f"wrote {len(results)} results into message {MESSAGE} and {UNCOMMITTED}")
        sys.stdin.read()  # Where the demo kills it, or lets it go on.
    _tell("committed")
    with suppress(AlreadySettled), ledger.transaction() as conn:
        _tell("tries to deliver the same results in a second message, which must roll back")
        transcript.write(conn, "m3", results)
        chat.admit(results, message_id="m3", conn=conn)


def child(ledger: Ledger, id: str) -> None:
    file = Path(ledger.get(id).input)
    receipt = ledger.publish(id, {"file": file.name, "sha256": digest(file)})
    _tell(f"published the hash of {file.name}: {receipt.status}")


def _tell(news: str) -> None:
    os.write(1, f"{sys.argv[1]} {os.getpid()} {news}\n".encode())  # One write keeps a line whole.


def _command(role: str, *arguments: str | Path) -> list[str | Path]:
    return [sys.executable, "-P", "-m", __spec__.name, role, *arguments]


def start(role: str, *arguments: str | Path) -> "subprocess.Popen[str]":
    pipe = subprocess.PIPE
    return subprocess.Popen(_command(role, *arguments), stdin=pipe, stdout=pipe, text=True)


def relay(process: "subprocess.Popen[str]", until: str | None = None) -> None:
    """Show what a process says until it ends; or hold it at the line that has `until`."""
    assert process.stdin and process.stdout
    if until is None:
        process.stdin.close()
    for line in process.stdout:
        terminal.say(f"   {line.rstrip()}")
        if until and until in line:
            return
    if process.wait() or until:
        raise ChildProcessError(f"process {process.pid} of the demo failed; see its error above")


if __name__ == "__main__":
    with options.connect(os.environ[options.DB], os.environ[options.SCHEMA] or None) as opened:
        (parent if sys.argv[1] == "parent" else child)(opened, *sys.argv[2:])
