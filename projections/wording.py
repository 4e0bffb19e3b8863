"""Events and stories in words, for the terminal and for the pages."""

from collections.abc import Mapping
from datetime import datetime

from projections.stories import Story, duration
from projections.trail import TrailEntry

# Shown in a column of their own, or of use to the reducers alone. `--json` has them all.
_OMITTED = {"agent", "key", "position", "activity", "silence", "generation", "trace", "route"}
_OMITTED |= {"digest"}
_USUAL = {"run": 1, "max_attempts": 1}


def clock_time(at: datetime) -> str:
    return f"{at:%Y-%m-%d %H:%M:%S.%f}"[:-3]


def facts(entry: TrailEntry) -> str:
    return " ".join(
        f"{name}={_fact(fact)}"
        for name, fact in entry.facts.items()
        if fact and name not in _OMITTED and fact != _USUAL.get(name)
    )


def _fact(fact: object) -> str:
    if isinstance(fact, Mapping):
        return f"{fact['size']}B"
    if isinstance(fact, tuple):
        return ",".join(fact) if len(fact) <= 2 else f"{len(fact)} tasks"
    return fact.isoformat(timespec="seconds") if isinstance(fact, datetime) else str(fact)


def fate(story: Story) -> str:
    parts = [
        story.outcome,
        story.route,
        f"{story.disposition or 'reserved'} in {story.message_id}"
        if story.message_id
        else story.disposition,
        story.attempts and f"attempts {story.attempts}",
        story.duplicates and f"duplicates {story.duplicates}",
    ]
    return ", ".join(str(part) for part in parts if part)


def times(story: Story) -> str:
    return ", ".join(
        f"{state} {duration(spent)}" for state, spent in story.time_in.items() if spent
    )
