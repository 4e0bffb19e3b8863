"""What the model is told about each tool, and how its arguments are read."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import AliasChoices, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from settlement.integrations.tools import shell
from settlement.integrations.tools.remote import RemoteTarget

SHELL = "shell"

SMALLEST_REPLY = 1024
"""Bytes that a reply may take whatever `max_bytes` is, since its ids and advice need room."""


class Mistake(Exception):
    """The model's call cannot be carried out. The message tells it what to do instead."""


@dataclass(frozen=True, slots=True)
class Spec:
    """A tool as a model sees it. `parameters` is a JSON schema."""

    name: str
    description: str
    parameters: dict[str, Any]


@dataclass(frozen=True, slots=True)
class Policy:
    """What the application allows. `TaskTools` documents the fields."""

    subagents: Mapping[str, str]
    agents: Mapping[str, str]
    shell: Mapping[str, Any] | None
    max_wait: float
    empty_waits: int
    max_bytes: int
    deadline: float | None
    max_attempts: int
    remote: Mapping[str, RemoteTarget] = field(default_factory=dict)

    @property
    def targets(self) -> dict[str, str]:
        commands = {} if self.shell is None else {SHELL: shell.description(shell.find())}
        remote = {name: target.description for name, target in self.remote.items()}
        return {**self.subagents, **self.agents, **remote, **commands}

    @property
    def arguments(self) -> Mapping[str, type[Arguments]]:
        """The tools on offer. Only remote targets ask questions."""
        return {
            name: model for name, model in ARGUMENTS.items() if self.remote or model is not Answer
        }

    @property
    def reply_bytes(self) -> int:
        return max(self.max_bytes, SMALLEST_REPLY)


def _ids(given: object) -> object:
    """Models write lists, lists inside strings, and ids with commas or spaces between."""
    pieces = [given] if isinstance(given, str) else given
    if not isinstance(pieces, list) or not all(isinstance(piece, str) for piece in pieces):
        return given
    return list(dict.fromkeys(re.findall(r"""[^\s,;\[\]"'`]+""", " ".join(pieces))))


def _one_id(given: object) -> object:
    ids = _ids(given)
    return ids[0] if isinstance(ids, list) and len(ids) == 1 else ids


def _text(given: object) -> object:
    return json.dumps(given, ensure_ascii=False) if isinstance(given, dict | list) else given


def _word(given: object) -> object:
    return given.strip().lower() if isinstance(given, str) else given


Seconds = Annotated[float, Field(ge=0)]
Offset = Annotated[int, Field(ge=0, lt=10**13)]
TaskId = Annotated[str, BeforeValidator(_one_id)]
Text = Annotated[str, BeforeValidator(_text), Field(min_length=1)]


class Arguments(BaseModel):
    # An ignored misspelling of `task_ids` would turn into a wait for every task.
    model_config = ConfigDict(extra="forbid", frozen=True)


class Start(Arguments):
    target: str
    input: Text
    wait_seconds: Seconds = 0


class Wait(Arguments):
    task_ids: Annotated[list[str], BeforeValidator(_ids)] = Field(
        default=[], validation_alias=AliasChoices("task_ids", "task_id")
    )
    mode: Annotated[Literal["any", "all"], BeforeValidator(_word)] = "any"
    timeout_seconds: Seconds | None = None


class Read(Arguments):
    task_id: TaskId
    offset: Offset | None = None
    again: bool = False
    before: Offset = 0
    until: Annotated[str, Field(max_length=1000)] = Field(
        default="", validation_alias=AliasChoices("until", "pattern", "wait_for")
    )
    timeout_seconds: Seconds | None = None


class List(Arguments):
    pass


class Cancel(Arguments):
    task_id: TaskId


def _answer(given: object) -> object:
    return json.dumps(given) if isinstance(given, bool | int | float) else _text(given)


class Answer(Arguments):
    question_id: TaskId = Field(validation_alias=AliasChoices("question_id", "id", "task_id"))
    answer: Annotated[str, BeforeValidator(_answer)] = ""
    decline: bool = False


class Message(Arguments):
    task_id: TaskId
    message: Text = Field(validation_alias=AliasChoices("message", "input", "text"))


class Ask(Arguments):
    question: Text


ARGUMENTS: dict[str, type[Arguments]] = {
    "task_start": Start,
    "task_wait": Wait,
    "task_output": Read,
    "task_list": List,
    "task_cancel": Cancel,
    "task_answer": Answer,
}


TEAM_ARGUMENTS: dict[str, type[Arguments]] = {"task_message": Message, "ask_parent": Ask}
"""The further tools of an agent in a team."""


def parse(
    name: str,
    given: str | Mapping[str, object] | None,
    tools: Mapping[str, type[Arguments]] = ARGUMENTS,
) -> Arguments:
    """The arguments of one call, or a `Mistake` that says what is wrong with them."""
    if name not in tools:
        raise Mistake(f"There is no tool {name!r:.80}. The task tools are {', '.join(tools)}.")
    fields, model = fields_of(name, given), tools[name]
    with explaining(name, model.model_fields):
        return model.model_validate({k: v for k, v in fields.items() if v is not None})


def fields_of(name: str, given: str | Mapping[str, object] | None) -> Mapping[str, object]:
    try:
        fields = json.loads(given.strip() or "{}") if isinstance(given, str) else given or {}
    except ValueError, RecursionError:
        fields = None
    if not isinstance(fields, Mapping):
        raise Mistake(f"The arguments of {name} must be one JSON object. Call it again.")
    return fields


@contextmanager
def explaining(name: str, parameters: Iterable[str]) -> Iterator[None]:
    """Turn pydantic's refusal of a tool's arguments into a `Mistake`."""
    try:
        yield
    except ValidationError as error:
        faults = [f"{'.'.join(map(str, e['loc'])):.80}: {e['msg']}" for e in error.errors()[:5]]
        takes = ", ".join(parameters) or "no arguments"
        raise Mistake(f"{'; '.join(faults)}. {name} takes {takes}. Call it again.") from None


def _spec(name: str, description: str, **properties: dict[str, Any]) -> Spec:
    fields = (ARGUMENTS | TEAM_ARGUMENTS)[name].model_fields
    required = [key for key, info in fields.items() if info.is_required()]
    schema = {"type": "object", "properties": properties, "required": required}
    return Spec(name, description, schema | {"additionalProperties": False})


def _field(type: str, description: str, **more: object) -> dict[str, Any]:
    return {"type": type, "description": description, **more}


def specs(policy: Policy) -> list[Spec]:
    targets = "".join(f"\n- {name}: {purpose}" for name, purpose in policy.targets.items())
    task_id = _field("string", "The id that task_start returned.")
    cap = f"{policy.max_wait:g}"
    return [
        _spec(
            "task_start",
            "Start a task in the background and get its id. Its result reaches you once: from "
            "task_wait, or by itself in a later turn. Start independent tasks together. "
            f"Targets:{targets}",
            target=_field("string", "Who does the work.", enum=list(policy.targets)),
            input=_field("string", "The whole request. The target cannot see this conversation."),
            wait_seconds=_field("number", f"Wait this long for the result, 0 (default) to {cap}."),
        ),
        _spec(
            "task_wait",
            "Wait for background tasks and get their results. On a timeout you get the results "
            "so far and the progress of the rest, which keep running. Wait only when you cannot "
            "go on without a result.",
            task_ids=_field("array", "By default, all outstanding.", items={"type": "string"}),
            mode=_field("string", "For the first result (default), or all.", enum=["any", "all"]),
            timeout_seconds=_field("number", f"At most {cap}, which is the default."),
        ),
        _spec(
            "task_output",
            "Read one task: its result, another page of a result that was cut, or the progress "
            "and latest output of a running one. It waits only if you give `until`.",
            task_id=task_id,
            offset=_field("integer", "Read forward from this byte. Leave out for the latest."),
            again=_field("boolean", "Repeat a delivered result that you can no longer see."),
            before=_field("integer", "Read the output that comes before this byte."),
            until=_field(
                "string",
                "Wait until a line of output, from `offset` on, matches this pattern: a regular "
                "expression, in any case. For example, a server's ready line.",
            ),
            timeout_seconds=_field("number", f"For `until`. At most {cap}, which is the default."),
        ),
        _spec("task_list", "List this conversation's background tasks and where each stands."),
        _spec("task_cancel", "Stop a task, and the tasks that it started.", task_id=task_id),
        *[ANSWER_SPEC] * bool(policy.remote),
    ]


ANSWER_SPEC = _spec(
    "task_answer",
    "Answer a question that a task has asked. If the decision is your user's, ask them first.",
    question_id=_field("string", "The id of the task_question."),
    answer=_field("string", "A JSON object that fits the question's schema."),
    decline=_field("boolean", "Refuse to answer."),
)


TEAM_SPECS = [
    _spec(
        "task_message",
        "Send a message to a subagent that you started. It answers the subagent's question, "
        "steers it if it is running, or makes it go on with all that it knows if it has ended.",
        task_id=_field("string", "The id that task_start returned."),
        message=_field("string", "What to tell it."),
    ),
    _spec(
        "ask_parent",
        "Ask the agent that gave you this task a question, and wait for its answer.",
        question=_field("string", "The whole question. It cannot see this conversation."),
    ),
]
