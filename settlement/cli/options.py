"""The options that commands share, and the ledger that they lead to."""

import os
import re
from datetime import UTC, datetime
from typing import Annotated, Any

import typer
lazy from eventsourcing.persistence import Cipher
lazy from eventsourcing.utils import Environment

import settlement
from settlement.domain.errors import InvalidArgument, MissingExtra
lazy from projections.times import parse_duration, parse_time
lazy from settlement.ledger.audit import diagnosis, trails
lazy from settlement.ledger.engine.resources import Resources

DB, SCHEMA, KEY = "SETTLEMENT_DB", "SETTLEMENT_SCHEMA", "SETTLEMENT_CIPHER_KEY"
NEW_KEY = "SETTLEMENT_NEW_CIPHER_KEY"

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
    return trails.find(resources(ledger), prefix)


def known_agent(ledger: settlement.Ledger, name: str) -> str:
    """The library takes any name for an idle agent; at a terminal it is more likely a slip."""
    diagnosis.check_known(resources(ledger), name)
    return name


def by_owner(ledger: settlement.Ledger, prefixes: list[str]) -> dict[str, list[str]]:
    """Whole ids, under the agents that opened them."""
    owned: dict[str, list[str]] = {}
    for id in dict.fromkeys([full_id(ledger, prefix) for prefix in prefixes]):
        owned.setdefault(diagnosis.state_of(resources(ledger), id).agent, []).append(id)
    return owned


def now(ledger: settlement.Ledger) -> datetime:
    return datetime.fromtimestamp(resources(ledger).clock.estimate(), UTC)


def _seconds(text: str | float) -> float:
    try:
        return parse_duration(str(text))
    except InvalidArgument as error:
        raise typer.BadParameter(str(error)) from None


def _age(text: str) -> float:
    if re.fullmatch(r"[\d.]+", text.strip()):
        raise typer.BadParameter(f"give {text!r} a unit, as in 12h or 30d")
    return _seconds(text)


def duration(help: str, *, needs_unit: bool = False) -> Any:
    return typer.Option(parser=_age if needs_unit else _seconds, metavar="DURATION", help=help)


def cipher(variable: str = KEY) -> Cipher | None:
    """The key has no option: every user of a machine can read command lines."""
    if (key := os.environ.get(variable)) is None:
        return None
    try:
        from eventsourcing.cryptography import AESCipher
    except ImportError:
        raise MissingExtra(
            f"{variable} is set; install settlement with its `cipher` extra"
        ) from None
    try:
        return AESCipher(Environment(env={AESCipher.CIPHER_KEY: key}))
    except ValueError, OSError:
        raise InvalidArgument(
            f"{variable} must be 16, 24 or 32 bytes in Base64, as from `openssl rand -base64 32`"
        ) from None


def _point(text: str) -> int | datetime:
    """A position or a time."""
    if re.fullmatch(r"[0-9]{1,30}", text.strip()):
        return int(text)
    try:
        return parse_time(text, datetime.now(UTC))
    except InvalidArgument as error:
        raise typer.BadParameter(f"it is neither a position nor a time: {error}") from None


_POINTS = "A position in the log, or a time such as 14:05, 2027-01-04T14:05Z or 2h (ago)."

POINT = typer.Argument(parser=_point, metavar="POSITION_OR_TIME", help=_POINTS)

At = Annotated[Any, typer.Option(parser=_point, metavar="POSITION_OR_TIME", help=_POINTS)]
