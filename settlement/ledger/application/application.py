"""An `eventsourcing` application whose events are a ledger's."""

import os
from collections.abc import Iterable
from typing import Any, NoReturn

from eventsourcing.application import Application, Repository
from eventsourcing.persistence import InfrastructureFactory, JSONTranscoder, Mapper, StoredEvent
from eventsourcing.popo import POPOFactory
from eventsourcing.utils import Environment, EnvType

from settlement.domain import Book, events as e
from settlement.domain.errors import InvalidArgument
from settlement.ledger.api.sync.ledger import Ledger
from settlement.ledger.application.recorder import Recorder
from settlement.store.decoding import parse


class EventMapper(Mapper[str]):
    """Gives the ledger's own event classes. It validates them, which the stock mapper does not."""

    def __init__(self) -> None:
        super().__init__(JSONTranscoder())

    def to_domain_event(self, stored_event: StoredEvent) -> Any:
        return parse(str(stored_event.originator_id), stored_event.topic, stored_event.state)


def replay(_: object, events: Iterable[e.Event]) -> Any:
    """The state of the one agent or invocation that these events are of, if there are any."""
    book = Book.replay(events)
    return next(iter((book.invocations or book.agents).values()), None)


class States(Repository[str]):
    """Replays an invocation, or an agent without its counts, unless its history was pruned."""

    def get(self, aggregate_id: str, **options: Any) -> Any:
        options.setdefault("projector_func", replay)
        return super().get(aggregate_id, **options)


class LedgerApplication(Application[str]):
    """A ledger's log as an `eventsourcing` application, for subscriptions and projections.

    It only reads: the ledger's commands make the events. They come as the classes of
    `settlement.domain.events`, and a notification's id is its event's position.

    Args:
        env: `SETTLEMENT_DB` is the ledger's path or URL, and `SETTLEMENT_SCHEMA` its schema. The
            process's environment is the default for both.
        ledger: An open ledger to use instead, which stays open after `close`.

    Raises:
        InvalidArgument: Nothing says where the ledger is.
        NotALedger: There is no ledger there.
    """

    name = "Settlement"
    log_section_size = 1000

    def __init__(self, env: EnvType | None = None, *, ledger: Ledger | None = None) -> None:
        settings = {**os.environ, **(env or {})}
        if not isinstance(ledger, Ledger) and (ledger or "SETTLEMENT_DB" not in settings):
            raise InvalidArgument("give ledger= a blocking Ledger, or set SETTLEMENT_DB in env")
        self._owns_ledger = ledger is None
        self.ledger = ledger or Ledger(
            settings["SETTLEMENT_DB"], schema=settings.get("SETTLEMENT_SCHEMA"), create=False
        )
        super().__init__()

    def construct_env(self, name: str, env: EnvType | None = None) -> Environment:
        """The process's other variables are meant for the program's own applications."""
        return Environment(name)

    def construct_factory(self, env: Environment) -> InfrastructureFactory[Any]:
        return POPOFactory(env)

    def construct_mapper(self) -> Mapper[str]:
        return EventMapper()

    def construct_recorder(self) -> Recorder:
        return Recorder(self.ledger._engine)

    def construct_repository(self) -> Repository[str]:
        return States(self.events)

    def save(self, *objs: Any, **kwargs: Any) -> NoReturn:
        raise InvalidArgument("a ledger's events come from its commands; use the Ledger")

    def close(self) -> None:
        super().close()
        if self._owns_ledger:
            self.ledger.close()
