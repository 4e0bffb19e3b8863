"""Reads results and output from the ledger, and shows as much as there is room for."""

from typing import NamedTuple

from settlement import Agent, AsyncAgent, Kind, Output, Result
from settlement.integrations.blocking import resolved
from settlement.integrations.tools import excerpts, terminal, wording
from settlement.integrations.tools.excerpts import Excerpt, as_bytes, size

WINDOW = 1024 * 1024
"""Bytes of a command's output that are read for one excerpt, since most may be drawn over."""

_LEAST_ROOM = 64


class Shown(NamedTuple):
    """Text for the model, and whether some of the result was left out of it."""

    text: str
    is_cut: bool


class Reader:
    """Shows results and output to a model.

    Each method returns a tag, with advice after it, of at most `room` bytes in all.
    """

    def __init__(self, agent: Agent | AsyncAgent, max_bytes: int) -> None:
        self._agent, self._max_bytes = agent, max_bytes

    async def result(self, ended: Result, room: int) -> Shown:
        if ended.kind == Kind.COMMAND and ended.truncated:
            ended = await resolved(self._agent.result(ended.id))
        if ended.kind == Kind.COMMAND and isinstance(ended.value, dict) and "output" in ended.value:
            error = wording.clipped(str(ended.error), room // 8) + "\n" if ended.error else ""
            room -= len(wording.result(ended, error).encode())
            body, advice = await self._both_ends(ended.id, ended.invocation_id, room)
            return Shown(wording.result(ended, error + body) + advice, bool(advice))
        parts = [wording.flat(part) for part in (ended.error, ended.value) if part is not None]
        whole = wording.result(ended, "\n".join(parts))
        if not ended.truncated and len(whole.encode()) <= room:
            return Shown(whole, False)
        return Shown(await self._start_of_result(ended, room), True)

    async def latest(self, id: str, room: int) -> str:
        """The start and the end of what a command has printed so far."""
        room -= len(wording.output(id, "").encode())
        body, advice = await self._both_ends(id, id, room)
        return wording.output(id, body) + advice

    async def page_from(self, id: str, offset: int, room: int, *, is_command: bool) -> str:
        room = self._for_text(room - len(wording.output(id, "", offset).encode()), id)
        if is_command:
            page = await self.read(id, offset, WINDOW)
            shown = excerpts.first_of_output(as_bytes(page.data), room)
        else:
            page = await self.read(id, offset, self._max_bytes)
            shown = excerpts.first_of_value(page.data, room)
        skipped = wording.not_kept(page.cut) if offset in page.cut else ""
        advice = wording.read_on(id, page, page.offset + shown.end)
        return wording.output(id, shown.text, page.offset) + skipped + advice

    async def page_before(self, id: str, before: int, room: int) -> str:
        room = self._for_text(room - len(wording.output(id, "", before).encode()), id)
        extent = await self.read(id, 0, 1)
        end, cut = min(before, extent.size), extent.cut
        skipped = wording.not_kept(cut) if end - 1 in cut else ""
        shown, _ = await self._last(id, cut, 0, cut.start if skipped else end, room)
        advice = wording.read_back(id, shown.start)
        return wording.output(id, shown.text, shown.start) + skipped + advice

    async def read(self, id: str, offset: int, max_bytes: int) -> Output:
        return await resolved(self._agent.output(id, offset=offset, max_bytes=max_bytes))

    def _for_text(self, room: int, id: str) -> int:
        """The room that is left for a task's text, beside the advice on what is cut."""
        return max(min(room - wording.room_for_advice(id), self._max_bytes), _LEAST_ROOM)

    async def _start_of_result(self, ended: Result, room: int) -> str:
        id = ended.invocation_id
        room = self._for_text(room - len(wording.result(ended, "").encode()), id)
        lines, advice = [], ""
        if ended.error:  # Less than a preview holds, so that a preview's cut is marked too.
            share = room if ended.value is None else room // 2
            lines.append(wording.clipped(str(ended.error), share - 4))
            room -= size(lines[0]) + 1
        if ended.value is not None:
            page = await self.read(ended.id, 0, self._max_bytes)
            shown = excerpts.first_of_value(page.data, room)
            lines.append(shown.text)
            advice = wording.read_on(id, page, shown.end)
        return wording.result(ended, "\n".join(lines)) + advice

    async def _both_ends(self, id: str, task_id: str, room: int) -> tuple[str, str]:
        """All of a command's output or else a short start and a long end, and advice if so."""
        page = await self.read(id, 0, WINDOW)
        data = as_bytes(page.data)
        if not page.more or (page.size - len(data) < 4 and not page.cut):  # Half a character.
            whole = excerpts.last_of_output(data, min(room, self._max_bytes))
            if not whole.start:
                return whole.text, ""
        room = self._for_text(room, task_id)
        first = excerpts.first_of_output(data, room // 8)
        line_start = data.rfind(b"\n", 0, first.end) + 1
        if b"\r" in data[line_start : first.end]:  # That frame was drawn over later.
            first = Excerpt(terminal.render(data[:line_start]), 0, line_start)
            first = first if size(first.text) <= room // 8 else Excerpt("", 0, 0)
        last, cut = await self._last(id, page.cut, first.end, page.size, room - size(first.text))
        if last.start <= first.end:
            return first.text + last.text, ""
        body = wording.around_gap(first.text, first.end, last.start, last.text)
        return body, wording.read_gap(task_id, first.end, last.start, cut)

    async def _last(
        self, id: str, cut: range, start: int, end: int, room: int
    ) -> tuple[Excerpt, range]:
        """The end of the output between two offsets, and the cut as it then was."""
        start = max(start, end - max(WINDOW, room), cut.stop if end > cut.stop else 0)
        page = await self.read(id, start, max(end - start, 1))
        # A running command's cut may have moved past `start`, and then the page begins later.
        shown = excerpts.last_of_output(as_bytes(page.data), room)
        return Excerpt(shown.text, page.offset + shown.start, page.offset + shown.end), page.cut
