"""From exposures to nights: one robust point for each band and night."""

from __future__ import annotations

from typing import Any

import numpy as np

from broker_module.cleaning.medians import centre_and_scatter
from broker_module.compiled import step
from broker_module.photometry import DETECTION, FORCED, LIMIT

NIGHT_DAYS = 0.5
REACH_DAYS = 35.0  # nights further apart than this say nothing of each other
CLIP_SIGMA = 4.0
REPEATABILITY = 0.03  # two good exposures of a bright source differ by this fraction
MARGINAL_SNR = 3.0  # a detection whose repaired S/N is below this no longer counts as one

# One band's exposures of one night, merged. The fields of POINT keep their meaning.
NIGHT = np.dtype(
    [
        ("mjd", "f8"),
        ("flux", "f8"),
        ("flux_err", "f8"),
        ("count", "i4"),  # exposures merged
        ("band", "u1"),
        ("kind", "u1"),
        ("detected", "?"),
        ("rejected", "?"),
    ]
)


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
        stop, first, dawn = start + 1, n, exposures[start].mjd + NIGHT_DAYS
        while stop < len(exposures) and exposures[stop].mjd < dawn:
            stop += 1
        i, left = start, stop - start
        while left:
            merged = False
            for k in range(first, n):
                merged |= nights[k].band == exposures[i].band
            if not merged:
                nights[n], made, used = exposures[i], 1, 1
                if left > 1:
                    made, used = _merge_band(exposures[i:stop], nights[n:], spare, record)
                n, left = n + made, left - used
            i += 1
        start = stop
    return n


@step
def _merge_band(
    exposures: np.ndarray, out: np.ndarray, spare: np.ndarray, record: Any
) -> tuple[int, int]:
    """Merge the first exposure's band into `out[0]`, a copy of it.

    Returns how many nights that made, and how many exposures the band had.
    """
    night, band, n, n_limits, n_repeats = out[0], out[0].band, 0, 0, 0
    places, fluxes, last_mjd = spare, spare[len(exposures) :], np.nan
    for i in range(len(exposures)):
        this = exposures[i]
        if this.kind == LIMIT:
            n_limits += this.band == band
            if this.band == band and night.kind == LIMIT and this.flux < night.flux:
                out[0] = this
        elif this.mjd == last_mjd and this.band == band and this.flux == fluxes[n - 1]:
            this.rejected, n_repeats = True, n_repeats + 1
        else:  # bands alternate unpredictably, so write every row and keep only this band's
            places[n], fluxes[n] = i, this.flux
            n, last_mjd = n + (this.band == band), this.mjd if this.band == band else last_mjd

    made, first, last = 1, exposures[0], exposures[0]
    if n:
        first, last = exposures[int(places[0])], exposures[int(places[n - 1])]
    if n == 2 and _disagree(first, last):
        out[0], out[1], made = first, last, 2  # other nights will judge
    elif n == 1:
        out[0] = first
    elif n > 1:
        _clipped_mean(exposures, places[:n], fluxes, night)
        record.n_rejected += n - night.count
    record.n_rejected += n_repeats
    for this in exposures[: len(exposures) if n_limits and night.detected else 0]:
        if this.band == band and this.kind == LIMIT and this.flux < night.flux:
            this.rejected, record.n_rejected = True, record.n_rejected + 1
    return made, n + n_limits + n_repeats


@step(forceinline=True)
def _disagree(one: Any, other: Any) -> bool:
    allowed = CLIP_SIGMA * (one.flux_err + other.flux_err)
    return abs(one.flux - other.flux) > max(allowed, 0.3 * max(abs(one.flux), abs(other.flux)))


@step
def _clipped_mean(
    exposures: np.ndarray, places: np.ndarray, fluxes: np.ndarray, night: Any
) -> None:
    """Make `night` the mean of the exposures at `places`, with an error from their scatter."""
    centre, scatter = centre_and_scatter(fluxes, len(places))
    scatter, start = max(scatter, REPEATABILITY * abs(centre)), night.mjd
    weight = flux = days = squares = 0.0
    count, forced, detected = 0, True, False
    for place in places:
        this = exposures[np.uint32(place)]
        excess = this.flux - centre
        if abs(excess) > CLIP_SIGMA * max(scatter, this.flux_err):
            this.rejected = True
            continue
        w = 1 / this.flux_err**2
        weight, flux, squares = weight + w, flux + w * excess, squares + w * excess**2
        days += w * (this.mjd - start)
        count, forced = count + 1, forced & (this.kind == FORCED)
        detected |= this.detected
    # Scatter within its own uncertainty says nothing against the stated errors.
    freedom = max(count - 1, 1)
    misfit = (squares - flux**2 / weight) / freedom - np.sqrt(2 / freedom)
    night.mjd, night.flux = start + days / weight, centre + flux / weight
    night.flux_err = np.sqrt(max(misfit, 1.0) / weight)
    night.count, night.kind = count, FORCED if forced else DETECTION
    night.detected = detected and (count <= 2 or abs(night.flux) >= MARGINAL_SNR * night.flux_err)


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
