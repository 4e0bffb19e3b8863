"""Renders a command's output as the text that a terminal would be left showing.

Lines do not wrap, and none is lost by scrolling. Each character takes one column. An emulator such
as `pyte`, against which this is tested, takes seconds for a mebibyte and wraps at a fixed width.
"""

import re

ROWS, COLUMNS = 50, 200
"""The window that a command's terminal reports. Its cursor cannot be moved out of it."""

_CSI = r"\x1b\[(?P<numbers>[0-?]{0,64})[ -/]{0,4}(?P<verb>[@-~]|\Z)"
_STRING = r"\x1b[]PX^_k][^\x07\x1b\n]*(?:\x07|\x1b\\|\x1b?\Z)"
_SHORT = r"\x1b[ -/]{0,4}(?:[0-~]|\Z)"
_ESCAPE = f"{_CSI}|{_STRING}|{_SHORT}"
_IGNORED = r"[\x00-\x07\x0e-\x1a\x1c-\x1f\x7f-\x9f]+"
_CONTROL = re.compile(rf"{_ESCAPE}|{_IGNORED}|[\x08\x0b\x0c\r\x1b]")
_COLOUR = re.compile(r"\x1b\[[0-9;:]*m")
_ESCAPE_BYTES = re.compile(_ESCAPE.encode())
_ALTERNATE_SCREEN = ("?47", "?1047", "?1049")


def render(output: bytes) -> str:
    """The text on the screen and above it, with no escapes and nothing that was drawn over."""
    text = _COLOUR.sub("", output.decode(errors="replace")).replace("\r\n", "\n")
    if not _CONTROL.search(text):
        return text
    screen, done = _Screen(), 0
    for control in _CONTROL.finditer(text):
        screen.write(text[done : control.start()])
        done = control.end()
        if control["verb"]:
            screen.command(control["verb"], control["numbers"])
        else:
            screen.control(control[0])
    screen.write(text[done:])
    return screen.text()


def escape_around(output: bytes, index: int) -> range:
    """The bytes of the escape sequence that a cut at `index` would split, or an empty range."""
    start = output.rfind(b"\x1b", max(index - 4096, 0), index)
    found = _ESCAPE_BYTES.match(output, start) if start >= 0 else None
    return range(*found.span()) if found and found.end() > index else range(index, index)


class _Screen:
    """Lines of text and a cursor, which a terminal's control codes move and erase."""

    def __init__(self) -> None:
        self._scrolled: list[str] = []
        self._rows: list[list[str]] = [[]]
        self._row = self._column = 0
        self._saved = (0, 0)
        self._main_screen: tuple[list[str], list[list[str]], int, int] | None = None

    def text(self) -> str:
        if self._main_screen:  # A full-screen program is running; what came before it is above.
            scrolled, rows, _, _ = self._main_screen
            before = [*scrolled, *map(_line, rows)]
        else:
            before = []
        while len(self._rows) > self._row + 1 and not _line(self._rows[-1]):
            self._rows.pop()
        return "\n".join([*before, *self._scrolled, *map(_line, self._rows)])

    def write(self, text: str) -> None:
        for number, piece in enumerate(text.split("\n")) if text else ():
            if number:
                self._column = 0
                self._line_feed()
            if piece:
                cells = self._rows[self._row]
                cells += " " * (self._column - len(cells))
                cells[self._column : self._column + len(piece)] = piece
                self._column += len(piece)

    def control(self, code: str) -> None:
        match code:
            case "\r":
                self._column = 0
            case "\b":
                self._column = max(self._column - 1, 0)
            case "\v" | "\f" | "\x1bD":
                self._line_feed()
            case "\x1bE":
                self.write("\n")
            case "\x1bM":
                self._move(self._row - 1, self._column)
            case "\x1b7":
                self._saved = self._row, self._column
            case "\x1b8":
                self._move(*self._saved)
            case "\x1bc":
                self._rows, self._row, self._column = [[]], 0, 0

    def command(self, verb: str, numbers: str) -> None:
        if numbers in _ALTERNATE_SCREEN and verb in "hl":
            self._switch_screen(alternate=verb == "h")
            return
        given = numbers.split(";")
        if not all(number.isdigit() for number in given if number):
            return  # A private mode, such as hiding the cursor.
        first, second, *_ = [int(number or 0) for number in [*given, ""]]
        count, row, column = max(first, 1), self._row, self._column
        match verb:
            case "A" | "F":
                self._move(row - count, column if verb == "A" else 0)
            case "B" | "E":
                self._move(row + count, column if verb == "B" else 0)
            case "C" | "D":
                self._move(row, column + count if verb == "C" else column - count)
            case "G":
                self._move(row, count - 1)
            case "d":
                self._move(count - 1, column)
            case "H" | "f":
                self._move(count - 1, second - 1)
            case "K":
                self._erase_in_line(first)
            case "J":
                self._erase_in_screen(first)
            case "P":
                del self._rows[row][column : column + count]
            case "s" | "u":
                self.control("\x1b7" if verb == "s" else "\x1b8")

    def _line_feed(self) -> None:
        if self._row == ROWS - 1:
            self._scrolled.append(_line(self._rows.pop(0)))
        self._move(self._row + 1, self._column)

    def _move(self, row: int, column: int) -> None:
        self._row = min(max(row, 0), ROWS - 1)
        while len(self._rows) <= self._row:
            self._rows.append([])
        self._column = min(max(column, 0), max(len(self._rows[self._row]), COLUMNS - 1))

    def _erase_in_line(self, part: int) -> None:
        cells = self._rows[self._row]
        if part == 0:
            del cells[self._column :]
        elif part == 1 and self._column < COLUMNS:
            cells[: self._column + 1] = " " * (self._column + 1)
        elif part in (1, 2):
            cells.clear()
            self._move(self._row, self._column)

    def _erase_in_screen(self, part: int) -> None:
        if part == 3:
            self._scrolled.clear()
        elif part < 3:
            self._erase_in_line(part)
            for number, cells in enumerate(self._rows):
                if (number > self._row, number < self._row, True)[part]:
                    cells.clear()

    def _switch_screen(self, *, alternate: bool) -> None:
        if alternate and not self._main_screen:
            self._main_screen = self._scrolled, self._rows, self._row, self._column
            self._scrolled, self._rows, self._row, self._column = [], [[]], 0, 0
        elif not alternate and self._main_screen:
            self._scrolled, self._rows, self._row, self._column = self._main_screen
            self._main_screen = None


def _line(cells: list[str]) -> str:
    return "".join(cells).rstrip(" ")
