"""Writes the files that are derived from others; with --check, fails if any is out of date."""

import dataclasses
import enum
import inspect
import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import unasync

import settlement
from settlement.domain import events
from settlement.domain.invocation import TRANSITIONS

ROOT = Path(__file__).resolve().parent.parent
SOURCE, TARGET = ROOT / "settlement/ledger/api/aio", ROOT / "settlement/ledger/api/sync"
PROTOCOL = ROOT / "docs/protocol.md"

HANDLES = ("Ledger", "Agent", "Turn", "Attempt", "Transcript", "Audit", "Admin")
RENAMES = {f"Async{name}": name for name in HANDLES} | {
    "AbstractAsyncContextManager": "AbstractContextManager",
    "aio": "sync",
    "engine_asyncio": "engine",
}

REFERENCE_INTRO = """\
<!-- Generated from the docstrings by `make generate`. Do not edit. -->
# Reference

Import everything from `settlement`. `AsyncLedger`, `AsyncAgent`, `AsyncTurn`, `AsyncAttempt` and
`AsyncTranscript` have the same members as their blocking twins. Durations are seconds or
`timedelta`s. Wherever an id is taken, so is the `Invocation`, `Result` or `Call` that has it.
"""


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


def event_schema() -> Iterator[tuple[Path, str]]:
    yield ROOT / "docs/events.schema.json", json.dumps(events.json_schema(), indent=1) + "\n"


def entry(name: str, member: object) -> str:
    """One line of the reference: how it is called, and the start of its docstring."""
    if inspect.isfunction(member):
        parameters = [p for p in inspect.signature(member).parameters.values() if p.name != "self"]
        bare = inspect.Signature([p.replace(annotation=p.empty) for p in parameters])
        name += re.sub(r"<\w+\.\w+: ('\w+')>", r"\1", str(bare))
    summary = (inspect.getdoc(member) or "").split("\n\n")[0].replace("\n", " ")
    return f"- `{name}`: {summary}"


def handle_section(name: str, cls: type) -> list[str]:
    members = {key: member for key, member in vars(cls).items() if not key.startswith("_")}
    title, _, details = inspect.cleandoc(cls.__doc__ or "").partition("\n\n")
    intro = [title, "", *(["```text", details, "```", ""] if details else [])]
    return [f"## {name}", "", *intro, *(entry(*member) for member in members.items()), ""]


def reference() -> Iterator[tuple[Path, str]]:
    from settlement.ledger.api.sync import operator  # Only now is it up to date.

    public = {name: getattr(settlement, name) for name in settlement.__all__}
    classes = {name: cls for name, cls in public.items() if inspect.isclass(cls)}
    handles = classes | {"ledger.audit": operator.Audit, "ledger.admin": operator.Admin}
    lines = [REFERENCE_INTRO]
    for name in (
        "Ledger",
        "Agent",
        "Turn",
        "Transcript",
        "Attempt",
        "ledger.audit",
        "ledger.admin",
        "Worker",
    ):
        lines += handle_section(name, handles[name])
    lines += ["## Functions", ""]
    lines += [entry(name, member) for name, member in public.items() if inspect.isfunction(member)]
    lines += ["", "## Returned values", "", "All are frozen.", ""]
    for name, cls in classes.items():
        if dataclasses.is_dataclass(cls):
            fields = ", ".join(field.name for field in dataclasses.fields(cls))
            described = not (cls.__doc__ or "").startswith(f"{name}(")
            lines.append(entry(f"{name}({fields})", cls) if described else f"- `{name}({fields})`")
    lines += ["", "## Enums", "", "Plain strings work in their place.", ""]
    for name, cls in classes.items():
        if issubclass(cls, enum.StrEnum):
            lines.append(f"{entry(name, cls)} {', '.join(f'`{value}`' for value in cls)}")
    lines += ["", "## Errors", "", *error_tree(settlement.SettlementError, "")]
    yield ROOT / "docs/reference.md", "\n".join(lines) + "\n"


def error_tree(error: type, indent: str) -> Iterator[str]:
    yield indent + entry(error.__name__, error)
    for kind in error.__subclasses__():
        if kind.__name__ in settlement.__all__:
            yield from error_tree(kind, indent + "  ")


def main() -> None:
    for path, text in chain(blocking_handles(), state_diagram(), event_schema(), reference()):
        if not path.exists() or path.read_text() != text:
            if "--check" in sys.argv:
                sys.exit(f"{path.relative_to(ROOT)} is out of date; run `make generate`")
            path.write_text(text)


if __name__ == "__main__":
    main()
