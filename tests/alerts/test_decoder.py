"""Framings, batches, and what is refused."""

import json
import zlib

import pyarrow as pa
import pytest

from broker_module.alerts.batch import concatenate
from broker_module.alerts.decoder import Decoder
from broker_module.alerts.limits import MAX_ROWS
from broker_module.avro import containers, limits
from tests.alerts.samples import (
    assert_same,
    container,
    decode,
    detection,
    limit,
    reason,
    rubin,
    schemaless,
    source,
    ztf,
    ztf_alert,
    ztf_schema,
)

ALERT = ztf_alert(previous=[limit(-2), detection(-1)])


def wrapped(block, codec="null", count=1, schema=None):
    header = containers.container_header(json.dumps(schema or ztf_schema()), codec)
    return header + containers.container_block(block, count)


def test_a_mixed_batch_equals_its_messages_alone():
    long = [source(-day) for day in range(1, 1500)]
    messages = [
        rubin(),
        ztf(),
        b"junk",
        rubin(previous=long),
        ztf(ra=None),
        container([ALERT]),
    ] * 30
    decoder = Decoder()
    together = decoder.decode(messages)
    assert_same(together.alerts, concatenate([decoder.decode([m]).alerts for m in messages]))
    assert together.origins.tolist() == [i for i in range(180) if i % 6 not in (2, 4)]
    assert [index for index, _ in together.rejections] == [i for i in range(180) if i % 6 in (2, 4)]


def test_an_empty_batch():
    decoded = Decoder().decode([])
    assert (len(decoded.alerts.heads), decoded.alerts.offsets.tolist()) == (0, [0])


def test_each_alert_keeps_its_own_record_and_schema():
    records = [ztf_alert(detection(day)) for day in range(3)]
    decoded = Decoder().decode([container(records, sync_interval=1), rubin()])
    assert decoded.origins.tolist() == [0, 0, 0, 1]
    for i, record in enumerate(records):
        assert decoded.record(i) == schemaless(json.loads(decoded.schema(i).text), record)
    assert decoded.record(3) == rubin()[5:]


def test_versions_interleave_and_two_schemas_may_share_a_label(data):
    folder = data / "ztf_alerts" / "as_issued"
    messages = [path.read_bytes() for path in sorted(folder.glob("*/*.avro"), key=lambda p: p.stem)]
    decoded = Decoder().decode(messages)
    assert decoded.rejections == []
    assert len({decoded.schema(i) for i, m in enumerate(messages) if b"\x063.3" in m}) > 1
    candids = [int(path.stem.split("_")[1]) for path in sorted(folder.glob("*/*.avro"))]
    assert sorted(decoded.alerts.heads["alert_id"].tolist()) == sorted(candids)


def test_a_null_default_may_follow_another_type():
    text = json.dumps(ztf_schema(null_first=False))
    assert '["float", "null"], "default": null' in text
    lenient = json.loads(text.replace(', "default": null', ""))
    message = wrapped(schemaless(lenient, ALERT), schema=json.loads(text))
    assert_same(decode(message), decode(container([ALERT])))


@pytest.mark.parametrize("codec", ["deflate", "bzip2", "xz", "snappy", "zstandard"])
def test_codecs(codec):
    record = schemaless(ztf_schema(), ALERT)
    if codec == "snappy":
        checksum = zlib.crc32(record).to_bytes(4, "big")
        message = wrapped(pa.compress(record, "snappy", asbytes=True) + checksum, codec)
    elif codec == "zstandard":
        message = wrapped(pa.compress(record, "zstd", asbytes=True), codec)
    else:
        message = container([ALERT], codec=codec)
    assert_same(decode(message), decode(container([ALERT])))
    assert "corrupt" in reason(wrapped(b"\x7f not compressed at all", codec))


@pytest.mark.parametrize("make", [ztf, rubin])
def test_a_message_cut_anywhere_is_rejected(make):
    message = make()
    decoded = Decoder().decode([message[:size] for size in range(len(message))])
    assert len(decoded.rejections) == len(message)
    assert "truncated" in reason(message[:-1])


@pytest.mark.parametrize(
    ("message", "why"),
    [
        (None, "empty"),
        (b"", "empty"),
        (b'{"objectId": "ZTF25aaaaaaa"}', "neither an Avro container nor"),
        (container([{}], {"type": "record", "name": "a", "fields": []}), "not an alert of a known"),
        (container([1], "int"), "not an alert of a known"),
        (container([]), "no record"),
        (ztf()[:-1] + b"?", "sync marker"),
        (wrapped(b"", schema={"type": "record"}), "not valid Avro"),
        (wrapped(b"", schema=["unheard_of"]), "not valid Avro"),
        (wrapped(b"", "lz77"), "unknown Avro codec"),
        (wrapped(schemaless(ztf_schema(), ALERT) + b"\0"), "left over"),
        (wrapped(schemaless(ztf_schema(), ALERT), count=2), "truncated"),
        (b"\0\0\0\0\x07abc", "schema id 7 is unknown"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_rejections_name_their_cause(message, why):
    assert why in reason(message)


def test_a_long_history_is_accepted_up_to_the_limit():
    rows = [limit(-1)] * (MAX_ROWS - 1)
    assert len(decode(ztf(previous=rows)).rows) == MAX_ROWS


def test_ever_new_schemas_are_not_all_kept():
    decoder, record = Decoder(), schemaless(ztf_schema(), ALERT)
    messages = [wrapped(record, schema=ztf_schema() | {"doc": str(i)}) for i in range(100)]
    assert len(decoder.decode(messages).origins) == 100
    assert decoder.schema_of.cache_info().currsize == len(decoder._headers) == limits.CACHED_SCHEMAS
