"""The tools of a graph that binds them before it is known which team will run it."""

from dataclasses import replace

from settlement.integrations.tools import Spec, TaskTools


def _taking(name: str, description: str, **fields: str) -> Spec:
    properties = {key: {"type": "string", "description": text} for key, text in fields.items()}
    schema = {"type": "object", "properties": properties, "required": list(fields)}
    return Spec(name, description, schema | {"additionalProperties": False})


def _for_any_target(start: Spec) -> Spec:
    target = {"type": "string", "description": "Who does the work. A wrong name lists the right."}
    parameters = start.parameters | {
        "properties": start.parameters["properties"] | {"target": target}
    }
    return replace(
        start, description=start.description.partition(" Targets:")[0], parameters=parameters
    )


_START, *_OTHERS = TaskTools({"any": ""}).specs

OF_ANY_TEAM = [
    _for_any_target(_START),
    *_OTHERS,
    _taking(
        "task_message",
        "Send a message to a subagent: steer it while it runs, or follow up once it has ended.",
        task_id="The id that task_start returned.",
        message="What to tell it.",
    ),
    _taking(
        "ask_parent",
        "Ask the agent that gave you this task a question.",
        question="What you need to know.",
    ),
]
