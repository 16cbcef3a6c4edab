"""Filling the store, from files or from a topic."""

from __future__ import annotations

import itertools
import logging
import multiprocessing
import signal
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import TYPE_CHECKING, Callable

from broker_module.errors import InputError, RainbowError
from broker_module.packets.files import holds_only_packets, read_packets
from broker_module.packets.reading import read_container, to_batch
from broker_module.web.cutouts import cutouts_of
from broker_module.web.database import StoreError
from broker_module.web.memory import use_little_memory
from broker_module.web.store import Store, StoreOptions

if TYPE_CHECKING:
    from broker_module.settings.sections import Output

log = logging.getLogger(__name__)

_BATCH = 200
# A transaction for every few packets would cost more than they do.
_FEW = 20
_GATHER_SECONDS = 0.1
_RETRY_SECONDS = 5.0
_FORGET_SECONDS = 60.0
_CONSUMER = {
    # After a crash, the group must give up on its last member before it serves the next.
    "session.timeout.ms": 10_000,
    "queued.max.messages.kbytes": 2048,  # a backlog can wait in Kafka
}


def load_files(
    store: Store, paths: Iterable[Path], until: float, advance: Callable[[int], None]
) -> None:
    """Store the packets of each file, but for those after `until`."""
    for path in paths:
        with path.open("rb") as file:
            # Only Avro can hold the original alerts, which `read_packets` leaves out.
            full = path.suffix.lower() == ".avro" and not holds_only_packets(path)
            originals = read_container(file) if full else iter(())
            for packets in read_packets(path):
                store.add(packets, cutouts_of(itertools.islice(originals, len(packets))), until)
                advance(len(packets))
    while store.forget_stale():
        pass


@contextmanager
def following(options: StoreOptions, cluster: Output, group: str | None) -> Iterator[BaseProcess]:
    """Follow a topic in a process of its own, where decoding cannot delay the page's answers."""
    context = multiprocessing.get_context("spawn")
    stop, running = context.Pipe(duplex=False)
    process = context.Process(target=_follow, args=(options, cluster, group, stop), daemon=True)
    process.start()
    try:
        yield process
    finally:
        running.close()  # as also happens if we are killed
        process.join(_RETRY_SECONDS)
        process.kill()


def _follow(options: StoreOptions, cluster: Output, group: str | None, stop: Connection) -> None:
    """Bad settings end it, and so does a store that cannot be written."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the server, which then stops us
    logging.basicConfig(format="%(message)s")
    use_little_memory()
    try:
        with closing(Store(options)) as store:
            _read_until_stopped(store, cluster, group, stop)
    except RainbowError as error:
        raise SystemExit(f"Error: {error}") from None


def _read_until_stopped(store: Store, cluster: Output, group: str | None, stop: Connection) -> None:
    """Outlast the cluster's troubles, and note them for the page."""
    while True:
        try:
            _read_topic(store, cluster, group, stop)
        except (InputError, StoreError):
            raise
        except RainbowError as error:
            log.warning("%s; trying again", error)
            store.note_trouble(str(error))
        if stop.poll(_RETRY_SECONDS):
            return


def _read_topic(store: Store, cluster: Output, group: str | None, stop: Connection) -> None:
    from broker_module.targets.topics import every_packet

    with every_packet(
        cluster,
        follow=True,
        private=store.options.private,
        group=group or store.group,
        defaults=_CONSUMER,
        timeout=_RETRY_SECONDS,
    ) as subscription:
        forget_at = 0.0
        # A batch is committed only when the next is asked for, and so once it is stored.
        for packets in subscription.records(_BATCH, idle=True):
            store.add(to_batch(packets), cutouts_of(packets))
            store.note_trouble(subscription.outage)
            is_due = time.monotonic() > forget_at
            if is_due and not store.forget_stale() + store.forget_superseded():
                forget_at = time.monotonic() + _FORGET_SECONDS
            if stop.poll(_GATHER_SECONDS if len(packets) < _FEW else 0):
                return
