"""Noticing outages, and topics that are deleted and made again, for workers and subscribers.

librdkafka reports neither. It waits an outage out in silence, and reads a topic that was made
again from its old offset, or not at all.
"""

from __future__ import annotations

import json
import threading
import time
from collections.abc import Iterable, Mapping
from typing import Any, Callable

import confluent_kafka
from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient, ClusterMetadata

from broker_module.kafka.cluster import CONNECT_SECONDS, DESCRIBE_SECONDS
from broker_module.kafka.errors import ClientErrors
from broker_module.kafka.offsets import Partition, partitions_of

_STATISTICS_SECONDS = 1.0
_TOLERATED_SECONDS = 5.0  # trouble that is over sooner, such as a leader's move, is no outage

OpenAdmin = Callable[[dict[str, Any]], AdminClient]  # it adds the cluster's address and login


class ClusterWatcher:
    """While its thread runs, `outage` says why our topics on a cluster cannot be used, or is None.

    That a broker answers proves little: once most of a cluster is down, the rest go on reporting
    the leaders and replicas that they last knew. So the watcher connects to every broker.
    """

    def __init__(
        self,
        servers: str,
        open_admin: OpenAdmin,
        refresh_seconds: float,
        answer_seconds: float = CONNECT_SECONDS,
    ) -> None:
        self.outage: str | None = None
        self.is_reachable = True  # whether any broker answered when it was last asked
        self._servers = servers
        self._open_admin = open_admin
        self._refresh_seconds = refresh_seconds
        self._answer_seconds = answer_seconds
        self._errors = ClientErrors()
        self._statistics: list[str] = []
        self._admin = self._connect()
        self._closed = threading.Event()
        self._thread: threading.Thread | None = None

    def start(self, at_once: bool = True) -> None:
        """Look `at_once`, or first after `refresh_seconds`."""
        self._thread = threading.Thread(target=self._watch, args=[at_once], daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closed.set()
        if self._thread and self._thread is not threading.current_thread() and not self.outage:
            self._thread.join(1)

    def _inspect(self, metadata: ClusterMetadata) -> str | None:
        """What keeps us from using the cluster, if anything."""
        raise NotImplementedError

    def _connect(self) -> AdminClient:
        self._statistics.clear()
        config = {
            "error_cb": self._errors,
            "stats_cb": self._statistics.append,
            "statistics.interval.ms": int(1000 * _STATISTICS_SECONDS),
            "enable.sparse.connections": False,
            "reconnect.backoff.max.ms": 2000,
        }
        return self._open_admin(config)

    def _watch(self, at_once: bool) -> None:
        troubled_since = None
        if not at_once:
            self._rest()
        while not self._closed.is_set():
            try:
                metadata = self._admin.list_topics(timeout=self._answer_seconds)
            except KafkaException:
                self._admin.poll(0)
                self.outage = str(self._errors.unreachable(self._servers))
                self.is_reachable = False
                self._admin = self._connect()  # the old one may have lost its brokers for good
            else:
                self.is_reachable = True
                self._errors.latest = None
                trouble = self._inspect(metadata)
                troubled_since = (troubled_since or time.monotonic()) if trouble else None
                if troubled_since and time.monotonic() - troubled_since > _TOLERATED_SECONDS:
                    self.outage = f"Kafka at {self._servers} is not usable: {trouble}"
                else:
                    self.outage = None
            self._rest()

    def _rest(self) -> None:
        until = time.monotonic() + self._refresh_seconds
        while (left := until - time.monotonic()) > 0:
            if self._closed.wait(min(left, _STATISTICS_SECONDS)):
                return
            self._admin.poll(0)
            del self._statistics[:-1]

    def _stuck_partition(self, metadata: ClusterMetadata, needs: Mapping[str, int]) -> str | None:
        """Why a partition can take no message. `needs` has each topic's least in-sync replicas."""
        brokers = json.loads(self._statistics[-1])["brokers"].values() if self._statistics else ()
        connected = {broker["nodeid"] for broker in brokers if broker["state"] == "UP"}
        for topic, number in partitions_of(metadata, needs):
            partition = metadata.topics[topic].partitions[number]
            name = f"{topic} [{number}]"
            if partition.leader < 0:
                return f"{name} has no leader"
            if brokers and (silent := {partition.leader, *partition.isrs} - connected):
                return f"{name} depends on broker {min(silent)}, which does not answer"
            if len(partition.isrs) < needs[topic]:
                return f"{name} has {len(partition.isrs)} of the {needs[topic]} replicas it needs"
        return None


class TopicWatcher(ClusterWatcher):
    """Also follows those topics that a consumer `reads`, starting from the cluster's `metadata`."""

    def __init__(
        self,
        servers: str,
        open_admin: OpenAdmin,
        reads: Callable[[str], bool],
        metadata: ClusterMetadata,
        refresh_seconds: float,
        answer_seconds: float = CONNECT_SECONDS,
    ) -> None:
        super().__init__(servers, open_admin, refresh_seconds, answer_seconds)
        self._reads = reads
        # A topic that is deleted and made again has a new id. It is "" where Kafka gives none.
        self.topic_ids: dict[str, str] = {}
        self.partitions: set[Partition] = set()
        self._follow(metadata)

    def remade(self, known_ids: dict[str, str]) -> list[str]:
        """The topics that are no longer those that a consumer knew. It needs a new client then.

        Topics that it has not met before are added to its `known_ids`.
        """
        return [
            topic
            for topic, topic_id in self.topic_ids.items()
            if topic_id and known_ids.setdefault(topic, topic_id) != topic_id
        ]

    def refresh_topic_ids(self, topics: Iterable[str] | None = None) -> None:
        """Ask for the ids now. A topic keeps its last known id if the cluster does not answer."""
        known = self.topic_ids
        ids = {name: known.get(name, "") for name in sorted(known if topics is None else topics)}
        if ids and hasattr(self._admin, "describe_topics"):  # from confluent-kafka 2.3
            asked = confluent_kafka.TopicCollection(list(ids))
            admin = self._admin  # the thread may replace it, and its answers would go with it
            answers = admin.describe_topics(asked, request_timeout=DESCRIBE_SECONDS)
            for name, answer in answers.items():
                try:
                    topic_id = answer.result().topic_id  # zero before Kafka 2.8
                    ids[name] = str(topic_id) if topic_id.get_least_significant_bits() else ""
                except KafkaException as error:
                    if error.args[0].code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
                        del ids[name]
        self.topic_ids = ids

    def _follow(self, metadata: ClusterMetadata) -> None:
        topics = list(filter(self._reads, metadata.topics))
        self.partitions = set(partitions_of(metadata, topics))
        self.refresh_topic_ids(topics)

    def _inspect(self, metadata: ClusterMetadata) -> str | None:
        self._follow(metadata)
        return self._stuck_partition(metadata, dict.fromkeys(self.topic_ids, 1))
