"""The tools of a graph that binds them before it is known which team will run it."""

from dataclasses import replace

from settlement.integrations.tools import Spec, TaskTools
from settlement.integrations.tools.catalog import ANSWER_SPEC, TEAM_SPECS


def _for_any_target(start: Spec) -> Spec:
    target = {"type": "string", "description": "Who does the work. A wrong name lists the right."}
    parameters = start.parameters | {
        "properties": start.parameters["properties"] | {"target": target}
    }
    return replace(
        start, description=start.description.partition(" Targets:")[0], parameters=parameters
    )


_START, *_OTHERS = TaskTools({"any": ""}).specs

OF_ANY_TEAM = [_for_any_target(_START), *_OTHERS, ANSWER_SPEC, *TEAM_SPECS]
