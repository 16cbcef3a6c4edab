"""No alert is skipped in silence when topics, partitions and offsets come and go."""

from contextlib import closing

import pytest
from confluent_kafka import Consumer, TopicPartition
from confluent_kafka.admin import NewPartitions

from broker_module.kafka.cluster import consumer_config
from tests.kafka import QUIET, wait_for
from tests.worker.harness import Registry, alerts, confluent, ids_of_alerts


def forget_group(deployment):
    """As Kafka does once a group has been idle for a week."""
    group = deployment.group
    deployment.source.admin.delete_consumer_groups([group], request_timeout=60)[group].result()


def missed(worker):
    return [each["missed"] for each in worker.records() if "never read" in each["message"]]


@pytest.mark.parametrize("history", ["kept", "lost"])
def test_latest_skips_only_what_came_before_the_very_first_start(deployment, history):
    kafka, messages = deployment.source, alerts(100)
    del deployment.reading["topics"]
    deployment.reading.update(pattern=deployment.group + r"_night\d", start="latest")
    first = kafka.topic(f"{deployment.group}_night1", 2)
    kafka.send(first, messages[:20])
    deployment.run_to_end()
    kafka.send(first, messages[20:50] if history == "lost" else [])  # else the night is cloudy
    deployment.run_to_end()

    kafka.delete(first)
    kafka.send(kafka.topic(f"{deployment.group}_night2", 2), messages[50:])
    if history == "lost":
        deployment.settings["history"] = {"path": deployment.folder / "another.sqlite"}
    assert missed(deployment.run_to_end()) == []
    assert deployment.delivered() == ids_of_alerts(messages[20 if history == "lost" else 50 :])


def test_after_its_offsets_expire_a_worker_goes_on_from_where_it_was(deployment):
    messages = alerts(100)
    deployment.reading["start"] = "latest"
    deployment.send(messages[:20])
    deployment.run_to_end()
    deployment.send(messages[20:50])
    deployment.run_to_end()
    forget_group(deployment)
    deployment.send(messages[50:70])
    assert missed(deployment.run_to_end()) == []
    assert deployment.delivered() == ids_of_alerts(messages[20:70])

    forget_group(deployment)
    deployment.send(messages[70:])
    deployment.source.remove_oldest(deployment.alerts, 80)
    assert missed(deployment.run_to_end()) == [10]
    assert deployment.delivered() == ids_of_alerts(messages[20:70] + messages[80:])


def test_with_earliest_deleting_the_group_replays_the_topic(deployment):
    deployment.send(alerts(100))
    deployment.source.remove_oldest(
        deployment.alerts, 60
    )  # before the first start, so nobody missed them
    for _ in range(2):
        assert missed(deployment.run_to_end()) == []
        forget_group(deployment)
    assert deployment.delivered() == ids_of_alerts(alerts(100)[60:] * 2)


def test_a_topic_made_again_while_the_worker_pauses_is_read_from_its_start(deployment):
    kafka, messages = deployment.source, alerts(300)
    deployment.send(messages[:100])
    worker = deployment.start()
    deployment.await_commit(100)
    with worker.paused():
        kafka.delete(deployment.alerts)
        kafka.topic(deployment.alerts)
        deployment.send(messages[100:])
    wait_for(lambda: deployment.delivered().keys() == ids_of_alerts(messages).keys(), "them all")
    worker.stop()
    assert deployment.committed() == 200
    assert "was deleted and made again" in worker.text()


def test_a_commit_that_was_meant_for_a_deleted_topic_is_not_believed(deployment):
    """A worker can commit its last batch after the topic is made again, and die."""
    kafka, messages = deployment.source, alerts(100)
    deployment.send(messages[:30])
    deployment.run_to_end()
    config = {"bootstrap.servers": kafka.servers, "group.id": deployment.group, **QUIET}
    with closing(Consumer(config)) as client:
        stale = client.committed([TopicPartition(deployment.alerts, 0)], 60)
        kafka.delete(deployment.alerts)
        kafka.topic(deployment.alerts)
        deployment.send(messages[30:])
        client.commit(offsets=stale, asynchronous=False)
    assert deployment.committed() == 30
    deployment.run_to_end()
    assert deployment.delivered() == ids_of_alerts(messages)


def test_alerts_that_retention_removed_unread_are_counted_once(deployment):
    messages = alerts(100)
    deployment.send(messages[:10])
    deployment.run_to_end()
    deployment.send(messages[10:40])
    deployment.source.remove_oldest(
        deployment.alerts, 40
    )  # all there is, so no message shows the gap
    worker = deployment.run_to_end()
    assert missed(worker) == [30]
    assert "removed 30 alerts unread" in worker.records()[-1]["message"]

    deployment.send(messages[40:])
    deployment.source.remove_oldest(deployment.alerts, 65)
    worker = deployment.start()
    deployment.await_commit(100)
    wait_for(lambda: worker.metric("rainbow_missed_alerts_total", source="survey") == 25, "it")
    assert missed(worker) == [25]
    assert deployment.delivered() == ids_of_alerts(messages[:10] + messages[65:])


def test_alerts_left_unread_in_a_deleted_topic_are_counted(deployment):
    """Here they are behind a message that waits for a schema registry that is not started."""
    deployment.settings["schemas"] = {"registry_url": Registry({}).url}
    deployment.settings["batch_size"] = 1
    deployment.reading["kafka"] = {"max.poll.interval.ms": 60_000}
    deployment.send([confluent(7, b"?"), *alerts(100)])
    worker = deployment.start()
    worker.await_ready("waiting for registry")
    wait_for(lambda: worker.metric("rainbow_lag_messages") == 101, "the lag")
    deployment.source.delete(deployment.alerts)
    wait_for(lambda: worker.metric("rainbow_missed_alerts_total") == 101, "the count")
    worker.await_ready()


def test_added_partitions_are_read_within_seconds(deployment):
    kafka, topic = deployment.source, deployment.alerts
    worker = deployment.start()
    worker.await_log("assigned 1 partitions")
    kafka.admin.create_partitions([NewPartitions(topic, 3)])[topic].result()
    wait_for(lambda: len(kafka.admin.list_topics().topics[topic].partitions) == 3, topic)
    deployment.send(alerts(100))
    deployment.await_commit(100, seconds=90)  # librdkafka alone takes five minutes
    assert deployment.delivered() == ids_of_alerts(alerts(100))


def test_a_new_default_for_the_group_protocol_cannot_change_delivery(deployment):
    assert consumer_config(10)["group.protocol"] == "classic"
    deployment.start().await_log("assigned")
    asked = deployment.source.admin.describe_consumer_groups([deployment.group])
    group = asked[deployment.group].result()
    assert (group.type.name, group.partition_assignor) == ("CLASSIC", "roundrobin")
