"""What a team is made of: its agents, its functions, and the tools that each agent gets."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol

from pydantic import TypeAdapter

from settlement import AsyncLedger, InvalidArgument
from settlement.integrations.tools import Spec, TaskTools, catalog
from settlement.team.addresses import MEMBER_NAME
from settlement.team.crashes import Suspects
from settlement.team.deltas import Deltas
from settlement.team.functions import Function, adapter_for
lazy from settlement.team.session import TeamSession

_RESERVED = {*catalog.ARGUMENTS, *catalog.TEAM_ARGUMENTS, catalog.SHELL}
NO_TARGETS = replace(TaskTools(shell=True).policy, shell=None)


@dataclass(frozen=True, slots=True)
class Limits:
    """`Team` documents the fields."""

    concurrency: int
    max_depth: int
    max_tasks: int
    max_wakes: int
    max_tokens: int | None
    max_retries: int
    max_steps: int
    lease: float


class Driver(Protocol):
    """Runs one framework's agent from its stored transcript to its next output."""

    async def output_type(self, agent: str, /) -> Any:
        """The type of the outputs, if it is known. The ledger's `agent` has given one."""

    async def run(self, session: TeamSession, deps: object, /) -> object:
        """Return the output, or an `Approval`."""


class MemberTools(TaskTools):
    """The tools of one agent in one place: as a lead, or as a subagent."""

    def __init__(self, policy: catalog.Policy, specs: list[Spec]) -> None:
        self.policy, self.specs = policy, specs


@dataclass
class Member:
    """An agent as it was added."""

    name: str
    driver: Driver
    description: str
    delegates: Sequence[str]
    tools: TaskTools | None
    deps: Callable[[Any], object] | None
    output: TypeAdapter[Any] | None
    can_stream: bool | None = None
    """None until a streamed run has shown whether its model can."""


@dataclass
class Roster:
    """All that the turns of one team share."""

    ledger: AsyncLedger
    limits: Limits
    agents: dict[str, Member] = field(default_factory=dict)
    functions: dict[str, Function] = field(default_factory=dict)
    suspects: Suspects = field(default_factory=Suspects)
    _tools: dict[tuple[str, bool], MemberTools] = field(default_factory=dict)

    @cached_property
    def deltas(self) -> Deltas:
        return Deltas(self.ledger)

    def check_new(self, name: str) -> None:
        if not (isinstance(name, str) and MEMBER_NAME.fullmatch(name)):
            raise InvalidArgument(
                f"a member's name must be 1 to 64 letters, digits, _ or -, not {name!r:.80}"
            )
        if name in self.agents or name in self.functions or name in _RESERVED:
            raise InvalidArgument(f"the team already has something named {name!r}; rename one")

    def tools(self, member: Member, *, is_subagent: bool) -> MemberTools:
        if not (tools := self._tools.get((member.name, is_subagent))):
            tools = self._tools[member.name, is_subagent] = self._build_tools(member, is_subagent)
        return tools

    async def typed(self, name: str | None, value: object, agent: str | None) -> Any:
        """An output that a member has stored as this agent, with its type again."""
        member = self.agents.get(name or "") or self.functions.get(name or "")
        if isinstance(member, Member) and not member.output and value is not None:
            member.output = adapter_for(await member.driver.output_type(agent or ""))
        if not (member and member.output):
            return value
        try:
            return member.output.validate_python(value, strict=False, by_name=True)
        except ValueError:  # The type has changed since, and the data is all that is left.
            return value

    def _build_tools(self, member: Member, is_subagent: bool) -> MemberTools:
        policy = member.tools.policy if member.tools else NO_TARGETS
        agents, functions = {}, []
        for name in member.delegates:
            if name in policy.targets:
                raise InvalidArgument(f"{member.name!r} has two delegates named {name!r}")
            if name in self.agents:
                agents[name] = self.agents[name].description
            elif name in self.functions:
                functions.append(self.functions[name].spec)
            elif name == catalog.SHELL:
                policy = replace(policy, shell={})
            else:
                known = ", ".join([*self.agents, *self.functions, catalog.SHELL])
                raise InvalidArgument(
                    f"{member.name!r} delegates to {name!r}, which the team lacks; it has {known}"
                )
        policy = replace(policy, agents={**policy.agents, **agents})
        wanted: Mapping[str, object] = {
            "task_start": policy.targets,
            "task_message": agents,
            "ask_parent": is_subagent,
        }
        has_tasks = policy.targets or functions
        general = [*catalog.specs(policy), *catalog.TEAM_SPECS]
        return MemberTools(
            policy, [s for s in general if wanted.get(s.name, has_tasks)] + functions
        )
