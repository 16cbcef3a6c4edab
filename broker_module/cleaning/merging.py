"""From exposures to nights: sort the exposures by band and date, and merge each group."""

from __future__ import annotations

import numpy as np

from broker_module.cleaning.exposures import error_of, is_detection, is_valid, start_night
from broker_module.cleaning.night_sums import CLIP_SIGMA, add_exposure, clear_sums, clip, take_mean
from broker_module.cleaning.nights import NIGHT_DAYS, Night
from broker_module.cleaning.reasons import DISTRUSTED, FALSE_LIMIT, REPEAT, UNUSABLE
from broker_module.cleaning.scratch import Scratch
from broker_module.compiled import step
from broker_module.photometry import LIMIT, Point
from broker_module.schema.record import LIKELY_BOGUS, FitRecord


@step
def merge_nights(
    points: np.ndarray, n_bands: int, nights: np.ndarray, scratch: Scratch, record: FitRecord
) -> int:
    """Fill `nights` and return how many there are. Count the exposures on the record."""
    n = start = n_distrusted = np.int64(0)
    record.n_points = len(points)
    while start < len(points):
        stop, n_after, distrusted = _sum_night(points, start, n_bands, nights, n, scratch, record)
        if n_after - n < stop - start:
            n_after = _close_night(points[:stop], nights, n, n_after, scratch)
        start = stop
        n = n_after
        n_distrusted += distrusted
    for owner in scratch.owners[: len(points)]:
        record.n_rejected += owner < 0
    # If the survey distrusts most detections of a source, the few that it passed are suspect.
    if 2 * n_distrusted > record.n_detections:
        record.flags |= LIKELY_BOGUS
    return int(n)


@step(forceinline=True)
def _sum_night(
    points: np.ndarray,
    start: int,
    n_bands: int,
    nights: np.ndarray,
    n_earlier: int,
    scratch: Scratch,
    record: FitRecord,
) -> tuple[int, int, int]:
    """Start a night for each band of the date of `points[start]`, and sum its further measurements.

    Returns where that date's exposures stop, where its nights stop, and how many of its detections
    are distrusted. For each measurement that is added, `scratch.places` gets the index of the one
    before it in its band.
    """
    i = start
    n = n_earlier
    n_detections = n_distrusted = 0
    dawn = points[start].mjd + NIGHT_DAYS if is_valid(points[start], n_bands) else -np.inf
    while i == start or (i < len(points) and points[np.uint64(i)].mjd < dawn):
        at = np.uint64(i)
        point = points[at]
        i += 1
        if not is_valid(point, n_bands):
            scratch.owners[at] = -UNUSABLE
            continue
        n_detections += is_detection(point)
        record.latest_mjd = point.mjd
        sums = scratch.night_sums[point.band]
        scratch.owners[at] = sums.night
        if point.distrusted:
            scratch.owners[at] = -DISTRUSTED
            n_distrusted += is_detection(point)
        elif not (n_earlier <= sums.night < n and nights[sums.night].band == point.band):
            start_night(point, error_of(point), nights[n])
            scratch.owners[at] = n
            sums.night = n
            sums.first = sums.last = i - 1
            sums.count = sums.n_limits = 0
            n += 1
        elif point.kind == LIMIT or nights[sums.night].kind == LIMIT:
            night = nights[sums.night]
            sums.n_limits += 1
            # A measurement replaces a limit, and a deeper limit replaces a shallower one.
            if point.kind != LIMIT or (night.kind == LIMIT and point.flux < night.flux):
                start_night(point, error_of(point), night)
                sums.last = i - 1
        elif _repeats(point, points[sums.last]):
            scratch.owners[at] = -REPEAT
        else:
            if sums.count == 0:
                clear_sums(sums)
                add_exposure(points[sums.last], nights[sums.night], sums)
            add_exposure(point, nights[sums.night], sums)
            scratch.places[at] = sums.last
            sums.last = i - 1
    record.n_detections += n_detections
    return i, n, n_distrusted


@step(forceinline=True)
def _repeats(point: Point, previous: Point) -> bool:
    return (point.mjd == previous.mjd) & (point.flux == previous.flux)


@step
def _close_night(
    points: np.ndarray, nights: np.ndarray, first: int, n: int, scratch: Scratch
) -> int:
    """Turn the sums of `nights[first:n]` into means. Return where the nights then stop."""
    for k in range(first, n):
        night = nights[k]
        sums = scratch.night_sums[night.band]
        if sums.count == 2 and _disagree(night, points[sums.last]):
            # Keep both, so that the nights around them can show which is wrong.
            start_night(points[sums.last], error_of(points[sums.last]), nights[n])
            scratch.owners[sums.last] = n
            n += 1
        elif sums.count > 1:
            if sums.count > 2 and not sums.at_least <= sums.flux / sums.weight <= sums.at_most:
                clip(points, night, sums, scratch)
            take_mean(sums, night)
        if sums.n_limits and night.detected:
            for i in range(sums.first, len(points)):
                if (
                    scratch.owners[i] == k
                    and points[i].kind == LIMIT
                    and points[i].flux < night.flux
                ):
                    scratch.owners[i] = -FALSE_LIMIT
    return n


@step(forceinline=True)
def _disagree(night: Night, point: Point) -> bool:
    return abs(night.flux - point.flux) > CLIP_SIGMA * (night.flux_err + error_of(point))
