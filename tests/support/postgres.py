"""A throwaway PostgreSQL server, started from the installed binaries."""

import os
import pwd
import shutil
import socket
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import psycopg


def find_binaries():
    """The directory of initdb and pg_ctl, or None."""
    if chosen := os.environ.get("SETTLEMENT_TEST_POSTGRES_BIN"):
        return Path(chosen)
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda p: p.parts[-3])
    initdb = debian[-1] if debian else shutil.which("initdb")
    return Path(initdb).resolve().parent if initdb else None


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def unprivileged():
    """Arguments for `subprocess` that drop root, under which PostgreSQL refuses to run."""
    if os.geteuid():
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def server_directory():
    """A new directory that the unprivileged user owns."""
    directory = Path(tempfile.mkdtemp(prefix="settlement-server-"))
    if user := unprivileged():
        os.chown(directory, user["user"], user["group"])
    return directory


class Server:
    """A cluster on loopback, with PostgreSQL's default durability."""

    def __init__(self, **settings):
        self.binaries = find_binaries()
        self.directory = server_directory()
        self.data = self.directory / "data"
        self.port = free_port()
        self.url = f"postgresql://postgres@127.0.0.1:{self.port}/postgres"
        self.settings = {"max_connections": 300, **settings}

    def run(self, program, *arguments, check=True):
        command = [self.binaries / program, *map(str, arguments)]
        done = subprocess.run(
            command, cwd=self.directory, capture_output=True, text=True, **unprivileged()
        )
        if check and done.returncode:
            raise RuntimeError(f"{program} failed: {done.stdout}{done.stderr}")

    def start(self):
        settings = {
            "port": self.port,
            "listen_addresses": "127.0.0.1",
            "unix_socket_directories": self.directory,
            **self.settings,
        }
        options = " ".join(f"-c {name}={value}" for name, value in settings.items())
        self.run("pg_ctl", "start", "-w", "-D", self.data, "-l", "log", "-o", options)

    def __enter__(self):
        self.run("initdb", "-U", "postgres", "-A", "trust", "-E", "UTF8", "-N", "-D", self.data)
        self.start()
        return self

    def __exit__(self, *_):
        self.run("pg_ctl", "stop", "-m", "immediate", "-D", self.data, check=False)
        shutil.rmtree(self.directory, ignore_errors=True)


@contextmanager
def new_database(server_url):
    """The URL of an empty database, which is dropped afterwards."""
    name = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(server_url, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
    try:
        yield urlsplit(server_url)._replace(path=f"/{name}").geturl()
    finally:
        with psycopg.connect(server_url, autocommit=True) as admin:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")
