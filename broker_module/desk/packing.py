"""From users' columns, in any order, to light curves in time order."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from broker_module.compiled import kernel, step
from broker_module.errors import InputError
from broker_module.model.rainbow import MAX_BANDS, Model
from broker_module.photometry import DETECTION_SNR, FORCED, KINDS, LIMIT, POINT, Curves

KIND_NUMBERS = {key: number for number, name in enumerate(KINDS) for key in (name, number)}
NO_FLUX = -99_999.0  # what services write for a measurement that failed
_MANY_NAMES = 200
_MORE_THAN_NUMBERS = ("unit", "units", "filled", "jd1", "columns")
_NOT_GIVEN = np.zeros(0, np.uint8)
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
    if type(names) is np.ndarray and names.dtype.kind == "U" and names.size > _MANY_NAMES:
        letters = np.ascontiguousarray(names).view(np.uint32).reshape(names.size, -1)
        places, firsts = np.empty(names.shape, np.uint8), np.empty(MAX_BANDS, np.int64)
        if count := _find_distinct(letters, places.ravel(), firsts, np.zeros(256, np.uint8)):
            return model.band_numbers(names.take(firsts[:count]).tolist()).take(places)
    return model.band_numbers(listed(names))


def listed(values: Any) -> Any:
    """An array's or a column's values as Python's own."""
    if hasattr(values, "to_pylist"):
        return values.to_pylist()
    return values.tolist() if hasattr(values, "tolist") else values


@kernel(_nrt=False)
def _find_distinct(
    letters: np.ndarray, places: np.ndarray, firsts: np.ndarray, guesses: np.ndarray
) -> int:
    """List each distinct row in `firsts` and each row's place there. Count them; 0 if too many."""
    count, firsts[0] = 1, 0
    for i in range(len(letters)):
        checksum = 0
        for k in range(letters.shape[1]):
            checksum = 3 * checksum + letters[i, k]
        place = guesses[checksum & 255]
        if _differ(letters, i, firsts[place]):
            place = 0
            while place < count and _differ(letters, i, firsts[place]):
                place += 1
            if place == len(firsts):
                return 0
            if place == count:
                count, firsts[place] = count + 1, i
            guesses[checksum & 255] = place
        places[i] = place
    return count


@step(forceinline=True)
def _differ(letters: np.ndarray, one: int, other: int) -> bool:
    for k in range(letters.shape[1]):
        if letters[np.uint64(one), k] != letters[np.uint64(other), k]:
            return True
    return False


def pack(
    rows: np.ndarray,
    offsets: np.ndarray,
    mjd: np.ndarray,
    flux: np.ndarray,
    flux_err: np.ndarray,
    band: np.ndarray,
    kind: np.ndarray = _NOT_GIVEN,
    detected: np.ndarray = _NOT_GIVEN,
    **passed_on: np.ndarray,
) -> Curves:
    """The curves whose points are `rows[offsets[i]:offsets[i + 1]]` of the columns."""
    points = np.zeros(len(rows), POINT)
    _pack(rows, offsets, mjd, flux, flux_err, band, kind, detected, points)
    for name, column in passed_on.items():
        points[name] = column[rows]
    return Curves(points, offsets)


@kernel(_nrt=False)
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


@kernel(_nrt=False)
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
) -> None:
    """Shell-sort each curve's `rows` by time and copy them. `kind` and `detected` may be empty."""
    for c in range(len(offsets) - 1):
        own, gap = rows[offsets[c] : offsets[c + 1]], 0
        for i in range(1, len(own)):
            if _key(mjd, flux, band, own[i]) < _key(mjd, flux, band, own[i - 1]):
                gap = max(len(own) // 5, 1)
        while gap:
            for i in range(gap, len(own)):
                row, key = own[i], _key(mjd, flux, band, own[i])
                while i >= gap and key < _key(mjd, flux, band, own[i - gap]):
                    own[i], i = own[i - gap], i - gap
                own[i] = row
            gap = max(gap * 5 // 11, 1) if gap > 1 else 0
    for i in range(len(rows)):
        point, row = points[i], rows[i]
        point.mjd, point.flux, point.flux_err = mjd[row], flux[row], flux_err[row]
        point.band, point.kind = band[row], kind[row] if len(kind) else FORCED
        if point.flux == NO_FLUX:
            point.flux = np.nan
        if point.kind == LIMIT:
            point.detected, point.flux_err = False, point.flux / DETECTION_SNR
        elif len(detected):
            point.detected = detected[row] > 0
        else:
            point.detected = (
                point.kind != FORCED or abs(point.flux) >= DETECTION_SNR * point.flux_err
            )
