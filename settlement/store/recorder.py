"""The log as `eventsourcing` sees it: a mapper, a recorder and a read-only application."""

from collections.abc import Sequence
from typing import Any, NamedTuple, cast
from uuid import UUID

from eventsourcing.application import Application
from eventsourcing.domain import DomainEventProtocol
from eventsourcing.persistence import (
    AggregateRecorder,
    ApplicationRecorder,
    InfrastructureFactory,
    IntegrityError,
    JSONTranscoder,
    Mapper,
    StoredEvent,
)
from eventsourcing.popo import POPOFactory
from eventsourcing.utils import Environment, EnvType

from projections.rows import Labels, event_labels
from settlement.concurrency.runtime import drive
from settlement.domain.errors import CorruptLedger
from settlement.domain.events import TOPICS, Event
from settlement.store import log, queries
from settlement.store.decoding import parse
from settlement.store.session import Backend, Changes


class Recorded(NamedTuple):
    """An event at its place in a stream."""

    originator_id: str
    originator_version: int
    event: Event


class EventMapper(Mapper[str]):
    """Validates what it reads, which the stock mapper does not. Bodies are encrypted apart."""

    def __init__(self) -> None:
        super().__init__(JSONTranscoder())

    def to_stored_event(self, domain_event: DomainEventProtocol[str]) -> StoredEvent:
        stream, version, event = cast("Recorded", domain_event)
        return StoredEvent(stream, version, event.TOPIC, log.dump(event))

    def to_domain_event(self, stored_event: StoredEvent) -> Recorded:
        stream, version = str(stored_event.originator_id), stored_event.originator_version
        return Recorded(stream, version, parse(stream, stored_event.topic, stored_event.state))


MAPPER = EventMapper()


class Recorder(AggregateRecorder):
    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def insert_events(self, stored_events: Sequence[StoredEvent], **kwargs: Any) -> None:
        """Append to the log alone. The views follow at the next `admin.rebuild`."""
        rows = [
            log.row(str(e.originator_id), e.originator_version, e.topic, e.state, _labels(e))
            for e in stored_events
        ]
        try:
            drive(self._backend.write(lambda session: session.save(Changes(events=rows))))
        except CorruptLedger as error:
            raise IntegrityError("the stream already has an event of that version") from error

    def select_events(
        self,
        originator_id: UUID | str,
        *,
        gt: int | None = None,
        lte: int | None = None,
        desc: bool = False,
        limit: int | None = None,
    ) -> Sequence[StoredEvent]:
        query = queries.STREAM_BACKWARDS if desc else queries.STREAM
        bounds = {
            "stream": str(originator_id),
            "after": -1 if gt is None else gt,
            "until": queries.EVERYTHING if lte is None else lte,
            "limit": queries.EVERYTHING if limit is None else limit,
        }
        rows = drive(self._backend.read(lambda session: session.fetch(query, **bounds)))
        return [StoredEvent(originator_id, row[1], row[2], row[3].encode()) for row in rows]


def _labels(stored: StoredEvent) -> Labels:
    known = stored.topic in TOPICS
    return event_labels(
        vars(parse(str(stored.originator_id), stored.topic, stored.state)) if known else {}
    )


class History(Application[str]):
    """Replays streams through its `repository`. Nothing is saved through it."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        super().__init__()

    def construct_env(self, name: str, env: EnvType | None = None) -> Environment:
        """The process's variables may be meant for the program's own applications."""
        return Environment(name)

    def construct_factory(self, env: Environment) -> InfrastructureFactory[Any]:
        return POPOFactory(env)

    def construct_mapper(self) -> Mapper[str]:
        return MAPPER

    def construct_recorder(self) -> ApplicationRecorder:
        # There is no order across streams, which would need a lock on the whole log.
        return cast("ApplicationRecorder", Recorder(self._backend))
