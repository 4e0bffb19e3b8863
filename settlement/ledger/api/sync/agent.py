# Generated from ../aio/agent.py by `make generate`. Do not edit.
"""The caller's side: an agent, and a turn of one."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from datetime import datetime
from typing import cast

from projections import views
from projections.views import Call, Invocation, Result
from settlement.concurrency.runtime import T
from settlement.domain import commands as c
from settlement.domain.answers import Receipt, Reconciled, Settlement
from settlement.domain.checks import DAY
from settlement.domain.values import Cause
from settlement.domain.vocabulary import Kind, Mode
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
)
from settlement.ledger.operations.admission import References
from settlement.ledger.operations.caller import Caller
from settlement.ledger.operations.opening import Terms


class Agent:
    """One conversation. Unknown ids raise `UnknownInvocation`, another agent's `NotOwner`."""

    def __init__(self, caller: Caller) -> None:
        self._caller = caller
        self._run = cast("SyncEngine", caller.engine).run
        self.name, self._turn = caller.name, caller.turn

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r}>"

    def _send(self, command: c.Command[T], conn: object) -> T:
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
        """
        terms = Terms(kind, target, task_id, parent, work_item, deadline, silence, max_attempts)
        return (self._run(opening.open_many(self._caller, [(key, input)], terms, conn)))[0]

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
        """Open several in one commit. A dict gives each key an input of its own."""
        terms = Terms(kind, target, None, parent, work_item, deadline, silence, max_attempts)
        requests = opening.inputs_by_key(keys, input)
        return self._run(opening.open_many(self._caller, requests, terms, conn))

    def wait(
        self,
        tasks: waiting.Tasks = None,
        *,
        mode: str = "any",
        timeout: Duration | None = 60,
        limit: int = 100,
        max_bytes: int | None = None,
    ) -> views.Waited:
        """Block until any or all of `tasks` have ended; by default, of the unsettled ones.

        It consumes nothing, and a timeout is no error: `done` is then False.
        """
        return self._run(waiting.wait(self._caller, tasks, mode, timeout, limit, max_bytes))

    def inbox(self, *, limit: int = 100, max_bytes: int | None = None) -> list[Result]:
        """The unsettled results, waited for or not, oldest first. It consumes nothing."""
        return self._run(waiting.inbox(self._caller, limit, max_bytes))

    def admit(
        self, results: References, *, message_id: str, conn: object, exist_ok: bool = False
    ) -> list[Settlement]:
        """Settle results, or accept calls, in the transaction that stores their message.

        If any is settled already, `AlreadySettled` is raised so that the message rolls back.
        With `exist_ok`, a batch that is wholly in this same message is a duplicate instead.
        """
        return self._run(
            admission.admit(self._caller, results, message_id, conn, exist_ok=exist_ok)
        )

    def dismiss(
        self, results: References, *, withheld: bool = False, conn: object = None
    ) -> list[Settlement]:
        """Settle results without delivering them. They stay readable."""
        return self._run(admission.dismiss(self._caller, results, withheld, conn))

    def cancel(self, id: Reference, *, cascade: bool = True, conn: object = None) -> Receipt:
        """End the work now as `cancelled`, and with `cascade` all that was opened for it."""
        return self._run(ending.cancel(self._caller, id, cascade, conn))

    def result(self, id: Reference) -> Result:
        """The whole result, settled or not."""
        return self._run(reading.result(self._caller, id))

    def output(self, id: Reference, *, offset: int = 0, max_bytes: int = 64 * 1024) -> views.Output:
        """A page of a large result, or of what a running command has printed."""
        return self._run(reading.output(self._caller, id, offset, max_bytes))

    def tasks(self, *, state: str | None = None) -> list[Invocation]:
        """What the agent has opened, oldest first."""
        return self._run(reading.tasks(self._caller, state))

    def status(self) -> views.AgentStatus:
        """Whether the agent is in a turn, due, parked, paused, stalled or closed."""
        return self._run(reading.status(self._caller))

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
        """Ask another agent. The invocation is itself the durable message, and makes it due."""
        terms = Terms(Kind.AGENT, to, task_id, parent, work_item, deadline, silence, 1)
        return (self._run(opening.open_many(self._caller, [(key, input)], terms, conn)))[0]

    def calls(self) -> list[Call]:
        """The calls to this agent that await an answer, oldest first."""
        return self._run(reading.calls(self._caller))

    def answer(
        self,
        call: Reference,
        value: object = None,
        *,
        outcome: str = "succeeded",
        error: Cause | None = None,
        conn: object = None,
    ) -> Receipt:
        """Publish the result of a call to this agent."""
        return self._run(ending.answer(self._caller, call, value, outcome, error, conn))

    def turn(
        self,
        *,
        work_item: str | None = None,
        binding: str | None = None,
        serving: References = (),
        if_due: bool = False,
        takeover: bool = False,
    ) -> AbstractContextManager[Turn]:
        """Hold the agent under a lease. If the block raises, the agent is due again.

        Args:
            work_item: What the turn works on.
            binding: `conversation`, `lifecycle`, `work_item` or `control`.
            serving: Calls that it works on. A single one is the parent of what it opens.
            if_due: Raise `NotDue` unless the agent needs a turn at this very moment.
            takeover: Fence a live turn, instead of raising `AgentBusy`.
        """
        lease = turns.TurnLease(self._caller, work_item, binding, serving, if_due, takeover)
        engine = cast("SyncEngine", self._caller.engine)
        return engine.scope(lambda: lease.begin(Turn), lease.end)

    def enclosing_turn(self) -> Turn | None:
        """This agent's turn whose block the calling code runs inside, or None.

        It is found from tasks that the block started too, and through any handle on the ledger.
        """
        engine = self._caller.engine
        found = self._run(enclosing.find(engine, self.name))
        return Turn(Caller(engine, found[0]), found[1]) if found else None

    def enclosing_attempt(self) -> str | None:
        """The id of the invocation whose attempt or `Worker` function is calling, or None."""
        found: str | None = self._run(enclosing.find(self._caller.engine, enclosing.ATTEMPT))
        return found

    def transcript(self, name: str = "messages") -> Transcript:
        """The handle of one of the agent's transcripts. Making it reads and writes nothing."""
        return Transcript(self._caller, name)

    def transcripts(self) -> list[str]:
        """The names of the agent's transcripts that have entries."""
        return self._run(transcripts.names(self._caller))

    def wake(self, *, key: str | None = None, conn: object = None) -> bool:
        """Make the agent due, as for new input from its user."""
        return self._send(c.Wake(agent=self.name, turn=self._turn, key=key), conn)

    def pause(self, *, conn: object = None) -> None:
        """Keep the agent from being due. Its results stay queued."""
        self._send(c.Pause(agent=self.name, turn=self._turn), conn)

    def resume(self, *, conn: object = None) -> None:
        """Let a paused or stalled agent be due again."""
        self._send(c.Resume(agent=self.name, turn=self._turn), conn)

    def unload(self, *, conn: object = None) -> None:
        """Record that no process holds the agent in memory; results then come `offline`."""
        self._send(c.Unload(agent=self.name, turn=self._turn), conn)

    def reset(self, *, key: str | None = None, cancel: bool = True, conn: object = None) -> bool:
        """Begin a new conversation. Nothing that the old one asked for will enter it."""
        command = c.Reset(agent=self.name, turn=self._turn, key=key, cancel=cancel)
        return self._send(command, conn)

    def close_work_item(self, id: str, *, cancel: bool = True, conn: object = None) -> None:
        """Settle the work item's results, present and future, as `work_item_closed`."""
        command = c.CloseWorkItem(agent=self.name, turn=self._turn, work_item=id, cancel=cancel)
        self._send(command, conn)

    def close(self, *, cancel: bool = True, conn: object = None) -> None:
        """End the agent for good. Its results are `requester_closed`, calls to it `rejected`."""
        self._send(c.Close(agent=self.name, turn=self._turn, cancel=cancel), conn)


class Turn(Agent):
    """The agent's handle with a fence: once ended, replaced or reset, its writes raise `Fenced`.

    Attributes:
        id: The turn's id, as the audit trail shows it.
        reason: What needed a turn when this one began, if anything did.
        parked: The durable wait that the turn found, if any.
        serving: The ids of the calls that it serves.
    """

    def __init__(self, caller: Caller, begun: turns.Begun) -> None:
        super().__init__(caller)
        self.id = cast("str", caller.turn)
        self.binding, self.work_item = caller.requester.binding, caller.requester.work_item
        self.reason, self.parked, self.serving = begun

    def park(
        self,
        tasks: waiting.Tasks = None,
        *,
        mode: str = "any",
        timeout: Duration | None = None,
        conn: object = None,
    ) -> str | None:
        """Wait durably from the end of this turn, with no thread; returns any `handoff`."""
        command = c.Park(
            agent=self.name,
            turn=self.id,
            tasks=None if tasks is None else arguments.ids_of(tasks),
            mode=arguments.choice(Mode, mode, "mode"),
            timeout=arguments.as_seconds(timeout),
        )
        return self._send(command, conn)

    def unpark(self, *, conn: object = None) -> None:
        """Drop the parked wait, if there is one."""
        self._send(c.Unpark(agent=self.name, turn=self.id), conn)

    def hand_over(self, *, delay: Duration = 0, conn: object = None) -> None:
        """End the turn now, unfinished and with no strike, for another to go on after `delay`."""
        self._send(
            c.HandOver(agent=self.name, turn=self.id, delay=arguments.as_seconds(delay)), conn
        )

    def reserve(
        self, results: References, *, message_id: str, exist_ok: bool = False, conn: object = None
    ) -> list[Settlement]:
        """Claim results or calls for a message outside the database. Write it, then `confirm`."""
        return self._run(
            admission.admit(
                self._caller, results, message_id, conn, exist_ok=exist_ok, reserve=True
            )
        )

    def confirm(self, message_id: str, *, conn: object = None) -> list[Settlement]:
        """Settle what was reserved, now that its message is durably written."""
        return self._send(c.Confirm(agent=self.name, turn=self.id, message_id=message_id), conn)

    def reconcile(
        self, has_message: Callable[[str], bool | Awaitable[bool]], *, conn: object = None
    ) -> Reconciled:
        """Ask the transcript about each unconfirmed message, and confirm or release it."""
        return self._run(admission.reconcile(self._caller, has_message, conn))
