"""The page of `trail --html`, as a real browser sees it."""

import os
import re
import shutil
import subprocess
from html import unescape

import pytest

from settlement import Ledger
from tests.support import histories
from tests.support.cli import in_process

MARKUP = '</title></pre><img src=x onerror="console.log(1)"><script>console.log(2)</script>$lanes'
QUIET = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync"""


def page_of(db, tmp_path, *words):
    file = tmp_path / "trail.html"
    assert in_process("trail", *words, "--db", db, "--html", file).code == 0
    return file


def test_the_page_has_a_lane_for_each_agent_and_needs_no_other_file(sqlite_url, tmp_path):
    with Ledger(sqlite_url) as ledger:
        made = histories.populate(ledger)
    html = page_of(sqlite_url, tmp_path, "chat").read_text()
    _, chat, reviewer = html.split("<section>")
    assert chat.startswith("<h2>chat</h2>") and reviewer.startswith("<h2>reviewer</h2>")
    assert made.delivered.id in chat and made.child.id in reviewer
    assert (chat.count('<i class="turn"'), chat.count('<b class="settled"')) == (1, 2)
    assert not re.search(r"src=|href=|url\(|@import", html)


def test_stored_markup_stays_text_in_a_browser(sqlite_url, tmp_path):
    if not (browser := shutil.which("chromium")):
        pytest.skip("the page is not tested in a browser: install chromium")
    with Ledger(sqlite_url) as ledger, ledger.agent(MARKUP).turn(work_item=MARKUP) as turn:
        task = turn.open(MARKUP, kind=MARKUP, target=MARKUP)
        turn.open("child", parent=task)
        ledger.publish(task)
        histories.deliver(ledger, turn, turn.inbox(), MARKUP)
    flags = [*QUIET.split(), f"--user-data-dir={tmp_path / 'profile'}"]
    flags += ["--no-sandbox"] * (os.geteuid() == 0)
    uri = page_of(sqlite_url, tmp_path, MARKUP).as_uri()
    seen = subprocess.run(
        [browser, *flags, "--enable-logging=stderr", "--dump-dom", uri],
        capture_output=True,
        text=True,
        check=True,
    )
    assert (seen.stdout.count("<img"), seen.stdout.count("<script")) == (0, 1)
    assert unescape(re.search("<h2>(.*?)</h2>", seen.stdout)[1]) == MARKUP
    assert "CONSOLE" not in seen.stderr
