"""With a cipher, no body reaches the database as plain text."""

import io
import os
import stat
import sys
from hashlib import sha256
from pathlib import Path

import pytest

from settlement import CorruptLedger, Ledger, WrongKey, start_command
from tests.support import stored_log
from tests.support.helpers import is_postgres, sql
from tests.support.histories import KEY, OTHER_KEY, cipher, populate

TABLES = ("meta", "log", "bodies", "agents", "invocations", "settled", "pruned", "leases")


def dump(url):
    """Every stored value and, on SQLite, every byte of its files too."""
    cells = [
        x for table in TABLES for row in sql(url, f"SELECT * FROM settlement_{table}") for x in row
    ]
    data = b" ".join(x if isinstance(x, bytes) else str(x).encode() for x in cells)
    if is_postgres(url):
        return data
    return data + b"".join(file.read_bytes() for file in Path(url).parent.glob("ledger.db*"))


def store_secrets(ledger):
    chat = ledger.agent("chat")
    good, bad, stopped = chat.open_many(["good", "bad", "stopped"], input={"a": "SECRET input"})
    ledger.publish(good, "SECRET value")
    ledger.publish(good, b"SECRET evidence", outcome="failed", error="SECRET late error")
    with pytest.raises(KeyError), ledger.attempt(bad) as attempt:
        attempt.progress("SECRET note")
        raise KeyError("SECRET error")
    with pytest.raises(KeyboardInterrupt), ledger.attempt(stopped) as attempt:
        attempt.progress("SECRET last note")
        raise KeyboardInterrupt("SECRET shutdown")
    start_command(chat, "command", [sys.executable, "-c", "print('SECRET output')"])
    return chat.wait(mode="all").results


def test_no_plain_text_is_stored(open_ledger, url):
    ledger = open_ledger(cipher=cipher())
    good, bad, stopped, command = store_secrets(ledger)
    assert (good.value, stopped.progress) == ("SECRET value", "SECRET last note")
    assert "SECRET error" in bad.error.message
    assert command.value["output"] == "SECRET output\n"
    assert ledger.audit.evidence(good)[0].value == b"SECRET evidence"
    assert ledger.audit.verify().ok
    stored = dump(url)
    assert b"SECRET" not in stored
    assert sha256(b"tSECRET value").hexdigest()[:32].encode() not in stored


def test_without_a_cipher_the_same_search_finds_the_text(ledger, url):
    store_secrets(ledger)
    assert b"SECRET value" in dump(url)
    assert sha256(b"tSECRET value").hexdigest()[:32].encode() in dump(url)


def test_a_wrong_key_is_refused_on_opening(open_ledger):
    open_ledger(cipher=cipher())
    with pytest.raises(WrongKey, match="not the one that this ledger is encrypted with"):
        open_ledger(cipher=cipher(OTHER_KEY))


def test_a_ledger_with_plain_bodies_takes_no_cipher(open_ledger, made):
    with pytest.raises(WrongKey, match="not encrypted"):
        open_ledger(cipher=cipher())


def test_one_who_opened_it_before_it_was_encrypted_writes_no_plain_text(open_ledger, url):
    early = open_ledger()
    task = open_ledger(cipher=cipher()).agent("chat").open("k")
    with pytest.raises(WrongKey, match="open it with its cipher"):
        early.publish(task.id, "SECRET")
    assert b"SECRET" not in dump(url)


def test_without_the_key_all_but_the_bodies_can_be_audited(open_ledger):
    made = populate(open_ledger(cipher=cipher()))
    locked = open_ledger()
    report = locked.audit.verify()
    assert report.ok and not report.digests_checked
    assert locked.audit.trail(made.delivered)[-1].message_id == "m2"
    assert locked.audit.export(io.BytesIO()).events == locked.admin.rebuild().events
    for needs_key in (
        locked.agent("chat").inbox,
        lambda: locked.publish(made.pending, "in the clear"),
        lambda: locked.audit.evidence(made.delivered),
    ):
        with pytest.raises(WrongKey, match="open it with its cipher"):
            needs_key()
    assert locked.admin.prune(0).pruned == 2


def test_an_altered_or_swapped_ciphertext_is_found(open_ledger, url):
    ledger = open_ledger(cipher=cipher())
    made = populate(ledger)

    def value_of(task):
        return f"WHERE slot = 'value' AND stream = {stored_log.literal(url, task.id)}"

    cut, swapped = value_of(made.queued), value_of(made.delivered)
    sql(
        url,
        f"UPDATE settlement_bodies SET data = (SELECT data FROM settlement_bodies {cut}) {swapped}",
    )
    sql(url, f"UPDATE settlement_bodies SET data = substr(data, 1, 100) {cut}")
    assert {x.stream for x in ledger.audit.verify().problems} == {made.queued.id, made.delivered.id}
    with pytest.raises(CorruptLedger, match="cannot be decrypted"):
        ledger.agent("chat").inbox()


def test_a_new_sqlite_ledger_is_for_its_owner_alone(tmp_path):
    mask = os.umask(0)
    try:
        with Ledger(tmp_path / "new.db") as ledger:
            ledger.agent("chat").open("k")
            modes = {file.name: stat.S_IMODE(file.stat().st_mode) for file in tmp_path.iterdir()}
    finally:
        os.umask(mask)
    assert modes == {"new.db": 0o600, "new.db-wal": 0o600, "new.db-shm": 0o600}


def test_the_command_takes_its_key_from_the_environment(cli, url):
    key = {"SETTLEMENT_CIPHER_KEY": KEY}
    assert cli("migrate", "--json", **key).json["encrypted"] is True
    id = cli("open", "chat", "k", **key).out.strip()
    assert "SETTLEMENT_CIPHER_KEY" in cli("publish", id, "SECRET", code=5).err
    cli("publish", id, "SECRET", **key)
    assert cli("show", id, "--value", **key).out == "SECRET"
    assert b"SECRET" not in dump(url)
    assert "Persisted" in cli("trail", id).out
    assert "were not checked" in cli("verify").err
    assert cli("verify", **key).err == ""
    assert "WrongKey" in cli("show", id, code=5, SETTLEMENT_CIPHER_KEY=OTHER_KEY).err
    for malformed in ("hunter2", "aGk=", "", "ключ"):
        ran = cli("show", id, code=2, SETTLEMENT_CIPHER_KEY=malformed)
        assert "16, 24 or 32 bytes" in ran.err and "hunter2" not in ran.err


def test_a_reader_with_a_key_does_not_encrypt_an_empty_ledger(cli):
    cli("migrate")
    for reader in ("stats", "verify", "doctor", "tasks", "export"):
        cli(reader, SETTLEMENT_CIPHER_KEY=KEY)
    assert cli("migrate", "--json").json["encrypted"] is False
