"""What commands cost: `python -m benchmarks.commands [POSTGRES_URL]`."""

import os
import sys
import time
from contextlib import nullcontext
from statistics import median, quantiles
from uuid import uuid4

import psutil

from benchmarks.databases import empty, postgres_server
from settlement import Ledger, start_command
from settlement.producers.supervisor.client import supervisor as client
from tests.support.commands import peak_memory
from tests.support.helpers import eventually, is_postgres, sql

MIB = 1024 * 1024
RUNS, MANY = 100, 200
TICKING = "while echo tick; do sleep 1; done"
CONNECTIONS = """SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()
    AND backend_type = 'client backend' AND pid <> pg_backend_pid()"""


def start(agent, script):
    return start_command(agent, uuid4().hex, ["sh", "-c", script])


def milliseconds_for_true(agent):
    began = time.perf_counter()
    (result,) = agent.wait([start_command(agent, uuid4().hex, ["true"])]).results
    taken = 1000 * (time.perf_counter() - began)
    assert result.outcome == "succeeded"
    agent.dismiss([result])
    return taken


def latency(agent):
    times = [milliseconds_for_true(agent) for _ in range(RUNS)]
    return f"median {median(times):.1f} ms, 90th percentile {quantiles(times, n=10)[-1]:.1f} ms"


def supervisor_of(agent):
    (result,) = agent.wait([start(agent, "echo $PPID")]).results
    return psutil.Process(int(result.value["output"]))


def alone(url):
    with Ledger(url) as ledger:
        chat = ledger.agent("chat")
        first = milliseconds_for_true(chat)
        return f"{latency(chat)}; the first, {first:.0f} ms"


def beside(script, count):
    def measure(url):
        with Ledger(url) as ledger:
            chat = ledger.agent("chat")
            supervisor, others = supervisor_of(chat), [start(chat, script) for _ in range(count)]
            try:
                time.sleep(1)
                return latency(chat)
            finally:
                supervisor.terminate()
                chat.wait(others, mode="all", limit=count)

    return measure


def many(url):
    with Ledger(url, lease=3) as ledger:
        supervisor = supervisor_of(ledger.agent("chat"))
        script = f"yes 'a line of a build log' | head -c {2 * MIB}; exec sleep 600"
        agents = [ledger.agent(f"chat-{n}") for n in range(MANY)]
        for agent, task in [(agent, start(agent, script)) for agent in agents]:
            eventually(lambda a=agent, t=task: a.output(t.id, max_bytes=1).size == 2 * MIB, 120)
    try:
        time.sleep(2)  # Leases are renewed, and the caller's own connections close.
        (guard,) = [child for child in supervisor.children() if child.name() != "sleep"]
        memory = f"{(peak_memory(supervisor) + peak_memory(guard)) / MIB:.0f} MiB"
        return (
            f"{memory}, {sql(url, CONNECTIONS)[0][0]} connections" if is_postgres(url) else memory
        )
    finally:
        supervisor.terminate()
        psutil.wait_procs([supervisor], timeout=30)  # It still needs the database.


def gibibyte(url):
    with Ledger(url) as ledger:
        chat = ledger.agent("chat")
        supervisor, began = supervisor_of(chat), time.perf_counter()
        task = start(chat, f"yes 'a line of a build log' | head -c {1024 * MIB}")
        assert chat.wait([task]).results[0].value["cut"] == 1023 * MIB
        return f"{time.perf_counter() - began:.1f} s, {peak_memory(supervisor) / MIB:.0f} MiB"


FIGURES = {
    "`true` to its result": alone,
    "the same, beside a flood (`yes`)": beside("exec yes", 1),
    f"the same, beside {MANY} that print every second": beside(TICKING, MANY),
    f"the supervisor's peak, with {MANY} running commands that each printed 2 MiB": many,
    "a command that prints 1 GiB, and the supervisor's peak": gibibyte,
}


def main():
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
    with nullcontext(sys.argv[1]) if sys.argv[1:] else postgres_server() as server:
        for kind in ("sqlite", "postgres"):
            print(kind)
            for name, measure in FIGURES.items():
                client.start_afresh()  # Each figure has a new supervisor.
                with empty(kind, server) as url:
                    print(f"  {name}: {measure(url)}", flush=True)


if __name__ == "__main__":
    main()
