"""Gives each function call an id of its own before the SDK sees it.

The SDK fails a run on an empty id, takes two calls with one id for one call, and drops an
earlier output when its id comes again. It checks before it calls any hook, so the repair has
to be made on the model object.
"""

from collections.abc import AsyncIterator
from contextlib import aclosing
from typing import Any

from agents import Model, ModelProvider
from openai.types.responses import ResponseFunctionToolCall

from settlement.integrations.call_ids import distinct

_MARK = "_settlement_repairs_call_ids"


def _repair(output: list[Any], request: Any) -> None:
    earlier = [item.get("call_id") for item in request if isinstance(item, dict)]
    places = [n for n, item in enumerate(output) if isinstance(item, ResponseFunctionToolCall)]
    for place, id in zip(
        places, distinct([output[n].call_id for n in places], earlier), strict=True
    ):
        if id != output[place].call_id:
            output[place] = output[place].model_copy(update={"call_id": id})


def repair_call_ids(model: Any) -> None:
    """Change a model in place, once. A wrapper would fail the SDK's checks of a model's type."""
    if not isinstance(model, Model) or vars(model).get(_MARK):
        return
    get_response, stream_response = model.get_response, model.stream_response

    async def get_repaired(system_instructions: Any, input: Any, *args: Any, **more: Any) -> Any:
        response = await get_response(system_instructions, input, *args, **more)
        _repair(response.output, input)
        return response

    async def stream_repaired(
        system_instructions: Any, input: Any, *args: Any, **more: Any
    ) -> AsyncIterator[Any]:
        stream: Any = stream_response(system_instructions, input, *args, **more)
        async with aclosing(stream):
            async for event in stream:
                if event.type == "response.completed":
                    _repair(event.response.output, input)
                yield event

    vars(model).update(
        {"get_response": get_repaired, "stream_response": stream_repaired, _MARK: True}
    )


class RepairingProvider(ModelProvider):
    """Does the same to the models that are given by name."""

    def __init__(self, provider: ModelProvider) -> None:
        self._provider = provider

    def get_model(self, model_name: str | None) -> Model:
        model = self._provider.get_model(model_name)
        repair_call_ids(model)
        return model
