"""`settlement demo`, with its real processes."""

from importlib.metadata import version

from tests.support.cli import as_process
from tests.support.helpers import is_postgres, sql

DOUBLE_EACH_ROW = {
    False: """CREATE TRIGGER doubling AFTER INSERT ON settlement_demo_messages BEGIN
        INSERT INTO settlement_demo_messages VALUES (new.agent, new.id, new.file, new.digest);
        END""",
    True: """CREATE FUNCTION doubling() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        INSERT INTO settlement_demo_messages SELECT new.*; RETURN new; END $$;
        CREATE TRIGGER doubling AFTER INSERT ON settlement_demo_messages
        FOR EACH ROW WHEN (pg_trigger_depth() = 0) EXECUTE FUNCTION doubling()""",
}


def test_the_demo_can_be_repeated_and_fails_only_when_the_transcript_is_wrong(url):
    for runs in (1, 2):
        ran = as_process("demo", "--db", url)
        assert (ran.code, ran.err) == (0, "")
        assert "SIGKILL; the transcript holds 0 results" in ran.out
        assert "alpha.bin: duplicate" in ran.out
        assert "command=admit" in ran.out
        assert len(sql(url, "SELECT * FROM settlement_demo_messages")) == 3 * runs

    sql(url, DOUBLE_EACH_ROW[is_postgres(url)])
    ran = as_process("demo", "--db", url)
    assert ran.code == 1
    assert "WRONG" in ran.err
    assert "exactly once" not in ran.out


def test_the_demo_needs_no_database_and_no_extras_and_leaves_nothing(tmp_path, monkeypatch):
    blocked, scratch = tmp_path / "blocked", tmp_path / "scratch"
    blocked.mkdir()
    scratch.mkdir()
    for extra in ("psycopg", "psycopg_pool", "cryptography", "sqlalchemy", "opentelemetry"):
        (blocked / f"{extra}.py").write_text("raise ModuleNotFoundError('not installed')")
    monkeypatch.chdir(scratch)

    ran = as_process(
        "demo", PYTHONPATH=str(blocked), TMPDIR=str(scratch), SETTLEMENT_DB="in-use.db"
    )
    assert (ran.code, ran.err) == (0, "")
    assert "Each result is in the transcript exactly once." in ran.out
    assert list(scratch.iterdir()) == []

    ran = as_process("demo", "--db", "postgresql://127.0.0.1/none", PYTHONPATH=str(blocked))
    assert ran.code == 2
    assert "`postgres` extra" in ran.err


def test_the_command_tells_its_version():
    assert as_process("--version").out == f"settlement {version('settlement')}\n"
