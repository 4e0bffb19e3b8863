"""Commits one write to a transcript, with the results that it admits.

Any write can be made step by step under its agent's lock. On PostgreSQL, where each step is a
round trip, a write first tries a single statement that it shares with other agents' writes.
"""

import time
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import islice

from settlement.domain.agent import check_fence
from settlement.domain.errors import AlreadySettled, SettlementError, Unavailable, UnstorableValue
from settlement.ledger.engine.batcher import MAX_BATCH
from settlement.ledger.engine.engine import Engine
from settlement.ledger.engine.unit_of_work import UnitOfWork
from settlement.ledger.operations.admission import Admission, note_refusal
from settlement.ledger.operations.caller import Caller
from settlement.ledger.operations.expiry import timeout_until
from settlement.ledger.operations.reading import agent_state
from settlement.store import transcripts
from settlement.store.group_commit import Member
from settlement.store.session import MAX_WAIT, Session
from settlement.store.transcripts import Place, TranscriptWrite, try_writes


class Writing:
    """One write, from its first try to its answer."""

    def __init__(
        self,
        caller: Caller,
        entries: Mapping[Place, object],
        expected: Mapping[Place, object],
        admissions: Sequence[Admission],
    ) -> None:
        self._caller, self._engine = caller, caller.engine
        self._expected, self._admissions = expected, admissions
        bodies = {place: self._engine.codec.seal(value) for place, value in entries.items()}
        self._sealed = {place: body.data for place, body in bodies.items()}
        self._secrets = {body.secret for body in bodies.values() if body.data}
        self._was_sent = False
        """Whether a try may have committed, though its connection broke before the answer."""
        self._message_id = ""
        """The message whose results were last to be admitted."""

    async def run(self, conn: object) -> bool:
        engine, give_up = self._engine, time.monotonic() + MAX_WAIT
        command = self._under_lock
        if engine.resources.location.is_postgres and (write := await self._as_bytes(conn)):
            if conn is None and not await engine.enclosing_block(None):
                if await self._share(write):
                    return True
            elif not self._admissions:
                command = partial(self._at_once, write)
        try:
            return await engine.write(command, conn, timeout=timeout_until(give_up))
        except AlreadySettled as refusal:
            await note_refusal(self._caller, refusal, self._message_id, conn)
            raise

    async def _as_bytes(self, conn: object) -> TranscriptWrite | None:
        """The write for one statement, unless it is large or the bytes to expect are not known."""
        codec, expected = self._engine.codec, {}
        for place, value in self._expected.items():
            if value is None or not codec.cipher:
                try:
                    expected[place] = codec.seal(value).data
                except UnstorableValue:
                    return None
            elif conn is None:  # A value is never encrypted to the same bytes twice.
                expected[place] = await self._engine.read(partial(self._stored, place))
                if not self._holds(place, expected[place]):
                    return None
            else:
                return None
        size = sum(map(len, [*self._sealed.values(), *expected.values()]))
        if size > transcripts.MAX_SHARED_BYTES or len(self._secrets) > 1:
            return None
        caller, secret = self._caller, min(self._secrets, default=None)
        return TranscriptWrite(caller.id, caller.turn, self._sealed, expected, secret)

    async def _share(self, write: TranscriptWrite) -> bool:
        """Try the write in a group. False if it is yet to be made, or refused, by itself."""
        engine = self._engine
        engine.resources.check_open()
        try:
            if not self._admissions:
                return bool(await engine.group_for(_commit_plain).submit(write, MAX_WAIT))
            # Accepting a call writes to its caller, so it goes in step with that one's answers.
            lane = self._admissions[0].ids[0]
            await engine.write(partial(self._admit_and_put, write), lane=lane)
        except SettlementError as error:  # If it concerns this write, the next try meets it too.
            self._was_sent = isinstance(error, Unavailable)
            return False
        return True

    async def _admit_and_put(self, write: TranscriptWrite, unit: UnitOfWork) -> None:
        await unit.session.begin()
        await self._admit(unit)
        if not isinstance(unit.once_saved, _AllOrNone):
            unit.once_saved = _AllOrNone(unit)
        unit.once_saved.add(write)

    async def _admit(self, unit: UnitOfWork) -> None:
        for command, ids in self._admissions:
            self._message_id = command.message_id
            await unit.load(ids)
            await unit.handle(command)

    async def _at_once(self, write: TranscriptWrite, unit: UnitOfWork) -> bool:
        is_made = unit.session.borrowed and await try_writes(unit.session, [write], unit.now)
        return bool(is_made) or await self._under_lock(unit)

    async def _under_lock(self, unit: UnitOfWork) -> bool:
        session, sealed = unit.session, self._sealed
        await lock(self._caller, session)
        await self._engine.resources.check_key(session, self._secrets)
        for place in self._expected:
            if not self._holds(place, await self._stored(place, session)):
                return self._was_sent and all(
                    [await self._stored(at, session) == sealed[at] for at in sealed]
                )
        await self._admit(unit)
        unit.once_saved = partial(self._put, unit)
        return True

    async def _put(self, unit: UnitOfWork) -> None:
        self._was_sent = True
        agent = self._caller.id
        for (name, key), data in self._sealed.items():
            query = transcripts.PUT if data else transcripts.DELETE
            await unit.session.fetch(
                query, agent=agent, name=name, key=key, now=unit.now, data=data
            )

    async def _stored(self, place: Place, session: Session) -> bytes:
        name, key = place
        found = await session.fetch(transcripts.ONE, agent=self._caller.id, name=name, key=key)
        return bytes(found[0][2]) if found else b""

    def _holds(self, place: Place, data: bytes) -> bool:
        return bool((self._engine.codec.open(data) if data else None) == self._expected[place])


async def lock(caller: Caller, session: Session) -> None:
    """Hold the agent until the commit, and refuse a turn that no longer has it."""
    await session.lock([caller.id])
    turn = caller.turn
    if turn and not await session.fetch(transcripts.TURN_IS_LIVE, turn=turn, agent=caller.id):
        check_fence(await agent_state(session, caller.name), turn)


class _PassedOver(SettlementError):
    """One of a transaction's writes is to go step by step, so it is rolled back."""


class _AllOrNone:
    """The writes that follow the save of their admissions, as one statement."""

    def __init__(self, unit: UnitOfWork) -> None:
        self._session, self._now = unit.session, unit.now
        self._writes: dict[str, TranscriptWrite] = {}

    def add(self, write: TranscriptWrite) -> None:
        if self._writes.setdefault(write.agent, write) is not write:
            raise _PassedOver

    async def __call__(self) -> None:
        made = await try_writes(self._session, self._writes.values(), self._now)
        if len(made) < len(self._writes):
            raise _PassedOver


async def _commit_plain(engine: Engine, members: Iterable[Member], timeout: float) -> None:
    """Make those of the writes that can be made at once, in one statement."""
    group: dict[str, Member] = {}
    for member in islice(members, MAX_BATCH):  # An agent's further writes go by themselves.
        group.setdefault(member.work.agent, member)

    async def job(session: Session) -> set[str]:
        writes = [member.work for member in group.values()]
        return await try_writes(session, writes, await engine.clock.now(session))

    for agent in await engine.database.write(job, max(timeout, 0.5), impatient=True):
        group[agent].answer = True
