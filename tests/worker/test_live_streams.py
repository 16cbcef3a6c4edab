"""Babamul's and Fink's topics, on a local Kafka."""

import json
import re
from pathlib import Path

import fastavro
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import broker_module as rb
from broker_module.alerts.decoder import Decoder
from broker_module.packets.reading import PacketReader
from tests.alerts.brokers import babamul, fink_messages
from tests.alerts.samples import detection, schemaless, source, ztf_alert, ztf_schema
from tests.kafka import PASSWORD, USERNAME
from tests.worker.harness import WorkerProcess, invoke

SHIPPED = Path(__file__).parents[2] / "deploy" / "settings"
AVRO_TYPES = {"bool": "boolean", "int64": "long", "binary": "bytes", "null": "string"}
AVRO_TYPES |= dict.fromkeys(["int8", "int16", "int32"], "int")


def avro_type(kind, name):
    """An Arrow type as Spark gives it to Avro."""
    if pa.types.is_struct(kind):
        fields = [
            {"name": each.name, "type": [avro_type(each.type, f"{name}_{each.name}"), "null"]}
            for each in kind
        ]
        return {"type": "record", "name": name, "fields": fields}
    if pa.types.is_map(kind):
        return {"type": "map", "values": [avro_type(kind.item_type, name), "null"]}
    if pa.types.is_list(kind):
        return {"type": "array", "items": [avro_type(kind.value_type, name), "null"]}
    if pa.types.is_dictionary(kind):
        return avro_type(kind.value_type, name)
    if pa.types.is_timestamp(kind):
        return {"type": "long", "logicalType": "timestamp-micros"}
    return AVRO_TYPES.get(str(kind), str(kind))


def in_finks_framing(path):
    if path.suffix == ".avro":
        return fink_messages(path)
    table = pq.ParquetFile(path).read()
    schema = avro_type(pa.struct(table.schema), "topLevelRecord")
    key, records = json.dumps(schema).encode(), table.to_pylist(maps_as_pydicts="strict")
    parsed = fastavro.parse_schema(schema)
    return [(key, schemaless(parsed, record)) for record in records]


def test_finks_exports_in_its_framing_give_the_packets_that_enrich_gives(data, deployment):
    paths = sorted(path for path in data.glob("*_alerts/fink_*/**/*") if path.is_file())
    done = invoke("enrich", *paths, "-o", deployment.folder / "direct.parquet")
    assert "; 0 rejected" in done.output
    expected = pq.read_table(deployment.folder / "direct.parquet").drop(["processed_at"])

    pairs, decoder = [pair for path in paths for pair in in_finks_framing(path)], Decoder()
    heads = decoder.decode([decoder.unframe(value, key) for key, value in pairs]).alerts.heads
    keys, values = zip(*(pairs[i] for i in np.lexsort((heads["alert_id"], heads["mjd"]))))
    deployment.send(values, keys)
    deployment.run_to_end()

    reader = PacketReader()
    sent = [reader.read(m.key(), m.value()) for m in deployment.output.read(deployment.packets)]
    assert len(sent) == len(expected) == len(pairs) > 450
    for packet, message in zip(expected.to_pylist(), sent):
        assert {name: message[name] for name in packet} == packet
    assert any(packet["known_class"] for packet in sent)


def test_a_rejected_message_of_finks_keeps_its_key_and_can_be_retried(deployment):
    kafka, key = deployment.output, json.dumps(ztf_schema()).encode()
    value = schemaless(ztf_schema(), ztf_alert())
    deployment.send([value], [key])
    deployment.writing["topic"] = kafka.topic(max_message_bytes=200)
    deployment.run_to_end()
    (rejected,) = kafka.read(deployment.rejected)
    assert (rejected.key(), rejected.value()) == (key, value)

    deployment.writing["topic"] = deployment.packets
    deployment.retry()
    assert list(deployment.delivered()) == [ztf_alert()["candid"]]


def run_shipped(name, kafka, folder, source_servers):
    """Follow the manual with these settings, but with every address changed to our own Kafka's."""
    text = (SHIPPED / f"{name}.toml").read_text()
    sources, output = text.split("[output]")
    servers = r'(?m)^servers = ".*?"'
    text = re.sub(servers, f'servers = "{source_servers}"', sources) + "[output]"
    text += re.sub(servers, f'servers = "{kafka.servers}"', output)
    text = text.replace("babamul-YOUR-ID", USERNAME)
    assert set(re.findall(r"([\w.-]+):\d{2,}", text)) == {"127.0.0.1"}
    (folder / "secrets").mkdir()
    (folder / "secrets" / "babamul-password").write_text(PASSWORD + "\n")
    (folder / "settings.toml").write_text(text)
    topic = kafka.topic()
    flags = ["--output-topic", topic, "--to-end"]
    WorkerProcess("run", folder / "settings.toml", flags, forked=True).succeeded()
    assert (folder / "history.sqlite").exists()
    return list(rb.subscribe(kafka.servers, topic, follow=False))


def test_the_settings_for_babamul_give_packets_of_both_surveys_and_every_topic(kafka, tmp_path):
    ztf, rubin = ztf_alert(detection(0)), {"diaSource": source(1)}
    star = ztf_alert(detection(2), name="ZTF25aaaaaab", ra=10.0)
    kafka.send(kafka.topic("babamul.ztf.no-lsst-match.hosted"), [babamul(ztf)])
    kafka.send(kafka.topic("babamul.lsst.ztf-match.unknown"), [babamul(rubin, match=ztf)])
    kafka.send(kafka.topic("babamul.ztf.no-lsst-match.stellar"), [babamul(star, star=True)])
    packets = run_shipped("babamul", kafka, tmp_path, kafka.scram_servers)
    bands = sorted((packet.survey, *packet.photometry.band) for packet in packets)
    assert bands == [("lsst", "ztf_g", "lsst_r"), ("ztf", "ztf_g"), ("ztf", "ztf_g")]


def test_the_settings_for_fink_give_packets_of_both_surveys(data, kafka, tmp_path):
    files = {
        "ztf": data / "ztf_alerts/fink_avro/avro_multi_alerts.avro",
        "lsst": data / "rubin_alerts/fink_avro/part-2-918301.avro",
    }
    for topic, survey in re.findall(
        r'"(fink_\w+_(ztf|lsst))"', (SHIPPED / "fink.toml").read_text()
    ):
        keys, values = zip(*fink_messages(files[survey]))
        kafka.send(kafka.topic(topic), values, keys)
    packets = run_shipped("fink", kafka, tmp_path, kafka.servers)
    assert len(packets) == sum(len(fink_messages(path)) for path in files.values())
    assert {packet.survey for packet in packets} == {"ztf", "lsst"}
