import dataclasses
import logging
import pickle
import threading
import typing
import uuid
from datetime import datetime
from itertools import islice

import pyarrow as pa
import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import NewPartitions

import broker_module as rb
from broker_module.alerts.decoder import Decoder
from broker_module.avro.registry import Registry, RegistryUnavailable
from broker_module.kafka.errors import ClusterError
from broker_module.packets.framing import FRAMINGS, Framer
from broker_module.packets.reading import to_batch
from broker_module.packets.schema import ARROW_SCHEMA
from broker_module.pipeline import Pipeline
from broker_module.simulation.stream import simulate
from tests.kafka import PASSWORD, USERNAME, free_ports, wait_for
from tests.pages import run_examples

COUNT = 40


@pytest.fixture(scope="module")
def decoded():
    return Decoder().decode([message.value for message in simulate(COUNT, seed=3)])


@pytest.fixture(scope="module")
def packets(decoded):
    return Pipeline(None).process(decoded.alerts)


@pytest.fixture(scope="module")
def ids(packets):
    return packets["alert_id"].to_pylist()


@pytest.fixture(scope="module")
def values(packets):
    return Framer().frame(packets)[1]


@pytest.fixture
def group():
    return uuid.uuid4().hex


def filled(kafka, values, keys=None, partitions=1):
    topic = kafka.topic(partitions=partitions)
    kafka.send(topic, values, keys)
    return topic


def ids_of(packets):
    return [packet.alert_id for packet in packets]


def confluent(packets, registry_url):
    return Framer("confluent", register=Registry(registry_url).register).frame(packets)[1]


@pytest.mark.parametrize("full", [False, True])
@pytest.mark.parametrize(
    "framing",  # the registry is slow to start
    [
        pytest.param(each, marks=pytest.mark.slow) if each == "confluent" else each
        for each in FRAMINGS
    ],
)
def test_every_framing_gives_the_packets(kafka, request, packets, decoded, framing, full):
    registry_url = request.getfixturevalue("registry_url") if framing == "confluent" else None
    framer = Framer(framing, full, registry_url and Registry(registry_url).register)
    keys, values = framer.frame(packets, decoded)
    topic = filled(kafka, values, keys)
    options = {"follow": False, "registry": registry_url}

    found = [packet.to_dict() for packet in rb.subscribe(kafka.servers, topic, **options)]
    originals = [packet.pop("alert") for packet in found]
    assert found == packets.to_pylist()
    assert all(("candidate" in a or "diaSource" in a) if full else a is None for a in originals)

    batches = list(rb.subscribe(kafka.servers, topic, **options).batches(16))
    assert max(map(len, batches)) <= 16
    assert pa.Table.from_batches(batches, ARROW_SCHEMA).to_pylist() == found


def test_packets_are_typed(kafka, values, ids):
    found = list(rb.subscribe(kafka.servers, filled(kafka, values), follow=False))
    packet = next(packet for packet in found if packet.status == "ok")
    assert ids_of(found) == ids
    assert max(ids) > 2**53
    assert isinstance(packet.processed_at, datetime)
    assert packet.band_peaks[0].band in packet.photometry.band
    assert [field.name for field in dataclasses.fields(packet)] == [*ARROW_SCHEMA.names, "alert"]
    hints = typing.get_type_hints(type(packet))
    assert (hints["alert_id"], hints["peak_mjd"]) == (int, typing.Optional[float])
    assert pickle.loads(pickle.dumps(packet)) == packet
    assert packet.object_id in repr(packet)


def test_repeats_are_dropped_within_and_across_topics(kafka, values, ids):
    topics = filled(kafka, values + values[-5:], partitions=3), filled(kafka, values[:10])
    subscription = rb.subscribe(kafka.servers, topics, follow=False)
    assert sorted(ids_of(subscription)) == sorted(ids)
    assert subscription.n_repeats == 15


def test_a_repeat_that_brings_a_class_is_given_once(kafka, packets):
    plain = packets.slice(0, 1).to_pylist()[0]
    classified = plain | {"known_class": "SN Ia"}
    _, values = Framer().frame(to_batch([plain, classified, plain, classified]))
    subscription = rb.subscribe(kafka.servers, filled(kafka, values), follow=False)
    assert [packet.known_class for packet in subscription] == [None, "SN Ia"]
    assert subscription.n_repeats == 2


def test_only_recent_packets_are_remembered(kafka, values, ids, monkeypatch):
    monkeypatch.setattr("broker_module.kafka.subscription.REMEMBERED", 2)
    topic = filled(kafka, [values[i] for i in (0, 1, 0, 2, 0)])
    assert ids_of(rb.subscribe(kafka.servers, topic, follow=False)) == [*ids[:3], ids[0]]


def test_corrupt_messages_are_passed_over(kafka, values, ids, group, caplog):
    alert = next(iter(simulate(1))).value
    bad = [b"\0" * 9, b"", None, b"hello", values[0][:-30], alert]
    topic = filled(kafka, [*bad, values[0], *bad, values[1], b"hello"])
    subscription = rb.subscribe(kafka.servers, topic, group=group, follow=False)
    assert ids_of(subscription) == ids[:2]
    assert subscription.n_corrupt == 13
    assert kafka.committed(group, topic) == 15
    assert f"passed over {topic} [0] offset 0" in caplog.text


@pytest.mark.parametrize(("count", "follow"), [(1, False), (COUNT, True)])
@pytest.mark.slow
def test_a_forgotten_registry_loses_nothing(kafka, registry_url, packets, group, count, follow):
    topic = filled(kafka, confluent(packets, registry_url)[:count])
    with pytest.raises(rb.InputError, match="schema registry"):
        next(rb.subscribe(kafka.servers, topic, group=group, follow=follow))
    assert kafka.committed(group, topic) == 0


@pytest.mark.slow
def test_a_registry_outage_loses_nothing(kafka, registry_url, packets, values, group):
    topic = filled(kafka, [values[0], *confluent(packets, registry_url)[1:]])
    closed = f"http://127.0.0.1:{free_ports(1)[0]}"
    with rb.subscribe(kafka.servers, topic, group=group, registry=closed) as subscription:
        next(subscription)
        for _ in range(2):
            with pytest.raises(RegistryUnavailable):
                next(subscription)
    assert kafka.committed(group, topic) == 1


def test_the_packet_in_hand_at_an_exception_comes_again(kafka, values, ids, group):
    topic = filled(kafka, values)

    def crash():
        for packet in rb.subscribe(kafka.servers, topic, group=group):
            if packet.alert_id == ids[7]:
                raise KeyError

    with pytest.raises(KeyError):
        crash()
    assert kafka.committed(group, topic) == 7
    assert ids_of(rb.subscribe(kafka.servers, topic, group=group, follow=False)) == ids[7:]
    assert ids_of(rb.subscribe(kafka.servers, topic, group=group, follow=False)) == []


def test_a_batch_is_committed_only_when_finished(kafka, values, group):
    topic = filled(kafka, values)
    eager = {"auto.commit.interval.ms": 10, "enable.auto.offset.store": True}
    with rb.subscribe(kafka.servers, topic, group=group, config=eager) as subscription:
        first, second = islice(subscription.batches(8), 2)
        assert wait_for(lambda: kafka.committed(group, topic), "a commit") == len(first)
        subscription.commit()
        assert kafka.committed(group, topic) == len(first) + len(second)
    assert list(subscription) == []


def test_without_a_group_nothing_is_committed(kafka, values, ids):
    topic = filled(kafka, values)
    for _ in range(2):
        subscription = rb.subscribe(kafka.servers, topic, follow=False)
        assert ids_of(subscription) == ids
    with pytest.raises(rb.InputError, match="group"):
        subscription.commit()


@pytest.mark.parametrize("grouped", [False, True])
def test_not_following_stops_at_what_was_the_end(kafka, values, ids, group, grouped):
    topic = filled(kafka, values[:2], partitions=3)
    subscription = rb.subscribe(kafka.servers, topic, group=grouped and group, follow=False)
    kafka.send(topic, values[2:])
    assert sorted(ids_of(subscription)) == sorted(ids[:2])
    assert kafka.committed(group, topic) == 2 * grouped
    assert list(rb.subscribe(kafka.servers, kafka.topic(), follow=False)) == []


def test_a_topic_that_ends_in_an_aborted_transaction_still_ends(kafka, values, ids, group):
    topic = filled(kafka, values[:3])
    producer = Producer({"bootstrap.servers": kafka.servers, "transactional.id": group})
    producer.init_transactions()
    producer.begin_transaction()
    producer.produce(topic, values[3])
    producer.flush()
    producer.abort_transaction()
    assert ids_of(rb.subscribe(kafka.servers, topic, follow=False)) == ids[:3]


def test_following_from_the_end_sees_new_packets_and_partitions(kafka, values, ids):
    topic = filled(kafka, values[:5])
    with rb.subscribe(kafka.servers, topic, start="latest", timeout=3) as subscription:
        assert len(next(subscription.batches(wait=0.05, idle=True))) == 0
        kafka.admin.create_partitions([NewPartitions(topic, 2)])[topic].result()
        wait_for(lambda: len(kafka.admin.list_topics().topics[topic].partitions) == 2, topic)
        kafka.send(topic, values[5:9])
        assert sorted(ids_of(islice(subscription, 4))) == sorted(ids[5:9])


@pytest.mark.parametrize("grouped", [False, True])
def test_a_topic_made_again_is_followed_from_its_start(kafka, values, ids, group, grouped):
    remade, other = filled(kafka, values[:5]), filled(kafka, values[5:8])
    options = {"timeout": 3, "group": group if grouped else None}
    with rb.subscribe(kafka.servers, [remade, other], **options) as subscription:
        seen = ids_of(islice(subscription, 8))
        kafka.delete(remade)
        kafka.send(kafka.topic(remade), values[8:20])  # past the old offset, which stays valid
        kafka.send(other, values[20:22])
        batches = subscription.batches(idle=True)

        def has_all():
            seen.extend(next(batches)["alert_id"].to_pylist())
            return len(seen) >= 22

        wait_for(has_all, "the new topic's packets", 40)
    assert sorted(seen) == sorted(ids[:22])


def test_a_topic_deleted_under_a_reader_that_does_not_follow_is_an_error(kafka, values):
    topic = kafka.topic()
    for value in values[:6]:
        kafka.send(topic, [value])
    sparing = {"queued.min.messages": 1, "max.partition.fetch.bytes": 1}
    subscription = rb.subscribe(kafka.servers, topic, follow=False, config=sparing, timeout=3)
    kafka.delete(topic)
    with pytest.raises(ClusterError, match="was deleted"):
        list(subscription)


def test_a_dropped_subscription_leaves_no_thread(kafka, values):
    before = set(threading.enumerate())
    subscription = rb.subscribe(kafka.servers, filled(kafka, values))
    next(subscription)
    (watcher,) = set(threading.enumerate()) - before
    del subscription
    wait_for(lambda: not watcher.is_alive(), "the watcher to end")


def test_a_group_that_began_at_the_end_skips_nothing_later(kafka, values, ids, group):
    topic = filled(kafka, values[:5], partitions=2)
    options = {"group": group, "start": "latest", "follow": False}
    assert list(rb.subscribe(kafka.servers, topic, **options)) == []
    kafka.admin.create_partitions([NewPartitions(topic, 3)])[topic].result()
    wait_for(lambda: len(kafka.admin.list_topics().topics[topic].partitions) == 3, topic)
    kafka.send(topic, values[5:11])
    assert sorted(ids_of(rb.subscribe(kafka.servers, topic, **options))) == sorted(ids[5:11])


def login(kafka, password):
    return {
        "security.protocol": "SASL_SSL",
        "ssl.ca.location": str(kafka.certificate),
        "sasl.mechanism": "SCRAM-SHA-512",
        "sasl.username": USERNAME,
        "sasl.password": password,
    }


def test_a_secured_cluster(kafka, values, ids):
    topic = filled(kafka, values)
    packets = rb.subscribe(kafka.tls_servers, topic, follow=False, config=login(kafka, PASSWORD))
    assert ids_of(packets) == ids
    with pytest.raises(ClusterError, match="refused the login") as raised:
        rb.subscribe(kafka.tls_servers, topic, config=login(kafka, "wrong-secret"), timeout=60)
    assert "wrong-secret" not in str(raised.value)


def test_an_unreachable_broker_is_named(capfd):
    servers = f"127.0.0.1:{free_ports(1)[0]}"
    with pytest.raises(ClusterError, match=f"cannot reach Kafka at {servers}.*refused"):
        rb.subscribe(servers, "rainbow", timeout=1)
    assert capfd.readouterr().err == ""


def test_a_missing_topic_is_named_and_not_created(kafka):
    with pytest.raises(ClusterError, match="no topic ranibow"):
        rb.subscribe(kafka.servers, "ranibow", follow=False)
    assert "ranibow" not in kafka.admin.list_topics().topics


@pytest.mark.parametrize(
    ("options", "message"),
    [({"start": "first"}, "earliest"), ({"config": {"sasl.pasword": "x"}}, "sasl.pasword")],
)
def test_bad_arguments_are_refused(kafka, options, message):
    with pytest.raises(rb.InputError, match=message):
        rb.subscribe(kafka.servers, "rainbow", **options)


@pytest.mark.slow
def test_an_outage_is_waited_out_only_when_following(kafka, values, ids, caplog):
    topic = filled(kafka, values[:1])
    following = rb.subscribe(kafka.servers, topic, timeout=3)
    next(following)
    kafka.send(topic, values[1:])
    sparing = {"queued.min.messages": 1, "max.partition.fetch.bytes": 1}
    long = kafka.topic()
    for value in values[:6]:
        kafka.send(long, [value])
    to_the_end = rb.subscribe(kafka.servers, long, follow=False, config=sparing, timeout=3)
    seen = []
    kafka.stop()
    try:
        with pytest.raises(ClusterError, match="cannot reach Kafka"):
            list(to_the_end)
        with caplog.at_level(logging.WARNING):
            for batch in following.batches(idle=True):
                seen += batch["alert_id"].to_pylist()
                if "still trying" in caplog.text:
                    assert "cannot reach Kafka" in following.outage
                    break
    finally:
        kafka.start()
    kafka.send(topic, [b"after the outage"])
    for batch in following.batches(idle=True):
        seen += batch["alert_id"].to_pylist()
        if following.n_corrupt:
            break
    assert seen == ids[1:]


def test_the_manuals_examples(kafka, values, ids, capsys):
    topic = filled(kafka, values)
    run_examples("subscribing.md", {'"localhost:9092", "rainbow"': f"'{kafka.servers}', '{topic}'"})
    assert str(ids[-1]) in capsys.readouterr().out
    assert kafka.committed("my-model", topic) == COUNT
