"""From users' columns, in any order, to light curves in time order."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from broker_module.compiled import kernel, step
from broker_module.errors import InputError
from broker_module.model.rainbow import Model
from broker_module.photometry import DETECTION_SNR, FORCED, LIMIT, POINT, Curves
from broker_module.schema.fields import KINDS
from broker_module.tables.texts import distinct, translated

KIND_NUMBERS = {key: number for number, name in enumerate(KINDS) for key in (name, number)}
NO_FLUX = -99_999.0  # what services write for a measurement that failed
_MANY_NAMES = 200
_MORE_THAN_NUMBERS = ("unit", "units", "filled", "jd1", "columns")
_NOT_GIVEN, _IN_PLACE = np.zeros(0, np.uint8), np.zeros(0, np.int64)
# The kinds of numpy type that each plain column may have, and the type that `pack` takes.
_PLAIN: dict[str, tuple[str, type]] = dict.fromkeys(("mjd", "flux", "flux_err"), ("fiu", float))
_PLAIN |= {"detected": ("b", np.uint8), "distrusted": ("b", np.uint8), "template": ("iu", np.int32)}


def plain_columns(model: Model, columns: Mapping[str, Any]) -> dict[str, np.ndarray] | None:
    """The arguments of `pack`, if these columns are in our own names, units and types already."""
    arrays: dict[str, np.ndarray] = {}
    try:
        for name, values in columns.items():
            if name in ("band", "kind"):
                values = [values] * len(arrays["mjd"]) if type(values) is str else values
                array = band_numbers(model, values) if name == "band" else _kind_numbers(values)
            else:
                kinds, dtype = _PLAIN[name]
                array = values if type(values) is np.ndarray else _bare_array(values)
                if array.dtype.kind not in kinds:
                    return None
                array = array.astype(dtype)
            arrays[name] = array
            if array.ndim != 1 or len(array) != len(arrays["mjd"]):
                return None
    except (InputError, KeyError, TypeError, ValueError):
        return None
    return arrays


def _bare_array(values: Any) -> np.ndarray:
    """The values, unless they carry more than numbers: a unit, a mask, a time scale or columns."""
    if type(values) is not list and any(hasattr(values, mark) for mark in _MORE_THAN_NUMBERS):
        raise TypeError
    return np.asarray(values)


def _kind_numbers(kinds: Any) -> np.ndarray:
    return np.frombuffer(bytearray(map(KIND_NUMBERS.__getitem__, listed(kinds))), np.uint8)


def band_numbers(model: Model, names: Any) -> np.ndarray:
    """As `model.band_numbers`, without making a string of each name in a long numpy array."""
    is_long = type(names) is np.ndarray and names.dtype.kind == "U" and names.size > _MANY_NAMES
    if is_long and names.ndim == 1 and (found := distinct(names)):
        firsts, places = found
        return translated(places, model.band_numbers(names.take(firsts).tolist()))
    return model.band_numbers(listed(names))


def listed(values: Any) -> Any:
    """An array's or a column's values as Python's own."""
    if hasattr(values, "to_pylist"):
        return values.to_pylist()
    return values.tolist() if hasattr(values, "tolist") else values


def pack(
    offsets: np.ndarray,
    mjd: np.ndarray,
    flux: np.ndarray,
    flux_err: np.ndarray,
    band: np.ndarray,
    kind: np.ndarray = _NOT_GIVEN,
    detected: np.ndarray = _NOT_GIVEN,
    rows: np.ndarray = _IN_PLACE,
    **passed_on: np.ndarray,
) -> Curves:
    """The curves whose points lie from each offset to the next: in the columns, or in `rows`."""
    points = np.empty(offsets[-1], POINT)
    if not _pack(rows, offsets, mjd, flux, flux_err, band, kind, detected, points):
        rows = np.arange(len(points)) if rows is _IN_PLACE else rows
        _sort(rows, offsets, mjd, flux, band)
        _pack(rows, offsets, mjd, flux, flux_err, band, kind, detected, points)
    for name, column in passed_on.items():
        points[name] = column if rows is _IN_PLACE else column[rows]
    return Curves(points, offsets)


@kernel(allocates=False)
def group_rows(owner: np.ndarray, offsets: np.ndarray, rows: np.ndarray) -> None:
    """Counting sort: list each object's rows at its offset. `offsets` comes as zeros."""
    for number in owner:
        offsets[number + 1] += 1
    start = 0
    for c in range(1, len(offsets)):
        offsets[c], start = start, start + offsets[c]
    for row in range(len(owner)):
        rows[offsets[owner[row] + 1]] = row
        offsets[owner[row] + 1] += 1


@step(forceinline=True)
def _key(mjd: np.ndarray, flux: np.ndarray, band: np.ndarray, row: int) -> tuple[float, int, float]:
    return mjd[row] if mjd[row] < np.inf else np.inf, band[row], flux[row]


@kernel(allocates=False)
def _sort(
    rows: np.ndarray, offsets: np.ndarray, mjd: np.ndarray, flux: np.ndarray, band: np.ndarray
) -> None:
    """Shell-sort each curve's `rows` by time."""
    for c in range(len(offsets) - 1):
        own = rows[offsets[c] : offsets[c + 1]]
        gap = max(len(own) // 5, 1)
        while gap:
            for i in range(gap, len(own)):
                row, key = own[i], _key(mjd, flux, band, own[i])
                while i >= gap and key < _key(mjd, flux, band, own[i - gap]):
                    own[i], i = own[i - gap], i - gap
                own[i] = row
            gap = max(gap * 5 // 11, 1) if gap > 1 else 0


@kernel(allocates=False)
def _pack(
    rows: np.ndarray,
    offsets: np.ndarray,
    mjd: np.ndarray,
    flux: np.ndarray,
    flux_err: np.ndarray,
    band: np.ndarray,
    kind: np.ndarray,
    detected: np.ndarray,
    points: np.ndarray,
) -> bool:
    """Copy the points; say if each curve is in order. `rows`, `kind`, `detected` may be empty."""
    in_order = True
    for c in range(len(offsets) - 1):
        last_mjd, last_row = -np.inf, np.uint64(0)
        for i in range(np.uint64(offsets[c]), np.uint64(offsets[c + 1])):
            point, row = points[i], np.uint64(rows[i] if len(rows) else np.int64(i))
            if not mjd[row] > last_mjd and i > offsets[c]:
                in_order &= not _key(mjd, flux, band, row) < _key(mjd, flux, band, last_row)
            last_mjd, last_row = mjd[row], row
            value, error = np.nan if flux[row] == NO_FLUX else flux[row], flux_err[row]
            its_kind = kind[row] if len(kind) else FORCED
            is_detected = (its_kind != FORCED) | (abs(value) >= DETECTION_SNR * error)
            is_detected = detected[row] > 0 if len(detected) else is_detected
            if its_kind == LIMIT:
                is_detected, error = False, value / DETECTION_SNR
            point.mjd, point.flux, point.flux_err = last_mjd, value, error
            point.band, point.kind, point.detected = band[row], its_kind, is_detected
            point.distrusted, point.template = False, 0
    return in_order
