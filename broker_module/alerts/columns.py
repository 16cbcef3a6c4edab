"""Alerts that are already columns: Arrow tables from Spark or Parquet, or a broker's own lists."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from broker_module.alerts import recognition
from broker_module.alerts.batch import Alerts, offsets_of, spans
from broker_module.alerts.conversion import TYPES, Raw, Survey, cell_name, convert, nulls
from broker_module.alerts.recognition import plain
from broker_module.alerts.surveys import KNOWN
from broker_module.avro.values import label
from broker_module.compiled.arrow import as_numpy, numbers
from broker_module.errors import InputError

_WHOLE = ("long", "boolean", "flag")


def from_arrow(table: pa.Table | pa.RecordBatch) -> Alerts:
    """One alert for each row of a table that is nested as the survey's Avro schema is.

    A history may be a list of structs, or a struct of lists as nested-pandas saves it.
    """
    survey = recognise(table.schema)
    return convert(survey, raw_from_arrow(survey, table))


def from_columns(
    survey: str | Survey, columns: Mapping[str, Any], counts: Mapping[str, Any] | None = None
) -> Alerts:
    """Alerts of "ztf", "lsst", "elasticc" or a `Survey`, from sequences of its own values by path.

    A path such as "objectId" or "candidate.jd" has one value for each alert. One such as
    "prv_candidates.jd" has all the alerts' rows end to end, and `counts["prv_candidates"]` says
    how many each has. Paths that are absent are null, and those we do not read are ignored.
    """
    if isinstance(survey, str):
        if survey not in KNOWN:
            raise InputError(f"unknown survey {survey!r}: choose from {', '.join(KNOWN)}")
        survey = KNOWN[survey]
    return convert(survey, _raw(survey, columns, counts or {}))


def recognise(schema: pa.Schema) -> Survey:
    """The survey whose alerts have these columns."""
    return recognition.recognise(dict(leaves(schema)))


def leaves(fields: pa.Schema | pa.StructType, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The path and type of each column that has no parts, in Parquet's order."""
    for field in fields:
        yield from _leaves(prefix + field.name, field.type)


def _leaves(path: str, kind: pa.DataType) -> Iterator[tuple[str, pa.DataType]]:
    if pa.types.is_struct(kind):
        yield from leaves(kind, f"{path}.")
    elif pa.types.is_map(kind):
        yield from _leaves(path + "{}", kind.key_type)
        yield from _leaves(path + "{}", kind.item_type)
    elif _is_list(kind):
        yield from _leaves(path + "[]", kind.value_type)
    else:
        yield path, kind


def _is_list(kind: pa.DataType) -> bool:
    return pa.types.is_nested(kind) and hasattr(kind, "value_type")


def needed(survey: Survey, schema: pa.Schema) -> dict[str, str | None]:
    """The leaves that `raw_from_arrow` reads; with a reason, those where a value is refused."""
    as_rows = {}
    for path, kind in leaves(schema):
        table, _, name = path.rpartition(".")
        # In a struct of lists, a column that is null throughout need not be a list.
        by_column = table in survey.histories and (name.endswith("[]") or pa.types.is_null(kind))
        as_rows[path] = f"{table}[].{name.removesuffix('[]')}" if by_column else path
    refused = recognition.unreadable(survey, set(as_rows.values()))
    maps = {path.rpartition(".")[0] + "{}" for path in survey.head}
    return {
        path: refused.get(row_path)
        for path, row_path in as_rows.items()
        if row_path in refused or row_path in maps or plain(row_path) in survey.paths
    }


def raw_from_arrow(
    survey: Survey, table: pa.Table | pa.RecordBatch, paths: Mapping[str, str | None] | None = None
) -> Raw:
    """The survey's own fields of each row. `paths` is what `needed` gives for the table."""
    paths = needed(survey, table.schema) if paths is None else paths
    # Every path that leads to one of those; other columns are not even unpacked.
    outer = {path[:end] for path in paths for end in range(1, len(path) + 1)}
    columns: dict[str, pa.Array] = {}
    counts: dict[str, np.ndarray] = {}

    def gather(path: str, values: pa.Array, lengths: np.ndarray | None) -> None:
        kind = values.type
        if path not in outer or pa.types.is_null(kind):
            return
        if pa.types.is_struct(kind):
            for field, part in zip(kind, values.flatten()):
                gather(f"{path}.{field.name}", part, lengths)
        elif pa.types.is_map(kind):
            for inner in (each for each in survey.head if each.rpartition(".")[0] == path):
                key = pa.scalar(inner.rpartition(".")[2], kind.key_type)
                columns[inner] = pc.map_lookup(values, key, "first")
            gather(path + "{}", values.items, lengths)
        elif _is_list(kind):
            gather(path + "[]", values.flatten(), _integers(pc.list_value_length(values)))
        elif reason := paths.get(path):
            if values.null_count < len(values):
                raise InputError(reason)
        elif plain(path) in survey.paths:
            columns[plain(path)] = values
            history = plain(path).rpartition(".")[0]
            if lengths is not None and (counts.setdefault(history, lengths) != lengths).any():
                raise InputError(f"the columns of {history} differ in length")

    for name, column in zip(table.schema.names, table.columns):
        if name in outer and isinstance(column, pa.ChunkedArray):
            column = column.combine_chunks() if len(column) else pa.array([], column.type)
        gather(name, column, None)
    columns.setdefault(f"{next(iter(survey.tables))}.", pa.nulls(len(table)))  # for its length
    return _raw(survey, columns, counts)


def _raw(survey: Survey, columns: Mapping[str, Any], counts: Mapping[str, Any]) -> Raw:
    trigger = next(iter(survey.tables))
    given = [path for path in columns if path.startswith(f"{trigger}.")]
    if not given:
        raise InputError(f"the alerts have no {trigger} columns")
    size = len(columns[given[0]])
    lengths = [np.ones(size, np.int64)]
    lengths += [np.asarray(counts.get(name, np.zeros(size)), np.int64) for name in survey.histories]
    offsets = offsets_of(np.sum(lengths, axis=0))
    heads = nulls(survey.head_dtype, size)
    rows = nulls(survey.row_dtype, offsets[-1])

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
        for field, kind in fields.items():
            if f"{name}.{field}" in columns:
                values = cells(f"{name}.{field}", len(where))
                if kind == "flag":
                    rows[cell_name(field, kind)][where[values != 0]] = 1
                else:
                    rows[field][where] = values
    return Raw(heads, rows, offsets)


def _cells(values: Any, kind: str) -> np.ndarray:
    """A column as `TYPES[kind]` holds it, by the rules of the Avro projection."""
    if isinstance(values, (list, tuple)):  # a few values, perhaps of mixed types: Arrow is slower
        if kind == "double":
            return np.fromiter(values, np.float64, len(values))
        if kind in _WHOLE:
            with suppress(TypeError, ValueError):  # unless some are None or NaN
                return np.fromiter(values, np.int64, len(values))
            return np.array([each if each and each == each else 0 for each in values], np.int64)
        places = {value: place for place, value in enumerate(set(values))}  # a band has few names
        known = _texts([_spelled(value if value == value else None) for value in places], kind)
        return known[np.fromiter(map(places.get, values), np.intp, len(values))]
    array = values if isinstance(values, pa.Array) else pa.array(values, from_pandas=True)
    if pa.types.is_dictionary(array.type):
        known = np.append(_cells(array.dictionary, kind), _cells([None], kind))
        return known[_integers(array.indices, null=len(array.dictionary))]
    if kind == "double":
        return as_numpy(array.cast(pa.float64(), safe=False))
    if pa.types.is_floating(array.type):  # integers that pandas has widened to hold NaN
        whole = as_numpy(array.cast(pa.float64()))
        known = np.abs(whole) < 2.0**63
        array = numbers(np.where(known, whole, 0).astype(np.int64), known)
    if kind in _WHOLE:
        return _integers(array)
    if pa.types.is_boolean(array.type):
        array = array.cast(pa.int64())
    texts = array.cast(pa.string()).dictionary_encode(null_encoding="encode")
    known = _texts([text or "" for text in texts.dictionary.to_pylist()], kind)
    return known[as_numpy(texts.indices)]


def _integers(array: pa.Array, null: int = 0) -> np.ndarray:
    return as_numpy(array.cast(pa.int64()).fill_null(numbers(np.full(1, null, np.int64))[0]))


def _spelled(value: Any) -> str:
    return "" if value is None else value if isinstance(value, str) else str(int(value))


def _texts(texts: list[str], kind: str) -> np.ndarray:
    if kind == "label":
        encoded = [text.encode() for text in texts]
        return np.array([label(text, 0, len(text)) for text in encoded], np.int64)
    dtype = np.dtype(TYPES[kind])
    return np.array([text.encode() for text in texts], f"S{dtype.itemsize}").view(dtype)
