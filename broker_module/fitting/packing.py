"""From users' columns, in any order, to light curves in time order."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from broker_module.compiled import kernel, step
from broker_module.errors import InputError
from broker_module.photometry import DETECTION_SNR, FORCED, KINDS, LIMIT, POINT, Curves

_KIND_NUMBERS = {key: number for number, name in enumerate(KINDS) for key in (name, number)}
_NOT_GIVEN = np.zeros(0, np.uint8)


def as_floats(name: str, values: Any) -> np.ndarray:
    """A one-dimensional float64 copy, NaN where `values` is masked."""
    try:
        array = np.array(values, float, ndmin=1)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be numbers: {error}") from None
    if array.ndim != 1:
        raise InputError(f"{name} must have one dimension, not the shape {array.shape}")
    if type(values) is not np.ndarray and np.ma.is_masked(values):
        array[np.ma.getmaskarray(values)] = np.nan
    return array


def kind_numbers(kinds: Iterable[Any]) -> np.ndarray:
    try:
        return np.frombuffer(bytearray(map(_KIND_NUMBERS.__getitem__, kinds)), np.uint8)
    except KeyError as error:
        raise InputError(
            f"unknown kind {error.args[0]!r}: choose from {', '.join(KINDS)}"
        ) from None


def check_context(context: np.ndarray) -> None:
    """Refuse a redshift or E(B-V) that can only be a mistake or a stand-in for "unknown"."""
    for name, low, high in (("redshift", -0.01, 20), ("ebv", 0, 20)):
        wrong = context[name][(context[name] < low) | (context[name] > high)]
        if len(wrong):
            raise InputError(f"{name} is {wrong[0]:g}: give 0 to {high}, or nothing if unknown")


def pack(
    rows: np.ndarray,
    offsets: np.ndarray,
    mjd: np.ndarray,
    flux: np.ndarray,
    flux_err: np.ndarray,
    band: np.ndarray,
    kind: np.ndarray = _NOT_GIVEN,
    detected: np.ndarray = _NOT_GIVEN,
) -> Curves:
    """The curves whose points are `rows[offsets[i]:offsets[i + 1]]` of the columns."""
    points = np.empty(len(rows), POINT)
    _pack(rows, offsets, mjd, flux, flux_err, band, kind, detected, points)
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
        if point.kind == LIMIT:
            point.detected, point.flux_err = False, point.flux / DETECTION_SNR
        elif len(detected):
            point.detected = detected[row] > 0
        else:
            point.detected = (
                point.kind != FORCED or abs(point.flux) >= DETECTION_SNR * point.flux_err
            )
