"""Alerts that are already columns: Arrow tables from Spark or Parquet, or a broker's own lists."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from broker_module.alerts.batch import Alerts, offsets_of, spans
from broker_module.alerts.conversion import TYPES, Raw, Survey, convert, nulls
from broker_module.alerts.surveys import KNOWN
from broker_module.avro.limits import ForeignError
from broker_module.compiled.arrow import as_numpy, numbers
from broker_module.errors import InputError


def from_arrow(table: pa.Table | pa.RecordBatch) -> Alerts:
    """One alert for each row of a table that is nested as the survey's Avro schema is."""
    survey = recognise(table.schema)
    return convert(survey, raw_from_arrow(survey, table))


def from_columns(
    survey: str, columns: Mapping[str, Any], counts: Mapping[str, Any] | None = None
) -> Alerts:
    """Alerts of "ztf", "lsst" or "elasticc" from sequences of the survey's own values, by path.

    A path such as "objectId" or "candidate.jd" has one value for each alert. One such as
    "prv_candidates.jd" has all the alerts' rows end to end, and `counts["prv_candidates"]` says
    how many each has. Paths that are absent are null, and those we do not read are ignored.
    """
    if survey not in KNOWN:
        raise InputError(f"unknown survey {survey!r}: choose from {', '.join(KNOWN)}")
    return convert(KNOWN[survey], _raw(KNOWN[survey], columns, counts or {}))


def recognise(schema: pa.Schema) -> Survey:
    """The survey whose alerts have these columns."""
    paths = leaf_types(schema)
    for survey in KNOWN.values():
        if all(mark in paths for mark in survey.marks):
            return survey
    raise ForeignError


def leaf_types(schema: pa.Schema) -> dict[str, pa.DataType]:
    """The type of each column, and of each field of a struct column, by path."""
    types = {field.name: field.type for field in schema}
    for field in schema:
        if pa.types.is_struct(field.type):
            types |= {f"{field.name}.{child.name}": child.type for child in field.type}
    return types


def raw_from_arrow(survey: Survey, table: pa.Table | pa.RecordBatch) -> Raw:
    """The survey's own fields of each row."""
    columns, counts = {}, {}
    for name in {path.partition(".")[0] for path in survey.paths} & set(table.schema.names):
        column = table.column(name)
        if isinstance(column, pa.ChunkedArray):
            column = column.combine_chunks() if len(column) else pa.array([], column.type)
        if pa.types.is_list(column.type) or pa.types.is_large_list(column.type):
            counts[name] = _integers(pc.list_value_length(column))
            column = column.flatten()
        if pa.types.is_struct(column.type):
            for field, values in zip(column.type, column.flatten()):
                columns[f"{name}.{field.name}"] = values
        else:
            columns[name] = column
    return _raw(survey, columns, counts)


def _raw(survey: Survey, columns: Mapping[str, Any], counts: Mapping[str, Any]) -> Raw:
    trigger, *arrays = survey.tables
    given = [path for path in columns if path.startswith(f"{trigger}.")]
    if not given:
        raise InputError(f"the alerts have no {trigger} columns")
    size = len(columns[given[0]])
    lengths = [np.ones(size, np.int64)]
    lengths += [np.asarray(counts.get(name, np.zeros(size)), np.int64) for name in arrays]
    offsets = offsets_of(np.sum(lengths, axis=0))
    heads, rows = nulls(survey.head_dtype, size), nulls(survey.row_dtype, offsets[-1])

    def cells(path: str, count: int) -> np.ndarray:
        if len(columns[path]) != count:
            raise InputError(f"{path} has {len(columns[path])} values where {count} are needed")
        try:
            return _cells(columns[path], survey.paths[path])
        except (pa.ArrowException, OverflowError, TypeError, ValueError) as error:
            raise InputError(f"cannot read {path}: {error}") from error

    for path in survey.head.keys() & columns.keys():
        heads[path] = cells(path, size)
    starts = offsets[:-1]
    for table, (name, fields) in enumerate(survey.tables.items()):
        where = spans(starts, lengths[table])
        starts = starts + lengths[table]
        rows["table"][where] = table
        for field in fields:
            if f"{name}.{field}" in columns:
                rows[field][where] = cells(f"{name}.{field}", len(where))
    return Raw(heads, rows, offsets)


def _cells(values: Any, kind: str) -> np.ndarray:
    """A column as `TYPES[kind]` holds it, by the rules of the Avro projection."""
    if isinstance(values, (list, tuple)):  # a few values, perhaps of mixed types: Arrow is slower
        if kind == "double":
            return np.array(values, np.float64)
        present = [None if value != value else value for value in values]
        if kind in ("long", "boolean"):
            return np.array([value or 0 for value in present], np.int64)
        return _texts([_spelled(value) for value in present], kind)
    array = values if isinstance(values, pa.Array) else pa.array(values, from_pandas=True)
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    if kind == "double":
        return as_numpy(array.cast(pa.float64(), safe=False))
    if pa.types.is_floating(array.type):  # integers that pandas has widened to hold NaN
        whole = as_numpy(array.cast(pa.float64()))
        known = np.abs(whole) < 2.0**63
        array = numbers(np.where(known, whole, 0).astype(np.int64), known)
    if kind in ("long", "boolean"):
        return _integers(array)
    if pa.types.is_boolean(array.type):
        array = array.cast(pa.int64())
    texts = array.cast(pa.string()).dictionary_encode(null_encoding="encode")
    return _texts([text or "" for text in texts.dictionary.to_pylist()], kind)[
        as_numpy(texts.indices)
    ]


def _integers(array: pa.Array) -> np.ndarray:
    """With 0 for null."""
    return as_numpy(array.cast(pa.int64()).fill_null(numbers(np.zeros(1, np.int64))[0]))


def _spelled(value: Any) -> str:
    return "" if value is None else value if isinstance(value, str) else str(int(value))


def _texts(texts: list[str], kind: str) -> np.ndarray:
    dtype = np.dtype(TYPES[kind])
    return np.array([text.encode() for text in texts], f"S{dtype.itemsize}").view(dtype)
