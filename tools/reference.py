"""Writes the reference: each public name, with its signature and its docstring's first sentence."""

import dataclasses
import enum
import inspect
import re
from collections.abc import Iterator
from importlib import import_module
from typing import Any, is_typeddict

INTRO = """\
<!-- Generated from the docstrings by `make generate`. Do not edit. -->
# Reference

Every public name, by module. Your editor and `help()` show the rest of each docstring: what the
arguments mean, what is returned and what is raised.

{contents}

A class whose name starts with `Async` has the same members as its blocking twin, to be awaited.
Durations are seconds or `timedelta`s. Wherever an id is taken, so is the `Invocation`, `Result` or
`Call` that has it. Plain strings work in place of enums.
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

    One that overrides a framework's own is the framework's to document.
    """
    ours = [base for base in cls.__mro__ if base.__module__.startswith(("settlement", "projec"))]
    theirs = [base for base in cls.__mro__ if base not in ours]
    return {
        name: getattr(member, "__func__", member)
        for base in ours
        if base is cls or base not in listed
        for name, member in vars(base).items()
        if not name.startswith("_")
        if isinstance(member, property | classmethod) or inspect.isfunction(member)
        if not any(hasattr(other, name) for other in theirs)
    }


def signature(name: str, thing: Any) -> str:
    if isinstance(thing, property):
        return name
    kept = [
        p.replace(annotation=p.empty, default=p.default if is_plain(p.default) else ...)
        for p in inspect.signature(thing).parameters.values()
        if p.name not in ("self", "cls") and not p.name.startswith("_")
    ]
    bare = str(inspect.Signature(kept)).replace("=Ellipsis", "=...").replace("datetime.", "")
    return name + re.sub(r"<\w+\.\w+: ('\w+')>", r"\1", bare)


def is_plain(default: object) -> bool:
    """Whether it prints the same in every process, unlike a function."""
    return " at 0x" not in repr(default)


def summary(thing: Any) -> str:
    paragraph = " ".join(inspect.cleandoc(thing.__doc__ or "").split("\n\n")[0].split())
    return re.split(r"(?<=\.) (?=[A-Z`])", paragraph)[0]


def item(code: str, thing: Any) -> str:
    meaning = summary(thing)
    is_generated = meaning.startswith(f"{code.partition('(')[0]}(")
    return f"- `{code}`" if is_generated or not meaning else f"- `{code}`: {meaning}"


def fields_of(cls: type) -> list[str]:
    """The fields of a value; none for any other class."""
    if dataclasses.is_dataclass(cls) and "Args:" not in (cls.__doc__ or ""):
        return [field.name for field in dataclasses.fields(cls) if not field.name.startswith("_")]
    return list(cls.__annotations__ if is_typeddict(cls) else getattr(cls, "_fields", ()))


def attributes_of(cls: type) -> list[str]:
    """The names under `Attributes:` in its docstring."""
    found = re.search(r"^Attributes:\n((?:    .*\n?)+)", inspect.cleandoc(cls.__doc__ or ""), re.M)
    return re.findall(r"^    (\w+):", found[1], re.M) if found else []


def class_section(name: str, cls: type, listed: list[Any]) -> Iterator[str]:
    is_made_by_users = "Args:" in (cls.__doc__ or "")
    intro = f"`{signature(name, cls)}`: {summary(cls)}" if is_made_by_users else summary(cls)
    if attributes := attributes_of(cls):
        intro += f" It has {', '.join(f'`{attribute}`' for attribute in attributes)}."
    yield from (f"### `{name}`", "", intro, "")
    if found := members(cls, listed):
        yield from (item(signature(key, member), member) for key, member in found.items())
        yield ""


def error_tree(error: type, errors: list[type], indent: str = "") -> Iterator[str]:
    yield indent + item(error.__name__, error)
    for kind in error.__subclasses__():
        if kind in errors:
            yield from error_tree(kind, errors, indent + "  ")


def section(module: str) -> Iterator[str]:
    things = public(module)
    listed, functions, classes, values, errors = list(things.values()), [], [], [], []
    for name, thing in things.items():
        if inspect.isfunction(thing) or module.endswith("commands"):
            functions.append(item(signature(name, thing), thing))
        elif issubclass(thing, BaseException):
            errors.append(thing)
        elif issubclass(thing, enum.Enum):
            values.append(f"{item(name, thing)} {', '.join(f'`{word}`' for word in thing)}")
        elif fields := fields_of(thing):
            values.append(item(f"{name}({', '.join(fields)})", thing))
        else:
            classes += class_section(name, thing, listed)
    constants = [name for name in import_module(module).__all__ if name.isupper()]
    values += [f"- `{name}`: A constant." for name in constants]
    roots = [error for error in errors if not set(error.__bases__) & set(errors)]
    tree = [line for root in roots for line in error_tree(root, errors)]
    yield from (f"## {module}", "", *functions, *[""] * bool(functions), *classes)
    for title, lines in (("Values", values), ("Errors", tree)):
        if lines:
            yield from (f"### {title}", "", *lines, "")


def text() -> str:
    links = [f"[`{module}`](#{module.replace('.', '')})" for module in MODULES]
    body = [line for module in MODULES for line in section(module)]
    return "\n".join([INTRO.format(contents=",\n".join(links)), *body])
