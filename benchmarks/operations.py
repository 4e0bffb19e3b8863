"""Times the operator's commands, as whole processes, on a large ledger that already exists.

    python -m benchmarks.operations URL [--repeats N] [--from-nothing]

It adds one small agent, so that every selector has something to find.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from typing import NamedTuple

from settlement import Ledger

MAIN = "from settlement.cli.main import main; main()"

# A child's peak memory starts at its parent's size, so the parent must be a small process.
MEASURE = """
import os, sys, time
start = time.perf_counter()
_, status, used = os.wait4(os.posix_spawn(sys.executable, sys.argv[1:], os.environ), 0)
print(time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss, file=sys.stderr)
sys.exit(os.waitstatus_to_exitcode(status))
"""
LONGEST_TRAIL = 10_000
"""An agent's trail takes time by its own length, which is not what is measured here."""
RSS_PER_MIB = 1 << (20 if sys.platform == "darwin" else 10)


class Run(NamedTuple):
    seconds: float
    cpu: float
    mib: float
    output: str | None


def run(*words: str, keep: bool = True) -> Run:
    command = [sys.executable, "-S", "-c", MEASURE, sys.executable, "-c", MAIN, *words]
    stdout = subprocess.PIPE if keep else subprocess.DEVNULL
    done = subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE, text=True)
    if done.returncode:
        sys.exit(f"settlement {' '.join(words)} failed:\n{done.stdout or ''}{done.stderr}")
    seconds, cpu, rss = map(float, done.stderr.splitlines()[-1].split())
    return Run(seconds, cpu, rss / RSS_PER_MIB, done.stdout)


def questions(url: str) -> dict[str, list[str]]:
    name = f"probe-{os.urandom(4).hex()}"
    with Ledger(url, create=False) as ledger, ledger.agent(name).turn(work_item=name) as turn:
        tasks = turn.open_many([f"{name}:{n}" for n in range(10)])
        receipts = ledger.publish_many({task.id: "done" for task in tasks})
        with ledger.transaction() as conn:
            turn.admit(turn.inbox(), message_id=name, conn=conn)
    newest = json.loads(run("tasks", "--json", "--limit", "1000").output or "")
    listed = next((task for task in newest if not task["agent"].startswith("probe-")), newest[0])
    opened = json.loads(run("stats", "--json", "--agent", listed["agent"]).output or "")
    asked = {
        "trail ID": ["trail", listed["id"]],
        "trail RESULT-PREFIX": ["trail", receipts[0].result_id[:20]],
        "trail --key": ["trail", "--key", tasks[0].key],
        "trail --turn": ["trail", "--turn", turn.id],
        "trail --work-item": ["trail", "--work-item", name],
        "trail --message": ["trail", "--message", name],
        "trail --agent (10 invocations)": ["trail", "--agent", name],
        "why ID": ["why", listed["id"]],
        "why AGENT": ["why", listed["agent"]],
    }
    if (size := opened["invocations"]) <= LONGEST_TRAIL:
        asked[f"trail --agent ({size:,} invocations)"] = ["trail", listed["agent"]]
    return asked


def show_pass(label: str, done: Run, events: int) -> None:
    print(
        f"{label:36}{done.seconds:8.1f}{done.cpu:8.1f}{events / done.seconds:12,.0f}"
        f"{events / done.cpu:14,.0f}{done.mib:10.0f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("url")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument(
        "--from-nothing", action="store_true", help="also delete the views, and time their rebuild"
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as cache:
        # An installed package has its bytecode, which a checkout may lack.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ |= {"SETTLEMENT_DB": options.url, "PYTHONPYCACHEPREFIX": cache}
        print(f"{'Median of whole processes':36}{'s':>8}{'CPU s':>8}")
        for label, words in questions(options.url).items():
            _, *runs = [run(*words, keep=False) for _ in range(options.repeats + 1)]
            seconds, cpu = (statistics.median(each[n] for each in runs) for n in (0, 1))
            print(f"{label:36}{seconds:8.2f}{cpu:8.2f}")

        verified = run("verify", "--json")
        report = json.loads(verified.output or "")
        size = f"{report['invocations']:,} invocations"
        print(
            f"\n{size:36}{'s':>8}{'CPU s':>8}{'events/s':>12}{'events/CPU s':>14}{'peak MiB':>10}"
        )
        show_pass("verify", verified, report["events"])
        for command in ("rebuild", "export", "stats"):
            show_pass(command, run(command, keep=False), report["events"])
        if options.from_nothing:
            with Ledger(options.url, create=False) as ledger, ledger.transaction() as conn:
                conn.execute("DROP TABLE settlement_invocations")
                conn.execute("DROP TABLE settlement_settled")
                conn.execute("DROP TABLE settlement_agents")
            show_pass("rebuild, from no views", run("rebuild"), report["events"])


if __name__ == "__main__":
    main()
