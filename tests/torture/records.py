"""Files of JSON lines that a killed process cannot spoil."""

import errno
import json
import os
import time
from contextlib import suppress
from functools import cache


@cache
def _descriptor(path):
    return os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)


def append(path, record):
    # The newline comes first, to part this record from one that a kill cut short.
    line = b"\n" + json.dumps(record).encode()
    while True:
        try:
            os.write(_descriptor(path), line)
        except OSError as error:
            if error.errno != errno.EFBIG:  # The limit that fails SQLite's commits is soon lifted.
                raise
            time.sleep(0.01)
        else:
            return


def lines(path):
    return path.read_bytes().splitlines() if path.exists() else []


def whole(some_lines):
    for line in some_lines:
        with suppress(ValueError):
            yield json.loads(line)
