"""The merge rule: one point per exposure, whatever the order in which reports of it arrive.

Of two reports the greater (kind, time of the reporting alert, source id) stands, and the marks
"detected" and "withdrawn" stick. That is commutative, associative and idempotent, so redelivery
is harmless.
"""

from __future__ import annotations

import math

import numpy as np

from broker_module.compiled import step
from broker_module.photometry import DETECTION

# The store holds these bytes, sorted by exposure: a change here is a change of its format.
STORED = np.dtype(
    [
        ("mjd", "<f8"),
        ("flux", "<f8"),
        ("flux_err", "<f8"),
        ("exposure", "<i8"),
        ("source_id", "<i8"),
        ("reported", "<f8"),  # MJD of the alert that these values are from
        ("first_reported", "<f8"),  # MJD of the earliest alert that had the exposure
        ("survey", "u1"),
        ("band", "u1"),
        ("kind", "u1"),
        ("detected", "?"),
        ("withdrawn", "?"),
        ("spare_byte", "u1"),  # zeros, so that equal histories are equal bytes
        ("spare_bytes", "<u2"),
    ],
    align=True,
)


@step
def reduce_rows(rows: np.ndarray, order: np.ndarray, head: np.record, out: np.ndarray) -> int:
    """Write one point for each exposure of an alert's rows, which `order` sorts by exposure.

    They count as reported after everything else, until the caller dates them.
    """
    count = 0
    for k in range(len(rows)):
        row, point = rows[order[k]], out[count]
        point.mjd, point.flux, point.flux_err = row.mjd, row.flux, row.flux_err
        point.exposure, point.source_id = row.exposure, row.source_id
        point.reported, point.first_reported = math.inf, head.mjd
        point.survey, point.band, point.kind = head.survey, row.band, row.kind
        point.detected, point.withdrawn = row.kind == DETECTION, row.withdrawn
        point.spare_byte = point.spare_bytes = 0
        if count and out[count - 1].exposure == row.exposure:
            _absorb(out, count - 1, point)
        else:
            count += 1
    return count


@step
def merge(ours: np.ndarray, theirs: np.ndarray, now: float, out: np.ndarray) -> int:
    """Merge into `ours` what was known of `theirs` at `now`. Both are sorted; so is `out`."""
    i = count = 0
    for j in range(len(theirs)):
        other = theirs[j]
        while i < len(ours) and _precedes(ours[i], other):
            out[count] = ours[i]
            i, count = i + 1, count + 1
        if i < len(ours) and not _precedes(other, ours[i]):
            out[count] = ours[i]
            if other.reported <= now:
                _absorb(out, count, other)
            i, count = i + 1, count + 1
        elif other.first_reported <= now:
            out[count] = other
            count += 1
    for k in range(i, len(ours)):
        out[count] = ours[k]
        count += 1
    return count


@step
def _precedes(a: np.record, b: np.record) -> bool:
    return a.exposure < b.exposure if a.survey == b.survey else a.survey < b.survey


@step
def _absorb(points: np.ndarray, index: int, other: np.record) -> None:
    point = points[index]
    detected, withdrawn = point.detected | other.detected, point.withdrawn | other.withdrawn
    first = other.first_reported
    if point.first_reported < first:
        first = point.first_reported
    if _beats(other, point):
        points[index] = other
    point.detected, point.withdrawn, point.first_reported = detected, withdrawn, first


@step
def _beats(a: np.record, b: np.record) -> bool:
    if a.kind != b.kind:
        return a.kind > b.kind
    if a.reported != b.reported:
        return a.reported > b.reported
    if a.source_id != b.source_id:
        return a.source_id > b.source_id
    # Limits and forced rows may have no id. The values then decide, so that order never does.
    if a.flux_err != b.flux_err:
        return a.flux_err < b.flux_err
    if a.flux != b.flux:
        return a.flux > b.flux
    return a.mjd > b.mjd if a.mjd != b.mjd else a.band > b.band
