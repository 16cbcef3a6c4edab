"""`rb.subscribe`: the packets of a topic, one by one or as Arrow batches."""

from __future__ import annotations

import logging
from collections import OrderedDict
from collections.abc import Iterator, Mapping, Sequence, Sized
from contextlib import suppress
from typing import Any, Callable, TypeVar

import pyarrow as pa

from broker_module.avro.limits import BadMessageError
from broker_module.errors import InputError
from broker_module.kafka.producer import is_rejection
from broker_module.kafka.topic_reader import TopicReader
from broker_module.packets.packet import Packet
from broker_module.packets.reading import PacketReader, to_batch

log = logging.getLogger(__name__)

REMEMBERED = 200_000  # alerts among which a repeat is recognised; a crash repeats one batch
# With no registry named, a lone message that looks Confluent-framed is taken to be corrupt. This
# many in a row mean that the topic has that framing, and the user must name its registry.
_BROKERS_FIELDS = ("known_class", "redshift")
_CONFLUENT_RUN = 10
_WAIT_SECONDS = 0.5  # short enough for Ctrl-C to answer

Packets = TypeVar("Packets", bound=Sized)


def subscribe(
    servers: str,
    topic: str | Sequence[str],
    *,
    group: str | None = None,
    start: str = "earliest",
    follow: bool = True,
    registry: str | None = None,
    config: Mapping[str, Any] | None = None,
    timeout: float = 15.0,
) -> Subscription:
    """Connect to Kafka and read packets of any framing.

    Parameters
    ----------
    servers : str
        The cluster, as "host:port,...".
    topic : str or list of str
        The topics to read. Rejected messages, as in the private topic, are passed over.
    group : str, optional
        Share the topic with the group's other members, and resume where it left off. Without
        one, nothing is committed.
    start : {"earliest", "latest"}
        Where to begin if there is nothing to resume.
    follow : bool
        Wait for new packets. If False, stop at what is now the end of the topic.
    registry : str, optional
        The URL of the schema registry, for Confluent's framing.
    config : dict, optional
        Further librdkafka settings, such as those of SASL and TLS.
    timeout : float
        Seconds to wait for the cluster to answer.

    Returns
    -------
    Subscription
        An iterator of `Packet`s, which also gives Arrow batches.
    """
    topics = [topic] if isinstance(topic, str) else list(topic)
    if not (servers and topics and all(topics)):
        raise InputError("a subscription needs servers and a topic")
    if start not in ("earliest", "latest"):
        raise InputError(f"start must be 'earliest' or 'latest', not {start!r}")
    packets = PacketReader(registry)
    config = config or {}
    messages = TopicReader(
        servers,
        topics,
        group=group or config.get("group.id"),
        start=start,
        follow=follow,
        config=config,
        timeout=timeout,
    )
    return Subscription(messages, packets)


class Subscription:
    """An iterator of `Packet`s, and a context manager.

    A packet or batch counts as finished, and may be committed, when the caller asks for the next
    or calls `commit`. So the one in hand at an exception or a `break` comes again next time.
    `n_repeats` and `n_corrupt` count the messages that were passed over.
    """

    def __init__(
        self, messages: TopicReader, packets: PacketReader, drop_repeats: bool = True
    ) -> None:
        self.n_repeats = self.n_corrupt = 0
        self._messages = messages
        self._packets = packets
        self._drop_repeats = drop_repeats
        self._has_read = False  # any packet at all
        self._unread: list[Any] = []  # fetched, and kept while a registry is out of reach
        self._in_hand: list[Any] = []
        # For each alert, which of _BROKERS_FIELDS its packets have given.
        self._seen: OrderedDict[tuple[str, int], tuple[str, ...]] = OrderedDict()
        self._confluent: list[InputError] = []  # one for each such message since the last packet

    @property
    def outage(self) -> str | None:
        """Why the topics cannot be read, while they cannot."""
        return self._messages.outage

    @property
    def caught_up(self) -> bool:
        """As `TopicReader.caught_up`."""
        return self._messages.caught_up and not self._unread

    def __iter__(self) -> Subscription:
        return self

    def __next__(self) -> Packet:
        # One at a time, so that a slow caller still polls often enough to stay in its group.
        while (packets := self._advance(1, _WAIT_SECONDS, self._as_dicts)) is not None:
            if packets:
                return Packet.from_dict(packets[0])
        raise StopIteration

    def batches(
        self, size: int = 1000, wait: float = _WAIT_SECONDS, idle: bool = False
    ) -> Iterator[pa.RecordBatch]:
        """Up to `size` packets at a time, as soon as any have come, without original alerts.

        With `idle`, an empty batch is yielded whenever none has come for `wait` seconds.
        """
        return self._stream(size, wait, idle, self._as_batch)

    def records(
        self, size: int = 1000, wait: float = _WAIT_SECONDS, idle: bool = False
    ) -> Iterator[list[dict[str, Any]]]:
        """As `batches`, but lists of dicts, in which a full packet keeps its `alert`."""
        return self._stream(size, wait, idle, self._as_dicts)

    def commit(self) -> None:
        """Count what is in hand as finished too, and commit now."""
        self._finish()
        self._messages.commit()

    def close(self) -> None:
        """Commit what is finished, and leave the group."""
        self._messages.close()

    def __enter__(self) -> Subscription:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _finish(self) -> None:
        if not self._confluent:
            self._messages.finish(self._in_hand)
            self._in_hand = []

    def _stream(
        self, size: int, wait: float, idle: bool, decode: Callable[[list[Any]], Packets]
    ) -> Iterator[Packets]:
        if size < 1:
            raise InputError(f"a batch needs a size of at least 1, not {size}")
        while (packets := self._advance(size, wait, decode)) is not None:
            if len(packets) or idle:
                yield packets

    def _advance(
        self, count: int, wait: float, decode: Callable[[list[Any]], Packets]
    ) -> Packets | None:
        """The next packets, perhaps none; None at the end."""
        self._finish()
        ended = self._messages.done and not self._unread
        only_confluent = ended and self._confluent and not self._has_read
        if len(self._confluent) >= _CONFLUENT_RUN or only_confluent:
            self.close()
            raise self._confluent[0]
        if ended:
            self.close()
            return None
        self._unread = self._unread or self._messages.read(count, wait)
        packets = decode(self._unread[:count])
        self._in_hand += self._unread[:count]
        del self._unread[:count]
        return packets

    def _as_dicts(self, messages: list[Any]) -> list[dict[str, Any]]:
        packets = [self._read(message) for message in messages]
        return [packet for packet in packets if packet is not None and self._is_new(packet)]

    def _as_batch(self, messages: list[Any]) -> pa.RecordBatch:
        """All at once or, if any has to be passed over, one by one."""
        framed = [(each.key(), each.value()) for each in messages if not is_rejection(each)]
        if framed and not (self._drop_repeats or self._confluent):
            with suppress(BadMessageError, InputError):
                packets = self._packets.read_columns(framed)
                self._has_read = True
                return packets
        return to_batch(self._as_dicts(messages))

    def _read(self, message: Any) -> dict[str, Any] | None:
        if is_rejection(message):
            return None
        try:
            packet = self._packets.read(message.key(), message.value())
        except BadMessageError as error:
            self._skip(message, error)
        except InputError as error:
            self._confluent.append(error)
            self._skip(message, error)
        else:
            if len(self._confluent) < _CONFLUENT_RUN:
                self._confluent.clear()
                self._has_read = True
                return packet
        return None

    def _skip(self, message: Any, error: Exception) -> None:
        self.n_corrupt += 1
        if self.n_corrupt < 4 or self.n_corrupt % 1000 == 0:
            log.warning(
                "passed over %s [%d] offset %d (%d so far): %s",
                *(message.topic(), message.partition(), message.offset(), self.n_corrupt, error),
            )

    def _is_new(self, packet: dict[str, Any]) -> bool:
        """An alert that comes again from a second broker is new if that one knows more of it."""
        if not self._drop_repeats:
            return True
        key = packet["survey"], packet["alert_id"]
        before = self._seen.get(key, ())
        given = tuple(
            name for name in _BROKERS_FIELDS if name in before or packet[name] is not None
        )
        if key in self._seen and given == before:
            self.n_repeats += 1
            return False
        self._seen[key] = given
        if len(self._seen) > REMEMBERED:
            self._seen.popitem(last=False)
        return True
