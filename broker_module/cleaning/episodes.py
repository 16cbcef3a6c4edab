"""Where the current episode begins, so that older activity never sets the peak."""

from __future__ import annotations

from typing import Any

import numpy as np

from broker_module.cleaning.nights import NIGHT_DAYS, brightest, ceiling, is_bright
from broker_module.compiled import step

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
            if paused and _parted(nights, i, first, spare):
                break
            first = i
    if first >= 0:
        first += _after_last_valley(nights[first:], spare)
        first += _after_faint_prelude(nights[first:])
    return first


@step
def _growth(nights: np.ndarray) -> float:
    """By what factor the detections surely rose, in the brightest one's band.

    Among many detections, one alone is not sure.
    """
    peak = brightest(nights)
    start, n, runner_up = -1, 0, 0.0
    for i in range(len(nights)):
        if is_bright(nights[i]) and nights[i].band == nights[peak].band:
            start, n = i if start < 0 else start, n + 1
            runner_up = max(runner_up, _floor(nights[i])) if i != peak else runner_up
    top = runner_up if n > 4 else _floor(nights[peak])
    return top / (nights[start].flux + nights[start].flux_err)


@step(forceinline=True)
def _floor(night: Any) -> float:
    return night.flux - night.flux_err


@step
def _parted(nights: np.ndarray, last: int, first: int, spare: np.ndarray) -> bool:
    """Whether the pause from detection `last` to detection `first` parts two episodes."""
    gap = nights[first].mjd - nights[last].mjd
    if gap > SEASON_DAYS:
        return True
    ending, resuming = spare[:128], spare[128:256]  # each band's detections around the pause
    for band in range(128):
        ending[band] = resuming[band] = 0.0
    start, n_earlier, earlier_peak = last, 1, 0.0
    for i in range(last, -1, -1):
        if nights[start].mjd - nights[i].mjd > 2 * PAUSE_DAYS or n_earlier > 40:
            break
        if is_bright(nights[i]):
            n_earlier += nights[start].mjd - nights[i].mjd > NIGHT_DAYS
            start, earlier_peak = i, max(earlier_peak, nights[i].flux)
            if ending[nights[i].band] == 0:
                ending[nights[i].band] = nights[i].flux + nights[i].flux_err
    later, n_compared, n_brighter = nights[first:], 0, 0
    for night in later:
        if is_bright(night) and night.mjd < later[0].mjd + 2 * PAUSE_DAYS:
            resuming[night.band] = resuming[night.band] or night.flux
            n_compared += ending[night.band] > 0
            n_brighter += _floor(night) > 1.3 * ending[night.band] > 0
    peak, n_quiet, n_dark = later[brightest(later)].flux, 0, 0
    for night in nights[last + 1 : first]:
        if not night.rejected:
            n_quiet += ceiling(night) < 0.5 * resuming[night.band]
            n_dark += ceiling(night) < 0.4 * min(ending[night.band], resuming[night.band])

    rises = _growth(later) > 1.5
    brighter = 3 * n_brighter > n_compared if n_compared else peak > 2 * earlier_peak
    if n_earlier == 1 and (gap > 60 or rises or n_dark >= 2):  # a stray
        return True
    if gap > 60 and n_dark >= 3:
        return True
    if rises and gap > 40:
        return brighter or peak > 0.5 * earlier_peak  # else a bump on the tail
    # Brighter after the gap: one peak lies in the gap only if the source was rising into it.
    brief = nights[last].mjd - nights[start].mjd < 8
    was_rising = brief or _growth(nights[start : last + 1]) > 1.1
    was_rising &= nights[brightest(nights[start : last + 1]) + start].mjd > nights[last].mjd - 30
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

    n_quiet, first, resume = 0, n, n
    for i in range(n - 1, -1, -1):
        night = nights[i]
        if night.rejected:
            continue
        lower_peak = min(earlier[i], so_far[night.band])
        if ceiling(night) < VALLEY * lower_peak:
            if n_quiet == 0:
                resume = i if is_bright(night) else first
            n_quiet += 1
            if n_quiet == 2 and _n_above(nights[resume:], 0.4 * lower_peak) >= 3:
                return _foot(nights, resume)
            # One wild point on a tail is for the fit to reject; after silence it is an outburst.
            if n_quiet >= 3 and first == resume and lower_peak > VALLEY * earlier[i]:
                return resume
        elif is_bright(night) and night.flux > 2 * VALLEY * lower_peak > 0:
            n_quiet = 0
        if is_bright(night):
            so_far[night.band] = max(so_far[night.band], night.flux - 2 * night.flux_err)
            first = i
    return 0


@step
def _foot(nights: np.ndarray, first: int) -> int:
    """Follow the rise back from detection `first` while detections keep getting fainter."""
    for i in range(first - 1, -1, -1):
        if nights[i].rejected:
            continue
        near = nights[first].mjd - nights[i].mjd < 10
        if not (near and is_bright(nights[i]) and nights[i].flux < nights[first].flux):
            break
        first = i
    return first


@step
def _n_above(nights: np.ndarray, level: float) -> int:
    """How many detections lie above `level`, up to three."""
    n = 0
    for night in nights:
        n += is_bright(night) and night.flux > level
        if n == 3:
            break
    return n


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
    if onset < 0 or _n_above(nights[onset:], 0.4 * nights[peak].flux) < 2:
        return 0
    earliest = nights[onset].mjd - max(20.0, nights[peak].mjd - nights[onset].mjd)
    first = 0
    while nights[first].mjd < earliest or not is_bright(nights[first]):
        first += 1
    return first
