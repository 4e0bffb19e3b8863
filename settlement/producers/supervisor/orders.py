"""What a caller asks of its supervisor.

Each order is pickled onto a socket of its own, which is passed over the control socket. The answer
comes back on it. So secrets reach no file or command line, and a caller that is interrupted in the
middle of one order spoils no other.
"""

from typing import NamedTuple

DONE = b"."
"""The answer to an order that was carried out. Any other text says what went wrong, and no answer
means that the supervisor has gone."""


class LedgerSettings(NamedTuple):
    """How to open a ledger. Commands with equal settings share its connections."""

    url: str
    schema: str | None
    lease: float
    cipher: bytes
    """Pickled, since its class may be found only on the `import_path` of an order."""
    ledger_id: str
    """Tells a ledger from an earlier one in the same place."""


class Program(NamedTuple):
    """What to run, with all that it would have inherited from the caller at that moment."""

    argv: list[str]
    cwd: str
    env: dict[str, str]
    umask: int
    terminal: bool


class Start(NamedTuple):
    """Take the attempt at an invocation, and run its program."""

    ledger: LedgerSettings
    id: str
    agent: str
    program: Program
    max_output: int
    import_path: list[str]
    environ: dict[str, str]
    """The caller's own environment, which libpq or a cipher may read."""


class Release(NamedTuple):
    """Close a ledger as soon as none of its commands is running."""

    ledger: LedgerSettings
