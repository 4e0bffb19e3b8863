"""Compares histories that a run has merged, repaired, trimmed or compacted.

Positions in them mean nothing. What is new is whatever follows the last stored response, less the
parts after it that are stored too.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self
from uuid import uuid4

from pydantic_ai.messages import ModelMessage, ModelResponse

_ID = "settlement_id"


def identified(response: ModelResponse) -> ModelResponse:
    """A copy with an id of its own. Neither a timestamp nor a provider's id is unique."""
    return replace(response, metadata={**(response.metadata or {}), _ID: uuid4().hex})


def response_id(response: ModelResponse) -> str:
    """Responses that no run of ours received are told apart by their timestamps."""
    return str((response.metadata or {}).get(_ID) or f"{response.timestamp.timestamp():.6f}")


def identity(part: object) -> object:
    """What stays the same when a part is stored and loaded, or its content is rewritten."""
    if (timestamp := getattr(part, "timestamp", None)) is None:
        return part
    return type(part).__name__, timestamp, getattr(part, "tool_call_id", None)


def after(history: Sequence[ModelMessage], response: str | None) -> int:
    """The place after the response with this id, or 0 if the history does not have it."""
    for index in reversed(range(len(history))):
        message = history[index]
        if isinstance(message, ModelResponse) and response_id(message) == response:
            return index + 1
    return 0


def last_response(history: Sequence[ModelMessage]) -> str | None:
    return next((response_id(m) for m in reversed(history) if isinstance(m, ModelResponse)), None)


def identities(messages: Sequence[ModelMessage]) -> list[object]:
    return [identity(part) for message in messages for part in message.parts]


def without(messages: Sequence[ModelMessage], parts: list[object]) -> list[ModelMessage]:
    """The messages, less one request part for each of `parts`, which are used up."""
    kept: list[ModelMessage] = []
    for message in messages:
        if isinstance(message, ModelResponse):
            kept.append(message)
            parts = []
            continue
        new = []
        for part in message.parts:
            if (same := identity(part)) in parts:
                parts.remove(same)
            else:
                new.append(part)
        if new:
            kept.append(replace(message, parts=new))
    return kept


class Ending(NamedTuple):
    """How a stored history ends: its last response, and the parts that follow that."""

    response: str | None
    parts: list[object]

    @classmethod
    def of(cls, history: Sequence[ModelMessage]) -> Self:
        last = last_response(history)
        return cls(last, identities(history[after(history, last) :]))

    def extended(self, messages: Sequence[ModelMessage]) -> Self:
        later = self.of(messages)
        return later if later.response else self._replace(parts=self.parts + later.parts)

    def is_in(self, history: Sequence[ModelMessage]) -> bool:
        start, missing = after(history, self.response), list(self.parts)
        without(history[start:], missing)
        return not missing and bool(start or not self.response)

    def followed_in(self, history: Sequence[ModelMessage]) -> list[ModelMessage]:
        """What `history` has beyond this ending."""
        return without(history[after(history, self.response) :], list(self.parts))
