"""Repairs the ids of a response's tool calls, which some providers leave empty or repeat."""

from collections.abc import Iterable
from uuid import uuid4


def distinct(ids: Iterable[str | None]) -> list[str]:
    """The same ids, with a new one in place of each that is empty or has come before."""
    kept: dict[str, None] = {}
    for id in ids:
        kept[id if id and id not in kept else f"call_{uuid4().hex[:24]}"] = None
    return list(kept)
