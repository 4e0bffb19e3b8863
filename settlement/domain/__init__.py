"""Every rule of the ledger, with no I/O, clock or randomness. Start with `Book`."""

from settlement.domain import commands, events
from settlement.domain.book import Book, Decision
from settlement.domain.contents import Missing, Part

__all__ = ["Book", "Decision", "Missing", "Part", "commands", "events"]
