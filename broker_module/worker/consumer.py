"""The worker's membership of a consumer group: batches in, offsets committed.

A rebalance repeats nothing, because Kafka's eager protocol lets a member commit until it next
polls, and we poll again only once the last batch is committed.
"""

from __future__ import annotations

import logging
import time
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition, libversion
from confluent_kafka.admin import ClusterMetadata

from broker_module.avro.limits import MIB
from broker_module.kafka.cluster import open_client
from broker_module.kafka.errors import REFUSALS, ClientErrors, ClusterError
from broker_module.settings.sections import Source
from broker_module.worker.topic_watch import Partition, TopicWatcher

_BATCH_BYTES = 46 * MIB
_GATHER_SECONDS = 0.1  # how long a batch waits for more messages after its first
_COMMIT_SECONDS = 2.0  # how long a commit is awaited between two polls
_CONFIG = {
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "auto.offset.reset": "earliest",
    "partition.assignment.strategy": "roundrobin",
    "max.poll.interval.ms": 300_000,
    "heartbeat.interval.ms": 1000,
    "socket.keepalive.enable": True,
    "queued.max.messages.kbytes": 48 * 1024,
    "fetch.max.bytes": 8 * MIB,
    "max.partition.fetch.bytes": 4 * MIB,
    "fetch.wait.max.ms": 100,
    "receive.message.max.bytes": 1024 * MIB,  # a message that cannot be fetched stalls for ever
    # Otherwise a full queue stops the fetching for a second.
    **({"fetch.queue.backoff.ms": 20} if libversion()[1] >= 0x02020000 else {}),
}

log = logging.getLogger(__name__)


class SourceConsumer:
    """One source. With `to_end`, it is `done` after what its topics held at the start."""

    def __init__(self, name: str, source: Source, metadata: ClusterMetadata, to_end: bool) -> None:
        self.name, self._source = name, source
        self.watch = TopicWatcher(source, metadata)
        self.revoked = False  # whether the last batch's partitions have since been taken from us
        self._batch: list[Any] = []
        self._topics: list[str] | None = None
        self._uncommitted: dict[Partition, int] = {}
        self._committing = False  # whether those are on their way to the cluster
        self._unfinished: set[Partition] | None = None  # None while the group is rebalancing
        self._errors = ClientErrors()
        config = {"group.id": source.group, "enable.partition.eof": to_end}
        config.update(self._errors.callbacks(), on_commit=self._answered)
        try:
            if source.start == "latest":
                self.watch.skip_backlog()
            self._ends = self.watch.ends() if to_end else None
            self._consumer = open_client(Consumer, source, {**_CONFIG, **config})
        except BaseException:
            self.watch.close()
            raise
        interval = source.client_config().get("max.poll.interval.ms", 300_000)
        self._poll_limit, self._polled = float(interval) / 1000, time.monotonic()
        self.watch.start()

    @property
    def done(self) -> bool:
        return self._ends is not None and self._unfinished == set() and not self._uncommitted

    def read(self, count: int, wait: float) -> list[Any]:
        """Up to `count` messages; waits at most `wait` seconds for the first."""
        self._follow_topics()
        if not self._commit():
            self._poll_and_put_back(1.0)
            return []
        poll, size, deadline = self._consumer.poll, 0, 0.0
        batch = self._batch = []
        message = poll(wait)
        while message is not None:
            if (message.error() is None and self._ends is None) or self._wanted(message):
                batch.append(message)
                size += len(message)
                if len(batch) >= count or size >= _BATCH_BYTES:
                    break
            elif self.done:
                break
            message = poll(0)
            if message is None:
                now = time.monotonic()
                deadline = deadline or now + _GATHER_SECONDS
                message = poll(deadline - now) if now < deadline else None
        self._batch, self._polled, self.revoked = [], time.monotonic(), False
        return batch

    def commit(self, messages: list[Any]) -> None:
        """Commit these messages. Until that succeeds, `read` tries again and gives no others."""
        if self.revoked:
            log.warning("the group moved on during a delay: %d messages will repeat", len(messages))
            return
        self._uncommitted = {(each.topic(), each.partition()): each.offset() for each in messages}
        self._committing = False
        self._commit()

    def stay_in_group(self, sent: bool) -> None:
        """Call often while held up. A poll lets a rebalance go ahead, and so may set `revoked`.

        That is harmless until the batch has been `sent`; after that we poll only when we must.
        """
        if time.monotonic() - self._polled > self._poll_limit * (0.7 if sent else 0.03):
            self._poll_and_put_back(0)

    def close(self) -> None:
        self.watch.close()
        self._consumer.close()

    def _poll_and_put_back(self, wait: float) -> None:
        message = self._consumer.poll(wait)
        while message is not None and message.error():  # news of an eviction comes before it
            self._wanted(message)
            message = self._consumer.poll(0)
        self._polled = time.monotonic()
        if message is not None and self._wanted(message):
            place = TopicPartition(message.topic(), message.partition(), message.offset())
            try:
                self._consumer.seek(place)
            except KafkaException as error:
                raise ClusterError(f"source {self.name}: {error.args[0].str()}") from None

    def _commit(self) -> bool:
        """Whether the cluster now has all our offsets.

        A synchronous commit cannot be given a timeout, and we must get back to polling: librdkafka
        does not reconnect to a restarted cluster while messages fetched from it are still queued.
        """
        if not self._uncommitted:
            return True
        offsets = [TopicPartition(*each, last + 1) for each, last in self._uncommitted.items()]
        if not self._committing:
            self._committing = True
            self._consumer.commit(offsets=offsets, asynchronous=True)
        try:
            answers = self._consumer.committed(offsets, _COMMIT_SECONDS)
        except KafkaException:
            return False
        if all(each.offset > self._uncommitted[each.topic, each.partition] for each in answers):
            self._uncommitted = {}
        return not self._uncommitted

    def _answered(self, error: KafkaError | None, partitions: list[TopicPartition]) -> None:
        self._committing = False
        if error := error or next((each.error for each in partitions if each.error), None):
            self._complain(error, "could not commit: ")

    def _wanted(self, message: Any) -> bool:
        error, partition = message.error(), (message.topic(), message.partition())
        if error is None:
            if self._ends is None or message.offset() < self._ends.get(partition, 0):
                return True
        elif error.code() != KafkaError._PARTITION_EOF:
            self._complain(error)
            return False
        if self._unfinished:
            self._unfinished.discard(partition)
        return False

    def _complain(self, error: KafkaError, doing: str = "") -> None:
        text = f"source {self.name}: {doing}{error.str()}"
        if error.fatal() or error.code() in REFUSALS:
            raise ClusterError(text)
        log.warning("%s", text)

    def _follow_topics(self) -> None:
        if self._errors.latest is not None and self._errors.latest.fatal():
            self._complain(self._errors.latest)
        topics = self.watch.topics
        if topics == self._topics:
            return
        self._topics = topics
        if absent := sorted(set(self._source.topics).difference(topics)):
            log.warning(
                "source %s has no topic %s, or may not read it; waiting",
                self.name,
                ", ".join(absent),
            )
        if topics:
            log.info("source %s: reading %s", self.name, ", ".join(topics))
            self._consumer.subscribe(topics, on_assign=self._assigned, on_revoke=self._revoked)
        else:
            if not absent:
                log.warning("source %s has no topic that fits its pattern; waiting", self.name)
            self._consumer.unsubscribe()

    def _assigned(self, _: Consumer, partitions: list[TopicPartition]) -> None:
        self._unfinished = {(each.topic, each.partition) for each in partitions}
        log.info("source %s: assigned %d partitions", self.name, len(partitions))

    def _revoked(self, *_: object) -> None:
        if self._uncommitted:  # trying again from inside this callback can block for ever
            log.warning("source %s: the last batch may repeat", self.name)
        self._batch.clear()  # not started on: their next owner reads them
        self._uncommitted, self._unfinished, self.revoked = {}, None, True
