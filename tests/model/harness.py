"""Runs one call on a real ledger and on the reference, and compares all that can be seen."""

import pickle
from contextlib import closing, contextmanager, suppress
from typing import NamedTuple

from settlement import Ledger, SettlementError
from tests.model.reference import LEASE, Actor, Refused, World
from tests.support.helpers import Transcript, connect, is_postgres, sql

AGENTS = ("p", "q", "x")


class Rollback(Exception):
    pass


class Way(NamedTuple):
    """How a write reaches the database."""

    connection: str = "own"  # Or "block" for ledger.transaction(), or "borrowed".
    commits: bool = True
    times: int = 1


class Held(NamedTuple):
    """A turn or attempt whose `with` block has been entered and not yet left."""

    process: int
    block: object
    handle: object


class Harness:
    def __init__(self, url, clock):
        self.url, self.clock = url, clock
        self.world = World(AGENTS, clock.now)
        self.transcript = Transcript(url)
        # Reads refresh a ledger's cached guesses, so a third one does the checking.
        self.observer, *self.processes = [Ledger(url, lease=LEASE) for _ in range(3)]
        self.conn = connect(url)
        self.turns, self.attempts = {}, {}
        self.ids, self.names = {}, {}
        self.seen, self.calls = {}, {}
        self.outside = {}  # A transcript in a file: message id to the ids in it.

    def close(self):
        for process in range(len(self.processes)):
            self.kill(process)
        self.observer.close()
        self.conn.close()

    def kill(self, process):
        """Its turns and attempts stay held, as after a crash."""
        self.processes[process].close()
        for holders in (self.turns, self.attempts):
            for key in [key for key, held in holders.items() if held.process == process]:
                self.leave(holders, key)

    def restart(self, process):
        self.kill(process)
        self.processes[process] = Ledger(self.url, lease=LEASE)

    def hold(self, holders, key, process, block):
        holders[key] = Held(process, block, block.__enter__())
        return holders[key].handle

    def leave(self, holders, key, error=None):
        swallowed = holders.pop(key).block.__exit__(error and type(error), error, None)
        assert not swallowed

    def advance(self, seconds):
        self.clock.now = self.world.now = round(self.clock.now + seconds, 3)

    def living(self):
        return [name for name, agent in self.world.agents.items() if not agent.closed]

    def handle(self, actor, process):
        """The ledger that `actor` works through, and its handle there."""
        if held := self.turns.get(actor):
            return self.processes[held.process], held.handle
        return self.processes[process], self.processes[process].agent(actor.agent)

    def learn(self, name, id):
        """A request always gets the same id, and no other request gets it."""
        assert self.ids.setdefault(name, id) == id
        assert self.names.setdefault(id, name) == name

    def reference(self, name):
        return self.seen[name].result_id or self.ids[name]

    @contextmanager
    def _connection(self, ledger, way):
        if way.connection == "own":
            yield None
            return
        with suppress(Rollback):
            if way.connection == "block":
                with ledger.transaction() as conn:
                    yield conn
                    if not way.commits:
                        raise Rollback
                return
            with self._host_transaction(way.commits):
                yield self.conn

    @contextmanager
    def _host_transaction(self, commits):
        try:
            yield
            if commits:
                self.conn.commit()
        finally:
            self.conn.rollback()

    def both(self, expected, actual, ledger=None, way=Way()):  # noqa: B008
        """Compare the answers of `expected(world)` and `actual(conn)`. True if it took effect."""
        took_effect = False
        for _ in range(way.times):
            trial = pickle.loads(pickle.dumps(self.world))
            wanted, refusals = None, set()
            try:
                wanted = expected(trial)
            except Refused as refused:
                (refusals,) = refused.args
            try:
                with self._connection(ledger, way) as conn:
                    got = actual(conn)
            except SettlementError as error:
                if type(error).__name__ not in refusals:
                    raise
                continue
            assert not refusals, f"it answered {got!r} instead of raising {refusals}"
            assert got == wanted
            if way.commits:
                self.world, took_effect = trial, True
        return took_effect

    def sweep(self, process, *, lapse=False):
        self.processes[process].admin.sweep()
        cancelled = {
            self.names[task.id]
            for agent in AGENTS
            for task in self.observer.agent(agent).tasks()
            if task.outcome == "cancelled"
        }
        self.world.sweep(cancelled, lapse=lapse)

    def drop_views(self):
        sql(self.url, "DELETE FROM settlement_invocations")
        sql(self.url, "DELETE FROM settlement_agents")

    # Checks.

    def check(self):
        self.world.break_circles()
        for name in AGENTS:
            agent = self.observer.agent(name)
            self._check_tasks(agent)
            self._check_status(agent)
            self.check_results(agent.inbox(), self.world.inbox(Actor(name)))
            calls = {self.names[call.id]: call for call in agent.calls()}
            assert {key: (call.input, call.message_id) for key, call in calls.items()} == {
                call.name: (call.input, call.request_message)
                for call in self.world.calls_to(name)
                if call.running
            }
            self.calls |= calls
        self._check_transcripts()

    def _check_tasks(self, agent):
        found, wanted = agent.tasks(), self.world.owned(agent.name)
        assert [task.id for task in found] == [self.ids[task.name] for task in wanted]
        same = (
            "state",
            "outcome",
            "route",
            "disposition",
            "run",
            "work_item",
            "attempts",
            "erased",
        )
        for real, task in zip(found, wanted, strict=True):
            self.seen[task.name] = real
            assert {fact: getattr(real, fact) for fact in same} == {
                fact: getattr(task, fact) for fact in same
            }
            assert real.message_id == task.message
            assert (real.task_id, real.parent) == (self.ids[task.first], self.ids.get(task.parent))
            bodies = (None, None) if task.erased else (task.input, task.progress)
            assert (real.input, real.progress) == bodies

    def _check_status(self, handle):
        world, name, status = self.world, handle.name, handle.status()
        agent = world.agents[name]
        wanted = {
            "generation": agent.generation,
            "due": world.due(name),
            "parked": bool(agent.park),
            "paused": agent.paused,
            "closed": agent.closed,
            "strikes": agent.strikes,
            "stalled": agent.strikes >= 5,
            "running": len(world.owned(name, "pending", "produced")),
            "queued": len(world.owned(name, "queued")),
            "calls": sum(call.new_call for call in world.calls_to(name)),
        }
        assert {fact: getattr(status, fact) for fact in wanted} == wanted
        assert bool(status.turn) == bool(agent.turn)

    def check_results(self, results, names):
        """They are those of `names`, oldest first, each with what its own producer gave."""
        tasks = [self.world.tasks[self.names[result.invocation_id]] for result in results]
        assert sorted(task.name for task in tasks) == sorted(names)
        assert [(r.outcome, r.value) for r in results] == [(t.outcome, t.value) for t in tasks]
        assert [task.ended_at for task in tasks] == sorted(task.ended_at for task in tasks)

    def write_message(self, conn, message_id, ids):
        marks = "%s, %s" if is_postgres(self.url) else "?, ?"
        for id in ids:
            conn.execute(f"INSERT INTO messages VALUES ({marks})", (message_id, id))

    def _check_transcripts(self):
        """The promise itself, from the ledger's answers and the transcripts alone."""
        with self._host_transaction(commits=False):
            rows = self.conn.execute("SELECT id, result_id FROM messages").fetchall()
        rows += [(message, id) for message, ids in self.outside.items() for id in ids]
        places = {id: message for message, id in rows}
        assert len(places) == len(rows), "something is in a transcript twice"
        for task in self.seen.values():
            if task.disposition == "delivered":
                assert places.get(task.result_id) == task.message_id
            elif task.state == "admitted":
                assert places.get(task.result_id) in (None, task.message_id)
            else:
                assert task.result_id not in places

    def check_log(self):
        assert self.observer.audit.verify().problems == []
        for name, task in self.world.tasks.items():
            late = self.observer.audit.evidence(self.ids[name])
            # Whether a parent's ending reaches an overdue child before the sweep does is open.
            unsure = {("cancelled", None)} if task.parent and task.outcome == "timed_out" else set()
            assert {(r.outcome, r.value) for r in late} - unsure == task.evidence - unsure
            if task.disposition and not task.erased:
                result = self.observer.agent(task.agent).result(self.seen[name])
                self.check_results([result], [name])


def empty(url):
    """Remove the last example's ledger and transcript."""
    with closing(connect(url)) as conn:
        if is_postgres(url):
            conn.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
        else:
            for (table,) in conn.execute(
                "SELECT name FROM sqlite_master WHERE type = 'table'"
            ).fetchall():
                conn.execute(f"DROP TABLE {table}")
        conn.commit()
