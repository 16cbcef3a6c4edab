"""From exposures to nights: one robust point for each band and night."""

from __future__ import annotations

from typing import Annotated

import numpy as np

from broker_module.cleaning.medians import centre_and_scatter
from broker_module.cleaning.nights import MARGINAL_SNR, NIGHT_DAYS, REPEATABILITY, Night
from broker_module.cleaning.scratch import Scratch
from broker_module.compiled import step
from broker_module.photometry import DETECTION, DETECTION_SNR, FORCED, LIMIT, Point
from broker_module.schema.dtypes import Int32, dtype_of
from broker_module.schema.record import LIKELY_BOGUS, FitRecord

CLIP_SIGMA = 4.0  # an exposure this far from its night's median is left out
AGREE_SIGMA = 3.5  # if all of a night's exposures lie this near their mean, none is left out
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
    night.rejected = False


@step
def copy_exposures(points: np.ndarray, n_bands: int, nights: np.ndarray) -> int:
    """Make each usable exposure a night of its own, and return how many there are."""
    n = 0
    for point in points:
        if is_valid(point, n_bands) and not point.distrusted:
            _copy(point, point.flux_err, nights[n])
            n += 1
    return n


@step
def merge_nights(
    points: np.ndarray, n_bands: int, nights: np.ndarray, scratch: Scratch, record: FitRecord
) -> int:
    """Fill `nights` and return how many there are. Count the exposures on the record."""
    n = start = n_distrusted = 0
    record.n_points = len(points)
    while start < len(points):
        rest = points[start:]
        tonight = nights[n:]
        n_exposures, count, distrusted = _sum_night(rest, n_bands, tonight, scratch, record)
        if count < n_exposures:
            count = _close_night(rest[:n_exposures], tonight, count, scratch, record)
        start += n_exposures
        n += count
        n_distrusted += distrusted
    # If the survey distrusts most detections of a source, the few that it passed are suspect.
    if 2 * n_distrusted > record.n_detections:
        record.flags |= LIKELY_BOGUS
    return n


@step(forceinline=True)
def _sum_night(
    points: np.ndarray, n_bands: int, nights: np.ndarray, scratch: Scratch, record: FitRecord
) -> tuple[int, int, int]:
    """Start a night for each band of the first date, and add further measurements to its sums.

    Returns the numbers of that date's exposures, of its bands and of its distrusted detections.
    For each measurement that is added, `scratch.places` gets the index of the one before it in its
    band.
    """
    i = n = n_detections = n_distrusted = 0
    dawn = points[0].mjd + NIGHT_DAYS if is_valid(points[0], n_bands) else -np.inf
    while i == 0 or (i < len(points) and points[np.uint64(i)].mjd < dawn):
        point = points[np.uint64(i)]
        i += 1
        if not is_valid(point, n_bands):
            record.n_rejected += 1
            continue
        n_detections += is_detection(point)
        record.latest_mjd = point.mjd
        sums = scratch.night_sums[point.band]
        if point.distrusted:
            record.n_rejected += 1
            n_distrusted += is_detection(point)
        elif not (sums.night < n and nights[sums.night].band == point.band):
            _copy(point, _error(point), nights[n])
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
            record.n_rejected += 1
        else:
            if sums.count == 0:
                _clear(sums)
                _add(points[sums.last], nights[sums.night], sums)
            _add(point, nights[sums.night], sums)
            scratch.places[np.uint64(i - 1)] = sums.last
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
    points: np.ndarray, nights: np.ndarray, n: int, scratch: Scratch, record: FitRecord
) -> int:
    """Turn the sums of tonight's `n` bands into means. Return how many nights that makes."""
    for k in range(n):
        night = nights[k]
        sums = scratch.night_sums[night.band]
        if sums.count == 2 and _disagree(night, points[sums.last]):
            # Keep both, so that the nights around them can show which is wrong.
            _copy(points[sums.last], _error(points[sums.last]), nights[n])
            n += 1
        elif sums.count > 1:
            if sums.count > 2 and not sums.at_least <= sums.flux / sums.weight <= sums.at_most:
                record.n_rejected += _clip(points, night, sums, scratch)
            _take_mean(sums, night)
        if sums.n_limits and night.detected:  # count the limits that the detection contradicts
            for point in points[sums.first :]:
                is_limit = point.band == night.band and point.kind == LIMIT
                usable = is_valid(point, night.band + 1) and not point.distrusted
                record.n_rejected += is_limit and usable and point.flux < night.flux
    return n


@step(forceinline=True)
def _disagree(night: Night, point: Point) -> bool:
    return abs(night.flux - point.flux) > CLIP_SIGMA * (night.flux_err + _error(point))


@step
def _clip(exposures: np.ndarray, night: Night, sums: NightSums, scratch: Scratch) -> int:
    """Sum the night again without the exposures far from its median, and say how many those are."""
    earlier = scratch.places
    fluxes = scratch.values
    n = sums.count
    place = np.uint64(sums.last)
    for k in range(n):
        fluxes[k] = exposures[place].flux
        place = np.uint64(earlier[place])
    night.flux, scatter = centre_and_scatter(fluxes, n)
    scatter = max(scatter, REPEATABILITY * abs(night.flux))
    _clear(sums)
    place = np.uint64(sums.last)
    for _ in range(n):
        point = exposures[place]
        place = np.uint64(earlier[place])
        if abs(point.flux - night.flux) <= CLIP_SIGMA * max(scatter, _error(point)):
            _add(point, night, sums)
    return n - sums.count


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
    night.kind = FORCED if sums.n_forced == sums.count else DETECTION
    sure = sums.count <= 2 or abs(night.flux) >= MARGINAL_SNR * night.flux_err
    night.detected = sums.n_detected > 0 and sure
