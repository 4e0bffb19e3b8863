"""Every operation of the ledger as a rule that Hypothesis may pick, in any order."""

import itertools
import sys

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from tests.model.harness import AGENTS, Harness, Way, empty
from tests.model.reference import LEASE, Actor


def mostly(usual, *others):
    return st.sampled_from([usual] * 2 * len(others) + list(others))


DATA = st.data()
PROCESS = st.sampled_from([0, 1])
AGENT = st.sampled_from(["p", *AGENTS])
KEY = st.sampled_from("abcdefghijkl")
MODE = st.sampled_from(["any", "all"])
SWITCH = st.sampled_from(["wake", "pause", "resume", "unload"])
OUTCOME = mostly("succeeded", "failed", "cancelled")
WORK_ITEM = mostly(None, "w1", "w2")
RARELY = mostly(False, True)
IN_TRANSACTION = [
    Way(connection, commits, times)
    for connection in ("block", "borrowed")
    for commits, times in [(True, 1), (True, 2), (False, 1)]
]
WAY = st.sampled_from([Way()] * 4 + [Way(times=2), *IN_TRANSACTION])
TERMS = st.fixed_dictionaries(
    {
        "input": mostly("question", "another question"),
        "work_item": WORK_ITEM,
        "deadline": mostly(None, 30),
        "silence": st.sampled_from([None, 60, 86_400]),
    }
)


def given_any(things):
    return precondition(lambda machine: things(machine.h))


class LedgerMachine(RuleBasedStateMachine):
    def __init__(self, url, clock):
        super().__init__()
        empty(url)
        self.h = Harness(url, clock)
        self.numbers = itertools.count(1)

    @invariant()
    def ledger_agrees_with_reference(self):
        self.h.check()
        self.h.advance(0.001)

    def teardown(self):
        try:
            if sys.exception() is None:
                self.h.check_log()
                self.drain()
        finally:
            self.h.close()

    # Choices lean towards calls that succeed, or few runs would get far.

    def pick(self, data, fits=lambda task: True):
        tasks = list(self.h.world.tasks.values())
        likely = [task for task in tasks if fits(task)]
        return data.draw(st.sampled_from([task.name for task in likely * 8 + tasks]))

    def pick_some(self, data, fits):
        count = data.draw(st.integers(1, 3))
        return list(dict.fromkeys(self.pick(data, fits) for _ in range(count)))

    def actor(self, data, agent):
        """The agent's live turn, its plain handle, a turn that was replaced, or someone else."""
        turn = self.h.world.agents[agent].turn
        usual = turn.actor if turn and turn.actor in self.h.turns else Actor(agent)
        turns = [actor for actor in self.h.turns if actor.agent == agent]
        stranger = Actor(AGENTS[AGENTS.index(agent) - 1])
        return data.draw(st.sampled_from([usual] * 8 + [Actor(agent), stranger, *turns]))

    def pick_turn(self, data):
        live = [agent.turn.actor for agent in self.h.world.agents.values() if agent.turn]
        if not any(actor in self.h.turns for actor in live):
            actor = Actor(
                data.draw(st.sampled_from(self.h.living())), next(self.numbers), "conversation"
            )
            self.enter_turn(actor, data.draw(PROCESS), takeover=True)
            live.append(actor)
        held = list(self.h.turns)
        return data.draw(st.sampled_from([actor for actor in held if actor in live] * 4 + held))

    def write(self, actor, process, way, expected, actual):
        ledger, handle = self.h.handle(actor, process)
        return self.h.both(expected, lambda conn: actual(handle, conn), ledger, way)

    def ids(self, names):
        return None if names is None else [self.h.ids[name] for name in names]

    # Opening.

    def open_one(self, actor, key, process, way, *, to=None, after=None, parent=None, **terms):
        h = self.h

        def actual(handle, conn):
            common = {"task_id": h.ids.get(after), "parent": h.ids.get(parent), "conn": conn}
            if to:
                task = handle.call(key, to=to, **common, **terms)
            else:
                task = handle.open(key, target="worker", **common, **terms)
            name = task.agent, task.generation, task.key
            h.learn(name, task.id)
            return name, task.created

        def expected(world):
            return world.open(actor, key, to=to, after=after, parent=parent, **terms)

        self.write(actor, process, way, expected, actual)

    @initialize(terms=st.lists(TERMS, min_size=3, max_size=3))
    def begin_with_some_work(self, terms):
        self.open_one(Actor("p"), "a", 0, Way(), **terms[0], max_attempts=2)
        self.open_one(Actor("p"), "b", 1, Way(), **terms[1])
        self.open_one(Actor("p"), "c", 0, Way(), **terms[2], to="x")

    @rule(data=DATA, agent=AGENT, key=KEY, terms=TERMS, process=PROCESS, way=WAY)
    def open(self, data, agent, key, terms, process, way):
        most = data.draw(st.integers(1, 3))
        self.open_one(self.actor(data, agent), key, process, way, **terms, max_attempts=most)

    @rule(data=DATA, agent=AGENT, key=KEY, terms=TERMS, process=PROCESS, way=WAY)
    def open_child(self, data, agent, key, terms, process, way):
        parent = self.pick(data, lambda task: task.running)
        self.open_one(self.actor(data, agent), key, process, way, **terms, parent=parent)

    @rule(data=DATA, key=KEY, terms=TERMS, process=PROCESS, way=WAY)
    def open_next_run(self, data, key, terms, process, way):
        after = self.pick(data, lambda task: not task.running)
        self.open_one(self.actor(data, after[0]), key, process, way, **terms, after=after)

    @rule(data=DATA, agent=AGENT, to=AGENT, key=KEY, terms=TERMS, process=PROCESS, way=WAY)
    def call(self, data, agent, to, key, terms, process, way):
        self.open_one(self.actor(data, agent), key, process, way, **terms, to=to)

    @rule(data=DATA, agent=AGENT, keys=st.lists(KEY, max_size=4), process=PROCESS, way=WAY)
    def open_many(self, data, agent, keys, process, way):
        actor = self.actor(data, agent)

        def actual(handle, conn):
            tasks = handle.open_many(keys, target="worker", input="question", conn=conn)
            for task in tasks:
                self.h.learn((task.agent, task.generation, task.key), task.id)
            return [(self.h.names[task.id], task.created) for task in tasks]

        def expected(world):
            return [world.open(actor, key, input="question") for key in keys]

        self.write(actor, process, way, expected, actual)

    # Ending. Each value names its task, so that a crossed result shows.

    @rule(data=DATA, outcome=OUTCOME, again=RARELY, process=PROCESS, way=WAY)
    def publish(self, data, outcome, again, process, way):
        self.publish_to(self.pick(data, lambda task: task.running), outcome, again, process, way)

    def publish_to(self, name, outcome, again, process, way):
        ledger, id, value = self.h.processes[process], self.h.ids[name], f"{name} {again}"
        self.h.both(
            lambda world: world.publish(name, outcome, value),
            lambda conn: ledger.publish(id, value, outcome=outcome, conn=conn).status,
            ledger,
            way,
        )

    @rule(data=DATA, process=PROCESS, way=WAY)
    def publish_many(self, data, process, way):
        values = {name: f"{name} False" for name in self.pick_some(data, lambda task: task.running)}
        ledger, by_id = self.h.processes[process], {self.h.ids[n]: v for n, v in values.items()}
        self.h.both(
            lambda world: world.publish_many(values),
            lambda conn: [receipt.status for receipt in ledger.publish_many(by_id, conn=conn)],
            ledger,
            way,
        )

    @rule(data=DATA, outcome=OUTCOME, process=PROCESS, way=WAY)
    def announce(self, data, outcome, process, way):
        ledger, name = self.h.processes[process], self.pick(data)
        self.h.both(
            lambda world: world.announce(name, outcome),
            lambda conn: ledger.announce(self.h.ids[name], outcome, conn=conn).outcome,
            ledger,
            way,
        )

    @rule(data=DATA, cascade=mostly(True, False), process=PROCESS, way=WAY)
    def cancel(self, data, cascade, process, way):
        parents = {task.parent for task in self.h.world.tasks.values()}
        name = self.pick(data, lambda task: task.running and task.name in parents)
        actor = self.actor(data, name[0])

        def actual(handle, conn):
            return handle.cancel(self.h.ids[name], cascade=cascade, conn=conn).status

        self.write(actor, process, way, lambda world: world.cancel(actor, name, cascade), actual)

    @rule(data=DATA, process=PROCESS, way=WAY)
    def answer(self, data, process, way):
        name = self.pick(data, lambda task: task.callee)
        actor, value = self.actor(data, self.h.world.tasks[name].callee or "x"), f"answer {name}"

        def actual(handle, conn):
            return handle.answer(self.h.ids[name], value, conn=conn).status

        self.write(actor, process, way, lambda world: world.answer(actor, name, value), actual)

    # Reading and settling.

    def covered(self, data, agent):
        if data.draw(RARELY):
            return None
        return self.pick_some(data, lambda task: task.agent == agent)

    @rule(data=DATA, agent=AGENT, mode=MODE, process=PROCESS)
    def wait(self, data, agent, mode, process):
        actor, names, h = self.actor(data, agent), self.covered(data, agent), self.h

        def actual(handle, _):
            waited = handle.wait(self.ids(names), mode=mode, timeout=0)
            groups = [[r.invocation_id for r in waited.results], waited.settled, waited.running]
            results, settled, running = [{h.names[id] for id in group} for group in groups]
            h.check_results(waited.results, results)
            return waited.done, results, settled, running, waited.handoff

        self.write(actor, process, Way(), lambda world: world.wait(actor, names, mode), actual)

    @rule(data=DATA, agent=AGENT, process=PROCESS)
    def inbox(self, data, agent, process):
        actor = self.actor(data, agent)
        self.h.check_results(self.h.handle(actor, process)[1].inbox(), self.h.world.inbox(actor))

    def batch(self, data, actor):
        """Results and calls for one message."""
        tasks, results, calls = self.h.world.tasks, self.h.world.inbox(actor), []
        if not results or data.draw(RARELY):
            results = self.pick_some(data, lambda t: t.agent == actor.agent and not t.running)
        offered = [name for name in self.h.calls if tasks[name].callee == actor.agent]
        if offered and data.draw(st.booleans()):
            calls = [data.draw(st.sampled_from(offered))]
            results = self.h.world.inbox(actor)
        # By its bare id, a running call would be taken for the request and not for its result.
        return [n for n in results if not (tasks[n].callee and tasks[n].running)], calls

    @rule(data=DATA, agent=AGENT, exist_ok=st.booleans(), process=PROCESS)
    def admit(self, data, agent, exist_ok, process):
        actor, way = self.actor(data, agent), data.draw(st.sampled_from(IN_TRANSACTION))
        self.deliver(actor, *self.batch(data, actor), exist_ok, process, way)

    def deliver(self, actor, results, calls, exist_ok, process, way):
        h, message = self.h, f"m{next(self.numbers)}"
        references = [h.reference(name) for name in results] + [h.calls[name] for name in calls]

        def actual(handle, conn):
            settled = handle.admit(references, message_id=message, conn=conn, exist_ok=exist_ok)
            assert [each.message_id for each in settled] == [message] * len(references)
            h.write_message(conn, message, [s.result_id for s in settled if not s.duplicate])
            return settled[0].duplicate

        def expected(world):
            return world.admit(actor, results, calls, message, exist_ok=exist_ok)

        if references:
            self.write(actor, process, way, expected, actual)

    @given_any(Harness.living)
    @rule(data=DATA, steps=st.sampled_from([1, 2, 3]), way=WAY)
    def reserve_write_and_confirm(self, data, steps, way):
        """The caller gets through one, two or all three of the steps."""
        h, actor, message = self.h, self.pick_turn(data), f"m{next(self.numbers)}"
        results, calls = self.batch(data, actor)
        references = [h.reference(name) for name in results] + [h.calls[name] for name in calls]

        def reserve(turn, conn):
            reserved = turn.reserve(references, message_id=message, exist_ok=True, conn=conn)
            return reserved[0].duplicate

        def expected(world):
            return world.admit(actor, results, calls, message, exist_ok=True, reserve=True)

        if references and self.write(actor, 0, way, expected, reserve) and steps > 1:
            h.outside[message] = references[: len(results)] + self.ids(calls)
        if steps > 2:
            self.write(
                actor,
                0,
                data.draw(WAY),
                lambda world: world.confirm(actor, message),
                lambda turn, conn: turn.confirm(message, conn=conn)[0].duplicate,
            )

    @given_any(Harness.living)
    @rule(data=DATA, way=WAY)
    def reconcile(self, data, way):
        self.reconcile_as(self.pick_turn(data), way)

    def reconcile_as(self, actor, way):
        def actual(turn, conn):
            report = turn.reconcile(self.h.outside.__contains__, conn=conn)
            return set(report.confirmed), set(report.released)

        self.write(actor, 0, way, lambda world: world.reconcile(actor, self.h.outside), actual)

    @rule(data=DATA, process=PROCESS, way=WAY)
    def dismiss(self, data, process, way):
        name = self.pick(data, lambda task: task.state in ("queued", "admitted"))
        actor = self.actor(data, name[0])

        def actual(handle, conn):
            return handle.dismiss([self.h.reference(name)], conn=conn)[0].disposition

        self.write(actor, process, way, lambda world: world.dismiss(actor, name), actual)

    # Turns.

    @rule(data=DATA, agent=AGENT, work_item=WORK_ITEM, takeover=st.booleans(), process=PROCESS)
    def start_turn(self, data, agent, work_item, takeover, process):
        implied = "work_item" if work_item else "conversation"
        binding = data.draw(mostly(implied, "conversation", "lifecycle", "control"))
        calls = [call.name for call in self.h.world.calls_to(agent)]
        serving = (
            data.draw(st.lists(st.sampled_from(calls), max_size=2, unique=True)) if calls else []
        )
        actor = Actor(agent, next(self.numbers), binding, work_item)
        self.enter_turn(actor, process, serving=serving, takeover=takeover)

    def enter_turn(self, actor, process, *, serving=(), if_due=False, takeover=False):
        h = self.h

        def actual(_):
            handle = h.processes[process].agent(actor.agent)
            block = handle.turn(
                work_item=actor.work_item,
                binding=actor.binding,
                serving=self.ids(serving),
                if_due=if_due,
                takeover=takeover,
            )
            turn = h.hold(h.turns, actor, process, block)
            served = [h.names[id] for id in turn.serving]
            if not (park := turn.parked):
                return served, None
            ending = "wait_met" if park.met else "wait_timed_out" if park.timed_out else None
            return served, ([h.names[id] for id in park.tasks], ending)

        return h.both(lambda world: world.start_turn(actor, serving, if_due, takeover), actual)

    @rule(data=DATA, fate=st.sampled_from(["stays", "idles", "fails"]), process=PROCESS)
    def dispatch(self, data, fate, process):
        due = [name for name in AGENTS if self.h.world.due(name)]
        agent = data.draw(st.sampled_from(due * 8 + list(AGENTS)))
        self.wake_up(agent, fate, process)
        # It may go on like that until it stalls, if no lease would run out meanwhile.
        if fate != "stays" and not self.h.world.anything_held and data.draw(RARELY):
            for _ in range(4):
                self.h.advance(max(self.h.world.agents[agent].ready_at - self.h.world.now, 0) + 1)
                self.h.sweep(process)
                self.wake_up(agent, fate, process)

    def wake_up(self, agent, fate, process):
        wakes = {wake.agent: wake for wake in self.h.processes[process].due()}
        due = {name: reason for name in AGENTS if (reason := self.h.world.due(name))}
        assert {name: wake.reason for name, wake in wakes.items()} == due
        work_item = wakes[agent].work_item if agent in wakes else None
        binding = "work_item" if work_item else "conversation"
        actor = Actor(agent, next(self.numbers), binding, work_item)
        if self.enter_turn(actor, process, if_due=True) and fate != "stays":
            self.leave_turn(actor, failed=fate == "fails")

    @given_any(Harness.living)
    @rule(data=DATA, mode=MODE, timeout=mostly(None, 0, 20), leave=mostly(True, False), way=WAY)
    def park(self, data, mode, timeout, leave, way):
        actor = self.pick_turn(data)
        names = self.covered(data, actor.agent)

        def actual(turn, conn):
            return turn.park(self.ids(names), mode=mode, timeout=timeout, conn=conn)

        self.write(actor, 0, way, lambda world: world.park(actor, names, mode, timeout), actual)
        if leave:
            self.leave_turn(actor, failed=False)

    @given_any(lambda h: h.turns)
    @rule(data=DATA, failed=RARELY)
    def end_turn(self, data, failed):
        self.leave_turn(self.pick_turn(data), failed)

    def leave_turn(self, actor, failed):
        self.h.leave(self.h.turns, actor, RuntimeError("the model failed") if failed else None)
        self.h.world.end_turn(actor, failed)

    @rule(data=DATA, agent=AGENT, change=SWITCH, process=PROCESS, way=WAY)
    def switch(self, data, agent, change, process, way):
        actor = self.actor(data, agent)
        self.flip(actor, change, process, way)
        if undo := {"pause": "resume", "resume": "pause"}.get(change):
            # By its stale guess, the first ledger now has nothing to write.
            self.flip(actor, undo, 1 - process, Way())
            self.flip(actor, change, process, way)

    def flip(self, actor, change, process, way):
        def actual(handle, conn):
            getattr(handle, change)(conn=conn)

        self.write(actor, process, way, lambda world: world.switch(actor, change), actual)

    @rule(data=DATA, agent=AGENT, cancel=st.booleans(), process=PROCESS, way=WAY)
    def close_work_item(self, data, agent, cancel, process, way):
        actor = self.actor(data, agent)
        item = actor.work_item or data.draw(st.sampled_from(["w1", "w2"]))

        def actual(handle, conn):
            handle.close_work_item(item, cancel=cancel, conn=conn)

        self.write(actor, process, way, lambda w: w.close_work_item(actor, item, cancel), actual)

    @rule(data=DATA, agent=st.sampled_from(AGENTS), cancel=st.booleans(), process=PROCESS, way=WAY)
    def reset_or_close(self, data, agent, cancel, process, way):
        actor, for_good = self.actor(data, agent), data.draw(RARELY)
        unconfirmed = self.h.world.reserved(actor.agent)

        def actual(handle, conn):
            (handle.close if for_good else handle.reset)(cancel=cancel, conn=conn)

        def expected(world):
            return world.end_conversation(actor, for_good, cancel)

        if self.write(actor, process, way, expected, actual):
            for message in unconfirmed:  # They went with the old conversation's file.
                self.h.outside.pop(message, None)

    # Attempts.

    @rule(data=DATA, process=PROCESS)
    def start_attempt(self, data, process):
        h, holder = self.h, next(self.numbers)
        name = self.pick(data, lambda task: not (task.outcome or task.callee))

        def actual(_):
            block = h.processes[process].attempt(h.ids[name])
            return h.hold(h.attempts, (name, holder), process, block).number

        if not h.world.tasks[name].callee:
            h.both(lambda world: world.start_attempt(name, holder), actual)

    @given_any(lambda h: h.attempts)
    @rule(data=DATA, publishes=RARELY, way=WAY)
    def work(self, data, publishes, way):
        h, key = self.h, data.draw(st.sampled_from(list(self.h.attempts)))
        process, _, attempt = h.attempts[key]
        text = f"{key} {next(self.numbers)}"

        def actual(conn):
            if publishes:
                return attempt.publish(text, conn=conn).status
            return attempt.progress(text, conn=conn)

        def expected(world):
            return world.publish_as(*key, text) if publishes else world.note(*key, text)

        h.both(expected, actual, h.processes[process], way)

    @given_any(lambda h: h.attempts)
    @rule(data=DATA, error=st.sampled_from([None, ValueError, SystemExit]))
    def leave_attempt(self, data, error):
        key = data.draw(st.sampled_from(list(self.h.attempts)))
        self.h.leave(self.h.attempts, key, error and error())
        self.h.world.leave_attempt(*key, shutdown=error is SystemExit)

    # Time, crashes and maintenance.

    @rule(data=DATA, seconds=st.sampled_from([7, 40, 40, 1100]), process=PROCESS, way=WAY)
    def time_passes(self, data, seconds, process, way):
        self.h.advance(seconds)
        if data.draw(RARELY):  # A result comes before anyone has noticed the time.
            name = self.pick(data, lambda task: task.running and task.deadline)
            self.publish_to(name, "succeeded", False, process, way)
        self.h.sweep(process)

    @given_any(lambda h: h.world.anything_held)
    @rule(process=PROCESS)
    def leases_lapse(self, process):
        """Leases are too long to be renewed during a test, so all holders seem dead."""
        for grace_is_over in (False, True):
            self.h.advance(LEASE + 1)
            self.h.sweep(process, lapse=grace_is_over)
            self.h.check()

    @rule(process=PROCESS)
    def restart(self, process):
        self.h.restart(process)

    @rule(from_nothing=st.booleans(), process=PROCESS)
    def rebuild(self, from_nothing, process):
        assert self.h.observer.audit.verify().problems == []
        if from_nothing:
            self.h.drop_views()
        self.h.processes[process].admin.rebuild()

    @rule(older_than=st.sampled_from([0, 20]), process=PROCESS)
    def prune(self, older_than, process):
        self.h.processes[process].admin.prune(older_than)
        self.h.world.prune(older_than)

    def drain(self):
        """Wherever the run stopped, every result can still be settled, once."""
        h = self.h
        for name in list(h.world.tasks):
            if (task := h.world.tasks[name]).running:
                self.publish_to(name, task.outcome or "succeeded", False, 0, Way())
        h.check()
        for agent in h.living():
            actor = Actor(agent, next(self.numbers), "conversation")
            assert self.enter_turn(actor, 1, takeover=True)
            self.reconcile_as(actor, Way())
            self.deliver(actor, h.world.inbox(actor), [], False, 1, Way("block"))
        h.check()
        assert all(task.state == "settled" for task in h.seen.values())
        assert h.observer.audit.verify().problems == []


def focused_on(*rules):
    """A machine with only these rules, whose runs go deeper into what they share."""
    every = {rule.function.__name__ for rule in LedgerMachine.setup_state().rules}
    assert every >= set(rules)
    return type("FocusedMachine", (LedgerMachine,), dict.fromkeys(every - set(rules)))


MACHINES = {
    "everything": LedgerMachine,
    "parks": focused_on(
        *("open", "call", "publish", "answer", "admit", "wait", "close_work_item"),
        *("start_turn", "dispatch", "park", "end_turn", "switch", "time_passes"),
    ),
    "transcripts": focused_on(
        *("call", "publish", "answer", "admit", "dismiss", "inbox", "close_work_item"),
        *("reserve_write_and_confirm", "reconcile", "start_turn", "end_turn", "reset_or_close"),
    ),
    "producers": focused_on(
        *("open", "open_child", "announce", "cancel", "restart"),
        *("start_attempt", "work", "leave_attempt", "time_passes", "leases_lapse"),
    ),
}
