"""Reads a thread's messages: the receipts in them, and the tool calls that lack answers."""

import operator
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from itertools import chain
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langgraph.types import Overwrite

from settlement.integrations.call_ids import distinct
from settlement.integrations.manifests import FIELD, Manifest


def messages_in(value: object, depth: int = 4) -> list[BaseMessage]:
    """The messages in a state or in writes, under whichever keys."""
    if isinstance(value, BaseMessage):
        return [value]
    if isinstance(value, Overwrite):
        return messages_in(value.value, depth)
    if not (depth and isinstance(value, Mapping | list | tuple)):
        return []
    items = list(value.values() if isinstance(value, Mapping) else value)
    # Each step reads the whole conversation, so its usual form gets no loop in Python.
    if all(issubclass(kind, BaseMessage) for kind in set(map(type, items))):
        return items
    return list(chain.from_iterable(messages_in(item, depth - 1) for item in items))


def manifests_in(messages: Iterable[BaseMessage], thread: str) -> set[Manifest]:
    ours = [m.response_metadata for m in messages if FIELD in m.response_metadata]
    return {manifest for metadata in ours if (manifest := Manifest.read(metadata, thread))}


def empty_waits(messages: Sequence[BaseMessage]) -> int:
    """The count as of the last message of ours; whatever the user says starts it afresh."""
    for message in reversed(messages):
        if isinstance(message, HumanMessage):
            break
        if FIELD in message.response_metadata:
            return int(message.response_metadata[FIELD].get("empty_waits", 0))
    return 0


def last_reply(messages: Sequence[BaseMessage]) -> AIMessage | None:
    return next((m for m in reversed(messages) if isinstance(m, AIMessage)), None)


async def repaired(
    messages: Sequence[BaseMessage], answer: Callable[[Any], Awaitable[str]]
) -> list[BaseMessage] | None:
    """The messages as a provider will accept them, or None if they are so already.

    Every tool call then has an id of its own, and an answer right after its message.

    Args:
        messages: A thread's messages.
        answer: Gives the text for a call that was never answered.
    """
    fixed: list[BaseMessage] = []
    made: set[str | None] = set()
    place = 0
    while place < len(messages):
        message, place = messages[place], place + 1
        if not isinstance(message, AIMessage):
            # A parent graph appends the answers that were inserted in its subgraph.
            fixed += [message] * (message.id not in made)
            continue
        start = place
        while place < len(messages) and isinstance(messages[place], ToolMessage):
            place += 1
        answers: list[Any] = [m for m in messages[start:place] if m.id not in made]
        fixed += await _answered(message, answers, answer, made)
    is_same = len(fixed) == len(messages) and all(map(operator.is_, fixed, messages, strict=True))
    return None if is_same else fixed


async def _answered(
    reply: AIMessage,
    answers: list[ToolMessage],
    answer: Callable[[Any], Awaitable[str]],
    made: set[str | None],
) -> list[BaseMessage]:
    calls: list[Any] = [*reply.tool_calls, *reply.invalid_tool_calls]
    given = [call["id"] for call in calls]
    ids = distinct(given)
    if ids == given and set(ids) <= {found.tool_call_id for found in answers}:
        return [reply, *answers]
    paired: list[BaseMessage] = []
    for number, (call, id) in enumerate(zip(calls, ids, strict=True)):
        if found := next((a for a in answers if a.tool_call_id == (call["id"] or "")), None):
            answers = [other for other in answers if other is not found]
            paired.append(found.model_copy(update={"tool_call_id": id}))
        else:
            made.add(message_id := f"{reply.id}-answer-{number}")
            text = await answer(call)
            paired.append(ToolMessage(text, tool_call_id=id, name=call["name"], id=message_id))
    calls = [call | {"id": id} for call, id in zip(calls, ids, strict=True)]
    valid = len(reply.tool_calls)
    update = {"tool_calls": calls[:valid], "invalid_tool_calls": calls[valid:]}
    return [reply.model_copy(update=update), *paired, *answers]
