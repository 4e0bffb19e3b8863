"""What each tool does, written once as coroutines over either kind of agent handle."""

import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from hashlib import sha256
from typing import Literal, NamedTuple

from settlement import (
    Agent,
    AgentStatus,
    AsyncAgent,
    InvalidArgument,
    Invocation,
    Kind,
    NotOwner,
    Result,
    ResultErased,
    Settlement,
    State,
    UnknownInvocation,
    UnstorableValue,
    Waited,
    start_command,
    start_command_async,
)
from settlement.integrations.blocking import resolved
from settlement.integrations.tools import catalog, remote, shell, wording
from settlement.integrations.tools.catalog import Mistake, Policy
from settlement.integrations.tools.patterns import Search
from settlement.integrations.tools.reading import Reader

_CUT = ":cut"
"""Ends the receipt of a result of which the text holds only the start."""

_STOP_WAITING = (
    "Do not wait again: do other work, or end your turn. "
    "Results arrive by themselves in a later turn."
)
_MORE = "More results are ready. Call task_wait for them."
_LEAST_LIST = 100
"""Bytes for the heading of a list of tasks, and the count of those that it leaves out."""

_LOOK_EVERY = 0.1
"""Seconds between two looks for a pattern."""


@dataclass(frozen=True, slots=True)
class Reply:
    """Text for the model, and the receipts to admit in the transaction that stores it.

    Attributes:
        is_prompt: From `late`: the words are the user's, so store them as a user's message.
        more: From `late`: another message is waiting, for the same model request.
    """

    text: str
    receipts: tuple[str, ...] = ()
    is_error: bool = False
    is_prompt: bool = False
    more: bool = False


class Collected(NamedTuple):
    """The results that one call may show, and what is left."""

    results: list[Result]
    running: list[str]
    more: bool


_NOTHING = Collected([], [], more=False)


def listed(receipts: Iterable[str]) -> list[str]:
    """One receipt counts as a list of one, so that it is never read letter by letter."""
    return [receipts] if isinstance(receipts, str) else list(receipts)


def storable_key(key: str) -> str:
    """The key itself, or its digest if a provider's call id has made it too long or odd."""
    if not isinstance(key, str) or (len(key) <= 1024 and key == wording.printable(key)):
        return key
    return sha256(key.encode(errors="surrogatepass")).hexdigest()


@contextmanager
def _as_mistake() -> Iterator[None]:
    """Tell the model why a remote target has refused what it wrote."""
    try:
        yield
    except InvalidArgument as refusal:
        raise Mistake(f"Not done: {wording.escaped(str(refusal))}.") from None


def _result_ids(receipts: Iterable[str]) -> set[str]:
    return {receipt.removesuffix(_CUT) for receipt in receipts}


async def admit(
    agent: Agent | AsyncAgent,
    receipts: Iterable[str],
    message_id: str,
    conn: object,
    exist_ok: bool,
) -> list[Settlement]:
    results = await results_of(agent, receipts)
    return await resolved(agent.admit(results, message_id=message_id, conn=conn, exist_ok=exist_ok))


async def results_of(agent: Agent | AsyncAgent, receipts: Iterable[str]) -> list[Result | str]:
    """What to admit for these receipts."""
    results: list[Result | str] = []
    for receipt in listed(receipts):
        results.append(id := receipt.removesuffix(_CUT))
        if id != receipt:
            with suppress(ResultErased):  # It was settled and pruned; `admit` judges the repeat.
                whole: Result = await resolved(agent.result(id))
                results[-1] = replace(whole, truncated=True)
    return results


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
        self._reader = Reader(agent, policy.max_bytes)

    async def call(self, name: str, given: str | Mapping[str, object] | None, key: str) -> Reply:
        try:
            return await self._carry_out(name, given, storable_key(key))
        except UnknownInvocation, NotOwner:
            # One answer for both, which tells nothing of other conversations.
            advice = "That is not the id of a task of yours. Copy ids whole; task_list shows all."
            text = f"{advice}\n{await self.digest(self._room(advice))}".strip()
        except ResultErased:
            text = "That result is no longer kept. Start the task again if you need it."
        except UnstorableValue:
            text = "The input is too large. Start the task with a shorter one."
        except Mistake as mistake:
            text = wording.printable(str(mistake))
            if len(text.encode()) > self.policy.reply_bytes:
                text = text.encode()[: self._room("…")].decode(errors="ignore") + "…"
        return Reply(text, is_error=True)

    async def _carry_out(
        self, name: str, given: str | Mapping[str, object] | None, key: str
    ) -> Reply:
        match catalog.parse(name, given, self.policy.arguments):
            case catalog.Start() as start:
                return await self._start(start, key)
            case catalog.Wait() as wait:
                return await self._wait(wait)
            case catalog.Read() as read:
                return await self._output(read)
            case catalog.Cancel(task_id=task_id):
                await resolved(self.agent.cancel(task_id))
                found = await self._collect([task_id], "any", 0)
                return await self._reply(found, otherwise="That task had already ended.")
            case catalog.Answer() as answer:
                return await self._answer(answer)
            case _:
                return await self._list()

    async def late(self, unstored: Iterable[str]) -> Reply | None:
        self._handed_out = _result_ids(unstored)
        found = await self._collect(None, "any", 0)
        if not found.results:
            return None
        return await self._reply(found._replace(running=[]), before="Background tasks have ended. ")

    async def all_late(self, unstored: Iterable[str]) -> list[Reply]:
        """Every message that `late` has for the next model request."""
        held, replies = list(unstored), list[Reply]()
        while (not replies or replies[-1].more) and (reply := await self.late(held)):
            held += reply.receipts
            replies.append(reply)
        return replies

    def hold_back(self, receipts: Iterable[str]) -> None:
        """Do not offer these results, which are on their way into the transcript."""
        with self._lock:
            self._handed_out |= _result_ids(receipts)

    def take_back(self, receipts: Iterable[str]) -> None:
        """Offer these results again, since the reply that held them was dropped."""
        with self._lock:
            self._handed_out -= _result_ids(receipts)

    async def withhold(self, receipts: Iterable[str]) -> None:
        """Settle results that a guardrail has kept from the model, so that none comes late."""
        await resolved(self.agent.dismiss(sorted(_result_ids(listed(receipts))), withheld=True))

    async def unanswered(self, keys: Sequence[str]) -> list[str]:
        """What to tell the model of each of these calls, which a run left with no answer."""
        tasks: list[Invocation] = await resolved(self.agent.tasks())
        started = {task.key: task.id for task in tasks}
        return [wording.interrupted(started.get(storable_key(key))) for key in keys]

    async def digest(self, room: int | None = None) -> str:
        tasks = await self._tasks(State.PENDING, State.PRODUCED, State.QUEUED)
        heading = f"Outstanding background tasks. {wording.DATA_NOTICE}"
        return await self._listing(heading, tasks, room or self._room()) if tasks else ""

    async def _start(self, start: catalog.Start, key: str) -> Reply:
        task = await self._open(start, key)
        self.empty_waits = 0
        if not start.wait_seconds:
            return Reply(wording.started(task.id))
        found = await self._collect([task.id], "any", start.wait_seconds)
        started = f"Started task {task.id}.\n"
        return await self._reply(found, "Its result was already delivered.", before=started)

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
        if target in policy.remote:
            with _as_mistake():
                return await policy.remote[target].start(
                    agent,
                    key,
                    start.input,
                    parent=parent,
                    deadline=policy.deadline,
                    max_attempts=policy.max_attempts,
                )
        if target != catalog.SHELL or policy.shell is None:
            raise Mistake(f"There is no target {target!r:.80}. Use: {', '.join(policy.targets)}.")
        if any(letter == "\0" or "\ud800" <= letter <= "\udfff" for letter in start.input):
            raise Mistake("A command cannot hold NUL or a lone surrogate. Write it as an escape.")
        argv = [shell.find(), "-c", start.input]
        options = {"deadline": policy.deadline, "parent": parent, **shell.options(policy.shell)}
        if isinstance(agent, AsyncAgent):
            return await start_command_async(agent, key, argv, **options)
        return start_command(agent, key, argv, **options)

    async def _answer(self, answer: catalog.Answer) -> Reply:
        # Answers are kept with the agent that was asked, so any target can store one.
        target = next(iter(self.policy.remote.values()))
        with _as_mistake():
            given = None if answer.decline else answer.answer
            await target.answer(self.agent, answer.question_id, given)
        self.empty_waits = 0
        return Reply("Sent. The task goes on; call task_wait when you need its result.")

    async def _wait(self, wait: catalog.Wait) -> Reply:
        timeout = self._patience(wait.timeout_seconds)
        found = await self._collect(wait.task_ids or None, wait.mode, timeout)
        nothing = "Nothing to wait for: those tasks have ended and their results were delivered."
        otherwise = nothing if wait.task_ids else "No tasks are outstanding."
        if found.results or not found.running or wait.timeout_seconds == 0:
            return await self._reply(found, otherwise)
        advice, refused = self._count_empty_wait()
        reply = await self._reply(found, otherwise, room=self._room(advice))
        return Reply(reply.text + advice, is_error=refused)

    def _patience(self, asked: float | None) -> float:
        """How long a wait may block. A spent budget forbids blocking, never looking."""
        if self.empty_waits >= self.policy.empty_waits:
            return 0
        return self.policy.max_wait if asked is None else min(asked, self.policy.max_wait)

    def _count_empty_wait(self) -> tuple[str, bool]:
        """The advice that the reply ends with, and whether this wait was not allowed to block."""
        self.empty_waits += 1
        left = self.policy.empty_waits - self.empty_waits
        return "" if left > 0 else f"\n{_STOP_WAITING}", left < 0

    async def _output(self, read: catalog.Read) -> Reply:
        if read.until:
            return await self._output_until(read)
        found = _NOTHING
        if not (read.offset or read.before):
            found = await self._collect([read.task_id], "any", 0)
        return await self._show_output(read, found, self._room())

    async def _output_until(self, read: catalog.Read) -> Reply:
        id, search = read.task_id, Search(read.until, read.offset or 0)
        give_up, pause = time.monotonic() + self._patience(read.timeout_seconds), 0.0
        while True:
            found = await self._collect([id], "any", pause)
            line = await search.look(self._reader, id)
            pause = min(give_up - time.monotonic(), _LOOK_EVERY)
            if line is not None or not found.running or pause <= 0:
                break
        advice, refused = "", False
        if line is not None:
            verdict, self.empty_waits = wording.found(id, line), 0
        else:
            verdict = wording.not_found(is_expression=search.is_expression)
            if found.running and read.timeout_seconds != 0:
                advice, refused = self._count_empty_wait()
        after = f"\n{verdict}{advice}"
        reply = await self._show_output(catalog.Read(task_id=id), found, self._room(after))
        return replace(reply, text=reply.text + after, is_error=refused)

    async def _show_output(self, read: catalog.Read, found: Collected, room: int) -> Reply:
        if found.results:
            return await self._reply(found, room=room)
        id, reader = read.task_id, self._reader
        page = await reader.read(id, 0, 1)  # It also checks whose task this is.
        if found.running and not page.running:  # It has just ended, so this is its result.
            return await self._show_output(read, await self._collect([id], "any", 0), room)
        heading, is_command = wording.DATA_NOTICE, page.kind == Kind.COMMAND
        if found.running:
            heading += f"\n{await self._still_running(found.running, room // 2)}"
        room -= len(heading.encode()) + 1
        if page.running and not page.size:
            return Reply(heading)
        if read.before and is_command:
            text = await reader.page_before(id, read.before, room)
        elif read.before:
            raise Mistake("`before` is for the output of commands. Read this result by `offset`.")
        elif read.offset or (read.offset == 0 and is_command):
            text = await reader.page_from(id, read.offset, room, is_command=is_command)
        elif page.running:
            text = await reader.latest(id, room)
        elif read.again:
            text = (await reader.result(await resolved(self.agent.result(id)), room)).text
        else:
            return Reply(
                "That result was already delivered. If you can no longer see it, "
                "call task_output with again=true."
            )
        return Reply(f"{heading}\n{text}")

    async def _list(self) -> Reply:
        tasks: list[Invocation] = await resolved(self.agent.tasks())
        if not tasks:
            return Reply("No tasks have been started.")
        # The list is cut from the front, and the outstanding tasks matter most.
        tasks.sort(key=lambda task: task.state is not State.SETTLED)
        return Reply(await self._listing(wording.DATA_NOTICE, tasks, self._room()))

    async def _listing(self, heading: str, tasks: Sequence[Invocation], room: int) -> str:
        room -= len(heading.encode()) + 1
        status: AgentStatus = await resolved(self.agent.status())
        return f"{heading}\n{wording.tasks(tasks, status.as_of, room)}"

    async def _still_running(self, ids: Sequence[str], room: int) -> str:
        tasks = await self._tasks(State.PENDING, State.PRODUCED)
        if running := [task for task in tasks if task.id in ids]:
            return await self._listing("Still running in the background:", running, room)
        return "More results have just come. Call task_wait for them."

    def _room(self, beside: str = "") -> int:
        """The bytes that a reply has left, with this text in it."""
        return self.policy.reply_bytes - len(beside.encode()) - 1

    async def _tasks(self, *states: State) -> list[Invocation]:
        found: dict[str, Invocation] = {}
        for state in states:
            tasks: list[Invocation] = await resolved(self.agent.tasks(state=state))
            found |= {task.id: task for task in tasks}
        return list(found.values())

    async def _collect(
        self, ids: Sequence[str] | None, mode: Literal["any", "all"], timeout: float
    ) -> Collected:
        """Wait as if the results that were handed out had been admitted already."""
        give_up = time.monotonic() + min(timeout, self.policy.max_wait)
        while True:
            left = max(give_up - time.monotonic(), 0)
            waited = await self._wait_in_ledger(ids, mode, left)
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
                return _NOTHING

    async def _wait_in_ledger(
        self, ids: Sequence[str] | None, mode: Literal["any", "all"], timeout: float
    ) -> Waited:
        agent, max_bytes = self.agent, self.policy.max_bytes
        if not self.policy.remote:
            return await resolved(agent.wait(ids, mode=mode, timeout=timeout, max_bytes=max_bytes))
        return await remote.wait_for_results_or_questions(
            agent, ids, mode, timeout, max_bytes, self._handed_out
        )

    async def _reply(
        self, found: Collected, otherwise: str = "", *, before: str = "", room: int | None = None
    ) -> Reply:
        """The results that fit, and the tasks that still run. The other results stay queued."""
        lines, receipts, more = [before + wording.DATA_NOTICE], [], found.more
        room = (room or self._room()) - len(lines[0].encode())
        several = more or len(found.results) > 1
        spare = (len(_MORE) + 1) * several + max(room // 16, _LEAST_LIST) * bool(found.running)
        for number, result in enumerate(found.results):
            shown = await self._reader.result(result, room - spare - 1)
            taken = len(shown.text.encode()) + 1
            if number and (shown.is_cut or taken > room - spare):
                self.take_back([later.id for later in found.results[number:]])
                more = True
                break
            lines.append(shown.text)
            receipts.append(result.id + _CUT if shown.is_cut else result.id)
            room -= taken
            self.empty_waits = 0
        if more:
            lines.append(_MORE)
            room -= len(_MORE) + 1
        if found.running:
            lines.append(await self._still_running(found.running, room - 1))
        return Reply("\n".join(lines) if lines[1:] else before + otherwise, tuple(receipts))
