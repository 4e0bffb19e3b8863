"""Takes the manual's pictures of the pages, on a ledger with a made-up hour of work.

python -m tools.screenshots [DIRECTORY] [--all]
"""

import argparse
import math
import random
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from projections.stories import stories
from settlement import Ledger
from settlement.cli.page import page as trail_page
from settlement.team import records
from settlement.team.addresses import Address
from settlement.testing import Clock
from settlement.ui import create_app
from tests.support.browser import chromium, served

CHAT = "chat-42"


def deliver(ledger, agent, items, message_id):
    with ledger.transaction() as conn:
        agent.admit(items, message_id=message_id, conn=conn)


def an_hour_of_work(ledger, clock):
    chance = random.Random(4)
    for step in range(120):
        agent = ledger.agent(f"chat-{100 + step % 40}")
        with ledger.transaction() as conn:
            for target, share in (("crawl", 9), ("summarise", 4), ("translate", 2)):
                count = round(share * (1.2 + math.sin(step / 11) * 0.4 + chance.random() * 0.5))
                outage = target == "crawl" and 70 < step < 84
                for task in agent.open_many(
                    [f"m{step}:{target}_{n}" for n in range(count)], target=target
                ):
                    weights = (4, 4, 2) if outage else (97, 2, 1)
                    (outcome,) = chance.choices(["succeeded", "failed", "timed_out"], weights)
                    ledger.publish(task, outcome=outcome)
            results, spent = agent.inbox(), 0
            for part in (results[2:], results[:2]):
                clock.advance(delay := chance.lognormvariate(-1 if spent else -3, 0.5))
                agent.admit(part, message_id=f"m{step}-{len(part)}", conn=conn)
                spent += delay
        clock.advance(29.5 - spent)


def trouble(ledger):
    with ledger.agent("reviewer").turn():
        pass
    ledger.agent("chat-7").call("m2:call_1", to="reveiwer")
    with suppress(TimeoutError), ledger.agent("chat-19").turn():
        raise TimeoutError("the model did not answer in 60 s")


def a_live_conversation(ledger, clock, stack):
    """Returns the id of a task that failed."""

    def used(agent, tokens):
        record = {"agent": agent.name, "input_tokens": tokens}
        agent.transcript(records.TRANSCRIPT).write({records.key_of(CHAT): record})

    def delegate(turn, member, key, tokens):
        call = turn.call(key, to=Address.of(turn.name).child(member, key))
        used(agent := ledger.agent(call.target), tokens)
        return call, agent

    def think(call, agent, seconds, *targets):
        with agent.turn(serving=[call]) as turn:
            deliver(ledger, turn, turn.calls(), "m1")
            clock.advance(seconds)
            return [
                turn.open(
                    f"m2:call_{n}",
                    target=x,
                    max_attempts=2,
                    input={"url": "https://example.com/pricing"},
                )
                for n, x in enumerate(targets, 1)
            ]

    def work(tasks, *seconds, error=None):
        with ExitStack() as attempts:
            clock.advance(0.6)
            held = [attempts.enter_context(ledger.attempt(task)) for task in tasks]
            for attempt, spent in zip(held, seconds, strict=True):
                clock.advance(spent)
                failing = error and attempt is held[0]
                attempt.publish(
                    **{"outcome": "failed", "error": error} if failing else {"value": "ok"}
                )

    def answer(call, agent, seconds):
        clock.advance(0.8)
        with agent.turn(serving=[call]) as turn:
            deliver(ledger, turn, turn.inbox(), "m3")
            clock.advance(seconds)
            turn.answer(call, "done")

    used(lead := ledger.agent(CHAT), 9400)
    with lead.turn() as turn:
        clock.advance(2.4)
        first = delegate(turn, "researcher", "m1:call_1", 18200)
        second = delegate(turn, "researcher", "m1:call_2", 12700)
    early, late = (
        think(*first, 1.8, "crawl", "crawl", "search"),
        think(*second, 1.4, "crawl", "crawl"),
    )
    work([late[0], *early, late[1]], 2.1, 1.9, 1.7, 2.2, 0.9, error="the site answered 503")
    answer(*first, 3.2)
    work([ledger.admin.retry(late[0])[0].next_run], 4.2)
    answer(*second, 2.1)
    clock.advance(0.9)
    with lead.turn() as turn:
        deliver(ledger, turn, turn.inbox(), "m2")
        clock.advance(3)
        writer = delegate(turn, "writer", "m3:call_1", 6300)
        turn.park(mode="all")
    chart, check, _ = think(*writer, 2.6, "draw_chart", "check_facts", "translate")
    clock.advance(0.4)
    stack.enter_context(ledger.attempt(check))
    work([chart], 4.5)
    clock.advance(4)
    return late[0].id


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("directory", nargs="?", type=Path, default=Path("docs/images"))
    parser.add_argument("--all", action="store_true", help="every view: light, dark and narrow")
    options, clock = parser.parse_args(), Clock(time.time() - 3600)
    with ExitStack() as stack:
        path = Path(stack.enter_context(tempfile.TemporaryDirectory()), "ledger.db")
        ledger = stack.enter_context(clock.attach(Ledger(path, lease=600)))
        trouble(ledger)
        an_hour_of_work(ledger, clock)
        failed = a_live_conversation(ledger, clock, stack)
        url = stack.enter_context(served(create_app(ledger, show_values=True, allow_actions=True)))
        views = {"timeline": f"agent?name={CHAT}", "overview": ""}
        shots = [("timeline", "light", 1280), ("overview", "dark", 1280)]
        if options.all:
            views |= {"tasks": "tasks", "task": f"tasks/{failed}", "agents": "agents"}
            looks = (("light", 1280), ("dark", 1280), ("light", 390))
            shots = [(view, *look) for view in views for look in looks]
        page = stack.enter_context(chromium()).new_page(device_scale_factor=1.5)
        for view, scheme, width in shots:
            page.emulate_media(color_scheme=scheme, reduced_motion="reduce")
            page.set_viewport_size({"width": width, "height": 760})
            page.goto(f"{url}/{views[view]}")
            page.locator(".empty:not(.well)").first.wait_for(state="detached")
            name = f"ui-{view}" + f"-{scheme}-{width}" * options.all
            page.screenshot(
                path=options.directory / f"{name}.png", full_page=view not in ("tasks", "agents")
            )
        trail = path.with_name("trail.html")
        events = ledger.audit.trail(agent=CHAT, children=True)
        trail.write_text(trail_page(CHAT, events, stories(events, clock.now()), clock.now()))
        page.emulate_media(color_scheme="light")
        page.set_viewport_size({"width": 1280, "height": 600})
        page.goto(trail.as_uri())
        page.screenshot(path=options.directory / "trail.png", full_page=True)


if __name__ == "__main__":
    main()
