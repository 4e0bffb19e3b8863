"""A trail as one self-contained page, with a lane for each agent."""

from base64 import b64encode
from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from hashlib import sha256
from importlib.resources import files
from string import Template

from projections import drawing, wording
from projections.stories import Story
from projections.trail import TrailEntry


def page(title: str, trail: Sequence[TrailEntry], stories: Sequence[Story], now: datetime) -> str:
    streams: dict[tuple[str, str | None], list[TrailEntry]] = {}
    for entry in trail:
        streams.setdefault((entry.agent, entry.invocation_id), []).append(entry)
    axis = drawing.Axis(list(streams.values()), now)
    lanes: dict[str, list[str]] = {agent: [] for agent, _ in streams}
    for (agent, id), stream in streams.items():
        if id is None:
            lanes[agent].append(drawing.turns_row(stream, axis))
    by_id = {story.id: story for story in stories}
    for story in stories:
        parent = by_id.get(story.parent or "")
        note = f" for {parent.key}" if parent else ""
        row = drawing.invocation_row(story, streams[story.agent, story.id], axis, note=note)
        lanes[story.agent].append(row)

    package = files("settlement")
    script = (package / "cli/assets/trail.js").read_text("utf-8")
    states = Counter(story.state for story in stories)
    return Template((package / "cli/assets/trail.html").read_text("utf-8")).substitute(
        title=drawing.text(title),
        summary=" · ".join(
            [
                *(f"{count:,} {state}" for state, count in states.items()),
                f"{len(trail):,} events from {wording.clock_time(axis.start)} UTC",
            ]
        ),
        styles=(package / "ui/static/timeline.css").read_text("utf-8"),
        grid=axis.style,
        legend=drawing.LEGEND,
        heading=axis.heading(),
        lanes="\n".join(
            f"<section><h2>{drawing.text(agent)}</h2>\n{''.join(rows)}</section>"
            for agent, rows in lanes.items()
        ),
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
    )
