"""The commands that run until they are stopped."""

import os
import signal
import sys
from contextlib import nullcontext, suppress
from typing import Annotated
lazy import asyncio
lazy import logging
lazy import socket
lazy from importlib import import_module
lazy from secrets import token_urlsafe

import typer

import settlement
from settlement.cli import options, terminal
from settlement.cli.options import Db, Schema
from settlement.domain.errors import InvalidArgument, MissingExtra
lazy from projections.names import suggestion
lazy from settlement.cli.exporter import export
lazy from settlement.concurrency.signals import exit_on_sigterm
lazy from settlement.team import Team
lazy from settlement.ui import create_app

Host = Annotated[str, typer.Option(help="The address to listen on.")]

LOOPBACK = "127.0.0.1"
UI_PORT = 7388


def serve(
    where: Annotated[
        str,
        typer.Argument(
            metavar="MODULE:OBJECT", help="A Team, a Worker, or a function that returns one."
        ),
    ],
) -> None:
    """Run a Team or a Worker. SIGTERM or Ctrl-C hands its work back, and exits 0."""
    served = _load(where)
    if callable(served) and not isinstance(served, type):
        served = served()
    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    if isinstance(served, settlement.Worker):
        with suppress(KeyboardInterrupt, SystemExit), exit_on_sigterm():
            terminal.say(f"Serving {where}", err=True)
            served.run()
    else:
        asyncio.run(_serve_on_loop(served, where))
    terminal.say("Stopped", err=True)


def _load(where: str) -> object:
    path, _, attributes = where.rpartition(":")
    if not (path and attributes):
        raise InvalidArgument(f"give a module and an object in it, as in app:team, not {where!r}")
    directory, name = os.path.split(path.removesuffix(".py"))
    if not name or name.startswith("."):
        raise InvalidArgument(f"{path!r} is not a module's whole name, such as app.workers")
    sys.path.insert(0, os.path.abspath(directory))
    try:
        found: object = import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(
            f"{error.name}."
        ):  # The module itself imports what is missing.
            raise
        raise InvalidArgument(
            f"there is no module {name!r} in {sys.path[0]} or on the path"
        ) from None
    for attribute in attributes.split("."):
        if not hasattr(found, attribute):
            raise InvalidArgument(f"{path} has no {attribute!r}{suggestion(attribute, dir(found))}")
        found = getattr(found, attribute)
    return found


async def _serve_on_loop(served: object, where: str) -> None:
    if asyncio.iscoroutine(served):
        served = await served
    if not isinstance(served, Team | settlement.Worker):
        raise InvalidArgument(f"{where} is a {type(served).__name__}, not a Team or a Worker")
    stopping, loop = asyncio.Event(), asyncio.get_running_loop()

    def stop(number: int) -> None:
        stopping.set()
        loop.remove_signal_handler(number)  # The same signal again does not wait.

    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, stop, number)
    async with served.ledger if isinstance(served, Team) else nullcontext(), served:
        terminal.say(f"Serving {where}", err=True)
        await stopping.wait()


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise InvalidArgument(
            f"cannot listen on {host} port {port}: {cause}; choose another --host or --port"
        ) from None


def _url(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    host = {"0.0.0.0": LOOPBACK, "::": "::1"}.get(host, host)
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"


def ui(
    db: Db,
    host: Host = LOOPBACK,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free one.")] = UI_PORT,
    allow_host: Annotated[
        list[str] | None, typer.Option(help="A further name by which browsers reach it.")
    ] = None,
    show_values: Annotated[
        bool, typer.Option("--show-values", help="Show inputs, values and errors.")
    ] = False,
    allow_actions: Annotated[
        bool, typer.Option("--allow-actions", help="Offer to retry, cancel and resume.")
    ] = False,
    schema: Schema = None,
) -> None:
    """Serve a live page on the ledger, and print its URL. By default it only reads."""
    try:
        import uvicorn
    except ImportError:
        raise MissingExtra("the page needs uvicorn; install settlement[ui]") from None

    token = token_urlsafe(24)
    hosts = [LOOPBACK, "localhost", "::1", host, *(allow_host or ())]
    with options.existing(db, schema, bodies=True) as ledger, _listen(host, port) as listener:
        app = create_app(
            ledger, show_values=show_values, allow_actions=allow_actions, token=token, hosts=hosts
        )
        # An access log would hold the token.
        config = uvicorn.Config(
            app, log_level="warning", access_log=False, ws="none", timeout_graceful_shutdown=2
        )
        with suppress(KeyboardInterrupt, SystemExit), exit_on_sigterm():
            terminal.say(f"{_url(listener)}/?token={token}")
            uvicorn.Server(config).run([listener])


def metrics(
    db: Db,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="Serve them here, to be scraped.")
    ] = None,
    host: Host = LOOPBACK,
    schema: Schema = None,
) -> None:
    """Print the metrics as Prometheus text or, with --port, serve them."""
    with options.existing(db, schema) as ledger:
        if port is None:
            typer.echo(ledger.audit.metrics().prometheus().encode(), nl=False)
            return
        with (
            _listen(host, port) as listener,
            suppress(KeyboardInterrupt, SystemExit),
            exit_on_sigterm(),
        ):
            terminal.say(f"{_url(listener)}/metrics")
            export(ledger, listener)
