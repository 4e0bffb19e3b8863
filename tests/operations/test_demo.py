"""`settlement demo`, with its real processes."""

import re
from importlib.metadata import version

from tests.support.cli import as_process
from tests.support.helpers import sql

EXTRAS = """psycopg psycopg_pool cryptography sqlalchemy opentelemetry hypothesis
    pydantic_ai agents openai langgraph langchain langchain_core"""

DOUBLE_EACH_MESSAGE = """CREATE FUNCTION doubling() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO settlement_transcripts (agent, name, key, written_at, data)
    VALUES (new.agent, new.name, new.key || '-again', new.written_at, new.data); RETURN new; END $$;
    CREATE TRIGGER doubling AFTER INSERT ON settlement_transcripts FOR EACH ROW
    WHEN (pg_trigger_depth() = 0 AND position('Compare three' IN encode(new.data, 'escape')) > 0)
    EXECUTE FUNCTION doubling()"""


def test_the_demo_fails_when_a_transcript_is_wrong(postgres_url):
    assert as_process("migrate", "--db", postgres_url).code == 0
    sql(postgres_url, DOUBLE_EACH_MESSAGE)
    ran = as_process("demo", "--db", postgres_url)
    assert ran.code == 1
    assert "WRONG" in ran.err
    assert "exactly once" not in ran.out


def test_the_demo_needs_no_database_and_no_extras_and_leaves_nothing(tmp_path, monkeypatch):
    blocked, scratch = tmp_path / "blocked", tmp_path / "scratch"
    blocked.mkdir()
    scratch.mkdir()
    for extra in EXTRAS.split():
        (blocked / f"{extra}.py").write_text("raise ModuleNotFoundError('not installed')")
    monkeypatch.chdir(scratch)

    ran = as_process(
        "demo", PYTHONPATH=str(blocked), TMPDIR=str(scratch), SETTLEMENT_DB="in-use.db"
    )
    assert (ran.code, ran.err) == (0, "")
    assert ran.out.count("SIGKILL") == 2
    assert "|  `- analyst: Rate Birch. -> Birch is rated 4.6." in ran.out
    assert int(re.search(r"of which (\d+) were repeated", ran.out)[1]) > 0
    assert "Each message and result is in its transcript exactly once." in ran.out
    assert list(scratch.iterdir()) == []

    ran = as_process("demo", "--db", "postgresql://127.0.0.1/none", PYTHONPATH=str(blocked))
    assert ran.code == 2
    assert "`postgres` extra" in ran.err


def test_the_command_tells_its_version():
    assert as_process("--version").out == f"settlement {version('settlement')}\n"
