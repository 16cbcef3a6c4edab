"""The nights that are fitted: those around the episode's detections, with a long tail thinned."""

from __future__ import annotations

from typing import Any

import numpy as np

from broker_module.cleaning.nights import brightest, is_bright
from broker_module.cleaning.outbursts import end_of_flare
from broker_module.cleaning.outliers import reject_abrupt_limits
from broker_module.compiled import step

# Non-detections this far from the episode's detections no longer say anything about it.
BEFORE_DAYS, AFTER_DAYS = 60.0, 150.0
TAIL_DAYS = 100.0  # the tail begins once the source has faded, and no sooner after its peak
TAIL_SPACING = 0.25  # between the tail's nights in a band, as a fraction of the time since the peak


@step
def keep_episode(nights: np.ndarray, first: int, stop: int, keep_quiet: bool, record: Any) -> int:
    """Move the nights to fit to the front, count those set aside, and return how many to fit."""
    start_mjd, end_mjd, opening = -np.inf, np.inf, 0
    if first >= 0:
        for i in range(len(nights)):
            if is_bright(nights[i]):
                nights[i].rejected = not first <= i < stop
                opening = i + 1 if i < first else opening
                end_mjd = nights[i].mjd + AFTER_DAYS if i < stop else end_mjd
        start_mjd = nights[first].mjd - BEFORE_DAYS
        reject_abrupt_limits(nights[opening:stop])
    n = 0
    for i in range(len(nights)):
        if nights[i].rejected:
            record.n_rejected += nights[i].count
        elif keep_quiet or (opening <= i < stop and start_mjd < nights[i].mjd < end_mjd):
            nights[n] = nights[i]
            n += 1
    return n


@step
def thin_tail(nights: np.ndarray, scratch: Any) -> int:
    """Drop most nights of a long tail, but never a band's latest. Return how many nights are left.

    The model fades exponentially and cannot follow a plateau, whose hundreds of nights would
    otherwise outweigh the few at the peak.
    """
    peak = brightest(nights) if nights[-1].mjd - nights[0].mjd > TAIL_DAYS else -1
    if peak < 0:
        return len(nights)
    peak_mjd, n = nights[peak].mjd, peak + end_of_flare(nights[peak:])
    while n < len(nights) and nights[n].mjd < peak_mjd + TAIL_DAYS:
        n += 1
    tail, next_mjd, kept, n_kept = nights[n:], scratch.band_levels, scratch.places, 0
    for night in tail:
        next_mjd[night.band] = np.inf
    for i in range(len(tail) - 1, -1, -1):
        if tail[i].mjd < next_mjd[tail[i].band]:
            next_mjd[tail[i].band] = tail[i].mjd - TAIL_SPACING * (tail[i].mjd - peak_mjd)
            kept[n_kept], n_kept = i, n_kept + 1
    for k in range(n_kept):
        tail[k] = tail[kept[n_kept - 1 - k]]
    return n + n_kept
