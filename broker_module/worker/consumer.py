"""The worker's membership of a consumer group: batches in, offsets committed.

A rebalance repeats nothing, because Kafka's eager protocol lets a member commit until it next
polls, and we poll again only once the last batch is committed.
"""

from __future__ import annotations

import logging
import time
from collections.abc import Mapping
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from broker_module.avro.limits import MIB
from broker_module.kafka.cluster import CONNECT_SECONDS, consumer_config, open_client
from broker_module.kafka.errors import REFUSALS, ClientErrors, ClusterError
from broker_module.kafka.offsets import EndOfTopics, Partition
from broker_module.settings.sections import Source
from broker_module.worker.commits import Commit, fetch_commits
from broker_module.worker.positions import Position, Positions
from broker_module.worker.watchers import SourceWatcher

_BATCH_BYTES = 80 * MIB  # about 500 of Rubin's alerts, among which a batch's own cost is shared
_GATHER_SECONDS = 0.1  # how long a batch waits for more messages after its first
_PAUSE_SECONDS = 2.0  # after so long between two batches, the topics may no longer be the same
CONSUMER_CONFIG = {
    "enable.auto.commit": False,
    "enable.partition.eof": True,
    "partition.assignment.strategy": "roundrobin",
    "max.poll.interval.ms": 300_000,
    "heartbeat.interval.ms": 1000,
    "socket.keepalive.enable": True,
    "queued.max.messages.kbytes": 72 * 1024,  # with the fetch under way, that is the next batch
    "fetch.max.bytes": 8 * MIB,
    "max.partition.fetch.bytes": 4 * MIB,
    "fetch.wait.max.ms": 100,
    "receive.message.max.bytes": 1024 * MIB,  # a message that cannot be fetched stalls for ever
}

log = logging.getLogger(__name__)


class SourceConsumer:
    """Reads one source. With `to_end`, it is `done` after what its topics held at the start."""

    def __init__(
        self,
        name: str,
        source: Source,
        watcher: SourceWatcher,
        saved: Mapping[Partition, Position],
        to_end: bool,
    ) -> None:
        self.name = name
        self._source = source
        self._watcher = watcher
        self._to_end = to_end
        self.positions = Positions(name, saved, resume_saved=source.start == "latest")
        self.revoked = False  # whether the last batch's partitions have since been taken from us
        self.sending = False  # whether any packet of the last batch has been sent
        self._batch: list[Any] = []
        self._commit: Commit | None = None  # one that the cluster does not have yet
        interval = source.client_config().get("max.poll.interval.ms", 300_000)
        self._poll_limit = float(interval) / 1000
        self._read_at = self._polled_at = time.monotonic()
        self._connect()

    @property
    def done(self) -> bool:
        at_end = self._end is not None and self._end.reached
        return at_end and not (self._commit or self._outdated)

    @property
    def lag(self) -> int | None:
        """Messages that the whole group has yet to commit, once that is known."""
        return self._watcher.lag

    @property
    def outage(self) -> str | None:
        stuck = self._commit and time.monotonic() - self._commit.begun_at > CONNECT_SECONDS
        refusal = f"Kafka at {self._source.servers} takes no commit: {self._errors}"
        return self._watcher.outage or (refusal if stuck else None)

    def read(self, count: int, wait: float) -> list[Any]:
        """Up to `count` messages; waits at most `wait` seconds for the first."""
        self._follow_topics()
        if not self._await_commit():
            self._poll_and_put_back(1.0)
            return []
        batch = self._gather(count, wait)
        if batch and time.monotonic() - self._read_at > _PAUSE_SECONDS:
            self._watcher.refresh_topic_ids()
        self._read_at = self._polled_at = time.monotonic()
        self.revoked = self.sending = False
        if self._needs_new_client():
            return []
        if not batch:
            self.commit()  # a position can move without a message, past what retention removed
        return batch

    def commit(self) -> None:
        """Commit all that was read. Until that succeeds, `read` tries again and gives nothing."""
        if self.revoked:
            log.warning("source %s: the group moved on during a delay; a batch repeats", self.name)
        elif self._assigned and (moved := self.positions.finish_batch()):
            self._commit = Commit(moved)
            self._await_commit()

    def stay_in_group(self) -> None:
        """Call often while held up. A poll lets a rebalance go ahead, and so may set `revoked`.

        That is harmless until the batch is being sent; after that we poll only when we must.
        """
        self.positions.note_ends(self._watcher.ends)
        if time.monotonic() - self._polled_at > self._poll_limit * (0.7 if self.sending else 0.03):
            self._poll_and_put_back(0)

    def close(self) -> None:
        self._consumer.close()

    def _connect(self) -> None:
        self._errors = ClientErrors()
        self._subscribed: list[str] | None = None
        self._topic_ids: dict[str, str] = {}  # of every topic that this client has known
        self._assigned = False
        self._commit = None
        self._outdated: str | None = None  # why this client must be replaced
        self._end = EndOfTopics(self._watcher.present_ends()) if self._to_end else None
        config = {**consumer_config(self._source.refresh_seconds), **CONSUMER_CONFIG}
        config.update(self._errors.callbacks(), on_commit=self._on_commit)
        self._consumer = open_client(
            Consumer, self._source, {**config, "group.id": self._source.group}
        )

    def _needs_new_client(self) -> bool:
        if remade := self._watcher.remade(self._topic_ids):
            self._outdated = f"{', '.join(remade)} was deleted and made again"
        return self._outdated is not None

    def _follow_topics(self) -> None:
        if self._errors.latest is not None and self._errors.latest.fatal():
            self._report_error(self._errors.latest)
        self.positions.note_ends(self._watcher.ends)
        if self._needs_new_client():
            log.warning("source %s: %s; connecting afresh", self.name, self._outdated)
            self.close()
            self._connect()
        topics = list(self._watcher.topic_ids)
        if topics == self._subscribed:
            return
        self._subscribed = topics
        if absent := ", ".join(sorted(set(self._source.topics).difference(topics))):
            log.warning("source %s has no topic %s, or may not read it; waiting", self.name, absent)
        if topics:
            log.info("source %s: reading %s", self.name, ", ".join(topics))
            self._consumer.subscribe(topics, on_assign=self._on_assign, on_revoke=self._on_revoke)
        else:
            if not absent:
                log.warning("source %s has no topic that fits its pattern; waiting", self.name)
            self._consumer.unsubscribe()
            self.positions.forget_deleted({})

    def _gather(self, count: int, wait: float) -> list[Any]:
        poll = self._consumer.poll
        size = 0
        deadline = 0.0
        batch = self._batch = []
        event = poll(wait)
        while event is not None:
            if self._is_wanted(event):
                self._advance(event)
                if event.error() is None:
                    batch.append(event)
                    size += len(event) + len(event.key() or b"")
            if len(batch) >= count or size >= _BATCH_BYTES or self.done:
                break
            event = poll(0)
            if event is None:
                now = time.monotonic()
                deadline = deadline or now + _GATHER_SECONDS
                event = poll(deadline - now) if now < deadline else None
        self._batch = []
        return batch

    def _is_wanted(self, event: Any) -> bool:
        """False for an error, and for what lies past the end or is no longer ours."""
        error = event.error()
        if error is not None and error.code() != KafkaError._PARTITION_EOF:
            self._report_error(error)
            return False
        if (event.topic(), event.partition()) not in self.positions.next:
            return False
        return self._end is None or self._end.includes(event)

    def _advance(self, event: Any) -> None:
        partition = (event.topic(), event.partition())
        offset = event.offset()
        # Transactions and compaction leave gaps too, but those lie after the oldest message.
        if offset > self.positions.next[partition]:
            oldest, _ = self._consumer.get_watermark_offsets(
                TopicPartition(*partition), cached=True
            )
            self.positions.note_oldest(partition, min(oldest, offset))
        self.positions.advance(partition, offset + (event.error() is None))

    def _poll_and_put_back(self, wait: float) -> None:
        event = self._consumer.poll(wait)
        while event is not None and event.error():  # news of an eviction comes before it
            if self._is_wanted(event):
                self._advance(event)
            event = self._consumer.poll(0)
        self._polled_at = time.monotonic()
        if event is not None:
            place = TopicPartition(event.topic(), event.partition(), event.offset())
            try:
                self._consumer.seek(place)
            except KafkaException as error:
                raise ClusterError(f"source {self.name}: {error.args[0].str()}") from None

    def _await_commit(self) -> bool:
        """Whether the cluster now has all our offsets."""
        if (commit := self._commit) and commit.arrived(self._consumer):
            self.positions.note_committed(commit.positions)
            self._commit = None
        return self._commit is None

    def _report_error(self, error: KafkaError, doing: str = "") -> None:
        text = f"source {self.name}: {doing}{error.str()}"
        if error.fatal() or error.code() in REFUSALS:
            raise ClusterError(text)
        log.warning("%s", text)

    def _on_commit(self, error: KafkaError | None, partitions: list[TopicPartition]) -> None:
        if self._commit:
            self._commit.sent = False
        if error := error or next((each.error for each in partitions if each.error), None):
            self._report_error(error, "could not commit: ")

    def _on_assign(self, consumer: Consumer, assigned: list[TopicPartition]) -> None:
        partitions = [(each.topic, each.partition) for each in assigned]
        self._watcher.refresh_topic_ids()
        committed = fetch_commits(consumer, partitions, CONNECT_SECONDS)
        if committed is None:
            self._outdated = "Kafka did not give the group's offsets"
            consumer.assign([])
            return
        consumer.assign(self.positions.assign(partitions, committed, self._watcher.topic_ids))
        self._assigned = True
        if self._end is not None:
            self._end.assign(partitions)
        log.info("source %s: assigned %d partitions", self.name, len(partitions))

    def _on_revoke(self, *_: object) -> None:
        if self._commit:  # trying again from inside this callback can block for ever
            log.warning("source %s: the last batch may repeat", self.name)
        self._batch.clear()  # not started on: their next owner reads them
        self._commit = None
        self._assigned = False
        self.revoked = True
        if self._end is not None:
            self._end.assign(None)
