"""Arrow tables and plain lists give what Avro gives."""

import io
import math

import fastavro
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from broker_module.alerts import minimal
from broker_module.alerts.batch import concatenate, take
from broker_module.alerts.columns import from_arrow, from_columns, raw_from_arrow, recognise
from broker_module.alerts.conversion import faults
from broker_module.avro import containers
from broker_module.errors import InputError
from tests.alerts.samples import assert_same, container, decode, detection, forced, limit, ztf_alert

MESSAGE = container(
    [
        ztf_alert(detection(), [limit(-2), detection(-1, isdiffpos="f")], [forced(-1)], drb=0.5),
        ztf_alert(detection(1), None, [], ssdistnr=1.0),
        ztf_alert(detection(2), [detection(-1, fid=4)], [forced(-3, procstatus="56"), forced(-4)]),
    ]
)
RECORDS = list(fastavro.reader(io.BytesIO(MESSAGE)))


def test_tables_slices_and_chunks():
    table, expected = pa.Table.from_pylist(RECORDS), decode(MESSAGE)
    assert_same(from_arrow(table), expected)
    assert_same(from_arrow(table.to_batches()[0].slice(1)), take(expected, np.array([1, 2])))
    assert_same(from_arrow(pa.concat_tables([table, table])), concatenate([expected, expected]))
    assert_same(from_arrow(table.slice(0, 0)), concatenate([]))


def test_a_table_from_polars():
    polars = pytest.importorskip("polars")
    assert_same(
        from_arrow(polars.from_arrow(pa.Table.from_pylist(RECORDS)).to_arrow()), decode(MESSAGE)
    )


@pytest.mark.parametrize("wrap", [list, pa.array, lambda values: np.array(values, object)])
def test_named_columns(wrap):
    columns = {name: [record[name] for record in RECORDS] for name in ("objectId", "candid")}
    counts = {}
    for table in ("candidate", "prv_candidates", "fp_hists"):
        nested = [[r[table]] if table == "candidate" else r[table] or [] for r in RECORDS]
        rows, counts[table] = [row for rows in nested for row in rows], list(map(len, nested))
        columns |= {f"{table}.{name}": [row[name] for row in rows] for name in rows[0]}
    columns = {path: wrap(values) for path, values in columns.items()}
    assert_same(from_columns("ztf", columns, counts), decode(MESSAGE))


@pytest.mark.parametrize("wrap", [list, np.array])
def test_integers_and_signs_that_pandas_made_floats(wrap):
    columns = {f"candidate.{name}": [value] * 3 for name, value in detection().items()}
    columns["candidate.fid"] = wrap([1.0, 2.0, math.nan])
    columns["candidate.isdiffpos"] = wrap([1.0, 0.0, math.nan])
    alerts = from_columns("ztf", columns)
    assert (alerts.rows["band"].tolist(), np.sign(alerts.rows["flux"]).tolist()) == (
        [0, 1],
        [1, -1],
    )
    assert faults(alerts) == dict.fromkeys(range(3), "the alert has no valid position")


@pytest.mark.parametrize(
    ("survey", "columns", "message"),
    [
        ("des", {}, "unknown survey"),
        ("ztf", {"jd": [1.0]}, "no candidate columns"),
        ("ztf", {"candidate.jd": ["noon"]}, "cannot read candidate.jd"),
        ("ztf", {"candidate.jd": [1.0], "prv_candidates.jd": [1.0]}, "1 values where 0"),
    ],
)
def test_unusable_columns_are_named(survey, columns, message):
    with pytest.raises(InputError, match=message):
        from_columns(survey, columns)


def test_a_struct_of_nulls_is_not_an_asteroid(data):
    table = pq.read_table(data / "rubin_alerts" / "fink_parquet" / "hostless_v10_0.parquet")
    parts = [part or {"ssObjectId": None} for part in table["ssSource"].to_pylist()]
    table = pa.table({"diaSource": table["diaSource"], "ssSource": parts})
    moving = [part["ssObjectId"] is not None for part in parts]
    assert 0 < sum(moving) < len(moving)
    assert from_arrow(table).context["solar_system"].tolist() == moving


def test_fastavro_reads_the_shared_tables_back_from_the_minimal_schemas(data):
    paths = [*data.glob("*_alerts/*/*.parquet"), *data.glob("elasticc/*.parquet")]
    assert len(paths) == 13
    for path in paths:
        table = next(pq.ParquetFile(path).iter_batches(30))
        survey = recognise(table.schema)
        records = minimal.encode(survey, raw_from_arrow(survey, table))
        content = containers.container_header(minimal.schema(survey))
        content += b"".join(map(containers.container_block, records))
        again = pa.Table.from_pylist(list(fastavro.reader(io.BytesIO(content))))
        assert_same(from_arrow(again), from_arrow(table))
        assert_same(decode(content), from_arrow(table))
