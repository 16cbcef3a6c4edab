"""A subscriber's side of Kafka: messages from topics, and the offsets of those it is done with."""

from __future__ import annotations

import logging
import time
import weakref
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from typing import Any

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    KafkaError,
    KafkaException,
    Message,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, ClusterMetadata

from broker_module.errors import InputError
from broker_module.kafka import offsets
from broker_module.kafka.cluster import DESCRIBE_SECONDS, consumer_config
from broker_module.kafka.errors import REFUSALS, ClientErrors, ClusterError
from broker_module.kafka.offsets import EndOfTopics, Partition
from broker_module.kafka.watching import TopicWatcher

log = logging.getLogger(__name__)

_PROBE_SECONDS = 1.0


class TopicReader:
    """The arguments are those of `subscribe`. Dropping the reader closes it.

    A reader that follows can tell when it has `caught_up` only if it is to `measure_backlog`.
    """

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
        measure_backlog: bool = False,
    ) -> None:
        self._servers = servers
        self._topics = list(topics)
        self._group = group
        self._follow = follow
        self._timeout = timeout
        self._errors = ClientErrors()
        self._next: offsets.Offsets = {}  # where to go on in each partition, if no group knows
        self._measure_backlog = measure_backlog or not follow
        self._backlog: EndOfTopics | None = None  # what the topics held at the start
        self._end: EndOfTopics | None = None  # the same, if the reader stops there
        self.outage: str | None = None  # why the topics cannot be read, while they cannot
        self._topic_ids: dict[str, str] = {}  # of every topic that this client has known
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
            "enable.partition.eof": self._measure_backlog,
            **self._errors.callbacks(),
        }
        self._opened = ExitStack()
        self.close = weakref.finalize(self, self._opened.close)
        self._connection = self._opened.enter_context(ExitStack())
        try:
            self._connect()
            metadata = self._await_topics()
            self._watcher = self._opened.enter_context(closing(self._new_watcher(metadata, config)))
            self._topic_ids = {name: each for name, each in self._watcher.topic_ids.items() if each}
            self._start(self._watcher.partitions, from_end=start == "latest")
            self._watcher.start(at_once=False)
        except BaseException:
            self.close()
            raise

    @property
    def done(self) -> bool:
        """Whether the reader is closed, or has read all that it is going to."""
        return (self._end is not None and self._end.reached) or not self.close.alive

    @property
    def caught_up(self) -> bool:
        """Whether it has read all that the topics held when it was opened."""
        return self._backlog is None or self._backlog.reached

    def read(self, count: int, wait: float) -> list[Message]:
        """Up to `count` messages; waits at most `wait` seconds, and only for the first."""
        self._heed_watcher()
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
        self._connection.callback(self._consumer.close)

    def _new_watcher(self, metadata: ClusterMetadata, config: Mapping[str, Any]) -> TopicWatcher:
        """It must not refer to the reader, or its thread would keep a dropped reader open."""
        login = {k: value for k, value in config.items() if k == "oauth_cb" or not callable(value)}
        login["bootstrap.servers"] = self._servers
        return TopicWatcher(
            self._servers,
            lambda ours: AdminClient({"log_level": 0, **login, **ours}),
            self._topics.__contains__,
            metadata,
            refresh_seconds=self._timeout,
            # To a reader that does not follow, an outage is the end, so it waits longer to be sure.
            answer_seconds=min(self._timeout, DESCRIBE_SECONDS) if self._follow else self._timeout,
        )

    def _start(self, partitions: set[Partition], from_end: bool) -> None:
        ends = {}
        try:
            if from_end or self._measure_backlog:
                ends = offsets.end_offsets(self._consumer, partitions, self._timeout)
            if from_end and self._group:
                offsets.skip_backlog(self._consumer, ends, self._timeout)
        except KafkaException as error:
            raise ClusterError(f"{self._servers}: {error.args[0].str()}") from None
        backlog = self._backlog = EndOfTopics(ends) if self._measure_backlog else None
        self._end = None if self._follow else backlog

        def on_assign(_: Consumer, assigned: list[TopicPartition]) -> None:
            # It must not refer to the reader, or librdkafka would keep a dropped reader open.
            if backlog is not None:
                backlog.assign([(each.topic, each.partition) for each in assigned])

        if self._group:
            self._consumer.subscribe(self._topics, on_assign=on_assign)
        else:
            on_assign(self._consumer, self._take(partitions, ends if from_end else {}))

    def _take(self, partitions: set[Partition], starts: offsets.Offsets) -> list[TopicPartition]:
        taken = [TopicPartition(*each, starts.get(each, OFFSET_BEGINNING)) for each in partitions]
        self._consumer.incremental_assign(taken)
        self._next.update({(each.topic, each.partition): each.offset for each in taken})
        return taken

    def _await_topics(self) -> ClusterMetadata:
        deadline = time.monotonic() + self._timeout
        while True:
            try:
                # Asking for one topic by name can create it.
                metadata = self._consumer.list_topics(timeout=_PROBE_SECONDS)
            except KafkaException:
                self._consumer.poll(0)  # runs the error callback
                if time.monotonic() > deadline or self._errors.login_refused:
                    raise self._errors.unreachable(self._servers) from None
                continue
            present = {topic for topic, _ in offsets.partitions_of(metadata, self._topics)}
            absent = ", ".join(sorted(set(self._topics) - present))
            if not absent:
                return metadata
            # A worker that was started at the same time may yet create it.
            if time.monotonic() > deadline or not self._follow:
                raise ClusterError(
                    f"{self._servers} has no topic {absent}, or does not let this user read it"
                )
            time.sleep(_PROBE_SECONDS / 4)

    def _heed_watcher(self) -> None:
        watcher = self._watcher
        outage = watcher.outage
        remade = watcher.remade(self._topic_ids)
        if self._end is not None:
            if outage and not watcher.is_reachable:
                raise ClusterError(outage)
            if remade or not self._end.ends.keys() <= watcher.partitions:
                raise ClusterError("the topic was deleted while it was being read")
        elif remade:
            self._start_again(set(remade), watcher.partitions)
        elif not self._group and (added := watcher.partitions - self._next.keys()):
            self._take(added, {})
        if outage and not self.outage:
            log.warning("%s; still trying", outage)
        self.outage = outage

    def _start_again(self, remade: set[str], partitions: set[Partition]) -> None:
        """Read these topics from their start, with a new client."""
        log.warning("%s was made again; reading it from its start", ", ".join(sorted(remade)))
        self._topic_ids = {name: old for name, old in self._topic_ids.items() if name not in remade}
        self._backlog = None
        self._connection.close()
        self._connect()
        if not self._group:
            places = self._next
            self._next = {}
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
            is_backlog = self._backlog is not None and self._backlog.includes(event)
            return error is None and (self._follow or is_backlog)
        if error.code() == KafkaError.GROUP_AUTHORIZATION_FAILED and not self._group:
            log.debug("%s", error.str())
        elif error.fatal() or error.code() in REFUSALS:
            raise ClusterError(f"{self._servers}: {error.str()}")
        else:
            log.warning("%s: %s", self._servers, error.str())
        return False
