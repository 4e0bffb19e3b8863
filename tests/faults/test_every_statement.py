"""Interrupts each write at its first statement, then at its second, and so on to its end.

The faults come from outside: SQLite's trace callback, and a proxy in front of PostgreSQL.
"""

import inspect
import io
import itertools
from contextlib import suppress
from functools import partial
from unittest import mock

import psycopg
import pytest

from settlement import Agent, Attempt, Ledger, Transcript as LedgerTranscript, Turn, Unavailable
from settlement.ledger.api.sync.operator import Admin, Audit
from tests.faults.crashes import await_burial, await_quiet, kill_at, matters
from tests.faults.scene import Scene
from tests.faults.writes import READS, WRITES
from tests.support.forks import was_killed
from tests.support.helpers import Transcript, is_postgres, sql
from tests.support.postgres import through

HANDLES = {
    handle.__name__: handle
    for handle in (Ledger, Agent, Turn, Attempt, LedgerTranscript, Admin, Audit)
}

REPEATABLE = {
    *("DuplicateSuppressed", "TurnStarted", "TurnEnded", "CallServed", "CallTaken", "Woken"),
    *("AttemptStarted", "AttemptAbandoned", "ProgressNoted", "Parked", "Awaited", "WorkItemClosed"),
}
"""Events that a second try rightly records again."""


def methods_of(handle):
    found = vars(HANDLES[handle]).items()
    return {name: method for name, method in found if callable(method) and name[0] != "_"}


# The first two are killed below, and the others in tests/operations/test_killed.py.
MAINTENANCE = {"Admin.import_", "Admin.rebuild", "Admin.forget", "Admin.rekey", "Audit.seal"}
MAINTENANCE |= {"Admin.retry", "Admin.cancel"}  # In tests/operations/test_mending.py.


def test_every_public_method_is_a_known_read_or_has_a_write_to_interrupt():
    public = {f"{handle}.{name}" for handle in HANDLES for name in methods_of(handle)}
    reads = {f"{handle}.{name}" for handle, names in READS.items() for name in names}
    covered = {method for write in WRITES.values() for method in write.methods}
    assert public - reads == covered | MAINTENANCE
    for handle, names in READS.items():
        for name in names:
            assert "conn" not in inspect.signature(methods_of(handle)[name]).parameters


class Rehearsal:
    """What a write does when nothing goes wrong."""

    def __init__(self, write, ledger, url, advance):
        self.write, self._ingredients = write, (ledger, Transcript(url), advance)
        scene = self.new_scene()
        self.stages, before = [scene.facts()], scene.events()
        spies = [
            mock.patch.object(HANDLES[handle], name, autospec=True, side_effect=real)
            for handle, name in (method.split(".") for method in write.methods)
            for real in [methods_of(handle)[name]]
        ]
        try:
            calls = [spy.start() for spy in spies]
            self.stages += [scene.facts() for _ in write.steps(scene)]
        finally:
            for spy in spies:
                spy.stop()
        self.stages.append(scene.facts())
        self.events = scene.events()
        assert all(call.called for call in calls), "the case does not call what it covers"
        assert (self.stages[0], before) != (self.stages[-1], self.events), "it changes nothing"

    def new_scene(self):
        scene = Scene(*self._ingredients)
        self.write.prepare(scene)
        return scene

    def left_no_trace(self, scene):
        facts_would_tell = self.stages[0] != self.stages[-1] and not self.write.takes_a_lease
        return facts_would_tell and scene.facts() == self.stages[0]

    def retry(self, scene):
        assert scene.facts() in self.stages, "half of a commit is there"
        if self.write.takes_a_lease:
            scene.outlast_leases()
        self.write.run(scene)
        assert scene.facts() == self.stages[-1]
        events = scene.events()
        assert {*(events - self.events), *(self.events - events)} <= REPEATABLE


def crash(write, scene, number):
    scene.url, tick = kill_at(number, scene.url, lambda: scene.exposed)
    scene.ledger = Ledger(scene.url)
    with scene.exposure():
        write.run(scene)
        tick()  # After the last commit, before the application has noted it.


@pytest.mark.parametrize("name", WRITES)
def test_a_write_killed_at_any_statement_is_whole_or_absent_and_safe_to_repeat(name, url, advance):
    with Ledger(url) as ledger:
        rehearsal = Rehearsal(WRITES[name], ledger, url, advance)
        scene = rehearsal.new_scene()
        for number in itertools.count():
            if not was_killed(partial(crash, rehearsal.write, scene, number)):
                break
            await_burial(url)
            if not rehearsal.left_no_trace(scene):  # Otherwise the next child is the retry.
                rehearsal.retry(scene)
                scene = rehearsal.new_scene()
        assert scene.facts() == rehearsal.stages[-1]
        rehearsal.retry(scene)
        assert number >= 3  # Before a lone statement, before its answer, and after it.
        assert ledger.audit.verify().problems == []


@pytest.mark.parametrize("name", WRITES)
def test_a_write_cut_off_at_any_statement_happens_once(name, postgres_url, proxy, advance):
    """The ledger finds out by itself whether its commit went through; a host has to retry."""
    write, url, seen = WRITES[name], postgres_url, []
    hosts_errors = (Unavailable, psycopg.OperationalError) if "Agent.admit" in write.methods else ()
    with Ledger(url) as ledger, Ledger(through(proxy.port, url)) as cut_off:
        rehearsal = Rehearsal(write, ledger, url, advance)
        for number in itertools.count():
            scene = rehearsal.new_scene()
            seen.clear()

            def breaks(point, scene=scene, number=number):
                counts = scene.exposed and matters(point)
                return counts and (seen.append(point) or len(seen) == number + 1)

            proxy.breaks = breaks
            scene.ledger, scene.url = cut_off, through(proxy.port, url)
            with suppress(*hosts_errors), scene.exposure():
                write.run(scene)
            scene.ledger, scene.url = ledger, url
            if hosts_errors:
                await_quiet(url)
                rehearsal.retry(scene)
            else:
                assert (scene.facts(), scene.events()) == (rehearsal.stages[-1], rehearsal.events)
            if len(seen) <= number:
                break
        assert number > 2
        assert ledger.audit.verify().problems == []


def fresh_places(url):
    """For each statement's number, the URL and schema of a ledger that does not exist yet."""
    for number in itertools.count():
        yield number, *((url, f"try_{number}") if is_postgres(url) else (f"{url}{number}", None))


def test_a_ledger_whose_creator_is_killed_at_any_statement_can_be_opened(url):
    def create(number, place, schema):
        Ledger(kill_at(number, place, lambda: True)[0], schema=schema)

    for number, place, schema in fresh_places(url):
        if not was_killed(partial(create, number, place, schema)):
            break
        with Ledger(place, schema=schema) as ledger:
            assert ledger.publish(ledger.agent("chat").open("key"), "value").status == "accepted"
    assert number > 15


def doomed_ledger(number, url, **options):
    """A ledger that kills its process at that statement, counted from when it is open."""
    ledger = None
    ledger = Ledger(kill_at(number, url, lambda: ledger is not None)[0], **options)
    return ledger


def test_an_import_killed_at_any_statement_is_whole_or_absent_and_safe_to_repeat(url, tmp_path):
    with Ledger(tmp_path / "source") as source:
        source.publish(source.agent("chat").open("key"), "value")
        source.audit.export(export := io.BytesIO())
        results = source.agent("chat").inbox()

    def load(number, place, schema):
        doomed_ledger(number, place, schema=schema).admin.import_(io.BytesIO(export.getvalue()))

    for number, place, schema in fresh_places(url):
        if not was_killed(partial(load, number, place, schema)):
            break
        await_burial(place)
        with Ledger(place, schema=schema) as ledger:
            assert ledger.agent("chat").inbox() in ([], results)
            assert ledger.audit.verify().problems == []
            ledger.admin.import_(io.BytesIO(export.getvalue()))
            assert ledger.agent("chat").inbox() == results
    assert number > 5


def test_a_rebuild_killed_at_any_statement_can_be_run_again(url):
    def rebuild(number):
        doomed_ledger(number, url).admin.rebuild()

    with Ledger(url) as ledger:
        ledger.publish(ledger.agent("chat").open("key"), "value")
        results = ledger.agent("chat").inbox()
        for number in itertools.count():
            sql(url, "DELETE FROM settlement_invocations")
            if not was_killed(partial(rebuild, number)):
                break
            ledger.admin.rebuild()
            assert ledger.agent("chat").inbox() == results
        assert number > 5
        assert ledger.audit.verify().problems == []
