"""Bad messages, missing schemas and packets that do not fit."""

import io
import json
import random
import sys
from contextlib import suppress
from unittest.mock import Mock

import fastavro
import pytest
from hypothesis import given
from hypothesis import strategies as st

from broker_module.alerts.decoder import Decoder
from broker_module.avro.limits import MAX_MESSAGE_BYTES
from broker_module.history.store import StoreUnavailable
from broker_module.pipeline import Pipeline
from broker_module.settings.sections import Settings
from broker_module.worker.enricher import Batch, Enricher
from tests.kafka import wait_for
from tests.worker.harness import Deployment, Registry, alerts, confluent, ids_of_alerts


def rejections(deployment):
    messages = deployment.output.read(deployment.rejected)
    return [({k: v.decode() for k, v in each.headers()}, each.value() or b"") for each in messages]


def noise(size):
    return random.Random(size).randbytes(size)


def padded(message, size):
    """The same alert with a field of noise, as a cutout would be."""
    reader = fastavro.reader(io.BytesIO(message))
    schema, (record,) = json.loads(reader.metadata["avro.schema"]), reader
    schema["fields"].append({"name": "padding", "type": "bytes"})
    out = io.BytesIO()
    fastavro.writer(out, schema, [{**record, "padding": noise(size)}])
    return out.getvalue()


def test_bad_messages_are_rejected_with_their_bytes_and_the_rest_go_through(deployment):
    good = alerts(100)[:6]
    bad = [
        good[0][:-40],
        b'{"not": "avro"}',
        b"",
        None,
        confluent(77, b"?"),
        good[0] + noise(17 << 20),
    ]
    deployment.send([message for pair in zip(bad, good) for message in pair])
    worker = deployment.run_to_end()

    assert deployment.delivered() == ids_of_alerts(good)
    found = rejections(deployment)
    assert [value for _, value in found] == [(each or b"")[:MAX_MESSAGE_BYTES] for each in bad]
    causes = ["truncated", "neither", "empty", "empty", "schema id 77", "16 MiB"]
    for number, ((headers, _), cause) in enumerate(zip(found, causes)):
        assert cause in headers.pop("reason")
        place = {"source": "survey", "topic": deployment.alerts, "partition": "0"}
        assert headers == {**place, "offset": str(2 * number), "size": str(len(bad[number] or b""))}
    logged = [each for each in worker.records() if each["message"].startswith("rejected")]
    assert [each["offset"] for each in logged] == [0, 2, 4, 6, 8, 10]
    assert worker.records()[-1]["rejected"] == 6
    assert deployment.committed() == 12


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.slow
def test_containers_that_expand_enormously_go_through_in_under_a_gigabyte(deployment):
    """Forty messages of 700 kB that hold 60 MB each, and one that holds 1,200 alerts."""
    reader = fastavro.reader(io.BytesIO(alerts(100)[0]))
    schema, (record,) = json.loads(reader.metadata["avro.schema"]), reader
    many, swollen = io.BytesIO(), io.BytesIO()
    fastavro.writer(many, schema, [record] * 1200, sync_interval=10**7)
    schema["fields"].append({"name": "padding", "type": "bytes"})
    padding = random.Random(0).randbytes(640_000).ljust(60 * 10**6, b"\0")  # just within the limit
    fastavro.writer(swollen, schema, [{**record, "padding": padding}], codec="deflate")
    deployment.send([*[swollen.getvalue()] * 40, many.getvalue()])
    deployment.forked = False
    worker = deployment.start()
    deployment.await_commit(41)
    assert deployment.output.count(deployment.packets) == 1240
    assert worker.peak_bytes() < 10**9


def test_a_packet_too_large_to_send_is_a_rejection_with_the_bytes_that_fit(kafka, tmp_path):
    with Deployment(tmp_path, kafka, forked=True, max_message_bytes=100_000) as deployment:
        kafka.topic(deployment.rejected, max_message_bytes=100_000)
        sizes = [40_000, 40_000, 300_000, 40_000, 3_000_000, 40_000]
        messages = [padded(message, size) for message, size in zip(alerts(100), sizes)]
        deployment.send(messages)
        worker = deployment.run_to_end("--full")

        full = [
            next(fastavro.reader(io.BytesIO(m.value()))) for m in kafka.read(deployment.packets)
        ]
        assert [len(record["padding"]) for record in full] == [40_000] * 4
        for (headers, value), index in zip(rejections(deployment), (2, 4)):
            assert "too large" in headers["reason"]
            assert len(value) > 70_000
            assert messages[index].startswith(value)
        summary = worker.records()[-1]
        assert (sum(summary["statuses"].values()), summary["rejected"]) == (4, 2)


@pytest.fixture
def rubin(data):
    """A real alert's record, and its schema, which is 10.0."""
    from broker_module.alerts.files import read_messages

    _, message = next(iter(read_messages([data / "rubin_alerts/deep_field_2026-03_v10_0.avro"])))
    decoded = Decoder().decode([message])
    return bytes(decoded.record(0)), decoded.schema(0).text


def test_a_registry_outage_is_waited_out_and_a_missing_schema_can_be_retried(deployment, rubin):
    record, schema = rubin
    with Registry({1199: schema}) as registry:
        deployment.settings["schemas"] = {"registry_url": registry.url, "wait_seconds": 0}
        worker = deployment.start()
        deployment.send([confluent(1000, record), confluent(1000, record[:-500])])
        deployment.await_commit(2)  # with the registry down

        deployment.send([confluent(1199, record), confluent(1198, record), confluent(1199, record)])
        worker.await_log("cannot reach the schema registry")
        assert worker.get("/ready") == (503, "waiting for registry\n")
        wait_for(lambda: worker.metric("rainbow_outage", service="registry") == 1, "the metric")
        assert (deployment.committed(), len(rejections(deployment))) == (2, 1)
        registry.start()
        deployment.await_commit(5)
        assert sorted(registry.requests) == [1198, 1199]
        assert sum(deployment.delivered().values()) == 3
        assert [headers["offset"] for headers, _ in rejections(deployment)] == ["1", "3"]

        registry.schemas[1198] = schema
        for expected in ("1 packet", "0 packets"):
            assert expected in deployment.retry().text().splitlines()[-1]
        assert sum(deployment.delivered().values()) == 4
        # Only the truncated one came back each time, still saying where it began.
        again = [(headers["topic"], headers["offset"]) for headers, _ in rejections(deployment)[2:]]
        assert again == [(deployment.alerts, "1")] * 2


def test_a_wrong_path_in_the_registrys_url_rejects_nothing(deployment, rubin):
    record, schema = rubin
    with Registry({1199: schema}) as registry:
        registry.start()
        deployment.settings["schemas"] = {"registry_url": f"{registry.url}/wrong"}
        deployment.send([confluent(1199, record)])
        worker = deployment.start()
        worker.await_log("check the path")
        worker.await_ready("waiting for registry")
        worker.stop()
        assert (deployment.committed(), rejections(deployment)) == (0, [])


@pytest.mark.slow
def test_a_silent_or_reloading_registry_holds_up_only_the_source_that_needs_it(deployment, rubin):
    record, schema = rubin
    kafka, other = deployment.source, deployment.source.topic()
    deployment.settings["sources"]["ztf"] = {**deployment.reading, "topics": other, "group": other}
    with Registry({}) as registry:
        registry.answering.clear()
        registry.start()
        deployment.settings["schemas"] = {"registry_url": registry.url, "wait_seconds": 600}
        deployment.send([confluent(1199, record)] * 3)
        worker = deployment.start()
        worker.await_ready("waiting for registry")
        kafka.send(other, alerts(100))
        wait_for(lambda: kafka.committed(other, other) == 100, "the other source")

        asked = len(registry.requests)
        registry.answering.set()  # but it has no schemas, as when Rubin reloads it
        wait_for(lambda: len(registry.requests) > asked + 1, "more requests")
        assert deployment.committed() == 0
        registry.schemas[1199] = schema
        deployment.await_commit(3)
        worker.await_ready()
    assert (kafka.count(deployment.packets), rejections(deployment)) == (103, [])


def test_a_message_that_trips_a_fault_of_ours_costs_only_itself(monkeypatch):
    messages, process = alerts(100)[:20], Pipeline.process
    (poison,) = ids_of_alerts([messages[7]])

    def faulty(self, batch):
        assert poison not in batch.heads["alert_id"], "a bug"
        return process(self, batch)

    monkeypatch.setattr(Pipeline, "process", faulty)
    cluster = {"servers": "127.0.0.1:1"}
    settings = Settings(sources={"a": {**cluster, "topics": "a"}}, output=cluster)
    kafka_messages = [
        Mock(value=Mock(return_value=each), key=bytes) for each in [*messages, b"junk"]
    ]
    batch = Batch(kafka_messages, Enricher(settings), Pipeline(None))
    parts = list(iter(batch.next_part, None))
    assert [origin for part in parts for origin in part.origins] == [*range(7), *range(8, 20)]
    assert sorted(batch.reasons) == [7, 20]
    assert "internal error" in batch.reasons[7]


@given(
    st.lists(st.sampled_from(["good", "junk", "outage", "piece"]), max_size=30), st.integers(1, 9)
)
def test_pieces_and_outages_give_each_alert_one_answer_in_order(events, batch_size):
    class Piecemeal(Pipeline):
        def stream(self, batch):
            packets, start = self.process(batch), 0
            while start < len(packets):
                if (event := next(script, "good")) == "outage":
                    raise StoreUnavailable("down")
                stop = start + 1 if event == "piece" else len(packets)
                yield packets[start:stop]
                start = stop

    script, cluster = iter(events), {"servers": "127.0.0.1:1"}
    values = [each[:-20] if e == "junk" else each for e, each in zip(events, alerts(100))]
    settings = Settings(
        sources={"a": {**cluster, "topics": "a"}}, output=cluster, batch_size=batch_size
    )
    messages = [Mock(value=Mock(return_value=each), key=bytes) for each in values]
    batch, answers = Batch(messages, Enricher(settings), Piecemeal(None)), []
    while True:
        with suppress(StoreUnavailable):
            if (part := batch.next_part()) is None:
                break
            answers += zip(part.origins, part.packets["alert_id"].to_pylist())
    good = [number for number, event in enumerate(events) if event != "junk"]
    assert answers == list(zip(good, ids_of_alerts([values[number] for number in good])))
    assert sorted([*batch.reasons, *good]) == list(range(len(events)))
