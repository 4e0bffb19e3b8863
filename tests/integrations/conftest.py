import os

import pytest

from settlement import Ledger
from settlement.integrations.tools import TaskTools
from settlement.testing.stage import Stage

# Set before any framework is imported, so that none of them sends anything anywhere.
os.environ["PYDANTIC_AI_NO_VERSION_CHECK"] = "1"
os.environ["OPENAI_AGENTS_DISABLE_TRACING"] = "1"
os.environ["LANGSMITH_TRACING"] = "false"


@pytest.fixture
def tools():
    return TaskTools({"researcher": "Looks things up."})


@pytest.fixture
def play(url):
    """Plays a scenario in this process, where a framework's lazy imports stay for later forks."""

    def play_one(loop, scenario, name="in-process"):
        with Ledger(url) as ledger:
            scenario(Stage(loop.run, ledger, url, name))

    return play_one
