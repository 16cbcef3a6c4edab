"""The answer that every host must give: the worker's, for an alert that meets an empty history."""

import io
import json
import math
from functools import cache
from pathlib import Path

import fastavro

import broker_module as rb
from broker_module.alerts.decoder import Decoder
from broker_module.alerts.files import read_messages
from broker_module.history.store import open_store
from broker_module.pipeline import Pipeline
from tests.worker.harness import command

CHECKOUT = Path(__file__).parents[2]


def messages_in(*paths):
    return [value for _, value in read_messages(paths)]


def records_of(messages):
    """The alerts, as fastavro reads them."""
    decoded = Decoder().decode(messages)
    parse = cache(lambda schema: fastavro.parse_schema(json.loads(schema.text)))
    return [
        fastavro.schemaless_reader(io.BytesIO(decoded.record(i)), parse(decoded.schema(i)), None)
        for i in range(len(messages))
    ]


def first_packets(messages):
    """By alert id, the packet of each message if it were the first that the worker saw."""
    decoder, packets = Decoder(), {}
    for message in messages:
        with open_store(None) as store:
            (packet,) = Pipeline(store).process(decoder.decode([message]).alerts).to_pylist()
        packets[packet["alert_id"]] = packet
    return packets


def differences(found, expected, ignore=()):
    """The fields of `found` that are not exactly as expected. NaN stands for null."""
    return {
        name: (value, expected[name])
        for name, value in found.items()
        if name not in ("processed_at", *ignore)
        and expected[name] != (None if isinstance(value, float) and math.isnan(value) else value)
    }


def run_worker(kafka, folder, messages, *flags):
    """Send the alerts through `rainbow-broker run`, with a new history; returns its topic."""
    alerts, packets = kafka.topic(), kafka.topic()
    kafka.send(alerts, messages)
    where = ["--servers", kafka.servers, "--topic", alerts, "--output-topic", packets]
    own = ["--group", alerts, "--history", folder / f"{alerts}.sqlite"]
    # This checkout rather than the installed copy, which would compile everything once more.
    done = command("run", "--to-end", *where, *own, *flags, env={"PYTHONPATH": str(CHECKOUT)})
    assert done.returncode == 0, done.stderr
    return packets


def worker_packets(kafka, folder, messages):
    """As `first_packets`, from the worker itself. The alerts must be of different objects."""
    topic = run_worker(kafka, folder, messages)
    packets = rb.subscribe(kafka.servers, topic, follow=False)
    return {packet.alert_id: packet.to_dict() for packet in packets}


def one_for_each_object(messages):
    """The last alert of each."""
    names = Decoder().decode(messages).alerts.heads["object_id"].tolist()
    return list(dict(zip(names, messages)).values())


def container(schema_text, record):
    out = io.BytesIO()
    fastavro.writer(out, json.loads(schema_text), [record])
    return out.getvalue()
