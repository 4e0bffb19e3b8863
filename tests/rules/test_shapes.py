"""The words, blank states and value types that users and stored ledgers rely on."""

from dataclasses import FrozenInstanceError, is_dataclass
from enum import StrEnum
from typing import get_args

import pytest

import settlement
from projections.stories import Span, Story
from settlement import domain
from settlement.domain import Decision, answers, vocabulary as v
from settlement.domain.states import AgentState, InvocationState, Tally

PUBLIC = [getattr(settlement, name) for name in settlement.__all__]
VALUES = {
    each
    for each in [*PUBLIC, *vars(answers).values(), Decision, Span, Story]
    if is_dataclass(each) and each.__module__.startswith(("projections", "settlement.domain"))
} - {settlement.TargetMetrics}  # It is a set of counters, which is added up in place.


@pytest.mark.parametrize("kind", sorted(VALUES, key=repr), ids=lambda kind: kind.__name__)
def test_what_users_get_back_is_frozen(kind):
    value = kind(*[None] * len(kind.__slots__))
    with pytest.raises(FrozenInstanceError):
        setattr(value, kind.__slots__[0], 1)


@pytest.mark.parametrize(
    "enum", [x for x in StrEnum.__subclasses__() if x.__module__ == v.__name__]
)
def test_each_word_is_its_name_in_lower_case(enum):
    assert list(enum) == [member.name.lower() for member in enum]


@pytest.mark.parametrize("module", [domain, domain.commands])
def test_every_exported_name_exists(module):
    assert all(hasattr(module, name) for name in module.__all__)


def set_fields(record):
    return {name: value for name, value in record._asdict().items() if value}


def test_replay_starts_from_blank_states():
    blank = InvocationState("id")
    assert blank[:4] == ("id", 0, "pending", 0)
    assert [set_fields(part) for part in blank[4:]] == [
        *({"run": 1, "max_attempts": 1}, {"runs": 1}, {}),
        *({"state": "queued"}, {"holds_bodies": True}, {}),
    ]
    assert set_fields(AgentState("p")) == {"name": "p", "tally": Tally(*[0] * 10)}


@pytest.mark.parametrize("enum", [v.Outcome, v.State, v.Mode, v.Binding])
def test_an_editor_is_offered_every_choice(enum):
    member, text = get_args(getattr(v, f"{enum.__name__}Name"))
    assert (member, get_args(text)) == (enum, tuple(enum))


def test_no_kind_of_activity_cancels_out_another():
    assert AgentState("p", calls_taken=4, tally=Tally(opened=1, settled=2)).activity == 7
