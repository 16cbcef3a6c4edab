"""A subscriber's side of Kafka: messages from topics, and the offsets of those it is done with."""

from __future__ import annotations

import logging
import time
import weakref
from collections.abc import Mapping, Sequence
from typing import Any

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    KafkaError,
    KafkaException,
    Message,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient

from broker_module.errors import InputError
from broker_module.kafka import offsets
from broker_module.kafka.cluster import consumer_config, current_topic_ids
from broker_module.kafka.errors import REFUSALS, ClientErrors, ClusterError
from broker_module.kafka.offsets import EndOfTopics, Partition

log = logging.getLogger(__name__)

_PROBE_SECONDS = 1.0


class TopicReader:
    """The arguments are those of `subscribe`. Dropping the reader closes it."""

    def __init__(
        self,
        servers: str,
        topics: Sequence[str],
        *,
        group: str | None,
        start: str,
        follow: bool,
        config: Mapping[str, Any],
        timeout: float,
    ) -> None:
        self._servers, self._topics, self._group = servers, list(topics), group
        self._follow, self._timeout = follow, timeout
        self._errors = ClientErrors()
        self._next: offsets.Offsets = {}  # where to go on in each partition, if no group knows
        self._end: EndOfTopics | None = None
        self.outage: str | None = None  # why the cluster cannot be reached, while it cannot
        self._settings = {
            "group.id": "rainbow-broker-subscriber",  # required, but unused without a group
            "log_level": 0,
            "queued.max.messages.kbytes": 4096,  # this caps a fetch too, which can expand 30 times
            **consumer_config(timeout),
            **config,
            **({"group.id": group} if group else {}),
            "bootstrap.servers": servers,
            "auto.offset.reset": "earliest",
            "enable.auto.commit": bool(group),
            "enable.auto.offset.store": False,
            "enable.partition.eof": not follow,
            **self._errors.callbacks(),
        }
        self._connect()
        try:
            self._start(from_end=start == "latest")
            self._topic_ids = dict.fromkeys(topics, "")
            if follow:
                plain = {key: value for key, value in config.items() if not callable(value)}
                self._admin = AdminClient({"log_level": 0, **plain, "bootstrap.servers": servers})
                self._remade_topics()
        except BaseException:
            self.close()
            raise

    @property
    def done(self) -> bool:
        """Whether the reader is closed, or has read all that it is going to."""
        return (self._end is not None and self._end.reached) or not self.close.alive

    def read(self, count: int, wait: float) -> list[Message]:
        """Up to `count` messages; waits at most `wait` seconds, and only for the first."""
        if time.monotonic() > self._next_check:
            self._check_cluster()
        first = self._consumer.poll(wait)
        if first is None:
            return []
        rest = self._consumer.consume(count - 1, 0) if count > 1 else []
        messages: list[Any] = [message for message in (first, *rest) if self._wanted(message)]
        self._next.update({(one.topic(), one.partition()): one.offset() + 1 for one in messages})
        return messages

    def finish(self, messages: Sequence[Any]) -> None:
        """Let the group's offsets pass these messages at the next commit."""
        if not (self._group and self.close.alive):
            return
        finished = {(each.topic(), each.partition()): each.offset() + 1 for each in messages}
        for partition, offset in finished.items():
            try:
                self._consumer.store_offsets(offsets=[TopicPartition(*partition, offset)])
            except KafkaException as error:  # it has gone to another member, who reads them again
                log.info("%s [%d] is no longer ours: %s", *partition, error.args[0].str())

    def commit(self) -> None:
        """Commit the finished messages now."""
        if not self._group:
            raise InputError("only a subscription with a group can commit")
        try:
            self._consumer.commit(asynchronous=False)
        except KafkaException as error:
            if error.args[0].code() != KafkaError._NO_OFFSET:
                raise ClusterError(f"could not commit: {error.args[0].str()}") from None

    def _connect(self) -> None:
        try:
            self._consumer = Consumer(self._settings)
        except KafkaException as error:
            raise InputError(f"Kafka settings: {error.args[0].str()}") from None
        self.close = weakref.finalize(self, self._consumer.close)

    def _start(self, from_end: bool) -> None:
        partitions, ends = self._await_topics(), {}
        try:
            if from_end or not self._follow:
                ends = offsets.end_offsets(self._consumer, partitions, self._timeout)
            if from_end and self._group:
                offsets.skip_backlog(self._consumer, ends, self._timeout)
        except KafkaException as error:
            raise ClusterError(f"{self._servers}: {error.args[0].str()}") from None
        end = self._end = None if self._follow else EndOfTopics(ends)

        def on_assign(_: Consumer, assigned: list[TopicPartition]) -> None:
            # It must not refer to the reader, or librdkafka would keep a dropped reader open.
            if end is not None:
                end.assign([(each.topic, each.partition) for each in assigned])

        self._next_check = time.monotonic() + self._timeout
        if self._group:
            self._consumer.subscribe(self._topics, on_assign=on_assign)
        else:
            on_assign(self._consumer, self._take(partitions, ends if from_end else {}))

    def _take(self, partitions: set[Partition], starts: offsets.Offsets) -> list[TopicPartition]:
        taken = [TopicPartition(*each, starts.get(each, OFFSET_BEGINNING)) for each in partitions]
        self._consumer.incremental_assign(taken)
        self._next.update({(each.topic, each.partition): each.offset for each in taken})
        return taken

    def _partitions(self, timeout: float) -> set[Partition] | None:
        """Those of our topics; None if the cluster does not answer."""
        try:
            # Asking for one topic by name can create it.
            metadata = self._consumer.list_topics(timeout=timeout)
        except KafkaException:
            return None
        return set(offsets.partitions_of(metadata, self._topics))

    def _await_topics(self) -> set[Partition]:
        deadline = time.monotonic() + self._timeout
        while True:
            partitions = self._partitions(_PROBE_SECONDS)
            late = time.monotonic() > deadline
            if partitions is None:
                self._consumer.poll(0)  # runs the error callback
                if late or self._errors.login_refused:
                    raise self._errors.unreachable(self._servers)
                continue
            absent = ", ".join(sorted(set(self._topics) - {topic for topic, _ in partitions}))
            if not absent:
                return partitions
            if late or not self._follow:  # a worker started at the same time may yet create it
                raise ClusterError(
                    f"{self._servers} has no topic {absent}, or does not let this user read it"
                )
            time.sleep(_PROBE_SECONDS / 4)

    def _check_cluster(self) -> None:
        """Notice an outage, which librdkafka would wait out in silence, and new partitions."""
        partitions = self._partitions(_PROBE_SECONDS if self._follow else self._timeout)
        self._next_check, self.outage = time.monotonic() + self._timeout, None
        if partitions is None:
            if not self._follow:
                raise self._errors.unreachable(self._servers)
            self.outage = str(self._errors.unreachable(self._servers))
            log.warning("%s; still trying", self.outage)
        elif self._end is not None and not self._end.ends.keys() <= partitions:
            raise ClusterError("the topic was deleted while it was being read")
        elif self._follow and (remade := self._remade_topics()):
            self._start_again(remade, partitions)
        elif self._follow and not self._group:
            self._take(partitions - self._next.keys(), {})

    def _remade_topics(self) -> set[str]:
        """Those that have been deleted and made again since we last asked."""
        before = self._topic_ids
        self._topic_ids = before | current_topic_ids(self._admin, before)
        return {name for name, old in before.items() if old and self._topic_ids[name] != old}

    def _start_again(self, remade: set[str], partitions: set[Partition]) -> None:
        """librdkafka would read these topics from their old offsets, or not at all."""
        log.warning("%s was made again; reading it from its start", ", ".join(sorted(remade)))
        self.close()
        self._connect()
        if not self._group:
            places, self._next = self._next, {}
            self._take(partitions, {at: places[at] for at in places if at[0] not in remade})
            return
        is_eager = "cooperative" not in self._settings.get("partition.assignment.strategy", "")

        def on_assign(consumer: Consumer, assigned: list[TopicPartition]) -> None:
            for each in assigned:  # an old offset may have been committed to the new topic
                each.offset = OFFSET_BEGINNING if each.topic in remade else each.offset
            (consumer.assign if is_eager else consumer.incremental_assign)(assigned)
            remade.difference_update(each.topic for each in assigned)

        self._consumer.subscribe(self._topics, on_assign=on_assign)

    def _wanted(self, event: Any) -> bool:
        error = event.error()
        if error is None or error.code() == KafkaError._PARTITION_EOF:
            return (self._end is None or self._end.includes(event)) and error is None
        if error.code() == KafkaError.GROUP_AUTHORIZATION_FAILED and not self._group:
            log.debug("%s", error.str())
        elif error.fatal() or error.code() in REFUSALS:
            raise ClusterError(f"{self._servers}: {error.str()}")
        else:
            log.warning("%s: %s", self._servers, error.str())
        return False
