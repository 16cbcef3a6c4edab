"""Sending alerts to a topic, flat out or paced."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator
from typing import Callable

from broker_module.kafka.errors import ClusterError
from broker_module.kafka.producer import Outgoing, Publisher
from broker_module.schema.epochs import SECONDS_A_DAY
from broker_module.settings.sections import Cluster

_CONFIRM_EVERY = 1000
# Alerts are mostly cutouts, which shrink little, and lz4 is the cheaper for a worker to undo.
_CONFIG = {"compression.type": "lz4", "compression.level": -1, "linger.ms": 20}

Timed = tuple[float, bytes]  # an alert's MJD and its message


def paced(
    messages: Iterable[Timed], rate: float | None = None, speed: float | None = None
) -> Iterator[bytes]:
    """At most `rate` messages a second, and at most `speed` times as fast as they were observed."""
    started = time.monotonic()
    first = None
    for count, (mjd, message) in enumerate(messages):
        first = mjd if first is None else first
        due = max(
            count / rate if rate else 0, (mjd - first) * SECONDS_A_DAY / speed if speed else 0
        )
        if (early := started + due - time.monotonic()) > 0:
            time.sleep(early)
        yield message


class Replay:
    """Creates the topic if need be. Messages have no key, as the surveys' have none."""

    def __init__(self, cluster: Cluster, topic: str) -> None:
        self._topic = topic
        self._publisher = Publisher(cluster, [topic], _give_up, config=_CONFIG)

    def send(
        self, messages: Iterable[bytes], progress: Callable[[int], object] | None = None
    ) -> int:
        """Returns once the cluster has them all, with their number."""
        count = 0
        for count, message in enumerate(messages, 1):
            self._publisher.queue(Outgoing(self._topic, None, message))
            if progress:
                progress(1)
            if count % _CONFIRM_EVERY == 0:
                self._confirm()
        self._confirm()
        return count

    def _confirm(self) -> None:
        if too_large := self._publisher.confirm():
            raise ClusterError(
                f"an alert of {len(too_large[0].value):,} bytes is too large for the topic "
                f"{self._topic}: raise its max.message.bytes"
            )


def _give_up(outage: str | None) -> None:
    if outage:
        raise ClusterError(outage)
