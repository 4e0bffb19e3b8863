"""The options that commands share, and the ledger that they lead to."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Annotated

import typer

import settlement
from settlement.domain.errors import InvalidArgument, MissingExtra

if TYPE_CHECKING:
    from eventsourcing.persistence import Cipher

DB, SCHEMA, KEY = "SETTLEMENT_DB", "SETTLEMENT_SCHEMA", "SETTLEMENT_CIPHER_KEY"

_DB = typer.Option(
    "--db", envvar=DB, metavar="PATH_OR_URL", help="A SQLite file or a PostgreSQL URL."
)
Db = Annotated[str, _DB]
OptionalDb = Annotated[str | None, _DB]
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
    return settlement.Ledger(db, schema=schema, create=create, cipher=_cipher())


def _cipher() -> Cipher | None:
    """The key has no option: every user of a machine can read command lines."""
    if (key := os.environ.get(KEY)) is None:
        return None
    from eventsourcing.utils import Environment

    try:
        from eventsourcing.cryptography import AESCipher
    except ImportError:
        raise MissingExtra(f"{KEY} is set; install settlement with its `cipher` extra") from None
    try:
        return AESCipher(Environment(env={AESCipher.CIPHER_KEY: key}))
    except (ValueError, OSError):
        raise InvalidArgument(
            f"{KEY} must be 16, 24 or 32 bytes in Base64, as from `openssl rand -base64 32`"
        ) from None
