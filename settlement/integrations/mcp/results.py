"""What an agent gets for a tool's result."""

import json
from typing import NamedTuple

from settlement import Error, Outcome
from settlement.integrations.mcp.wire import Json


class Ending(NamedTuple):
    """What to publish for a remote call. `is_servers` says that nothing is left running there."""

    outcome: Outcome
    value: object = None
    error: Error | None = None
    is_servers: bool = True

    @classmethod
    def of_result(cls, result: Json) -> Ending:
        value = value_of(result)
        if not result.get("isError"):
            return cls(Outcome.SUCCEEDED, value)
        if isinstance(value, str):
            return cls(Outcome.FAILED, error=Error("ToolError", value))
        return cls(Outcome.FAILED, value, Error("ToolError", "the tool reported an error"))

    @classmethod
    def of_error(cls, error: Json) -> Ending:
        message = f"{error.get('message')} (code {error.get('code')})"
        return cls(Outcome.FAILED, error.get("data"), Error("MCPError", message))

    @classmethod
    def without_result(cls, outcome: Outcome, reason: str) -> Ending:
        return cls(outcome, error=Error(outcome.value, reason), is_servers=False)


def value_of(result: Json) -> object:
    """The structured content or the text, if that says all. Otherwise both fields, as sent."""
    blocks, structured = result.get("content") or [], result.get("structuredContent")
    texts = [block.get("text", "") for block in blocks if block.get("type") == "text"]
    if len(texts) == len(blocks):
        if structured is None:
            return "\n".join(texts)
        if not texts or _says_the_same(texts, structured):
            return structured
    return {key: result[key] for key in ("content", "structuredContent") if key in result}


def _says_the_same(texts: list[str], structured: object) -> bool:
    """Servers repeat a value as JSON, a list item by item, and may wrap it as `result`."""
    forms = [structured]
    if isinstance(structured, dict) and list(structured) == ["result"]:
        forms.append(structured["result"])
    return any(said in (form, [form]) for said in (texts, [*map(_parsed, texts)]) for form in forms)


def _parsed(text: str) -> object:
    try:
        return json.loads(text)
    except ValueError, RecursionError:
        return text
