"""A function as a background tool: its schema, the check of its arguments, and its runs."""

import asyncio
import inspect
import json
import threading
from collections.abc import Awaitable, Callable, Mapping
from concurrent import futures
from contextlib import suppress
from contextvars import copy_context
from datetime import timedelta
from typing import Annotated, Any, get_type_hints

from pydantic import ConfigDict, Field, PydanticUserError, TypeAdapter, create_model
from pydantic.fields import FieldInfo

from settlement import AsyncAttempt, AsyncLedger, AsyncTranscript, InvalidArgument, Unavailable
from settlement.integrations.tools import Spec, catalog
from settlement.team.addresses import Address
from settlement.team.errors import FIRST_PAUSE, LONGEST_PAUSE
from settlement.team.messages import Brief
from settlement.team.records import atomically

FUNCTION = "function"
"""The kind of a function's invocations."""


def progress_notes(ledger: AsyncLedger, owner: str, task: str) -> AsyncTranscript:
    """Every note of a task, by its number from 1. The ledger itself keeps only the latest."""
    return ledger.agent(owner).transcript(f"team/progress/{task}")


def adapter_for(annotation: Any) -> TypeAdapter[Any] | None:
    """What gives a stored output its type back, if pydantic knows the type."""
    with suppress(PydanticUserError, TypeError):
        return None if annotation in (None, str, Any) else TypeAdapter(annotation)
    return None


class TaskContext:
    """What a function gets in a parameter of this type, which the model does not see.

    Attributes:
        id: The task's id. It is the same in every try, so it serves as an idempotency key.
        conversation: The conversation that the task is for.
        context: What was given to `Team.send`.
    """

    def __init__(self, ledger: AsyncLedger, attempt: AsyncAttempt) -> None:
        self._ledger, self._attempt, self._loop = ledger, attempt, asyncio.get_running_loop()
        task = attempt.invocation
        self.id, self.conversation = task.id, Address.of(task.agent).conversation
        self.context: Any = Brief.read(task.input).context

    @property
    def cancelled(self) -> bool:
        """True once the task was cancelled or timed out. A blocking function should then return."""
        return self._attempt.cancelled

    def progress(self, note: object) -> Any:
        """Tell the model and `Team.updates` how far the work is. In an async function, await it.

        Args:
            note: Any value that can be stored.

        Returns:
            In an async function, an awaitable.
        """
        with suppress(RuntimeError):
            if asyncio.get_running_loop() is self._loop:
                return self._store(note)
        return asyncio.run_coroutine_threadsafe(self._store(note), self._loop).result()

    async def _store(self, note: object) -> None:
        attempt = self._attempt

        async def store(conn: object) -> None:
            await attempt.progress(note)
            stored = progress_notes(self._ledger, attempt.invocation.agent, self.id)
            count = sum([int(last.key) for last in await stored.read(last=1)])
            await stored.write({str(count + 1): "" if note is None else note})

        with suppress(Unavailable):  # A note is not worth the work.
            await atomically(self._ledger, store)


class Function:
    """One `@team.task`."""

    def __init__(
        self,
        function: Callable[..., Any],
        name: str,
        retries: int,
        deadline: float | timedelta | None,
    ) -> None:
        self._function, self.name, self.retries, self.deadline = function, name, retries, deadline
        try:
            hints = get_type_hints(function, include_extras=True)
            self._wants_context = [n for n, hint in hints.items() if hint is TaskContext]
            self._arguments = self._model(hints)
            schema = self._arguments.model_json_schema()
        except (PydanticUserError, NameError) as error:
            raise InvalidArgument(f"no schema can be made for task {name!r}: {error}") from None
        del schema["title"]
        summary = inspect.getdoc(function) or name
        how = "It runs in the background: you get a task's id now, and its result later."
        self.spec = Spec(name, f"{summary}\n\n{how}", schema)
        self.output = adapter_for(hints.get("return"))

    def _model(self, hints: Mapping[str, Any]) -> Any:
        fields: dict[str, Any] = {}
        for name, parameter in inspect.signature(self._function).parameters.items():
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise InvalidArgument(f"task {self.name!r} must take {name!r} by name")
            if name not in self._wants_context:
                default = ... if parameter.default is parameter.empty else parameter.default
                given = default if isinstance(default, FieldInfo) else Field(default)
                # A parameter may have a name that a model's field may not, such as `schema`.
                hint = Annotated[hints.get(name, Any), given, Field(alias=name)]  # type: ignore[valid-type]
                fields[f"argument_{name}"] = hint
        return create_model(self.name, __config__=ConfigDict(extra="forbid"), **fields)

    def checked(self, given: str | Mapping[str, object] | None) -> Mapping[str, object]:
        """The arguments as the model gave them, or a `Mistake` that says what is wrong."""
        fields = catalog.fields_of(self.name, given)
        with catalog.explaining(self.name, self.spec.parameters["properties"]):
            self._parsed(fields)
        return fields

    def _parsed(self, fields: object) -> dict[str, Any]:
        parsed = self._arguments.model_validate_json(json.dumps(fields))
        return {name.removeprefix("argument_"): value for name, value in parsed}

    def for_worker(self, ledger: AsyncLedger) -> Callable[[Any, AsyncAttempt], Awaitable[object]]:
        async def work(input: object, attempt: AsyncAttempt) -> object:
            context = TaskContext(ledger, attempt)
            tries = attempt.number  # Each process that died with the task has had one.
            while True:
                arguments = self._parsed(Brief.read(input).input)
                try:
                    return await self._call(arguments | dict.fromkeys(self._wants_context, context))
                except Exception:
                    if tries > self.retries:
                        raise
                await asyncio.sleep(min(FIRST_PAUSE * 2 ** min(tries - 3, 20), LONGEST_PAUSE))
                tries += 1

        return work

    async def _call(self, arguments: dict[str, Any]) -> object:
        if inspect.iscoroutinefunction(self._function):
            return await self._function(**arguments)
        answer = await _in_own_thread(lambda: self._function(**arguments))
        return await answer if inspect.isawaitable(answer) else answer


def _in_own_thread(work: Callable[[], object]) -> Awaitable[object]:
    """The loop's own few threads are not for long work, and would keep the process from exiting."""
    outcome = futures.Future[object]()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            failed = isinstance(error, Exception) and not isinstance(error, StopIteration)
            outcome.set_exception(error if failed else RuntimeError(repr(error)))

    threading.Thread(target=copy_context().run, args=[run], daemon=True).start()
    return asyncio.wrap_future(outcome)
