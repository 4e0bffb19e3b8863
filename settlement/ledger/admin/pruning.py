"""Prunes old history: settled invocations down to tombstones, and agents' turns to a checkpoint."""

import math
from collections.abc import Iterable, Sequence
from itertools import chain

from projections import rows
from settlement.concurrency.runtime import drive
from settlement.domain import events as e
from settlement.domain.identity import LEDGER, agent_id
from settlement.domain.states import AgentState, InvocationState
from settlement.domain.vocabulary import Body
from settlement.ledger.admin import erasure
from settlement.ledger.admin.erasure import PruneReport
from settlement.ledger.admin.rebuild import check_alone, commit
from settlement.ledger.admin.removal import Removal
from settlement.ledger.arguments import Duration
from settlement.ledger.engine.engine import Engine
from settlement.store import audit_queries, history, log, pruned, queries, scan
from settlement.store.body_codec import BodyCodec, slots_filled
from settlement.store.history import History
from settlement.store.scan import Progress
from settlement.store.session import Session

BATCH = 500
"""Streams in one transaction, for which their agents are held."""


def prune_history(engine: Engine, older_than: Duration, progress: Progress | None) -> PruneReport:
    check_alone(engine, "pruning history")
    cutoff = drive(erasure.cutoff_of(engine, older_than))
    bounds, at = log.under(), round(cutoff * 1e6)
    count = seen = 0

    async def next_batch(session: Session) -> tuple[list[bytes], dict[str, list[str]]]:
        """The next streams that have old events, and the agents to hold for each to prune."""
        found = await session.fetch(audit_queries.OLD_STREAMS, at=at, limit=BATCH, **bounds)
        ids = [log.id_of(key) for (key,) in found]
        holds = {id: [id] for id in ids if id.startswith("agt_") and id != LEDGER}
        for id, each in (await history.read(session, _invocations(ids))).items():
            if _is_over(task := each.state(), cutoff):
                holds[id] = list(map(agent_id, _named_by_id(task)))
        return [key for (key,) in found], holds

    while True:
        keys, holds = drive(engine.persist(lambda _: engine.resources.backend.read(next_batch)))
        if not keys:
            drive(erasure.scrub(engine))
            return PruneReport(count)
        before, count = count, count + _prune_batch(engine, holds, cutoff)
        if engine.resources.location.is_postgres and count.bit_length() > before.bit_length():
            # Every open looks into this table, by a plan that may date from when it was empty.
            drive(engine.resources.backend.write(lambda s: s.fetch("ANALYZE settlement_pruned")))
        bounds["key"], seen = keys[-1], seen + len(keys)
        if progress:
            progress(seen)


def _invocations(ids: Iterable[str]) -> list[str]:
    return [id for id in ids if id.startswith("inv_")]


def _named_by_id(task: InvocationState) -> list[str]:
    """The agents whose names an invocation's tombstone needs from their checkpoints."""
    return list(filter(None, (task.agent, pruned.callee_by_id(task))))


def _is_over(task: InvocationState, cutoff: float) -> bool:
    return not rows.is_live(task) and (task.delivery.settled_at or 0) <= cutoff


def _prune_batch(engine: Engine, holds: dict[str, list[str]], cutoff: float) -> int:
    agents = sorted(set(chain.from_iterable(holds.values())))

    async def job(session: Session) -> int:
        await session.lock([LEDGER, *agents])
        now = await engine.clock.now(session)
        return _prune(session, engine.codec, list(holds), agents, cutoff, now)

    return commit(engine, job) if agents else 0


def _prune(
    session: Session,
    codec: BodyCodec,
    ids: Sequence[str],
    agents: Sequence[str],
    cutoff: float,
    now: float,
) -> int:
    removal, count = Removal(session), 0
    for id in set(ids).intersection(agents):
        _prune_turns(session, removal, id, cutoff)
    for found in drive(history.read(session, _invocations(ids))).values():
        if found.records and _is_over(task := found.state(), cutoff):
            left = _with_keyed_digests(task, found, codec)
            removal.drop_invocation(found, left, _settled_by(found))
            for name in _named_by_id(task):
                removal.keep_name(name)
            count += not found.remains.state
    if removal:
        removal.write(
            lambda digest: e.HistoryPruned(at=now, before=cutoff, invocations=count, digest=digest),
            agents,
        )
    return count


def _with_keyed_digests(task: InvocationState, found: History, codec: BodyCodec) -> InvocationState:
    """Key the digests from before the ledger was encrypted, which only events had to keep."""
    early = (record for record in found.records if record.position <= codec.plain_until)
    unkeyed = {body for record in early for _, body in slots_filled(history.event_of(record))}

    def keyed(body: Body | None) -> Body | None:
        return codec.keyed(body) if body and body in unkeyed else body

    request, result = task.request, task.result
    return task._replace(
        request=request._replace(input=keyed(request.input)),
        result=result._replace(value=keyed(result.value), error=keyed(result.error)),
    )


def _settled_by(found: History) -> int:
    """The position from which an invocation was as its tombstone has it, but for repeats."""
    settling = (record.position for record in found.records if record.topic == "Settled")
    return next(settling, found.remains.position)


def _prune_turns(session: Session, removal: Removal, id: str, cutoff: float) -> None:
    """Drop an agent's old events, up to the end of a row between two turns."""
    old, key = drive(history.remains_of(session, id)), log.key_of(id)
    agent = pruned.agent_from(old) if old.state else AgentState("")
    # A parked agent's next turn reads what it waited for from the event that parked it.
    views = scan.fetch(session, queries.AGENT, agent=id)
    latest = next((rows.agent_from(snapshot) for stamp, snapshot in views if stamp), agent)
    needed, cut = latest.park.number if latest.park else math.inf, None
    for row in scan.log_rows(session, key, key + b"\0"):
        if row[3] > cutoff * 1e6 or row[1] >= needed:
            break
        for record in log.unpack(row):
            agent = history.step_agent(agent, record)[0]
        if not agent.turn:
            cut = agent, row[2]
    if cut:
        removal.drop_agent_events(id, old, *cut)
        if cut[0].version == latest.version and not latest.error:  # That of an old turn.
            scan.fetch(session, audit_queries.DROP_STREAM["bodies"], stream=key)
