"""Each framing, read by fastavro alone and by our own reader."""

import io
import json

import fastavro
import pytest
from hypothesis import given
from hypothesis import strategies as st

from broker_module.alerts.decoder import Decoder
from broker_module.avro.limits import BadMessageError
from broker_module.avro.registry import Registry, RegistryUnavailable
from broker_module.errors import InputError
from broker_module.packets.framing import Framer
from broker_module.packets.reading import PacketReader, to_batch, to_dicts
from broker_module.pipeline import Pipeline
from tests.alerts.samples import detection, forced, ztf
from tests.packets.samples import full_messages, simulated


@pytest.fixture
def packets():
    return simulated()[0][-40:]


def test_a_container_is_read_by_fastavro_alone(packets):
    keys, values = Framer().frame(packets)
    for key, value, packet in zip(keys, values, packets.to_pylist()):
        assert list(fastavro.reader(io.BytesIO(value))) == [packet]
        assert key.decode() == f"{packet['survey']}:{packet['object_id']}"
    assert len(values) == len(packets)


def test_a_fink_message_is_read_with_only_its_key_and_nothing_is_left_over(packets):
    keys, values = Framer("fink").frame(packets)
    streams = list(map(io.BytesIO, values))
    read = [fastavro.schemaless_reader(s, json.loads(key), None) for key, s in zip(keys, streams)]
    assert read == packets.to_pylist()
    assert not any(stream.read() for stream in streams)


@pytest.mark.parametrize("framing", ["container", "fink"])
def test_our_reader_gives_the_batch_back(packets, framing):
    reader = PacketReader()
    read = [reader.read(*message) for message in zip(*Framer(framing).frame(packets))]
    assert to_batch(read).equals(packets)
    assert list(to_dicts(packets)) == read


@pytest.mark.parametrize("framing", ["container", "fink"])
@pytest.mark.parametrize("full", [False, True])
def test_messages_of_mixed_schemas_are_read_as_columns_in_their_order(framing, full):
    decoded = simulated()[1]
    everything = Pipeline(None).process(decoded.alerts)
    messages = list(zip(*Framer(framing, full).frame(everything, decoded)))
    reader = PacketReader()
    assert reader.read_columns(messages).equals(everything)
    assert reader.read_columns(messages[:3]).equals(everything[:3])


def test_confluent_framing_through_a_real_registry(packets, registry_url):
    register, reader = Registry(registry_url).register, PacketReader(registry_url)
    keys, values = Framer("confluent", register=register, topic="plain").frame(packets)
    assert to_batch(list(map(reader.read, keys, values))).equals(packets)
    # Two survey schemas that one subject would refuse as incompatible.
    decoded = simulated()[1]
    everything = Pipeline(None).process(decoded.alerts)
    framer = Framer("confluent", full=True, register=register, topic="full")
    keys, values = framer.frame(everything, decoded)
    assert len({value[:5] for value in values}) == 2
    assert to_batch(list(map(reader.read, keys, values))).equals(everything)


def test_a_schema_is_registered_once_and_again_after_an_outage(packets):
    subjects = []

    def register(subject, schema):
        subjects.append(subject)
        if len(subjects) == 1:
            raise RegistryUnavailable("down")
        return 258

    framer = Framer("confluent", register=register, topic="out")
    with pytest.raises(RegistryUnavailable):
        framer.frame(packets)
    for _ in range(2):
        assert framer.frame(packets)[1][0][:5] == b"\0\0\0\1\2"
    assert subjects == ["out-value"] * 2


def test_confluent_framing_without_a_registry_is_refused(packets):
    with pytest.raises(InputError, match="registry"):
        Framer("confluent")
    keys, values = Framer("confluent", register=lambda *_: 1).frame(packets)
    with pytest.raises(InputError, match="registry") as raised:
        PacketReader().read(keys[0], values[0])
    assert not isinstance(raised.value, BadMessageError)


def test_a_full_packet_is_the_real_alert_and_one_more_field(data):
    paths = sorted((data / "ztf_alerts" / "as_issued").rglob("*.avro"))[::6]
    originals = [path.read_bytes() for path in paths]
    originals.append((data / "rubin_alerts/confluent_framed/25409136044802067.avro").read_bytes())
    decoded = Decoder().decode(originals)
    packets, _, values = full_messages(originals)
    assert len(values) == len(originals)
    for i, (value, packet) in enumerate(zip(values, packets.to_pylist())):
        [record] = fastavro.reader(io.BytesIO(value))
        assert record.pop("rainbow") == packet
        schema = json.loads(decoded.schema(i).text)
        alert = fastavro.schemaless_reader(io.BytesIO(decoded.record(i)), schema, None)
        assert repr(record) == repr(alert)  # they hold NaN
        assert bytes(decoded.record(i)) in value


def test_a_full_packet_can_be_sent_through_again():
    values = [ztf()]
    for _ in range(3):
        packets, keys, values = full_messages(values)
    read = PacketReader().read(keys[0], values[0])
    alert = read.pop("alert")
    assert alert == next(fastavro.reader(io.BytesIO(ztf())))
    assert [read] == packets.to_pylist()


@pytest.mark.parametrize("value", [None, b"", b"{}", b"Obj\x01", ztf()], ids=range(5))
def test_other_messages_are_not_packets(value):
    with pytest.raises(BadMessageError):
        PacketReader().read(None, value)
    with pytest.raises(BadMessageError):
        PacketReader().read_columns([(None, value)])


@given(st.sampled_from(["container", "fink"]), st.data())
def test_a_truncated_or_padded_message_is_refused(framing, data):
    [key], [value] = Framer(framing).frame(simulated()[0][-1:])
    for damaged in (value[: data.draw(st.integers(0, len(value) - 1))], value + b"\0"):
        with pytest.raises(BadMessageError):
            PacketReader().read(key, damaged)
        with pytest.raises(BadMessageError):
            PacketReader().read_columns([(key, value), (key, damaged)])


@pytest.mark.parametrize("framing", ["container", "fink"])
def test_a_schema_that_is_in_every_message_has_no_docs(framing):
    [key], [value] = Framer(framing).frame(simulated()[0][:1])
    assert b'"peak_mjd"' in key + value
    assert b'"doc"' not in key + value


@pytest.mark.parametrize(("own", "kept"), [(1, [1]), (2, [1, 2]), (3, [1, 3])])
def test_a_full_packet_holds_no_other_programmes_rows(own, kept):
    previous = [detection(-day, programid=day) for day in (1, 2, 3)]
    unusable = [forced(-day, programid=day, procstatus="56") for day in (1, 2, 3)]
    alerts = ztf(previous=previous, programid=own), ztf(detection(1), None, unusable, programid=own)
    _, keys, values = full_messages(alerts)
    first, second = (packet["alert"] for packet in map(PacketReader().read, keys, values))
    assert [row["programid"] for row in first["prv_candidates"]] == kept
    assert [row["programid"] for row in second["fp_hists"]] == kept
    assert first["cutoutScience"] == b"stamp"
