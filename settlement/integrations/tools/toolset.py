"""What a model may start, and within which limits."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, overload

from settlement import Agent, AsyncAgent, InvalidArgument
from settlement.integrations.tools import catalog
from settlement.integrations.tools.binding import AsyncBoundTools, BoundTools
from settlement.integrations.tools.desk import Desk


class TaskTools:
    """`task_start`, `task_wait`, `task_output`, `task_list` and `task_cancel`.

    Args:
        subagents: What each `Worker` target is for, by name. The model reads this.
        agents: Likewise for existing agents that may be called.
        shell: True lets the model run any shell command, with this process's rights and
            environment. A dict does too, and gives options for `start_command`.
        max_wait: The most seconds that one call may block.
        empty_waits: After this many waits in a row with no result, waits stop blocking.
        max_bytes: How much of the results, before escaping, one reply may hold.
        deadline: Seconds after which a task is `timed_out`.
        max_attempts: How many workers may take a subagent's task, if they die or shut down.
    """

    def __init__(
        self,
        subagents: Mapping[str, str] | None = None,
        *,
        agents: Mapping[str, str] | None = None,
        shell: bool | Mapping[str, Any] = False,
        max_wait: float = 120,
        empty_waits: int = 2,
        max_bytes: int = 32_000,
        deadline: float | None = None,
        max_attempts: int = 1,
    ) -> None:
        if not isinstance(shell, bool | Mapping):
            raise InvalidArgument(f"shell must be True, False or a dict of options, not {shell!r}")
        self.policy = policy = catalog.Policy(
            _described(subagents, "subagents"),
            _described(agents, "agents"),
            dict(shell) if isinstance(shell, Mapping) else {} if shell else None,
            _positive(max_wait, "max_wait", int | float),
            _positive(empty_waits, "empty_waits", int),
            _positive(max_bytes, "max_bytes", int),
            None if deadline is None else _positive(deadline, "deadline", int | float),
            _positive(max_attempts, "max_attempts", int),
        )
        names = [*policy.subagents, *policy.agents, *[catalog.SHELL] * (policy.shell is not None)]
        if not names:
            raise InvalidArgument("the model could start nothing; give subagents, agents or shell")
        if twice := [name for name in names if names.count(name) > 1]:
            raise InvalidArgument(f"two targets are named {twice[0]!r}; rename one")
        self.specs = catalog.specs(policy)

    def __contains__(self, name: object) -> bool:
        return name in catalog.ARGUMENTS

    def for_openai(self) -> list[dict[str, Any]]:
        """The `tools` of OpenAI's Chat Completions API."""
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
        """The `tools` of OpenAI's Responses API."""
        return [{"type": "function", **t["function"], "strict": False} for t in self.for_openai()]

    def for_anthropic(self) -> list[dict[str, Any]]:
        """The `tools` of Anthropic's Messages API."""
        return [
            {"name": s.name, "description": s.description, "input_schema": s.parameters}
            for s in self.specs
        ]

    @overload
    def bind(
        self, agent: Agent, *, unstored: Iterable[str] = (), empty_waits: int = 0
    ) -> BoundTools: ...

    @overload
    def bind(
        self, agent: AsyncAgent, *, unstored: Iterable[str] = (), empty_waits: int = 0
    ) -> AsyncBoundTools: ...

    def bind(
        self, agent: Agent | AsyncAgent, *, unstored: Iterable[str] = (), empty_waits: int = 0
    ) -> BoundTools | AsyncBoundTools:
        """The tools of an agent or turn, for one run of its loop.

        A loop that must bind again in mid-run passes on the receipts that it has yet to admit,
        and its count of `empty_waits`.
        """
        if not isinstance(agent, Agent | AsyncAgent):
            raise InvalidArgument(f"bind takes ledger.agent(name), not a {type(agent).__name__}")
        desk = Desk(self.policy, agent, unstored, empty_waits)
        return BoundTools(desk) if isinstance(agent, Agent) else AsyncBoundTools(desk)


def _described(targets: Mapping[str, str] | None, what: str) -> dict[str, str]:
    if targets is None:
        return {}
    if isinstance(targets, Mapping) and all(
        isinstance(name, str) and name and name == name.strip() and isinstance(purpose, str)
        for name, purpose in targets.items()
    ):
        return dict(targets)
    raise InvalidArgument(f"{what} must be a dict from name to description, both text")


def _positive(number: Any, what: str, kind: Any) -> Any:
    if isinstance(number, bool) or not isinstance(number, kind) or not 0 < number < math.inf:
        noun = "whole number" if kind is int else "number of seconds"
        raise InvalidArgument(f"{what} must be a {noun} above 0, not {number!r}")
    return number
