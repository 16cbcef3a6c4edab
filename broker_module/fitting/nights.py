"""From exposures to nights: one robust point for each band and night."""

from __future__ import annotations

from typing import Any

import numpy as np

from broker_module.compiled import step
from broker_module.photometry import FORCED, LIMIT

NIGHT_DAYS = 0.5
REACH_DAYS = 35.0  # nights further apart than this say nothing of each other
MAD_TO_SIGMA = 1.4826
CLIP_SIGMA = 4.0
REPEATABILITY = 0.03  # two good exposures of a bright source differ by this fraction
MARGINAL_SNR = 3.0  # a detection whose repaired S/N is below this no longer counts as one


@step
def median(values: np.ndarray, n: int) -> float:
    """The median of `values[:n]`, which it reorders (Hoare's selection)."""
    middle, low, high = n // 2, 0, n - 1
    while low < high:
        pivot, i, j = values[middle], low, high
        while i <= j:
            while values[i] < pivot:
                i += 1
            while values[j] > pivot:
                j -= 1
            if i <= j:
                values[i], values[j] = values[j], values[i]
                i, j = i + 1, j - 1
        low, high = i if j < middle else low, j if middle < i else high
    below = values[middle] if n % 2 else values[0]
    for i in range(middle):
        below = max(below, values[i])
    return (below + values[middle]) / 2


@step
def centre_and_scatter(values: np.ndarray, n: int) -> tuple[float, float]:
    """The median and the robust standard deviation of `values[:n]`, which it overwrites."""
    centre = median(values, n)
    for i in range(n):
        values[i] = abs(values[i] - centre)
    return centre, MAD_TO_SIGMA * median(values, n)


@step(forceinline=True)
def is_bright(night: Any) -> bool:
    """Whether this is a detection of positive flux that has not been set aside."""
    return night.detected & (night.flux > 0) & (not night.rejected)


@step(forceinline=True)
def ceiling(night: Any) -> float:
    """The most that the source can have shone."""
    return night.flux if night.kind == LIMIT else max(night.flux, 0.0) + 2 * night.flux_err


@step
def copy_usable(points: np.ndarray, n_bands: int, exposures: np.ndarray, record: Any) -> int:
    """Copy the rows that are numbers in a known band, and count the others as rejected."""
    n = record.n_detections = 0
    for point in points:
        usable = abs(point.mjd) < 1e9 and abs(point.flux) < 1e30 and 1e-30 < point.flux_err < 1e30
        if usable and point.band < n_bands:
            new = exposures[n]
            new.mjd, new.flux, new.flux_err = point.mjd, point.flux, point.flux_err
            new.band, new.kind, new.count, new.rejected = point.band, point.kind, 1, False
            new.detected = point.detected and point.kind != LIMIT
            record.n_detections += new.detected
            n += 1
    record.n_points, record.n_rejected = len(points), len(points) - n
    return n


@step
def merge_nights(exposures: np.ndarray, nights: np.ndarray, spare: np.ndarray, record: Any) -> int:
    """Fill `nights`, and mark the exposures that disagree with their night as rejected."""
    n = start = 0
    while start < len(exposures):
        stop, first = start + 1, n
        while stop < len(exposures) and exposures[stop].mjd - exposures[start].mjd < NIGHT_DAYS:
            stop += 1
        for i in range(start, stop):
            merged = i > start and exposures[i].band == exposures[i - 1].band
            for k in range(first, first if merged else n):
                merged |= nights[k].band == exposures[i].band
            if not merged:
                nights[n] = exposures[i]
                n += (
                    _merge_band(exposures[i:stop], nights[n:], spare, record) if i + 1 < stop else 1
                )
        start = stop
    return n


@step
def _merge_band(exposures: np.ndarray, out: np.ndarray, spare: np.ndarray, record: Any) -> int:
    """Merge the first exposure's band into `out[0]`, a copy of it. Return the nights made."""
    night, n, first, previous, least_error = out[0], 0, -1, -1, np.inf
    for i in range(len(exposures)):
        this = exposures[i]
        if this.band != night.band:
            continue
        if this.kind == LIMIT:
            if night.kind == LIMIT and this.flux < night.flux:
                out[0] = this
        elif n and this.mjd == exposures[previous].mjd and this.flux == spare[n - 1]:
            this.rejected = True  # a repeated row
        else:
            spare[n], first, previous = this.flux, first if n else i, i
            n, least_error = n + 1, min(least_error, this.flux_err)

    made = 1
    if n == 2 and _disagree(exposures[first], exposures[previous]):
        out[0], out[1], made = exposures[first], exposures[previous], 2  # other nights will judge
    elif n == 1:
        out[0] = exposures[first]
    elif n > 1:
        _clipped_mean(exposures, night, spare, n, least_error)
    for this in exposures:
        if this.band == night.band:
            this.rejected |= this.kind == LIMIT and this.flux < night.flux and night.detected
            record.n_rejected += this.rejected
    return made


@step(forceinline=True)
def _disagree(one: Any, other: Any) -> bool:
    allowed = CLIP_SIGMA * (one.flux_err + other.flux_err)
    return abs(one.flux - other.flux) > max(allowed, 0.3 * max(abs(one.flux), abs(other.flux)))


@step
def _clipped_mean(
    exposures: np.ndarray, night: Any, fluxes: np.ndarray, n: int, least_error: float
) -> None:
    """Make `night` the mean of its band's `n` measurements, with an error from their scatter."""
    centre, scatter, furthest = 0.0, np.inf, 0.0
    for i in range(n):
        centre += fluxes[i] * (1 / n)
    for i in range(n):
        furthest = max(furthest, abs(fluxes[i] - centre))
    if furthest > 3 * max(least_error, REPEATABILITY * abs(centre)):  # medians are slow
        centre, scatter = centre_and_scatter(fluxes, n)
        scatter = max(scatter, REPEATABILITY * abs(centre))
    weight = flux = days = squares = 0.0
    night.count, night.kind, night.detected = 0, FORCED, False
    for this in exposures:
        if this.band != night.band or this.kind == LIMIT or this.rejected:
            continue
        excess = this.flux - centre
        if abs(excess) > CLIP_SIGMA * max(scatter, this.flux_err):
            this.rejected = True
            continue
        w = 1 / this.flux_err**2
        weight, flux, squares = weight + w, flux + w * excess, squares + w * excess**2
        days += w * (this.mjd - night.mjd)
        night.count, night.kind = night.count + 1, min(night.kind, this.kind)
        night.detected |= this.detected
    # Scatter within its own uncertainty says nothing against the stated errors.
    freedom = max(night.count - 1, 1)
    misfit = (squares - flux**2 / weight) / freedom - np.sqrt(2 / freedom)
    night.mjd, night.flux = night.mjd + days / weight, centre + flux / weight
    night.flux_err = np.sqrt(max(misfit, 1.0) / weight)
    if night.count > 2 and abs(night.flux) < MARGINAL_SNR * night.flux_err:
        night.detected = False


@step
def brightest(nights: np.ndarray) -> int:
    """The detection that is most surely the brightest, or -1."""
    best, most = -1, -np.inf
    for i in range(len(nights)):
        if is_bright(nights[i]) and nights[i].flux - nights[i].flux_err > most:
            best, most = i, nights[i].flux - nights[i].flux_err
    return best


@step
def neighbour(nights: np.ndarray, i: int, direction: int) -> int:
    """The nearest night in the same band before (-1) or after (1) night `i`, or -1."""
    k = i + direction
    while 0 <= k < len(nights) and abs(nights[k].mjd - nights[i].mjd) < REACH_DAYS:
        if nights[k].band == nights[i].band and not nights[k].rejected:
            return k
        k += direction
    return -1


@step
def in_other_bands(nights: np.ndarray, i: int) -> float:
    """The brightest detection in another band within a day and a half of night `i`, or 0."""
    flux = 0.0
    for direction in (-1, 1):
        k = i + direction
        while 0 <= k < len(nights) and abs(nights[k].mjd - nights[i].mjd) < 1.5:
            if nights[k].band != nights[i].band and is_bright(nights[k]):
                flux = max(flux, nights[k].flux)
            k += direction
    return flux
