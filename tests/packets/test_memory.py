"""Reading a file takes far less memory than the file, however it is divided."""

import tracemalloc

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from astropy.table import Table

from broker_module.packets.files import read_packets, read_results
from broker_module.tables.formats import read_rows
from tests.packets.samples import made


def most_held(blocks):
    """The rows read, and the most bytes that Python, numpy and Arrow held on the way."""
    before = pa.total_allocated_bytes()
    n_rows = most = 0
    tracemalloc.start()
    try:
        for block in blocks:
            n_rows += len(block)
            most = max(
                most, pa.total_allocated_bytes() - before + tracemalloc.get_traced_memory()[0]
            )
    finally:
        tracemalloc.stop()
    return n_rows, most


def long_packets(count, n_points):
    rng = np.random.default_rng(0)
    table = pa.Table.from_batches([made({})]).take(np.zeros(count, int))
    field = table.schema.field("photometry")
    offsets = pa.array(np.arange(count + 1) * n_points, pa.int32())
    lists = []
    for values in table["photometry"].chunk(0).flatten():
        items = values.flatten().take(np.zeros(count * n_points, int))
        if items.type == pa.float64():
            items = pa.array(rng.random(len(items)))
        lists.append(pa.ListArray.from_arrays(offsets, items))
    photometry = pa.StructArray.from_arrays(lists, fields=list(field.type))
    return table.set_column(table.schema.get_field_index("photometry"), field, [photometry])


@pytest.mark.slow
@pytest.mark.parametrize("group_rows", [40, 800])
def test_packets_in_parquet(tmp_path, group_rows):
    path = tmp_path / "packets.parquet"
    pq.write_table(long_packets(800, 5000), path, row_group_size=group_rows, use_dictionary=False)
    n_rows, most = most_held(read_packets(path))
    assert n_rows == 800
    assert most < path.stat().st_size / 3


def test_results_in_parquet(tmp_path):
    rng = np.random.default_rng(0)
    ids = np.frombuffer(rng.bytes(10_000_000).hex().encode(), "S1000")
    path = tmp_path / "results.parquet"
    pq.write_table(pa.table({"object_id": ids, "flags": [["nuclear"]] * len(ids)}), path)
    n_rows, most = most_held(read_results(path))
    assert n_rows == len(ids)
    assert most < path.stat().st_size / 2


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["parquet", "fits"])
def test_photometry(tmp_path, suffix):
    rng = np.random.default_rng(0)
    columns = {name: rng.random(2_000_000) for name in ("mjd", "flux", "flux_err")}
    path = tmp_path / f"points.{suffix}"
    if suffix == "fits":
        Table(columns).write(path)
    else:
        pq.write_table(pa.table(columns), path, row_group_size=2_000_000)
    n_rows, most = most_held(read_rows(path, ()))
    assert n_rows == 2_000_000
    assert most < path.stat().st_size / 3
