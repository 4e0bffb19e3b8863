"""The export's format: JSON Lines with a header, the ledger's data, and counts at the end.

An export of format 1 has only events and bodies, and its events have no positions.
"""

import re
from base64 import b64decode
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Iterator
from io import TextIOBase
from typing import IO, Annotated, Literal, NamedTuple, NotRequired

from pydantic import Field, TypeAdapter, ValidationError
from pydantic_core import to_json
from typing_extensions import TypedDict

from projections.metrics import BOUNDS, MAX_LABEL
from settlement.domain.errors import InvalidArgument
from settlement.domain.values import MAX_BYTES
from settlement.domain.vocabulary import Disposition, Outcome, Route

MAX_LINE = MAX_BYTES * 3 // 2
"""Room for the largest body in Base64."""
MAX_STATE = 16 * 1024 * 1024

_Count = Annotated[int, Field(ge=0, lt=2**63)]
_Position = Annotated[int, Field(gt=0, lt=2**47)]
_Stream = Annotated[str, Field(pattern="^(inv_[0-9a-f]{38}|agt_[0-9a-f]{32})$")]
_Hex = Annotated[str, Field(pattern="^([0-9a-f]{2})*$", max_length=MAX_STATE)]
_Name = Annotated[str, Field(pattern="^[^\\x00]+$", max_length=250)]


class Header(TypedDict):
    """The first line of an export."""

    type: Literal["settlement"]
    format: _Count
    secret: Annotated[str, Field(pattern="^([0-9a-f]{2})+$", max_length=4096)] | None
    """The encrypted key of an encrypted ledger's digests."""


class EventLine(TypedDict):
    """An event of the log."""

    type: Literal["event"]
    stream: _Stream
    version: Annotated[int, Field(ge=0, lt=2**31)]
    topic: Annotated[str, Field(max_length=100)]
    state: Annotated[str, Field(max_length=MAX_STATE)]
    """JSON as text, so that a tool which rewrites numbers or key order breaks no checksum."""
    checksum: _Count
    position: NotRequired[_Position]


class BodyLine(TypedDict):
    """A stored input, value, error or note."""

    type: Literal["body"]
    invocation: _Stream
    """Or an agent's id, for the error of its last turn."""
    slot: Annotated[str, Field(pattern="^[a-z0-9:]{1,100}$")]
    data: str


class PrunedLine(TypedDict):
    """What is left of a stream whose events were removed."""

    type: Literal["pruned"]
    stream: _Stream
    position: Annotated[int, Field(ge=0, lt=2**47)]
    state: _Hex | None
    digests: _Hex


class KeyLine(TypedDict):
    """The digest of a key that an agent has seen."""

    type: Literal["key"]
    stream: _Stream
    digest: Annotated[str, Field(pattern="^[0-9a-f]{32}$")]


class SealLine(TypedDict):
    """A position at which the log was sealed."""

    type: Literal["seal"]
    position: _Position


class TotalLine(TypedDict):
    """A count of like invocations that were pruned or forgotten, which the metrics include."""

    type: Literal["total"]
    target: Annotated[str, Field(pattern="^[^\\x00]*$", max_length=MAX_LABEL)]
    outcome: Outcome
    route: Route
    disposition: Disposition
    bucket: Annotated[int, Field(ge=0, le=len(BOUNDS))]
    number: _Count
    duplicates: _Count
    seconds: Annotated[float, Field(allow_inf_nan=False)]


class TranscriptLine(TypedDict):
    """An entry of a transcript."""

    type: Literal["transcript"]
    position: _Position
    agent: Annotated[str, Field(pattern="^agt_[0-9a-f]{32}$")]
    name: _Name
    key: _Name
    written_at: Annotated[float, Field(ge=0, lt=2e11)]
    data: str
    checksum: _Count
    """Of the data, for which no event has a digest."""


class End(TypedDict):
    """The last line, whose counts show that none is missing."""

    type: Literal["end"]
    events: _Count
    bodies: _Count
    others: NotRequired[_Count]


Content = EventLine | BodyLine | PrunedLine | KeyLine | SealLine | TotalLine | TranscriptLine

Line = Header | Content | End

Contents = Iterator[tuple[int, Content]]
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


def data_of(number: int, line: BodyLine | TranscriptLine) -> bytes:
    try:
        return b64decode(line["data"], validate=True)
    except ValueError:
        raise refusal(f"line {number}: its data is not Base64") from None


def _counted(lines: Iterator[tuple[int, Line]]) -> Contents:
    seen = Counter[str]()
    for number, line in lines:
        if line["type"] == "settlement":
            raise refusal(f"line {number} is a second header")
        if line["type"] == "end":
            if (line["events"], line["bodies"]) != (seen["event"], seen["body"]):
                raise refusal(
                    f"line {number} counts {line['events']} events and {line['bodies']} bodies, "
                    f"but the file has {seen['event']} and {seen['body']}"
                )
            if seen.total() != line["events"] + line["bodies"] + line.get("others", 0):
                raise refusal(f"line {number} does not count the file's {seen.total()} lines")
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


def check_binary(file: object, method: str, mode: str) -> None:
    if isinstance(file, TextIOBase) or not hasattr(file, method):
        raise InvalidArgument(f'expected a binary file, as from open(path, "{mode}")')
