"""From exposures to nights: one robust point for each band and night."""

from __future__ import annotations

from typing import Annotated

import numpy as np

from broker_module.cleaning.medians import centre_and_scatter
from broker_module.cleaning.nights import MARGINAL_SNR, NIGHT_DAYS, REPEATABILITY, Night, set_aside
from broker_module.cleaning.reasons import (
    DISTRUSTED,
    FALSE_LIMIT,
    ODD_EXPOSURE,
    REPEAT,
    UNUSABLE,
    USED,
)
from broker_module.cleaning.scratch import Scratch
from broker_module.compiled import step
from broker_module.photometry import DETECTION, DETECTION_SNR, FORCED, LIMIT, Point
from broker_module.schema.dtypes import Int32, dtype_of
from broker_module.schema.record import LIKELY_BOGUS, FitRecord

CLIP_SIGMA = 4.0  # an exposure this far from its night's median is left out
AGREE_SIGMA = 3.5  # if all of a night's exposures lie this near their mean, none is left out
FASTEST_CHANGE = 5.0  # of its flux in a day: an afterglow changes so fast within a night
UNDETECTED_SNR = 2 * DETECTION_SNR  # the survey would have detected a flux with a higher S/N

# Beyond these, squares and sums stop being finite.
LARGEST_MJD = 1e9
LARGEST_FLUX = 1e30

Index = Annotated[int, "u4"]


class NightSums:
    """Running sums over one band's measurements of one night.

    They are weighted by 1 / error^2. Times and fluxes count from the night's first measurement.
    """

    night: Index  # where the band's latest night is among the nights
    first: Index  # where its first and latest measurements are among the exposures
    last: Index
    count: Int32  # 0 until there is a second measurement
    n_forced: Int32
    n_detected: Int32
    n_limits: Int32
    weight: float
    days: float
    flux: float
    squares: float
    at_least: float  # the range of fluxes that agrees with every measurement
    at_most: float


NIGHT_SUMS = dtype_of(NightSums)


@step(forceinline=True)
def is_valid(point: Point, n_bands: int) -> bool:
    """Whether the point is made of numbers, in a band that the model knows."""
    numbers = (abs(point.mjd) < LARGEST_MJD) & (abs(point.flux) < LARGEST_FLUX)
    return numbers & (1 / LARGEST_FLUX < point.flux_err < LARGEST_FLUX) & (point.band < n_bands)


@step(forceinline=True)
def is_detection(point: Point) -> bool:
    """Whether the survey called the point a detection, of either sign."""
    return point.detected & (point.kind != LIMIT)


@step(forceinline=True)
def _error(point: Point) -> float:
    """The point's error, widened if its S/N is too high for a point that was not detected."""
    doubted = (point.kind == FORCED) & (not point.detected)
    return max(point.flux_err, doubted * abs(point.flux) * (1 / UNDETECTED_SNR))


@step(forceinline=True)
def _copy(point: Point, error: float, night: Night) -> None:
    night.mjd = point.mjd
    night.flux = point.flux
    night.flux_err = error
    night.offset = 0.0
    night.template = point.template
    night.count = 1
    night.band = point.band
    night.kind = point.kind
    night.detected = is_detection(point)
    night.repeated = False
    set_aside(night, USED)


@step
def copy_exposures(points: np.ndarray, n_bands: int, nights: np.ndarray, scratch: Scratch) -> int:
    """Make each usable exposure a night of its own, and return how many there are."""
    n = 0
    for i, point in enumerate(points):
        if not is_valid(point, n_bands):
            scratch.owners[i] = -UNUSABLE
        elif point.distrusted:
            scratch.owners[i] = -DISTRUSTED
        else:
            _copy(point, point.flux_err, nights[n])
            scratch.owners[i] = n
            scratch.reasons[n] = USED
            n += 1
    return n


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
    return n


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
            _copy(point, _error(point), nights[n])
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
                _copy(point, _error(point), night)
                sums.last = i - 1
        elif _repeats(point, points[sums.last]):
            scratch.owners[at] = -REPEAT
        else:
            if sums.count == 0:
                _clear(sums)
                _add(points[sums.last], nights[sums.night], sums)
            _add(point, nights[sums.night], sums)
            scratch.places[at] = sums.last
            sums.last = i - 1
    record.n_detections += n_detections
    return i, n, n_distrusted


@step(forceinline=True)
def _repeats(point: Point, previous: Point) -> bool:
    return (point.mjd == previous.mjd) & (point.flux == previous.flux)


@step(forceinline=True)
def _clear(sums: NightSums) -> None:
    sums.count = sums.n_forced = sums.n_detected = 0
    sums.weight = sums.days = sums.flux = sums.squares = 0.0
    sums.at_least = -np.inf
    sums.at_most = np.inf


@step(forceinline=True)
def _add(point: Point, night: Night, sums: NightSums) -> None:
    error = _error(point)
    excess = point.flux - night.flux
    weight = 1 / (error * error)
    margin = AGREE_SIGMA * max(error, REPEATABILITY * abs(night.flux))
    sums.count += 1
    sums.n_forced += point.kind == FORCED
    sums.n_detected += point.detected
    sums.weight += weight
    sums.days += weight * (point.mjd - night.mjd)
    sums.flux += weight * excess
    sums.squares += weight * excess * excess
    sums.at_least = max(sums.at_least, excess - margin)
    sums.at_most = min(sums.at_most, excess + margin)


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
            _copy(points[sums.last], _error(points[sums.last]), nights[n])
            scratch.owners[sums.last] = n
            n += 1
        elif sums.count > 1:
            if sums.count > 2 and not sums.at_least <= sums.flux / sums.weight <= sums.at_most:
                _clip(points, night, sums, scratch)
            _take_mean(sums, night)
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
    return abs(night.flux - point.flux) > CLIP_SIGMA * (night.flux_err + _error(point))


@step
def _clip(exposures: np.ndarray, night: Night, sums: NightSums, scratch: Scratch) -> None:
    """Sum the night again without the exposures far from its median."""
    earlier = scratch.places
    fluxes = scratch.values
    n = sums.count
    place = np.uint64(sums.last)
    for k in range(n):
        fluxes[k] = exposures[place].flux
        place = np.uint64(earlier[place])
    night.flux, scatter = centre_and_scatter(fluxes, n)
    scatter = max(scatter, REPEATABILITY * abs(night.flux))
    middle = night.mjd + sums.days / sums.weight
    _clear(sums)
    place = np.uint64(sums.last)
    for _ in range(n):
        point = exposures[place]
        drift = FASTEST_CHANGE * abs(point.mjd - middle) * max(min(point.flux, night.flux), 0.0)
        if abs(point.flux - night.flux) <= CLIP_SIGMA * max(scatter, _error(point)) + drift:
            _add(point, night, sums)
        else:
            scratch.owners[place] = -ODD_EXPOSURE
        place = np.uint64(earlier[place])


@step(forceinline=True)
def _take_mean(sums: NightSums, night: Night) -> None:
    """Make `night` the weighted mean, with an error from the exposures' scatter."""
    freedom = max(sums.count - 1, 1)
    variance = 1 / sums.weight
    # The reduced chi-squared less its own error, so that chance seldom widens the error.
    misfit = (sums.squares - sums.flux**2 * variance) / freedom - np.sqrt(2 / freedom)
    night.mjd += sums.days * variance
    night.flux += sums.flux * variance
    night.flux_err = np.sqrt(max(misfit, 1.0) * variance)
    night.count = sums.count
    night.repeated = sums.days > 0 and sums.n_detected != 1
    night.kind = FORCED if sums.n_forced == sums.count else DETECTION
    sure = sums.count <= 2 or abs(night.flux) >= MARGINAL_SNR * night.flux_err
    night.detected = sums.n_detected > 0 and sure
