"""What a command is trusted with reaches it, and is left nowhere else."""

import psycopg
from eventsourcing.cryptography import AESCipher
from eventsourcing.utils import Environment

from settlement import Ledger
from tests.support.commands import UNTIL_GO, printed_processes, result_of, start
from tests.support.helpers import eventually, is_postgres, sql


def stored(url):
    listing = "SELECT name FROM sqlite_master WHERE type = 'table'"
    if is_postgres(url):
        listing = "SELECT tablename FROM pg_tables WHERE tablename LIKE 'settlement%'"
    return repr([sql(url, f"SELECT * FROM {table}") for (table,) in sql(url, listing)])


def test_the_environment_and_the_password_are_neither_stored_nor_shown(url, tmp_path):
    secrets, address = ["env-secret"], url
    if is_postgres(url):
        secrets.append(psycopg.conninfo.conninfo_to_dict(url).get("password", "db-secret"))
        address = psycopg.conninfo.make_conninfo(url, password=secrets[-1])
    script = f'echo $PPID $$; printf "$TOKEN$HOME" > seen; {UNTIL_GO}'
    with Ledger(address) as ledger:
        chat = ledger.agent("chat")
        env = {"TOKEN": "env-secret", "PATH": "/usr/bin:/bin"}
        task = start(chat, "k", script, cwd=tmp_path, env=env)
        supervisor, command = printed_processes(chat, task)
        visible = repr([supervisor.cmdline(), supervisor.environ(), command.cmdline(), stored(url)])
        (tmp_path / "go").touch()
        assert result_of(chat, task).outcome == "succeeded"

    assert (tmp_path / "seen").read_text() == "env-secret"
    assert "$TOKEN" in stored(url)
    assert [secret for secret in secrets if secret in visible + stored(url)] == []


def test_the_supervisor_encrypts_with_the_ledgers_cipher(url, open_ledger, tmp_path):
    cipher = AESCipher(Environment(env={"CIPHER_KEY": AESCipher.create_key(32)}))
    chat = open_ledger(cipher=cipher).agent("chat")
    task = start(chat, "k", f"echo classified; {UNTIL_GO}", cwd=tmp_path)
    assert eventually(lambda: chat.output(task.id).data) == "classified\n"
    while_running = stored(url)
    (tmp_path / "go").touch()
    assert result_of(chat, task).value["output"] == "classified\n"
    assert "classified" not in while_running + stored(url)


def test_the_supervisor_finds_the_ledgers_schema(postgres_url):
    with Ledger(postgres_url, schema="agents") as ledger:
        chat = ledger.agent("chat")
        assert result_of(chat, start(chat, "k", ["true"])).outcome == "succeeded"
