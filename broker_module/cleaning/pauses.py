"""Whether a pause between detections lies within one episode or between two."""

from __future__ import annotations

import numpy as np

from broker_module.cleaning.nights import NIGHT_DAYS, brightest, ceiling, floor, is_bright
from broker_module.cleaning.scratch import Scratch
from broker_module.compiled import step

PAUSE_DAYS = 25.0  # a shorter gap between detections is no pause
MONTHS_DAYS = 40.0  # after a longer pause, a new rise is a new episode
LONG_PAUSE_DAYS = 60.0  # a longer pause ends an episode if the source was seen to be dark in it
SEASON_DAYS = 300.0  # a longer pause always ends an episode
AROUND_DAYS = 2 * PAUSE_DAYS  # the two sides of a pause are compared over this long
MOST_NIGHTS = 40  # at most this many nights before a pause are compared
BRIEF_DAYS = 8.0  # a shorter group of detections cannot show whether it was rising
RECENT_DAYS = 30.0  # a group that was brightest this near its end may still have been rising

# Ratios of fluxes
STILL_RISING = 1.1  # growth before a pause that may have gone on into it
RISING = 1.5  # growth after a pause that counts as a new rise
BRIGHTER = 1.3  # a night after the pause, over the last one before it in its band
DIM = 0.5  # a night in the pause, over the first detection after it
DARK = 0.4  # a night in the pause, over the fainter of the detections on its two sides


@step
def parts_episodes(nights: np.ndarray, last: int, first: int, scratch: Scratch) -> bool:
    """Whether the gap from detection `last` to the next, `first`, lies between two episodes."""
    pause = nights[first].mjd - nights[last].mjd
    if pause > SEASON_DAYS:
        return True
    ending = scratch.band_levels  # each band's last flux before the pause, or 0
    resuming = scratch.other_band_levels  # and its first after the pause
    for band in range(len(ending)):
        ending[band] = resuming[band] = 0.0

    # The group of detections before the pause
    start = last
    n_earlier = 1  # dates
    for i in range(last, -1, -1):
        if nights[start].mjd - nights[i].mjd > AROUND_DAYS or n_earlier > MOST_NIGHTS:
            break
        if is_bright(nights[i]):
            n_earlier += nights[start].mjd - nights[i].mjd > NIGHT_DAYS
            start = i
            if ending[nights[i].band] == 0:
                ending[nights[i].band] = nights[i].flux + nights[i].flux_err

    # The detections after it
    stop = first
    n_compared = n_brighter = 0
    while stop < len(nights) and nights[stop].mjd < nights[first].mjd + SEASON_DAYS:
        night = nights[stop]
        stop += 1
        if is_bright(night) and night.mjd < nights[first].mjd + AROUND_DAYS:
            if resuming[night.band] == 0:
                resuming[night.band] = night.flux
            if ending[night.band] > 0:
                n_compared += 1
                n_brighter += floor(night) > BRIGHTER * ending[night.band]
    later = nights[first:stop]
    rises = growth(later, brightest(later)) > RISING
    is_brighter = 3 * n_brighter > n_compared

    # The non-detections within it
    n_dim = n_dark = 0
    for night in nights[last + 1 : first]:
        if not night.rejected:
            n_dim += ceiling(night) < DIM * resuming[night.band]
            n_dark += ceiling(night) < DARK * min(ending[night.band], resuming[night.band])

    if n_earlier == 1 and (pause > LONG_PAUSE_DAYS or rises or n_dark >= 2):  # a stray detection
        return True
    if pause > LONG_PAUSE_DAYS and n_dark >= 3:
        return True
    if pause > MONTHS_DAYS and rises:
        return True
    if not is_brighter:
        return False
    # One episode can be brighter after a pause only if it rose all through the pause.
    return n_dim >= 2 or (pause > MONTHS_DAYS and not _was_rising(nights[start : last + 1]))


@step
def growth(nights: np.ndarray, peak: int) -> float:
    """By what factor the detections surely rose, in the band of the brightest, `peak`."""
    first = 0
    while not (is_bright(nights[first]) and nights[first].band == nights[peak].band):
        first += 1
    return floor(nights[peak]) / (nights[first].flux + nights[first].flux_err)


@step
def _was_rising(group: np.ndarray) -> bool:
    """Whether a group, which begins and ends with a detection, may have been rising at its end."""
    top = brightest(group)
    start = group[0].mjd
    end = group[-1].mjd
    grew = end - start < BRIEF_DAYS or growth(group, top) > STILL_RISING
    grew |= end - start < PAUSE_DAYS and group[top].mjd > (start + end) / 2
    return grew and group[top].mjd > end - RECENT_DAYS
