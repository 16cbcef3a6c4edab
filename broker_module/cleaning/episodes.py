"""Where the latest episode of a history begins: after a pause, a valley or a faint prelude."""

from __future__ import annotations

from typing import Any

import numpy as np

from broker_module.cleaning.nights import NIGHT_DAYS, brightest, ceiling, floor, is_bright
from broker_module.compiled import step

# Pauses between detections
PAUSE_DAYS = 25.0  # detections closer than this belong to one group
MONTHS_DAYS = 40.0  # across a longer pause, a new rise is a new episode
LONG_PAUSE_DAYS = 60.0  # across a longer one, so is a source that was seen to go dark
SEASON_DAYS = 300.0  # no episode spans a longer pause
AROUND_DAYS = 2 * PAUSE_DAYS  # the two sides of a pause are compared over this long
MOST_NIGHTS = 40  # and over at most this many nights before it
BRIEF_DAYS = 8.0  # a shorter group of detections cannot show whether it was rising
RECENT_DAYS = 30.0  # a group that was brightest this near its end may still have been rising
MANY_NIGHTS = 5  # among this many, the brightest alone may be an outlier

# Ratios of fluxes
STILL_RISING, BRIGHTER, RISING, MUCH_BRIGHTER = 1.1, 1.3, 1.5, 2.0
DIM, DARK = 0.5, 0.4  # a night in a pause, against the detections after it and on both sides
VALLEY = 0.25  # of the lower of two outbursts: below this the source went quiet between them
HIGH = 0.4  # of a peak: an outburst has several detections above this
PRELUDE = 0.2  # of a peak: fainter detections long before it are not its rise

FOOT_DAYS = 10.0  # the longest step between the detections at the foot of a rise
SHORTEST_PRELUDE_DAYS = 20.0


@step
def latest_episode(nights: np.ndarray, scratch: Any) -> int:
    """The index of the latest episode's first detection, or -1 if nothing was detected."""
    first = -1
    for i in range(len(nights) - 1, -1, -1):
        if is_bright(nights[i]):
            paused = first >= 0 and nights[first].mjd - nights[i].mjd > PAUSE_DAYS
            if paused and _parted(nights, i, first, scratch):
                break
            first = i
    if first >= 0:
        first += _after_last_valley(nights[first:], scratch)
        first += _after_faint_prelude(nights[first:])
    return first


@step
def _growth(nights: np.ndarray, peak: int) -> float:
    """By what factor the detections surely rose, in the band of the brightest, `peak`."""
    start, n, runner_up = -1, 0, 0.0
    for i in range(len(nights)):
        if is_bright(nights[i]) and nights[i].band == nights[peak].band:
            start, n = i if start < 0 else start, n + 1
            runner_up = max(runner_up, floor(nights[i])) if i != peak else runner_up
    top = runner_up if n >= MANY_NIGHTS else floor(nights[peak])
    return top / (nights[start].flux + nights[start].flux_err)


@step
def _parted(nights: np.ndarray, last: int, first: int, scratch: Any) -> bool:
    """Whether the pause from detection `last` to detection `first` parts two episodes."""
    pause = nights[first].mjd - nights[last].mjd
    if pause > SEASON_DAYS:
        return True
    ending, resuming = scratch.band_levels, scratch.other_band_levels  # around the pause, by band
    for band in range(len(ending)):
        ending[band] = resuming[band] = 0.0

    start, n_earlier, earlier_peak = last, 1, 0.0
    for i in range(last, -1, -1):
        if nights[start].mjd - nights[i].mjd > AROUND_DAYS or n_earlier > MOST_NIGHTS:
            break
        if is_bright(nights[i]):
            n_earlier += nights[start].mjd - nights[i].mjd > NIGHT_DAYS
            start, earlier_peak = i, max(earlier_peak, nights[i].flux)
            if ending[nights[i].band] == 0:
                ending[nights[i].band] = nights[i].flux + nights[i].flux_err
    stop, n_compared, n_brighter = first, 0, 0
    while stop < len(nights) and nights[stop].mjd < nights[first].mjd + SEASON_DAYS:
        night, stop = nights[stop], stop + 1
        if is_bright(night) and night.mjd < nights[first].mjd + AROUND_DAYS:
            resuming[night.band] = resuming[night.band] or night.flux
            n_compared += ending[night.band] > 0
            n_brighter += floor(night) > BRIGHTER * ending[night.band] > 0
    n_dim = n_dark = 0
    for night in nights[last + 1 : first]:
        if not night.rejected:
            n_dim += ceiling(night) < DIM * resuming[night.band]
            n_dark += ceiling(night) < DARK * min(ending[night.band], resuming[night.band])

    earlier, later = nights[start : last + 1], nights[first:stop]
    later_top = brightest(later)
    later_peak, rises = later[later_top].flux, _growth(later, later_top) > RISING
    is_brighter = 3 * n_brighter > n_compared
    if n_compared == 0:
        is_brighter = later_peak > MUCH_BRIGHTER * earlier_peak
    if n_earlier == 1 and (pause > LONG_PAUSE_DAYS or rises or n_dark >= 2):  # a stray detection
        return True
    if pause > LONG_PAUSE_DAYS and n_dark >= 3:
        return True
    if rises and pause > MONTHS_DAYS:  # a new outburst, unless it is a small bump on the tail
        return is_brighter or MUCH_BRIGHTER * later_peak > earlier_peak
    # Brighter after the pause: one peak lies in it only if the source was rising into it.
    return is_brighter and (n_dim >= 2 or (pause > MONTHS_DAYS and not _was_rising(earlier)))


@step
def _was_rising(group: np.ndarray) -> bool:
    """Whether a group, which begins and ends with a detection, may have been rising at its end."""
    top, start, end = brightest(group), group[0].mjd, group[-1].mjd
    grew = end - start < BRIEF_DAYS or _growth(group, top) > STILL_RISING
    grew |= end - start < PAUSE_DAYS and group[top].mjd > (start + end) / 2
    return grew and group[top].mjd > end - RECENT_DAYS


@step
def _after_last_valley(nights: np.ndarray, scratch: Any) -> int:
    """The first detection after the source last went quiet between two outbursts, or 0."""
    n = len(nights)
    peak_before, highest = scratch.values, scratch.band_levels  # both within a night's band
    for night in nights:
        highest[night.band] = 0.0
    for i in range(n):
        night = nights[i]
        peak_before[i] = highest[night.band]
        highest[night.band] = max(peak_before[i], is_bright(night) * _surely(night))
    for night in nights:
        highest[night.band] = 0.0

    n_quiet, first, resume = 0, n, n
    for i in range(n - 1, -1, -1):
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
            # One wild point on a tail is for the fit to reject; after silence it is an outburst.
            if n_quiet >= 3 and first == resume and lower_peak > VALLEY * peak_before[i]:
                return resume
        elif is_bright(night) and night.flux > 2 * VALLEY * lower_peak > 0:
            n_quiet = 0
        if is_bright(night):
            highest[night.band], first = max(highest[night.band], _surely(night)), i
    return 0


@step(forceinline=True)
def _surely(night: Any) -> float:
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
    """The first detection of the rise itself, where faint ones lead up to it for much too long."""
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
