"""The export's format: JSON Lines with a header, the log, the bodies, and counts at the end."""

import re
from base64 import b64decode
from codecs import BOM_UTF8
from collections.abc import Iterator
from typing import IO, Annotated, Literal, NamedTuple

from pydantic import Field, TypeAdapter, ValidationError
from pydantic_core import to_json
from typing_extensions import TypedDict

from settlement.domain.errors import InvalidArgument
from settlement.domain.values import MAX_BYTES

MAX_LINE = MAX_BYTES * 3 // 2
"""Room for the largest body in Base64."""
MAX_STATE = 16 * 1024 * 1024

_Count = Annotated[int, Field(ge=0, lt=2**63)]


class Header(TypedDict):
    type: Literal["settlement"]
    format: _Count
    secret: Annotated[str, Field(pattern="^([0-9a-f]{2})+$", max_length=4096)] | None
    """The encrypted key of an encrypted ledger's digests."""


class EventLine(TypedDict):
    type: Literal["event"]
    stream: Annotated[str, Field(pattern="^(inv_[0-9a-f]{38}|agt_[0-9a-f]{32})$")]
    version: _Count
    topic: Annotated[str, Field(max_length=100)]
    state: Annotated[str, Field(max_length=MAX_STATE)]
    """JSON as text, so that a tool which rewrites numbers or key order breaks no checksum."""
    checksum: _Count


class BodyLine(TypedDict):
    type: Literal["body"]
    invocation: Annotated[str, Field(pattern="^inv_[0-9a-f]{38}$")]
    slot: Annotated[str, Field(pattern="^[a-z0-9:]{1,100}$")]
    data: str


class End(TypedDict):
    type: Literal["end"]
    events: _Count
    bodies: _Count


Line = Header | EventLine | BodyLine | End

Contents = Iterator[tuple[int, EventLine | BodyLine]]
"""The numbered lines up to the end, which must account for them all."""


class Export(NamedTuple):
    """A file of which only the header has been read."""

    header: Header
    contents: Contents


_LINE: TypeAdapter[Line] = TypeAdapter(Annotated[Line, Field(discriminator="type")])

# Parsed, a long line of brackets or numbers takes many times its size. Ours are flat and few.
_SHORT = 64 * 1024
_TEXT = rb'"(?:[^"\\]++|\\.)*+"'
_FLAT = re.compile(rb'\s*+\{(?:[^"\[{,]{0,200}+(?:%s|,)){1,64}+[^"\[{,]*+' % _TEXT)


def refusal(reason: str) -> InvalidArgument:
    return InvalidArgument(f"{reason}; nothing was imported")


def write(file: IO[bytes], line: Line) -> None:
    file.write(to_json(line) + b"\n")


def read(file: IO[bytes]) -> Export:
    lines = _lines(file)
    _, header = next(lines, (0, None))
    if header is None or header["type"] != "settlement":
        raise refusal("the file does not start with the header that `settlement export` writes")
    return Export(header, _counted(lines))


def data_of(number: int, line: BodyLine) -> bytes:
    try:
        return b64decode(line["data"], validate=True)
    except ValueError:
        raise refusal(f"line {number}: its data is not Base64") from None


def _counted(lines: Iterator[tuple[int, Line]]) -> Contents:
    seen = {"event": 0, "body": 0}
    for number, line in lines:
        if line["type"] == "settlement":
            raise refusal(f"line {number} is a second header")
        if line["type"] == "end":
            if (line["events"], line["bodies"]) != (seen["event"], seen["body"]):
                raise refusal(
                    f"line {number} counts {line['events']} events and {line['bodies']} bodies, "
                    f"but the file has {seen['event']} and {seen['body']}"
                )
            if extra := next(lines, None):
                raise refusal(f"line {extra[0]} comes after the export's end")
            return
        seen[line["type"]] += 1
        yield number, line
    raise refusal("the file is cut short: it lacks the line that ends an export")


def _lines(file: IO[bytes]) -> Iterator[tuple[int, Line]]:
    number = 0
    while raw := file.readline(MAX_LINE + 1):
        number += 1
        if len(raw) > MAX_LINE:
            raise refusal(f"line {number} is over the limit of {MAX_LINE >> 20} MiB")
        if text := raw.removeprefix(BOM_UTF8).strip():
            yield number, _parsed(number, text)


def _parsed(number: int, text: bytes) -> Line:
    if len(text) > _SHORT and not _FLAT.fullmatch(text):
        raise refusal(f"line {number} is not a flat JSON object, as each line of an export is")
    try:
        return _LINE.validate_json(text)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        cause = ": ".join([*map(str, first["loc"][1:]), first["msg"].replace("line 1 ", "")])
        raise refusal(f"line {number} is not a line of an export in UTF-8 ({cause:.200})") from None
