"""What a model may start, and within which limits."""

from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import Any, overload

from settlement import Agent, AsyncAgent, AsyncLedger, CommandOptions, InvalidArgument, Ledger
from settlement.integrations.tools import catalog
from settlement.integrations.tools.binding import AsyncBoundTools, AsyncRun, BoundTools, Run
from settlement.integrations.tools.remote import RemoteTarget
from settlement.integrations.tools.session import ToolSession

Duration = float | timedelta


class TaskTools:
    """`task_start`, `task_wait`, `task_output`, `task_list` and `task_cancel`.

    Args:
        subagents: What each `Worker` target is for, by name. The model reads this.
        agents: Likewise for existing agents that may be called.
        remote: Tools of MCP servers: a `RemoteTools`, or some of its tools. They bring a sixth
            tool, `task_answer`.
        shell: True lets the model run any shell command, with this process's rights and a clean
            environment. A dict does too, and gives options for `start_command`; its `env` is
            added to that environment.
        max_wait: The longest that one call may block.
        empty_waits: After this many waits in a row that blocked in vain, waits stop blocking.
        max_bytes: The size of a whole reply, in UTF-8. Below 1,024 it limits only the results.
        deadline: How long a task may take before it is `timed_out`.
        max_attempts: How many workers may take a subagent's task, if they die or shut down.
            Also how often a remote call that gets no answer may be sent.
    """

    def __init__(
        self,
        subagents: Mapping[str, str] | None = None,
        *,
        agents: Mapping[str, str] | None = None,
        remote: Iterable[RemoteTarget] = (),
        shell: bool | Mapping[str, Any] = False,
        max_wait: Duration = 120,
        empty_waits: int = 2,
        max_bytes: int = 32_000,
        deadline: Duration | None = None,
        max_attempts: int = 1,
    ) -> None:
        remote = _remote(remote)
        self.policy = policy = catalog.Policy(
            _described(subagents, "subagents"),
            _described(agents, "agents"),
            _shell(shell),
            checked_seconds(max_wait, "max_wait"),
            checked_count(empty_waits, "empty_waits"),
            checked_count(max_bytes, "max_bytes"),
            None if deadline is None else checked_seconds(deadline, "deadline"),
            checked_count(max_attempts, "max_attempts"),
            {target.name: target for target in remote},
        )
        names = [*policy.subagents, *policy.agents, *[catalog.SHELL] * (policy.shell is not None)]
        names += [target.name for target in remote]
        if not names:
            raise InvalidArgument("the model could start nothing; give subagents, agents or shell")
        if twice := [name for name in names if names.count(name) > 1]:
            raise InvalidArgument(f"two targets are named {twice[0]!r}; rename one")
        self.specs = catalog.specs(policy)

    def __contains__(self, name: object) -> bool:
        return any(spec.name == name for spec in self.specs)

    def for_openai(self) -> list[dict[str, Any]]:
        """Describe the tools for OpenAI's Chat Completions API.

        Returns:
            The value of its `tools`.
        """
        return [
            {
                "type": "function",
                "function": {
                    "name": s.name,
                    "description": s.description,
                    "parameters": s.parameters,
                },
            }
            for s in self.specs
        ]

    def for_openai_responses(self) -> list[dict[str, Any]]:
        """Describe the tools for OpenAI's Responses API.

        Returns:
            The value of its `tools`.
        """
        return [{"type": "function", **t["function"], "strict": False} for t in self.for_openai()]

    def for_anthropic(self) -> list[dict[str, Any]]:
        """Describe the tools for Anthropic's Messages API.

        Returns:
            The value of its `tools`.
        """
        return [
            {"name": s.name, "description": s.description, "input_schema": s.parameters}
            for s in self.specs
        ]

    @overload
    def bind(self, agent: Agent) -> BoundTools: ...

    @overload
    def bind(self, agent: AsyncAgent) -> AsyncBoundTools: ...

    def bind(self, agent: Agent | AsyncAgent) -> BoundTools | AsyncBoundTools:
        """Make the tools of an agent, for one run of its loop.

        Args:
            agent: An agent or a turn, blocking or async.

        Returns:
            `BoundTools`, or `AsyncBoundTools` for an async handle.

        Raises:
            InvalidArgument: It is not an agent's handle.
        """
        if not isinstance(agent, Agent | AsyncAgent):
            raise InvalidArgument(f"bind takes ledger.agent(name), not a {type(agent).__name__}")
        session = ToolSession(self.policy, agent)
        return BoundTools(session) if isinstance(agent, Agent) else AsyncBoundTools(session)

    @overload
    def run(self, ledger: Ledger, agent: str, *, prompted: bool = True) -> Run: ...

    @overload
    def run(self, ledger: AsyncLedger, agent: str, *, prompted: bool = True) -> AsyncRun: ...

    def run(
        self, ledger: Ledger | AsyncLedger, agent: str, *, prompted: bool = True
    ) -> Run | AsyncRun:
        """One run of an agent's loop, for a `with` or `async with` block that holds its turn.

        Args:
            ledger: Where the agent's tasks and transcript are kept.
            agent: The conversation's name.
            prompted: Whether the run brings a message from the user. Only a run that does not
                starts its tasks as children of the call that it answers.

        Returns:
            A block that gives the run, once it has the turn.
        """
        if isinstance(ledger, Ledger):
            return Run(self.policy, ledger, agent, prompted)
        if isinstance(ledger, AsyncLedger):
            return AsyncRun(self.policy, ledger, agent, prompted)
        raise InvalidArgument(f"run takes a ledger and a name, not a {type(ledger).__name__}")


def checked_seconds(duration: Duration, what: str) -> float:
    seconds = duration.total_seconds() if isinstance(duration, timedelta) else duration
    if isinstance(seconds, bool) or not isinstance(seconds, int | float) or not seconds > 0:
        raise InvalidArgument(f"{what} must be seconds over 0 or a timedelta: {duration!r:.60}")
    return float(min(seconds, 2**31))


def checked_count(number: int, what: str, least: int = 1) -> int:
    if isinstance(number, bool) or not isinstance(number, int) or number < least:
        raise InvalidArgument(f"{what} must be a whole number from {least}, not {number!r:.60}")
    return number


def _described(targets: Mapping[str, str] | None, what: str) -> dict[str, str]:
    if targets is None:
        return {}
    if isinstance(targets, Mapping) and all(
        isinstance(name, str) and name and name == name.strip() and isinstance(purpose, str)
        for name, purpose in targets.items()
    ):
        return dict(targets)
    raise InvalidArgument(f"{what} must be a dict from name to description, both text")


def _remote(given: Iterable[RemoteTarget]) -> list[RemoteTarget]:
    targets = list(given) if isinstance(given, Iterable) else [given]
    if not all(isinstance(target, RemoteTarget) for target in targets):
        raise InvalidArgument("remote must be a RemoteTools, or a list of RemoteTool")
    return targets


def _shell(shell: bool | Mapping[str, Any]) -> dict[str, Any] | None:
    if isinstance(shell, bool):
        return {} if shell else None
    if not isinstance(shell, Mapping):
        raise InvalidArgument(f"shell must be True, False or a dict of options, not {shell!r}")
    if unknown := shell.keys() - CommandOptions.__optional_keys__:
        raise InvalidArgument(f"shell: start_command has no option {unknown.pop()!r}")
    if not isinstance(shell.get("env") or {}, Mapping):
        raise InvalidArgument("shell: env must be a dict from name to text")
    return dict(shell)
