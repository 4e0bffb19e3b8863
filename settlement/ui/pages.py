"""What each URL answers. These block, so Starlette runs them in threads."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC
from functools import partial
from typing import Any, cast

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from projections import filters, views
from projections.activity import Activity, Tally, activity
from projections.filters import FAILURES, Filters, TaskFilter
from projections.metrics import CONTENT_TYPE, Metrics, TargetMetrics
from projections.views import Invocation
from settlement.concurrency.runtime import drive
from settlement.domain.errors import (
    InvalidArgument,
    Refusal,
    ResultErased,
    UnknownInvocation,
    UsageError,
)
from settlement.domain.ownership import Requester
from settlement.domain.states import InvocationState
from settlement.domain.vocabulary import Kind, Outcome, Standing, State
from settlement.ledger.admin import mending
from settlement.ledger.api.sync.agent import Agent
from settlement.ledger.audit import diagnosis, listing, measuring, trails
from settlement.ledger.engine.engine import SyncEngine
from settlement.ledger.engine.resources import Resources
from settlement.ledger.operations import reading
from settlement.ledger.operations.caller import Caller
from settlement.store import search
from settlement.ui import charts, rendering, trees
from settlement.ui.cache import Cached
from settlement.ui.rendering import Links
from settlement.ui.tokens import tokens_of

PAGE = 50

RANGES = {"15m": (15, 60), "1h": (60, 60), "24h": (1800, 48), "7d": (10800, 56), "30d": (43200, 60)}
"""For each range of the overview, the seconds in a step and the number of steps."""

NEGLECTED_AFTER = 300

MAX_VALUE = 1024 * 1024
"""Bytes of bodies beyond which a task's page does not read them."""


class Pages:
    def __init__(self, resources: Resources, *, show_values: bool, allow_actions: bool) -> None:
        self._resources = resources
        self._show_values, self._allow_actions = show_values, allow_actions
        self._metrics = Cached(partial(measuring.measure, resources))
        self._activity = {name: Cached(partial(self._count, *x)) for name, x in RANGES.items()}
        self._concerns = Cached(
            partial(diagnosis.doctor, resources, NEGLECTED_AFTER, None, errors=show_values)
        )

    def _engine(self) -> SyncEngine:
        self._resources.check_open()
        if not self._resources.opened:  # An engine that failed to do this would close the ledger.
            self._resources.open()
        return SyncEngine(self._resources)

    def _now(self) -> float:
        return self._engine().clock.estimate()

    def _agent(self, name: str) -> Agent:
        return Agent(Caller(self._engine(), Requester(name)))

    def _render(self, request: Request, template: str, code: int = 200, **facts: Any) -> Response:
        html = rendering.templates.get_template(f"{template}.html").render(
            url=Links(request),
            query=request.query_params,
            now=views.moment(self._resources.clock.estimate()),
            show_values=self._show_values,
            allow_actions=self._allow_actions,
            **facts,
        )
        return HTMLResponse(html, code)

    def error(self, request: Request, error: Exception) -> Response:
        if isinstance(error, HTTPException):
            code, text = error.status_code, error.detail
        else:
            codes = {UnknownInvocation: 404, Refusal: 409, UsageError: 400}
            code = next((code for kind, code in codes.items() if isinstance(error, kind)), 503)
            text = str(error)
        return self._render(request, "error", code, status=code, text=text)

    # The whole ledger.

    def _count(self, step: int, steps: int) -> Activity:
        since = (math.floor(self._now() / step) + 1 - steps) * step
        with self._resources.backend.snapshot() as session:
            return activity(since, step, steps, *search.count_over_time(session, since, step))

    def overview(self, request: Request) -> Response:
        self._engine()
        if (span := request.query_params.get("range", "1h")) not in RANGES:
            raise InvalidArgument(f"range must be one of {', '.join(RANGES)}")
        found, metrics = self._activity[span].get(1.5), self._metrics.get(1)
        facts: dict[str, Any] = {"ranges": RANGES, "range": span, "activity": None}
        if found and metrics:
            facts |= _figures(found, metrics)
        failures = ",".join(sorted(FAILURES))
        concerns = self._concerns.get(0.5)
        return self._render(request, "overview", concerns=concerns, failures=failures, **facts)

    def doctor(self, request: Request) -> Response:
        self._engine()
        return self._render(request, "doctor", concerns=self._concerns.get(2))

    def metrics(self, request: Request) -> Response:
        metrics = measuring.measure(self._engine().resources)
        return Response(metrics.prometheus(), media_type=CONTENT_TYPE)

    # Lists.

    def tasks(self, request: Request) -> Response:
        given = _given(request, *Filters.__optional_keys__)

        def read(after: str | None) -> list[Invocation]:
            wanted = filters.checked(cast("Filters", given), self._now(), UTC)
            found = listing.tasks(self._resources, wanted, after, PAGE + 1)
            if not (found or after):
                diagnosis.check_names(self._resources, wanted)
            return found

        return self._list(request, "tasks", read, given, states=State, outcomes=Outcome)

    def agents(self, request: Request) -> Response:
        given, resources = _given(request, "prefix", "state"), self._engine().resources

        def read(after: str | None) -> list[Any]:
            prefix, state = given.get("prefix"), given.get("state")
            return listing.agents(resources, prefix, state, after, PAGE + 1)

        return self._list(request, "agents", read, given, states=Standing)

    def _list(
        self,
        request: Request,
        template: str,
        read: Callable[[str | None], list[Any]],
        given: Mapping[str, str],
        **facts: Any,
    ) -> Response:
        """A mistake in a filter is shown beside the form that can mend it."""
        try:
            found, mistake = read(request.query_params.get("after") or None), None
        except (UsageError, UnknownInvocation) as error:
            found, mistake = [], error
        code = 400 if mistake and not isinstance(mistake, UnknownInvocation) else 200
        facts |= {"listed": found[:PAGE], "more": len(found) > PAGE, "given": given}
        return self._render(request, template, code, mistake=mistake, **facts)

    def find(self, request: Request) -> Response:
        words, links = request.query_params.get("q", "").strip(), Links(request)
        resources = self._engine().resources
        if words and diagnosis.knows(resources, words):
            return RedirectResponse(links.agent(words), 303)
        if trails.ID_PREFIX.fullmatch(words.lower()):
            return RedirectResponse(links.task(trails.find(resources, words)), 303)
        if words and not listing.agents(resources, words, None, None, 1):
            diagnosis.check_names(resources, TaskFilter(words))
        return RedirectResponse(links("agents", prefix=words), 303)

    # One task, or one agent.

    def _task(self, request: Request) -> InvocationState:
        resources = self._engine().resources
        return diagnosis.state_of(resources, trails.find(resources, request.path_params["id"]))

    def task(self, request: Request) -> Response:
        task, now = self._task(request), views.moment(self._now())
        view = views.invocation(task, None, None)
        with self._resources.backend.snapshot() as session:
            tree = trees.read(session, [task.task_id, task.id], now, runs=True)
        (plan,) = mending.retry(self._engine(), task.id, {}, dry_run=True)
        return self._render(
            request,
            "task",
            task=view,
            plan=plan,
            why=diagnosis.why(self._resources, view, None, None, errors=self._show_values),
            bodies=self._bodies(task, view) if self._show_values else None,
            timeline=self._timeline(request, tree, [], None),
        )

    def _bodies(self, task: InvocationState, view: Invocation) -> dict[str, object]:
        size = views.size_of(task.request.input) + views.result_size(task)
        if size > MAX_VALUE:
            return {"Too large to show": f"{size:,} bytes. `settlement show {task.id}` reads them."}
        if self._resources.codec.locked:
            return {"Encrypted": "The ledger was opened without its key."}
        found: dict[str, object] = {}
        with suppress(ResultErased):
            whole = drive(reading.get(self._engine(), task.id))
            input = whole.input
            if isinstance(input, dict):  # A team wraps what its members are given.
                input = input.get("team_input", input)
            found |= {"Input": input, "Progress": whole.progress}
            if not task.running:
                result = self._agent(task.agent).result(view)
                error = result.error and (result.error.traceback or str(result.error))
                found |= {"Value": result.value, "Error": error}
        return {name: body for name, body in found.items() if body is not None}

    def agent(self, request: Request) -> Response:
        name, after = self._name(request), request.query_params.get("after") or None
        now = views.moment(self._now())
        with self._resources.backend.snapshot() as session:
            state = drive(reading.agent_state(session, name))
            sides = (TaskFilter(agent=name), TaskFilter(callee=name))
            found = {
                x.id: x for side in sides for x in listing.matching(session, side, after, PAGE + 1)
            }
            newest = sorted(found.values(), key=lambda x: (x.request.opened_at, x.id), reverse=True)
            shown, more = newest[:PAGE], len(newest) > PAGE
            tree = trees.read(session, [task.id for task in shown], now)
            turns = trees.latest_events(session, state)
            start = diagnosis.task_in(session, after).request.opened_at if after else math.inf
        # With several pages, each has the turns of its own stretch of time.
        first = shown[-1].request.opened_at if more else -math.inf
        turns = trees.turns_between(turns, first, start)
        return self._render(
            request,
            "agent",
            agent=views.status(state, now.timestamp()),
            why=diagnosis.why(self._resources, None, name, None, errors=self._show_values),
            timeline=self._timeline(request, tree, turns, name),
            older=shown[-1].id if more else None,
        )

    def _name(self, request: Request) -> str:
        name = request.query_params.get("name", "")
        diagnosis.check_known(self._engine().resources, name)
        return name

    def _timeline(
        self, request: Request, tree: trees.Tree, turns: list[Any], agent: str | None
    ) -> dict[str, Any]:
        called = {x.target for x in tree.stories if x.kind == Kind.AGENT and x.target}
        tokens = tokens_of(self._engine(), called | ({agent} if agent else set()))
        now = views.moment(self._now())
        return rendering.timeline(tree, turns, agent, tokens, Links(request), now)

    # Actions.

    def _check_allowed(self) -> None:
        if not self._allow_actions:
            raise HTTPException(403, "This page only reads. Start it with --allow-actions.")

    def retry(self, request: Request) -> Response:
        self._check_allowed()
        (done,) = mending.retry(self._engine(), self._task(request).id, {}, dry_run=False)
        if not done.next_run:
            raise HTTPException(409, f"It was not retried: {done.skipped}.")
        return RedirectResponse(Links(request).task(done.next_run), 303)

    def cancel(self, request: Request) -> Response:
        self._check_allowed()
        task = views.invocation(self._task(request), None, None)
        mending.cancel(self._engine(), task, {}, cascade=True, dry_run=False)
        return RedirectResponse(Links(request).task(task.id), 303)

    def resume(self, request: Request) -> Response:
        self._check_allowed()
        self._agent(name := self._name(request)).resume()
        return RedirectResponse(Links(request).agent(name), 303)


def _given(request: Request, *names: str) -> dict[str, str]:
    """The fields of a form that were filled in."""
    return {name: text for name, text in request.query_params.items() if name in names and text}


def _figures(found: Activity, metrics: Metrics) -> dict[str, Any]:
    """The overview's charts and its table of targets, of which the most troubled come first."""
    backlogs = {name: x for name, x in metrics.targets.items() if x.backlog}
    targets = [
        (name, found.targets.get(name, Tally()), backlogs.get(name, TargetMetrics()))
        for name in sorted({*found.targets, *backlogs})
    ]
    targets.sort(key=lambda row: (-row[1].failures, -row[2].backlog.total(), -row[1].ended))
    return {
        "activity": found,
        "metrics": metrics,
        "backlog": {state: sum(x.backlog[state] for x in backlogs.values()) for state in State},
        "targets": targets,
        "throughput": charts.throughput(found),
        "outcomes": charts.outcomes(found),
        "delivery": charts.delivery(found),
    }
