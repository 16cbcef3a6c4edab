"""Where the latest episode of a history begins: after a pause, a valley or a faint prelude.

An episode is one rise and fall of a source's light. A valley is a spell of faint nights between two
episodes. A prelude is a long run of faint detections before the rise.
"""

from __future__ import annotations

import numpy as np

from broker_module.cleaning.nights import Night, brightest, ceiling, is_bright
from broker_module.cleaning.pauses import PAUSE_DAYS, parts_episodes
from broker_module.cleaning.scratch import Scratch
from broker_module.compiled import step

# Fractions of a peak
VALLEY = 0.25  # a night below this, of the lower of the peaks on its two sides, is in a valley
HIGH = 0.4  # an episode has several detections above this
PRELUDE = 0.2  # fainter detections long before the peak are not part of its rise

FOOT_DAYS = 10.0  # the longest step between the detections at the foot of a rise
SHORTEST_PRELUDE_DAYS = 20.0  # faint detections this near the onset are always part of the rise


@step
def latest_episode(nights: np.ndarray, scratch: Scratch) -> int:
    """The index of the latest episode's first detection, or -1 if nothing was detected."""
    first = -1
    for i in range(len(nights) - 1, -1, -1):
        if is_bright(nights[i]):
            paused = first >= 0 and nights[first].mjd - nights[i].mjd > PAUSE_DAYS
            if paused and parts_episodes(nights, i, first, scratch):
                break
            first = i
    if first >= 0:
        first += _after_last_valley(nights[first:], scratch)
        first += _after_faint_prelude(nights[first:])
    return first


@step
def _after_last_valley(nights: np.ndarray, scratch: Scratch) -> int:
    """The first detection after the last valley, or 0 if there is no valley."""
    peak_before = scratch.values  # for each night, the highest earlier flux in its band
    highest = scratch.band_levels
    for night in nights:
        highest[night.band] = 0.0
    for i, night in enumerate(nights):
        peak_before[i] = highest[night.band]
        highest[night.band] = max(peak_before[i], is_bright(night) * _sure_flux(night))
    for night in nights:
        highest[night.band] = 0.0

    # Going backwards, `highest` is each band's highest later flux, and `first` the next detection.
    n_quiet = 0
    first = resume = len(nights)
    for i in range(len(nights) - 1, -1, -1):
        night = nights[i]
        if night.rejected:
            continue
        lower_peak = min(peak_before[i], highest[night.band])
        if ceiling(night) < VALLEY * lower_peak:
            if n_quiet == 0:
                resume = i if is_bright(night) else first
            n_quiet += 1
            if n_quiet == 2 and _has_above(nights[resume:], HIGH * lower_peak, 3):
                return _foot(nights, resume)
            # After three non-detections, a single high detection is enough for a new episode.
            if n_quiet >= 3 and first == resume and lower_peak > VALLEY * peak_before[i]:
                return resume
        elif is_bright(night) and night.flux > 2 * VALLEY * lower_peak > 0:
            n_quiet = 0
        if is_bright(night):
            highest[night.band] = max(highest[night.band], _sure_flux(night))
            first = i
    return 0


@step(forceinline=True)
def _sure_flux(night: Night) -> float:
    return night.flux - 2 * night.flux_err


@step
def _foot(nights: np.ndarray, first: int) -> int:
    """Follow the rise back from detection `first` while detections keep getting fainter."""
    for i in range(first - 1, -1, -1):
        if nights[i].rejected:
            continue
        near = nights[first].mjd - nights[i].mjd < FOOT_DAYS
        if not (near and is_bright(nights[i]) and nights[i].flux < nights[first].flux):
            break
        first = i
    return first


@step
def _has_above(nights: np.ndarray, level: float, count: int) -> bool:
    """Whether at least `count` detections lie above `level`."""
    for night in nights:
        count -= is_bright(night) and night.flux > level
        if count == 0:
            return True
    return False


@step
def _after_faint_prelude(nights: np.ndarray) -> int:
    """The first detection of the rise itself, or 0 if no prelude comes before it."""
    onset = brightest(nights)
    top = nights[onset]
    while onset >= 0:
        night = nights[onset]
        if night.band == top.band and not night.rejected and ceiling(night) < PRELUDE * top.flux:
            break
        onset -= 1
    if onset < 0 or not _has_above(nights[onset:], HIGH * top.flux, 2):
        return 0
    earliest = nights[onset].mjd - max(SHORTEST_PRELUDE_DAYS, top.mjd - nights[onset].mjd)
    first = 0
    while nights[first].mjd < earliest or not is_bright(nights[first]):
        first += 1
    return first
