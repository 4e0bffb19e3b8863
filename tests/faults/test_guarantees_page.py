"""The manual names no test that does not exist."""

import re
from pathlib import Path

TESTS = Path(__file__).parents[1]


def test_each_test_that_is_said_to_hold_a_promise_exists():
    named = re.findall(r"`(\S+)::(\w+)`", (TESTS.parent / "docs/guarantees.md").read_text())
    assert named
    missing = [pair for pair in named if f"def {pair[1]}(" not in (TESTS / pair[0]).read_text()]
    assert missing == []
