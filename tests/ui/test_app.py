"""What the app answers, and to whom."""

import asyncio
import re
from contextlib import suppress
from html import unescape

import pytest
from starlette.applications import Starlette
from starlette.routing import Mount
from starlette.testclient import TestClient

from settlement import AsyncLedger, Ledger
from settlement.team import Team
from settlement.testing import ModelReply, ScriptedAgent, ToolCall
from settlement.ui import create_app, trees
from tests.support import histories

HERE = {"Origin": "http://testserver"}


def client(ledger, **options):
    return TestClient(create_app(ledger, **options))


def crawl(browser, start="/"):
    """Every page that links lead to, but for the steps of charts."""
    pages, waiting = {}, [start]
    while waiting:
        if (url := waiting.pop()) not in pages and "until=" not in url:
            pages[url] = (answer := browser.get(url)).text
            assert answer.status_code == 200, (url, answer.text)
            waiting += map(unescape, re.findall(r'(?:href|src)="([^#"]+)"', answer.text))
    return pages


def test_every_link_works_under_a_mount_and_no_page_has_a_value(ledger, made):
    with suppress(ValueError), ledger.agent("../?&#").turn():
        raise ValueError("no luck")
    secrets = ["the answer", "draft it", "no luck", "halfway", "a large value"]
    for show_values in (False, True):
        app = create_app(ledger, show_values=show_values)
        pages = crawl(TestClient(Starlette(routes=[Mount("/ops/ledger", app)])), "/ops/ledger/")
        assert all(url.startswith("/ops/ledger/") for url in pages)
        assert f"/ops/ledger/tasks/{made.child.id}" in pages
        text = "".join(pages.values())
        assert [secret in text for secret in secrets] == [show_values] * len(secrets)
        assert 'method="post"' not in text


def test_actions_need_the_flag_and_this_origin(ledger, made, chat):
    chat.pause()
    actions = [
        f"/tasks/{made.failed.id}/retry",
        f"/tasks/{made.pending.id}/cancel",
        "/agent/resume?name=chat",
    ]
    before, allowed = histories.everything(ledger), client(ledger, allow_actions=True)
    for action in actions:
        assert client(ledger).post(action, headers=HERE).status_code == 403
        assert allowed.get(action).status_code == 405
        for origin in ({}, {"Origin": "null"}, {"Origin": "http://testserver:81"}):
            assert allowed.post(action, headers=origin).status_code == 403
    assert histories.everything(ledger) == before
    for action in actions * 2:
        assert allowed.post(action, headers=HERE).status_code == 200
    assert ledger.get(made.failed.id, current=True).run == 2
    assert (ledger.get(made.pending).outcome, chat.status().paused) == ("cancelled", False)


def test_the_token_and_the_host_are_checked_on_every_path(sqlite_url):
    with Ledger(sqlite_url) as ledger:
        browser = client(ledger, token="sesame", hosts=["testserver", "::1"])
        for path in ("/", "/tasks", "/metrics", "/static/app.js", "/?token=é", "/?token="):
            assert browser.get(path).status_code == 401
        bearer = {"Authorization": "Bearer sesame"}
        assert "# TYPE" in browser.get("/metrics", headers=bearer | {"Host": "[::1]:80"}).text
        assert browser.get("/", headers=bearer | {"Host": "testserver.example"}).status_code == 403
        entered = browser.get("/tasks?token=sesame&since=1h")
        assert (entered.status_code, entered.url) == (200, "http://testserver/tasks?since=1h")
        assert "default-src 'none'" in entered.headers["content-security-policy"]


def test_mistakes_get_a_page_that_names_them(ledger, made):
    browser = client(ledger)
    for url, code, text in [
        ("/tasks?since=01/02/2027", 400, "day or the month first"),
        ("/tasks?prefix=%00", 400, "NUL"),
        ("/tasks?target=writre", 200, "did you mean 'writer'"),
        ("/tasks/inv_0000000", 404, "inv_0000000"),
        ("/agent?name=chta", 404, "did you mean 'chat'"),
        ("/agent", 400, "agent"),
        ("/?range=1y", 400, "range must be"),
        ("/nowhere", 404, "Not found"),
        (f"/find?q=+{made.failed.id[:20].upper()}", 200, "m3:b"),
    ]:
        answer = browser.get(url)
        assert answer.status_code == code and text in unescape(answer.text), url


def test_a_large_tree_is_cut_and_an_agents_work_is_paged(sqlite_url, monkeypatch):
    monkeypatch.setattr(trees, "MAX_ROWS", 55)
    with Ledger(sqlite_url) as ledger:
        tasks = ledger.agent("chat").open_many([f"k{n}" for n in range(60)])
        ledger.agent("sub").open_many([f"c{n}" for n in range(60)], parent=tasks[0])
        browser = client(ledger)
        assert "6 more are left out" in browser.get(f"/tasks/{tasks[0].id}").text
        first = browser.get("/agent?name=chat").text
        second = browser.get(unescape(re.search('rel="next" href="(.*?)"', first)[1])).text
        roots = re.findall(r'data-key="(\w+)" data-depth="0"', first + second)
        assert sorted(roots) == sorted(task.id for task in tasks)


@pytest.mark.parametrize("has_key", [True, False])
def test_a_teams_timeline_has_its_tree_and_with_the_key_its_tokens(sqlite_url, has_key):
    def lead(messages, run):
        start = {"target": "researcher", "input": "Why?", "wait_seconds": 60}
        return ModelReply([ToolCall("task_start", start)]) if len(messages) == 1 else "So."

    async def converse():
        async with AsyncLedger(sqlite_url, cipher=histories.cipher()) as ledger:
            team = Team(ledger)
            team.add("researcher", ScriptedAgent(lambda *_: "Because."), description="Finds.")
            team.add("lead", ScriptedAgent(lead), delegates=["researcher"])
            async with team:
                await team.run("chat", "Go.", to="lead")
                return await team.usage("chat")

    usage = asyncio.run(converse())
    unopened = AsyncLedger(sqlite_url, cipher=histories.cipher() if has_key else None)
    pages = crawl(client(unopened, show_values=True))
    asyncio.run(unopened.close())
    page = pages["/agent?name=chat"]
    shown = [int(count) for count in re.findall(r'class="tokens">(\d+)<', page)]
    assert "<strong>researcher</strong>" in page
    assert (len(shown), sum(shown)) == (
        (2, usage.input_tokens + usage.output_tokens) if has_key else (0, 0)
    )


def test_a_ledger_that_cannot_be_reached_yet_gets_a_page_and_stays_open(sqlite_url):
    waiting = AsyncLedger(sqlite_url, create=False)
    browser = client(waiting)
    assert browser.get("/tasks").status_code == 503
    Ledger(sqlite_url).close()
    assert browser.get("/tasks").status_code == 200
    asyncio.run(waiting.close())
