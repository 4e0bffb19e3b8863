"""The log as an `eventsourcing` recorder. A notification's id is its event's position."""

import math
from collections import deque
from collections.abc import Sequence
from typing import Any
from uuid import UUID

from eventsourcing.persistence import (
    ApplicationRecorder,
    DataError,
    IntegrityError,
    Notification,
    StoredEvent,
    Subscription,
)

from settlement.concurrency.runtime import drive
from settlement.domain.errors import LedgerClosed
from settlement.domain.identity import LEDGER
from settlement.ledger.audit.following import PAGE, Follower
from settlement.ledger.engine.engine import Engine
from settlement.store import log, queries
from settlement.store.log import Record
from settlement.store.session import Changes, Job, Session


class Recorder(ApplicationRecorder):
    """Reads every stream. It appends only to streams that are not agents' or invocations'."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine

    def insert_events(self, stored_events: Sequence[StoredEvent], **kwargs: Any) -> Sequence[int]:
        rows = [_row(event) for event in stored_events]
        places = [(stream, version) for stream, version, *_ in rows]

        async def positions(session: Session) -> dict[tuple[str, int], int]:
            return {
                (record.stream, record.version): record.position
                for stream, first in dict(sorted(places, reverse=True)).items()
                for record in await _records(session, stream, first - 1)
            }

        async def append(session: Session) -> list[int]:
            await session.lock([LEDGER])
            if len(set(places)) < len(places) or (await positions(session)).keys() & places:
                raise IntegrityError("a stream already has an event of that version")
            await session.save(Changes(events=rows))
            stored = await positions(session)
            return [stored[place] for place in places]

        return drive(self.engine.database.write(append))

    def select_events(
        self,
        originator_id: UUID | str,
        *,
        gt: int | None = None,
        lte: int | None = None,
        desc: bool = False,
        limit: int | None = None,
    ) -> Sequence[StoredEvent]:
        after, until = -1 if gt is None else gt, math.inf if lte is None else lte
        found = self._read(lambda session: _records(session, str(originator_id), after))
        chosen = [x for x in found if x.version <= until][:: -1 if desc else 1][:limit]
        return [StoredEvent(originator_id, x.version, x.topic, x.state.encode()) for x in chosen]

    def select_notifications(
        self,
        start: int | None,
        limit: int,
        stop: int | None = None,
        topics: Sequence[str] = (),
        *,
        inclusive_of_start: bool = True,
    ) -> Sequence[Notification]:
        follower = Follower(self.engine, max((start or 0) - inclusive_of_start, 0))
        last, found = math.inf if stop is None else stop, list[Notification]()
        while len(found) < limit and follower.cursor.position < last and not follower.cursor.at_end:
            records = drive(follower.records(PAGE if topics else min(limit - len(found), PAGE)))
            found += _notifications([x for x in records if x.position <= last], topics)
        return found[:limit]

    def max_notification_id(self) -> int | None:
        follower = Follower(self.engine, 0, agent=())
        drive(follower.records(1))
        return follower.cursor.final or None

    def subscribe(
        self, gt: int | None = None, topics: Sequence[str] = ()
    ) -> Subscription[ApplicationRecorder]:
        return _Subscription(self, gt, topics)

    def _read[T](self, job: Job[T]) -> T:
        return drive(self.engine.read(job))


class _Subscription(Subscription[Recorder]):
    """Yields the log's notifications in order, and blocks for more."""

    def __init__(self, recorder: Recorder, gt: int | None, topics: Sequence[str]) -> None:
        super().__init__(recorder, gt, topics)
        self._follower = Follower(recorder.engine, gt or 0)
        self._ready = deque[Notification]()

    def stop(self) -> None:
        super().stop()
        self._follower.stop()

    def __next__(self) -> Notification:
        while not (self._ready or self._has_been_stopped):
            try:
                records = drive(self._follower.next_records(math.inf))
            except LedgerClosed:
                if not self._has_been_stopped:
                    raise
            else:
                self._ready += _notifications(records, self._topics)
        if self._has_been_stopped:
            raise StopIteration
        return self._ready.popleft()


async def _records(session: Session, stream: str, after: int) -> list[Record]:
    span = {"after": after, "until": queries.EVERYTHING, "limit": queries.EVERYTHING}
    found = await session.fetch(queries.STREAM, stream=log.key_of(stream), **span)
    return [record for row in found for record in log.unpack(row) if record.version > after]


def _row(event: StoredEvent) -> log.EventRow:
    stream = str(event.originator_id)
    if stream.startswith(("agt_", "inv_")):
        raise IntegrityError("only the ledger's commands add to an agent or an invocation")
    if len(event.topic.split()) != 1 or not event.state.isascii() or b"\n" in event.state:
        raise DataError("the log takes a topic of one word, and a state of one line in ASCII")
    return log.row(stream, event.originator_version, event.topic, event.state)


def _notifications(records: Sequence[Record], topics: Sequence[str]) -> list[Notification]:
    """A topic is an event's type, or its class as `eventsourcing.utils.get_topic` gives it."""
    wanted = {topic.rpartition(":")[2] for topic in topics}
    return [
        Notification(_originator(x.stream), x.version, x.topic, x.state.encode(), x.position)
        for x in records
        if not wanted or x.topic in wanted
    ]


def _originator(stream: str) -> UUID | str:
    try:
        return UUID(stream)
    except ValueError:
        return stream
