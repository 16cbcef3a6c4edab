"""A table of many objects' points, fitted a slice of objects at a time on each thread."""

from __future__ import annotations

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numba
import numpy as np
import pyarrow as pa

from broker_module.compiled.arrow import numbers, strings
from broker_module.desk.dust import chosen_dust
from broker_module.desk.hosts import context_with_hosts
from broker_module.fitting.solutions import Fits
from broker_module.model.rainbow import Model
from broker_module.packets.schema import result_schema
from broker_module.results.columns import fit_columns
from broker_module.results.stages import fit_curves
from broker_module.tables.conventions import Conventions
from broker_module.tables.formats.memory import rows_of
from broker_module.tables.packing import grouped
from broker_module.tables.points import Points, curves_of, taken
from broker_module.tables.quantities.objects import Objects
from broker_module.tables.reader import TableReader
from broker_module.tables.sheet import Sheet

if TYPE_CHECKING:
    from broker_module.galaxies.hosts import Galaxies

SLICE_POINTS = 400_000  # enough to hide the Python around a slice, and it stays in the cache
RESULT_POINTS = 60  # an object's results take the memory of this many points
THREAD_POINTS = 8_000  # fewer are not worth a thread

Facts = Mapping[str, np.ndarray]

_band_names = lru_cache(maxsize=8)(strings)


def result_batch(ids: pa.Array, facts: Facts, fits: Fits) -> pa.RecordBatch:
    """A row of results for each of the fits."""
    records = fits.records
    unknown = pa.nulls(len(ids), pa.float64())
    detected = np.isfinite(records["mag_band"])
    band = numbers(np.where(detected, records["mag_band"], 0).astype(np.int32), detected)
    arrays = [
        ids,
        numbers(facts["ra"] % 360) if "ra" in facts else unknown,
        numbers(facts["dec"]) if "dec" in facts else unknown,
        numbers(records["latest_mjd"]),
        _band_names(fits.model.band_names).take(band),
        numbers(records["mag_mjd"]),
        *fit_columns(fits).values(),
    ]
    return pa.RecordBatch.from_arrays(arrays, schema=result_schema(ids.type))


def fit_any_table(
    points: Any, model: Model, galaxies: Galaxies | None, conventions: Mapping[str, Any]
) -> pa.Table:
    """The results of a table in memory. Its ids keep their type if they are integers or text."""
    given = Conventions(**conventions)
    rows = rows_of(points)
    reader = TableReader(given, model.band_names, as_arrays=True, dust=chosen_dust(given.dust_map))
    points = reader.read_whole([rows])
    name = Sheet(rows, given.column).column("object_id")
    kind = rows.types[name] if name and not given.name else pa.string()
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    keeps_type = pa.types.is_integer(kind) or pa.types.is_large_string(kind)
    return fit_points(points, reader.objects, model, galaxies, kind if keeps_type else None)


def fit_points(
    points: Points,
    objects: Objects,
    model: Model,
    galaxies: Galaxies | None,
    id_type: pa.DataType | None = None,
) -> pa.Table:
    """The results of a run of objects, given all their points."""
    first, offsets, order = grouped(points["object"])
    own = slice(first, first + len(offsets) - 1)
    facts = objects.facts(own)
    ids = strings(objects.ids[own])
    if id_type is not None:
        ids = ids.cast(id_type)

    def fit_slice(start: int, stop: int) -> pa.RecordBatch:
        span = slice(offsets[start], offsets[stop])
        ends = offsets[start : stop + 1] - span.start
        if order is None:
            curves = curves_of(taken(points, span), ends)
        else:
            curves = curves_of(points, ends, order[span])
        known = {role: values[start:stop] for role, values in facts.items()}
        fits = fit_curves(curves, context_with_hosts(known, stop - start, galaxies), model)
        return result_batch(ids[start:stop], known, fits)

    size = int(offsets[-1])
    if size <= THREAD_POINTS:
        return pa.Table.from_batches([fit_slice(0, len(ids))])
    threads = min(numba.get_num_threads(), size // THREAD_POINTS)
    weights = offsets + RESULT_POINTS * np.arange(len(offsets))
    n_slices = threads * max(-(-weights[-1] // (threads * SLICE_POINTS)), 1)
    cuts = np.searchsorted(weights, np.arange(n_slices + 1) * weights[-1] // n_slices).tolist()
    if threads == 1:
        return pa.Table.from_batches(list(map(fit_slice, cuts, cuts[1:])))
    with ThreadPoolExecutor(threads) as pool:
        return pa.Table.from_batches(list(pool.map(fit_slice, cuts, cuts[1:])))
