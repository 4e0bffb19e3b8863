from types import SimpleNamespace

import pytest

from settlement.store.clock import Clock

pytest.register_assert_rewrite("tests.model.harness", "tests.model.machine")


@pytest.fixture
def clock(monkeypatch):
    """Every ledger's time stands still at `clock.now`, so that a run can be replayed."""
    clock = SimpleNamespace(now=1_800_000_000.0)
    monkeypatch.setattr(Clock, "estimate", lambda _: clock.now)
    return clock
