"""A log that breaks the rules is found out when it is replayed."""

import pytest

from settlement.domain import agent as agents, commands as c, events as e, invocation
from settlement.domain.errors import CorruptLedger
from settlement.domain.states import InvocationState
from settlement.domain.vocabulary import Binding, Mode, Outcome

OPENED = e.Opened(
    at=1,
    invocation_id="inv_1",
    agent="p",
    generation=0,
    key="t",
    kind="agent",
    position=1,
    silence=None,
)
PRODUCED = e.ResultProduced(at=1, invocation_id="inv_1", outcome=Outcome.SUCCEEDED)
PERSISTED, QUEUED = (
    e.Persisted(at=1, invocation_id="inv_1"),
    e.LateQueued(at=1, invocation_id="inv_1", position=1),
)
READY = [OPENED, PRODUCED, PERSISTED, QUEUED]
ADMITTED = e.CallerAdmitted(at=1, invocation_id="inv_1", message_id="m")
DELIVERED = e.Settled(at=1, invocation_id="inv_1", disposition="delivered", message_id="m")
STARTED = e.AttemptStarted(at=1, invocation_id="inv_1", attempt="a", lease=1)
ACCEPTED, RESERVED = (
    e.CallAccepted(at=1, invocation_id="inv_1", message_id="m"),
    e.CallReserved(at=1, invocation_id="inv_1", message_id="m"),
)


@pytest.mark.parametrize(
    "log",
    [
        [PRODUCED],
        [OPENED, OPENED],
        [OPENED, PERSISTED],
        [OPENED, PRODUCED, PRODUCED],
        [OPENED, PRODUCED, QUEUED],
        [OPENED, PRODUCED, PERSISTED, PERSISTED],
        [OPENED, PRODUCED, PERSISTED, e.ResultLost(at=1, invocation_id="inv_1", reason="r")],
        [*READY, DELIVERED],
        [*READY, e.Settled(at=1, invocation_id="inv_1", disposition="delivered")],
        [*READY, ADMITTED, ADMITTED],
        [
            *READY,
            ADMITTED,
            e.Settled(at=1, invocation_id="inv_1", disposition="delivered", message_id="other"),
        ],
        [*READY, ADMITTED, DELIVERED, DELIVERED],
        [*READY, e.BodiesErased(at=1, invocation_id="inv_1")],
        [OPENED, STARTED, STARTED],
        [OPENED, e.AttemptAbandoned(at=1, invocation_id="inv_1", reason="r")],
        [OPENED, RESERVED, RESERVED],
        [OPENED, ACCEPTED, ACCEPTED],
        [OPENED, e.CallReleased(at=1, invocation_id="inv_1", message_id="m")],
        [OPENED, e.Woken(at=1, agent="p")],
    ],
    ids=lambda log: "-".join(event.TOPIC for event in log),
)
def test_an_invocations_last_event_is_impossible(log):
    state = InvocationState("inv_1")
    for event in log[:-1]:
        state = invocation.evolve(state, event)
    cause = f"event {len(log)} of inv_1, which is {state.state if log[:-1] else 'not opened'}"
    with pytest.raises(CorruptLedger, match=f"{log[-1].TOPIC} cannot be {cause}"):
        invocation.evolve(state, log[-1])


TURN = e.TurnStarted(at=1, agent="p", turn="x", lease=1, binding=Binding.CONTROL, activity=0)
PARKED = e.Parked(at=1, agent="p", turn="x", tasks=(), mode=Mode.ANY, unsettled=0)
ENDED, IN_TURN = e.TurnEnded(at=1, agent="p", turn="x"), c.StartTurn(agent="p", turn="turn")


@pytest.mark.parametrize(
    ("before", "event"),
    [
        (IN_TURN, TURN),
        (c.Close(agent="p"), TURN),
        (c.Wake(agent="p"), ENDED),
        (IN_TURN, ENDED),
        (c.Wake(agent="p"), PARKED),
        (IN_TURN, PARKED),
        (IN_TURN, e.Unparked(at=1, agent="p")),
        (c.Wake(agent="p"), PRODUCED),
    ],
)
def test_an_agents_event_is_impossible(p, before, event):
    p.handle(before)
    with pytest.raises(CorruptLedger, match="cannot be event 2 of agent 'p'"):
        agents.evolve(p.agent, event)


def test_events_are_frozen_and_refuse_facts_that_they_do_not_know(p):
    event = p.finish()[0]
    with pytest.raises(ValueError, match="frozen"):
        event.outcome = Outcome.FAILED
    with pytest.raises(ValueError, match="Extra inputs"):
        e.Persisted(at=1, invocation_id="inv_1", valeu=None)
    assert (e.TOPICS["Persisted"], e.Persisted.class_version) == (e.Persisted, 1)


def test_an_events_type_is_the_name_of_its_class():
    assert [kind.model_fields["type"].default for kind in e.TOPICS.values()] == list(e.TOPICS)


def test_the_defaults_that_stored_events_leave_out_are_fixed():
    assert (OPENED.run, OPENED.max_attempts, ADMITTED.truncated) == (1, 1, False)
    assert (ENDED.failed, ENDED.lapsed, ENDED.strikes) == (False, False, 0)
    assert not e.CallTaken(at=1, agent="p", call="c").answered
    assert not DELIVERED.truncated
