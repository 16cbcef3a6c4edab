"""librdkafka's built-in broker, for the demo.

It keeps only about 5 MB a partition, and forgets everything on exit.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from confluent_kafka import Producer


@contextmanager
def embedded_broker(topics: Iterable[str]) -> Iterator[str]:
    """Yields its address on loopback. It lives as long as the client that owns it."""
    owner = Producer({"test.mock.num.brokers": 1, "log_level": 0})
    for topic in topics:
        owner.list_topics(topic, timeout=10)  # which creates it
    (broker,) = owner.list_topics(timeout=10).brokers.values()
    yield f"{broker.host}:{broker.port}"
