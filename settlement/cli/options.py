"""The options that commands share, and the ledger that they lead to."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from datetime import UTC, datetime, time, timedelta
from typing import TYPE_CHECKING, Annotated, Any

import typer

import settlement
from settlement.domain.errors import InvalidArgument, MissingExtra, UnknownInvocation

if TYPE_CHECKING:
    from eventsourcing.persistence import Cipher

    from settlement.ledger.engine.resources import Resources

DB, SCHEMA, KEY = "SETTLEMENT_DB", "SETTLEMENT_SCHEMA", "SETTLEMENT_CIPHER_KEY"
NEW_KEY = "SETTLEMENT_NEW_CIPHER_KEY"

_UNITS = {"": 1, "ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400, "w": 604800}
_DURATION = re.compile(rf"(\d+(?:\.\d+)?) *({'|'.join(_UNITS)})")

Db = Annotated[
    str,
    typer.Option(
        "--db", envvar=DB, metavar="PATH_OR_URL", help="A SQLite file or a PostgreSQL URL."
    ),
]
Schema = Annotated[
    str | None, typer.Option("--schema", envvar=SCHEMA, help="The tables' PostgreSQL schema.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, for programs.")]
Ref = Annotated[
    str, typer.Argument(help="An invocation, result or settlement id, or a unique start of one.")
]
Refs = Annotated[list[str], typer.Argument(help="Ids, or unique starts of them.")]


def connect(db: str, schema: str | None, *, create: bool = False) -> settlement.Ledger:
    """Unless a command asks for `create`, a mistyped path is an error and not a new ledger."""
    return settlement.Ledger(db, schema=schema, create=create, cipher=cipher())


def existing(db: str, schema: str | None, *, bodies: bool = False) -> settlement.Ledger:
    """Uses the key only where it is needed: a cipher would turn an empty ledger encrypted."""
    ledger = settlement.Ledger(db, schema=schema, create=False)
    if bodies and resources(ledger).codec.encrypted:
        ledger.close()
        return connect(db, schema)
    return ledger


def resources(ledger: settlement.Ledger) -> Resources:
    return ledger._engine.resources


def full_id(ledger: settlement.Ledger, prefix: str) -> str:
    from settlement.ledger.audit import trails

    return trails.find(resources(ledger), prefix)


def known_agent(ledger: settlement.Ledger, name: str) -> str:
    """The library takes any name for an idle agent; at a terminal it is more likely a slip."""
    from settlement.ledger.audit import diagnosis

    if not diagnosis.knows(resources(ledger), name):
        raise UnknownInvocation(f"this ledger has no agent {name!r}; see `settlement tasks`")
    return name


def by_owner(ledger: settlement.Ledger, prefixes: list[str]) -> dict[str, list[str]]:
    """Whole ids, under the agents that opened them."""
    from settlement.ledger.audit import diagnosis

    owned: dict[str, list[str]] = {}
    for id in dict.fromkeys([full_id(ledger, prefix) for prefix in prefixes]):
        owned.setdefault(diagnosis.state_of(resources(ledger), id).agent, []).append(id)
    return owned


def _seconds(text: str | float) -> float:
    if not (found := _DURATION.fullmatch(str(text).strip().lower())):
        raise typer.BadParameter(f"{text!r} is not a duration such as 90s, 15m, 12h or 30d")
    return float(found[1]) * _UNITS[found[2]]


def _age(text: str) -> float:
    if text.strip()[-1:].isdecimal():
        raise typer.BadParameter(f"give {text!r} a unit, as in 12h or 30d")
    return _seconds(text)


def duration(help: str, *, needs_unit: bool = False) -> Any:
    return typer.Option(parser=_age if needs_unit else _seconds, metavar="DURATION", help=help)


def cipher(variable: str = KEY) -> Cipher | None:
    """The key has no option: every user of a machine can read command lines."""
    if (key := os.environ.get(variable)) is None:
        return None
    from eventsourcing.utils import Environment

    try:
        from eventsourcing.cryptography import AESCipher
    except ImportError:
        raise MissingExtra(
            f"{variable} is set; install settlement with its `cipher` extra"
        ) from None
    try:
        return AESCipher(Environment(env={AESCipher.CIPHER_KEY: key}))
    except (ValueError, OSError):
        raise InvalidArgument(
            f"{variable} must be 16, 24 or 32 bytes in Base64, as from `openssl rand -base64 32`"
        ) from None


def _point(text: str) -> int | datetime:
    """A position, an ISO date and time, a time of day today, or a duration ago."""
    plain = text.strip()
    if plain.isascii() and plain.isdecimal():
        return int(plain)
    ago = plain.lower().removesuffix("ago").strip().removeprefix("-")
    with suppress(ValueError, OverflowError):
        if _DURATION.fullmatch(ago) and ago[-1].isalpha():
            return datetime.now(UTC) - timedelta(seconds=_seconds(ago))
        spelt = re.sub(r" ?(utc|z)$", "Z", plain, flags=re.IGNORECASE).upper()
        spelt = re.sub(r"(^|[ T])(\d):", r"\g<1>0\2:", spelt)
        if re.match(r"\d\d:", spelt):
            moment = datetime.combine(datetime.now().date(), time.fromisoformat(spelt))
        else:
            moment = datetime.fromisoformat(spelt)
        return moment.astimezone()
    raise typer.BadParameter(
        f"{text!r} is neither a position nor a time such as 14:05, 2027-01-04T14:05Z or 2h"
    )


_POINTS = "A position in the log, or a time such as 14:05, 2027-01-04T14:05Z or 2h (ago)."

POINT = typer.Argument(parser=_point, metavar="POSITION_OR_TIME", help=_POINTS)

At = Annotated[Any, typer.Option(parser=_point, metavar="POSITION_OR_TIME", help=_POINTS)]
