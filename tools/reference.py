"""Writes the reference from the signatures and docstrings of everything that is public."""

import dataclasses
import enum
import inspect
import re
from collections.abc import Iterator
from importlib import import_module
from typing import Any

INTRO = """\
<!-- Generated from the docstrings by `make generate`. Do not edit. -->
# Reference

| Import from | For |
|---|---|
{contents}

A class whose name starts with `Async` has the same members as its blocking twin, to be awaited.
Durations are seconds or `timedelta`s. Wherever an id is taken, so is the `Invocation`, `Result` or
`Call` that has it. Returned values other than `TargetMetrics` are frozen. Plain strings work in
place of enums.
"""

MODULES = (
    "settlement",
    "settlement.team",
    "settlement.ui",
    "settlement.domain",
    "settlement.domain.commands",
    "settlement.integrations.tools",
    "settlement.integrations.pydantic_ai",
    "settlement.integrations.openai_agents",
    "settlement.integrations.langgraph",
    "settlement.integrations.mcp",
    "settlement.testing",
    "settlement.testing.strategies",
)
FIRST = ("Ledger", "Agent", "Turn", "Transcript", "Attempt", "ledger.audit", "ledger.admin")
SECTION = re.compile(r"^(Args|Attributes|Returns|Yields|Raises):\n((?:    .*\n?)+)", re.MULTILINE)


def public(module: str) -> dict[str, Any]:
    """The module's classes and functions, without the async twins of blocking ones."""
    found = import_module(module)
    things = {name: getattr(found, name) for name in found.__all__}
    if module == "settlement":
        operator = import_module("settlement.ledger.api.sync.operator")
        things |= {"ledger.audit": operator.Audit, "ledger.admin": operator.Admin}
        things = {name: things[name] for name in FIRST} | things
    return {
        name: thing
        for name, thing in things.items()
        if inspect.isclass(thing) or inspect.isfunction(thing)
        if not (name.startswith("Async") and name.removeprefix("Async") in things)
    }


def members(cls: type, listed: list[Any]) -> dict[str, Any]:
    """The methods and properties that the class has from us, and not from a class listed apart.

    One that overrides a framework's own and has no docstring is the framework's to document.
    """
    ours = [base for base in cls.__mro__ if base.__module__.startswith(("settlement", "projec"))]
    theirs = [
        base for base in cls.__mro__ if base not in ours or (base in listed and base is not cls)
    ]
    return {
        name: getattr(member, "__func__", member)
        for base in ours
        if base not in theirs
        for name, member in vars(base).items()
        if not name.startswith("_")
        if isinstance(member, property | classmethod) or inspect.isfunction(member)
        if member.__doc__ or not any(hasattr(other, name) for other in theirs)
    }


def signature(name: str, thing: Any) -> str:
    if isinstance(thing, property) or name.startswith("ledger."):
        return name
    kept = [
        p for p in inspect.signature(thing).parameters.values() if p.name not in ("self", "cls")
    ]
    bare = str(inspect.Signature([p.replace(annotation=p.empty) for p in kept]))
    bare = re.sub(r"<\w+\.\w+: ('\w+')>", r"\1", bare)
    return name + re.sub(r"<[^<>]* at 0x\w+>", "...", bare)


def described(thing: Any) -> list[str]:
    """A docstring as Markdown: its prose, and then a list of its sections' items."""
    text = inspect.cleandoc(thing.__doc__ or "")
    lines = [re.sub(r"\n{3,}", "\n\n", SECTION.sub("", text)).strip(), ""]
    for title, body in SECTION.findall(text):
        if title in ("Returns", "Yields"):
            lines.append(f"- **{title}:** {' '.join(body.split())}")
            continue
        for item in re.split(r"\n(?=    \S)", body.rstrip()):
            names, _, meaning = " ".join(item.split()).partition(": ")
            named = ", ".join(f"`{name}`" for name in names.split(", "))
            lines.append(f"- {'**Raises** ' if title == 'Raises' else ''}{named}: {meaning}")
    return [*lines, ""] if lines[-1] else lines


def summary(thing: Any) -> str:
    return " ".join(inspect.cleandoc(thing.__doc__ or "").split("\n\n")[0].split())


def fields_of(cls: type) -> list[str] | None:
    if dataclasses.is_dataclass(cls):
        return [field.name for field in dataclasses.fields(cls)]
    return getattr(cls, "_fields", None)


def error_tree(error: type, errors: list[type], indent: str = "") -> Iterator[str]:
    yield f"{indent}- `{error.__name__}`: {summary(error)}"
    for kind in error.__subclasses__():
        if kind in errors:
            yield from error_tree(kind, errors, indent + "  ")


def section(module: str) -> Iterator[str]:
    things = public(module)
    listed, values, enums, errors = list(things.values()), [], [], []
    yield from (f"## {module}", "")
    for name, thing in things.items():
        if inspect.isfunction(thing) or module.endswith("commands"):
            yield from (f"### `{name}`", "", f"`{signature(name, thing)}`", "", *described(thing))
        elif issubclass(thing, BaseException):
            errors.append(thing)
        elif issubclass(thing, enum.Enum):
            enums.append(f"- `{name}`: {summary(thing)} {', '.join(f'`{x}`' for x in thing)}")
        elif fields := fields_of(thing):
            meaning = "" if summary(thing).startswith(f"{name}(") else f": {summary(thing)}"
            values.append(f"- `{name}({', '.join(fields)})`{meaning}")
        else:
            made = [f"`{signature(name, thing)}`", ""] if "Args:" in (thing.__doc__ or "") else []
            yield from (f"### `{name}`", "", *made, *described(thing))
            for key, member in members(thing, listed).items():
                yield from (f"#### `{name}.{signature(key, member)}`", "", *described(member))
    roots = [error for error in errors if not set(error.__bases__) & set(errors)]
    tree = [line for root in roots for line in error_tree(root, errors)]
    for title, lines in (("Values", values), ("Enums", enums), ("Errors", tree)):
        if lines:
            yield from (f"### {title} of `{module}`", "", *lines, "")


def text() -> str:
    rows = [
        f"| [`{module}`](#{module.replace('.', '')}) | {summary(import_module(module))} |"
        for module in MODULES
    ]
    body = [line for module in MODULES for line in section(module)]
    return "\n".join([INTRO.format(contents="\n".join(rows)), *body])
