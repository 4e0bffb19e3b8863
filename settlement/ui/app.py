"""Puts the pages, the actions and the guard together."""

from collections.abc import Iterable
from pathlib import Path

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from settlement import AsyncLedger, InvalidArgument, Ledger, SettlementError
from settlement.ui.guard import Guard
from settlement.ui.pages import Pages


def create_app(
    ledger: Ledger | AsyncLedger,
    *,
    show_values: bool = False,
    allow_actions: bool = False,
    token: str | None = None,
    hosts: Iterable[str] | None = None,
) -> Starlette:
    """The page as an ASGI app, to mount at any path behind your own login.

    Args:
        ledger: It stays yours to close.
        show_values: Show inputs, values, errors and progress notes.
        allow_actions: Offer to retry, cancel and resume.
        token: If given, a browser must first come with `?token=`, and a program with it as a
            bearer token. Without one, the app lets in whoever reaches it.
        hosts: If given, the only names that the `Host` header may have, on any port.

    Returns:
        The app.

    Raises:
        InvalidArgument: `ledger` is no ledger, a switch is no boolean, or `token` is empty.
    """
    if not isinstance(ledger, Ledger | AsyncLedger):
        raise InvalidArgument(f"the page needs a Ledger or an AsyncLedger, not {type(ledger)}")
    if not (isinstance(show_values, bool) and isinstance(allow_actions, bool)):
        raise InvalidArgument("show_values and allow_actions must be True or False")
    if token == "":
        raise InvalidArgument("the token is empty; give None to have no token")
    pages = Pages(ledger._engine.resources, show_values=show_values, allow_actions=allow_actions)
    return Starlette(
        routes=[
            Route("/", pages.overview),
            Route("/tasks", pages.tasks),
            Route("/tasks/{id}", pages.task),
            Route("/tasks/{id}/retry", pages.retry, methods=["POST"]),
            Route("/tasks/{id}/cancel", pages.cancel, methods=["POST"]),
            Route("/agents", pages.agents),
            # In the query, since a name may be `..` or hold a slash.
            Route("/agent", pages.agent),
            Route("/agent/resume", pages.resume, methods=["POST"]),
            Route("/doctor", pages.doctor),
            Route("/find", pages.find),
            Route("/metrics", pages.metrics),
            Mount("/static", StaticFiles(directory=Path(__file__).with_name("static"))),
        ],
        middleware=[Middleware(Guard, token=token, hosts=hosts)],
        exception_handlers={SettlementError: pages.error, HTTPException: pages.error},
    )
