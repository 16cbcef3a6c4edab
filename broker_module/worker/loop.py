"""The worker: it opens what the settings name, and takes batches from each source in turn."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Collection
from contextlib import ExitStack, closing, suppress
from typing import Callable

from confluent_kafka import KafkaException
from confluent_kafka.admin import ClusterMetadata

from broker_module.errors import InputError
from broker_module.galaxies import chosen_galaxies
from broker_module.history.store import Store, StoreUnavailable
from broker_module.kafka.cluster import check_properties, fetch_metadata
from broker_module.kafka.errors import LostBrokersError
from broker_module.kafka.producer import Publisher
from broker_module.pipeline import open_pipeline
from broker_module.settings.sections import Settings, Source
from broker_module.worker.bookmarks import Bookmarks, open_bookmarks, save_bookmarks
from broker_module.worker.consumer import SourceConsumer
from broker_module.worker.delivery import Delivery
from broker_module.worker.enricher import Batch, Enricher
from broker_module.worker.rejections import RETRY_SOURCE, to_retry
from broker_module.worker.reports import Heartbeat, Leaving, Report, Upgrading
from broker_module.worker.watchers import OutputWatcher, SourceWatcher

_CONTAINER_HEADERS = [("_format", b"avro")]  # without it, hop-client sees only bytes
_IDLE_SECONDS = 0.1
_HEARTBEAT_SECONDS = 1.0
_BOOKMARK_SECONDS = 10.0
_EXPIRY_SECONDS = 600.0
_EXPIRY_OBJECTS = 500  # between two batches

log = logging.getLogger(__name__)


class _StoppedError(Exception):
    """A stop was asked for before the worker had started."""


def check_settings(settings: Settings) -> None:
    """Refuse what a worker would refuse, as far as can be told without connecting to anything."""
    for cluster in (*settings.sources.values(), settings.output):
        check_properties(cluster)
    Enricher(settings)
    with open_pipeline(None, settings.model, settings.dust_map, chosen_galaxies(settings.galaxies)):
        pass


class Worker:
    """Runs until `stop` is set or, with `to_end`, until the topics' present end."""

    def __init__(
        self,
        settings: Settings,
        stop: threading.Event,
        report: Callable[[Report], object],
        to_end: bool = False,
    ) -> None:
        self._settings = settings
        self._stop = stop
        self._report = report
        self._to_end = to_end
        self._next_heartbeat = self._next_bookmarks = self._next_expiry = 0.0
        self._expired = 0

    def run(self) -> None:
        while True:
            try:
                with ExitStack() as stack, suppress(_StoppedError):
                    self._open(stack)
                    self._serve()
            except LostBrokersError as error:
                if self._stop.is_set():
                    raise
                log.warning("%s; connecting afresh", error)
            else:
                return

    def _open(self, stack: ExitStack) -> None:
        settings = self._settings
        self._consumers: list[SourceConsumer] = []
        self._in_hand: dict[str, Delivery] = {}  # by source
        self._enricher = Enricher(settings)
        metadata = self._check_clusters()
        self._pipeline = open_pipeline(
            settings.history.location(),
            settings.model,
            settings.dust_map,
            chosen_galaxies(settings.galaxies, self._await_index),
            expiry_days=settings.history.expiry_days,
            progress=self._await_upgrade,
        )
        stack.enter_context(self._pipeline)
        output = settings.output
        topics = settings.written_topics
        headers = _CONTAINER_HEADERS if output.framing == "container" else None
        self._publisher = Publisher(output, topics, self._await_output, headers)
        stack.callback(self._publisher.close)

        refresh_seconds = min(source.refresh_seconds for source in settings.sources.values())
        self._output_watcher = OutputWatcher(output, topics, refresh_seconds)
        watchers = {
            name: SourceWatcher(source, metadata[name]) for name, source in settings.sources.items()
        }
        bookmarks = self._await_bookmarks(metadata, watchers)
        self._enricher.warm_up(self._pipeline)
        for watcher in (self._output_watcher, *watchers.values()):
            stack.enter_context(closing(watcher)).start()
        for name, source in settings.sources.items():
            consumer = SourceConsumer(name, source, watchers[name], bookmarks[name], self._to_end)
            self._consumers.append(stack.enter_context(closing(consumer)))

    def _check_clusters(self) -> dict[str, ClusterMetadata]:
        settings = self._settings
        metadata = {name: fetch_metadata(source) for name, source in settings.sources.items()}
        output_id = fetch_metadata(settings.output).cluster_id
        for name, source in settings.sources.items():
            if self._to_end:
                _require_topics(source, metadata[name].topics)
            if metadata[name].cluster_id == output_id and name != RETRY_SOURCE:
                self._refuse_own_topics(name, source)
        return metadata

    def _refuse_own_topics(self, name: str, source: Source) -> None:
        """Reading to the end cannot go round for ever, but only `retry` reads the private topic."""
        own = list(filter(source.reads, self._settings.written_topics))
        if self._to_end:
            own = [topic for topic in own if topic == self._settings.output.private_topic]
        if own:
            raise InputError(f"source {name} would read {own[0]}, which the worker writes")

    def _await_bookmarks(
        self, metadata: dict[str, ClusterMetadata], watchers: dict[str, SourceWatcher]
    ) -> Bookmarks:
        while True:
            try:
                return open_bookmarks(self._store, self._settings, metadata, watchers)
            except StoreUnavailable as error:
                self._report(Heartbeat({"history": str(error)}, {}, {}, 0))
            except KafkaException as error:  # as while a new cluster sets its groups up
                log.warning("no offsets to start from: %s; still trying", error.args[0].str())
            if self._stop.wait(_HEARTBEAT_SECONDS):
                raise _StoppedError

    @property
    def _store(self) -> Store:
        assert self._pipeline.store is not None
        return self._pipeline.store

    def _serve(self) -> None:
        consumers = self._consumers
        busy = False
        while self._in_hand or not all(consumer.done for consumer in consumers):
            # No source waits for messages while another has some.
            wait = 0 if busy and len(consumers) > 1 else _IDLE_SECONDS / len(consumers)
            busy = False
            for consumer in consumers:
                if not self._stop.is_set():
                    self._heartbeat()
                    busy |= self._take_turn(consumer, wait)
            if self._stop.is_set():
                break
            if busy:  # the history judges age by the alerts' dates too, so it needs some first
                self._expire()
            if time.monotonic() > self._next_bookmarks:
                self._save_bookmarks()
        self._save_bookmarks()
        self._next_heartbeat = 0.0
        self._heartbeat()
        self._report(Leaving())

    def _take_turn(self, consumer: SourceConsumer, wait: float) -> bool:
        """Whether a batch of this source was delivered. One that must wait holds up no other."""
        if consumer.name in self._in_hand:
            self._stop.wait(wait)
            consumer.stay_in_group()
        elif messages := consumer.read(self._settings.batch_size, wait):
            if consumer.name == RETRY_SOURCE:
                messages = to_retry(messages, self._settings.output)
            batch = Batch(messages, self._enricher, self._pipeline)
            delivery = Delivery(batch, consumer, self._publisher, self._settings.output)
            self._in_hand[consumer.name] = delivery
        else:
            return False
        delivered = self._in_hand[consumer.name].attempt(self._stay_in_groups)
        if delivered or consumer.revoked:
            del self._in_hand[consumer.name]
        if delivered:
            self._report(delivered)
        return delivered is not None

    def _await_output(self, outage: str | None) -> None:
        self._stay_in_groups()
        if outage:
            self._heartbeat(outage)

    def _await_upgrade(self, done: int, total: int) -> None:
        self._report(Upgrading(done, total))
        if self._stop.is_set():
            raise _StoppedError

    def _await_index(self, count: int) -> None:
        self._await_upgrade(count, count)

    def _stay_in_groups(self) -> None:
        for consumer in self._consumers:
            consumer.stay_in_group()

    def _heartbeat(self, output_outage: str | None = None) -> None:
        if time.monotonic() < self._next_heartbeat:
            return
        self._next_heartbeat = time.monotonic() + _HEARTBEAT_SECONDS
        outages = {"output": output_outage or self._output_watcher.outage}
        lags = {}
        missed = {}
        for consumer in self._consumers:
            outages[f"source {consumer.name}"] = consumer.outage
            missed[consumer.name] = consumer.positions.missed
            consumer.positions.missed = 0
            if consumer.lag is not None:
                lags[consumer.name] = consumer.lag
        for delivery in self._in_hand.values():
            outages.update(delivery.outages)
        waiting = {service: cause for service, cause in outages.items() if cause}
        self._report(Heartbeat(waiting, lags, missed, self._expired))
        self._expired = 0

    def _save_bookmarks(self) -> None:
        self._next_bookmarks = time.monotonic() + _BOOKMARK_SECONDS
        unsaved = {each.name: each.positions.unsaved for each in self._consumers}
        if any(unsaved.values()):
            with suppress(StoreUnavailable):  # they are kept for the next time
                save_bookmarks(self._store, self._settings, unsaved)
                for positions in unsaved.values():
                    positions.clear()

    def _expire(self) -> None:
        if time.monotonic() < self._next_expiry:
            return
        count = 0
        with suppress(StoreUnavailable):  # the next batch will find out, and wait
            count = self._store.expire(_EXPIRY_OBJECTS)
        self._expired += count
        if count < _EXPIRY_OBJECTS:
            self._next_expiry = time.monotonic() + _EXPIRY_SECONDS


def _require_topics(source: Source, present: Collection[str]) -> None:
    absent = [topic for topic in source.topics if topic not in present]
    if absent or not any(map(source.reads, present)):
        which = ", ".join(absent) or "that fits the pattern"
        raise InputError(f"{source.servers} has no topic {which}")
