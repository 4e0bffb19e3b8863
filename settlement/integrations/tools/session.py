"""What each tool does, written once as coroutines over either kind of agent handle."""

import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from hashlib import sha256
from typing import NamedTuple

from settlement import (
    Agent,
    AsyncAgent,
    Invocation,
    NotOwner,
    Result,
    ResultErased,
    Settlement,
    State,
    UnknownInvocation,
    UnstorableValue,
    start_command,
    start_command_async,
)
from settlement.integrations.blocking import resolved
from settlement.integrations.tools import catalog, wording
from settlement.integrations.tools.catalog import Mistake, Policy

_CUT = ":cut"
"""Ends the receipt of a result of which the text holds only the start."""

_LATER = "Results arrive by themselves in a later turn."


@dataclass(frozen=True, slots=True)
class Reply:
    """Text for the model, and the receipts to admit in the transaction that stores it."""

    text: str
    receipts: tuple[str, ...] = ()
    is_error: bool = False


class Collected(NamedTuple):
    """The results that one call may show, and what is left."""

    results: list[Result]
    running: list[str]
    more: bool


def listed(receipts: Iterable[str]) -> list[str]:
    """One receipt counts as a list of one, so that it is never read letter by letter."""
    return [receipts] if isinstance(receipts, str) else list(receipts)


def storable_key(key: str) -> str:
    """The key itself, or its digest if a provider's call id has made it too long or odd."""
    if not isinstance(key, str) or (len(key) <= 1024 and key == wording.printable(key)):
        return key
    return sha256(key.encode(errors="surrogatepass")).hexdigest()


def _result_ids(receipts: Iterable[str]) -> set[str]:
    return {receipt.removesuffix(_CUT) for receipt in receipts}


async def admit(
    agent: Agent | AsyncAgent,
    receipts: Iterable[str],
    message_id: str,
    conn: object,
    exist_ok: bool,
) -> list[Settlement]:
    results: list[Result | str] = []
    for receipt in listed(receipts):
        results.append(id := receipt.removesuffix(_CUT))
        if id != receipt:
            with suppress(ResultErased):  # It was settled and pruned; `admit` judges the repeat.
                whole: Result = await resolved(agent.result(id))
                results[-1] = replace(whole, truncated=True)
    return await resolved(agent.admit(results, message_id=message_id, conn=conn, exist_ok=exist_ok))


class ToolSession:
    """Serves one agent for one run of its loop."""

    def __init__(
        self,
        policy: Policy,
        agent: Agent | AsyncAgent,
        unstored: Iterable[str] = (),
        empty_waits: int = 0,
    ) -> None:
        self.policy, self.agent, self.empty_waits = policy, agent, empty_waits
        # Admission does not shrink this: a parallel call may have read the result before it.
        self._handed_out = _result_ids(unstored)
        self._lock = threading.Lock()

    async def call(self, name: str, given: str | Mapping[str, object] | None, key: str) -> Reply:
        try:
            match catalog.parse(name, given):
                case catalog.Start() as start:
                    return await self._start(start, storable_key(key))
                case catalog.Wait() as wait:
                    return await self._wait(wait)
                case catalog.Read() as read:
                    return await self._output(read)
                case catalog.Cancel(task_id=task_id):
                    await resolved(self.agent.cancel(task_id))
                    found = await self._collect([task_id], "any", 0)
                    return await self._reply(found, otherwise="That task had already ended.")
                case _:
                    return await self._list()
        except (UnknownInvocation, NotOwner):
            # One answer for both, which tells nothing of other conversations.
            advice = "That is not the id of a task of yours. Copy ids whole; task_list shows all."
            text = f"{advice}\n{await self.digest()}".strip()
        except ResultErased:
            text = "That result is no longer kept. Start the task again if you need it."
        except UnstorableValue:
            text = "The input is too large. Start the task with a shorter one."
        except Mistake as mistake:
            text = wording.printable(str(mistake))
        return Reply(text, is_error=True)

    async def late(self, unstored: Iterable[str]) -> Reply | None:
        self._handed_out = _result_ids(unstored)
        found = await self._collect(None, "any", 0)
        if not found.results:
            return None
        reply = await self._reply(found._replace(running=[]))
        return replace(reply, text=f"Background tasks have ended. {reply.text}")

    def take_back(self, receipts: Iterable[str]) -> None:
        """Offer these results again, since the reply that held them was dropped."""
        with self._lock:
            self._handed_out -= _result_ids(receipts)

    async def withhold(self, receipts: Iterable[str]) -> None:
        """Settle results that a guardrail has kept from the model, so that none comes late."""
        await resolved(self.agent.dismiss(sorted(_result_ids(listed(receipts)))))

    async def unanswered(self, keys: Sequence[str]) -> list[str]:
        """What to tell the model of each of these calls, which a run left with no answer."""
        tasks: list[Invocation] = await resolved(self.agent.tasks())
        started = {task.key: task.id for task in tasks}
        return [wording.interrupted(started.get(storable_key(key))) for key in keys]

    async def digest(self) -> str:
        tasks = await self._tasks(State.PENDING, State.PRODUCED, State.QUEUED)
        heading = f"Outstanding background tasks. {wording.DATA_NOTICE}"
        return f"{heading}\n{wording.tasks(tasks)}" if tasks else ""

    async def _start(self, start: catalog.Start, key: str) -> Reply:
        task = await self._open(start, key)
        self.empty_waits = 0
        if not start.wait_seconds:
            return Reply(wording.started(task.id))
        found = await self._collect([task.id], "any", start.wait_seconds)
        reply = await self._reply(found, otherwise="Its result was already delivered.")
        return replace(reply, text=f"Started task {task.id}.\n{reply.text}")

    async def _parent(self) -> str | None:
        """The invocation that new tasks are for, and are cancelled with."""
        return await resolved(self.agent.enclosing_attempt())

    async def _open(self, start: catalog.Start, key: str) -> Invocation:
        policy, agent, target = self.policy, self.agent, start.target.strip()
        parent = await self._parent()
        if target in policy.subagents:
            return await resolved(
                agent.open(
                    key,
                    target=target,
                    input=start.input,
                    parent=parent,
                    deadline=policy.deadline,
                    max_attempts=policy.max_attempts,
                )
            )
        if target in policy.agents:
            return await resolved(
                agent.call(
                    key, to=target, input=start.input, parent=parent, deadline=policy.deadline
                )
            )
        if target != catalog.SHELL or policy.shell is None:
            raise Mistake(f"There is no target {target!r:.80}. Use: {', '.join(policy.targets)}.")
        if any(letter == "\0" or "\ud800" <= letter <= "\udfff" for letter in start.input):
            raise Mistake("A command cannot hold NUL or a lone surrogate. Write it as an escape.")
        argv, options = (
            ["/bin/sh", "-c", start.input],
            {"deadline": policy.deadline, "parent": parent, **policy.shell},
        )
        if isinstance(agent, AsyncAgent):
            return await start_command_async(agent, key, argv, **options)
        return start_command(agent, key, argv, **options)

    async def _wait(self, wait: catalog.Wait) -> Reply:
        spent = self.empty_waits >= self.policy.empty_waits
        timeout = self.policy.max_wait if wait.timeout_seconds is None else wait.timeout_seconds
        # A spent budget forbids blocking, never looking.
        found = await self._collect(wait.task_ids or None, wait.mode, 0 if spent else timeout)
        nothing = "Nothing to wait for: those tasks have ended and their results were delivered."
        reply = await self._reply(found, nothing if wait.task_ids else "No tasks are outstanding.")
        if found.results:
            return reply
        self.empty_waits += 1
        if self.empty_waits < self.policy.empty_waits:
            return reply
        advice = f"Do not wait again: do other work, or end your turn. {_LATER}"
        return Reply(f"{reply.text}\n{advice}", is_error=spent)

    async def _output(self, read: catalog.Read) -> Reply:
        id, most = read.task_id, self.policy.max_bytes
        found = (
            Collected([], [], more=False) if read.offset else await self._collect([id], "any", 0)
        )
        if found.results or not (read.offset or read.again or found.running):
            return await self._reply(
                found,
                otherwise="That result was already delivered. If you can no longer see it, "
                "call task_output with again=true.",
            )
        page = await resolved(self.agent.output(id, offset=read.offset, max_bytes=most))
        if found.running and not page.running:  # It has just ended, so this is its result.
            return await self._output(read)
        lines = [(await self._reply(found)).text if found.running else wording.DATA_NOTICE]
        if page.size or not page.running:
            lines.append(wording.page(id, page))
        return Reply("\n".join(lines))

    async def _list(self) -> Reply:
        tasks: list[Invocation] = await resolved(self.agent.tasks())
        if not tasks:
            return Reply("No tasks have been started.")
        # The list is cut from the front, and the outstanding tasks matter most.
        tasks.sort(key=lambda task: task.state is not State.SETTLED)
        return Reply(f"{wording.DATA_NOTICE}\n{wording.tasks(tasks)}")

    async def _tasks(self, *states: State) -> list[Invocation]:
        found: dict[str, Invocation] = {}
        for state in states:
            tasks: list[Invocation] = await resolved(self.agent.tasks(state=state))
            found |= {task.id: task for task in tasks}
        return list(found.values())

    async def _collect(self, ids: Sequence[str] | None, mode: str, timeout: float) -> Collected:
        """Wait as if the results that were handed out had been admitted already."""
        give_up = time.monotonic() + min(timeout, self.policy.max_wait)
        while True:
            left = max(give_up - time.monotonic(), 0)
            waited = await resolved(
                self.agent.wait(ids, mode=mode, timeout=left, max_bytes=self.policy.max_bytes)
            )
            with self._lock:
                fresh = [result for result in waited.results if result.id not in self._handed_out]
                self._handed_out.update([result.id for result in fresh])
            if fresh or not waited.results:
                return Collected(fresh, waited.running, waited.more)
            behind = await self._tasks(State.QUEUED) if waited.more else []
            ids = waited.running + [
                task.id
                for task in behind
                if task.result_id not in self._handed_out and (ids is None or task.id in ids)
            ]
            if not ids:
                return Collected([], [], more=False)

    async def _reply(self, found: Collected, otherwise: str = "") -> Reply:
        lines, receipts = [wording.DATA_NOTICE], []
        for result in found.results:
            page = None
            if result.truncated and result.value is not None:
                page = await resolved(self.agent.output(result.id, max_bytes=self.policy.max_bytes))
            lines.append(wording.result(result, page))
            receipts.append(result.id + _CUT if result.truncated else result.id)
            self.empty_waits = 0
        if found.more:
            lines.append("More results are ready. Call task_wait for them.")
        if found.running:
            tasks = await self._tasks(State.PENDING, State.PRODUCED)
            if running := [task for task in tasks if task.id in found.running]:
                lines += ["Still running in the background:", wording.tasks(running)]
            else:
                lines.append("More results have just come. Call task_wait for them.")
        return Reply("\n".join(lines) if lines[1:] else otherwise, tuple(receipts))
