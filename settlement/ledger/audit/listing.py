"""Lists invocations and agents, by filter and by page."""

from collections.abc import Iterator

from projections import filters, rows, views
from projections.filters import Choices, Filters, TaskFilter
from projections.views import AgentStatus, Invocation
from settlement.concurrency.runtime import drive
from settlement.domain.states import InvocationState
from settlement.domain.vocabulary import Standing
from settlement.ledger import arguments
from settlement.ledger.audit import diagnosis
from settlement.ledger.engine.resources import Resources
from settlement.store import history, log, queries, search
from settlement.store.session import Session


def checked(resources: Resources, given: Filters) -> TaskFilter:
    return filters.checked(given, resources.clock.estimate())


def tasks(
    resources: Resources, wanted: TaskFilter, after: arguments.Reference | None, limit: int
) -> list[Invocation]:
    limit = arguments.count(limit, "limit")
    with resources.backend.snapshot() as session:
        found = matching(session, wanted, None if after is None else arguments.id_of(after), limit)
        return [views.invocation(task, None, None) for task in found]


def matching(
    session: Session, wanted: TaskFilter, after: str | None = None, limit: int = queries.EVERYTHING
) -> Iterator[InvocationState]:
    """The invocations that match, last opened first, from the one that follows `after`."""
    start = None
    if after:
        start = search.Place(diagnosis.task_in(session, after).request.opened_at, log.key_of(after))
    places = search.newest(session, wanted, start, limit)
    for page in history.pages(log.id_of(place.stream) for place in places):
        found = {task.id: task for task in drive(history.states(session, page))}
        yield from (found[id] for id in page)


def agents(
    resources: Resources, prefix: str | None, state: Choices | None, after: str | None, limit: int
) -> list[AgentStatus]:
    prefix = arguments.optional_name(prefix, "prefix")
    after, limit = arguments.optional_name(after, "after") or "", arguments.count(limit, "limit")
    standings = filters.choices(Standing, state, "state")
    with resources.backend.snapshot() as session:
        now = drive(resources.clock.now(session))
        found = map(rows.agent_from, search.agents(session, now, prefix, standings, after, limit))
        return [
            views.status(agent, now, diagnosis.error_of(resources, session, agent))
            for agent in found
        ]
