"""Tells code which turns and attempts it runs inside.

The blocks are kept in a context variable, so tasks that a block starts inherit them. They are
matched by the ledger's id, so a turn of a `Ledger` is also found through an `AsyncLedger`.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from settlement.ledger.engine.engine import Engine

ATTEMPT = ""
"""The subject of an attempt's block. That of a turn is its agent's name, which is never empty."""


@dataclass(slots=True)
class _Block:
    ledger_id: str
    subject: str
    value: object
    ended: bool = False


_blocks: ContextVar[tuple[_Block, ...]] = ContextVar("settlement_enclosing", default=())


@contextmanager
def inside(engine: Engine, subject: str, value: object) -> Iterator[None]:
    """Let `find` give `value` until the block ends, in whichever context it ends."""
    block = _Block(engine.resources.backend.ledger_id, subject, value)
    _blocks.set((block, *[outer for outer in _blocks.get() if not outer.ended]))
    try:
        yield
    finally:
        block.ended = True


async def find(engine: Engine, subject: str) -> Any:
    """The value of the innermost open block about `subject`, or None."""
    wanted = engine.resources.backend.ledger_id, subject, False
    return next(
        (b.value for b in _blocks.get() if (b.ledger_id, b.subject, b.ended) == wanted), None
    )
