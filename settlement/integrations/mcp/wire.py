"""The messages of the tasks extension, revision 2026-07-28."""

from collections.abc import Mapping
from typing import Any, Literal

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match
from jsonschema.validators import validator_for
from mcp import Method
from mcp.types import ElicitResult, InputResponse, RequestParams, Result
from pydantic import BaseModel, TypeAdapter, ValidationError
from referencing import Registry

EXTENSION = "io.modelcontextprotocol/tasks"

IDEMPOTENCY_KEY = "settlement/idempotencyKey"
"""In a call's `_meta`, text that makes a repeat give the same task. In a tool's, True if so."""

TIMEOUT = "settlement/timeoutMs"
"""In a call's `_meta`, how long the task may take."""

ELICITATION = "elicitation/create"

Json = dict[str, Any]

_RESPONSE = TypeAdapter[InputResponse](InputResponse)


class Task(Result):
    """What both a new and a polled task have."""

    task_id: str
    status: Literal["working", "input_required", "completed", "cancelled", "failed"]
    status_message: str | None = None
    created_at: str
    last_updated_at: str
    ttl_ms: int | float | None
    poll_interval_ms: int | float | None = None


class CreateTaskResult(Task):
    result_type: Literal["task"] = "task"


class GetTaskResult(Task):
    input_requests: dict[str, Json] | None = None
    result: Json | None = None
    error: Json | None = None

    @property
    def has_ended(self) -> bool:
        return self.status not in ("working", "input_required")


class TaskParams(RequestParams):
    task_id: str


class UpdateTaskParams(TaskParams):
    input_responses: Json


GET = Method("tasks/get", TaskParams, GetTaskResult, name_param="taskId")
UPDATE = Method("tasks/update", UpdateTaskParams, Result, name_param="taskId")
CANCEL = Method("tasks/cancel", TaskParams, Result, name_param="taskId")


def dump(message: BaseModel) -> Json:
    """A message as it goes on the wire."""
    fields = message.model_dump(by_alias=True, mode="json", exclude_none=True)
    if "structured_content" in message.model_fields_set:  # A tool may return null.
        fields.setdefault("structuredContent", None)
    return fields


def form_of(request: Mapping[str, Any]) -> Json | None:
    """The JSON schema of what an input request asks for, if it is a form."""
    form: Json | None = (request.get("params") or {}).get("requestedSchema")
    return form


def schema_fault(schema: Mapping[str, Any], value: Any) -> str | None:
    """Why a value does not fit a JSON schema, or None if it does."""
    # The default registry would fetch any URL that a peer's schema refers to.
    try:
        validator = validator_for(schema, Draft202012Validator)(schema, registry=Registry())
        error = best_match(validator.iter_errors(value))
    except Exception:  # The schema itself is beyond us, so its author must judge the value.
        return None
    if error is None:
        return None
    place = ".".join(map(str, error.absolute_path))
    return f"{place:.80}: {error.message:.300}" if place else f"{error.message:.300}"


def response_fault(request: Mapping[str, Any], response: object) -> str | None:
    """Why a response does not answer an input request, or None if it does."""
    try:
        parsed = _RESPONSE.validate_python(response, by_name=False)
    except ValidationError:
        parsed = None
    if parsed is None or isinstance(parsed, ElicitResult) != (request["method"] == ELICITATION):
        return f"it is no result of {request['method']}"
    if isinstance(parsed, ElicitResult) and parsed.action == "accept":
        return schema_fault(form_of(request) or {}, parsed.content or {})
    return None
