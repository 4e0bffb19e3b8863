"""How the application configures the tools, and what a model is told of them."""

import json
import subprocess
import sys

import pytest

from settlement import InvalidArgument
from settlement.integrations.tools import TaskTools, catalog


def test_each_schema_names_exactly_the_arguments_that_are_read(tools):
    for spec in tools.specs:
        assert list(spec.parameters["properties"]) == list(
            catalog.ARGUMENTS[spec.name].model_fields
        )


def test_each_provider_gets_its_own_shape(tools):
    schema = tools.specs[0].parameters
    assert schema["required"] == ["target", "input"]
    assert tools.for_openai()[0]["function"]["parameters"] == schema
    assert tools.for_openai_responses()[0]["parameters"] == schema
    assert tools.for_anthropic()[0]["input_schema"] == schema


def test_the_shell_is_offered_only_when_turned_on(tools):
    assert "shell" not in json.dumps(tools.for_openai())
    assert TaskTools(shell={}).specs[0].parameters["properties"]["target"]["enum"] == ["shell"]


@pytest.mark.parametrize(
    "options",
    [
        {"subagents": None},
        {"subagents": ["a"]},
        {"subagents": {"a": print}},
        {"agents": {"a": ""}},
        {"subagents": {"shell": ""}, "shell": True},
        {"shell": "false"},
        {"shell": {"directory": "/"}},
        {"max_wait": 0},
        {"max_bytes": 0},
        {"empty_waits": 1.5},
        {"deadline": "1h"},
    ],
    ids=str,
)
def test_bad_settings_are_refused(options):
    with pytest.raises(InvalidArgument):
        TaskTools(**{"subagents": {"a": ""}} | options)


def test_a_missing_framework_names_its_extra_and_the_tools_need_none():
    script = """
import sys
sys.modules.update(agents=None, pydantic_ai=None, langgraph=None)
import settlement.testing
for name in ("openai_agents", "pydantic_ai", "langgraph"):
    try:
        __import__(f"settlement.integrations.{name}")
    except settlement.MissingExtra as error:
        print(error)
"""
    said = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    for extra in ("openai-agents", "pydantic-ai", "langgraph"):
        assert f"settlement[{extra}]" in said.stdout
