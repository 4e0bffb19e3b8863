"""What the ledger should do, in plain mutable objects. It imports nothing of the library.

It has no events, counters or caches: every answer comes from looking at all the tasks.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

LEASE = 30_000
DAY = 86_400
PAUSES = {2: LEASE / 30, 3: LEASE * 4 / 30, 4: LEASE * 16 / 30}


class Refused(Exception):
    """Holds the names of the errors that apply. The ledger may raise any one of them."""


def refuse(**conditions):
    if names := {name for name, applies in conditions.items() if applies}:
        raise Refused(names)


class Actor(NamedTuple):
    agent: str
    turn: int | None = None
    binding: str | None = None
    work_item: str | None = None

    def may_take(self, task):
        if self.binding == "control" and task.turn != self.turn:
            return False
        if self.binding == "work_item" and task.work_item not in (None, self.work_item):
            return False
        return task.agent == self.agent


@dataclass
class Task:
    name: tuple  # agent, generation, key
    agent: str
    callee: str | None
    input: object
    first: tuple
    run: int
    parent: tuple | None
    turn: int | None
    work_item: str | None
    deadline: float | None
    silence: float | None
    max_attempts: int
    alive_at: float
    opened_at: float
    followed: bool = False  # Its parent's ending has reached it, or never will.
    unwanted: bool = False
    by_producer: bool = False
    attempts: int = 0
    holder: int | None = None
    progress: object = None
    outcome: str | None = None
    ended_at: float | None = None
    value: object = None
    evidence: set = field(default_factory=set)
    too_late: set = field(default_factory=set)  # Unlike the evidence, never erased.
    route: str | None = None
    message: str | None = None
    doom: str | None = None
    disposition: str | None = None
    settled_at: float | None = None
    erased: bool = False
    request_message: str | None = None
    request_confirmed: bool = False
    served: int | None = None

    @property
    def running(self):
        return self.ended_at is None

    @property
    def state(self):
        if self.running:
            return "produced" if self.outcome else "pending"
        return "settled" if self.disposition else "admitted" if self.message else "queued"

    @property
    def request_reserved(self):
        return bool(self.request_message) and not self.request_confirmed

    @property
    def new_call(self):
        return not (self.outcome or self.request_message or self.served)

    @property
    def being_answered(self):
        return self.running and bool(self.request_message or self.served)

    def keep(self, outcome, value):
        if (outcome, value) not in self.too_late:
            self.too_late.add((outcome, value))
            self.evidence.add((outcome, value))


@dataclass
class Park:
    turn: int
    tasks: list
    fresh: list  # Those of the tasks whose result the agent had yet to take.
    mode: str
    until: float | None
    work_item: str | None
    serving: list


@dataclass
class Turn:
    actor: Actor
    serving: list
    woken_for: str | None
    resumes: Park | None
    until: float
    took_wake: bool
    achieved: bool = False
    work_item_closed: bool = False


@dataclass
class Agent:
    generation: int = 0
    closed: bool = False
    paused: bool = False
    loaded: bool = False
    had_turn: bool = False
    woken: bool = False
    retries: list = field(default_factory=list)  # For each, the calls that it will serve.
    served_too_late: list = field(default_factory=list)  # Ended before the live turn parked.
    strikes: int = 0
    ready_at: float = 0
    turn: Turn | None = None
    park: Park | None = None


class World:
    def __init__(self, agents, now):
        self.now = now
        self.agents = {name: Agent() for name in agents}
        self.tasks = {}

    def owned(self, agent, *states):
        mine = [task for task in self.tasks.values() if task.agent == agent]
        return [task for task in mine if not states or task.state in states]

    def calls_to(self, agent):
        return [task for task in self.tasks.values() if task.callee == agent]

    @property
    def anything_held(self):
        turns = [agent.turn for agent in self.agents.values()]
        return any(turns) or any(task.holder for task in self.tasks.values())

    def _fenced(self, actor):
        turn = self.agents[actor.agent].turn
        return actor.turn is not None and not (turn and turn.actor == actor)

    def _achieve(self, agent):
        if turn := self.agents[agent].turn:
            turn.achieved = True

    # Opening and ending.

    def open(self, actor, key, *, to=None, input=None, after=None, parent=None, **terms):
        agent = self.agents[actor.agent]
        name, fenced = (actor.agent, agent.generation, key), self._fenced(actor)
        if known := self.tasks.get(name):
            refuse(Fenced=fenced, KeyConflict=(known.callee, known.input) != (to, input))
            return name, False
        previous = after and self._current_run(after)
        refuse(
            Fenced=fenced,
            AgentClosed=agent.closed,
            NotOwner=previous and previous.agent != actor.agent,
            AlreadyRunning=previous and previous.running,
        )
        turn = agent.turn if actor.turn else None
        if turn and len(turn.serving) == 1:
            parent = parent or turn.serving[0]
        task = self.tasks[name] = Task(
            name=name,
            agent=actor.agent,
            callee=to,
            input=input,
            first=previous.first if previous else name,
            run=previous.run + 1 if previous else 1,
            parent=parent,
            turn=actor.turn,
            work_item=terms.get("work_item") or actor.work_item,
            deadline=terms.get("deadline") and self.now + terms["deadline"],
            silence=terms.get("silence", DAY),
            max_attempts=terms.get("max_attempts", 1),
            alive_at=self.now,
            opened_at=self.now,
        )
        self._achieve(actor.agent)
        if parent:
            self.tasks[parent].alive_at = self.now
        if turn and turn.work_item_closed and task.work_item == actor.work_item:
            self._abandon_all([task], "work_item_closed", cancel=True)
        self._cascade()
        if to and self.agents[to].closed and task.running:
            self._end(task, "rejected")
        return name, True

    def _current_run(self, name):
        first = self.tasks[name].first
        return [task for task in self.tasks.values() if task.first == first][-1]

    def _end(self, task, outcome, value=None):
        task.outcome, task.value, task.ended_at, task.holder = outcome, value, self.now, None
        agent = self.agents[task.agent]
        if agent.turn and agent.turn.until <= self.now:
            task.route = "offline"
        elif agent.turn and agent.turn.actor.turn == task.turn:
            task.route = "inline"
        else:
            task.route = "late" if agent.loaded else "offline"
        self._tidy(task)

    def _tidy(self, task):
        agent = self.agents[task.agent]
        if task.doom:
            self._settle(task, task.doom)
        elif task.unwanted and agent.had_turn and not agent.turn:
            self._settle(task, "parent_ended")

    def _give_up(self, task, outcome):
        if task.outcome:
            task.too_late.add((task.outcome, None))
        self._end(task, "lost" if task.outcome else outcome)

    def _settle(self, task, disposition, message=None):
        task.disposition, task.message, task.settled_at = disposition, message, self.now
        self._achieve(task.agent)

    def _overdue(self, task):
        return task.running and task.deadline is not None and task.deadline <= self.now

    def _cascade(self):
        for task in self.tasks.values():  # A child always comes after its parent.
            parent = self.tasks.get(task.parent)
            if parent and not parent.running and not task.followed:
                task.followed = True
                if task.running or task.state == "queued":
                    self._follow(task, parent)
        for name in self.agents:
            self._forget_ended_calls(name, spare=self.agents[name].served_too_late)

    def _follow(self, task, parent):
        if task.agent != parent.agent or parent.unwanted:
            task.unwanted = not task.outcome or not parent.by_producer
        if not task.outcome:
            self._end(task, "timed_out" if self._overdue(task) else "cancelled")
        elif not task.running:
            self._tidy(task)
        self._unpark_for(task)

    def _unpark_for(self, task):
        park = self.agents[task.agent].park
        if task.unwanted and park and task.name in park.fresh:
            self._unpark_if_idle(self.agents[task.agent])

    def _unpark_if_idle(self, agent):
        park = agent.park
        if not park.serving and (self._park_ending(park) or not park.tasks):
            agent.park = None

    def _forget_ended_calls(self, name, spare=()):
        agent = self.agents[name]
        ended = [call.name for call in self.calls_to(name) if not call.running]
        if self._forget(agent, [call for call in ended if call not in spare]):
            self._unpark_if_idle(agent)

    def _forget_retries(self, agent, calls):
        agent.retries = [
            [call for call in owed if call not in calls]
            for owed in agent.retries
            if not owed or set(owed) - set(calls)
        ]

    def _forget(self, agent, calls):
        """True if the parked wait served one of the calls."""
        self._forget_retries(agent, calls)
        served = agent.park.serving if agent.park else []
        if agent.park:
            agent.park.serving = [call for call in served if call not in calls]
        return bool(set(served) & set(calls))

    def publish(self, name, outcome, value):
        return self.publish_many({name: value}, outcome)[0]

    def publish_many(self, values, outcome="succeeded"):
        statuses = [self._record(self.tasks[name], outcome, v) for name, v in values.items()]
        self._cascade()
        return statuses

    def _record(self, task, outcome, value):
        if self._overdue(task):
            self._give_up(task, "timed_out")
        if task.running and task.outcome in (None, outcome):
            task.by_producer = True
            self._end(task, outcome, value)
            return "accepted"
        if (task.outcome, task.value) == (outcome, value):
            return "duplicate"
        task.keep(outcome, value)
        return "too_late"

    def announce(self, name, outcome):
        task = self.tasks[name]
        if not task.outcome:
            task.outcome, task.alive_at = outcome, self.now
        elif task.outcome != outcome:
            task.keep(outcome, None)
        return task.outcome

    def cancel(self, actor, name, cascade):
        task = self._current_run(name) if self.tasks[name].first == name else self.tasks[name]
        refuse(Fenced=self._fenced(actor), NotOwner=task.agent != actor.agent)
        if task.outcome == "cancelled":
            return "duplicate"
        if task.outcome:
            task.keep("cancelled", None)
            return "too_late"
        self._end(task, "cancelled")
        for child in self.tasks.values():
            child.followed |= child.parent == task.name and not cascade
        self._cascade()
        return "accepted"

    def answer(self, actor, name, value):
        call, agent = self.tasks[name], self.agents[actor.agent]
        refuse(Fenced=self._fenced(actor), NotOwner=call.callee != actor.agent)
        news = call.running and ("succeeded", value) not in call.too_late
        if news and actor.turn and call.served != actor.turn:
            call.served, call.alive_at = actor.turn, self.now
        if news or (actor.turn and name in agent.turn.serving):
            self._achieve(actor.agent)
            self._forget(agent, [name])
            if agent.turn:
                agent.turn.serving = [other for other in agent.turn.serving if other != name]
        return self.publish(name, "succeeded", value)

    # Attempts and time.

    def start_attempt(self, name, holder):
        task = self.tasks[name]
        refuse(AlreadyEnded=task.outcome, AlreadyRunning=task.holder)
        task.holder = holder
        task.attempts += 1
        return task.attempts

    def note(self, name, holder, progress):
        task = self.tasks[name]
        refuse(Fenced=task.running and task.holder != holder)
        if task.running:
            task.progress = progress

    def publish_as(self, name, holder, value):
        refuse(Fenced=self.tasks[name].running and self.tasks[name].holder != holder)
        return self.publish(name, "succeeded", value)

    def leave_attempt(self, name, holder, shutdown):
        task = self.tasks[name]
        if task.holder == holder and not shutdown:
            self._record(task, "failed", None)
        if task.holder == holder:
            self._let_go(task, "interrupted")
        self._cascade()

    def _let_go(self, task, outcome):
        task.holder, task.alive_at = None, self.now
        if task.outcome or task.attempts == task.max_attempts:
            self._give_up(task, outcome)

    def _silent(self, task):
        silence = task.silence or (DAY if task.outcome else None)
        return silence and not task.holder and task.alive_at + silence <= self.now

    def sweep(self, cancelled, *, lapse=False):
        """A task that runs out together with an ancestor may end by either cause.

        The caller says which of them the ledger `cancelled`, and those go last.
        """
        for last in (False, True):
            for task in self.tasks.values():
                if not task.running or (task.name in cancelled) != last:
                    continue
                if self._overdue(task):
                    self._give_up(task, "timed_out")
                elif self._silent(task):
                    self._give_up(task, "lost")
                elif lapse and task.holder:
                    self._let_go(task, "lost")
            self._cascade()
        for agent in self.agents.values():
            if lapse and agent.turn:
                self.end_turn(agent.turn.actor, failed=True)
                agent.loaded = False

    def prune(self, older_than):
        for task in self.tasks.values():
            if task.disposition and task.settled_at <= self.now - older_than:
                task.erased, task.evidence = True, set()

    # Reading and settling.

    def inbox(self, actor):
        return [task.name for task in self.owned(actor.agent, "queued") if actor.may_take(task)]

    def _covered(self, actor, names):
        if names is None:
            unsettled = self.owned(actor.agent, "pending", "produced", "queued")
            return [task for task in unsettled if actor.may_take(task) and not task.doom]
        return list({(run := self._current_run(name)).name: run for name in names}.values())

    def _handoff(self, actor, covered):
        items = [task.work_item for task in covered if task.work_item]
        return items[0] if items and actor.binding in ("conversation", "lifecycle") else None

    def wait(self, actor, names, mode):
        covered = self._covered(actor, names)
        refuse(NotOwner=not all(map(actor.may_take, covered)))
        results = {task.name for task in covered if task.state == "queued"}
        settled = {task.name for task in covered if task.disposition}
        running = {task.name for task in covered if task.running}
        done = not running or (mode == "any" and bool(results))
        return done, results, settled, running, self._handoff(actor, covered)

    def admit(self, actor, results, calls, message, *, exist_ok=False, reserve=False):
        """True if it is a repeat."""
        results, calls = [self.tasks[n] for n in results], [self.tasks[n] for n in calls]
        places = [(task.message, bool(task.disposition)) for task in results]
        places += [(call.request_message, call.request_confirmed) for call in calls]
        repeat = exist_ok and set(places) <= {(message, not reserve), (message, True)}
        refuse(
            Fenced=self._fenced(actor),
            AgentBusy=self.agents[actor.agent].turn and not actor.turn,
            NotOwner=not all(map(actor.may_take, results))
            or any(call.callee != actor.agent for call in calls),
            NoResult=any(task.running for task in results),
            AlreadySettled=set(places) != {(None, False)} and not repeat,
            AlreadyEnded=not repeat and not all(call.running for call in calls),
        )
        if repeat:
            return True
        for task in results:
            task.message = message
        for call in calls:
            call.request_message = message
            self._achieve(actor.agent)
        if not reserve:
            self._conclude(results, calls, written=True)
        return False

    def _conclude(self, results, calls, written):
        for task in results:
            if written:
                self._settle(task, "delivered", task.message)
            else:
                task.message = None
                self._tidy(task)
        for call in calls:
            if written:
                call.request_confirmed, call.alive_at = True, self.now
            else:
                call.request_message = None

    def reserved(self, agent):
        """For each unconfirmed message, its results and its calls."""
        messages = {}
        for task in self.owned(agent, "admitted"):
            messages.setdefault(task.message, ([], []))[0].append(task)
        for call in self.calls_to(agent):
            if call.request_reserved:
                messages.setdefault(call.request_message, ([], []))[1].append(call)
        return messages

    def confirm(self, actor, message):
        """True if it is a repeat."""
        reserved = self.reserved(actor.agent).get(message)
        known = [task.message for task in self.owned(actor.agent)]
        known += [call.request_message for call in self.calls_to(actor.agent)]
        refuse(Fenced=self._fenced(actor), NotReserved=message not in known)
        if reserved:
            self._conclude(*reserved, written=True)
        return not reserved

    def reconcile(self, actor, written):
        reserved = self.reserved(actor.agent)
        refuse(Fenced=reserved and self._fenced(actor))
        for message, contents in reserved.items():
            self._conclude(*contents, written=message in written)
        return reserved.keys() & written, reserved.keys() - written

    def dismiss(self, actor, name):
        task = self.tasks[name]
        refuse(
            Fenced=self._fenced(actor),
            NotOwner=task.agent != actor.agent,
            NoResult=task.running,
            AlreadySettled=task.state == "admitted",
        )
        if not task.disposition:
            self._settle(task, "dismissed")
        return task.disposition

    # The caller's life.

    def _park_ending(self, park):
        if not park:
            return None
        ended = [not self.tasks[name].running for name in park.fresh]
        met = all(ended) or (park.mode == "any" and any(ended))
        if met and (park.tasks or park.until is None):
            return "wait_met"
        return "wait_timed_out" if park.until is not None and park.until <= self.now else None

    def _wanted(self, name):
        return [task for task in self.owned(name, "queued") if not task.unwanted]

    def need(self, name):
        agent = self.agents[name]
        reasons = [
            agent.retries and "retry",
            self._park_ending(agent.park),
            any(call.new_call for call in self.calls_to(name)) and "call",
            self._wanted(name) and not agent.park and "results",
            self.reserved(name) and "unconfirmed",
            agent.woken and "woken",
        ]
        return next(filter(None, reasons), None)

    def due(self, name):
        agent = self.agents[name]
        held = agent.turn or agent.paused or agent.closed or agent.strikes >= 5
        return None if held or self.now < agent.ready_at else self.need(name)

    def _concerns(self, actor, park):
        elsewhere = actor.binding == "work_item" and park.work_item not in (None, actor.work_item)
        return actor.binding != "control" and not elsewhere

    def start_turn(self, actor, serving, if_due, takeover):
        agent = self.agents[actor.agent]
        woken_for = self.due(actor.agent) if if_due else None
        refuse(
            NotDue=if_due and not woken_for,
            AgentClosed=agent.closed,
            AgentBusy=agent.turn and not takeover,
        )
        park, ending = agent.park, self._park_ending(agent.park)
        if agent.turn:
            self._leave(actor.agent, unfinished=True)
            agent.ready_at = 0
        serving = list(serving) or self._woken_for_calls(actor, woken_for)
        self._forget_retries(agent, serving)
        stands_in = actor.binding != "control" or woken_for
        resumes = ending and (woken_for or self._concerns(actor, park))
        resumes = park if resumes and set(park.serving) <= set(serving) else None
        took_wake = bool(stands_in and agent.woken)
        agent.turn = Turn(actor, serving, woken_for, resumes, self.now + LEASE, took_wake)
        if stands_in:
            agent.woken, agent.retries = False, [owed for owed in agent.retries if owed]
        agent.loaded = agent.had_turn = True
        for call in [self.tasks[name] for name in serving]:
            agent.turn.achieved |= call.new_call
            if call.running:
                call.served, call.alive_at = actor.turn, self.now
        return serving, park and (park.tasks, ending)

    def _woken_for_calls(self, actor, reason):
        agent = self.agents[actor.agent]
        if reason == "retry":
            return list(agent.retries[0])
        results = self.owned(actor.agent, "admitted" if reason == "unconfirmed" else "queued")
        if reason in ("wait_met", "wait_timed_out"):
            if agent.park.serving:
                return list(agent.park.serving) if self._concerns(actor, agent.park) else []
            results = [task for task in results if task.name in agent.park.fresh]
        elif reason not in ("results", "unconfirmed"):
            return []
        calls = [call for call in self.calls_to(actor.agent) if call.running]
        results.sort(key=lambda task: task.ended_at)
        parents = dict.fromkeys(task.parent for task in results if actor.may_take(task))
        answering = any(call.being_answered for call in calls)
        return [name for name in parents if answering and self.tasks.get(name) in calls]

    def park(self, actor, names, mode, timeout):
        agent, covered = self.agents[actor.agent], self._covered(actor, names)
        refuse(Fenced=self._fenced(actor), NotOwner=not all(map(actor.may_take, covered)))
        handoff = self._handoff(actor, covered)
        if self._park_ending(agent.park):
            left = [call for call in agent.park.serving if call not in agent.turn.serving]
            agent.retries += [left] if left else []
        agent.served_too_late = [x for x in agent.turn.serving if not self.tasks[x].running]
        agent.park = Park(
            turn=actor.turn,
            tasks=[task.name for task in covered],
            fresh=[task.name for task in covered if task.running or task.state == "queued"],
            mode=mode,
            until=None if timeout is None else self.now + timeout,
            work_item=handoff or actor.work_item,
            serving=list(agent.turn.serving),
        )
        return handoff

    def end_turn(self, actor, failed):
        if self._fenced(actor):
            return
        agent = self.agents[actor.agent]
        turn, park = agent.turn, agent.park
        if park and park.turn != actor.turn and not failed:
            met = self._park_ending(park) == "wait_met"
            emptied = met and not self._wanted(actor.agent)
            its_own = self._concerns(actor, park) and set(park.serving) <= set(turn.serving)
            if park is turn.resumes or (emptied and its_own):
                agent.park = None
        before_and_after = {turn.woken_for, self.need(actor.agent)}
        in_vain = not turn.achieved and before_and_after.isdisjoint({None, "woken"})
        agent.strikes = agent.strikes + 1 if failed or in_vain else 0
        agent.ready_at = self.now + PAUSES.get(agent.strikes, 0)
        self._leave(actor.agent, unfinished=failed)

    def _leave(self, name, unfinished):
        agent = self.agents[name]
        turn, agent.turn, agent.served_too_late = agent.turn, None, []
        if unfinished and turn.serving not in agent.retries:
            agent.retries.insert(0, turn.serving)
        agent.woken |= unfinished and turn.took_wake and bool(turn.serving)
        self._forget_ended_calls(name)
        for task in self.owned(name, "queued"):
            self._tidy(task)
            self._unpark_for(task)

    def break_circles(self):
        """No step may leave an agent stuck, so this follows every one."""
        while stuck := self._stuck():
            path = [next(iter(stuck.values()))[0]]
            while path[-1].callee not in [call.agent for call in path]:
                path.append(stuck[path[-1].callee][0])
            circle = path[[call.agent for call in path].index(path[-1].callee) :]
            self._give_up(max(circle, key=lambda call: call.opened_at), "rejected")
            self._cascade()

    def _stuck(self):
        """The agents that nothing can wake, each with its calls to others of them."""
        stuck = {
            name: []
            for name, agent in self.agents.items()
            if agent.park and agent.park.until is None and not agent.turn and not self.need(name)
            if any(call.being_answered for call in self.calls_to(name))
        }
        for _ in self.agents:
            for name in list(stuck):
                park = self.agents[name].park
                awaited = [x for x in self.owned(name) if x.running and x.name in park.fresh]
                stuck[name] = [task for task in awaited if task.callee in stuck]
                if not stuck[name] or (park.mode == "any" and stuck[name] != awaited):
                    del stuck[name]
        return stuck

    def switch(self, actor, change):
        refuse(Fenced=self._fenced(actor))
        agent = self.agents[actor.agent]
        changes = {
            "wake": {"woken": True},
            "pause": {"paused": True},
            "resume": {"paused": False, "strikes": 0, "ready_at": 0},
            "unload": {"loaded": False},
        }
        if not agent.closed:
            vars(agent).update(changes[change])

    def _abandon_all(self, tasks, disposition, cancel):
        for task in tasks:
            if task.running or (task.state == "admitted" and disposition == "work_item_closed"):
                task.doom = task.doom or disposition
            elif not task.disposition:
                self._settle(task, disposition)
            if cancel and not task.outcome:
                self._end(task, "cancelled")

    def close_work_item(self, actor, work_item, cancel):
        refuse(Fenced=self._fenced(actor))
        agent = self.agents[actor.agent]
        if agent.turn and agent.turn.actor.work_item == work_item:
            agent.turn.work_item_closed = True
        if agent.park and agent.park.work_item == work_item:
            agent.park = None
        its = [task for task in self.owned(actor.agent) if task.work_item == work_item]
        self._abandon_all(its, "work_item_closed", cancel)
        self._cascade()

    def end_conversation(self, actor, for_good, cancel):
        agent = self.agents[actor.agent]
        refuse(Fenced=self._fenced(actor), AgentClosed=agent.closed and not for_good)
        agent.turn = agent.park = None
        if for_good:
            agent.closed = True
        else:
            agent.generation += 1
            agent.woken, agent.retries, agent.strikes, agent.ready_at = False, [], 0, 0
        disposition = "requester_closed" if for_good else "requester_reset"
        self._abandon_all(self.owned(actor.agent), disposition, cancel)
        for call in self.calls_to(actor.agent):
            if not call.outcome and (for_good or not call.new_call):
                self._end(call, "rejected")
            if call.request_reserved:
                call.request_message = None
        self._cascade()
