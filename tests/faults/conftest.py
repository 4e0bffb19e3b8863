"""Servers for the tests that kill one or need a pooler."""

import os
import shutil
from urllib.parse import urlsplit

import pytest

from tests.support.postgres import PgBouncer, Server
from tests.support.wire import Proxy


@pytest.fixture(scope="module")
def own_server(postgres_binaries):
    with Server() as server:
        yield server


@pytest.fixture(scope="module")
def pgbouncer(postgres_server):
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    if not program:
        pytest.skip("PgBouncer not tested: install it")
    # So few server connections that a client's next transaction is often on another.
    with PgBouncer(program, postgres_server, default_pool_size=3, server_round_robin=1) as pooler:
        yield pooler


@pytest.fixture
def proxy(postgres_server):
    with Proxy(urlsplit(postgres_server).port) as started:
        yield started
