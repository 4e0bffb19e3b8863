"""Makes the views agree with the log again, a few agents at a time, beside live writers."""

from collections.abc import Iterator
from dataclasses import dataclass

from projections import rows
from settlement.concurrency.runtime import drive
from settlement.domain.errors import CorruptLedger, NestedTransaction, RetryTransaction
from settlement.domain.states import AgentState, InvocationState
from settlement.ledger.audit.findings import Finding, Problem
from settlement.ledger.audit.log_check import FIRST, LAST, LogCheck, Shards
from settlement.ledger.engine.engine import Engine
from settlement.ledger.engine.leases import lease_row
from settlement.ledger.engine.state_cache import new_stamp
from settlement.store import audit_queries, log, queries, schema
from settlement.store.body_codec import BodyCodec
from settlement.store.scan import PAGE, Progress, fetch, scan
from settlement.store.session import Changes, Job, Session, json_list
from settlement.store.watcher import EVERYONE

STRIDE = 5000
"""About how many rows of the log's worth of agents are held still at a time."""


@dataclass(frozen=True, slots=True)
class RebuildReport:
    """How much was replayed, and how many views had to be written."""

    events: int
    invocations: int
    agents: int
    repaired: int


class Repair:
    """Writes the views that have drifted in some shards, within the session's transaction."""

    def __init__(self, session: Session, shards: Shards, now: float) -> None:
        self.repaired = 0
        self.damage: Problem | None = None
        """The first thing found that no view can mend."""
        self.unsure: set[Shards] = set()
        """Where an agent first appeared during the walk, so that its findings may be false."""
        self._session, self._shards, self._now = session, shards, now
        self._stamps: dict[str, int] = {}
        self._newcomers: set[str] = set()

    def run(self, codec: BodyCodec | None = None, progress: Progress | None = None) -> LogCheck:
        known = scan(self._session, audit_queries.AGENTS_PAGE, **self._shards.ids("agt_"))
        self._stamps = self._lock([row[0] for row in known])
        check, batch = LogCheck(self._session, self._shards, codec, progress), []
        for finding in check:
            batch.append(finding)
            if len(batch) >= PAGE:
                self._mend(batch)
                batch = []
        self._mend(batch)
        return check

    def _lock(self, agents: list[str]) -> dict[str, int]:
        drive(self._session.lock(agents))
        found = fetch(self._session, queries.STAMPS, ids=json_list(agents))
        return {id: stamp or 0 for id, stamp in found}

    def _mend(self, batch: list[Finding]) -> None:
        # An agent without a view had no row to lock. If it still has none, nobody has written.
        unheld = {x.owner for x in batch if x.owner} - self._stamps.keys() - self._newcomers
        for id, stamp in self._lock(list(unheld)).items():
            if stamp:
                self._newcomers.add(id)
            else:
                self._stamps[id] = 0
        changes, owners = Changes(topics={EVERYONE}), set()
        for problem, owner, state, drifted in batch:
            if owner in self._newcomers:
                self.unsure.add(Shards.of(problem.stream))
            elif owner and state:
                self._plan(changes, owner, state, drifted)
                owners.add(owner)
            else:
                self.damage = self.damage or problem
        if owners and not drive(self._session.save(changes)):
            raise RetryTransaction("an agent was written while its view was being rebuilt")
        # Whatever any process remembers of these agents' invocations is void now.
        for id in owners.difference(changes.expected):
            fetch(self._session, audit_queries.RESTAMP, id=id, stamp=new_stamp())

    def _plan(
        self, changes: Changes, owner: str, state: AgentState | InvocationState, drifted: bool
    ) -> None:
        self.repaired += 1
        if isinstance(state, InvocationState):
            if drifted:
                key = log.key_of(state.id)
                fetch(self._session, audit_queries.DROP_STREAM["settled"], stream=key)
            changes.show(state, was_live=drifted)
            if state.work.attempt:
                lease = lease_row(state.work.attempt, state.id, state.work.lease, self._now)
                changes.new_leases.append(lease)
            return
        if self._stamps[owner]:  # A save would leave a known agent's name as it is.
            fetch(self._session, audit_queries.DROP_AGENT, id=owner)
        changes.agents.append(rows.agent_row(state, new_stamp()))
        changes.expected[owner] = 0
        if state.turn:
            changes.new_leases.append(lease_row(state.turn.id, owner, state.turn.lease, self._now))


def called_shards(session: Session) -> set[Shards]:
    """Their counts rest on the views of calls, which may be mended after they are."""
    return {Shards.of(id) for (id,) in fetch(session, audit_queries.CALLED_AGENTS)}


def build_views(
    session: Session, now: float, codec: BodyCodec | None, progress: Progress | None
) -> Problem | None:
    """Make all the views of a log that was just loaded, or say what is wrong with it."""
    repair = Repair(session, Shards(), now)
    repair.run(codec, progress)
    if not repair.damage:
        for shards in called_shards(session):
            Repair(session, shards, now).run()
    return repair.damage


def commit[T](engine: Engine, job: Job[T]) -> T:
    """Run a job of maintenance as a command is run: waiting for one agent, it holds no other."""
    return drive(engine.persist(lambda left: engine.resources.backend.write(job, left)))


def check_alone(engine: Engine, what: str) -> None:
    if drive(engine.enclosing_block(None)):
        raise NestedTransaction(f"{what} commits by itself; call it outside ledger.transaction()")


def rebuild(engine: Engine, progress: Progress | None = None) -> RebuildReport:
    check_alone(engine, "rebuild")
    backend = engine.resources.backend
    events = invocations = agents = repaired = 0
    damage: Problem | None = None

    async def restore_tables(session: Session) -> set[Shards]:
        await session.begin_ddl()
        for statement in await schema.missing_views(session, backend.dialect):
            await session.execute(statement)
        return called_shards(session)

    def mend(shards: Shards) -> LogCheck:
        nonlocal repaired, damage

        async def job(session: Session) -> tuple[Repair, LogCheck]:
            repair = Repair(session, shards, await engine.clock.now(session))
            return repair, repair.run()

        with backend.snapshot() as session:
            check = LogCheck(session, shards)
            if not any(check):  # The usual case, which locks nothing.
                return check
        repair, check = drive(engine.persist(lambda _: backend.write(job)))
        repaired, damage = repaired + repair.repaired, damage or repair.damage
        for unsure in repair.unsure:
            mend(unsure)
        return check

    called = drive(engine.persist(lambda _: backend.write(restore_tables)))
    for check in map(mend, _strides(engine)):
        events, invocations = events + check.events, invocations + check.invocations
        agents += check.agents
        if progress:
            progress(events)
    if repaired:
        with backend.snapshot() as session:
            called |= called_shards(session)
        for shards in sorted(called):
            mend(shards)
    if damage:
        raise CorruptLedger(
            f"the log is damaged ({damage}); the views of its sound streams were rebuilt, and "
            "audit.verify() lists the others"
        )
    return RebuildReport(events, invocations, agents, repaired)


def _strides(engine: Engine) -> Iterator[Shards]:
    first = FIRST
    while first != LAST:
        with engine.resources.backend.snapshot() as session:
            start = Shards(first).keys["key"]
            ends = fetch(session, audit_queries.STREAM_AFTER, key=start, skip=STRIDE)
        last = ends[0][0][:3].hex() + LAST if ends else LAST
        yield Shards(first, last)
        first = last
