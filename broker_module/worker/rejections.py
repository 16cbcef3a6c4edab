"""The rejected topic: a message's own key and value, with headers for its origin and the reason."""

from __future__ import annotations

import logging
from collections.abc import Iterable
from typing import Any

from broker_module.avro.limits import MAX_MESSAGE_BYTES
from broker_module.kafka.errors import ClusterError
from broker_module.kafka.producer import Outgoing, Publisher
from broker_module.settings.sections import Cluster, Settings, Source

RETRY_SOURCE = "(rejected)"
_USUAL_LIMIT = 1_000_000  # bytes that a broker accepts by default
_LONGEST_REASON = 500

log = logging.getLogger(__name__)


def retry_settings(settings: Settings) -> Settings:
    """The same settings, but with the rejected topic as the only source."""
    output = settings.output
    source = Source.model_construct(
        **{name: getattr(output, name) for name in Cluster.model_fields},
        topics=(output.rejected_topic,),
        group=f"{output.rejected_topic}-retry",
    )
    monitoring = settings.monitoring.model_copy(update={"port": None})  # the worker has it
    changes = {"sources": {RETRY_SOURCE: source}, "workers": 1, "monitoring": monitoring}
    return settings.model_copy(update=changes)


def place_of(source: str, message: Any) -> dict[str, Any]:
    """Where a message is, as the logs name it."""
    topic, partition, offset = message.topic(), message.partition(), message.offset()
    return {"source": source, "topic": topic, "partition": partition, "offset": offset}


def reject(
    publisher: Publisher, topic: str, source: str, rejected: Iterable[tuple[Any, str]]
) -> None:
    """Deliver each message with its reason, and as many of its bytes as the topic takes."""
    for message, reason in rejected:
        place, value = place_of(source, message), message.value() or b""
        log.warning("rejected: %s", reason, extra={"about": place})
        headers = {name: str(fact).encode() for name, fact in {**place, "size": len(value)}.items()}
        if source == RETRY_SOURCE:  # keep saying where it first came from
            headers.update(message.headers() or ())
        headers["reason"] = reason[:_LONGEST_REASON].encode(errors="replace")
        # The key goes too: in Fink's framing it is the schema, without which `retry` reads nothing.
        publisher.queue(
            Outgoing(topic, message.key(), value[:MAX_MESSAGE_BYTES], headers=[*headers.items()])
        )
    for rejection in publisher.flush():
        while not publisher.deliver(rejection):
            rejection = _shortened(rejection)


def _shortened(rejection: Outgoing) -> Outgoing:
    if size := len(rejection.value):
        size = _USUAL_LIMIT if size > _USUAL_LIMIT else size * 3 // 4
        return rejection._replace(value=rejection.value[:size])
    if rejection.key:
        return rejection._replace(key=None)
    raise ClusterError(f"{rejection.topic} refuses even an empty message as too large")
