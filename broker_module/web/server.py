"""Serving the page beside whatever fills its store."""

from __future__ import annotations

import ipaddress
import socket
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Callable

from broker_module.errors import InputError, RainbowError
from broker_module.web.queries import MAX_ADDRESS_BYTES
from broker_module.web.reader import PageOptions, StoreReader
from broker_module.web.refit import warm_up
from broker_module.web.store import StoreOptions

try:
    import uvicorn

    from broker_module.web.app import make_app, plotly_script

    plotly_script()
except ImportError as error:
    raise InputError(
        f"the page needs {error.name}: install rainbow-broker's `web` extra"
    ) from error

_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
_CATCH_UP_SECONDS = 1.0
_WARMING_SECONDS = 5.0  # enough to finish loading kernels; compiling them is not waited for


def listen(host: str, port: int) -> socket.socket:
    """Take the port at once, so that a busy one is known before any packet is read."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except OSError as error:
        reason = str(error.strerror).partition(" (")[0]
        raise InputError(f"cannot listen on {host}, port {port}: {reason}; see --port") from None


def url_of(listener: socket.socket) -> str:
    """Where a browser on this machine finds the page."""
    host, port, *_ = listener.getsockname()
    host = "localhost" if ipaddress.ip_address(host).is_unspecified else host
    return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"


@contextmanager
def serving(
    listener: socket.socket, store: StoreOptions, page: PageOptions, hosts: Sequence[str] = ()
) -> Iterator[Callable[[threading.Event], bool]]:
    """Serve from a thread. Yields a function that waits a moment, and says whether to go on.

    On loopback, or given `hosts`, it answers only to those names and to loopback's.
    """
    address = listener.getsockname()[0]
    guarded = hosts or ipaddress.ip_address(address).is_loopback
    names = [*_LOOPBACK_NAMES, address, *map(str.lower, hosts)] if guarded else None
    with closing(StoreReader(store, page)) as reader:
        server = uvicorn.Server(
            uvicorn.Config(
                make_app(reader, names),
                log_level="warning",
                timeout_graceful_shutdown=2,
                h11_max_incomplete_event_size=MAX_ADDRESS_BYTES,
            )
        )
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        warming = threading.Thread(target=warm_up, daemon=True)
        warming.start()

        def attend(stop: threading.Event) -> bool:
            if not thread.is_alive():
                raise RainbowError("the page's server has stopped")
            reader.catch_up()
            return not stop.wait(_CATCH_UP_SECONDS)

        try:
            yield attend
        finally:
            server.should_exit = True
            thread.join()
            warming.join(_WARMING_SECONDS)
