"""The page in Chromium."""

from contextlib import suppress

import pytest
from playwright.sync_api import expect

from benchmarks import large
from settlement import Ledger
from settlement.ui import create_app
from tests.support import histories
from tests.support.browser import chromium, served

MARKUP = (
    '"></title></pre><img src=x onerror="console.log(1)"><script>console.log(2)</script>{{7*7}}'
)

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def url(sqlite_url):
    return sqlite_url


@pytest.fixture
def page(browser, ledger):
    """A page that must log nothing, and load nothing from elsewhere."""
    app = create_app(ledger, show_values=True, allow_actions=True, token="t", hosts=["127.0.0.1"])
    with served(app) as address, browser.new_context(base_url=address) as context:
        context.set_default_timeout(60_000)
        opened, wrong = context.new_page(), []
        opened.on("console", lambda message: wrong.append(message.text))
        opened.on("pageerror", wrong.append)
        opened.on("request", lambda x: x.url.startswith(address) or wrong.append(x.url))
        opened.goto("/?token=t")
        yield opened
        assert wrong == []


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_an_empty_ledger_says_so_until_work_comes(page, chat):
    expect(page.get_by_text("No work yet")).to_be_visible()
    expect(page.get_by_text("Nothing is stuck")).to_be_visible()
    chat.open("k", target="crawl")
    expect(page.locator(".tiles .running strong")).to_have_text("1")
    expect(page.locator("figure")).to_have_count(3)


def test_stored_markup_stays_text_and_fits_a_narrow_window(page, ledger):
    agent = ledger.agent(MARKUP)
    with suppress(ValueError), agent.turn(work_item=MARKUP) as turn:
        task = turn.open(MARKUP, kind=MARKUP, target=MARKUP, input={MARKUP: MARKUP})
        ledger.publish(task, MARKUP, outcome="failed", error=MARKUP)
        histories.deliver(ledger, turn, turn.inbox(), MARKUP)
        raise ValueError(MARKUP)
    page.set_viewport_size({"width": 360, "height": 700})
    for path in ("/", "/doctor", "/agents", "/tasks", f"/tasks/{task.id}", None):
        page.goto(path) if path else page.locator("dd a").first.click()
        expect(page.locator("main")).to_contain_text(MARKUP)
        assert page.locator("main :is(img, script)").count() == 0 and fits(page), path
    expect(page.locator("h1")).to_contain_text(MARKUP)


def test_the_tree_is_live_and_keeps_its_place_under_the_keyboard(page, ledger, made):
    page.keyboard.press("/")
    page.keyboard.type(made.call.id[:20] + "\n")
    page.wait_for_url(f"**/tasks/{made.call.id}")
    call, child = (page.locator(f'[data-key="{x.id}"]') for x in (made.call, made.child))
    bar, track = (call.locator(x).bounding_box() for x in ("i.running", ".track"))
    assert bar["x"] + bar["width"] == pytest.approx(track["x"] + track["width"], abs=3)
    expect(page.locator(".axis .now")).to_be_visible()
    for key in ("j", "Enter", "ArrowLeft"):
        page.keyboard.press(key)
    expect(child).to_be_hidden()
    ledger.publish(made.child, outcome="failed")
    ledger.agent("reviewer").open("second", parent=made.call)
    expect(page.locator(".row")).to_have_count(3)
    expect(page.locator(".row:visible")).to_have_count(1)
    expect(call.locator("pre")).to_be_visible()
    for key in ("ArrowRight", "ArrowDown"):
        page.keyboard.press(key)
    expect(child.locator("summary")).to_be_focused()
    expect(child.locator("mark")).to_have_text("failed")


def test_failed_work_is_found_and_retried(page, ledger, made):
    page.goto("/tasks")
    page.get_by_label("Outcome").select_option("failed")
    page.get_by_label("Since").fill("1 hour ago")
    page.keyboard.press("Enter")
    page.wait_for_url("**/tasks?outcome=failed*")
    for key in ("j", "Enter"):
        page.keyboard.press(key)
    page.get_by_role("button", name="Retry", exact=True).press("Enter")
    assert ledger.get(made.failed.id, current=True).run == 1
    for key in ("Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator(".row")).to_have_count(2)
    assert page.url.endswith(ledger.get(made.failed.id, current=True).id)


def test_dark_and_light_follow_the_system(page):
    colours = []
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        colours.append(int(colour[4:].partition(",")[0]))
    assert colours[0] > 200 and colours[1] < 50


def test_pages_stay_small_on_a_large_ledger(browser, url, monkeypatch):
    monkeypatch.setattr(large, "AGENTS", 60)
    large.build(url, 30_000)
    with Ledger(url) as ledger, served(create_app(ledger)) as address, browser.new_page() as page:
        for path, shown in [
            ("?range=7d", ".steps i"),
            ("tasks", "td"),
            ("agent?name=chat-1", ".row"),
        ]:
            page.goto(f"{address}/{path}")
            expect(page.locator(shown).first).to_be_attached()
            assert page.locator("*").count() < 4000
