"""A trail in words, for the terminal."""

from collections.abc import Iterable
from itertools import chain

from projections.stories import Story
from projections.trail import TrailEntry
from projections.wording import clock_time, facts, fate, times
from settlement.cli import terminal

_DEEPEST = 12


def branch(story: Story) -> str:
    indent = "   " * min(story.depth - 1, _DEEPEST) + "└─ " if story.depth else ""
    return indent + story.key + (f" → {story.target}" if story.target else "")


def row(entry: TrailEntry) -> tuple[object, ...]:
    return clock_time(entry.at), entry.agent or None, entry.key or None, entry.event, facts(entry)


def show(trail: Iterable[TrailEntry], stories: Iterable[Story]) -> None:
    terminal.table(map(row, trail), header=("TIME (UTC)", "AGENT", "KEY", "EVENT", "FACTS"))
    rest = iter(stories)
    if first := next(rest, None):
        terminal.say()
        terminal.table(
            ((x.id, branch(x), x.state, fate(x) or None, times(x)) for x in chain([first], rest)),
            header=("INVOCATION", "KEY → TARGET", "STATE", "FATE", "TIME SPENT"),
        )
