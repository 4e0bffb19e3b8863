"""The manual's own commands back a busy ledger up, and restore it."""

import os
import re
import shlex
import subprocess
import threading
from contextlib import ExitStack
from itertools import count
from pathlib import Path

from settlement import Ledger
from tests.support import histories, postgres
from tests.support.cli import COMMAND
from tests.support.helpers import eventually, is_postgres, sql

MANUAL = (Path(__file__).parents[2] / "docs/backup.md").read_text()


def shell(script, directory, **env):
    path = f"{postgres.find_binaries()}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | {"PATH": path, "PYTHONPATH": os.getcwd()} | env
    command = f'settlement() {{ {shlex.join(COMMAND)} "$@"; }}\n{script}'
    subprocess.run(["bash", "-ec", command], cwd=directory, env=env, check=True)


def test_a_backup_beside_a_writer_restores_a_ledger_that_goes_on(url, tmp_path, request):
    scripts = re.findall(r"```sh\n(.*?)```", MANUAL, re.DOTALL)
    back_up, restore = scripts[2:] if is_postgres(url) else scripts[:2]
    sql(url, "CREATE TABLE messages (id TEXT)")
    stop, delivered = threading.Event(), []

    def hand_off():
        busy = ledger.agent("busy")
        for number in count():
            ledger.publish(task := busy.open(f"k{number}"), "done")
            with ledger.transaction() as conn:
                busy.admit(task, message_id=task.key, conn=conn)
                conn.execute(f"INSERT INTO messages VALUES ('{task.key}')")
            delivered.append(task.key)
            if stop.wait(0.005):
                return

    with Ledger(url) as ledger:
        made, before = histories.populate(ledger), histories.everything(ledger)
        (writer := threading.Thread(target=hand_off)).start()
        try:
            eventually(lambda: delivered)
            shell(back_up, tmp_path, SETTLEMENT_DB=url)
        finally:
            stop.set()
            writer.join()
        ledger.publish(made.pending, "after the backup")

    with ExitStack() as stack:
        restored = url
        if is_postgres(url):
            server = request.getfixturevalue("postgres_server")
            restored = stack.enter_context(postgres.new_database(server))
        shell(restore, tmp_path, SETTLEMENT_DB=restored)
        ledger = stack.enter_context(Ledger(restored, create=False))
        assert histories.everything(ledger) == before
        settled = {task.key for task in ledger.agent("busy").tasks(state="settled")}
        assert settled and settled == {id for (id,) in sql(restored, "SELECT id FROM messages")}
        assert ledger.publish(made.delivered, "the answer").status == "duplicate"
        assert ledger.publish(made.pending, "after the backup").status == "accepted"
        assert ledger.audit.log(limit=10**6)[-1].invocation_id == made.pending.id
        assert ledger.audit.verify().ok
