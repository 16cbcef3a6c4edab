"""What the worker also watches: its output's replicas, and its sources' ends and lag."""

from __future__ import annotations

from contextlib import closing
from functools import partial

from confluent_kafka import Consumer, KafkaError, KafkaException
from confluent_kafka.admin import AdminClient, ClusterMetadata, ConfigResource

from broker_module.kafka import offsets
from broker_module.kafka.cluster import CONNECT_SECONDS, DESCRIBE_SECONDS, open_client
from broker_module.kafka.errors import ClusterError
from broker_module.kafka.watching import ClusterWatcher, TopicWatcher
from broker_module.settings.sections import Cluster, Source
from broker_module.worker.positions import Position

_DELETED = (KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError._UNKNOWN_PARTITION)


class OutputWatcher(ClusterWatcher):
    """Finds an outage of the output before a packet has to wait for it."""

    def __init__(self, cluster: Cluster, topics: list[str], refresh_seconds: float) -> None:
        open_admin = partial(open_client, AdminClient, cluster)
        super().__init__(cluster.servers, open_admin, refresh_seconds)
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


class SourceWatcher(TopicWatcher):
    """Also follows where a source's topics end, and our group's lag.

    Patterns are matched here, not by librdkafka, whose syntax depends on how it was built. The
    group is then subscribed only to topics that exist, so an expired night stalls nothing.
    """

    def __init__(self, source: Source, metadata: ClusterMetadata) -> None:
        open_admin = partial(open_client, AdminClient, source)
        super().__init__(source.servers, open_admin, source.reads, metadata, source.refresh_seconds)
        self._source = source
        self.ends: dict[offsets.Partition, Position] = {}
        self.lag: int | None = None  # messages that the whole group has yet to commit
        self._client: Consumer | None = None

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

    def _watch(self, at_once: bool) -> None:
        super()._watch(at_once)
        if self._client is not None:
            self._client.close()

    def _inspect(self, metadata: ClusterMetadata) -> str | None:
        if trouble := super()._inspect(metadata):
            return trouble
        ids = self.topic_ids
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
