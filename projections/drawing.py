"""Draws a trail as rows of HTML on a time axis, for the trail page and the live one alike."""

import math
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from html import escape
from itertools import pairwise

from projections import wording
from projections.escaping import inert
from projections.rows import target_of
from projections.stories import Story, duration
from projections.trail import TrailEntry
from settlement.domain.vocabulary import State

_MOST_TICKS = 6
_STEPS = [
    *(size * 10.0**power for power in range(-3, 1) for size in (1, 2, 5)),
    *(10, 15, 30),
    *(60 * minutes for minutes in (1, 2, 5, 10, 15, 30)),
    *(3600 * hours for hours in (1, 2, 3, 6, 12)),
]
_TURN_ENDINGS = ("TurnEnded", "Reset", "Closed")
_TAKINGS = ("AttemptStarted", "CallAccepted", "CallReserved", "CallServed")
_MARKS = {
    "AttemptAbandoned": "abandoned",
    "DuplicateSuppressed": "duplicate",
    "EvidenceKept": "duplicate",
    "Settled": "settled",
}

LEGEND = "".join(
    f'<span><{tag} class="{look}"></{tag}>{meaning}</span>'
    for tag, look, meaning in (
        ("i", "waiting", "not taken up"),
        ("i", "running", "running"),
        ("i", "succeeded", "succeeded"),
        ("i", "failed", "failed"),
        ("i", "queued", "result waits"),
        ("i", "admitted", "reserved"),
        ("i", "turn", "turn"),
        ("b", "settled", "settled"),
        ("b", "abandoned", "attempt lost"),
        ("b", "duplicate", "repeat"),
    )
)


def text(value: object) -> str:
    """Stored text as HTML that shows it and does nothing else."""
    return escape(inert(value))


def turns(stream: Sequence[TrailEntry]) -> Iterator[tuple[TrailEntry, TrailEntry | None]]:
    """The start of each turn among an agent's events, and its end if it has one."""
    bounds = [x for x in stream if x.event == "TurnStarted" or x.event in _TURN_ENDINGS]
    for start, end in pairwise([*bounds, None]):
        if start and start.event == "TurnStarted":
            yield start, end


class Axis:
    """From the first event to the last or, while anything has not ended, to now."""

    def __init__(self, streams: Sequence[Sequence[TrailEntry]], now: datetime) -> None:
        times = [entry.at for stream in streams for entry in stream] or [now]
        self.now, self.start = now, min(times)
        self.is_live = any(map(_goes_on, streams))
        end = max(*times, now) if self.is_live else max(times)
        self.seconds = max((end - self.start).total_seconds(), 0.005)
        least = self.seconds / _MOST_TICKS
        days = math.ceil(least / 86400)
        self._step = next((step for step in _STEPS if step >= least), days * 86400)

    def _share(self, at: datetime) -> float:
        return min(max((at - self.start).total_seconds() / self.seconds, 0), 1) * 100

    def bar(self, look: str, start: datetime, end: datetime | None) -> str:
        left = self._share(start)
        width = self._share(end or self.now) - left
        return f'<i class="{look}" style="left:{left:.2f}%;width:{width:.2f}%"></i>'

    def mark(self, look: str, at: datetime) -> str:
        return f'<b class="{look}" style="left:{self._share(at):.2f}%"></b>'

    @property
    def style(self) -> str:
        """For the element around the rows, whose tracks draw their grid from it."""
        return f"--tick:{self._step / self.seconds * 100:.3f}%"

    def heading(self) -> str:
        room = self.seconds * (0.84 if self.is_live else 0.95)
        ticks = "".join(
            f'<span style="left:{n * self._step / self.seconds * 100:.2f}%">'
            f"{duration(n * self._step) if n else 0}</span>"
            for n in range(int(room / self._step) + 1)
        )
        now = '<span class="now">now</span>' * self.is_live
        return (
            f'<div class="axis"><span>Work</span><span class="status">Status</span>'
            f'<span class="track">{ticks}{now}</span>'
            '<span class="time">Time</span><span class="tokens">Tokens</span></div>'
        )


def _goes_on(stream: Sequence[TrailEntry]) -> bool:
    if stream and stream[-1].invocation_id:
        return stream[-1].state is not State.SETTLED
    return any(end is None for _, end in turns(stream))


def turns_row(stream: Sequence[TrailEntry], axis: Axis, *, tokens: str = "") -> str:
    """An agent's own events."""
    spans = list(turns(stream))
    bars = [
        axis.bar(
            "failed" if end and end.facts.get("failed") else "turn",
            start.at,
            end.at if end else None,
        )
        for start, end in spans
    ]
    spent = sum(((end.at if end else axis.now) - start.at).total_seconds() for start, end in spans)
    name = f"<strong>{len(spans):,} turn{'s' * (len(spans) != 1)}</strong>"
    cells = _cells(name, "", "".join(dict.fromkeys(bars)), duration(spent), tokens)
    return _row("turns", 0, "", cells, _events(stream))


def invocation_row(
    story: Story,
    stream: Sequence[TrailEntry],
    axis: Axis,
    *,
    note: str = "",
    tokens: str = "",
    links: Mapping[str, str] | None = None,
    has_children: bool = False,
    most_events: int | None = None,
) -> str:
    """One invocation, which opens to show its events. `links` has URLs, by their words."""
    ended = next((x.at for x in stream if x.event == "Persisted"), None)
    taken = next((x.at for x in stream if x.event in _TAKINGS), None)
    # A producer that takes no attempt may have been at work from the start.
    begun = taken or (stream[0].at if ended else None)
    status = str(story.outcome) if ended else "running" if taken else "pending"
    shapes = [axis.bar("waiting", stream[0].at, begun)] * (begun != stream[0].at)
    shapes += [axis.bar(status, begun, ended)] if begun else []
    shapes += [
        axis.bar(span.state, span.start, span.end)
        for span in story.spans
        if span.state in (State.QUEUED, State.ADMITTED)
    ]
    shapes += [axis.mark(_MARKS[x.event], x.at) for x in stream if x.event in _MARKS]

    target = target_of(story.kind, story.target)
    run = stream[0].facts["run"]
    detail = f"run {run}" if run > 1 else story.key if target else ""
    name = f"<strong>{text(target or story.key)}</strong> <small>{text(detail)}{text(note)}</small>"
    cells = _cells(
        name,
        f'<mark class="{status}">{status.replace("_", " ")}</mark>',
        "".join(dict.fromkeys(shapes)),
        duration(((ended or axis.now) - stream[0].at).total_seconds()),
        tokens,
    )
    anchors = "".join(f'<a href="{text(url)}">{text(x)}</a>' for x, url in (links or {}).items())
    summary = "; ".join(filter(None, [wording.fate(story), wording.times(story)]))
    about = f"<p>{anchors}<code>{story.id}</code><span>{text(summary)}</span></p>"
    fold = '<button class="fold" aria-expanded="true" aria-label="Nested work"></button>'
    return _row(
        story.id, story.depth, fold * has_children, cells, about + _events(stream, most_events)
    )


def _cells(name: str, status: str, track: str, time: str, tokens: str) -> str:
    return (
        f'<span class="name">{name}</span><span class="status">{status}</span>'
        f'<span class="track">{track}</span><span class="time">{time}</span>'
        f'<span class="tokens">{text(tokens)}</span>'
    )


def _events(stream: Sequence[TrailEntry], most: int | None = None) -> str:
    shown = stream[-most:] if most else stream
    lines = [text(f"{wording.clock_time(x.at)}  {x.event:20} {wording.facts(x)}") for x in shown]
    if earlier := len(stream) - len(shown):
        lines.insert(0, f"{earlier:,} earlier events are left out; `settlement trail` prints all.")
    return "<pre>" + "\n".join(lines) + "</pre>"


def _row(id: str, depth: int, fold: str, cells: str, more: str) -> str:
    return (
        f'<div class="row" data-key="{id}" data-depth="{depth}" style="--depth:{min(depth, 8)}">'
        f'{fold}<details><summary>{cells}</summary><div class="more">{more}</div></details></div>\n'
    )
