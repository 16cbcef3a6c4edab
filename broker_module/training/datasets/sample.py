"""A set of complete light curves with what the catalogues say of each object."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np
import pyarrow as pa

from broker_module.model.dust import locate
from broker_module.photometry import (
    BANDS,
    FLUX_PER_MAG,
    POINT,
    SURROUNDING_NUMBERS,
    Curves,
    flux_of,
    unknown_context,
)
from broker_module.schema.dtypes import dtype_of
from broker_module.schema.fields import KINDS


class KnownObject:
    """What the catalogues say of a source. Numbers are NaN, and strings empty, where they don't."""

    object_id: Annotated[str, "U40"]
    name: Annotated[str, "U40"]  # the same in every set that holds it: the IAU name, unprefixed
    label: Annotated[str, "U24"]  # the catalogue's own class
    group: Annotated[str, "U24"]  # a class's short label, "other" or "unknown"
    split: Annotated[str, "U5"]  # train, tune or test
    ra: float
    dec: float
    redshift: float
    redshift_err: float  # NaN if it is exact
    ebv: float  # Milky Way E(B-V) that is still in the fluxes
    catalog_peak_mjd: float  # whatever the catalogue calls the peak
    fitted_peak_mjd: float  # rest-frame B maximum, of a template fit or a simulation
    fitted_peak_err: float
    deep_field: bool
    # Its surroundings, as a `Context` has them
    star_score: float
    nearest_source_arcsec: float
    reference_mag: float
    reference_arcsec: float
    earliest_mjd: float
    n_earlier: float


OBJECT = dtype_of(KnownObject, align=False)
SURROUNDINGS = tuple(name for name in SURROUNDING_NUMBERS if name in (OBJECT.names or ()))


class Sample(NamedTuple):
    """Curve `i` belongs to `objects[i]`."""

    name: str
    curves: Curves
    objects: np.ndarray  # OBJECT

    def curve(self, index: int) -> np.ndarray:
        """One object's points."""
        offsets = self.curves.offsets
        return self.curves.points[offsets[index] : offsets[index + 1]]

    def select(self, which: np.ndarray) -> Sample:
        """The objects picked by a mask or by indices."""
        indices = np.arange(len(self.objects))[which]
        return Sample(self.name, join([self.curve(i) for i in indices]), self.objects[indices])

    def table(self) -> pa.Table:
        """The points as `fit_table` takes them."""
        points = self.curves.points
        columns = {name: np.ascontiguousarray(points[name]) for name in POINT.names or ()}
        columns["band"] = np.array(BANDS)[points["band"]]
        columns["kind"] = np.array(KINDS)[points["kind"]]
        ids = self.objects["object_id"].repeat(np.diff(self.curves.offsets))
        return pa.table({"object_id": ids, **columns})


def contexts_of(
    objects: np.ndarray, position: bool = False, surroundings: bool = False, redshift: bool = False
) -> np.ndarray:
    """A CONTEXT row for each OBJECT, with those of its facts that are asked for."""
    contexts = unknown_context(len(objects))
    if position:
        locate(contexts, objects["ra"], objects["dec"])
    for name in SURROUNDINGS if surroundings else ():
        contexts[name] = objects[name]
    for name in ("redshift", "redshift_err") if redshift else ():
        contexts[name] = objects[name]
    return contexts


def join(curves: Sequence[np.ndarray]) -> Curves:
    """Lay single curves end to end."""
    offsets = np.concatenate([[0], np.cumsum([len(curve) for curve in curves])]).astype(np.int64)
    # np.concatenate would compare every pair of record types, and drop their padding.
    data = bytearray().join(np.ascontiguousarray(curve).view(np.uint8).data for curve in curves)
    return Curves(np.frombuffer(data, POINT), offsets)


def records(dtype: np.dtype, **columns: Any) -> np.ndarray:
    """Rows of `dtype` from columns or scalars, the first a column; other numbers are NaN."""
    rows = np.zeros(len(next(iter(columns.values()))), dtype)
    for name in dtype.names or ():
        if name in columns:
            rows[name] = columns[name]
        elif dtype[name].kind == "f":
            rows[name] = np.nan
    return rows


def magnitude_to_flux(mag: np.ndarray, mag_err: np.ndarray) -> dict[str, np.ndarray]:
    """The `flux` and `flux_err` columns, nJy, of AB magnitudes."""
    flux = flux_of(mag)
    return {"flux": flux, "flux_err": flux * mag_err * FLUX_PER_MAG}


def assemble(name: str, objects: np.ndarray, owners: np.ndarray, points: np.ndarray) -> Sample:
    """Give each object the points whose owner is its id.

    Of the rows of one exposure the first is kept, and it is detected if any of them is. Unusable
    rows, and objects without any row, are left out.
    """
    objects = objects[np.argsort(objects["object_id"], kind="stable")]
    ids = objects["object_id"].astype(owners.dtype if owners.dtype.kind == "i" else str)
    order = np.argsort(ids)
    owner = order[np.searchsorted(ids, owners, sorter=order).clip(max=len(ids) - 1)]
    usable = (ids[owner] == owners) & (points["band"] < len(BANDS)) & (points["flux_err"] > 0)
    usable &= np.isfinite(points["mjd"] + points["flux"] + points["flux_err"])
    owner = owner[usable]
    points = points[usable]
    order = np.lexsort((points["band"], points["mjd"], owner))
    owner = owner[order]
    points = points[order]
    first = np.ones(len(points), bool)
    first[1:] = (np.diff(owner) != 0) | (np.diff(points["mjd"]) != 0)
    first[1:] |= points["band"][1:] != points["band"][:-1]
    detected = np.bincount(np.cumsum(first) - 1, points["detected"]) > 0
    owner = owner[first]
    points = points[first]
    points["detected"] = detected
    present, counts = np.unique(owner, return_counts=True)
    offsets = np.concatenate([[0], np.cumsum(counts)]).astype(np.int64)
    return Sample(name, Curves(points, offsets), objects[present])
