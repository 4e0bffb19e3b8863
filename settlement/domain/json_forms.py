"""The JSON forms of models and dataclasses, and of the objects inside them."""

import dataclasses
import json
import math
from collections import deque
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from settlement.domain.errors import UnstorableValue


def fields_of(value: Any) -> dict[str, Any] | None:
    """The fields of a dataclass instance; None for anything else."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return None


def json_form(value: Any) -> object:
    """One step from an object towards plain data."""
    if (fields := fields_of(value)) is not None:
        return fields
    if isinstance(value, tuple | deque):
        return list(value)
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)  # A set's own order differs from process to process.
    check_finite(value)
    try:
        if isinstance(value, BaseModel):
            return _model_form(value)
        return to_jsonable_python(value, inf_nan_mode="constants")
    except (ValueError, TypeError) as error:
        raise UnstorableValue(f"a {type(value).__name__} has no JSON form: {error}") from None


def check_finite(value: object) -> None:
    if isinstance(value, Iterator):
        raise UnstorableValue("an iterator would be used up, and may never end; use a list")


def with_text_keys(fields: dict[Any, Any]) -> dict[str, Any]:
    renamed = {key if isinstance(key, str) else _key(key): item for key, item in fields.items()}
    if len(renamed) < len(fields):
        raise UnstorableValue("two keys of a dict have the same JSON form, so one would be lost")
    return renamed


def _key(key: object) -> str:
    form = json_form(key)
    return form if isinstance(form, str) else json.dumps(form, default=_key)


def _model_form(model: BaseModel) -> object:
    exact = model.model_dump()
    try:
        form = model.model_dump(mode="json")
    except UnicodeError:  # Binary data, or a key with a lone surrogate: we can store those.
        return exact
    return _mended(form, exact)


def _mended(form: Any, exact: Any) -> object:
    """Pydantic's JSON form, with what that loses put back from its Python form."""
    if isinstance(form, dict) and isinstance(exact, dict):
        exact = with_text_keys(exact)
        if any("\ufffd" in key for key in form.keys() - exact.keys()):  # It was a lone surrogate.
            return exact
        return {key: _mended(item, exact.get(key)) for key, item in form.items()}
    if isinstance(form, list) and isinstance(exact, set | frozenset):
        return sorted(form, key=repr)
    if isinstance(form, list) and isinstance(exact, list | tuple | deque):
        return list(map(_mended, form, exact, strict=True)) if len(form) == len(exact) else form
    if isinstance(exact, bytes | bytearray):
        return exact if form == exact.decode(errors="replace") else form
    return exact if form is None and isinstance(exact, float) and not math.isfinite(exact) else form
