"""What the worker publishes, read by each framing's own client from a local Kafka."""

import io

import fastavro
import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.serialization import MessageField, SerializationContext
from fink_client.handlers import display_alerts_as_table
from hop import Stream
from hop.io import StartPosition
from hop.models import AvroBlob

from tests.hosts.fink_client import fink_consumer
from tests.hosts.reference import (
    differences,
    first_packets,
    messages_in,
    one_for_each_object,
    records_of,
    run_worker,
)

both = pytest.mark.parametrize("full", [False, True], ids=["packet", "full"])


@pytest.fixture(scope="module")
def alerts(data):
    """Real alerts under several schemas, with cutouts: ZTF's, then Rubin's."""
    ztf = [min((data / "ztf_alerts/as_issued" / v).iterdir()) for v in ("v3.2", "v3.3", "v4.02")]
    supernova = messages_in(data / "ztf_alerts/sequence_ZTF21abiuvdk")[10]
    rubin = messages_in(data / "rubin_alerts/deep_field_2026-03_v10_0.avro")
    return [*messages_in(*ztf), supernova, *one_for_each_object(rubin)[:2]]


@pytest.fixture
def publish(kafka, tmp_path, alerts):
    def publish(full, *flags, messages=alerts):
        return run_worker(kafka, tmp_path, messages, *flags, *["--full"] * full)

    return publish


def assert_read(records, alerts, full):
    expected = first_packets(alerts)
    assert len(records) == len(alerts)
    for record, original, alert_id in zip(records, records_of(alerts), expected):
        packet = record.pop("rainbow") if full else record
        assert packet["alert_id"] == alert_id
        assert packet.keys() == expected[alert_id].keys()
        assert not differences(packet, expected[alert_id])
        if full:
            assert repr(record) == repr(original)  # which also holds for NaN
    assert max(expected) > 2**53


@both
def test_fastavro_and_hop_read_the_container(kafka, publish, alerts, full):
    topic = publish(full)
    values = [message.value() for message in kafka.read(topic)]
    assert_read([next(fastavro.reader(io.BytesIO(value))) for value in values], alerts, full)

    stream = Stream(auth=False, start_at=StartPosition.EARLIEST, until_eos=True)
    with stream.open(f"kafka://{kafka.servers}/{topic}", "r") as messages:
        blobs = list(messages)
    assert all(isinstance(blob, AvroBlob) for blob in blobs)
    assert_read([blob.content for blob in blobs], alerts, full)


@both
def test_confluents_deserializer_with_apicurio(kafka, publish, alerts, registry_url, full):
    topic = publish(full, "--framing", "confluent", "--set", f"output.registry_url={registry_url}")
    registry = SchemaRegistryClient({"url": registry_url})
    deserialize = AvroDeserializer(registry)
    context = SerializationContext(topic, MessageField.VALUE)
    records = [deserialize(message.value(), context) for message in kafka.read(topic)]
    assert_read(records, alerts, full)
    assert any(subject.startswith(topic) for subject in registry.get_subjects())


def test_fink_client_reads_packets(kafka, publish, alerts):
    with fink_consumer(kafka, publish(False, "--framing", "fink"), "ztf") as consumer:
        records = [consumer.poll(120)[1] for _ in alerts]
    assert_read(records, alerts, full=False)


@pytest.mark.parametrize(("survey", "part"), [("ztf", slice(4)), ("lsst", slice(4, None))])
def test_fink_client_reads_and_saves_full_packets(kafka, publish, alerts, tmp_path, survey, part):
    topic = publish(True, "--framing", "fink", messages=alerts[part])
    with fink_consumer(kafka, topic, survey) as consumer:
        records = [consumer.poll_and_write(str(tmp_path), 120)[1] for _ in alerts[part]]
    if survey == "lsst":  # ZTF's table needs a column of Fink's own
        display_alerts_as_table(survey, topic, records[0])
    saved = [next(fastavro.reader(io.BytesIO(p.read_bytes()))) for p in tmp_path.glob("*.avro")]
    assert sorted(map(repr, saved)) == sorted(map(repr, records))
    assert_read(records, alerts[part], full=True)
