"""A thread that keeps asking a source which topics it has, and how far behind our group is."""

from __future__ import annotations

import threading
from collections.abc import Iterable
from contextlib import suppress

from confluent_kafka import OFFSET_BEGINNING, OFFSET_END, Consumer, KafkaException, TopicPartition
from confluent_kafka.admin import ClusterMetadata

from broker_module.kafka.cluster import CONNECT_SECONDS, open_client
from broker_module.kafka.errors import ClientErrors, ClusterError
from broker_module.settings.sections import Source

Partition = tuple[str, int]


class TopicWatcher:
    """Patterns are matched here, not by librdkafka, whose syntax depends on how it was built.

    The group is then subscribed only to topics that exist, so an expired night stalls nothing.
    """

    def __init__(self, source: Source, metadata: ClusterMetadata) -> None:
        self._source = source
        self._errors = ClientErrors()
        self._client = self._connect()
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)
        self._note(metadata)
        self.lag: int | None = None  # messages that the whole group has yet to commit
        self.outage: str | None = None

    def _connect(self) -> Consumer:
        config = {"group.id": self._source.group, "enable.auto.commit": False}
        return open_client(Consumer, self._source, {**config, "error_cb": self._errors})

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        self._closed.set()
        if self._thread.ident is None:
            self._client.close()
        elif not self.outage:
            self._thread.join(1)

    def ends(self) -> dict[Partition, int]:
        """Where each partition ends now."""
        for _ in range(5):  # a new partition may have no leader yet
            with suppress(KafkaException):
                return self._offsets(self._partitions, OFFSET_END)
            self._closed.wait(1)
        raise ClusterError(f"{self._source.servers} does not say where its topics end")

    def skip_backlog(self) -> None:
        """Start a group that has never committed at the present end of its topics.

        Unlike `auto.offset.reset`, this still reads each later topic from its first message.
        """
        ends = self.ends()
        with suppress(KafkaException):  # a group that has members refuses: it has started
            if ends and max(self._committed(ends).values()) < 0:
                offsets = [TopicPartition(*each, end) for each, end in ends.items()]
                self._client.commit(offsets=offsets, asynchronous=False)

    def _watch(self) -> None:
        while not self._closed.is_set():
            try:
                self._note(self._client.list_topics(timeout=CONNECT_SECONDS))
            except KafkaException:
                self._client.poll(0)
                self.outage = f"cannot reach Kafka at {self._source.servers}: {self._errors}"
                self._client.close()  # it may have forgotten the brokers: see LostBrokersError
                self._client = self._connect()
            else:
                self._client.poll(0)
                self.outage = self._errors.latest = None
                with suppress(KafkaException):
                    self.lag = self._measure_lag(self._partitions) if self._partitions else 0
            self._closed.wait(self._source.refresh_seconds)
        self._client.close()

    def _note(self, metadata: ClusterMetadata) -> None:
        ours = {name: each for name, each in metadata.topics.items() if self._source.reads(name)}
        self._partitions = [(name, number) for name in ours for number in ours[name].partitions]
        self.topics = sorted(ours)

    def _measure_lag(self, partitions: list[Partition]) -> int:
        committed = self._committed(partitions)
        starts = self._offsets(partitions, OFFSET_BEGINNING)
        ends = self._offsets(partitions, OFFSET_END)
        return sum(max(ends[each] - max(committed[each], starts[each]), 0) for each in partitions)

    def _committed(self, partitions: Iterable[Partition]) -> dict[Partition, int]:
        asked = [TopicPartition(*each) for each in partitions]
        return _by_partition(self._client.committed(asked, CONNECT_SECONDS))

    def _offsets(self, partitions: list[Partition], edge: int) -> dict[Partition, int]:
        # Kafka takes these two constants as times too, which asks for all partitions at once.
        asked = [TopicPartition(*each, edge) for each in partitions]
        return _by_partition(
            self._client.offsets_for_times(asked, CONNECT_SECONDS) if asked else []
        )


def _by_partition(answers: list[TopicPartition]) -> dict[Partition, int]:
    for answer in answers:
        if answer.error:
            raise KafkaException(answer.error)
    return {(answer.topic, answer.partition): answer.offset for answer in answers}
