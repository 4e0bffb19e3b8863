"""Repairs the ids of a response's tool calls, which some providers leave empty or repeat."""

from collections.abc import Iterable
from uuid import uuid4


def distinct(ids: Iterable[str | None], taken: Iterable[object] = ()) -> list[str]:
    """The same ids, with a new one in place of each that is empty, repeated or `taken`."""
    kept: dict[str, None] = {}
    earlier = set(taken)
    for id in ids:
        is_free = id not in kept and id not in earlier
        kept[id if id and is_free else f"call_{uuid4().hex[:24]}"] = None
    return list(kept)
