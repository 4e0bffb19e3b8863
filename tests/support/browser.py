"""A page in headless Chromium, driven over the DevTools protocol on a pair of pipes."""

import json
import os
import shutil
import subprocess
from contextlib import contextmanager
from itertools import count

import pytest

FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync --no-proxy-server --remote-debugging-pipe"""
ONLY_LOOPBACK = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"


class Page:
    def __init__(self, process, url):
        self._process, self._ids, self._unread, self._session = process, count(1), b"", {}
        target = self.send("Target.createTarget", url=url)
        self._session = self.send("Target.attachToTarget", flatten=True, **target)

    def send(self, method, **params):
        request = {"id": next(self._ids), "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        while (answer := self._receive()).get("id") != request["id"]:
            pass
        return answer.get("result", {})

    def evaluate(self, expression):
        """The value of some JavaScript, or None if it throws."""
        answer = self.send("Runtime.evaluate", expression=expression, returnByValue=True)
        return answer.get("result", {}).get("value")

    def texts(self, selector):
        found = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.evaluate(f"{found}.map(element => element.textContent)")

    def _receive(self):
        while b"\0" not in self._unread:
            data = self._process.stdout.read(65536)
            assert data, "the browser has ended"
            self._unread += data
        message, _, self._unread = self._unread.partition(b"\0")
        return json.loads(message)


@contextmanager
def page_at(url, profile):
    if not (browser := shutil.which("chromium")):
        pytest.skip("the page is not tested in a browser: install chromium")
    flags = [*FLAGS.split(), ONLY_LOOPBACK, f"--user-data-dir={profile}"]
    flags += ["--no-sandbox"] * (os.geteuid() == 0)
    command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 >/dev/null 2>&1', "sh", browser, *flags]
    with subprocess.Popen(command, 0, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            yield Page(process, url)
        finally:
            process.terminate()
