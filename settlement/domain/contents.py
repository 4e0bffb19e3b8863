"""The states that a book holds, and the ways to look them up."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from heapq import nsmallest
from typing import Literal, NamedTuple

from settlement.domain.errors import unknown
from settlement.domain.identity import invocation_of
from settlement.domain.invocation import ADMITTED, QUEUED, SETTLED, is_live
from settlement.domain.states import AgentState, InvocationState

_Index = defaultdict[tuple[str, str | None], dict[str, None]]
"""The ids of the live invocations, by owner, parent and callee."""


class Part(NamedTuple):
    """A part of a ledger that a rule may need. Each kind is named for the method that reads it.

    `name` is an invocation's id for `invocation` and `children`, and else an agent's name.
    `detail` is the limit of an `inbox`, the id of a `message`, or a `key`'s command and key.
    """

    kind: Literal[
        "agent",
        "invocation",
        "children",
        "unsettled",
        "inbox",
        "reserved",
        "calls",
        "message",
        "key",
    ]
    name: str
    detail: tuple[str, ...] = ()


class Missing(Exception):
    """A partial book needs these `parts` to go on. Nothing was changed."""

    def __init__(self, *parts: Part) -> None:
        self.parts = parts


class Contents:
    """Some agents and their invocations.

    Args:
        agents: States to begin with, as a host has stored them.
        invocations: Likewise. They must be counted in their agents' tallies already.
        partial: Whether the host has more than it has put in. A look-up then raises `Missing`
            until the host has put in all that there is of that `Part`, and added it to `loaded`.

    Attributes:
        agents: The state of each agent, by name.
        invocations: The state of each invocation, by id.
        used: The keys, turn ids and attempt ids that were used, as (agent or invocation, command,
            key). A partial book asks only for keys, so its host must never repeat an id.
    """

    def __init__(
        self,
        agents: Iterable[AgentState] = (),
        invocations: Iterable[InvocationState] = (),
        *,
        partial: bool = False,
    ) -> None:
        self.agents = {agent.name: agent for agent in agents}
        self.invocations = {task.id: task for task in invocations}
        self.used: set[tuple[str, str, str]] = set()
        self.partial = partial
        self.loaded: set[Part] = set()
        self._live: _Index | None = None  # Made on first use, which most partial books never see.

    def agent(self, name: str) -> AgentState:
        """Look up an agent.

        Args:
            name: Its name. Every name is an agent.

        Returns:
            Its state.
        """
        if agent := self.agents.get(name):
            return agent
        self._require([Part("agent", name)])
        return AgentState(name)

    def invocation(self, id: str) -> InvocationState:
        """Look up an invocation.

        Args:
            id: Its own, its result's or its settlement's id.

        Returns:
            Its state.

        Raises:
            UnknownInvocation: There is no such invocation.
        """
        if task := self.invocations.get(id):
            return task
        if found := self.existing([invocation_of(id)]):
            return found[0]
        raise unknown(invocation_of(id))

    def several(self, ids: Sequence[str]) -> list[InvocationState]:
        """Look up invocations that must all exist.

        Args:
            ids: The invocations' own ids.

        Returns:
            Their states, in order.

        Raises:
            UnknownInvocation: There is no such invocation.
        """
        found = self.existing(ids)
        return found if len(found) == len(ids) else [self.invocation(id) for id in ids]

    def existing(self, ids: Sequence[str]) -> list[InvocationState]:
        """Look up invocations that may not exist. A partial book asks for all of them at once.

        Args:
            ids: The invocations' own ids.

        Returns:
            The states of those that do, in order.
        """
        found = [self.invocations[id] for id in ids if id in self.invocations]
        if len(found) < len(ids):
            self._require([Part("invocation", id) for id in ids if id not in self.invocations])
        return found

    def current_runs(self, ids: Sequence[str]) -> list[InvocationState]:
        """Look up the run that now answers for each of some tasks.

        Args:
            ids: The own id of any run of each task.

        Returns:
            One state for each distinct task.

        Raises:
            UnknownInvocation: There is no such invocation.
        """
        firsts = self.several(list(dict.fromkeys(task.task_id for task in self.several(ids))))
        return self.several([first.links.current_run or first.id for first in firsts])

    def children(self, id: str) -> list[InvocationState]:
        """List the running and queued invocations that were opened for another.

        Args:
            id: The parent's own id.

        Returns:
            The children, oldest first.
        """
        found = self._select(Part("children", id), "parent")
        return oldest_first(task for task in found if task.running or task.state is QUEUED)

    def unsettled(self, agent: str) -> list[InvocationState]:
        """List what an agent has opened and not settled.

        Args:
            agent: The agent's name.

        Returns:
            The invocations, oldest first.
        """
        found = self._select(Part("unsettled", agent), "owner")
        unsettled = [task for task in found if task.state is not SETTLED]
        return sorted(unsettled, key=lambda task: task.request.position)

    def inbox(self, agent: str, limit: int = 100) -> list[InvocationState]:
        """List an agent's queued results.

        Args:
            agent: The agent's name.
            limit: The most to return.

        Returns:
            The first to have come, in that order.
        """
        found = self._select(Part("inbox", agent, (str(limit),)), "owner")
        queued = [task for task in found if task.state is QUEUED]
        return nsmallest(limit, queued, key=lambda task: task.delivery.position)

    def reserved(self, agent: str) -> list[InvocationState]:
        """List an agent's results that are reserved for an unconfirmed message.

        Args:
            agent: The agent's name.

        Returns:
            The invocations, in the order in which their results came.
        """
        found = self._select(Part("reserved", agent), "owner")
        reserved = [task for task in found if task.state is ADMITTED]
        return sorted(reserved, key=lambda task: task.delivery.position)

    def calls(self, agent: str) -> list[InvocationState]:
        """List the calls to an agent that are unanswered or reserved.

        Args:
            agent: The agent's name.

        Returns:
            The calls, oldest first.
        """
        found = self._select(Part("calls", agent), "callee")
        return oldest_first(call for call in found if call.running or call.call.state is ADMITTED)

    def message(self, agent: str, message_id: str) -> list[InvocationState]:
        """List the results and calls that a message holds. It reads every state.

        Args:
            agent: The agent's name.
            message_id: The message.

        Returns:
            The invocations, oldest first.
        """
        self._require([Part("message", agent, (message_id,))])
        return oldest_first(
            task for task in self.invocations.values() if is_in_message(task, agent, message_id)
        )

    def key(self, agent: str, command: str, key: str) -> bool:
        """Look up a command's key.

        Args:
            agent: The agent's name.
            command: The name of the command's class.
            key: The key.

        Returns:
            Whether such a command has come to the agent with this key.
        """
        self._require([Part("key", agent, (command, key))])
        return (agent, command, key) in self.used

    def put(self, task: InvocationState) -> None:
        """Hold an invocation's state, without counting it towards its agents.

        Args:
            task: The state, as the host has stored it.
        """
        self.invocations[task.id] = task
        if self._live is not None:
            _index(self._live, task, is_live(task))

    def remove(self, id: str) -> None:
        """Let go of an invocation, without counting that towards its agents.

        Args:
            id: Its own id.
        """
        task = self.invocations.pop(id)
        if self._live is not None:
            _index(self._live, task, live=False)

    def _select(self, part: Part, role: str) -> list[InvocationState]:
        self._require([part])
        if self._live is None:
            self._live = defaultdict(dict)
            for task in self.invocations.values():
                _index(self._live, task, is_live(task))
        return [self.invocations[id] for id in self._live.get((role, part.name), ())]

    def _require(self, parts: list[Part]) -> None:
        if self.partial and (missing := [part for part in parts if part not in self.loaded]):
            raise Missing(*missing)


def _index(index: _Index, task: InvocationState, live: bool) -> None:
    request = task.request
    for key in ("owner", request.agent), ("parent", request.parent), ("callee", task.callee):
        if key[1] and live:
            index[key][task.id] = None
        elif key[1]:
            index[key].pop(task.id, None)


def is_in_message(task: InvocationState, agent: str, message_id: str) -> bool:
    places = (task.agent, task.delivery.message_id), (task.callee, task.call.message_id)
    return (agent, message_id) in places


def oldest_first(tasks: Iterable[InvocationState]) -> list[InvocationState]:
    """An order that does not depend on the one in which the states were put in."""
    return sorted(tasks, key=lambda t: (t.request.opened_at, t.request.position, t.agent))
