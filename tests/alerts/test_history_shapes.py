"""A history is read or its alert is rejected: points are never lost in silence."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from broker_module.alerts.columns import from_arrow
from broker_module.alerts.files import read_batches
from broker_module.errors import InputError
from tests.alerts.samples import assert_same, container, decode, detection, reason, source

ROWS = [detection(-2), detection(-1, 18.5)]
COLUMNS = {name: [row[name] for row in ROWS] for name in ROWS[0]}
BARE = {"objectId": "ZTF25aaaaaaa", "candid": 1, "candidate": detection(ra=1.0, dec=2.0)}
USUAL = BARE | {"prv_candidates": ROWS}

UNREADABLE = {
    "text": {"prv_candidates": json.dumps(ROWS)},
    "texts": {"prv_candidates": list(map(json.dumps, ROWS))},
    "one record": {"prv_candidates": ROWS[0]},
    "lists of lists": {"prv_candidates": [ROWS]},
    "wrapped rows": {"prv_candidates": [{"row": row} for row in ROWS]},
    "fluxes": {"prv_candidates": [{"jd": 2461000.0, "fid": 1, "diffmaglim": 20.0, "flux": 1.0}]},
    "renamed": {"history": ROWS},
    "a second history": {"prv_candidates": ROWS, "prv_nondetections": ROWS},
    "nested": {"object": {"prv_candidates": ROWS}},
    "another survey's": {"prvDiaSources": [source()]},
    "only Fink's copies": {f"c{name}": values for name, values in COLUMNS.items()},
}


def avro(record):
    def kind(value, name):
        if isinstance(value, dict):
            fields = [
                {"name": key, "type": ["null", kind(v, name + key)]} for key, v in value.items()
            ]
            return {"type": "record", "name": name, "fields": fields}
        if isinstance(value, list):
            return {"type": "array", "items": kind(value[0], name + "_")}
        return {int: "long", float: "double", str: "string"}[type(value)]

    return container([record], kind(record, "alert")), kind(record, "alert")


def from_parquet(folder, *records):
    pq.write_table(pa.Table.from_pylist(list(records)), folder / "a.parquet")
    [batch] = read_batches(folder)
    return batch.alerts


@pytest.mark.parametrize("shape", UNREADABLE)
def test_what_cannot_be_read_is_rejected_by_name(tmp_path, shape):
    record, field = BARE | UNREADABLE[shape], next(reversed(UNREADABLE[shape]))
    name = "cjd" if field.startswith("c") else field
    message, schema = avro(record)
    assert name in reason(message)
    with pytest.raises(InputError, match=name):
        from_parquet(tmp_path, record)
    # Where the odd field is null, nothing can be lost.
    assert len(decode(container([BARE], schema)).rows) == 1
    assert len(from_arrow(pa.Table.from_pylist([record, BARE]).slice(1)).rows) == 1


def test_avro_of_other_types_or_by_column_is_rejected():
    dated = [row | {"jd": "2025-11-21"} for row in ROWS]
    assert "prv_candidates.jd" in reason(avro(BARE | {"prv_candidates": dated})[0])
    assert "not an array of records" in reason(avro(BARE | {"prv_candidates": COLUMNS})[0])


@pytest.mark.parametrize(
    "history",
    [
        {"prv_candidates": COLUMNS | {"ssdistnr": None}},
        {f"prv_candidates.{name}": values for name, values in COLUMNS.items()},
        {"prv_candidates": ROWS, "cjd": COLUMNS["jd"]},
    ],
    ids=["struct of lists", "flattened", "with Fink's copies"],
)
def test_other_shapes_in_parquet_are_read(tmp_path, history):
    alerts = from_parquet(tmp_path, BARE | history, BARE | {"candid": 2})
    assert_same(alerts, decode(avro(USUAL)[0], avro(BARE | {"candid": 2})[0]))


def test_columns_of_unequal_length_are_refused(tmp_path):
    with pytest.raises(InputError, match="differ in length"):
        from_parquet(tmp_path, BARE | {"prv_candidates": COLUMNS | {"fid": [1]}})
