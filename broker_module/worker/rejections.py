"""Rejected messages: their own key and value, with headers for their origin and the reason.

One that is not surely public goes to the private topic, or nowhere. The log says where it lies.
"""

from __future__ import annotations

import logging
import re
import traceback
from collections.abc import Sequence
from typing import Any

from broker_module.alerts.privacy import is_surely_public
from broker_module.avro.limits import MAX_MESSAGE_BYTES
from broker_module.kafka.errors import ClusterError
from broker_module.kafka.producer import REASON, Outgoing, Publisher, is_rejection
from broker_module.settings.sections import Cluster, Output, Settings, Source

RETRY_SOURCE = "(rejected)"
_USUAL_LIMIT = 1_000_000  # bytes that a broker accepts by default
_LONGEST_REASON = 500

log = logging.getLogger(__name__)


class Rejection:
    """A message that gets no packet. `fault` is the error of ours that it tripped, if any."""

    def __init__(self, message: Any, reason: str, fault: Exception | None, output: Output) -> None:
        self.message = message
        self.reason = reason
        self.fault = fault
        # What `retry` read from the private topic stays there, though it may have been cut short.
        was_private = is_rejection(message) and message.topic() == output.private_topic
        self.is_public = not was_private and is_surely_public(message.value(), message.key())


def retry_settings(settings: Settings) -> Settings:
    """The same settings, but with the rejected and private topics as the only source."""
    output = settings.output
    source = Source.model_construct(
        **{name: getattr(output, name) for name in Cluster.model_fields},
        topics=(output.rejected_topic,),
        # As a pattern, since no worker may have created it yet.
        pattern=re.compile(re.escape(output.private_topic)) if output.private_topic else None,
        group=f"{output.rejected_topic}-retry",
    )
    monitoring = settings.monitoring.model_copy(update={"port": None})  # the worker has it
    changes = {"sources": {RETRY_SOURCE: source}, "workers": 1, "monitoring": monitoring}
    return settings.model_copy(update=changes)


def to_retry(messages: Sequence[Any], output: Output) -> list[Any]:
    """The messages that `retry` has read, less the private topic's packets."""
    return [each for each in messages if each.topic() != output.private_topic or is_rejection(each)]


def place_of(source: str, message: Any) -> dict[str, Any]:
    """Where a message is, as the logs name it."""
    return {
        "source": source,
        "topic": message.topic(),
        "partition": message.partition(),
        "offset": message.offset(),
    }


def reject(
    publisher: Publisher, output: Output, source: str, rejections: Sequence[Rejection]
) -> None:
    """Deliver each message with its reason, and as many of its bytes as its topic takes."""
    if not rejections:
        return
    for rejection in rejections:
        place = place_of(source, rejection.message)
        _log(rejection, place, output)
        topic = output.rejected_topic if rejection.is_public else output.private_topic
        if topic:
            publisher.queue(_outgoing(rejection, topic, place))
    for refused in publisher.flush():
        while not publisher.deliver(refused):
            refused = _shortened(refused)


def _log(rejection: Rejection, place: dict[str, Any], output: Output) -> None:
    fault = rejection.fault
    if rejection.is_public:
        if fault:
            log.error("an internal error", exc_info=fault)
        log.warning("rejected: %s", rejection.reason, extra={"about": place})
        return
    if fault:  # an error's own text may quote the alert
        lines = "".join(traceback.format_tb(fault.__traceback__))
        log.error("an internal error, %s, at\n%s", type(fault).__name__, lines)
    # What follows a colon or a quotation mark, and any number, may come from the message.
    reason = re.sub(r"\d[\d,]*", "N", re.split(r""":|(?<!\w)['"]""", rejection.reason)[0]).strip()
    fate = f"sent to {output.private_topic}" if output.private_topic else "withheld"
    log.warning("rejected, and %s as it may be private: %s", fate, reason, extra={"about": place})


def _outgoing(rejection: Rejection, topic: str, place: dict[str, Any]) -> Outgoing:
    message = rejection.message
    value = message.value() or b""
    headers = {name: str(fact).encode() for name, fact in {**place, "size": len(value)}.items()}
    if place["source"] == RETRY_SOURCE:  # keep saying where it first came from
        headers.update(message.headers() or ())
    headers[REASON] = rejection.reason[:_LONGEST_REASON].encode(errors="replace")
    # The key goes too: in Fink's framing it is the schema, without which `retry` reads nothing.
    return Outgoing(topic, message.key(), value[:MAX_MESSAGE_BYTES], headers=[*headers.items()])


def _shortened(rejection: Outgoing) -> Outgoing:
    if size := len(rejection.value):
        size = _USUAL_LIMIT if size > _USUAL_LIMIT else size * 3 // 4
        return rejection._replace(value=rejection.value[:size])
    if rejection.key:
        return rejection._replace(key=None)
    raise ClusterError(f"{rejection.topic} refuses even an empty message as too large")
