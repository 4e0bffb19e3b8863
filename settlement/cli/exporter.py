"""Answers Prometheus's scrapes, with nothing but the standard library."""

from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socket import socket

from projections.metrics import CONTENT_TYPE
from settlement import Ledger, SettlementError


def export(ledger: Ledger, listener: socket) -> None:
    """Serve `/metrics` until the thread is interrupted."""

    class Handler(BaseHTTPRequestHandler):
        timeout = 30

        def do_GET(self) -> None:
            if self.path.partition("?")[0] != "/metrics":
                return self.send_error(404, explain="The metrics are at /metrics")
            try:
                body = ledger.audit.metrics().prometheus().encode()
            except SettlementError as error:
                return self.send_error(503, explain=type(error).__name__)
            self.send_response(200)
            self.send_header("Content-Type", CONTENT_TYPE)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)
            return None

        def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
            """Only errors are worth a line."""

    server = ThreadingHTTPServer(listener.getsockname(), Handler, bind_and_activate=False)
    server.socket.close()
    server.socket = listener
    server.serve_forever()
