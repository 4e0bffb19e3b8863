"""A loopback proxy that reads PostgreSQL's protocol, to break a connection at a chosen point."""

import re
import socket
import threading
from collections import deque
from contextlib import suppress
from typing import NamedTuple

_ASKS_FOR_ENCRYPTION = (80877103, 80877104)
_WRITES = re.compile(r"\b(INSERT INTO|UPDATE \S+ SET|DELETE FROM|COMMIT)\b")


class Point(NamedTuple):
    """A request that is `unsent`, `sent`, or `answered` with the reply still held back."""

    stage: str
    sql: str
    idle: bool = False

    @property
    def writes(self):
        return bool(_WRITES.search(self.sql))

    @property
    def committed(self):
        """True of a COMMIT's reply, and of the reply to a write that is its own transaction."""
        return self.idle and self.writes


class Proxy:
    """Asks `breaks(point)` at every point, and drops the connection there if it says so."""

    def __init__(self, upstream_port, breaks=lambda point: False):
        self.upstream_port, self.breaks = upstream_port, breaks
        self.accepted = 0
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=256)
        self.port = self._listener.getsockname()[1]
        self._links = set()

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        _shut(self._listener)
        self._listener.close()
        self.sever()

    def sever(self):
        """Drop every connection, wherever it stands."""
        for link in list(self._links):
            link.drop()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                self.accepted += 1
                threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client):
        with (
            suppress(OSError),
            client,
            socket.create_connection(("127.0.0.1", self.upstream_port)) as server,
        ):
            link = _Link(client, server, lambda point: self.breaks(point))
            self._links.add(link)
            link.run()
            self._links.discard(link)


class _Link:
    def __init__(self, client, server, breaks):
        self._client, self._server, self._breaks = client, server, breaks
        self._unanswered = deque()
        for end in (client, server):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def run(self):
        replies = threading.Thread(target=self._until_dropped, args=[self._replies], daemon=True)
        replies.start()
        self._until_dropped(self._requests)
        replies.join()

    def drop(self):
        _shut(self._client)
        _shut(self._server)

    def _until_dropped(self, relay):
        try:
            with suppress(OSError):
                relay()
        finally:
            self.drop()

    def _requests(self):
        while int.from_bytes((hello := self._client.recv(65536))[4:8]) in _ASKS_FOR_ENCRYPTION:
            self._client.sendall(b"N")
        self._server.sendall(hello)
        prepared, statements = {}, []
        for data, messages in _messages(self._client):
            requests = []
            for kind, body in messages:
                words = body.split(b"\0", 2)
                if kind == b"P":
                    prepared[words[0]] = words[1]
                elif kind in b"BQ":
                    statements.append(prepared.get(words[1], b"") if kind == b"B" else words[0])
                if kind in b"SQ":
                    requests.append(b"; ".join(statements).decode())
                    statements = []
            if any(sql and self._breaks(Point("unsent", sql)) for sql in requests):
                return
            self._unanswered.extend(requests)
            self._server.sendall(data)
            if any(sql and self._breaks(Point("sent", sql)) for sql in requests):
                return

    def _replies(self):
        for data, messages in _messages(self._server):
            for kind, body in messages:
                if kind == b"Z" and self._unanswered:
                    sql = self._unanswered.popleft()
                    if sql and self._breaks(Point("answered", sql, idle=body == b"I")):
                        return
            self._client.sendall(data)


def _messages(source):
    """What has arrived, cut after its last whole message; and those messages' kinds and bodies."""
    held = b""
    while chunk := source.recv(1 << 20):
        held, start, found = held + chunk, 0, []
        while len(held) >= start + 5:
            end = start + 1 + int.from_bytes(held[start + 1 : start + 5])
            if end > len(held):
                break
            found.append((held[start : start + 1], held[start + 5 : end]))
            start = end
        yield held[:start], found
        held = held[start:]


def _shut(end):
    with suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
