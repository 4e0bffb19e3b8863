"""Tells code which turns and attempts it runs inside.

The blocks are kept in a context variable, so tasks that a block starts inherit them. They are
matched by the ledger's id, so a turn of a `Ledger` is also found through an `AsyncLedger`.
"""

from contextvars import ContextVar
from typing import Any

from settlement.ledger.engine.engine import Engine

ATTEMPT = ""
"""The subject of an attempt's block. That of a turn is its agent's name, which is never empty."""


class Enclosure:
    """A turn's or attempt's block, as the code inside it finds it."""

    def __init__(self, subject: str) -> None:
        self.subject, self.ledger_id, self.ended = subject, "", False
        self.value: object = None

    def enter(self, engine: Engine, value: object) -> None:
        """Let `find` give `value` until `leave`."""
        self.ledger_id, self.value = engine.resources.backend.ledger_id, value
        _blocks.set((self, *[outer for outer in _blocks.get() if not outer.ended]))

    def leave(self) -> None:
        """It may be called from any context."""
        self.ended = True


_blocks: ContextVar[tuple[Enclosure, ...]] = ContextVar("settlement_enclosing", default=())


async def find(engine: Engine, subject: str) -> Any:
    """The value of the innermost open block about `subject`, or None."""
    wanted = engine.resources.backend.ledger_id, subject, False
    return next(
        (b.value for b in _blocks.get() if (b.ledger_id, b.subject, b.ended) == wanted), None
    )
