"""Files of JSON lines that a killed process cannot spoil, and the table of messages."""

import json
import os
from contextlib import suppress

MESSAGES = "CREATE TABLE messages (id TEXT, agent TEXT, entry TEXT)"
"""It has no unique key, so only the ledger keeps a result from entering twice."""


def append(path, record):
    # The newline comes first, to part this record from one that a kill cut short.
    file = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    try:
        os.write(file, b"\n" + json.dumps(record).encode())
    finally:
        os.close(file)


def lines(path):
    return path.read_bytes().splitlines() if path.exists() else []


def whole(some_lines):
    for line in some_lines:
        with suppress(ValueError):
            yield json.loads(line)
