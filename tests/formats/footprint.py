"""Measures the bytes that one delivered invocation takes: `python -m tests.formats.footprint`."""

import tempfile

from settlement import Ledger
from tests.support.helpers import is_postgres, sql
from tests.support.postgres import Server, new_database

AGENTS, TASKS = 100, 50

_SIZES = {
    False: """SELECT tbl_name, sum(pgsize) FROM dbstat JOIN sqlite_master USING (name)
        GROUP BY 1""",
    True: "SELECT relname, pg_total_relation_size(relid) FROM pg_stat_user_tables",
}


def measure(url, label):
    with Ledger(url) as ledger:
        for number in range(TASKS):
            for agent in (ledger.agent(f"chat-{n}") for n in range(AGENTS)):
                task = agent.open(f"m{number}:call_1", target="researcher")
                ledger.publish(task, "x" * 1024)
                with ledger.transaction() as conn:
                    agent.admit(task.id, message_id=f"m{number}", conn=conn)
    sizes = {name: size // (AGENTS * TASKS) for name, size in sql(url, _SIZES[is_postgres(url)])}
    print(label, sum(sizes.values()), {name: size for name, size in sizes.items() if size})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        measure(f"{directory}/ledger.db", "SQLite")
    with Server() as server, new_database(server.url) as url:
        measure(url, "PostgreSQL")
