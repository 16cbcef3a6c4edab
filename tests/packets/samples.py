"""Packets to test with."""

from functools import cache

import pyarrow as pa

from broker_module.alerts.decoder import Decoder
from broker_module.packets.framing import Framer
from broker_module.packets.reading import to_batch
from broker_module.pipeline import Pipeline
from broker_module.simulation.stream import simulate
from tests.alerts.samples import decode, ztf


@cache
def simulated():
    """Packets of both surveys and of most statuses, and the decoded alerts that they answer."""
    decoded = Decoder().decode([message.value for message in simulate(450, seed=1)])
    return Pipeline(None).process(decoded.alerts), decoded


@cache
def _plain():
    return Pipeline(None).process(decode(ztf())).to_pylist()[0]


def made(*changes):
    """A packet for each dict of fields. `name` stands for its survey, id and matched ids."""
    packets = []
    for number, fields in enumerate(changes):
        name = fields.get("name", f"ztf:object{number}")
        survey, object_id = name.split(":")
        ids = {"survey": survey, "object_id": object_id, "matched_ids": [name], "alert_id": number}
        packets.append({**_plain(), **ids, "flags": [], **fields})
    return to_batch(packets)


def full_messages(messages):
    """The packets of these alerts, and the keys and values of their full packets."""
    decoded = Decoder().decode(messages)
    packets = Pipeline(None).process(decoded.alerts)
    return packets, *Framer(full=True).frame(packets, decoded)


def rows(batches):
    """Packets as dicts, without the one field that differs from run to run."""
    table = pa.Table.from_batches([batches] if isinstance(batches, pa.RecordBatch) else batches)
    return table.drop(["processed_at"]).to_pylist()
