"""Throwaway PostgreSQL servers and poolers, started from the installed binaries."""

import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import psycopg

from tests.support.helpers import eventually, sql

REPLICATED = {"synchronous_standby_names": "*", "wal_keep_size": "1GB"}
"""Settings under which no commit is acknowledged before a standby has it."""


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


def answers(url):
    try:
        psycopg.connect(url, connect_timeout=5).close()
    except psycopg.OperationalError:
        return False
    return True


def _is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class Daemon:
    """A server on loopback that is a child of this process, in a directory of its own."""

    process = None

    def __init__(self, port=None):
        self.directory = server_directory()
        self.port = port or free_port()
        self.url = f"postgresql://postgres@127.0.0.1:{self.port}/postgres"

    def launch(self, command):
        path = self.directory / "log"
        with path.open("a") as log:
            self.process = subprocess.Popen(
                command, cwd=self.directory, stdout=log, stderr=log, **unprivileged()
            )
        eventually(lambda: self.process.poll() is not None or answers(self.url), timeout=120)
        assert self.process.poll() is None, f"{command[0]} did not start: {path.read_text()}"

    def __enter__(self):
        try:
            self.create()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        if self.process:
            self.process.send_signal(signal.SIGQUIT)
            self.process.wait()
        shutil.rmtree(self.directory, ignore_errors=True)


class Server(Daemon):
    """A cluster with PostgreSQL's default durability; with `primary`, a standby of that one."""

    def __init__(self, primary=None, port=None, **settings):
        super().__init__(port)
        self.binaries = find_binaries()
        self.data = self.directory / "data"
        self.primary = primary
        self.settings = {
            "port": self.port,
            "listen_addresses": "127.0.0.1",
            "unix_socket_directories": self.directory,
            "max_connections": 300,
            "dynamic_shared_memory_type": "mmap",  # Or a killed server leaves files in /dev/shm.
            **settings,
        }

    def run(self, program, *arguments):
        command = [self.binaries / program, *map(str, arguments)]
        done = subprocess.run(
            command, cwd=self.directory, capture_output=True, text=True, **unprivileged()
        )
        if done.returncode:
            raise RuntimeError(f"{program} failed: {done.stdout}{done.stderr}")
        return done.stdout

    def create(self):
        if self.primary:
            self.run("pg_basebackup", "-d", self.primary.url, "-RN", "-c", "fast", "-D", self.data)
        else:
            self.run("initdb", "-U", "postgres", "-A", "trust", "-E", "UTF8", "-N", "-D", self.data)

    def start(self):
        options = [f"--{name}={value}" for name, value in self.settings.items()]
        self.launch([self.binaries / "postgres", "-D", self.data, *options])

    def kill(self):
        """SIGKILL every process of the server."""
        postmaster = psutil.Process(self.process.pid)
        postmaster.suspend()  # It must start no backend that the list misses.
        processes = [*postmaster.children(), postmaster]
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()
        eventually(lambda: all(map(_is_gone, processes)))

    def await_standby(self):
        query = """SELECT 1 FROM pg_stat_replication
            WHERE sync_state = 'sync' AND state = 'streaming' """
        eventually(lambda: sql(self.url, query), timeout=120)

    def promote(self):
        self.run("pg_ctl", "promote", "-w", "-t", 120, "-D", self.data)


class PgBouncer(Daemon):
    """A pooler in transaction mode, otherwise as it comes, in front of a server."""

    def __init__(self, program, server_url, **settings):
        super().__init__()
        self.program, self.upstream, self.settings = program, urlsplit(server_url), settings

    def create(self):
        server = self.upstream
        password = f" password={server.password}" if server.password else ""
        settings = {
            "listen_addr": "127.0.0.1",
            "listen_port": self.port,
            "unix_socket_dir": "",
            "auth_type": "any",
            "pool_mode": "transaction",
            **self.settings,
        }
        lines = [
            "[databases]",
            f"* = host={server.hostname} port={server.port} user={server.username}{password}",
            "[pgbouncer]",
            *(f"{name} = {value}" for name, value in settings.items()),
        ]
        (self.directory / "pgbouncer.ini").write_text("\n".join(lines))

    def start(self):
        self.launch([self.program, "pgbouncer.ini"])


def through(port, url):
    """The URL of the same database by way of a proxy or pooler on loopback."""
    parts = urlsplit(url)
    return parts._replace(netloc=f"{parts.netloc.rpartition('@')[0]}@127.0.0.1:{port}").geturl()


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
