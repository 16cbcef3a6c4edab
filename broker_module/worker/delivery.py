"""The worker, and its one delivery path: store, produce, confirm delivery, commit offsets."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Collection
from contextlib import ExitStack, suppress
from typing import Any, Callable

from broker_module.avro.registry import RegistryUnavailable
from broker_module.errors import InputError
from broker_module.history.store import StoreUnavailable
from broker_module.kafka.cluster import fetch_metadata
from broker_module.kafka.errors import LostBrokersError
from broker_module.kafka.producer import Publisher
from broker_module.packets.framing import object_keys
from broker_module.settings.sections import Settings, Source
from broker_module.worker.consumer import SourceConsumer
from broker_module.worker.counts import BatchCounts
from broker_module.worker.enricher import Enriched, Enricher, Item, Reasons
from broker_module.worker.rejections import reject
from broker_module.worker.reports import Heartbeat, Leaving, Report

_CONTAINER_HEADERS = [("_format", b"avro")]  # without it, hop-client sees only bytes
_IDLE_SECONDS = 0.1
_HEARTBEAT_SECONDS = 1.0
_LONGEST_BACKOFF_SECONDS = 5.0
_EXPIRY_SECONDS = 600.0
_EXPIRY_OBJECTS = 500  # between two batches

log = logging.getLogger(__name__)


class Worker:
    """Runs until `stop` is set or, with `to_end`, until the topics' present end."""

    def __init__(
        self,
        settings: Settings,
        stop: threading.Event,
        report: Callable[[Report], object],
        to_end: bool = False,
    ) -> None:
        self._settings, self._stop, self._report, self._to_end = settings, stop, report, to_end
        self._consumers: list[SourceConsumer] = []
        self._next_heartbeat = self._next_expiry = 0.0
        self._expired = 0

    def run(self) -> None:
        while True:
            try:
                return self._serve()
            except LostBrokersError as error:
                if self._stop.is_set():
                    raise
                log.warning("%s; connecting afresh", error)
                self._consumers = []

    def _serve(self) -> None:
        with ExitStack() as stack:
            self._open(stack)
            consumers, busy = self._consumers, False
            while not (self._stop.is_set() or all(consumer.done for consumer in consumers)):
                wait, busy = (
                    0 if busy and len(consumers) > 1 else _IDLE_SECONDS / len(consumers),
                    False,
                )
                for consumer in consumers:
                    self._heartbeat({})
                    if messages := consumer.read(self._settings.batch_size, wait):
                        self._handle(consumer, messages)
                        busy = True
                self._expire()
            self._report(Leaving())

    def _open(self, stack: ExitStack) -> None:
        settings = self._settings
        found = {name: fetch_metadata(source) for name, source in settings.sources.items()}
        ours = fetch_metadata(settings.output).cluster_id
        for name, source in settings.sources.items():
            if self._to_end:
                _require_topics(source, found[name].topics)
            elif found[name].cluster_id == ours:
                for topic in filter(source.reads, settings.written_topics):
                    raise InputError(f"source {name} would read {topic}, which the worker writes")
        self._enricher = Enricher(settings)
        stack.enter_context(self._enricher.store)
        headers = _CONTAINER_HEADERS if settings.output.framing == "container" else None
        self._publisher = Publisher(
            settings.output, settings.written_topics, self._await_output, headers
        )
        stack.callback(self._publisher.close)
        self._enricher.warm_up()
        for name, source in settings.sources.items():
            self._consumers.append(SourceConsumer(name, source, found[name], self._to_end))
            stack.callback(self._consumers[-1].close)

    def _handle(self, consumer: SourceConsumer, messages: list[Any]) -> None:
        counts, reasons = BatchCounts(consumer.name, messages), Reasons()
        chunks = self._enricher.chunks([message.value() for message in messages], reasons)
        for number, chunk in enumerate(chunks):
            parts = self._enrich_patiently(consumer, chunk, reasons, sent=number > 0)
            if parts is None:
                return
            for part in parts:
                counts.add(part, self._deliver(part, reasons))
        if reasons:
            rejected = [(messages[index], reasons[index]) for index in sorted(reasons)]
            reject(self._publisher, self._settings.output.rejected_topic, consumer.name, rejected)
        delivered = counts.finish(len(reasons))
        consumer.commit(messages)
        self._report(delivered)

    def _enrich_patiently(
        self, consumer: SourceConsumer, chunk: list[Item], reasons: Reasons, sent: bool
    ) -> list[Enriched] | None:
        """Waits out outages. None if the batch must be left, uncommitted, for somebody else."""
        backoff = 0.1
        while True:
            try:
                parts = self._enricher.enrich(chunk, reasons)
            except (StoreUnavailable, RegistryUnavailable) as error:
                service = "history" if isinstance(error, StoreUnavailable) else "registry"
                outages = {service: str(error)}
            else:
                self._stay_in_groups(sent)
                return None if consumer.revoked else parts
            until = time.monotonic() + backoff
            backoff = min(2 * backoff, _LONGEST_BACKOFF_SECONDS)
            while time.monotonic() < until:
                self._heartbeat(outages)
                self._stay_in_groups(sent)
                if self._stop.wait(0.1) or consumer.revoked:
                    return None

    def _deliver(self, part: Enriched, reasons: Reasons) -> list[int]:
        """Send the packets. Returns those too large to send, whose messages get a reason."""
        output, publisher = self._settings.output, self._publisher
        names = object_keys(part.packets) if output.framing == "fink" else []
        publisher.send(output.topic, part.keys, part.values, publisher.spread(output.topic, names))
        for topic, rows in part.routes.items():
            keys, values = [part.keys[i] for i in rows], [part.values[i] for i in rows]
            partitions = publisher.spread(topic, [names[i] for i in rows] if names else [])
            publisher.send(topic, keys, values, partitions)
        refused = {(message.topic, message.value) for message in publisher.confirm()}
        unsent = []
        for topic, value in refused:
            rows = [row for row, sent in enumerate(part.values) if sent == value]
            reason = f"its packet of {len(value):,} bytes is too large for the topic {topic}"
            reasons.update((part.origins[row], reason) for row in rows)
            unsent += rows if topic == output.topic else []
        return unsent

    def _await_output(self, outage: str | None) -> None:
        self._stay_in_groups(sent=True)
        if outage:
            self._heartbeat({"output": outage})

    def _stay_in_groups(self, sent: bool) -> None:
        for consumer in self._consumers:
            consumer.stay_in_group(sent)

    def _heartbeat(self, outages: dict[str, str]) -> None:
        if time.monotonic() < self._next_heartbeat:
            return
        self._next_heartbeat = time.monotonic() + _HEARTBEAT_SECONDS
        watches = {consumer.name: consumer.watch for consumer in self._consumers}
        down = {f"source {name}": each.outage for name, each in watches.items() if each.outage}
        lags = {name: each.lag for name, each in watches.items() if each.lag is not None}
        self._report(Heartbeat(outages | down, lags, self._expired))
        self._expired = 0

    def _expire(self) -> None:
        if time.monotonic() < self._next_expiry:
            return
        count = 0
        with suppress(StoreUnavailable):  # the next batch will find out, and wait
            count = self._enricher.store.expire(_EXPIRY_OBJECTS)
        self._expired += count
        if count < _EXPIRY_OBJECTS:
            self._next_expiry = time.monotonic() + _EXPIRY_SECONDS


def _require_topics(source: Source, present: Collection[str]) -> None:
    absent = [topic for topic in source.topics if topic not in present]
    if absent or not any(map(source.reads, present)):
        which = ", ".join(absent) or "that fits the pattern"
        raise InputError(f"{source.servers} has no topic {which}")
