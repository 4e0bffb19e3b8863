"""Empty databases for a benchmark, on a throwaway server or on one that is given."""

import os
import tempfile
from contextlib import contextmanager

from tests.support.postgres import Server, new_database


@contextmanager
def postgres_server():
    if given := os.environ.get("SETTLEMENT_TEST_POSTGRES"):
        yield given
    else:
        with Server() as server:
            yield server.url


@contextmanager
def empty(kind, server):
    if kind == "postgres":
        with new_database(server) as url:
            yield url
    else:
        with tempfile.TemporaryDirectory() as directory:
            yield os.path.join(directory, "bench.db")
