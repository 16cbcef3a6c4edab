"""Servers on loopback that stand in for chat services and a mail server."""

import email
import email.policy
import json
import threading
import time
from collections import deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from aiosmtpd.controller import Controller

from tests.kafka import free_ports

SECRET = "s3cretT0ken"
HANG = "hang"  # never answer
TRICKLE = "trickle"  # answer a byte at a time, without end
DROP = "drop"  # close the connection


class Post(NamedTuple):
    time: float  # since 1970
    path: str
    body: bytes
    answer: object

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def names(self):
        return [target["object_id"] for target in self.json["targets"]]


class Webhook:
    """Gives the `answers` in turn, and then `usual`. That may be a function of the body.

    An answer is a status, a status and its headers, HANG, TRICKLE or DROP.
    """

    def __init__(self, *answers, usual=200):
        self.answers = deque(answers)
        self.usual = usual
        self.posts = []
        self._closing = threading.Event()
        webhook = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                webhook._answer(self)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.host = f"127.0.0.1:{self._server.server_port}"
        self.url = f"json://{self.host}/{SECRET}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    @property
    def taken(self):
        return [post for post in self.posts if post.answer == 200]

    @property
    def names(self):
        """Of the sources in the plain JSON that it has taken."""
        return [name for post in self.taken for name in post.names]

    def _answer(self, request):
        body = request.rfile.read(int(request.headers["Content-Length"]))
        answer = self.answers.popleft() if self.answers else self.usual
        answer = answer(body) if callable(answer) else answer
        self.posts.append(Post(time.time(), request.path, body, answer))
        if answer == HANG:
            self._closing.wait()
        elif answer == TRICKLE:
            request.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")
            while not self._closing.wait(0.02):
                request.wfile.write(b"o")
        elif answer != DROP:
            status, headers = answer if isinstance(answer, tuple) else (answer, {})
            request.send_response(status)
            for name, value in headers.items():
                request.send_header(name, value)
            request.end_headers()
            request.wfile.write(b"ok" if status == 200 else request.path.encode())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()


class MailServer:
    """Gives SMTP's `answers` in turn, and then takes every mail."""

    def __init__(self, *answers):
        self.answers = deque(answers)
        self.mails = []
        [port] = free_ports(1)
        self.url = f"mailto://127.0.0.1:{port}?from=broker@example.org&to=observer@example.org"
        self._controller = Controller(self, hostname="127.0.0.1", port=port, ready_timeout=60)

    async def handle_DATA(self, server, session, envelope):  # noqa: N802
        if self.answers:
            return self.answers.popleft()
        self.mails.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"

    def __enter__(self):
        self._controller.start()
        return self

    def __exit__(self, *_):
        self._controller.stop()
