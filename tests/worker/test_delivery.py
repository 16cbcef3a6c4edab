"""Nothing is lost, whatever stops or blocks the worker."""

import resource
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import pytest

from broker_module.alerts.decoder import Decoder
from broker_module.avro.containers import SYNC_SIZE
from broker_module.history.joining import own_names
from broker_module.history.store import open_store
from broker_module.kafka import errors
from broker_module.settings.loading import validated
from broker_module.settings.sections import Settings
from broker_module.worker.loop import Worker
from tests.history.helpers import contents
from tests.kafka import wait_for
from tests.worker.harness import IMPATIENT, Deployment, alerts, ids_of_alerts

GATE = """
import pathlib, time

def gate(packet):
    while pathlib.Path("closed").exists():
        pathlib.Path("reached").touch()
        time.sleep(0.02)
"""


def start_held(deployment):
    """A worker that a filter holds just before it sends its first batch, and what releases it."""
    (deployment.folder / "gate.py").write_text(GATE)
    deployment.settings["filters"] = {"nothing": "gate.py:gate"}
    closed = deployment.folder / "closed"
    closed.touch()
    worker = deployment.start()
    wait_for((deployment.folder / "reached").exists, "the first batch")
    return worker, closed.unlink


def histories(location, messages):
    heads = Decoder().decode(messages).alerts.heads
    with open_store(location) as store:
        return contents(store, own_names(heads))


def test_sigterm_midway_with_a_tiny_producer_queue_loses_and_repeats_nothing(deployment):
    deployment.writing["kafka"] = {"queue.buffering.max.messages": 10}
    deployment.settings["batch_size"] = 30
    deployment.send(alerts(100))
    worker, release = start_held(deployment)
    worker.process.terminate()
    worker.await_log("stopping")
    assert deployment.committed() == 0
    release()
    assert worker.process.wait(120) == 0
    assert 0 < deployment.committed() == deployment.output.count(deployment.packets) <= 30

    deployment.run_to_end()
    assert deployment.delivered() == ids_of_alerts(alerts(100))


@pytest.mark.slow
def test_output_blocked_for_longer_than_the_poll_interval_evicts_nobody(two_clusters):
    deployment = two_clusters
    deployment.reading["kafka"] = {**IMPATIENT, "max.poll.interval.ms": 6000}
    worker = deployment.start()
    deployment.send(alerts(300)[:20])
    deployment.await_commit(20)
    with deployment.output.frozen():
        deployment.send(alerts(300)[20:150])
        worker.await_log("cannot deliver")  # which it says after 10 s
        deployment.send(alerts(300)[150:])
        assert deployment.committed() == 20
        assert worker.get("/ready") == (503, "waiting for output\n")
        assert worker.get("/health") == (200, "ok\n")
    deployment.await_commit(300)
    assert deployment.delivered() == ids_of_alerts(alerts(300))
    assert worker.text().count("assigned") == 1

    with deployment.source.frozen():
        worker.stop()  # it holds no batch, so a silent source does not keep it


@pytest.mark.slow
def test_a_batch_that_was_given_away_during_a_delay_is_not_sent(kafka, tmp_path):
    with Deployment(tmp_path, kafka, forked=True) as deployment:
        deployment.reading["kafka"] = {**IMPATIENT, "max.poll.interval.ms": 6000}
        deployment.send(alerts(100))
        slow, release = start_held(deployment)
        del deployment.settings["filters"]
        deployment.start()
        deployment.await_commit(100)
        release()
        slow.await_log("assigned", times=2)
        assert deployment.delivered() == ids_of_alerts(alerts(100))


@pytest.mark.slow
def test_a_kill_between_delivery_and_commit_on_two_clusters_repeats_one_batch(two_clusters):
    deployment = two_clusters
    deployment.reading["kafka"] = IMPATIENT
    deployment.settings["batch_size"] = 40
    deployment.send(alerts(100))
    worker, release = start_held(deployment)
    deployment.source.stop(kill=True)
    try:
        release()
        deployment.output.read(deployment.packets, at_least=1)
        worker.kill()
    finally:
        deployment.source.start()
    assert deployment.committed() == 0

    deployment.run_to_end()
    delivered, sent = deployment.delivered(), ids_of_alerts(alerts(100))
    assert delivered.keys() == sent.keys()
    assert 0 < sum((delivered - sent).values()) <= 40
    with open_store(deployment.folder / "once.sqlite") as store:
        store.join(Decoder().decode(alerts(100)).alerts)
    twice = histories(deployment.settings["history"]["path"], alerts(100))
    assert twice == histories(deployment.folder / "once.sqlite", alerts(100)) != {}


@pytest.mark.slow
def test_a_clean_restart_of_the_only_broker_repeats_nothing(two_clusters):
    deployment = two_clusters
    # Asked this often, the broker is caught saying that the cluster has no brokers left.
    deployment.reading["kafka"] = {"topic.metadata.refresh.interval.ms": 5}
    deployment.settings["batch_size"] = 20
    deployment.send(alerts(100))
    worker, release = start_held(deployment)
    deployment.source.stop()
    release()
    deployment.source.start()
    deployment.await_commit(100)
    assert deployment.delivered() == ids_of_alerts(alerts(100))
    assert worker.text().count("assigned") == 1


def test_a_worker_whose_client_has_forgotten_its_brokers_connects_afresh(deployment, monkeypatch):
    monkeypatch.setattr(errors, "_STATISTICS_MS", 50)
    monkeypatch.setattr(errors, "_LOST_SECONDS", 0.2)
    knows, forgetful = errors._knows_an_address, set()

    def knows_unless_forgetful(statistics):
        if statistics["type"] == "consumer" and forgetful == {"the next"}:
            forgetful.add(statistics["name"])
        return knows(statistics) and statistics["name"] not in forgetful

    monkeypatch.setattr(errors, "_knows_an_address", knows_unless_forgetful)
    stop, reports = threading.Event(), []
    worker = Worker(validated(Settings, deployment.settings), stop, reports.append)
    monkeypatch.setattr(worker, "_open", Mock(wraps=worker._open))
    with ThreadPoolExecutor() as pool:
        running = pool.submit(worker.run)
        try:
            deployment.send(alerts(100)[:50])
            wait_for(lambda: deployment.committed() == 50, "the first alerts")
            assert worker._open.call_count == 1
            forgetful.add("the next")
            wait_for(lambda: worker._open.call_count == 2, "new clients")
            deployment.send(alerts(100)[50:])
            wait_for(lambda: deployment.committed() == 100, "the rest")
        finally:
            stop.set()
    running.result()
    assert deployment.delivered() == ids_of_alerts(alerts(100))


def test_the_schema_that_each_packet_repeats_takes_no_room_in_kafka(deployment):
    deployment.send(alerts(300))
    deployment.run_to_end()
    values = [message.value() for message in deployment.output.read(deployment.packets)]
    header = values[0].index(values[0][-SYNC_SIZE:])
    records = sum(map(len, values)) - header * len(values)
    assert header > 1000
    assert deployment.output.stored_bytes(deployment.packets) < records


def test_nightly_topics_come_and_go_without_a_restart(deployment):
    kafka, night = deployment.source, f"{deployment.group}_202601{{:02}}_programid1".format
    old, tonight = kafka.topic(night(1), 2), kafka.topic(night(2), 2)
    kafka.send(old, alerts(100)[:30])
    kafka.send(kafka.topic(night(2) + "_private"), alerts(100)[:5])
    del deployment.reading["topics"]
    deployment.reading.update(pattern=deployment.group + r"_\d{8}_programid1", start="latest")
    worker = deployment.start()
    worker.await_log("assigned")
    kafka.send(tonight, alerts(100)[30:60])
    kafka.read(deployment.packets, at_least=30)

    kafka.delete(old)
    kafka.send(kafka.topic(night(4), 2), alerts(100)[60:])
    kafka.read(deployment.packets, at_least=70)
    worker.stop()
    assert deployment.delivered() == ids_of_alerts(alerts(100)[30:])


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
def test_a_history_that_cannot_grow_stops_the_worker_and_loses_nothing(deployment):
    deployment.settings["batch_size"] = 100
    deployment.send(alerts(2000)[:100])
    worker = deployment.start()
    deployment.await_commit(100)
    resource.prlimit(worker.process.pid, resource.RLIMIT_FSIZE, (300_000, 300_000))
    deployment.send(alerts(2000)[100:])
    assert worker.process.wait(300) == 1
    last = worker.text().splitlines()[-1]
    assert last.startswith("Error: ")
    assert str(deployment.settings["history"]["path"]) in last
    assert deployment.committed() == deployment.output.count(deployment.packets) < 2000

    deployment.run_to_end()
    assert deployment.delivered() == ids_of_alerts(alerts(2000))
