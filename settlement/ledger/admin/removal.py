"""Takes events out of the log so that seals still hold, and records that it did."""

from collections.abc import Callable, Iterable, Sequence

from settlement.concurrency.runtime import drive
from settlement.domain import events as e
from settlement.domain.identity import LEDGER, agent_id
from settlement.domain.states import AgentState, InvocationState
from settlement.ledger.engine.state_cache import new_stamp
from settlement.store import audit_queries, history, log, pruned, seals, totals
from settlement.store.bulk import Inserter
from settlement.store.history import History
from settlement.store.log import Record
from settlement.store.pruned import FINGERPRINTS, PrunedStream
from settlement.store.scan import fetch, records
from settlement.store.session import Changes, Session


class Removal:
    """One transaction's removals. It must hold `LEDGER`, and every agent that they concern."""

    def __init__(self, session: Session) -> None:
        self.invocations: list[str] = []
        """Those whose events are to go."""
        self._session = session
        self._seals = [position for (position,) in fetch(session, audit_queries.SEALS)]
        self._remains: dict[bytes, PrunedStream] = {}
        self._cuts: dict[str, int] = {}
        self._named: set[str] = set()
        self._change = 0

    def __bool__(self) -> bool:
        return bool(self._remains)

    def replace(
        self,
        old: PrunedStream,
        events: Iterable[Record],
        left: InvocationState | AgentState | None,
        position: int = 0,
    ) -> None:
        """Say what will be left of a stream that is about to change."""
        digests = seals.digests_to_keep(self._seals, old, events)
        state = None
        if isinstance(left, InvocationState):
            state = pruned.tombstone(left, pruned.ROOM - len(digests))
        elif left:
            state = pruned.checkpoint(left)
        elif not seals.has_digest(digests):
            digests = b""
        new = self._remains[old.stream] = PrunedStream(old.stream, position, state, digests)
        self._change += new.fingerprint - old.fingerprint

    def drop_invocation(
        self, found: History, left: InvocationState | None, position: int = 0
    ) -> None:
        self.replace(found.remains, found.records, left, position)
        self.invocations.append(found.start.id)

    def drop_agent_events(
        self, id: str, old: PrunedStream, state: AgentState | None, position: int = 0
    ) -> None:
        """Drop the events that led to `state`, or with None all of them."""
        self.replace(old, records(self._session, id), state, position)
        self._cuts[id] = state.version if state else 2**31 - 1

    def keep_name(self, name: str) -> None:
        """A tombstone has only an agent's id, and finds the name in that agent's checkpoint."""
        id = agent_id(name)
        if id not in self._cuts and id not in self._named:
            self._named.add(id)
            old = drive(history.remains_of(self._session, id))
            if not old.state:
                self.drop_agent_events(id, old, AgentState(name))

    def write(self, record: Callable[[str], e.LedgerEvent], agents: Sequence[str] = ()) -> None:
        """Append the `record` of this change in the fingerprints, make it, and restamp `agents`."""
        session = self._session
        ((version,),) = fetch(session, audit_queries.LAST_VERSION, stream=log.key_of(LEDGER))
        event = record(f"{self._change % FINGERPRINTS:064x}")
        # First, or SQLite could give the position of a deleted event to this one.
        drive(session.save(Changes(events=[log.event_row(LEDGER, version + 1, event)])))
        for keys in map(log.key_list, history.pages(self.invocations)):
            totals.keep(session, keys)
            for query in audit_queries.DROP_INVOCATIONS:
                fetch(session, query, keys=keys)
        for id, version in self._cuts.items():
            fetch(session, audit_queries.DROP_EVENTS, stream=log.key_of(id), version=version)
        kept = Inserter(
            session, "settlement_pruned", PrunedStream._fields, audit_queries.KEEP_REMAINS
        )
        for remains in self._remains.values():
            if remains.fingerprint:
                kept.add([remains])
            else:
                fetch(session, audit_queries.DROP_STREAM["pruned"], stream=remains.stream)
        kept.flush()
        for id in agents:
            fetch(session, audit_queries.RESTAMP, id=id, stamp=new_stamp())
