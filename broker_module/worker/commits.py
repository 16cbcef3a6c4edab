"""Committing offsets without ever blocking for long.

A synchronous commit cannot be given a timeout, and a worker must get back to polling: librdkafka
does not reconnect to a restarted cluster while messages fetched from it are still queued.
"""

from __future__ import annotations

import time

from confluent_kafka import Consumer, KafkaException

from broker_module.kafka import offsets
from broker_module.kafka.offsets import Partition
from broker_module.worker.positions import Position

_WAIT_SECONDS = 2.0


class Commit:
    """Positions on their way to the cluster. Clear `sent` once it has answered, to send again."""

    def __init__(self, positions: dict[Partition, Position]) -> None:
        self.positions = positions
        self.sent = False
        self.begun_at = time.monotonic()

    def arrived(self, consumer: Consumer) -> bool:
        """Send them if need be, and wait a moment to see that the cluster has them."""
        if not self.sent:
            self.sent = True
            commits = [at.as_commit(partition) for partition, at in self.positions.items()]
            consumer.commit(offsets=commits, asynchronous=True)
        return fetch_commits(consumer, list(self.positions), _WAIT_SECONDS) == self.positions


def fetch_commits(
    consumer: Consumer, partitions: list[Partition], timeout: float
) -> dict[Partition, Position] | None:
    """The group's committed positions; None if the cluster does not give them in time."""
    try:
        commits = offsets.commits(consumer, partitions, timeout)
    except KafkaException:
        return None
    return {partition: Position.of_commit(commit) for partition, commit in commits.items()}
