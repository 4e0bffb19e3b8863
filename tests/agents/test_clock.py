"""A test's clock decides every time limit of the ledgers that are attached to it."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from settlement import AsyncLedger, InvalidArgument, Ledger
from settlement.testing import Clock
from tests.support.helpers import eventually

NEW_YEAR = datetime(2030, 1, 1, tzinfo=UTC)


def test_a_day_passes_at_once_and_a_blocked_wait_notices(url):
    clock = Clock(NEW_YEAR)
    with clock.attach(Ledger(url)) as ledger, ThreadPoolExecutor(1) as thread:
        chat = ledger.agent("chat")
        assert chat.open("k", deadline=timedelta(days=1), silence=None).opened_at == NEW_YEAR
        clock.advance(86_399)
        assert not chat.wait(timeout=0).done
        waiting = thread.submit(chat.wait, timeout=120)
        eventually(lambda: ledger._engine.resources.watcher._watches)
        clock.advance(1)
        (result,) = waiting.result(60).results
        assert (result.outcome, result.ended_at) == ("timed_out", clock.now())
    clock.advance(1)


def test_live_work_outlasts_any_jump_but_that_of_a_closed_ledger_lapses(url):
    clock = Clock()

    async def main():
        async with clock.attach(AsyncLedger(url)) as ledger:
            live, dead = await ledger.agent("chat").open_many(["a", "b"])
            with clock.attach(Ledger(url)) as other:
                block = other.attempt(dead)
                block.__enter__()
            async with ledger.attempt(live) as attempt:
                for _ in range(2):
                    clock.advance(3600)
                    await ledger.admin.sweep()
                await attempt.publish("done")
            return [(await ledger.get(task)).outcome for task in (live, dead)]

    assert asyncio.run(main()) == ["succeeded", "lost"]


@pytest.mark.parametrize("moment", [datetime(2030, 1, 1), -1, "noon"])
def test_a_clock_is_set_only_to_a_time(moment):
    with pytest.raises(InvalidArgument):
        Clock(moment)
