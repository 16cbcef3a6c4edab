"""One batch's way through the worker: store, produce, confirm delivery, commit offsets."""

from __future__ import annotations

import time
from typing import Callable

from broker_module.avro.registry import RegistryUnavailable
from broker_module.history.store import StoreUnavailable
from broker_module.kafka.producer import Publisher
from broker_module.packets.framing import object_keys
from broker_module.settings.sections import Output
from broker_module.worker.consumer import SourceConsumer
from broker_module.worker.counts import BatchCounts
from broker_module.worker.enricher import Batch, Enriched
from broker_module.worker.rejections import Rejection, reject
from broker_module.worker.reports import Delivered

_FIRST_BACKOFF_SECONDS = 0.1
_LONGEST_BACKOFF_SECONDS = 5.0


class Delivery:
    """A batch in hand. While the history or a registry is down, it waits and `outages` says why."""

    def __init__(
        self, batch: Batch, consumer: SourceConsumer, publisher: Publisher, output: Output
    ) -> None:
        self._batch = batch
        self._consumer = consumer
        self._publisher = publisher
        self._output = output
        self._counts = BatchCounts(consumer.name, batch.messages)
        self._backoff = _FIRST_BACKOFF_SECONDS
        self._retry_at = 0.0
        self.outages: dict[str, str] = {}

    def attempt(self, stay_in_groups: Callable[[], None]) -> Delivered | None:
        """Deliver and commit the rest of the batch. None if it must wait, or is no longer ours."""
        batch = self._batch
        consumer = self._consumer
        if time.monotonic() < self._retry_at:
            return None
        while True:
            try:
                part = batch.next_part()
            except (StoreUnavailable, RegistryUnavailable) as error:
                service = "history" if isinstance(error, StoreUnavailable) else "registry"
                self.outages = {service: str(error)}
                self._retry_at = time.monotonic() + self._backoff
                self._backoff = min(2 * self._backoff, _LONGEST_BACKOFF_SECONDS)
                return None
            self.outages = {}
            stay_in_groups()
            if consumer.revoked:
                return None
            consumer.sending = True
            if part is None:
                break
            self._counts.add(part, self._send(part))
        rejections = [
            Rejection(batch.messages[origin], reason, batch.faults.get(origin), self._output)
            for origin, reason in sorted(batch.reasons.items())
        ]
        reject(self._publisher, self._output, consumer.name, rejections)
        delivered = self._counts.finish(rejections)
        consumer.commit()
        return delivered

    def _send(self, part: Enriched) -> list[int]:
        """Send the packets. Returns those too large to send, whose messages get a reason."""
        output = self._output
        publisher = self._publisher
        names = object_keys(part.packets) if output.framing == "fink" else []
        destinations = {output.topic: part.public, **part.routes}
        if output.private_topic:
            destinations[output.private_topic] = part.private
        for topic, rows in destinations.items():
            keys = [part.keys[i] for i in rows]
            values = [part.values[i] for i in rows]
            partitions = publisher.spread(topic, [names[i] for i in rows] if names else [])
            publisher.send(topic, keys, values, partitions)
        refused = {(message.topic, message.value) for message in publisher.confirm()}
        unsent = []
        for topic, value in refused:
            rows = [row for row, sent in enumerate(part.values) if sent == value]
            reason = f"its packet of {len(value):,} bytes is too large for the topic {topic}"
            self._batch.reasons.update((part.origins[row], reason) for row in rows)
            if topic not in part.routes:
                unsent += rows
        return unsent
