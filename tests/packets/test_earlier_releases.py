"""What earlier releases wrote opens whole, with null for every field added since."""

import pickle

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import broker_module as rb
from broker_module.packets.files import has_results, holds_only_packets, read_packets, read_results
from broker_module.packets.packet import Packet
from broker_module.packets.reading import PacketReader, to_batch, to_dicts
from broker_module.packets.schema import ARROW_SCHEMA, PHOTOMETRY
from broker_module.pipeline import Refitter
from tests import releases
from tests.desk.photometry import write_supernovae

pytestmark = pytest.mark.slow

WRITE = """
import pickle
from broker_module.alerts.decoder import Decoder
from broker_module.packets.files import packet_writer
from broker_module.packets.framing import Framer
from broker_module.pipeline import Pipeline
from broker_module.simulation.stream import simulate

decoded = Decoder().decode([message.value for message in simulate(300)])
packets = Pipeline(None).process(decoded.alerts)
for suffix in ("parquet", "avro", "jsonl"):
    with packet_writer(f"old.{suffix}") as write:
        write(packets)
messages = {
    (framing, full): Framer(framing, full).frame(packets, decoded)
    for framing in ("container", "fink")
    for full in (False, True)
}
with open("old.pickle", "wb") as file:
    pickle.dump((packets.to_pylist(), messages), file)
"""


@pytest.fixture(scope="module", params=releases.RELEASES)
def old(request, tmp_path_factory):
    """The folder of that release's files, its packets as we should read them, and its messages."""
    folder = tmp_path_factory.mktemp("release")
    releases.python(request.param, "-c", WRITE, cwd=folder)
    packets, messages = pickle.loads((folder / "old.pickle").read_bytes())
    assert ("outlook" in packets[0]) == (request.param != "0.1.0")
    assert "ok" in {packet["status"] for packet in packets}
    for packet in packets:
        packet["photometry"] = {column.name: None for column in PHOTOMETRY} | packet["photometry"]
    return folder, [dict.fromkeys(ARROW_SCHEMA.names) | packet for packet in packets], messages


@pytest.mark.parametrize("suffix", ["parquet", "avro", "jsonl"])
def test_files(old, suffix):
    folder, expected, _ = old
    batches = list(read_packets(folder / f"old.{suffix}"))
    assert pa.Table.from_batches(batches, ARROW_SCHEMA).to_pylist() == expected
    assert [packet for batch in batches for packet in to_dicts(batch)] == expected
    assert holds_only_packets(folder / f"old.{suffix}")


@pytest.mark.parametrize("framing", ["container", "fink"])
@pytest.mark.parametrize("full", [False, True])
def test_messages(old, framing, full):
    _, expected, messages = old
    packets = list(map(PacketReader().read, *messages[framing, full]))
    assert [packet.pop("alert", None) is not None for packet in packets] == [full] * 300
    assert packets == to_batch(packets).to_pylist() == expected
    columns = PacketReader().read_columns(list(zip(*messages[framing, full])))
    assert columns.to_pylist() == expected
    assert Packet.from_dict(packets[-1]).to_dict() == expected[-1] | {"alert": None}


def test_packets_are_fitted_again_from_what_they_have(old):
    folder, expected, _ = old
    batches = read_packets(folder / "old.avro")
    fits = [fit() for batch in batches for fit in Refitter().fits(batch)]
    again = pa.Table.from_batches(fits).to_pylist()
    for name in ("alert_id", "photometry", "public", "ebv", "n_points"):
        assert [packet[name] for packet in again] == [packet[name] for packet in expected]
    was_fitted = [i for i, packet in enumerate(expected) if packet["status"] == "ok"]
    assert sum(again[i]["status"] == "ok" for i in was_fitted) > 0.8 * len(was_fitted)
    for i in was_fitted[:5]:
        written = {name: value for name, value in expected[i].items() if value is not None}
        assert rb.fit(written).peak_mjd == again[i]["peak_mjd"]


@pytest.mark.parametrize("release", releases.RELEASES)
def test_results(tmp_path, release):
    write_supernovae(tmp_path / "sne.csv", ["one", "two"])
    paths = [tmp_path / f"old.{suffix}" for suffix in ("parquet", "jsonl", "csv")]
    for path in paths:
        releases.python(release, *releases.COMMAND, "fit", "sne.csv", "-o", path, cwd=tmp_path)
        assert has_results(path)
    written = pq.read_table(paths[0]).to_pylist()
    parquet, lines, csv = (next(read_results(path)).to_pylist() for path in paths)
    assert parquet == lines == [dict.fromkeys(parquet[0]) | row for row in written]
    for row, exact in zip(csv, parquet):
        assert len(row.pop("outlook") or ()) == len(exact.pop("outlook") or ())  # it is rounded
    assert csv == parquet
