"""The page of `trail --html`, as a real browser sees it."""

import re

from settlement import Ledger
from tests.support import histories
from tests.support.browser import chromium
from tests.support.cli import in_process

MARKUP = '</title></pre><img src=x onerror="console.log(1)"><script>console.log(2)</script>$lanes'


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
    with Ledger(sqlite_url) as ledger, ledger.agent(MARKUP).turn(work_item=MARKUP) as turn:
        task = turn.open(MARKUP, kind=MARKUP, target=MARKUP)
        turn.open("child", parent=task)
        ledger.publish(task)
        histories.deliver(ledger, turn, turn.inbox(), MARKUP)
    with chromium() as browser:
        page, logged = browser.new_page(), []
        page.on("console", logged.append)
        page.goto(page_of(sqlite_url, tmp_path, MARKUP).as_uri(), timeout=90_000)
        assert [page.locator(tag).count() for tag in ("img", "script")] == [0, 1]
        assert page.locator("h2").first.text_content() == MARKUP
        assert logged == []
