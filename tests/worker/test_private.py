"""Private packets and rejections reach the private topic, or nowhere."""

import json
import logging
from unittest.mock import Mock

import pytest

import broker_module as rb
from broker_module.settings.loading import validated
from broker_module.settings.sections import Output, Settings
from broker_module.worker.rejections import Rejection, reject
from tests.alerts.samples import detection, schemaless, ztf, ztf_alert, ztf_schema
from tests.kafka import wait_for
from tests.web.servers import running
from tests.worker.harness import confluent, invoke
from tests.worker.test_rejections import padded

NAME = "ZTF25secrets"
PUBLIC = ztf(detection(-1, programid=1))


def private(day, **fields):
    return ztf(detection(day, programid=2), name=NAME, **{"ra": 10.0, **fields})


def offsets_in(deployment, topic):
    """Where the topic's rejected messages were first read."""
    headers = [dict(message.headers() or ()) for message in deployment.output.read(topic)]
    return [int(each["offset"]) for each in headers if "reason" in each]


def test_without_a_private_topic_they_are_stored_counted_and_withheld(deployment):
    mixed = ztf(detection(3, programid=1), [detection(2, programid=3)], dec=None)
    opaque = bytes(range(1, 256))
    deployment.send([private(0), PUBLIC, private(1)[:-30], mixed, opaque, PUBLIC[:-20], private(2)])
    worker = deployment.start()
    deployment.await_commit(7)
    worker.await_log("packets withheld: 2")
    assert worker.metric("rainbow_withheld_total", kind="packet") == 2
    assert worker.metric("rainbow_withheld_total", kind="rejection") == 3
    assert worker.metric("rainbow_packets_total") == worker.metric("rainbow_rejections_total") == 1
    worker.stop()

    assert deployment.output.count(deployment.packets) == 1
    assert offsets_in(deployment, deployment.rejected) == [5]
    logged = [each for each in worker.records() if "may be private" in each["message"]]
    places = [(each["topic"], each["partition"], each["offset"]) for each in logged]
    assert places == [(deployment.alerts, 0, offset) for offset in (2, 3, 4)]
    assert logged[1]["message"].endswith("the alert has no valid position")
    assert "Withheld: 2 private packets and 3 private rejections." in worker.text()
    history = deployment.settings["history"]["path"]
    assert len(rb.read_history(history, NAME, private=True)) == 2


def test_subscribers_read_the_private_topic_among_its_rejections(deployment):
    kafka = deployment.output
    deployment.writing.update(private_topic=deployment.private, framing="fink")
    bare = schemaless(ztf_schema(), ztf_alert(detection(5, programid=2), name=NAME))
    deployment.send([*[confluent(77, bare)] * 12, private(0), private(1)[:-30], PUBLIC, private(2)])
    deployment.run_to_end()
    assert offsets_in(deployment, deployment.private) == [*range(12), 13]
    assert kafka.count(deployment.rejected) == 0

    subscription = rb.subscribe(kafka.servers, deployment.private, follow=False)
    assert [(packet.object_id, packet.public) for packet in subscription] == [(NAME, False)] * 2
    assert subscription.n_corrupt == 0

    tail = ["tail", "-c", deployment.settings_file(), "--to-end"]
    rows = invoke(*tail, "--private").stdout.splitlines()[1:4]
    assert sorted((NAME in row, "private" in row) for row in rows) == [(0, 0), (1, 1), (1, 1)]
    for flags in ([], ["--json"], ["-n", 1]):
        said = invoke(*tail, "--topic", deployment.private, *flags).output
        assert NAME not in said
        assert said.endswith("0 packets.\n")


@pytest.mark.slow
def test_the_page_reads_the_private_topic_among_its_rejections(deployment, tmp_path):
    deployment.writing["private_topic"] = deployment.private
    deployment.send([private(0)[:-30], private(1)])
    deployment.run_to_end()
    flags = ["--private", "--store", tmp_path / "page.sqlite"]
    with running("serve", "-c", deployment.settings_file(), *flags, "--keep", 10**5) as page:
        wait_for(lambda: page.get("/api/source", params={"id": f"ztf:{NAME}"}).is_success, NAME)


def test_packets_too_large_stay_private_and_retry_takes_only_rejections(deployment):
    kafka = deployment.output
    deployment.writing.update(private_topic=deployment.private, full=True)
    deployment.writing["topic"] = kafka.topic(max_message_bytes=50_000)
    kafka.topic(deployment.private, max_message_bytes=100_000)
    mixed = ztf(detection(3, programid=1), [detection(2, programid=2)])
    deployment.send([private(0), padded(mixed, 60_000), padded(private(1), 200_000)])
    deployment.run_to_end()
    assert offsets_in(deployment, deployment.private) == [1, 2]

    deployment.writing["topic"] = deployment.packets
    summary = deployment.retry().records()[-1]
    assert (sum(summary["statuses"].values()), summary["private"]) == (1, 1)
    assert offsets_in(deployment, deployment.private) == [1, 2, 2]  # the last was cut to fit
    assert kafka.count(deployment.private) == 4
    assert kafka.count(deployment.rejected) == 0
    (full,) = rb.subscribe(kafka.servers, deployment.packets, follow=False)
    assert full.alert["prv_candidates"] == []


def test_retry_moves_what_an_earlier_release_left_in_the_rejected_topic(deployment):
    kafka = deployment.output
    kafka.send(kafka.topic(deployment.rejected), [private(0), private(1)[:-30]])
    deployment.writing["private_topic"] = deployment.private
    deployment.retry()
    counts = map(kafka.count, (deployment.packets, deployment.rejected, deployment.private))
    assert list(counts) == [0, 2, 2]


def test_a_fault_of_ours_is_logged_without_the_private_alert_that_tripped_it(caplog):
    output = Output(servers="127.0.0.1:1")
    publisher = Mock(flush=list)
    message = Mock(value=lambda: private(0), key=bytes, headers=list)
    try:
        raise KeyError(NAME)
    except KeyError as error:
        rejection = Rejection(message, f"internal error: {error!r}", error, output)
    with caplog.at_level(logging.DEBUG):
        reject(publisher, output, "survey", [rejection])
    said = json.dumps([vars(record) for record in caplog.records], default=str)
    assert "KeyError" in said
    assert NAME not in said
    publisher.queue.assert_not_called()


@pytest.mark.parametrize("taken", ["rainbow", "rainbow-rejected", "chosen", "alerts", "night_1"])
def test_the_private_topic_can_be_no_other(taken):
    cluster = {"servers": "127.0.0.1:1"}
    settings = {
        "sources": {"a": {**cluster, "topics": "alerts", "pattern": r"night_\d"}},
        "output": {**cluster, "private_topic": taken},
        "filters": {"chosen": "rising"},
    }
    with pytest.raises(rb.InputError, match=r"output\.private_topic"):
        validated(Settings, settings)


def test_replay_refuses_the_workers_public_topics(deployment, tmp_path):
    (tmp_path / "alert.avro").write_bytes(private(0))
    config = deployment.settings_file()
    done = invoke("replay", tmp_path / "alert.avro", "-c", config, "--topic", deployment.packets)
    assert "public output" in done.output
    assert (done.exit_code, deployment.output.count(deployment.packets)) == (2, 0)
