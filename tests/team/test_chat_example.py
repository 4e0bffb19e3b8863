"""The chat example in a real browser, while its server is restarted."""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.browser import chromium
from tests.support.helpers import eventually
from tests.support.postgres import free_port

APP = Path(__file__).parents[2] / "examples/chat_backend/app.py"
TOPIC = "<img src=x> & co"


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.mark.parametrize(
    ("url", "ending"), [("sqlite", signal.SIGKILL), ("postgres", signal.SIGTERM)], indirect=["url"]
)
def test_the_page_shows_everything_once_across_a_restart(url, ending):
    port = free_port()
    environment = os.environ | {"DATABASE_URL": url, "PORT": str(port), "MODEL": ""}

    def serve():
        server = stack.enter_context(subprocess.Popen([sys.executable, APP], env=environment))
        stack.callback(server.kill)
        eventually(lambda: is_listening(port), 90)
        return server

    def texts(selector):
        return page.locator(selector).all_text_contents()

    with ExitStack() as stack:
        server = serve()
        page = stack.enter_context(chromium()).new_page()
        page.goto(f"http://127.0.0.1:{port}/", timeout=90_000)
        eventually(lambda: texts("#link") == ["live"], 90)
        page.evaluate("""window.drafts = 0;
            new MutationObserver(() => drafts += !!$("#draft").textContent)
                .observe($("#draft"), {childList: true})""")
        page.evaluate(f"$('input').value = {json.dumps(TOPIC)}; $('form').requestSubmit()")
        eventually(lambda: "shelf" in "".join(texts("#tasks li li.running small")))
        server.send_signal(ending)
        server.wait()
        eventually(lambda: texts("#link") == ["reconnecting"])
        serve()
        eventually(lambda: "".join(texts(".reply")).count("I found") >= 2, 90)
        replies = "".join(texts(".reply"))
        assert [replies.count(f"on {side} {TOPIC}.") for side in ("for", "against")] == [1, 1]
        assert texts(".message") == [TOPIC]
        assert texts("#tasks > li.succeeded > b") == ["researcher"] * 2
        assert texts("#tasks li li.succeeded > b") == ["search"] * 2
        assert (len(texts("li")), texts("img"), texts("#draft")) == (4, [], [""])
        assert page.evaluate("drafts") > 0
