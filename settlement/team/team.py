"""The team: its members, and what an application can ask of it."""

import json
from collections.abc import AsyncGenerator, Callable, Iterable, Mapping
from contextlib import AbstractAsyncContextManager
from datetime import timedelta
from typing import Any, Self, overload
from uuid import uuid4

from pydantic_core import to_jsonable_python

from settlement import AsyncAgent, AsyncLedger, InvalidArgument, UsageError
from settlement.integrations.tools import Spec, TaskTools
from settlement.integrations.tools.toolset import checked_count, checked_seconds
from settlement.team import approvals, conversations, updates
from settlement.team.addresses import Address, checked_conversation
from settlement.team.errors import AgentFailed
from settlement.team.frameworks import driver_for
from settlement.team.functions import Function, adapter_for
from settlement.team.members import Limits, Member, Roster
from settlement.team.records import Settings, Usage, usage_of
from settlement.team.serving import serving
from settlement.team.updates import Update


class Team:
    """Agents that start each other in the background, and are woken by the results.

    `async with team:` serves it, and any number of processes may. Every method works in any
    process that has the same members, whether it serves or not.

    Args:
        ledger: Where everything is kept. The team does not close it.
        concurrency: How many agents may run at once in this process, and how many functions.
        max_depth: How many levels of subagents there may be below a lead.
        max_tasks: How many tasks may run at once in one conversation's tree.
        max_wakes: How many turns a lead may have with no word from its user.
        max_tokens: The input and output tokens that one conversation's tree may spend.
        max_retries: How often in a row a turn is tried again after a 429, a 5xx or a timeout.
        max_steps: How many model requests one turn may make.
        lease: The lease of turns and of functions with `retries`, unless the ledger's is shorter.
            A killed process's work goes on elsewhere after about two.
    """

    def __init__(
        self,
        ledger: AsyncLedger,
        *,
        concurrency: int = 64,
        max_depth: int = 3,
        max_tasks: int = 100,
        max_wakes: int = 50,
        max_tokens: int | None = None,
        max_retries: int = 6,
        max_steps: int = 500,
        lease: float | timedelta = 5,
    ) -> None:
        if not isinstance(ledger, AsyncLedger):
            raise InvalidArgument(f"a team needs an AsyncLedger, not a {type(ledger).__name__}")
        limits = Limits(
            checked_count(concurrency, "concurrency"),
            min(checked_count(max_depth, "max_depth", least=0), 9999),
            checked_count(max_tasks, "max_tasks"),
            checked_count(max_wakes, "max_wakes"),
            None if max_tokens is None else checked_count(max_tokens, "max_tokens"),
            checked_count(max_retries, "max_retries", least=0),
            checked_count(max_steps, "max_steps"),
            checked_seconds(lease, "lease"),
        )
        self.ledger, self._roster = ledger, Roster(ledger, limits)
        self._serving: AbstractAsyncContextManager[None] | None = None

    def __repr__(self) -> str:
        return f"<Team of {', '.join([*self._roster.agents, *self._roster.functions])}>"

    def add(
        self,
        name: str,
        agent: object,
        *,
        description: str = "",
        delegates: Iterable[str | TaskTools] = (),
        deps: Callable[[Any], object] | None = None,
        output_type: Any = None,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        """Add an agent, which may lead conversations and be another's delegate.

        Args:
            name: What models and `send` call it.
            agent: A pydantic-ai `Agent`, an OpenAI Agents `Agent`, a compiled LangGraph graph
                built with `BackgroundTasks()`, or a `Loop`. It is not changed.
            description: What it is for. The agents that delegate to it read this.
            delegates: What it may start: the team's agents and tasks by name, `"shell"` for
                commands, and one `TaskTools` for targets outside the team and its own limits.
            deps: Turns the conversation's context into the framework's deps or context, at each
                turn. It may be async. By default the agent gets the context itself.
            output_type: The type that a stored output is given back. By default the agent's own.
            options: Further arguments for the framework's run, such as `run_config`.

        Raises:
            InvalidArgument: The name is taken, or an argument is of the wrong kind.
            UsageError: The team is being served.
        """
        self._check_new(name)
        given = [delegates] if isinstance(delegates, str | TaskTools) else list(delegates)
        tools = [delegate for delegate in given if not isinstance(delegate, str)]
        if len(tools) > 1 or not all(isinstance(one, TaskTools) for one in tools):
            raise InvalidArgument("delegates must be names of members, and at most one TaskTools")
        if not isinstance(description, str) or not (deps is None or callable(deps)):
            raise InvalidArgument("description must be text, and deps a function of the context")
        driver = driver_for(agent, self.ledger, options or {})
        self._roster.agents[name] = Member(
            name,
            driver,
            description or f"The agent {name}.",
            list(dict.fromkeys(delegate for delegate in given if isinstance(delegate, str))),
            tools[0] if tools else None,
            deps,
            adapter_for(output_type),
        )

    @overload
    def task[F: Callable[..., Any]](self, function: F, /) -> F: ...

    @overload
    def task[F: Callable[..., Any]](
        self,
        /,
        *,
        name: str | None = None,
        retries: int = 0,
        deadline: float | timedelta | None = None,
    ) -> Callable[[F], F]: ...

    def task[F: Callable[..., Any]](
        self,
        function: F | None = None,
        /,
        *,
        name: str | None = None,
        retries: int = 0,
        deadline: float | timedelta | None = None,
    ) -> F | Callable[[F], F]:
        """Make a function, blocking or async, a background tool for the agents that delegate to it.

        Its signature is the tool's schema, and its docstring the description.

        Args:
            function: It is returned as it is.
            name: The tool's name; by default the function's.
            retries: How often it is run again after it raises or its process dies.
            deadline: How long it may take, with all its tries, before it is `timed_out`.

        Returns:
            The function, or with only options a decorator.

        Raises:
            InvalidArgument: The name is taken, or a parameter has no JSON schema.
        """
        checked_count(retries, "retries", least=0)
        seconds = None if deadline is None else checked_seconds(deadline, "deadline")

        def register(function: F) -> F:
            if not callable(function):
                raise InvalidArgument(f"a task must be a function, not {function!r:.60}")
            self._check_new(called := name or str(getattr(function, "__name__", "")))
            self._roster.functions[called] = Function(function, called, retries, seconds)
            return function

        return register if function is None else register(function)

    def spec(self, name: str) -> Spec:
        """Describe a task's tool, for an agent whose tools are fixed when it is built.

        Args:
            name: That of a `@team.task`. The agent must also have it among its delegates.

        Returns:
            The tool's name, description and schema.

        Raises:
            InvalidArgument: The team has no such task.
        """
        if not (isinstance(name, str) and name in self._roster.functions):
            known = ", ".join(self._roster.functions) or "none"
            raise InvalidArgument(f"the team has no task {name!r:.80}; it has {known}")
        return self._roster.functions[name].spec

    async def __aenter__(self) -> Self:
        if self._serving:
            raise UsageError("this team is already being served")
        for member in self._roster.agents.values():
            self._roster.tools(member, is_subagent=False)
        block = serving(self._roster)
        await block.__aenter__()
        self._serving = block
        return self

    async def __aexit__(self, *exception: Any) -> None:
        block, self._serving = self._serving, None
        assert block
        await block.__aexit__(*exception)

    async def send(
        self,
        conversation: str,
        message: str,
        *,
        to: str | None = None,
        key: str | None = None,
        context: object = None,
        conn: object = None,
    ) -> str:
        """Store a user's message, which the lead's next model request will hold.

        Args:
            conversation: Any name. It is also the name of the lead's agent in the ledger.
            message: The user's words.
            to: The agent that leads. By default the one that did, or the team's only top agent.
            key: Unique in this conversation. The same key again stores nothing.
            context: JSON for the lead and the tasks that it starts from now on. By default the
                conversation keeps the one that it has.
            conn: A connection whose transaction to join.

        Returns:
            The message's id, as in its update.

        Raises:
            InvalidArgument: There is no such agent, or the message or the context is unfit.
            KeyConflict: The key was used for another message.
        """
        agent, key = self._agent(conversation), uuid4().hex if key is None else key
        if not isinstance(key, str) or not key:
            raise InvalidArgument(f"a message's key must be text, not {key!r:.60}")
        settings = Settings(to, _checked_context(context))
        text = _checked_message(message)
        return await conversations.send(self._roster, agent, text, key, settings, conn)

    async def run(
        self,
        conversation: str,
        message: str,
        *,
        to: str | None = None,
        key: str | None = None,
        context: object = None,
    ) -> Any:
        """`send`, and wait until no turn is live or due and no task or approval is outstanding.

        Some process must be serving the team. Cancelling this call does not stop the work.

        Args:
            conversation, message, to, key, context: As for `send`.

        Returns:
            The lead's last output.

        Raises:
            AgentFailed: The lead could not answer.
            Stopped: `stop` was called first.
        """
        await self.send(conversation, message, to=to, key=key, context=context)
        return await conversations.answer(self._roster, self._agent(conversation))

    def updates(
        self, conversation: str, *, after: int | None = None, task_deltas: bool = False
    ) -> AsyncGenerator[Update]:
        """What happens in a conversation's tree, in order. It waits for more, and never ends.

        Args:
            conversation: Its name. It need not have begun.
            after: The position of the last update that you have. By default, from the start.
            task_deltas: Also stream the subagents' text, as updates of the kind `task_delta`.

        Returns:
            An async iterator of the updates.
        """
        start = checked_count(0 if after is None else after, "after", least=0)
        return updates.follow(
            self._roster, self._agent(conversation).name, start, bool(task_deltas)
        )

    async def approve(
        self,
        conversation: str,
        id: str,
        approved: bool | Mapping[str, bool] = True,
        *,
        reason: str | None = None,
    ) -> None:
        """Answer an agent that has paused for approval. The same answer again does nothing.

        Args:
            conversation: The conversation in whose tree it is.
            id: That of the `approval` update.
            approved: One answer for all its requests, or one for each by its id.
            reason: What the model is told of a call that is refused.

        Raises:
            NoSuchApproval: None has this id, its work was stopped, or it was answered otherwise.
        """
        await approvals.decide(self.ledger, self._agent(conversation).name, id, approved, reason)

    async def result(self, task_id: str) -> Any:
        """Read the output of a subagent or a function.

        Args:
            task_id: The task, which means its current run.

        Returns:
            The output, as the type that it declares.

        Raises:
            NoResult: The task is still running.
            AgentFailed: It did not succeed.
        """
        task = await self.ledger.get(task_id)
        result = await self.ledger.agent(task.agent).result(task_id)
        if result.error:
            raise AgentFailed(f"task {task_id} ended with {result.error}", result.error)
        member = Address.of(task.target or "").member or task.target
        return await self._roster.typed(member, result.value, task.target)

    async def usage(self, conversation: str) -> Usage:
        """Add up the lead and all that was ever started under it.

        Args:
            conversation: The conversation's name.

        Returns:
            The model requests and their tokens.
        """
        return await usage_of(self.ledger, self._agent(conversation).name)

    async def stop(self, conversation: str) -> None:
        """End the lead's live turn and cancel its whole tree. Nothing wakes it until `send`.

        Args:
            conversation: The conversation's name.
        """
        await conversations.stop(self._roster, self._agent(conversation))

    def _agent(self, conversation: str) -> AsyncAgent:
        return self.ledger.agent(checked_conversation(conversation))

    def _check_new(self, name: str) -> None:
        if self._serving:
            raise UsageError(f"add {name!r} before `async with team`")
        self._roster.check_new(name)


def _checked_message(message: str) -> str:
    if not isinstance(message, str) or not message.strip():
        raise InvalidArgument(f"a message must be some text, not {message!r:.60}")
    try:
        message.encode()
    except UnicodeEncodeError:
        raise InvalidArgument("a message cannot hold a lone surrogate") from None
    return message


def _checked_context(context: object) -> object:
    try:
        return json.loads(json.dumps(context, allow_nan=False, default=to_jsonable_python))
    except (ValueError, TypeError, RecursionError) as error:
        raise InvalidArgument(f"the context must be JSON: {error}") from None
