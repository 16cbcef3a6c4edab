"""How fast the source is brightening now, read off its latest points."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from broker_module.cleaning.nights import (
    NIGHT_DAYS,
    REPEATABILITY,
    Night,
    ceiling,
    is_bright,
)
from broker_module.cleaning.observed import RECENT_DAYS, depth
from broker_module.cleaning.outliers import implied
from broker_module.cleaning.scratch import Scratch
from broker_module.compiled import step
from broker_module.photometry import FLUX_PER_MAG, LIMIT

REAL_SIGMA = 3.0  # a change of this many errors is real
SHORTEST_DAYS = 0.02  # exposures closer than half an hour give no rate


class Change(NamedTuple):
    """A change of brightness between two times."""

    rate: float  # mag/day, positive if brightening
    mjd: float  # halfway between them
    is_real: bool


@step
def rise_rate(points: np.ndarray, nights: np.ndarray, first: int, scratch: Scratch) -> float:
    """Magnitudes a day over the latest two nights in one band, unless a real change is later.

    The episode begins at `nights[first]`. With no change to go by, limits give the least rate.
    """
    episode = nights[first:]
    latest = len(episode) - 1
    while not is_bright(episode[latest]):
        latest -= 1
    seen = scratch.band_places
    for night in episode:
        seen[night.band] = False
    best = _no_change()
    for i in range(latest, -1, -1):
        night = episode[i]
        if episode[latest].mjd - night.mjd > RECENT_DAYS or night.mjd < best.mjd - NIGHT_DAYS:
            break
        if is_bright(night) and not seen[night.band]:
            seen[night.band] = True
            best = _later(best, _since_last_night(episode, i))
            best = _later(best, _within_night(points, nights, first + i, scratch))
            best = _later(best, _until_gone(episode, i, latest))
    return best.rate if np.isfinite(best.rate) else _least_rise(nights[:first], episode[latest])


@step(forceinline=True)
def _no_change() -> Change:
    return Change(np.nan, -np.inf, False)


@step(forceinline=True)
def _later(best: Change, other: Change) -> Change:
    """`other` if it is the only change, or is real and later. On one date a real change wins."""
    margin = 0.0 if best.is_real else NIGHT_DAYS
    wins = np.isnan(best.rate) or (other.is_real and other.mjd > best.mjd - margin)
    return other if wins else best


@step(forceinline=True)
def _variance(flux: float, error: float) -> float:
    """Of ln(flux)."""
    return (error / flux) ** 2 + REPEATABILITY**2


@step
def _since_last_night(nights: np.ndarray, i: int) -> Change:
    """From the band's previous detection. If it has none, from a far brighter one in any band."""
    new = nights[i]
    change = _no_change()
    for k in range(i - 1, -1, -1):
        old = nights[k]
        days = new.mjd - old.mjd
        if days <= NIGHT_DAYS or not is_bright(old):
            continue
        if old.band == new.band:
            growth = np.log(new.flux / old.flux)
            variance = _variance(new.flux, new.flux_err) + _variance(old.flux, old.flux_err)
            is_real = growth**2 > REAL_SIGMA**2 * variance
            return Change(growth / FLUX_PER_MAG / days, new.mjd - days / 2, is_real)
        if np.isnan(change.rate) and ceiling(new) < implied(old, new):
            fade = np.log(new.flux / old.flux)
            change = Change(fade / FLUX_PER_MAG / days, new.mjd - days / 2, False)
    return change


@step
def _within_night(points: np.ndarray, nights: np.ndarray, i: int, scratch: Scratch) -> Change:
    """The slope of a line through the magnitudes of the night's exposures, if it is real."""
    night = nights[i]
    n = 0
    weights = t = t2 = y = ty = y2 = 0.0
    earliest = np.inf
    latest = -np.inf
    for k in range(len(points) - 1, -1, -1):
        point = points[k]
        days = point.mjd - night.mjd
        if days < -NIGHT_DAYS:
            break
        owner = scratch.owners[k]
        is_own = days < NIGHT_DAYS and point.band == night.band and 0 <= owner < len(nights)
        if is_own and point.kind != LIMIT and point.detected and point.flux > 0:
            if nights[owner].rejected:
                continue
            flux = point.flux - night.offset
            weight = 1 / _variance(flux, point.flux_err)
            growth = np.log(flux / night.flux)
            n += 1
            weights += weight
            t += weight * days
            t2 += weight * days**2
            y += weight * growth
            ty += weight * growth * days
            y2 += weight * growth**2
            earliest = days
            latest = max(latest, days)
    if not latest - earliest > SHORTEST_DAYS:
        return _no_change()
    spread = t2 - t**2 / weights
    slope = (ty - t * y / weights) / spread
    explained = slope**2 * spread
    misfit = (y2 - y**2 / weights - explained) / max(n - 2, 1)
    if not explained > REAL_SIGMA**2 * max(misfit, 1.0):
        return _no_change()
    return Change(slope / FLUX_PER_MAG, night.mjd + t / weights, True)


@step
def _until_gone(nights: np.ndarray, i: int, latest: int) -> Change:
    """The least fade from night `i` to a deeper non-detection in its band, after all detections."""
    old = nights[i]
    for new in nights[latest + 1 :]:
        days = new.mjd - old.mjd
        is_deeper = depth(new) < old.flux - REAL_SIGMA * old.flux_err
        if is_deeper and new.band == old.band and NIGHT_DAYS < days < RECENT_DAYS:
            fade = np.log(depth(new) / old.flux)
            return Change(fade / FLUX_PER_MAG / days, old.mjd + days / 2, True)
    return _no_change()


@step
def _least_rise(earlier: np.ndarray, new: Night) -> float:
    """The least rate that the non-detections before the episode allow; NaN if they allow any."""
    rate = np.nan
    for old in earlier:
        days = new.mjd - old.mjd
        if NIGHT_DAYS < days < RECENT_DAYS and depth(old) < new.flux:
            least = np.log(new.flux / depth(old)) / FLUX_PER_MAG / days
            rate = rate if rate > least else least
    return rate
