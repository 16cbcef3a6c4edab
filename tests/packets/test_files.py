import contextlib
import json
import random

import fastavro
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from broker_module.errors import InputError
from broker_module.packets.files import packet_writer, read_packets
from broker_module.packets.reading import to_dicts
from broker_module.packets.schema import ARROW_SCHEMA
from tests.alerts.samples import ztf
from tests.packets.samples import full_messages, made, simulated

SUFFIXES = [".parquet", ".avro", ".jsonl"]
ALERT_ID, OBJECT_ID = 2**57 + 1, str(2**58 + 1)


def written(path, *batches):
    with packet_writer(path) as write:
        for batch in batches:
            write(batch)
    return path


def table_in(path):
    return pa.Table.from_batches(read_packets(path), ARROW_SCHEMA)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_what_is_written_is_read_back(tmp_path, suffix):
    packets = simulated()[0]
    path = written(tmp_path / f"out{suffix}", packets[:7], packets[7:7], packets[7:])
    assert table_in(path).to_pylist() == packets.to_pylist()


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_file_of_no_packets_is_valid(tmp_path, suffix):
    assert len(table_in(written(tmp_path / f"out{suffix}"))) == 0


def test_small_batches_share_a_row_group_and_many_do_not_pile_up(tmp_path):
    path = written(tmp_path / "out.parquet", *[made({})] * 1500)
    assert 2 <= pq.ParquetFile(path).num_row_groups <= 5


def test_long_ids_survive_pandas_json_and_fastavro(tmp_path):
    packets = made({"name": f"lsst:{OBJECT_ID}", "alert_id": ALERT_ID})
    parquet, avro, lines = (written(tmp_path / f"out{suffix}", packets) for suffix in SUFFIXES)
    with avro.open("rb") as file:
        readings = [next(fastavro.reader(file)), json.loads(lines.read_text())]
    readings.append(pd.read_parquet(parquet).iloc[0])
    readings.append(pd.read_json(lines, lines=True, dtype={"object_id": str}).iloc[0])
    for packet in readings:
        assert (int(packet["alert_id"]), packet["object_id"]) == (ALERT_ID, OBJECT_ID)


def test_a_field_that_an_older_release_lacked_is_null_and_a_newer_one_is_ignored(tmp_path):
    table = pa.Table.from_batches([made({"real_bogus": 0.9, "mag": 19.0})])
    pq.write_table(table.drop(["real_bogus"]).append_column("new", [[1]]), tmp_path / "a.parquet")
    [packet] = table_in(tmp_path / "a.parquet").to_pylist()
    assert (packet["real_bogus"], packet["mag"]) == (None, 19.0)


def test_a_file_that_pandas_saved_again_is_read(tmp_path):
    packets = simulated()[0]
    frame = pd.read_parquet(written(tmp_path / "a.parquet", packets))
    frame[frame["status"] == "ok"].to_parquet(tmp_path / "b.parquet")
    expected = [packet for packet in packets.to_pylist() if packet["status"] == "ok"]
    assert table_in(tmp_path / "b.parquet").to_pylist() == expected


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_truncated_file_is_named(tmp_path, suffix):
    path = written(tmp_path / f"out{suffix}", simulated()[0])
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match=rf"cannot read packets from .*out\{suffix}"):
        table_in(path)


def test_alerts_are_not_taken_for_packets(tmp_path):
    (tmp_path / "a.avro").write_bytes(ztf())
    pq.write_table(pa.table({"objectId": ["ZTF21"]}), tmp_path / "a.parquet")
    (tmp_path / "a.jsonl").write_text('{"objectId": "ZTF21"}\n')
    for suffix in SUFFIXES:
        with pytest.raises(InputError, match="not a packet"):
            table_in(tmp_path / f"a{suffix}")


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_lists_may_be_null_empty_or_full(tmp_path, suffix):
    point = {"band": "ztf_g", "mjd": 6e4, "mag": 19.0, "mag_lo": 18.5, "mag_hi": 19.5}
    peak = {"name": "ia", "mjd": 6e4, "mjd_lo": None, "mjd_hi": 6.1e4}
    lists = [(None, [peak]), ([point, point], None), ([], []), ([point], [peak, peak])]
    packets = made(*({"outlook": outlook, "class_peaks": peaks} for outlook, peaks in lists))
    [batch] = read_packets(written(tmp_path / f"out{suffix}", packets[1:]))
    assert [(each["outlook"], each["class_peaks"]) for each in to_dicts(batch)] == lists[1:]
    assert list(to_dicts(packets)) == packets.to_pylist()


def test_a_file_that_polars_saved_again_is_read(tmp_path):
    polars, packets = pytest.importorskip("polars"), simulated()[0]
    polars.read_parquet(written(tmp_path / "a.parquet", packets)).write_parquet(
        tmp_path / "b.parquet"
    )
    assert table_in(tmp_path / "b.parquet").to_pylist() == packets.to_pylist()


def test_full_packets_in_an_avro_file_and_damage_to_one(tmp_path):
    packets, _, [message] = full_messages([ztf()])
    (tmp_path / "full.avro").write_bytes(message)
    assert table_in(tmp_path / "full.avro").to_pylist() == packets.to_pylist()

    sound, rng = (
        written(tmp_path / "a.avro", simulated()[0][200:220]).read_bytes(),
        random.Random(0),
    )
    start = sound.index(sound[-16:])
    for _ in range(200):
        at = rng.randrange(start, len(sound))
        (tmp_path / "a.avro").write_bytes(sound[:at] + rng.randbytes(1) + sound[at + 1 :])
        with contextlib.suppress(InputError):
            table_in(tmp_path / "a.avro").validate(full=True)
