"""Writes the files that are derived from others; with --check, fails if any is out of date."""

import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import diagrams
import reference
import unasync

from settlement.domain import events
from settlement.domain.invocation import TRANSITIONS

ROOT = Path(__file__).resolve().parent.parent
SOURCE, TARGET = ROOT / "settlement/ledger/api/aio", ROOT / "settlement/ledger/api/sync"
PROTOCOL = ROOT / "docs/protocol.md"
DIAGRAM = re.compile(r"stateDiagram-v2.*?(?=\n```)", re.DOTALL)

HANDLES = ("Ledger", "Agent", "Turn", "Attempt", "Transcript", "Audit", "Admin")
RENAMES = {f"Async{name}": name for name in HANDLES} | {
    "AbstractAsyncContextManager": "AbstractContextManager",
    "aio": "sync",
    "engine_asyncio": "engine",
}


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
    yield PROTOCOL, DIAGRAM.sub(diagram, PROTOCOL.read_text())


def event_schema() -> Iterator[tuple[Path, str]]:
    yield ROOT / "docs/events.schema.json", json.dumps(events.json_schema(), indent=1) + "\n"


def core_diagrams() -> Iterator[tuple[Path, str]]:
    page, drawn = ROOT / "docs/core.md", iter(diagrams.drawn())
    yield page, DIAGRAM.sub(lambda _: next(drawn), page.read_text())


def reference_page() -> Iterator[tuple[Path, str]]:
    yield ROOT / "docs/reference.md", reference.text()


def main() -> None:
    # The reference comes last, since it imports the blocking handles.
    pages = state_diagram(), core_diagrams(), event_schema(), reference_page()
    for path, text in chain(blocking_handles(), *pages):
        if not path.exists() or path.read_text() != text:
            if "--check" in sys.argv:
                sys.exit(f"{path.relative_to(ROOT)} is out of date; run `make generate`")
            path.write_text(text)


if __name__ == "__main__":
    main()
