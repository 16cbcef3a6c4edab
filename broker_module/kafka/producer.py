"""Writing messages to a cluster, idempotently, and waiting until it has confirmed them."""

from __future__ import annotations

import itertools
import time
import zlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Callable, NamedTuple

from confluent_kafka import KafkaError, KafkaException, Producer

from broker_module.avro.limits import MIB
from broker_module.kafka.cluster import LARGEST_MESSAGE, ensure_topics, open_client
from broker_module.kafka.errors import ClientErrors, ClusterError
from broker_module.settings.sections import Cluster

_TOO_LARGE = (KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.RECORD_LIST_TOO_LARGE)
_SLOW_SECONDS = 10.0  # without an acknowledgement, before it is called an outage
_BATCH_BYTES = 1_000_000  # of a partition's messages, before compression
_LINGER_SECONDS = 0.1  # so that batches are whole; a flush does not wait for it
PRODUCER_CONFIG = {
    "enable.idempotence": True,
    "message.timeout.ms": 0,  # an outage is waited out, however long
    "delivery.report.only.error": True,  # so no Python runs for a message that arrives
    # Every packet repeats the schema. lz4 sees 64 kB at a time, and zstd a whole batch.
    "compression.type": "zstd",
    "compression.level": 1,
    "partitioner": "murmur2_random",  # as Java's producer
    "batch.size": _BATCH_BYTES,
    "linger.ms": 1000 * _LINGER_SECONDS,
    "message.max.bytes": LARGEST_MESSAGE,
    "queue.buffering.max.kbytes": 64 * MIB // 1024,
    "socket.keepalive.enable": True,
}

Headers = list[tuple[str, bytes]]
REASON = "reason"  # the header that marks a rejected message
ANY = -1  # as a partition: the key decides


def is_rejection(message: Any) -> bool:
    """The private topic holds rejected messages as well as packets."""
    return any(name == REASON for name, _ in message.headers() or ())


class Outgoing(NamedTuple):
    topic: str
    key: bytes | None
    value: bytes
    partition: int = ANY
    headers: Headers | None = None  # None: the publisher's


class Publisher:
    """Writes to `topics`, and creates those that are missing. `config` overrides our defaults.

    While the cluster holds us up, `waiting` is called four times a second: with None at first, and
    with the cause once the delay is an outage. It may raise, to give up.
    """

    def __init__(
        self,
        cluster: Cluster,
        topics: list[str],
        waiting: Callable[[str | None], None],
        headers: Headers | None = None,
        config: Mapping[str, Any] | None = None,
    ) -> None:
        metadata = ensure_topics(cluster, topics)
        self._sizes = {name: len(metadata.topics[name].partitions) for name in topics}
        self._servers = cluster.servers
        self._waiting = waiting
        self._headers = headers or []
        self._errors = ClientErrors()
        self._failed: list[tuple[KafkaError, Outgoing]] = []
        self._queued_bytes = Counter[str]()  # by topic: what `send` was given since the last flush
        callbacks = {**self._errors.callbacks(), "on_delivery": self._report}
        self._producer = open_client(
            Producer, cluster, {**PRODUCER_CONFIG, **callbacks, **(config or {})}
        )

    def close(self) -> None:
        """Give up whatever is still queued."""
        self._producer.purge(blocking=False)

    def send(
        self,
        topic: str,
        keys: Iterable[bytes | None],
        values: Iterable[bytes],
        partitions: Iterable[int] | None = None,
    ) -> None:
        """Queue messages, waiting for room if need be. Only `confirm` says that they arrived."""
        produce = self._producer.produce
        headers = self._headers
        size = 0
        for key, value, partition in zip(keys, values, partitions or itertools.repeat(ANY)):
            size += len(value or b"")
            try:
                produce(topic, value, key, partition, headers=headers)
            except (BufferError, KafkaException):
                self.queue(Outgoing(topic, key, value, partition))
        self._queued_bytes[topic] += size

    def spread(self, topic: str, names: Sequence[bytes]) -> list[int]:
        """A partition for each name, for messages whose key says nothing of their object."""
        return [zlib.crc32(name) % self._sizes[topic] for name in names]

    def queue(self, message: Outgoing) -> None:
        """Queue one message, waiting for room if need be."""
        topic, key, value, partition, headers = message

        def report(error: KafkaError | None, _: object) -> None:
            if error is not None:
                self._failed.append((error, message))

        while True:
            try:
                self._producer.produce(
                    topic, value, key, partition, report, headers=headers or self._headers
                )
            except BufferError:
                if len(self._producer):
                    self._drain()
                    continue
                self._failed.append((KafkaError(KafkaError.MSG_SIZE_TOO_LARGE), message))
            except KafkaException as error:
                self._failed.append((error.args[0], message))
            return

    def confirm(self) -> list[Outgoing]:
        """Wait until all is delivered, but for the messages returned, which are too large."""
        # The broker refuses a whole request, so each of its messages gets a second chance alone.
        return [message for message in self.flush() if not self.deliver(message)]

    def deliver(self, message: Outgoing) -> bool:
        """Send one message, with nothing else queued; False if it is too large."""
        self.queue(message)
        return not self.flush()

    def flush(self) -> list[Outgoing]:
        """Wait for the queue to empty. Returns what was refused for its size."""
        self._drain()
        failed = self._failed
        self._failed = []
        self._errors.latest = None
        for error, message in failed:
            if error.code() not in _TOO_LARGE:
                raise ClusterError(
                    f"cannot write to {message.topic} at {self._servers}: {error.str()}"
                )
        return [message for _, message in failed]

    def _report(self, error: KafkaError | None, sent: Any) -> None:
        if error is not None:
            partition = ANY if sent.partition() is None else sent.partition()
            message = Outgoing(sent.topic(), sent.key(), sent.value() or b"", partition)
            self._failed.append((error, message))

    def _await_whole_batches(self) -> None:
        """Wait until each partition has about one batch left.

        Whole batches go by themselves, one at a time. During a flush, librdkafka would spin on a
        core for as long as one of them waits for its turn.
        """
        queued = +self._queued_bytes
        self._queued_bytes.clear()
        if not queued:
            return
        last_bytes = _BATCH_BYTES * sum(self._sizes[topic] for topic in queued)
        n_last = len(self._producer) * last_bytes / sum(queued.values())
        deadline = time.monotonic() + _LINGER_SECONDS
        while len(self._producer) > n_last and (left := deadline - time.monotonic()) > 0:
            self._producer.poll(left)

    def _drain(self) -> None:
        since = time.monotonic()
        try:
            self._await_whole_batches()
            while self._producer.flush(0.25):
                slow = time.monotonic() - since > _SLOW_SECONDS
                outage = f"cannot deliver to Kafka at {self._servers}: {self._errors}"
                self._waiting(outage if slow else None)
        except KafkaException as error:  # one that the producer cannot survive
            raise ClusterError(f"{self._servers}: {error.args[0].str()}") from None
