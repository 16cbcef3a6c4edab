"""The brightest episode of a history, found before the template's offsets are known.

That is possible because a template holds less light than the transient's peak, so an offset does
not change which night is the brightest.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from broker_module.cleaning.nights import (
    NIGHT_DAYS,
    REACH_DAYS,
    brightest,
    ceiling,
    floor,
    is_bright,
)
from broker_module.cleaning.scratch import Scratch
from broker_module.compiled import step
from broker_module.photometry import LIMIT

UNCONFIRMED = 0.5  # no later night can confirm the last one, so this fraction of its flux counts
LEAD_DAYS = 10.0  # an episode is taken to start this long before its onset
SUSTAINED_DATES = 4  # an episode with detections on this many dates is sustained

# Fractions of the peak
FADED = 1 / 2  # below this, the source has faded
FAINT = 0.35  # the onset is the last night below this before the peak
SLIGHT = 1 / 8  # less than this is small beside the episode


class Episode(NamedTuple):
    """The outline of an episode, before any offset is removed."""

    start_mjd: float  # safely before its rise; minus infinity if the rise was not seen
    peak_mjd: float
    flux: float  # at the peak
    is_sustained: bool  # it is a run of detections, and not a star's flash or noise
    has_faded: bool  # it is sustained, and was seen to fade


@step
def confirmed_peak(nights: np.ndarray, scratch: Scratch) -> int:
    """The brighter night of the brightest pair of successive detections in a band, or -1.

    Near the end of the history one detection will do, as there was no time to confirm it.
    """
    latest = scratch.band_places
    for night in nights:
        latest[night.band] = -1
    peak = -1
    pair_flux = 0.0  # of the fainter night of the best pair
    for i, night in enumerate(nights):
        if night.kind == LIMIT or night.rejected:
            continue
        k = latest[night.band]
        latest[night.band] = i
        if k >= 0 and min(floor(night), floor(nights[k])) > pair_flux:
            is_near = NIGHT_DAYS < night.mjd - nights[k].mjd < REACH_DAYS
            if is_near and night.detected and nights[k].detected:
                pair_flux = min(floor(night), floor(nights[k]))
                peak = k if floor(night) < floor(nights[k]) else i
    last = len(nights) - 1
    if peak < 0:
        peak = brightest(nights)
        return peak if peak >= 0 and nights[last].mjd - nights[peak].mjd < REACH_DAYS else -1
    if is_bright(nights[last]) and UNCONFIRMED * floor(nights[last]) > pair_flux:
        return last
    return peak


@step
def episode_at(nights: np.ndarray, peak: int) -> Episode:
    """The episode whose peak is `nights[peak]`."""
    top = nights[peak]
    is_sustained = _is_sustained(nights, peak)
    n_faded = 0
    for night in nights[peak:]:
        n_faded += (night.band == top.band) & (ceiling(night) < FADED * top.flux)
    has_faded = is_sustained and n_faded >= 2
    return Episode(_start(nights, peak), top.mjd, top.flux, is_sustained, has_faded)


@step
def _start(nights: np.ndarray, peak: int) -> float:
    """A date safely before the rise, or minus infinity if the peak's band did not show it."""
    top = nights[peak]
    for i in range(peak - 1, -1, -1):
        if nights[i].band == top.band and ceiling(nights[i]) < FAINT * top.flux:
            return nights[i].mjd - LEAD_DAYS
    return -np.inf


@step
def _is_sustained(nights: np.ndarray, peak: int) -> bool:
    """Whether enough dates near the peak have detections."""
    top = nights[peak]
    n_dates = 0
    last_mjd = -np.inf
    for night in nights:
        is_near = abs(night.mjd - top.mjd) < REACH_DAYS
        is_high = is_near and is_bright(night) and night.flux > SLIGHT * top.flux
        if is_high and night.mjd > last_mjd + NIGHT_DAYS:
            n_dates += 1
            last_mjd = night.mjd
    return n_dates >= SUSTAINED_DATES
