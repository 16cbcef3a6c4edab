"""From users' columns, in any order, to light curves in time order."""

from __future__ import annotations

import numpy as np

from broker_module.compiled import kernel, step
from broker_module.photometry import DETECTION_SNR, FORCED, LIMIT, POINT, Curves, Point

NO_FLUX = -99_999.0  # what services write for a measurement that failed
_NOT_GIVEN = np.zeros(0, np.uint8)
_NO_TEMPLATES = np.zeros(0, np.int32)
_IN_PLACE = np.zeros(0, np.int64)


def pack(
    offsets: np.ndarray,
    mjd: np.ndarray,
    flux: np.ndarray,
    flux_err: np.ndarray,
    band: np.ndarray,
    kind: np.ndarray = _NOT_GIVEN,
    detected: np.ndarray = _NOT_GIVEN,
    distrusted: np.ndarray = _NOT_GIVEN,
    template: np.ndarray = _NO_TEMPLATES,
    rows: np.ndarray | None = None,
) -> Curves:
    """The curves whose points lie from each offset to the next: in the columns, or in `rows`."""
    points = np.empty(offsets[-1], POINT)
    columns = mjd, flux, flux_err, band, kind, detected, distrusted, template
    if not _pack(_IN_PLACE if rows is None else rows, offsets, *columns, points):
        rows = np.arange(len(points)) if rows is None else rows
        _sort(rows, offsets, mjd, flux, band)
        _pack(rows, offsets, *columns, points)
    return Curves(points, offsets)


def grouped(owners: np.ndarray) -> tuple[int, np.ndarray, np.ndarray | None]:
    """The first object, where each one's rows start, and the rows in that order, or None if so.

    Every object from the first to the last has a place.
    """
    if not len(owners):
        return 0, np.zeros(1, np.int64), None
    if (owners[1:] >= owners[:-1]).all():
        numbers = np.arange(owners[0], owners[-1] + 2, dtype=owners.dtype)
        return int(owners[0]), np.searchsorted(owners, numbers), None
    first = int(owners.min())
    offsets = np.zeros(owners.max() - first + 2, np.int64)
    rows = np.empty(len(owners), np.int64)
    _group_rows(owners - first, offsets, rows)
    return first, offsets, rows


@kernel(allocates=False)
def _group_rows(owners: np.ndarray, offsets: np.ndarray, rows: np.ndarray) -> None:
    """Counting sort: list each object's rows at its offset. `offsets` comes as zeros."""
    for number in owners:
        offsets[number + 1] += 1
    start = 0
    for c in range(1, len(offsets)):
        count = offsets[c]
        offsets[c] = start
        start += count
    for row in range(len(owners)):
        rows[offsets[owners[row] + 1]] = row
        offsets[owners[row] + 1] += 1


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
                row = own[i]
                key = _key(mjd, flux, band, row)
                while i >= gap and key < _key(mjd, flux, band, own[i - gap]):
                    own[i] = own[i - gap]
                    i -= gap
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
    distrusted: np.ndarray,
    template: np.ndarray,
    points: np.ndarray,
) -> bool:
    """Copy the points; say if each curve is in order. `rows`, and `kind` on, may be empty."""
    in_order = True
    for c in range(len(offsets) - 1):
        last_mjd = -np.inf
        last_row = np.uint64(0)
        for i in range(np.uint64(offsets[c]), np.uint64(offsets[c + 1])):
            row = np.uint64(rows[i] if len(rows) else np.int64(i))
            if not mjd[row] > last_mjd and i > offsets[c]:
                in_order &= not _key(mjd, flux, band, row) < _key(mjd, flux, band, last_row)
            last_mjd = mjd[row]
            last_row = row
            value = np.nan if flux[row] == NO_FLUX else flux[row]
            error = flux_err[row]
            its_kind = kind[row] if len(kind) else FORCED
            is_detected = (its_kind != FORCED) | (abs(value) >= DETECTION_SNR * error)
            is_detected = detected[row] > 0 if len(detected) else is_detected
            if its_kind == LIMIT:
                is_detected = False
                error = value / DETECTION_SNR
            point: Point = points[i]
            point.mjd = last_mjd
            point.flux = value
            point.flux_err = error
            point.band = band[row]
            point.kind = its_kind
            point.detected = is_detected
            point.distrusted = distrusted[row] > 0 if len(distrusted) else False
            point.template = template[row] if len(template) else 0
    return in_order
