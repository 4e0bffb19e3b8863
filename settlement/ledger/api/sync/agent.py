# Generated from ../aio/agent.py by `make generate`. Do not edit.
"""The caller's side: an agent, and a turn of one."""

from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from datetime import datetime
from typing import cast

from projections import views
from projections.views import Call, Invocation, Result
from settlement.domain import commands as c
from settlement.domain.answers import Receipt, Reconciled, Settlement
from settlement.domain.checks import DAY
from settlement.domain.values import Cause
from settlement.domain.vocabulary import BindingName, Kind, Mode, ModeName, OutcomeName, StateName
from settlement.ledger import arguments
from settlement.ledger.api.sync.transcript import Transcript
from settlement.ledger.arguments import Duration, Reference
from settlement.ledger.engine import enclosing
from settlement.ledger.engine.engine import SyncEngine
from settlement.ledger.operations import (
    admission,
    ending,
    opening,
    reading,
    transcripts,
    turns,
    waiting,
    watching,
)
from settlement.ledger.operations.admission import References
from settlement.ledger.operations.caller import Caller
from settlement.ledger.operations.opening import OpenOptions


class Agent:
    """One conversation.

    Besides the errors that each method lists, an unknown id raises `UnknownInvocation`, and one
    that the agent or its turn may not take raises `NotOwner`.
    """

    def __init__(self, caller: Caller) -> None:
        self._caller = caller
        self._run = cast("SyncEngine", caller.engine).run
        self.name, self._turn = caller.name, caller.turn

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r}>"

    def _send[T](self, command: c.Command[T], conn: object) -> T:
        return self._run(self._caller.send(command, conn))

    def open(
        self,
        key: str,
        *,
        kind: str = Kind.SUBAGENT,
        target: str | None = None,
        input: object = None,
        task_id: Reference | None = None,
        parent: Reference | None = None,
        work_item: str | None = None,
        deadline: Duration | datetime | None = None,
        silence: Duration | None = DAY,
        max_attempts: int = 1,
        conn: object = None,
    ) -> Invocation:
        """Ask for work. The same key again gives the same invocation, with `created=False`.

        Args:
            key: Unique in this conversation, such as `f"{message_id}:{tool_call_id}"`.
            kind: What sort of work it is. A `Worker` takes any but commands and calls.
            target: Who is to do it.
            input: What they need to know.
            task_id: Makes this the next run of a task whose current run has ended.
            parent: The invocation that this one is for. When that ends, this is cancelled.
            work_item: The piece of the agent's work that it is for; by default the turn's.
            deadline: When the result becomes `timed_out`.
            silence: How long it may go with no attempt or other sign of life before `lost`.
            max_attempts: How many producers may take it, if they die or shut down.
            conn: A connection whose transaction to join.

        Returns:
            The invocation, whose id is all that a producer needs.

        Raises:
            KeyConflict: The key was used for another kind, target or input.
            AgentClosed: The agent is closed.
            UnstorableValue: The input is too large, or would not come back equal.
            AlreadyRunning: The current run of `task_id` has not ended.
        """
        options = OpenOptions(
            kind, target, task_id, parent, work_item, deadline, silence, max_attempts
        )
        return (self._run(opening.open_many(self._caller, [(key, input)], options, conn)))[0]

    def open_many(
        self,
        keys: Iterable[str] | Mapping[str, object],
        *,
        kind: str = Kind.SUBAGENT,
        target: str | None = None,
        input: object = None,
        parent: Reference | None = None,
        work_item: str | None = None,
        deadline: Duration | datetime | None = None,
        silence: Duration | None = DAY,
        max_attempts: int = 1,
        conn: object = None,
    ) -> list[Invocation]:
        """Ask for several pieces of work in one commit: all of them or none.

        Args:
            keys: The keys; or a dict that gives each key an input of its own.
            kind, target, input, parent, work_item, deadline, silence, max_attempts: As for `open`.
            conn: A connection whose transaction to join.

        Returns:
            The invocations, in the order of the keys.

        Raises:
            KeyConflict: The key was used for another kind, target or input.
            AgentClosed: The agent is closed.
            UnstorableValue: The input is too large, or would not come back equal.
        """
        options = OpenOptions(
            kind, target, None, parent, work_item, deadline, silence, max_attempts
        )
        requests = opening.inputs_by_key(keys, input)
        return self._run(opening.open_many(self._caller, requests, options, conn))

    def wait(
        self,
        tasks: waiting.Tasks = None,
        *,
        mode: ModeName = "any",
        timeout: Duration | None = 60,
        limit: int = 100,
        max_bytes: int | None = None,
    ) -> views.Waited:
        """Block until any or all of the tasks have ended. It consumes nothing.

        Args:
            tasks: Each means its task's current run. By default, all that are unsettled.
            mode: Whether the first result is enough, or all are needed.
            timeout: How long to block; None for as long as it takes.
            limit: The most results to return.
            max_bytes: The most that they may hold in all. If the first is larger, it comes alone as
                a preview.

        Returns:
            The results so far, and what still runs. A timeout is no error: `done` is then False.

        Raises:
            NestedTransaction: It would block inside `ledger.transaction()`.
        """
        return self._run(waiting.wait(self._caller, tasks, mode, timeout, limit, max_bytes))

    def inbox(self, *, limit: int = 100, max_bytes: int | None = None) -> list[Result]:
        """Read the unsettled results, waited for or not. It consumes nothing.

        Args:
            limit: The most results to return.
            max_bytes: The most that they may hold in all. If the first is larger, it comes alone as
                a preview.

        Returns:
            The results, in the order in which they came.
        """
        return self._run(waiting.inbox(self._caller, limit, max_bytes))

    def admit(
        self, results: References, *, message_id: str, conn: object, exist_ok: bool = False
    ) -> list[Settlement]:
        """Settle results, or accept calls, in the transaction that stores their message.

        Args:
            results: The results and calls that the message holds. An id names one run.
            message_id: The message's id in your transcript.
            conn: The connection whose open transaction stores the message.
            exist_ok: Answer a batch that is wholly in this same message as a duplicate.

        Returns:
            A settlement for each, in order.

        Raises:
            AlreadySettled: One of them is settled or reserved already. Let the message roll back.
            NoResult: One of them has not ended.
            AlreadyEnded: One of the calls has ended.
            AgentBusy: A turn is live, and this is not it.
            NotInTransaction: `conn` has no open transaction.
        """
        return self._run(
            admission.admit(self._caller, results, message_id, conn, exist_ok=exist_ok)
        )

    def dismiss(
        self, results: References, *, withheld: bool = False, conn: object = None
    ) -> list[Settlement]:
        """Settle results without delivering them. They stay readable.

        Args:
            results: The results. A task's id means its first run until that is settled, and then
                its current run.
            withheld: Record them as `withheld` by a guardrail, not as `dismissed`.
            conn: A connection whose transaction to join.

        Returns:
            A settlement for each. One that was settled before is a `duplicate`, and stays as it
            was.

        Raises:
            NoResult: One of them has not ended.
            AlreadySettled: One of them is reserved for a message.
        """
        return self._run(admission.dismiss(self._caller, results, withheld, conn))

    def cancel(self, id: Reference, *, cascade: bool = True, conn: object = None) -> Receipt:
        """End the work now as `cancelled`. Its producer is told, and need not agree.

        Args:
            id: A task's id, which means its current run. A result's id, a later run's id or a
                returned value names one run.
            cascade: Whether to cancel all that was opened for it too.
            conn: A connection whose transaction to join.

        Returns:
            A receipt whose status is `too_late` if the work had ended in another way.
        """
        return self._run(ending.cancel(self._caller, id, cascade, conn))

    def result(self, id: Reference) -> Result:
        """Read a whole result, settled or not.

        Args:
            id: A task's id, which means its current run. A result's id, a later run's id or a
                returned value names one run.

        Returns:
            The result.

        Raises:
            NoResult: The work has not ended.
            ResultErased: Its body was pruned or erased.
        """
        return self._run(reading.result(self._caller, id))

    def output(self, id: Reference, *, offset: int = 0, max_bytes: int = 64 * 1024) -> views.Output:
        """Read a page of a large result, or of what a running command has printed.

        Args:
            id: A task's id, which means its current run. A result's id, a later run's id or a
                returned value names one run.
            offset: The byte to start from, such as the last page's `next_offset`.
            max_bytes: The size of the page. Text is cut between characters.

        Returns:
            The page.

        Raises:
            ResultErased: Its body was pruned or erased.
        """
        return self._run(reading.output(self._caller, id, offset, max_bytes))

    def tasks(self, *, state: StateName | None = None) -> list[Invocation]:
        """List what the agent has opened.

        Args:
            state: Only the invocations in this state.

        Returns:
            The invocations, oldest first. Beyond 4 MiB of inputs in all, each large `input` is
            read from the database when it is used, which blocks, and needs the ledger open.
        """
        return self._run(reading.tasks(self._caller, state))

    def status(self) -> views.AgentStatus:
        """Say whether the agent is in a turn, due, parked, paused, stalled or closed.

        Returns:
            Its standing, its counts of tasks and calls, and the error of its last failed turn.
        """
        return self._run(watching.status(self._caller))

    def watch(self) -> Iterator[views.AgentStatus]:
        """The status now, and again after changes to the agent or to what it has opened.

        It never ends. Changes that come close together may give one status. A result, the end
        of a turn and a call during one are noticed at once, other changes within half a second.

        Returns:
            An iterator of the statuses.
        """
        watch = watching.StatusWatch(self._caller)
        while True:
            yield self._run(watch.next())

    def call(
        self,
        key: str,
        *,
        to: str,
        input: object = None,
        task_id: Reference | None = None,
        parent: Reference | None = None,
        work_item: str | None = None,
        deadline: Duration | datetime | None = None,
        silence: Duration | None = DAY,
        conn: object = None,
    ) -> Invocation:
        """Ask another agent. The invocation is itself the durable message, and makes it due.

        Args:
            key, input, task_id, parent, work_item, deadline, silence: As for `open`.
            to: The name of the agent to ask. Every name is an agent, so a misspelt one is no error.
            conn: A connection whose transaction to join.

        Returns:
            The invocation. Its result is that agent's `answer`.

        Raises:
            KeyConflict: The key was used for another kind, target or input.
            AgentClosed: The agent is closed.
            UnstorableValue: The input is too large, or would not come back equal.
            AlreadyRunning: The current run of `task_id` has not ended.
        """
        options = OpenOptions(Kind.AGENT, to, task_id, parent, work_item, deadline, silence, 1)
        return (self._run(opening.open_many(self._caller, [(key, input)], options, conn)))[0]

    def call_many(
        self,
        calls: Mapping[str, tuple[str, object]],
        *,
        parent: Reference | None = None,
        work_item: str | None = None,
        deadline: Duration | datetime | None = None,
        silence: Duration | None = DAY,
        conn: object = None,
    ) -> list[Invocation]:
        """Ask several agents in one commit: all of them or none.

        Args:
            calls: By key, the name of the agent to ask and its input.
            parent, work_item, deadline, silence: As for `open`.
            conn: A connection whose transaction to join.

        Returns:
            The invocations, in the order of the keys.

        Raises:
            KeyConflict: The key was used for another kind, target or input.
            AgentClosed: The agent is closed.
            UnstorableValue: The input is too large, or would not come back equal.
        """
        options = OpenOptions(Kind.AGENT, None, None, parent, work_item, deadline, silence, 1)
        return self._run(opening.call_many(self._caller, calls, options, conn))

    def calls(self) -> list[Call]:
        """List the calls to this agent that await an answer.

        Returns:
            The calls, oldest first.
        """
        return self._run(reading.calls(self._caller))

    def answer(
        self,
        call: Reference,
        value: object = None,
        *,
        outcome: OutcomeName = "succeeded",
        error: Cause | None = None,
        if_idle: bool = False,
        conn: object = None,
    ) -> Receipt:
        """Publish the result of a call to this agent.

        Args:
            call: The call, or its id.
            value: Text, bytes, JSON data, a pydantic model or a dataclass.
            outcome: How the work ended.
            error: An exception or text, for any outcome but `succeeded`.
            if_idle: Answer only if, at this very moment, no work runs and no result is queued.
            conn: A connection whose transaction to join.

        Returns:
            A receipt whose status is `accepted`, `duplicate` for the same ending again, or
            `too_late` for another one, which is kept as evidence.

        Raises:
            AgentBusy: `if_idle` did not hold.
            NotOwner: It is not a call to this agent.
            UnstorableValue: The value is too large, or would not come back equal.
        """
        return self._run(ending.answer(self._caller, call, value, outcome, error, if_idle, conn))

    def turn(
        self,
        *,
        work_item: str | None = None,
        binding: BindingName | None = None,
        serving: References = (),
        if_due: bool = False,
        takeover: bool = False,
        lease: Duration | None = None,
    ) -> AbstractContextManager[Turn]:
        """Hold the agent under a lease. If the block raises, the agent is due again.

        Args:
            work_item: What the turn works on.
            binding: On whose behalf it runs, which decides what it may take. By default `work_item`
                if one is named, and else `conversation`.
            serving: Calls that it works on. A single one is the parent of what it opens. With
                `if_due`, by default those that it is woken for.
            if_due: Raise `NotDue` unless the agent needs a turn at this very moment.
            takeover: Fence a live turn, instead of raising `AgentBusy`.
            lease: The turn's lease, if that is shorter than the ledger's.

        Returns:
            A context manager that gives the turn's handle.

        Raises:
            AgentBusy: Another turn is live.
            NotDue: With `if_due`, the agent needs no turn.
            AgentClosed: The agent is closed.
            NestedTransaction: It is entered inside `ledger.transaction()`.
        """
        held = turns.TurnLease(self._caller, work_item, binding, serving, if_due, takeover, lease)
        engine = cast("SyncEngine", self._caller.engine)
        return engine.scope(lambda: held.begin(Turn), held.end)

    def enclosing_turn(self) -> Turn | None:
        """Find this agent's turn whose block the calling code runs inside.

        It is found from tasks that the block started too, and through any handle on the ledger.

        Returns:
            The turn, or None.
        """
        engine = self._caller.engine
        found = self._run(enclosing.find(engine, self.name))
        return Turn(Caller(engine, found[0]), found[1]) if found else None

    def enclosing_attempt(self) -> str | None:
        """Find the invocation whose attempt or `Worker` function is calling.

        Returns:
            Its id, or None.
        """
        found: str | None = self._run(enclosing.find(self._caller.engine, enclosing.ATTEMPT))
        return found

    def transcript(self, name: str = "messages") -> Transcript:
        """The handle of one of the agent's transcripts. Making it reads and writes nothing.

        Args:
            name: Tells apart the transcripts of one agent.

        Returns:
            The handle.
        """
        return Transcript(self._caller, name)

    def transcripts(self) -> list[str]:
        """List the agent's transcripts that have entries.

        Returns:
            Their names.
        """
        return self._run(transcripts.names(self._caller))

    def wake(self, *, key: str | None = None, conn: object = None) -> bool:
        """Make the agent due, as for new input from its user.

        Args:
            key: Makes a repeat harmless: the agent remembers it, even after a reset.
            conn: A connection whose transaction to join.

        Returns:
            False if the key had been used, and nothing was done.
        """
        return self._send(c.Wake(agent=self.name, turn=self._turn, key=key), conn)

    def pause(self, *, conn: object = None) -> None:
        """Keep the agent from being due. Its results stay queued.

        Args:
            conn: A connection whose transaction to join.
        """
        self._send(c.Pause(agent=self.name, turn=self._turn), conn)

    def resume(self, *, conn: object = None) -> None:
        """Let a paused or stalled agent be due again.

        Args:
            conn: A connection whose transaction to join.
        """
        self._send(c.Resume(agent=self.name, turn=self._turn), conn)

    def unload(self, *, conn: object = None) -> None:
        """Record that no process holds the agent in memory; results then come `offline`.

        Args:
            conn: A connection whose transaction to join.
        """
        self._send(c.Unload(agent=self.name, turn=self._turn), conn)

    def reset(self, *, key: str | None = None, cancel: bool = True, conn: object = None) -> bool:
        """Begin a new conversation. Nothing that the old one asked for will enter it.

        Args:
            key: Makes a repeat harmless: the agent remembers it, even after a reset.
            cancel: Whether to cancel the work that still runs.
            conn: A connection whose transaction to join.

        Returns:
            False if the key had been used, and nothing was done.

        Raises:
            AgentClosed: The agent is closed.
        """
        command = c.Reset(agent=self.name, turn=self._turn, key=key, cancel=cancel)
        return self._send(command, conn)

    def close_work_item(
        self, id: str, *, key: str | None = None, cancel: bool = True, conn: object = None
    ) -> bool:
        """Settle the work item's results, present and future, as `work_item_closed`.

        Args:
            id: The work item.
            key: Makes a repeat harmless, even if the id has been used for new work since.
            cancel: Whether to cancel the work that still runs.
            conn: A connection whose transaction to join.

        Returns:
            False if the key had been used, and nothing was done.
        """
        command = c.CloseWorkItem(
            agent=self.name, turn=self._turn, work_item=id, key=key, cancel=cancel
        )
        return self._send(command, conn)

    def close(self, *, cancel: bool = True, conn: object = None) -> None:
        """End the agent for good. Its results are `requester_closed`, calls to it `rejected`.

        Args:
            cancel: Whether to cancel the work that still runs.
            conn: A connection whose transaction to join.
        """
        self._send(c.Close(agent=self.name, turn=self._turn, cancel=cancel), conn)


class Turn(Agent):
    """The agent's handle with a fence: once ended, replaced or reset, its writes raise `Fenced`.

    Attributes:
        id: The turn's id, as the audit trail shows it.
        reason: What needed a turn when this one began, if anything did.
        parked: The durable wait that the turn found, if any.
        serving: The ids of the calls that it serves.
    """

    def __init__(self, caller: Caller, begun: turns.TurnContext) -> None:
        super().__init__(caller)
        self.id = cast("str", caller.turn)
        self.binding, self.work_item = caller.requester.binding, caller.requester.work_item
        self.reason, self.parked, self.serving = begun

    def park(
        self,
        tasks: waiting.Tasks = None,
        *,
        mode: ModeName = "any",
        timeout: Duration | None = None,
        conn: object = None,
    ) -> str | None:
        """Wait durably from the end of this turn, with no thread. It replaces any earlier wait.

        Args:
            tasks: Each means its task's current run. By default, all that are unsettled.
            mode: Whether the first result is enough, or all are needed.
            timeout: When to wake in any case. With no tasks to wait for, the agent sleeps until
                then.
            conn: A connection whose transaction to join.

        Returns:
            The work item in whose name the agent should go on, if any.
        """
        command = c.Park(
            agent=self.name,
            turn=self.id,
            tasks=None if tasks is None else arguments.ids_of(tasks),
            mode=arguments.choice(Mode, mode, "mode"),
            timeout=arguments.as_seconds(timeout),
        )
        return self._send(command, conn)

    def unpark(self, *, conn: object = None) -> None:
        """Drop the parked wait, if there is one.

        Args:
            conn: A connection whose transaction to join.
        """
        self._send(c.Unpark(agent=self.name, turn=self.id), conn)

    def hand_over(self, *, delay: Duration = 0, conn: object = None) -> None:
        """End the turn now, unfinished and with no strike. Its retry serves the same calls.

        Args:
            delay: How long until the agent is due again.
            conn: A connection whose transaction to join.
        """
        self._send(
            c.HandOver(agent=self.name, turn=self.id, delay=arguments.as_seconds(delay)), conn
        )

    def reserve(
        self, results: References, *, message_id: str, exist_ok: bool = False, conn: object = None
    ) -> list[Settlement]:
        """Claim results or calls for a message outside the database. Write it, then `confirm`.

        Args:
            results, message_id, exist_ok: As for `admit`.
            conn: A connection whose transaction to join.

        Returns:
            A settlement for each, with no disposition yet.

        Raises:
            AlreadySettled: One of them is settled or reserved already. Let the message roll back.
            NoResult: One of them has not ended.
            AlreadyEnded: One of the calls has ended.
        """
        return self._run(
            admission.admit(
                self._caller, results, message_id, conn, exist_ok=exist_ok, reserve=True
            )
        )

    def confirm(self, message_id: str, *, conn: object = None) -> list[Settlement]:
        """Settle what was reserved, now that its message is durably written.

        Args:
            message_id: The message.
            conn: A connection whose transaction to join.

        Returns:
            A settlement for each thing in it. On a repeat, each is a `duplicate`.

        Raises:
            NotReserved: Nothing is reserved for it, as after a release.
        """
        return self._send(c.Confirm(agent=self.name, turn=self.id, message_id=message_id), conn)

    def reconcile(
        self, has_message: Callable[[str], bool | Awaitable[bool]], *, conn: object = None
    ) -> Reconciled:
        """Ask the transcript about each unconfirmed message, and confirm or release it.

        Args:
            has_message: Given a message's id, says whether the transcript holds it.
            conn: A connection whose transaction to join.

        Returns:
            The ids of the messages that were confirmed, and of those that were released.
        """
        return self._run(admission.reconcile(self._caller, has_message, conn))
