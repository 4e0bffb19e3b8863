"""What holds after any history at all."""

import copy
from contextlib import suppress
from functools import reduce

from hypothesis import given, strategies as st
from projections.tally import recount

from projections import rows
from settlement.domain import agent as agents, commands as c, invocation
from settlement.domain.errors import Refusal
from settlement.domain.states import AgentState, InvocationState
from settlement.domain.vocabulary import Binding, Disposition, Mode, Outcome, State
from tests.support.rules import CANCEL, LEASE, NOTE, ONE, SUCCESS, TWO, Desk

ENDINGS = [
    SUCCESS,
    SUCCESS._replace(value=TWO),
    SUCCESS._replace(attempt="a1"),
    c.Publish(Outcome.FAILED, error=TWO),
    c.Publish(Outcome.TIMED_OUT),
    c.Announce(Outcome.SUCCEEDED),
    CANCEL,
]
ORPHANINGS = [c.Dispose(Disposition.REQUESTER_RESET), c.Dispose(Disposition.WORK_ITEM_CLOSED)]
IDEMPOTENT = [
    *ENDINGS,
    *ORPHANINGS,
    c.Open("t", "agent", "p"),
    c.Expire(),
    *(c.StartAttempt(attempt, LEASE) for attempt in ("a1", "a2")),
    *(c.Abandon(attempt, Outcome.LOST, "it died") for attempt in ("a1", "a2")),
    c.NoteProgress("a1", NOTE),
    *(c.Admit("m", request=q, reserve=r) for q in (False, True) for r in (False, True)),
    *(c.Conclude(written, request=q) for written in (False, True) for q in (False, True)),
    c.Dispose(Disposition.DISMISSED),
    c.Repeat("admit", "m"),
    c.Serve("turn"),
    c.AddChild("inv_child"),
    c.Erase(),
]
AGENT_IDEMPOTENT = [
    *(c.StartTurn(turn, LEASE, if_due=due) for turn in ("turn", "other") for due in (False, True)),
    c.StartTurn("turn", LEASE, Binding.CONTROL),
    c.StartTurn("other", LEASE, Binding.WORK_ITEM, "w", ("call",)),
    *(c.EndTurn(turn, failed) for turn in ("turn", "other") for failed in (False, True)),
    c.AdmitOutsideTurn(),
    c.CloseWorkItem("w"),
    *("wake", "pause", "resume", "unload", "close"),
]
# Each of these means "one more" by nature. Where a retry must not count twice, the ledger's
# operation sees to that: by an offset for output, and by the key of the new run for AddRun.
COUNTING = [c.NoteOutput("a1", ONE), c.AddRun("inv_next")]
AGENT_COUNTING = ["reset", c.TakeCall("call"), c.StartTurn("usurper", LEASE, takeover=True)]
PARKS = [c.Park((), mode, 1, timeout) for mode in Mode for timeout in (None, 40)]

STEPS = st.sampled_from(
    [*IDEMPOTENT * 2, *COUNTING, *AGENT_IDEMPOTENT, *AGENT_COUNTING, *PARKS, 25.0, 25.0, 100.0]
)


def take(desk, step, key="t"):
    """Take a step as the ledger would: a refusal changes nothing."""
    with suppress(Refusal):
        if isinstance(step, float):
            desk.now += step
        elif isinstance(step, c.Park):
            if desk.agent.turn and desk.task.state not in (State.ADMITTED, State.SETTLED):
                desk.park("t", mode=step.mode, timeout=step.timeout)
        elif not isinstance(step, c.InvocationCommand):
            desk.tell(step)
        elif not (isinstance(step, c.AddRun) and desk.tasks[key].running):
            desk.do(step, key)


@st.composite
def histories(draw):
    """An agent that has called itself, so that it meets both sides of every rule."""
    desk = Desk()
    limits = {
        "silence": draw(st.sampled_from([None, 60.0])),
        "deadline": draw(st.sampled_from([None, 1050.0])),
    }
    desk.open(kind="agent", target="p", turn="turn", max_attempts=2, **limits)
    for step in draw(st.lists(STEPS, max_size=25)):
        take(desk, step)
    return desk


def after(desk, *steps):
    """A copy of the desk that has gone on. A step is a command, or a command and a key."""
    desk = copy.copy(desk)
    desk.tasks, desk.logs = dict(desk.tasks), {}
    for step in steps:
        take(desk, *(step if type(step) is tuple else [step]))
    return desk


def essence(desk, *ignored):
    """The states, without the duplicate record and the lengths of their streams."""
    blank = dict.fromkeys(["version", "duplicates", *ignored])
    tasks = {key: task._replace(**blank) for key, task in desk.tasks.items()}
    return tasks, desk.agent._replace(version=None)


def test_every_command_is_covered_here():
    steps = [*IDEMPOTENT, *COUNTING, *AGENT_IDEMPOTENT, *AGENT_COUNTING, *PARKS, c.Await(1)]
    every = {*c.InvocationCommand.__args__, *c.AgentCommand.__args__} - {c.Switch}
    assert {type(step) for step in steps} - {str} == every


@given(histories())
def test_repeating_a_command_changes_nothing_but_the_duplicate_record(desk):
    for command in IDEMPOTENT + AGENT_IDEMPOTENT:
        once = after(desk, command)
        assert essence(after(once, command)) == essence(once), command


@given(histories())
def test_parking_again_only_renumbers_the_wait(desk):
    for park in PARKS:
        once, twice = after(desk, park), after(desk, park, park)
        assert twice.agent.tally == once.agent.tally
        assert (twice.agent.park or ())[1:] == (once.agent.park or ())[1:]


@given(histories(), st.sampled_from(IDEMPOTENT))
def test_commands_on_different_invocations_commute(desk, other):
    desk.open("u", kind="agent", target="p")
    for command in IDEMPOTENT:
        one, two = after(desk, command, (other, "u")), after(desk, (other, "u"), command)
        assert essence(one, "queued_position") == essence(two, "queued_position")


@given(histories())
def test_a_result_commutes_with_the_callers_going_away(desk):
    for orphaning in ORPHANINGS:
        for ending in ENDINGS:
            one, two = after(desk, orphaning, ending), after(desk, ending, orphaning)
            if not (desk.task.orphaned or one.task.running):
                assert essence(one, "orphaned") == essence(two, "orphaned")


@given(histories(), st.sampled_from(PARKS))
def test_a_result_commutes_with_the_wait_for_it(desk, park):
    if desk.task.running and not desk.task.orphaned:
        assert essence(after(desk, park, SUCCESS)) == essence(after(desk, SUCCESS, park))


@given(histories())
def test_it_makes_no_difference_when_a_passed_deadline_is_noticed(desk):
    if desk.task.deadline:
        desk.now = max(desk.now, desk.task.deadline)
        for ending in ENDINGS:
            assert after(desk, c.Expire(), ending).task == after(desk, ending, c.Expire()).task


@given(histories())
def test_the_first_ending_and_the_first_settlement_stand(desk):
    before = desk.task
    for command in IDEMPOTENT + COUNTING:
        task = after(desk, command).task
        if not before.running:
            assert (task.result_id, task.value) == (before.result_id, before.value)
        if before.state is State.SETTLED:
            assert (task.disposition, task.message_id) == (before.disposition, before.message_id)
            assert task.state is State.SETTLED


@given(histories())
def test_replay_and_snapshots_give_the_live_state(desk):
    def stored(events):
        return [type(event).model_validate_json(event.model_dump_json()) for event in events]

    blank = InvocationState(desk.task.id)
    task = reduce(invocation.evolve, stored(desk.logs["t"]), blank)
    agent = reduce(agents.evolve, stored(desk.logs.get(None, [])), AgentState("p"))
    assert (task, recount(agent, blank, task)) == (desk.task, desk.agent)
    assert rows.invocation_from(rows.invocation_row(task).snapshot) == task
    assert rows.agent_from(rows.agent_row(desk.agent, 1).snapshot) == desk.agent


@given(histories())
def test_every_invocation_can_be_settled_without_its_producer(desk):
    desk = after(desk, c.Abandon(desk.task.attempt or "none", Outcome.LOST, "it died"))
    if desk.task.running and desk.task.expires_at is None:
        # Only work that was opened with no limits waits for its caller to give up.
        assert (desk.task.silence, desk.task.deadline, desk.task.outcome) == (None, None, None)
        desk = after(desk, CANCEL)
    desk = after(desk, 1e6, c.Expire(), c.Conclude(written=False), c.Admit("m"))
    assert desk.task.state is State.SETTLED


@given(histories())
def test_every_open_agent_can_be_brought_to_a_turn_without_its_last_holder(desk):
    if desk.agent.turn:
        desk.end(lapsed=True)
    desk = after(desk, "resume", "wake")
    assert bool(desk.due) != desk.agent.closed
