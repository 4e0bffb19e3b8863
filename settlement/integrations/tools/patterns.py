"""Looks for a model's pattern in the output of a command, as that output arrives."""

from contextlib import suppress
from typing import Annotated

from pydantic import StringConstraints, TypeAdapter, ValidationError
from pydantic_core import SchemaError

from settlement.integrations.tools import terminal
from settlement.integrations.tools.excerpts import as_bytes
from settlement.integrations.tools.reading import WINDOW, Reader

_LONGEST_LINE = 4096


class Search:
    """Matches a line that holds the pattern, as text or as a regular expression, in any case.

    pydantic's regular expressions take linear time. With `re`, one pattern could stall the process.
    """

    def __init__(self, pattern: str, offset: int) -> None:
        self._offset = offset
        self._text = pattern.casefold()
        self._unfinished_line = b""
        self._expression: TypeAdapter[str] | None = None
        with suppress(SchemaError):
            constraint = StringConstraints(pattern=f"(?im){pattern}")
            self._expression = TypeAdapter(Annotated[str, constraint])

    @property
    def is_expression(self) -> bool:
        return self._expression is not None

    async def look(self, reader: Reader, id: str) -> str | None:
        """The first line that matches in what the task has printed since the last look."""
        page = await reader.read(id, self._offset, WINDOW)
        size = page.size  # A flood may grow faster than it is read.
        while True:
            line, self._offset = self._feed(as_bytes(page.data)), page.next_offset
            if line is not None or not page.data or self._offset >= size:
                return line
            page = await reader.read(id, self._offset, WINDOW)

    def _feed(self, data: bytes) -> str | None:
        data = self._unfinished_line + data
        self._unfinished_line = data[data.rfind(b"\n") + 1 :][-_LONGEST_LINE:]
        text = terminal.render(data)
        if not (text and self._matches(text)):
            return None
        return next(filter(self._matches, text.splitlines()), None)

    def _matches(self, text: str) -> bool:
        if self._text in text.casefold():
            return True
        try:
            return bool(self._expression and self._expression.validate_python(text))
        except ValidationError:
            return False
