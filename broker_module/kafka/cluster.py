"""Opening clients of a Kafka cluster, and checking at start-up that it answers and admits us."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Producer, libversion
from confluent_kafka.admin import AdminClient, ClusterMetadata, NewTopic

from broker_module.avro.limits import MAX_MESSAGE_BYTES, MIB
from broker_module.errors import InputError
from broker_module.kafka.errors import ClientErrors, ClusterError
from broker_module.settings.sections import Cluster

CONNECT_SECONDS = 10.0
DESCRIBE_SECONDS = 3.0
LARGEST_MESSAGE = MAX_MESSAGE_BYTES + MIB  # any alert that we accept, and a packet beside it


def open_client(kind: Any, cluster: Cluster, config: Mapping[str, Any]) -> Any:
    """A producer, consumer or admin client. The cluster's own settings override `config`."""
    try:
        return kind(
            {"client.id": "rainbow-broker", "log_level": 0, **config, **cluster.client_config()}
        )
    except KafkaException as error:
        raise _bad_settings(cluster, error) from None


def check_properties(cluster: Cluster) -> None:
    """Refuse what librdkafka would refuse of the cluster's settings, without connecting."""
    config = {**cluster.client_config(), "bootstrap.servers": "", "log_level": 0}
    try:
        Producer(config)
    except KafkaException as error:
        raise _bad_settings(cluster, error) from None


def _bad_settings(cluster: Cluster, error: KafkaException) -> InputError:
    return InputError(f"settings of {cluster.servers}: {error.args[0].str()}")


def consumer_config(refresh_seconds: float) -> dict[str, Any]:
    """What all our consumers need. A group finds added partitions within `refresh_seconds`."""
    config: dict[str, Any] = {
        "enable.auto.offset.store": False,
        "auto.offset.reset": "earliest",  # an offset that is out of range must skip nothing
        "topic.metadata.refresh.interval.ms": max(int(1000 * refresh_seconds), 1000),
        "metadata.max.age.ms": 900_000,  # the default would shrink with the interval
    }
    if libversion()[1] >= 0x02020000:
        config["fetch.queue.backoff.ms"] = 20  # else a full queue stops the fetching for a second
    if libversion()[1] >= 0x02040000:
        config["group.protocol"] = "classic"  # its successor rebalances while a batch is in hand
    return config


def fetch_metadata(cluster: Cluster) -> ClusterMetadata:
    """The cluster's topics, or an error that says why they cannot be had."""
    errors = ClientErrors()
    client = open_client(Producer, cluster, {"error_cb": errors})
    deadline = time.monotonic() + CONNECT_SECONDS
    patience = 0.5
    while True:
        try:
            return client.list_topics(timeout=patience)
        except KafkaException:
            client.poll(0)
        left = deadline - time.monotonic()
        if errors.login_refused or left <= 0:
            raise errors.unreachable(cluster.servers)
        patience = min(2 * patience, left)


def ensure_topics(cluster: Cluster, topics: list[str]) -> ClusterMetadata:
    """Create the topics that are missing, with the cluster's defaults but room for any alert."""
    found = fetch_metadata(cluster)
    if absent := [name for name in topics if name not in found.topics]:
        admin = open_client(AdminClient, cluster, {})
        config = {"max.message.bytes": str(LARGEST_MESSAGE)}
        asked = [NewTopic(name, -1, -1, config=config) for name in absent]
        for name, answer in admin.create_topics(asked, request_timeout=CONNECT_SECONDS).items():
            try:
                answer.result()
            except KafkaException as error:
                if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                    raise ClusterError(
                        f"{cluster.servers} has no topic {name} and would not create it: "
                        f"{error.args[0].str()}"
                    ) from None
        deadline = time.monotonic() + CONNECT_SECONDS
        while not set(absent) <= (found := fetch_metadata(cluster)).topics.keys():
            if time.monotonic() > deadline:
                raise ClusterError(f"{cluster.servers} does not show {', '.join(absent)}")
            time.sleep(0.1)
    return found
