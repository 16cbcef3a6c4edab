"""The points of many objects, as the reader hands them on: a column for each field."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from broker_module.photometry import POINT, Curves
from broker_module.tables.packing import pack
from broker_module.tables.rows import read_only

SAME_EXPOSURE_DAYS = 2e-5  # the rounding of a JD to five decimals

# A point, and the number of its object.
OWNED_POINT = np.dtype([("object", "i4"), *((name, POINT[name]) for name in POINT.names or ())])
FIELDS = OWNED_POINT.names or ()

# A column for each of FIELDS. It may be the memory of the user's own table, so none is written to.
Points = dict[str, np.ndarray]


def unusable(owners: np.ndarray) -> Points:
    """A point without a time or a flux for each of these objects."""
    points = {name: np.zeros(len(owners), OWNED_POINT[name]) for name in FIELDS}
    nothing = np.full(len(owners), np.nan)
    return points | {"object": owners.astype(np.int32), "mjd": nothing, "flux": nothing}


def are_usable(points: Points) -> dict[str, np.ndarray]:
    """For each thing that a point needs, what to call those without it, and which have it."""
    return {
        "without a time": np.isfinite(points["mjd"]),
        "without a measurement": np.isfinite(points["flux"]),
        "without an error": np.isfinite(points["flux_err"]) & (points["flux_err"] > 0),
    }


def taken(points: Points, rows: np.ndarray | slice) -> Points:
    return {name: column[rows] for name, column in points.items()}


def joined(blocks: Iterable[Points]) -> Points:
    filled = [block for block in blocks if len(block["object"])] or [unusable(np.zeros(0))]
    if len(filled) == 1:
        return filled[0]
    return {name: np.concatenate([block[name] for block in filled]) for name in FIELDS}


def curves_of(points: Points, offsets: np.ndarray, rows: np.ndarray | None = None) -> Curves:
    """The curves that lie from each offset to the next: in the columns, or in `rows`."""
    # All read-only, or the kernel would compile anew for each mix of those that are and are not.
    columns = {name: read_only(points[name]) for name in FIELDS if name != "object"}
    for name in ("detected", "distrusted"):
        columns[name] = columns[name].view(np.uint8)
    return pack(offsets, rows=rows, **columns)


def one_per_exposure(points: Points) -> Points:
    """Where an exposure was measured in several ways, keep the best: forced, detection or limit.

    It is detected, or distrusted, if any of them was. A point that is unusable stands alone.
    """
    mjd = np.where(np.all(list(are_usable(points).values()), axis=0), points["mjd"], np.nan)
    order = np.lexsort((mjd, points["band"], points["object"]))
    ordered = taken(points, order)
    is_new = np.ones(len(order), bool)
    is_new[1:] = ~(np.diff(mjd[order]) <= SAME_EXPOSURE_DAYS)
    for name in ("object", "band"):
        is_new[1:] |= ordered[name][1:] != ordered[name][:-1]
    if is_new.all():
        return points
    starts = np.flatnonzero(is_new)
    exposure = is_new.cumsum() - 1
    best = ordered["kind"] == np.maximum.reduceat(ordered["kind"], starts)[exposure]
    for name in ("detected", "distrusted"):
        ordered[name] |= np.logical_or.reduceat(ordered[name] & ~best, starts)[exposure]
    return taken(ordered, np.flatnonzero(best)[np.argsort(order[best])])
