"""The words, blank states and value types that users and stored ledgers rely on."""

import importlib
import pkgutil
from dataclasses import FrozenInstanceError, is_dataclass

import pytest

import projections
from settlement.domain import commands as c, vocabulary as v
from settlement.domain.states import AgentState, InvocationState, Tally
from settlement.domain.values import Error

MODULES = [
    importlib.import_module(f"projections.{module.name}")
    for module in pkgutil.iter_modules(projections.__path__)
]
VALUES = {Error, v.Settlement} | {
    each for module in MODULES for each in vars(module).values() if is_dataclass(each)
}


@pytest.mark.parametrize("kind", sorted(VALUES, key=repr), ids=lambda kind: kind.__name__)
def test_what_users_get_back_is_frozen(kind):
    value = kind(*[None] * len(kind.__slots__))
    with pytest.raises(FrozenInstanceError):
        setattr(value, kind.__slots__[0], 1)


@pytest.mark.parametrize("enum", v.Word.__subclasses__())
def test_each_word_is_its_name_in_lower_case(enum):
    assert list(enum) == [member.name.lower() for member in enum]


def set_fields(record):
    return {name: value for name, value in record._asdict().items() if value}


def test_replay_starts_from_blank_states():
    assert set_fields(InvocationState("id")) == {
        "id": "id",
        "state": "pending",
        "request_state": "queued",
        "run": 1,
        "runs": 1,
        "max_attempts": 1,
    }
    assert set_fields(AgentState("p")) == {"name": "p", "tally": Tally(0, 0, 0, 0, 0, 0, 0)}


def test_a_command_asks_for_nothing_unusual_by_default():
    assert set_fields(c.Open("", "")) == {"max_attempts": 1, "run": 1}
    assert set_fields(c.StartTurn("", 0)) == {"binding": "conversation"}
    for command in (c.Admit(""), c.Conclude(False), c.EndTurn(""), c.TakeCall("")):
        assert set_fields(command) == {}


def test_no_kind_of_activity_cancels_out_another():
    assert AgentState("p", calls_taken=4, tally=Tally(opened=1, settled=2)).activity == 7
