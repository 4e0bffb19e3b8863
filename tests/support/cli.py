"""Runs the `settlement` command."""

import io
import json
import os
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple
from unittest.mock import patch

from settlement.cli.main import run

COMMAND = [sys.executable, "-c", "from settlement.cli.main import main; main()"]


class Ran(NamedTuple):
    code: int
    data: bytes
    err: str

    @property
    def out(self):
        return self.data.decode()

    @property
    def json(self):
        return json.loads(self.data)


def as_process(*words, stdin=b"", **env):
    """In a process of its own, as a shell would."""
    done = subprocess.run(
        [*COMMAND, *map(str, words)], input=stdin, capture_output=True, env=os.environ | env
    )
    return Ran(done.returncode, done.stdout, done.stderr.decode())


def in_process(*words, stdin=b"", **env):
    """The same without the start-up, which would be most of a test's time."""
    out, err, given = (io.TextIOWrapper(io.BytesIO(data), "utf-8") for data in (b"", b"", stdin))
    with (
        redirect_stdout(out),
        redirect_stderr(err),
        patch("sys.stdin", given),
        patch.dict(os.environ, env),
    ):
        try:
            run([str(word) for word in words])
        except SystemExit as ended:
            code = ended.code
    out.flush()
    err.flush()
    return Ran(code, out.buffer.getvalue(), err.buffer.getvalue().decode())
