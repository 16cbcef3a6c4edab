"""The brightest flare of a history, found before anything is known of its template's offsets.

A template holds less than the transient's peak light, so the peak is still the highest flux.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from broker_module.cleaning.nights import (
    NIGHT_DAYS,
    REACH_DAYS,
    brightest,
    ceiling,
    floor,
    is_bright,
)
from broker_module.compiled import step
from broker_module.photometry import LIMIT

UNCONFIRMED = 0.5  # the last night has no later one to confirm it, and counts for this fraction
SHORTEST_LEAD_DAYS, LONGEST_LEAD_DAYS = 10.0, 100.0  # a flare starts one rise time before its onset
SUSTAINED_DATES = 4
FADE_DAYS = 250.0  # a transient rises, and fades, within this long

# Fractions of the peak
FADED = 1 / 2
FAINT = 0.35  # the onset is the last night below this
SLIGHT = 1 / 8


class Flare(NamedTuple):
    """The brightest outburst of a history, as measured."""

    start_mjd: float  # safely before its rise; minus infinity if that was not seen
    peak_mjd: float
    flux: float
    is_sustained: bool  # it is a run of detections, unlike a star's flash or a crest of noise
    came_and_went: bool  # it was also seen both to rise and to fade


@step
def confirmed_peak(nights: np.ndarray, scratch: Any) -> int:
    """The top of the brightest pair of successive detections in a band, or -1 if there is none.

    Near the end of the history one detection will do, as there was no time to confirm it.
    """
    latest = scratch.band_places
    for night in nights:
        latest[night.band] = -1
    peak, most, last = -1, 0.0, len(nights) - 1
    for i, night in enumerate(nights):
        if night.kind == LIMIT or night.rejected:
            continue
        k, latest[night.band] = latest[night.band], i
        if k >= 0 and min(floor(night), floor(nights[k])) > most:
            is_near = NIGHT_DAYS < night.mjd - nights[k].mjd < REACH_DAYS
            if is_near and night.detected and nights[k].detected:
                most = min(floor(night), floor(nights[k]))
                peak = k if floor(night) < floor(nights[k]) else i
    if peak >= 0:
        return (
            last if is_bright(nights[last]) and UNCONFIRMED * floor(nights[last]) > most else peak
        )
    peak = brightest(nights)
    return peak if peak >= 0 and nights[last].mjd - nights[peak].mjd < REACH_DAYS else -1


@step
def flare_at(nights: np.ndarray, peak: int) -> Flare:
    """The flare whose peak is `nights[peak]`."""
    top, start_mjd, is_sustained = nights[peak], _start(nights, peak), _is_sustained(nights, peak)
    n_faded = 0
    for night in nights[peak:]:
        if night.mjd > top.mjd + FADE_DAYS:
            break
        n_faded += (night.band == top.band) & (ceiling(night) < FADED * top.flux)
    came_and_went = is_sustained and n_faded >= 2 and top.mjd - start_mjd < FADE_DAYS
    return Flare(start_mjd, top.mjd, top.flux, is_sustained, came_and_went)


@step
def _start(nights: np.ndarray, peak: int) -> float:
    """A date safely before the rise, judged in the peak's band if that was watched before."""
    top, onset, risen = nights[peak], -1, peak
    for i in range(peak - 1, -1, -1):
        is_faint, same_band = ceiling(nights[i]) < FAINT * top.flux, nights[i].band == top.band
        if is_faint and (same_band or onset < 0):
            onset = i
        if is_faint and same_band:
            break
        risen = i if same_band else risen
    if onset < 0:
        return -np.inf
    rise_days = top.mjd - nights[risen].mjd
    return nights[onset].mjd - min(max(rise_days, SHORTEST_LEAD_DAYS), LONGEST_LEAD_DAYS)


@step
def _is_sustained(nights: np.ndarray, peak: int) -> bool:
    """Whether enough dates near the peak have detections, with no negative night among them."""
    first = last = peak
    while first > 0 and nights[first - 1].flux > -nights[first - 1].flux_err:
        first -= 1
    while last + 1 < len(nights) and nights[last + 1].flux > -nights[last + 1].flux_err:
        last += 1
    top, n_dates, last_mjd = nights[peak], 0, -np.inf
    for night in nights[first : last + 1]:
        is_high = is_bright(night) and night.flux > SLIGHT * top.flux
        if is_high and night.mjd > last_mjd + NIGHT_DAYS and abs(night.mjd - top.mjd) < REACH_DAYS:
            n_dates, last_mjd = n_dates + 1, night.mjd
    return n_dates >= SUSTAINED_DATES
