"""Writes the files that are derived from others; with --check, fails if any is out of date."""

import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import unasync

from settlement.domain.invocation import TRANSITIONS

ROOT = Path(__file__).resolve().parent.parent
SOURCE, TARGET = ROOT / "settlement/ledger/aio", ROOT / "settlement/ledger/sync"
PROTOCOL = ROOT / "docs/protocol.md"

HANDLES = ("Ledger", "Agent", "Turn", "Attempt", "Audit", "Admin")
RENAMES = {f"Async{name}": name for name in HANDLES} | {"aio": "sync", "core_asyncio": "core"}


def ruff(code: str, path: Path, *arguments: str) -> str:
    command = [sys.executable, "-m", "ruff", *arguments, "--quiet", "--stdin-filename", str(path)]
    return subprocess.run(command, input=code, capture_output=True, text=True, check=True).stdout


def blocking_handles() -> Iterator[tuple[Path, str]]:
    sources = [path for path in sorted(SOURCE.glob("*.py")) if path.name != "__init__.py"]
    with tempfile.TemporaryDirectory() as scratch:
        rule = unasync.Rule(f"{SOURCE}/", f"{scratch}/", RENAMES)
        unasync.unasync_files([str(path) for path in sources], [rule])
        for source in sources:
            target = TARGET / source.name
            code = f"# Generated from ../aio/{source.name} by `make generate`. Do not edit.\n"
            code += Path(scratch, source.name).read_text()
            yield target, ruff(ruff(code, target, "check", "--select=I", "--fix"), target, "format")


def state_diagram() -> Iterator[tuple[Path, str]]:
    moves: dict[tuple[str, str], list[str]] = {}
    for event, (sources, target) in TRANSITIONS.items():
        for source in sources if target else ():
            moves.setdefault((source, str(target)), []).append(event.TOPIC)
    lines = [f"    {a} --> {b}: {' or '.join(events)}" for (a, b), events in moves.items()]
    diagram = "\n".join(["stateDiagram-v2", "    [*] --> pending: Opened", *lines])
    text = re.sub(r"stateDiagram-v2.*?(?=\n```)", diagram, PROTOCOL.read_text(), flags=re.DOTALL)
    yield PROTOCOL, text


def main() -> None:
    for path, text in (*blocking_handles(), *state_diagram()):
        if not path.exists() or path.read_text() != text:
            if "--check" in sys.argv:
                sys.exit(f"{path.relative_to(ROOT)} is out of date; run `make generate`")
            path.write_text(text)


if __name__ == "__main__":
    main()
