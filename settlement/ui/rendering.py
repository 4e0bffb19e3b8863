"""Fills in templates. Whatever they print is escaped, with its control codes spelled out."""

import json
from collections.abc import Sequence
from datetime import datetime
from itertools import pairwise
from typing import Any
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from starlette.requests import Request

from projections import drawing
from projections.escaping import inert
from projections.rows import target_of
from projections.stories import duration
from projections.trail import TrailEntry
from settlement import Invocation, Kind
from settlement.team.addresses import Address
from settlement.ui.charts import compact
from settlement.ui.trees import Tree

MAX_EVENTS = 200
"""Events that are listed under one row."""

MAX_SHOWN = 20_000
"""Characters of one value."""


class Links:
    """The app's URLs, wherever it is mounted."""

    def __init__(self, request: Request) -> None:
        self._root = request.scope.get("root_path", "").rstrip("/")

    def __call__(self, path: str, **query: object) -> str:
        given = urlencode({name: x for name, x in query.items() if x not in (None, "")})
        return f"{self._root}/{path}{'?' * bool(given)}{given}"

    def task(self, id: str) -> str:
        return self(f"tasks/{id}")

    def agent(self, name: str) -> str:
        return self("agent", name=name)


def _inert(value: object) -> object:
    return value if isinstance(value, Markup) else inert(value)


def _lines(value: object) -> Markup:
    """A stored value as the content of a `pre`."""
    if isinstance(value, bytes):
        value = value[: MAX_SHOWN + 1].decode(errors="backslashreplace")
    whole = (
        value
        if isinstance(value, str)
        else json.dumps(value, indent=2, ensure_ascii=False, default=repr)
    )
    lines = whole[:MAX_SHOWN].expandtabs(4).replace("\r\n", "\n").split("\n")
    lines += ["… `settlement show --value` prints the whole of a result."] * (
        len(whole) > MAX_SHOWN
    )
    return Markup("\n".join(map(drawing.text, lines)))


def _status(task: Invocation) -> str:
    if task.ended_at:
        return str(task.outcome)
    return "produced" if task.outcome else "running" if task.held else "pending"


def _agent_name(name: str) -> Markup:
    """A subagent's name is mostly a digest, so it is shown as its member and its conversation."""
    address = Address.of(name)
    if not address.member:
        return Markup(drawing.text(name))
    member, conversation = drawing.text(address.member), drawing.text(address.conversation)
    return Markup(
        f'<span title="{drawing.text(name)}">{member} <small>in {conversation}</small></span>'
    )


templates = Environment(
    loader=PackageLoader("settlement.ui"),
    autoescape=True,
    finalize=_inert,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
templates.filters |= {
    "duration": lambda seconds: "-" if seconds is None else duration(seconds),
    "count": "{:,}".format,
    "words": lambda word: str(word).replace("_", " "),
    "clock": lambda at: f"{at:%Y-%m-%d %H:%M:%S}",
    "agent": _agent_name,
    "lines": _lines,
    "status": _status,
    "target": lambda task: target_of(task.kind, task.target),
}


def timeline(
    tree: Tree,
    turns: Sequence[TrailEntry],
    agent: str | None,
    tokens: dict[str, int],
    links: Links,
    now: datetime,
) -> dict[str, Any]:
    """What the timeline's template needs. `turns` are the events of `agent`, if it is of one."""
    axis = drawing.Axis([turns, *tree.streams.values()], now)

    def used_by(name: str | None) -> str:
        return compact(tokens[name]) if name in tokens else ""

    rows = [drawing.turns_row(turns, axis, tokens=used_by(agent))] if turns else []
    for story, following in pairwise([*tree.stories, None]):
        assert story
        anchors = {"Open task": links.task(story.id), "Asking agent": links.agent(story.agent)}
        callee = story.target if story.kind == Kind.AGENT else None
        if callee:
            anchors["Called agent"] = links.agent(callee)
        rows.append(
            drawing.invocation_row(
                story,
                tree.streams[story.id],
                axis,
                tokens=used_by(callee),
                links=anchors,
                most_events=MAX_EVENTS,
                has_children=bool(following and following.depth > story.depth),
            )
        )
    return {
        "axis": axis,
        "heading": Markup(axis.heading()),
        "rows": Markup("".join(rows)),
        "legend": Markup(drawing.LEGEND),
        "left_out": tree.left_out,
        "tokens": compact(sum(tokens.values())) if tokens else None,
    }
