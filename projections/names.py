"""Finds the name that a misspelt one was meant to be."""

from collections.abc import Iterable
from difflib import get_close_matches

_LONGEST = 100
"""Characters that are compared. The time of a comparison grows with their square."""


def nearest(name: str, known: Iterable[str]) -> str | None:
    """The most similar other name, if any is similar enough. Case does not count."""
    folded = {other.casefold()[:_LONGEST]: other for other in known if other != name}
    close = get_close_matches(name.casefold()[:_LONGEST], folded, n=1, cutoff=0.7)
    return folded[close[0]] if close else None


def suggestion(name: str, known: Iterable[str]) -> str:
    """The end of a message about a name that was not found."""
    return "" if (meant := nearest(name, known)) is None else f"; did you mean {meant!r}?"
