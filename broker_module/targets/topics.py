"""A topic of packets, as `targets` and the page read it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from broker_module.kafka.subscription import Subscription
from broker_module.kafka.topic_reader import TopicReader
from broker_module.packets.reading import PacketReader
from broker_module.settings.sections import Output, reveal


def every_packet(
    cluster: Output,
    follow: bool,
    private: bool,
    group: str | None = None,
    defaults: Mapping[str, Any] | None = None,
    timeout: float = 15.0,
    measure_backlog: bool = False,
) -> Subscription:
    """As `rb.subscribe`, but no repeat is dropped. The settings' `kafka` overrides `defaults`."""
    packets = PacketReader(reveal(cluster.registry_url))
    config = {**(defaults or {}), **cluster.client_config()}
    messages = TopicReader(
        cluster.servers,
        cluster.packet_topics(private),
        group=group or config.get("group.id"),
        start="earliest",
        follow=follow,
        config=config,
        timeout=timeout,
        measure_backlog=measure_backlog,
    )
    return Subscription(messages, packets, drop_repeats=False)
