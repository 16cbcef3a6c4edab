"""A table of many objects' points, fitted a slice of objects at a time on each thread."""

from __future__ import annotations

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Callable

import numba
import numpy as np
import pyarrow as pa

from broker_module.compiled.arrow import numbers, strings
from broker_module.desk.dust import chosen_dust
from broker_module.fitting.solutions import Fits
from broker_module.model.rainbow import Model
from broker_module.packets.schema import result_schema
from broker_module.photometry import Curves
from broker_module.results.columns import fit_columns
from broker_module.results.stages import fit_curves
from broker_module.tables.context import context_of
from broker_module.tables.conventions import Conventions
from broker_module.tables.formats.memory import rows_of
from broker_module.tables.packing import pack
from broker_module.tables.plain_tables import NotPlain, PlainTable
from broker_module.tables.reader import TableReader, point_columns
from broker_module.tables.sheet import Sheet

SLICE_POINTS = 400_000  # enough to hide the Python around a slice, and it stays in the cache
RESULT_POINTS = 60  # an object's results take the memory of this many points
THREAD_POINTS = 8_000  # fewer are not worth a thread

Facts = Mapping[str, np.ndarray]
Slicer = Callable[[int, int], tuple[Curves, Facts]]  # the objects from one number to before another


def result_batch(ids: pa.Array, facts: Facts, fits: Fits) -> pa.RecordBatch:
    """A row of results for each of the fits."""
    records, unknown = fits.records, np.full(len(ids), np.nan)
    detected = np.isfinite(records["mag_band"])
    band = numbers(np.where(detected, records["mag_band"], 0).astype(np.int32), detected)
    arrays = [
        ids,
        numbers(facts.get("ra", unknown) % 360),
        numbers(facts.get("dec", unknown)),
        numbers(records["latest_mjd"]),
        strings(fits.model.band_names).take(band),
        numbers(records["mag_mjd"]),
        *fit_columns(fits).values(),
    ]
    return pa.RecordBatch.from_arrays(arrays, schema=result_schema(ids.type))


def fit_any_table(points: Any, model: Model, conventions: Mapping[str, Any]) -> pa.Table:
    """A table that is in our own terms already is fitted as it lies; any other is read first."""
    given = Conventions(**conventions)
    rows = rows_of(points, given.columns_named)
    if not conventions:
        try:
            table = PlainTable(rows, model)
            return _fit_slices(table.ids, table.offsets, table.slice, model)
        except NotPlain:
            pass
    reader = TableReader(given, model.band_names, as_arrays=True, dust=chosen_dust(given.dust_map))
    results = fit_points(np.concatenate(list(reader.read([rows]))), reader, model)
    name = Sheet(rows, given.column).column("object_id")
    if name and not given.name and pa.types.is_integer(kind := rows.table[name].type):
        schema = result_schema(kind)
        return results.set_column(0, schema[0], results[0].cast(kind))
    return results


def fit_points(points: np.ndarray, reader: TableReader, model: Model) -> pa.Table:
    """The results of a run of objects, given all the points that `reader` has read of them."""
    points = reader.distinct(points)
    owners, columns = np.ascontiguousarray(points["object"]), point_columns(points)
    first = int(owners.min()) if len(owners) else 0
    offsets = np.r_[0, np.bincount(owners - first).cumsum()]
    order = np.argsort(owners, kind="stable")

    def one_slice(start: int, stop: int) -> tuple[Curves, Facts]:
        rows, ends = order[offsets[start] : offsets[stop]], offsets[start : stop + 1]
        curves = pack(ends - ends[0], rows=rows, **columns)
        return curves, {role: values[start:stop] for role, values in facts.items()}

    own = slice(first, first + len(offsets) - 1)
    facts = reader.objects.facts(own)
    return _fit_slices(strings(reader.objects.ids[own]), offsets, one_slice, model)


def _fit_slices(ids: pa.Array, offsets: np.ndarray, slicer: Slicer, model: Model) -> pa.Table:
    def fit_slice(start: int, stop: int) -> pa.RecordBatch:
        curves, facts = slicer(start, stop)
        fits = fit_curves(curves, context_of(facts, stop - start), model)
        return result_batch(ids[start:stop], facts, fits)

    size = int(offsets[-1])
    threads = min(numba.get_num_threads(), size // THREAD_POINTS) if size > THREAD_POINTS else 1
    weights = offsets + RESULT_POINTS * np.arange(len(offsets))
    n_slices = threads * max(-(-weights[-1] // (threads * SLICE_POINTS)), 1)
    cuts = np.searchsorted(weights, np.linspace(0, weights[-1], n_slices + 1)).tolist()
    if threads == 1:
        return pa.Table.from_batches(list(map(fit_slice, cuts, cuts[1:])))
    with ThreadPoolExecutor(threads) as pool:
        return pa.Table.from_batches(list(pool.map(fit_slice, cuts, cuts[1:])))
