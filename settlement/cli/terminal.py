"""Everything that commands print goes through here, so that stored text stays text."""

import dataclasses
import json
import math
import sys
from base64 import b64encode
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from itertools import chain, islice

import typer
lazy from rich.cells import cell_len
lazy from rich.console import Console
lazy from rich.progress import BarColumn, Progress, TimeElapsedColumn

from projections.escaping import inert
lazy from settlement import Result

_WIDEST = 44
"""A longer cell is printed whole, but does not push the other rows' columns aside."""

_ALIGNED = 10_000
"""Rows that are held back to line up their columns."""

_COLOURS = {
    "green": "Settled settled delivered succeeded",
    "yellow": "DuplicateSuppressed EvidenceKept queued admitted",
    "red": "AttemptAbandoned ResultLost failed lost timed_out rejected interrupted stalled",
}
_COLOUR_OF = {word: colour for colour, words in _COLOURS.items() for word in words.split()}


def say(text: object = "", *, colour: str | None = None, err: bool = False) -> None:
    typer.echo(typer.style(inert(text), fg=colour, reset=bool(colour)), err=err)


def heading(text: str) -> None:
    typer.secho(f"\n{inert(text)}", bold=True)


def table(
    rows: Iterable[Sequence[object]], header: Sequence[str] = (), *, err: bool = False
) -> None:
    """One line a row, never wrapped or cut, so that ids can be copied and `grep` works."""

    def padded(cell: str, width: int) -> str:
        colour = _COLOUR_OF.get(cell.rstrip())
        return (typer.style(cell, fg=colour) if colour else cell) + " " * (width - cell_len(cell))

    cells = (["-" if cell is None else inert(cell) for cell in row] for row in rows)
    remaining = chain([list(header)] if header else [], cells)
    while lines := list(islice(remaining, _ALIGNED)):
        widths = [min(max(map(cell_len, column)), _WIDEST) for column in zip(*lines, strict=True)]
        text = ["  ".join(map(padded, line, widths, strict=False)).rstrip() for line in lines]
        if header:
            text[0], header = typer.style(text[0], dim=True), ()
        typer.echo("\n".join(text), err=err)


def plain(value: object) -> object:
    """What strict JSON can hold of a returned value."""
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else json.dumps(value)
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, bytes):
        return {"base64": b64encode(value).decode()}
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, Iterable):
        return [plain(item) for item in value]
    return plain(fields(value))


def fields(record: object) -> dict[str, object]:
    assert dataclasses.is_dataclass(record)
    return {field.name: getattr(record, field.name) for field in dataclasses.fields(record)}


def print_json(value: object) -> None:
    typer.echo(json.dumps(plain(value)))


def print_json_lists(**lists: Iterable[object]) -> None:
    """One JSON object of lists, written as they come, however long they are."""
    for number, (name, items) in enumerate(lists.items()):
        sys.stdout.write(f'{", " if number else "{"}"{name}": [')
        for place, item in enumerate(items):
            sys.stdout.write(", " * bool(place) + json.dumps(plain(item)))
        sys.stdout.write("]")
    typer.echo("}")


def print_value(value: object) -> None:
    """Text and bytes exactly as they are for a program, but harmless for a person."""
    if not isinstance(value, str | bytes):
        print_json(value)
    elif sys.stdout.isatty():
        text = value.decode(errors="backslashreplace") if isinstance(value, bytes) else value
        for line in text.removesuffix("\n").split("\n"):
            say(line.expandtabs())
    else:
        data = value if isinstance(value, bytes) else value.encode(errors="surrogatepass")
        typer.echo(data, nl=False)


def brief(value: object, limit: int = 200) -> str:
    text = value if isinstance(value, str) else json.dumps(plain(value), ensure_ascii=False)
    return text if len(text) <= limit else text[:limit] + "…"


def gist(result: Result) -> str:
    return brief(str(result.error) if result.error else result.value)


def report(value: object, as_json: bool, text: str) -> None:
    if as_json:
        print_json(value)
    else:
        say(text)


@contextmanager
def progress(label: str, unit: str = "events") -> Iterator[Callable[[int], object] | None]:
    """A bar on standard error, if a person is watching."""
    if not sys.stderr.isatty():
        yield None
        return
    columns = (label, BarColumn(), f"{{task.completed:,}} {unit}", TimeElapsedColumn())
    console = Console(stderr=True)
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done: bar.update(task, completed=done)
