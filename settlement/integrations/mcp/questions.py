"""A server's elicitations, as questions to the agent that started the task.

A question is an invocation of that agent which has ended at once, so it wakes the agent and is
admitted once, as any result is. The answer is an entry in a transcript of the same agent.
"""

import json
from collections.abc import Mapping
from contextlib import suppress

from settlement import (
    Agent,
    AgentClosed,
    AsyncAgent,
    AsyncLedger,
    InvalidArgument,
    Invocation,
    NoResult,
    Output,
    Result,
)
from settlement.integrations.blocking import resolved
from settlement.integrations.mcp import wire
from settlement.integrations.mcp.wire import Json
from settlement.integrations.tools.remote import QUESTION

ANSWERS = "mcp/answers"

_YES_OR_NO = {"yes": True, "true": True, "no": False, "false": False}


async def ask(ledger: AsyncLedger, task: Invocation, key: str, request: Json) -> None:
    """Put the question, unless that was done before. If nobody is left to ask, answer it."""
    agent = ledger.agent(task.agent)
    with suppress(AgentClosed):
        if (await agent.status()).generation == task.generation:
            # With the task's target, a worker could take the question for a call.
            question = await agent.open(key, kind=QUESTION, parent=task)
            if not question.outcome:
                message, form = request["params"].get("message"), wire.form_of(request)
                asked = {
                    "task_id": task.id,
                    "tool": task.target,
                    "message": message,
                    "schema": form,
                }
                await ledger.publish(question.id, asked)
            if not question.settled_at and (await agent.status()).parked:
                await agent.wake(key=key)  # Its wait is for the task, and knows of no question.
            return
    await agent.transcript(ANSWERS).write({key: {"action": "cancel"}}, expect={key: None})


async def answer(
    agent: Agent | AsyncAgent, question: Result | str, given: Mapping[str, object] | str | None
) -> None:
    asked: Result | None = None
    with suppress(NoResult):
        asked = await resolved(agent.result(question))
    if not asked or asked.kind != QUESTION or not asked.value:
        raise InvalidArgument("that is not the id of a question")
    task: Output = await resolved(agent.output(asked.value["task_id"], max_bytes=1))
    if not task.running:
        raise InvalidArgument("the task that asked has ended, and needs no answer")
    response: Json = {"action": "decline"}
    if given is not None:
        form = asked.value["schema"] or {}
        response = {"action": "accept", "content": _content(form, given)}
        request = {"method": wire.ELICITATION, "params": {"requestedSchema": form}}
        if fault := wire.schema_fault(form, response["content"]) or wire.response_fault(
            request, response
        ):
            raise InvalidArgument(f"the answer does not fit the question's schema: {fault}")
    answers = agent.transcript(ANSWERS)
    is_first = await resolved(answers.write({asked.key: response}, expect={asked.key: None}))
    if not is_first and await resolved(answers.get(asked.key)) != response:
        raise InvalidArgument("that question has had another answer, which stands")


def _content(form: Json, given: Mapping[str, object] | str) -> object:
    """The fields of an answer. A form with one field also takes the bare value."""
    if not isinstance(given, str):
        return dict(given) if isinstance(given, Mapping) else given
    parsed: object = given
    with suppress(ValueError, RecursionError):
        parsed = json.loads(given or "{}")
    fields = form.get("properties") or {}
    if isinstance(parsed, dict) or len(fields) != 1:
        return parsed
    ((name, field),) = fields.items()
    if field.get("type") == "boolean":
        return {name: _YES_OR_NO.get(given.strip(" .\r\n").lower(), parsed)}
    return {
        name: given if field.get("type") == "string" and not isinstance(parsed, str) else parsed
    }
