"""Asking a cluster for offsets, and reading a topic up to the end that it had at the start."""

from __future__ import annotations

import time
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from typing import Any, Callable

from confluent_kafka import OFFSET_BEGINNING, OFFSET_END, Consumer, KafkaException, TopicPartition
from confluent_kafka.admin import ClusterMetadata

from broker_module.kafka.errors import REFUSALS

_FIRST_TRY_SECONDS = 2.0
_RETRY_SECONDS = 0.1

Partition = tuple[str, int]  # a topic, and the partition's number in it
Offsets = dict[Partition, int]


def partitions_of(metadata: ClusterMetadata, topics: Iterable[str]) -> list[Partition]:
    """The partitions of those of the topics that exist."""
    present = [name for name in topics if name in metadata.topics]
    return [(name, number) for name in present for number in metadata.topics[name].partitions]


def start_offsets(client: Consumer, partitions: Iterable[Partition], timeout: float) -> Offsets:
    """The offset of each partition's oldest message."""
    return _edges(client, partitions, OFFSET_BEGINNING, timeout)


def end_offsets(client: Consumer, partitions: Iterable[Partition], timeout: float) -> Offsets:
    """The offset that each partition's next message will get."""
    return _edges(client, partitions, OFFSET_END, timeout)


def commits(
    client: Consumer, partitions: Iterable[Partition], timeout: float
) -> dict[Partition, TopicPartition]:
    """What the client's group has committed. Partitions with no commit are left out."""
    asked = [TopicPartition(*each) for each in partitions]
    answers = _ask(client.committed, asked, timeout)
    return {partition: answer for partition, answer in answers.items() if answer.offset >= 0}


def skip_backlog(client: Consumer, ends: Offsets, timeout: float) -> None:
    """Start the client's group at `ends`, unless it has committed in any of those partitions.

    Kafka's own `auto.offset.reset=latest` would also skip the first messages of every partition
    and topic that appears later.
    """
    if ends and not commits(client, ends, timeout):
        offsets = [TopicPartition(*partition, end) for partition, end in ends.items()]
        with suppress(KafkaException):  # a group that has members refuses, and has started anyway
            client.commit(offsets=offsets, asynchronous=False)


class EndOfTopics:
    """Tells a reader when it has had all that its partitions held at the start.

    The consumer needs `enable.partition.eof`, since a partition may be empty or may end in a
    transaction's marker.
    """

    def __init__(self, ends: Mapping[Partition, int]) -> None:
        self.ends = ends
        self._unfinished: set[Partition] | None = None

    @property
    def reached(self) -> bool:
        return self._unfinished == set()

    def assign(self, partitions: Collection[Partition] | None) -> None:
        """Say which partitions are the reader's; None while its group is deciding."""
        self._unfinished = None if partitions is None else set(partitions)

    def includes(self, event: Any) -> bool:
        """Whether this message, or this notice that a partition has no more, is within the end."""
        partition = (event.topic(), event.partition())
        is_message = event.error() is None
        end = self.ends.get(partition, 0)
        next_offset = event.offset() + is_message
        if self._unfinished and (next_offset >= end or not is_message):
            self._unfinished.discard(partition)
        return next_offset <= end


def _edges(client: Consumer, partitions: Iterable[Partition], edge: int, timeout: float) -> Offsets:
    # Kafka takes the two edges' constants as times too, which asks for all partitions at once.
    asked = [TopicPartition(*each, edge) for each in partitions]
    answers = _ask(client.offsets_for_times, asked, timeout)
    return {partition: answer.offset for partition, answer in answers.items()}


def _ask(
    request: Callable[[list[TopicPartition], float], list[TopicPartition]],
    asked: list[TopicPartition],
    timeout: float,
) -> dict[Partition, TopicPartition]:
    """Ask until `timeout`: a partition or group that is new, or is moving, has no leader yet."""
    # A request to a broker that has just stopped waits its whole time, so the first are short.
    deadline = time.monotonic() + timeout
    patience = min(timeout, _FIRST_TRY_SECONDS)
    while True:
        try:
            answers = request(asked, patience) if asked else []
            if errors := [answer.error for answer in answers if answer.error]:
                raise KafkaException(errors[0])
        except KafkaException as failure:
            left = deadline - time.monotonic()
            if left < _RETRY_SECONDS or failure.args[0].code() in REFUSALS:
                raise
            patience = min(2 * patience, left)
            time.sleep(_RETRY_SECONDS)
        else:
            return {(answer.topic, answer.partition): answer for answer in answers}
