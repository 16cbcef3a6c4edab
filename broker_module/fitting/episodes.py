"""Where the current episode begins, so that older activity never sets the peak."""

from __future__ import annotations

import numpy as np

from broker_module.compiled import step
from broker_module.fitting.nights import NIGHT_DAYS, brightest, ceiling, is_bright

PAUSE_DAYS = 25.0  # detections closer than this belong to one group
SEASON_DAYS = 300.0  # no episode spans a longer gap
VALLEY = 0.25  # of the lower of two outbursts: below this the source went quiet between them


@step
def current_episode(nights: np.ndarray, spare: np.ndarray) -> int:
    """The index of the current episode's first detection, or -1 if nothing was detected."""
    first = -1
    for i in range(len(nights) - 1, -1, -1):
        if is_bright(nights[i]):
            paused = first >= 0 and nights[first].mjd - nights[i].mjd > PAUSE_DAYS
            if paused and _parted(nights, i, first):
                break
            first = i
    if first >= 0:
        first += _after_last_valley(nights[first:], spare)
        first += _after_faint_prelude(nights[first:])
    return first


@step
def _growth(nights: np.ndarray) -> float:
    """By what factor the detections surely rose to their brightest, in its band."""
    peak = nights[brightest(nights)]
    for night in nights:
        if is_bright(night) and night.band == peak.band:
            return (peak.flux - peak.flux_err) / (night.flux + night.flux_err)
    return 1.0


@step
def _parted(nights: np.ndarray, last: int, first: int) -> bool:
    """Whether the pause from detection `last` to detection `first` parts two episodes."""
    gap = nights[first].mjd - nights[last].mjd
    start, n_earlier, ending = last, 0, 0.0
    for i in range(last, -1, -1):
        if nights[start].mjd - nights[i].mjd > PAUSE_DAYS:
            break
        if is_bright(nights[i]):
            n_earlier += n_earlier == 0 or nights[start].mjd - nights[i].mjd > NIGHT_DAYS
            start = i
            if nights[last].mjd - nights[i].mjd < 5:
                ending = max(ending, nights[i].flux)
    later = nights[first:]
    peak, n_quiet, n_dark = later[brightest(later)].flux, 0, 0
    for night in nights[last + 1 : first]:
        if not night.rejected:
            n_quiet += ceiling(night) < 0.5 * peak
            n_dark += ceiling(night) < 0.4 * min(ending, nights[first].flux)

    rises = _growth(later) > 1.5
    brighter = peak > 1.5 * ending
    if gap > SEASON_DAYS or (gap > 60 and (n_earlier == 1 or n_dark >= 2)):
        return True
    if rises and (gap > 40 or n_earlier == 1):
        return peak > 0.5 * ending or n_earlier < 3  # else a bump on the tail
    # Brighter after the gap: one peak lies in the gap only if the source was rising into it.
    was_rising = (
        _growth(nights[start : last + 1]) > 1.15 or nights[last].mjd - nights[start].mjd < 8
    )
    return brighter and (n_quiet >= 2 or (gap > 40 and not was_rising))


@step
def _after_last_valley(nights: np.ndarray, spare: np.ndarray) -> int:
    """The first detection after the source last went quiet between two outbursts, or 0."""
    n = len(nights)
    earlier, so_far = spare[:n], spare[n:]  # each night's earlier maximum in its band
    for night in nights:
        so_far[night.band] = 0.0
    for i in range(n):
        earlier[i] = so_far[nights[i].band]
        if is_bright(nights[i]):
            so_far[nights[i].band] = max(earlier[i], nights[i].flux - 2 * nights[i].flux_err)
    for night in nights:
        so_far[night.band] = 0.0

    n_quiet = n_later = n_outburst = 0
    first = resume = n
    for i in range(n - 1, -1, -1):
        night = nights[i]
        if night.rejected:
            continue
        lower_peak = min(earlier[i], so_far[night.band])
        if ceiling(night) < VALLEY * lower_peak:
            if n_quiet == 0:
                resume, n_outburst = i if is_bright(night) else first, n_later
            n_quiet += 1
            # One wild point on a tail is for the fit to reject; after silence it is an outburst.
            if n_quiet >= 2 and (n_outburst >= 3 or (n_quiet >= 3 and first == resume)):
                return resume
        elif is_bright(night) and night.flux > 2 * VALLEY * lower_peak > 0:
            n_quiet = 0
        if is_bright(night):
            so_far[night.band] = max(so_far[night.band], night.flux - 2 * night.flux_err)
            first, n_later = i, n_later + 1
    return 0


@step
def _after_faint_prelude(nights: np.ndarray) -> int:
    """The first detection of the rise itself, where faint ones lead up to it for much too long."""
    peak = onset = brightest(nights)
    while onset >= 0 and not (
        nights[onset].band == nights[peak].band
        and not nights[onset].rejected
        and ceiling(nights[onset]) < 0.2 * nights[peak].flux
    ):
        onset -= 1
    if onset < 0:
        return 0
    earliest = nights[onset].mjd - max(20.0, nights[peak].mjd - nights[onset].mjd)
    first = 0
    while nights[first].mjd < earliest or not is_bright(nights[first]):
        first += 1
    return first
