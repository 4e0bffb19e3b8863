"""A trail as one self-contained page, with a lane for each agent."""

from base64 import b64encode
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime
from hashlib import sha256
from html import escape
from importlib.resources import files
from string import Template

from projections.stories import Story, duration
from projections.trail import TrailEntry
from settlement.cli import terminal, timeline

_TICKS = 5
_MARKS = {
    "AttemptStarted": "attempt",
    "DuplicateSuppressed": "duplicate",
    "EvidenceKept": "duplicate",
    "Settled": "settled",
}


def _text(value: object) -> str:
    return escape(terminal.inert(value))


class _Axis:
    """From the first event to a little past the last, where unfinished stays run off the edge."""

    def __init__(self, trail: Sequence[TrailEntry]) -> None:
        self.start = min(entry.at for entry in trail)
        self.seconds = max((max(entry.at for entry in trail) - self.start).total_seconds(), 0.005)

    def _share(self, at: datetime, later: float = 0) -> float:
        return min(((at - self.start).total_seconds() + later) / self.seconds * 96, 100)

    def bar(self, look: str, start: datetime, seconds: float) -> str:
        left = self._share(start)
        width = self._share(start, seconds) - left
        return f'<i class="{look}" style="left:{left:.2f}%;width:{width:.2f}%"></i>'

    def mark(self, look: str, at: datetime) -> str:
        return f'<b class="{look}" style="left:{self._share(at):.2f}%"></b>'

    def ticks(self) -> str:
        return "".join(
            f'<span style="left:{96 * n / _TICKS}%">{duration(self.seconds * n / _TICKS)}</span>'
            for n in range(_TICKS + 1)
        )


def page(title: str, trail: Sequence[TrailEntry], stories: Sequence[Story]) -> str:
    axis = _Axis(trail)
    streams: dict[tuple[str, str | None], list[TrailEntry]] = {}
    for entry in trail:
        streams.setdefault((entry.agent, entry.invocation_id), []).append(entry)
    lanes: dict[str, list[str]] = {agent: [] for agent, _ in streams}
    for (agent, id), stream in streams.items():
        if id is None:
            lanes[agent].append(_life(stream, axis))
    by_id = {story.id: story for story in stories}
    for story in stories:
        parent = by_id.get(story.parent or "")
        lanes[story.agent].append(_invocation(story, parent, streams[story.agent, story.id], axis))

    assets = files(__package__) / "assets"
    script = (assets / "trail.js").read_text("utf-8")
    states = Counter(story.state for story in stories)
    return Template((assets / "trail.html").read_text("utf-8")).substitute(
        title=_text(title),
        summary=" · ".join(
            [
                *(f"{count:,} {state}" for state, count in states.items()),
                f"{len(trail):,} events from {timeline.clock_time(axis.start)} UTC",
            ]
        ),
        ticks=axis.ticks(),
        lanes="\n".join(
            f"<section><h2>{_text(agent)}</h2>\n{''.join(rows)}</section>"
            for agent, rows in lanes.items()
        ),
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
    )


def _life(stream: Sequence[TrailEntry], axis: _Axis) -> str:
    def turns() -> Iterator[str]:
        for index, entry in enumerate(stream):
            if entry.event == "TurnStarted":
                later = (stream[n] for n in range(index, len(stream)))
                end = next((x for x in later if x.event in ("TurnEnded", "Reset", "Closed")), None)
                seconds = (end.at - entry.at).total_seconds() if end else axis.seconds * 2
                yield axis.bar(
                    "failed" if end and end.facts.get("failed") else "turn", entry.at, seconds
                )

    return _row("<em>turns</em>", "".join(turns()), "", "", stream)


def _invocation(
    story: Story, parent: Story | None, stream: Sequence[TrailEntry], axis: _Axis
) -> str:
    name = _text(story.key) + (f" <small>→ {_text(story.target)}</small>" if story.target else "")
    if parent:
        name = f"↳ {name} <small>for {_text(parent.agent)} {_text(parent.key)}</small>"
    bars = [axis.bar(span.state, span.start, span.seconds) for span in story.spans]
    marks = [axis.mark(_MARKS[x.event], x.at) for x in stream if x.event in _MARKS]
    unsuccessful = story.outcome not in (None, "succeeded")
    fate = (
        f'<mark class="{story.state}">{story.state}</mark> '
        f'<span class="{"bad" if unsuccessful else ""}">{_text(timeline.fate(story))}</span>'
    )
    heading = f"{story.id}  {timeline.times(story)}\n"
    return _row(name, "".join(dict.fromkeys(bars + marks)), fate, heading, stream)


def _row(name: str, track: str, fate: str, heading: str, stream: Sequence[TrailEntry]) -> str:
    events = "\n".join(
        _text(f"{timeline.clock_time(x.at)}  {x.event:20} {timeline.facts(x)}") for x in stream
    )
    return (
        f'<details><summary><span>{name}</span><span class="track">{track}</span>'
        f"<span>{fate}</span></summary><pre>{heading}{events}</pre></details>\n"
    )
