"""What one open ledger has only one of, whichever handles and threads use it."""

import os
from collections.abc import Callable

lazy from eventsourcing.persistence import Cipher

from settlement.concurrency.runtime import drive
from settlement.domain.errors import MissingExtra, NotALedger, UnsupportedFormat, WrongKey
from settlement.ledger import arguments
from settlement.ledger.engine.leases import LeaseRenewer
from settlement.ledger.engine.state_cache import StateCache
from settlement.store import queries, schema
from settlement.store.adapter_tables import AdapterTables
from settlement.store.body_codec import BodyCodec, new_secret
from settlement.store.borrowed import Borrower
from settlement.store.clock import Clock
from settlement.store.location import Location, locate
from settlement.store.scan import Progress
from settlement.store.session import Backend, Session, ledger_closed
from settlement.store.sqlite.database import SQLite
from settlement.store.watcher import Watcher
lazy from settlement.ledger.admin.adoption import adopt_all
lazy from settlement.ledger.admin.migration import convert
lazy from settlement.ledger.engine.engine import SyncEngine


def _backend(location: Location) -> Backend:
    if not location.is_postgres:
        return SQLite(location.address)
    try:
        from settlement.store.postgres.database import Postgres
    except ImportError as error:
        raise MissingExtra(
            f"PostgreSQL needs psycopg ({error}); install settlement with its `postgres` extra"
        ) from None
    return Postgres(location.address, location.schema)


class Resources:
    """The backend, clock, codec, cache and background threads of one open ledger."""

    def __init__(
        self,
        url: str | os.PathLike[str],
        *,
        lease: arguments.Duration,
        schema: str | None,
        create: bool,
        cipher: Cipher | None,
    ) -> None:
        seconds = arguments.seconds(lease, "lease", positive=True)
        self.location = locate(url, schema)
        self.backend = _backend(self.location)
        self.clock = Clock(remote=self.location.is_postgres)
        self.codec = BodyCodec(cipher)
        self.cache = StateCache()
        self.borrower = Borrower(self.backend)
        self.watcher = Watcher(self.backend)
        self.renewer = LeaseRenewer(self.backend, self.watcher, self.clock, seconds)
        self.opened = self.closed = False
        self.on_close: dict[object, Callable[[], None]] = {}
        """What closing also does, each under a key that keeps it from being added twice."""
        self.adapter_tables: list[str] = []
        """Tables of format 1's adapters that may still hold conversations."""
        self._create = create

    def open(self, progress: Progress | None = None) -> None:
        """Reach the database, and create or migrate the ledger if that is allowed."""
        where = repr(self.location)
        self.backend.prepare(create=self._create)
        meta = drive(self.backend.read(schema.read_meta))
        found = schema.stored_format(meta, where)
        if found < schema.FORMAT and not self._create:
            if found:
                raise UnsupportedFormat(f"{where} has format {found}; run `settlement migrate`")
            raise NotALedger(f"{where} holds no ledger; check it, or run `settlement migrate`")
        if "secret" in meta:  # A wrong key must change nothing.
            self.codec.unlock(meta)
        if found < schema.FORMAT or "converting" in meta:
            meta = drive(self.backend.write(lambda session: self._migrate(session, progress)))
        if "secret" not in meta and self.codec.cipher:
            meta = drive(self.backend.write(self._adopt_cipher))
        self.codec.unlock(meta)
        self.backend.ledger_id = meta["ledger"]
        drive(self.backend.read(self.clock.now))
        is_postgres = self.location.is_postgres
        self.adapter_tables = drive(
            self.backend.read(lambda s: AdapterTables(s, is_postgres=is_postgres).present())
        )
        self.opened = True
        if self.adapter_tables and "adopted" not in meta and not self.codec.locked:
            drive(adopt_all(SyncEngine(self), may_drop=self._create))

    async def _migrate(self, session: Session, progress: Progress | None) -> dict[str, str]:
        """One transaction, so that a crash leaves the ledger as it was."""
        meta = await schema.migrate(session, self.backend.dialect, repr(self.location))
        if "converting" in meta:
            convert(session, await self.clock.now(session), progress, may_drop=self._create)
        return meta

    async def _adopt_cipher(self, session: Session) -> dict[str, str]:
        if self.codec.cipher and await session.claim_if_empty():
            await session.fetch(
                queries.ADD_META, name="secret", value=new_secret(self.codec.cipher)
            )
        return await schema.read_meta(session)

    async def check_key(self, session: Session, secrets: set[str]) -> None:
        """Refuse bodies that were made before the ledger's key changed. Call this under a lock."""
        if secrets and secrets != {(await session.fetch(f"SELECT {session.secret_sql}"))[0][0]}:
            self.codec.unlock(await schema.read_meta(session))
            self.codec.check_unlocked()
            raise WrongKey("the ledger's key changed during this call; make it again")

    def check_open(self) -> None:
        if self.closed:
            raise ledger_closed()

    def close(self) -> None:
        self.closed = True
        while self.on_close:
            self.on_close.popitem()[1]()
        self.renewer.close()
        self.watcher.close()
        drive(self.backend.close())
