"""Following a topic: its packets go into a store like the page's, which is asked for targets."""

from __future__ import annotations

import logging
import math
import threading
import time
from collections.abc import Iterator
from typing import NamedTuple

from broker_module.errors import InputError, RainbowError
from broker_module.settings.sections import Output
from broker_module.targets.topics import every_packet
from broker_module.web.database import StoreError
from broker_module.web.packet_log import forget_superseded
from broker_module.web.store import Store

log = logging.getLogger(__name__)

_BATCH = 500
_FEW = 20  # packets, which cost less than the transaction that stores them
_WAIT_SECONDS = 0.1
_RETRY_SECONDS = 5.0
_FORGET_SECONDS = 2.0
_FORGET_AT_ONCE = 5000  # packets


class Stream(NamedTuple):
    """Which topic to read, and how."""

    cluster: Output
    group: str | None  # that remembers how far it was read
    to_end: bool  # stop at what is now its end
    until: float = math.inf  # the MJD after which packets are ignored


def keep_up(store: Store, stream: Stream, stop: threading.Event) -> Iterator[bool]:
    """Store the topic's packets. Yields often, and says each time whether the store is current.

    It is not while a backlog is being read, in which a later packet may yet overrule any other.
    """
    while not stop.is_set():
        try:
            yield from _read(store, stream, stop)
            return
        except RainbowError as error:
            if stream.to_end or isinstance(error, (InputError, StoreError)):
                raise
            log.warning("%s; trying again", error)
        yield False
        stop.wait(_RETRY_SECONDS)


def _read(store: Store, stream: Stream, stop: threading.Event) -> Iterator[bool]:
    with every_packet(
        stream.cluster,
        follow=not stream.to_end,
        private=store.options.private,
        group=stream.group,
        # Under its name, a process takes over from a killed one before Kafka has missed that.
        defaults={"group.instance.id": store.group} if stream.group else {},
        measure_backlog=True,
    ) as subscription:
        forget_at = 0.0
        # A batch is committed only when the next is asked for, and so once it is stored.
        for packets in subscription.batches(_BATCH, _WAIT_SECONDS, idle=True):
            store.add(packets, until=stream.until)
            if time.monotonic() > forget_at and _forget_some(store) < _FORGET_AT_ONCE:
                forget_at = time.monotonic() + _FORGET_SECONDS
            yield subscription.caught_up and not stream.to_end
            if stop.wait(_WAIT_SECONDS if 0 < len(packets) < _FEW else 0):
                return
    yield True


def _forget_some(store: Store) -> int:
    """The page keeps superseded packets for lists of past nights, which we never make."""
    with store.database.transaction(write=True):
        n_packets = forget_superseded(store.database, 0, _FORGET_AT_ONCE)
    return max(n_packets, store.forget_stale())
