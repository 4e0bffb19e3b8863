"""Random histories give the same answers on a real ledger as on a plain reference."""

import ast
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis.stateful import run_state_machine_as_test

from tests.model import reference
from tests.model.machine import MACHINES
from tests.support.helpers import is_postgres

RUNS = settings().max_examples // 8


@pytest.mark.timeout(30 * RUNS)
@pytest.mark.parametrize("focus", MACHINES)
def test_no_history_loses_crosses_or_doubles_a_result(focus, url, clock):
    runs = RUNS // 2 if is_postgres(url) else RUNS
    run_state_machine_as_test(
        lambda: MACHINES[focus](url, clock),
        settings=settings(max_examples=runs, stateful_step_count=60),
    )


def test_the_reference_shares_no_code_with_the_library():
    tree = ast.parse(Path(reference.__file__).read_text())
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom)]
    assert {getattr(node, "module", None) for node in imports} == {"dataclasses", "typing"}
