"""Leaves out of a checkpoint the messages that its parent has, so that a step stores only its own.

A chain of such checkpoints leads back to a whole one. A new whole one is stored when the chain
has grown as large as that, so loading costs at most twice what the state does.
"""

from contextlib import suppress
from copy import deepcopy
from operator import attrgetter
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage
from langgraph.checkpoint.base import Checkpoint, CheckpointMetadata

_LEAST_CHAIN = 32 * 1024


class Stored(NamedTuple):
    """A checkpoint as it is stored."""

    checkpoint: Checkpoint
    metadata: CheckpointMetadata
    parent: str | None
    inherited: dict[str, int]
    """By channel, how many of the parent's messages come before those that are here."""
    base: str | None
    """The whole checkpoint that the chain leads back to, unless this is one."""

    def completed(self, parent: Checkpoint) -> Checkpoint:
        values, earlier = self.checkpoint["channel_values"], parent["channel_values"]
        lists = {key: earlier[key][:count] + values[key] for key, count in self.inherited.items()}
        whole: Checkpoint = self.checkpoint | {"channel_values": values | lists}
        return whole


class Tip(NamedTuple):
    """What a saver remembers of the checkpoint that it last stored in a namespace."""

    id: str
    base: str
    room: int
    """Bytes that the chain may still grow by."""
    messages: dict[str, list[Any]]
    """By channel, copies of the messages, since a node may change one in place."""

    def after_storing(self, size: int) -> Tip:
        is_whole = self.id == self.base
        return self._replace(room=max(size, _LEAST_CHAIN) if is_whole else self.room - size)


def increment(
    checkpoint: Checkpoint, metadata: CheckpointMetadata, parent: str | None, tip: Tip | None
) -> tuple[Stored, Tip]:
    """What to store, and the tip that it then is."""
    id, values = checkpoint["id"], checkpoint["channel_values"]
    known = tip.messages if tip else {}
    copies, inherited = {}, {}
    for key, value in values.items():
        if type(value) is list and value and isinstance(value[0], BaseMessage):
            same = _same_start(value, known.get(key, []))
            copies[key] = known.get(key, [])[:same] + [deepcopy(_fields(m)) for m in value[same:]]
            if same:
                inherited[key] = same
    if not (tip and inherited and tip.id == parent != id and tip.room > 0):
        return Stored(checkpoint, metadata, parent, {}, None), Tip(id, id, 0, copies)
    tails = {key: values[key][count:] for key, count in inherited.items()}
    shortened: Checkpoint = checkpoint | {"channel_values": values | tails}
    stored = Stored(shortened, metadata, parent, inherited, tip.base)
    return stored, Tip(id, tip.base, tip.room, copies)


_fields_of_message = attrgetter("__class__", "__dict__", "__pydantic_extra__")


def _fields(message: Any) -> object:
    return _fields_of_message(message) if isinstance(message, BaseMessage) else message


def _same_start(messages: list[Any], copies: list[Any]) -> int:
    with suppress(AttributeError, ValueError):  # Mostly all are the same, which is quickly seen.
        if list(map(_fields_of_message, messages[: len(copies)])) == copies:
            return len(copies)
    count = 0
    with suppress(ValueError):  # An artifact, such as an array, may refuse to be compared.
        for message, copy in zip(messages, copies, strict=False):
            if _fields(message) != copy:
                break
            count += 1
    return count
