"""The HTTP endpoint: /metrics, /health and /ready."""

from __future__ import annotations

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, ProcessCollector
from prometheus_client import generate_latest as exposition

from broker_module.errors import InputError
from broker_module.worker.monitor import Monitor


@contextmanager
def serving(monitor: Monitor, host: str, port: int) -> Iterator[None]:
    registry = CollectorRegistry()
    registry.register(monitor)
    ProcessCollector(registry=registry)
    checks = {"/health": monitor.health_problems, "/ready": monitor.readiness_problems}

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            if path == "/metrics":
                self._answer(200, exposition(registry), CONTENT_TYPE_LATEST)
            elif path in checks:
                problems = checks[path]()
                text = "\n".join(problems) or "ok"
                self._answer(503 if problems else 200, f"{text}\n".encode())
            else:
                self._answer(404, b"try /metrics, /health or /ready\n")

        def _answer(self, status: int, body: bytes, kind: str = "text/plain") -> None:
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            """Scrapes and probes are not logged."""

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

        def handle_error(self, *_: object) -> None:
            """A client that hangs up is not logged either."""

    try:
        server = Server((host, port), Handler)
    except OSError as error:
        raise InputError(f"cannot serve metrics on {host}:{port}: {error.strerror}") from None
    with server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
