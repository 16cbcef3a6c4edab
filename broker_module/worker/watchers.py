"""Threads that keep asking a cluster whether it is usable, and a source what topics it has."""

from __future__ import annotations

import json
import threading
import time
from collections.abc import Iterable, Mapping
from contextlib import closing

from confluent_kafka import Consumer, KafkaError, KafkaException
from confluent_kafka.admin import AdminClient, ClusterMetadata, ConfigResource

from broker_module.kafka import offsets
from broker_module.kafka.cluster import (
    CONNECT_SECONDS,
    DESCRIBE_SECONDS,
    current_topic_ids,
    open_client,
)
from broker_module.kafka.errors import ClientErrors, ClusterError
from broker_module.settings.sections import Cluster, Source
from broker_module.worker.positions import Position

_STATISTICS_SECONDS = 1.0
_TOLERATED_SECONDS = 5.0  # trouble that is over sooner, such as a leader's move, is no outage
_DELETED = (KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError._UNKNOWN_PARTITION)


class ClusterWatcher:
    """While its thread runs, `outage` says why our topics on a cluster cannot be used, or is None.

    That a broker answers proves little: once most of a cluster is down, the rest go on reporting
    the leaders and replicas that they last knew. So the watcher connects to every broker.
    """

    def __init__(self, cluster: Cluster, refresh_seconds: float) -> None:
        self.outage: str | None = None
        self._cluster, self._refresh_seconds = cluster, refresh_seconds
        self._errors = ClientErrors()
        self._statistics: list[str] = []
        self._admin = self._open_admin()
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        self._closed.set()
        if self._thread.is_alive() and not self.outage:
            self._thread.join(1)

    def _inspect(self, metadata: ClusterMetadata) -> str | None:
        """What keeps us from using the cluster, if anything."""
        raise NotImplementedError

    def _open_admin(self) -> AdminClient:
        self._statistics.clear()
        config = {
            "error_cb": self._errors,
            "stats_cb": self._statistics.append,
            "statistics.interval.ms": int(1000 * _STATISTICS_SECONDS),
            "enable.sparse.connections": False,
            "reconnect.backoff.max.ms": 2000,
        }
        return open_client(AdminClient, self._cluster, config)

    def _watch(self) -> None:
        troubled_since, servers = None, self._cluster.servers
        while not self._closed.is_set():
            try:
                metadata = self._admin.list_topics(timeout=CONNECT_SECONDS)
            except KafkaException:
                self._admin.poll(0)
                self.outage = f"cannot reach Kafka at {servers}: {self._errors}"
                self._admin = self._open_admin()  # the old one may have lost its brokers for good
            else:
                self._errors.latest = None
                trouble = self._inspect(metadata)
                troubled_since = (troubled_since or time.monotonic()) if trouble else None
                lasting = troubled_since and time.monotonic() - troubled_since > _TOLERATED_SECONDS
                self.outage = f"Kafka at {servers} is not usable: {trouble}" if lasting else None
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
        for topic, number in offsets.partitions_of(metadata, needs):
            partition, name = metadata.topics[topic].partitions[number], f"{topic} [{number}]"
            if partition.leader < 0:
                return f"{name} has no leader"
            if brokers and (silent := {partition.leader, *partition.isrs} - connected):
                return f"{name} depends on broker {min(silent)}, which does not answer"
            if len(partition.isrs) < needs[topic]:
                return f"{name} has {len(partition.isrs)} of the {needs[topic]} replicas it needs"
        return None


class OutputWatcher(ClusterWatcher):
    """Finds an outage of the output before a packet has to wait for it."""

    def __init__(self, cluster: Cluster, topics: list[str], refresh_seconds: float) -> None:
        super().__init__(cluster, refresh_seconds)
        self._topics = topics
        self._needs: dict[str, int] = {}

    def _inspect(self, metadata: ClusterMetadata) -> str | None:
        self._needs = self._needs or {name: self._least_replicas(name) for name in self._topics}
        return self._stuck_partition(metadata, self._needs)

    def _least_replicas(self, topic: str) -> int:
        asked = ConfigResource("topic", topic)
        try:
            answer = self._admin.describe_configs([asked], request_timeout=DESCRIBE_SECONDS)
            return int(answer[asked].result()["min.insync.replicas"].value)
        except (KafkaException, KeyError):  # an account that may only write is not told
            return 1


class SourceWatcher(ClusterWatcher):
    """Also follows which of a source's topics exist, where they end, and our group's lag.

    Patterns are matched here, not by librdkafka, whose syntax depends on how it was built. The
    group is then subscribed only to topics that exist, so an expired night stalls nothing.
    """

    def __init__(self, source: Source, metadata: ClusterMetadata) -> None:
        super().__init__(source, source.refresh_seconds)
        self._source = source
        # A topic that is deleted and made again has a new id. It is "" where Kafka gives none.
        self.topic_ids: dict[str, str] = {}
        self.ends: dict[offsets.Partition, Position] = {}
        self.lag: int | None = None  # messages that the whole group has yet to commit
        self._client: Consumer | None = None
        self.refresh_topic_ids(filter(source.reads, metadata.topics))

    def refresh_topic_ids(self, topics: Iterable[str] | None = None) -> None:
        """Ask for the ids now. A topic keeps its last known id if the cluster does not answer."""
        known = self.topic_ids
        ids = {name: known.get(name, "") for name in sorted(known if topics is None else topics)}
        self.topic_ids = current_topic_ids(self._admin, ids)

    def present_ends(self) -> offsets.Offsets:
        """Where each of the source's partitions ends now."""
        with closing(offset_client(self._source)) as client:
            try:
                metadata = client.list_topics(timeout=CONNECT_SECONDS)
                partitions = offsets.partitions_of(metadata, self.topic_ids)
                return offsets.end_offsets(client, partitions, CONNECT_SECONDS)
            except KafkaException:
                servers = self._source.servers
                raise ClusterError(f"{servers} does not say where its topics end") from None

    def _watch(self) -> None:
        super()._watch()
        if self._client is not None:
            self._client.close()

    def _inspect(self, metadata: ClusterMetadata) -> str | None:
        self.refresh_topic_ids(filter(self._source.reads, metadata.topics))
        ids = self.topic_ids
        if trouble := self._stuck_partition(metadata, dict.fromkeys(ids, 1)):
            return trouble
        client = self._client = self._client or offset_client(self._source)
        partitions = offsets.partitions_of(metadata, ids)
        try:
            commits = offsets.commits(client, partitions, CONNECT_SECONDS)
            starts = offsets.start_offsets(client, partitions, CONNECT_SECONDS)
            ends = offsets.end_offsets(client, partitions, CONNECT_SECONDS)
        except KafkaException as error:
            client.close()
            self._client = None
            deleted = error.args[0].code() in _DELETED
            return None if deleted else f"it gives no offsets: {error.args[0].str()}"
        client.poll(0)
        read = {each: max(commit.offset, starts[each]) for each, commit in commits.items()}
        self.lag = sum(max(ends[each] - read.get(each, starts[each]), 0) for each in partitions)
        self.ends = {(topic, n): Position(end, ids[topic]) for (topic, n), end in ends.items()}
        return None


def offset_client(source: Source) -> Consumer:
    """A client that asks for the offsets of a source's group without joining it."""
    return open_client(Consumer, source, {"group.id": source.group, "enable.auto.commit": False})
