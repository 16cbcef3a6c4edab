"""Arrays and tables of numpy, astropy, pandas, polars and Arrow, with whatever units they state."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from broker_module.compiled.arrow import numbers
from broker_module.errors import InputError
from broker_module.tables.columns import listing
from broker_module.tables.quantities.times import TAI_MJD, tai_mjd
from broker_module.tables.repeats import FEW_ROWS, repeats
from broker_module.tables.rows import Rows


def is_table(value: Any) -> bool:
    """Whether this has named columns."""
    fields = getattr(getattr(value, "dtype", None), "names", None)
    named = isinstance(value, (Mapping, pa.Table, pa.RecordBatch)) or hasattr(value, "columns")
    return named or bool(fields)


def rows_of(table: Any, done: int = 0) -> Rows:
    """A whole table, which follows `done` rows of its file."""
    if isinstance(table, Rows):
        return table
    if not is_table(table):
        raise InputError(f"a table needs named columns, and this is a {type(table).__name__}")
    if hasattr(table, "to_arrow"):  # polars
        table = table.to_arrow()
    if isinstance(table, pa.RecordBatch):
        table = pa.Table.from_batches([table])
    if isinstance(table, pa.Table):
        header = header_of(table.schema.metadata)
        return Rows.of(table, field_units(table.schema), done, header=header)
    if hasattr(table, "reset_index") and any(table.index.names):  # pandas
        table = table.reset_index(drop=all(name in table for name in table.index.names))

    names = []
    columns = []
    units = {}
    constants = {}
    for name, values in _named_columns(table):
        column, unit = as_column(name, values)
        if unit:
            units[name] = unit
        if isinstance(values, (str, bytes)) or not _has_length(values):
            constants[name] = column[0]
        else:
            names.append(name)
            columns.append(column)
    for name, column in zip(names, columns):
        if len(column) != len(columns[0]):
            raise InputError(
                f"{name} has {len(column)} values, but {names[0]} has {len(columns[0])}"
            )
    count = len(columns[0]) if columns else 1
    columns += [pa.repeat(value, count) for value in constants.values()]
    meta = getattr(table, "attrs" if hasattr(table, "reset_index") else "meta", None)
    return Rows.of(pa.table(columns, [*names, *constants]), units, done, header=header_of(meta))


def header_of(meta: Any) -> dict[str, Any]:
    """A table's metadata as `Rows.header`."""
    if not isinstance(meta, Mapping):
        return {}
    keywords = meta["keywords"] if isinstance(meta.get("keywords"), dict) else {}
    header = {}
    for key, value in {**keywords, **meta}.items():
        if isinstance(value, dict):  # as IPAC's keywords are
            value = value.get("value", [])
        if hasattr(value, "to_value") and hasattr(value, "unit"):  # an angle, or a zero point
            value = value.to_value("deg") if value.unit.is_equivalent("deg") else value.value
        if not isinstance(value, list) and key != b"pandas":
            header[_text(key)] = _text(value) if np.isscalar(value) else None
    return header


def field_units(schema: pa.Schema) -> dict[str, str]:
    """The units that Arrow's fields declare."""
    declared = {field.name: (field.metadata or {}).get(b"unit") for field in schema}
    return {name: unit.decode() for name, unit in declared.items() if unit}


def _has_length(values: Any) -> bool:
    return getattr(values, "shape", None) != () and hasattr(values, "__len__")


def _named_columns(table: Any) -> list[tuple[str, Any]]:
    if hasattr(table, "items"):
        pairs = list(table.items())
    elif names := getattr(getattr(table, "dtype", None), "names", None):
        pairs = [(name, table[name]) for name in names]
    else:
        raise InputError(f"cannot read the columns {listing(list(map(str, table.columns)))}")
    named = []
    for name, values in pairs:
        if hasattr(values, "frame") and hasattr(values, "transform_to"):  # a SkyCoord
            named += [("ra", values.icrs.ra), ("dec", values.icrs.dec)]
        else:
            named.append((str(name), values))
    return named


def as_column(name: str, values: Any) -> tuple[pa.Array | pa.ChunkedArray, str]:
    """The values, null where they are masked, and their unit; '' if they state none."""
    if isinstance(values, (pa.Array, pa.ChunkedArray)):
        return values, ""
    if hasattr(values, "to_arrow"):
        return values.to_arrow(), ""
    if hasattr(getattr(values, "array", None), "__arrow_array__") and not isinstance(
        values.dtype, np.dtype
    ):
        return pa.array(values.array), ""  # one of pandas's own types
    if hasattr(values, "cat") and values.cat.categories.inferred_type == "string":
        return pa.array(values).dictionary_decode(), ""
    values = _joined(name, values)
    if hasattr(values, "jd1"):  # astropy's Time, or its TimeDelta
        is_date = hasattr(values, "mjd")
        days = tai_mjd(values) if is_date else values.jd
        return pa.array(np.atleast_1d(days)), TAI_MJD if is_date else "d"

    unit = getattr(values, "unit", None) or getattr(values, "units", None)
    mask = getattr(values, "mask", None)
    if isinstance(values, (list, tuple)):
        return cells([None if value is np.ma.masked else value for value in values]), ""
    data = np.atleast_1d(np.asarray(getattr(values, "unmasked", values)))
    mask = np.broadcast_to(mask, data.shape) if isinstance(mask, (np.ndarray, np.bool_)) else None
    if data.dtype.kind == "M":
        data = data.astype("M8[us]")
        unit = None
    return _from_numpy(data, mask), "" if unit is None else str(unit)


def _joined(name: str, values: Any) -> Any:
    """A list of single Quantities or Times as one."""
    is_list = isinstance(values, (list, tuple)) or getattr(values, "dtype", None) == "O"
    first = next(iter(values), None) if is_list and _has_length(values) else None
    if not (hasattr(first, "jd1") or hasattr(getattr(first, "unit", None), "bases")):
        return values
    from astropy import time, units

    try:
        return time.Time(list(values)) if hasattr(first, "jd1") else units.Quantity(list(values))
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} mixes units: {error}") from error


def _from_numpy(data: np.ndarray, mask: np.ndarray | None) -> pa.Array:
    if data.ndim > 1:
        items = _from_numpy(data.ravel(), None if mask is None else mask.ravel())
        return pa.ListArray.from_arrays(np.arange(len(data) + 1) * data[:1].size, items)
    if data.dtype.kind not in "biufSUM":
        return cells(data if mask is None else np.where(mask, np.array(None), data))
    if data.dtype.kind == "f" and data.dtype.itemsize not in (4, 8):
        data = data.astype(float)
    data = np.ascontiguousarray(data, data.dtype.newbyteorder("="))
    if data.dtype.kind in "SU" and mask is None and len(data) > FEW_ROWS:
        firsts, index = repeats(data)  # converting text is slow
        return pa.array(data[firsts]).take(numbers(index))
    return pa.array(data, mask=None if mask is None else np.ascontiguousarray(mask))


def cells(values: list[Any] | np.ndarray) -> pa.Array:
    """Python's values as a column; as text, if they are of several types."""
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):
        return pa.array([None if value is None else _text(value) for value in values], pa.string())


def _text(value: Any) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
