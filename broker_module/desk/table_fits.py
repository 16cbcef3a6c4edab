"""A table of many objects' points, fitted a slice of objects at a time on each thread."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from typing import Any, Callable

import numba
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from broker_module.compiled.arrow import as_numpy, numbers
from broker_module.desk.packing import as_floats, check_context, group_rows, kind_numbers, pack
from broker_module.errors import InputError
from broker_module.field_types import FIELDS, field
from broker_module.fitting.solutions import Fits
from broker_module.model.rainbow import Model
from broker_module.photometry import unknown_context
from broker_module.results.columns import fit_columns
from broker_module.results.stages import fit_curves

REQUIRED = ("object_id", "mjd", "band", "flux", "flux_err")
OPTIONAL = ("kind", "detected", "redshift", "ebv")
SLICE_POINTS = 150_000  # enough to hide the Python around a slice, and it stays in the cache
THREAD_POINTS = 8_000  # fewer are not worth a thread


def _as_arrow(points: Any) -> pa.Table:
    if isinstance(points, pa.RecordBatch):
        points = pa.Table.from_batches([points])
    elif hasattr(points, "to_arrow"):  # polars
        points = points.to_arrow()
    names = points.column_names if isinstance(points, pa.Table) else list(points.keys())
    if absent := [name for name in REQUIRED if name not in names]:
        raise InputError(f"the table has no column {', '.join(absent)}: it has {list(names)}")
    try:
        return pa.table({name: points[name] for name in (*REQUIRED, *OPTIONAL) if name in names})
    except pa.ArrowException as error:
        raise InputError(f"cannot read the table: {error}") from error


def _decoded(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column


def _encoded(column: pa.ChunkedArray) -> tuple[pa.Array, np.ndarray]:
    """The distinct values in order of appearance, null among them, and each row's place there."""
    column = _decoded(column)
    chunks = column.dictionary_encode(null_encoding="encode").chunks
    if not chunks:
        return pa.array([], column.type), np.zeros(0, np.int32)
    return chunks[-1].dictionary, np.concatenate([chunk.indices.to_numpy() for chunk in chunks])


def _grouped(column: pa.ChunkedArray) -> tuple[pa.Array, np.ndarray, np.ndarray | None]:
    """The ids, where each one's rows start, and the rows in that order; None if they are in it.

    Most tables keep an object's rows together, and comparing neighbours is quicker than hashing.
    """
    column = _decoded(column)
    if len(column) > 1:
        changes = pc.not_equal(column[1:], column[:-1]).combine_chunks()
        starts = np.append(0, np.flatnonzero(as_numpy(changes)) + 1)
        ids, _ = _encoded(column.take(numbers(starts)))
        if len(ids) == len(starts):
            return ids, np.append(starts, len(column)), None
    ids, owner = _encoded(column)
    offsets, rows = np.zeros(len(ids) + 1, np.int64), np.empty(len(owner), np.int64)
    group_rows(owner, offsets, rows)
    return ids, offsets, rows


def _numbered(column: pa.ChunkedArray, number: Callable[[list[Any]], np.ndarray]) -> np.ndarray:
    values, places = _encoded(column)
    return number(values.to_pylist()).take(places)


def _bands(model: Model, names: list[Any]) -> np.ndarray:
    """A row with no band gets a number that no model has, so that it is counted as rejected."""
    return np.array([255 if n is None else model.band_numbers([n])[0] for n in names], np.uint8)


def fit_objects(points: Any, model: Model, fit: Callable[..., Fits] = fit_curves) -> pa.Table:
    table = _as_arrow(points)
    if table["object_id"].null_count:
        raise InputError(f"{table['object_id'].null_count} rows have no object_id")
    ids, offsets, rows = _grouped(table["object_id"])
    if rows is not None:
        table = table.combine_chunks()  # or each slice's `take` would
    schema = pa.schema([field("object_id", ids.type, "The object, as given"), *FIELDS])

    def fit_slice(start: int, stop: int) -> pa.RecordBatch:
        span = slice(offsets[start], offsets[stop])
        ends = offsets[start : stop + 1] - span.start
        part = table[span] if rows is None else table.take(numbers(rows[span]))
        columns = {name: as_floats(name, part[name]) for name in ("mjd", "flux", "flux_err")}
        columns["band"] = _numbered(part["band"], lambda names: _bands(model, names))
        if "kind" in part.column_names:
            columns["kind"] = _numbered(part["kind"], kind_numbers)
        if "detected" in part.column_names:
            columns["detected"] = (as_floats("detected", part["detected"]) > 0).view(np.uint8)
        context = unknown_context(stop - start)
        for name in {"redshift", "ebv"}.intersection(part.column_names) if len(part) else ():
            context[name] = np.fmax.reduceat(as_floats(name, part[name]), ends[:-1])
        check_context(context)
        fits = fit(pack(np.arange(len(part)), ends, **columns), context, model)
        arrays = [ids[start:stop], *fit_columns(fits).values()]
        return pa.RecordBatch.from_arrays(arrays, schema=schema)

    threads = (
        min(numba.get_num_threads(), len(table) // THREAD_POINTS)
        if len(table) > THREAD_POINTS
        else 1
    )
    n_slices = threads * max(-(-len(table) // (threads * SLICE_POINTS)), 1)
    cuts = np.searchsorted(offsets, np.linspace(0, len(table), n_slices + 1)).tolist()
    if threads == 1:
        return pa.Table.from_batches(list(map(fit_slice, cuts, cuts[1:])), schema)
    with ThreadPoolExecutor(threads) as pool:
        return pa.Table.from_batches(list(pool.map(fit_slice, cuts, cuts[1:])), schema)
