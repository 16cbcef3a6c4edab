"""The nights that are fitted: those around the episode's detections, with a long tail thinned."""

from __future__ import annotations

import numpy as np

from broker_module.cleaning.episode_choice import first_faded
from broker_module.cleaning.nights import brightest, is_bright
from broker_module.cleaning.scratch import Scratch
from broker_module.compiled import step
from broker_module.schema.record import FitRecord

# Non-detections this far from the episode's detections no longer say anything about it.
BEFORE_DAYS = 60.0
AFTER_DAYS = 150.0

TAIL_DAYS = 100.0  # the tail begins this long after the peak, or once the source has faded
TAIL_SPACING = 0.25  # between the tail's nights in a band, as a fraction of the time since the peak


@step
def keep_episode(
    nights: np.ndarray, first: int, stop: int, keep_quiet: bool, record: FitRecord
) -> int:
    """Move the nights to fit to the front, count those set aside, and return how many to fit."""
    start_mjd = -np.inf
    end_mjd = np.inf
    opening = 0  # the night after the last detection of any earlier episode
    if first >= 0:
        for i in range(len(nights)):
            if is_bright(nights[i]):
                nights[i].rejected = not first <= i < stop
                if i < first:
                    opening = i + 1
                if i < stop:
                    end_mjd = nights[i].mjd + AFTER_DAYS
        start_mjd = nights[first].mjd - BEFORE_DAYS
    n = 0
    for i in range(len(nights)):
        if nights[i].rejected:
            record.n_rejected += nights[i].count
        elif keep_quiet or (opening <= i < stop and start_mjd < nights[i].mjd < end_mjd):
            nights[n] = nights[i]
            n += 1
    return n


@step
def thin_tail(nights: np.ndarray, scratch: Scratch) -> int:
    """Drop most nights of a long tail, but never a band's latest. Return how many nights are left.

    The model fades exponentially and cannot follow a plateau, whose hundreds of nights would
    otherwise outweigh the few at the peak.
    """
    peak = brightest(nights) if nights[-1].mjd - nights[0].mjd > TAIL_DAYS else -1
    if peak < 0:
        return len(nights)
    peak_mjd = nights[peak].mjd
    n = peak + first_faded(nights[peak:])
    while n < len(nights) and nights[n].mjd < peak_mjd + TAIL_DAYS:
        n += 1
    tail = nights[n:]
    next_mjd = scratch.band_levels  # going backwards, a band's next night is kept before this date
    kept = scratch.places
    n_kept = 0
    for night in tail:
        next_mjd[night.band] = np.inf
    for i in range(len(tail) - 1, -1, -1):
        if tail[i].mjd < next_mjd[tail[i].band]:
            next_mjd[tail[i].band] = tail[i].mjd - TAIL_SPACING * (tail[i].mjd - peak_mjd)
            kept[n_kept] = i
            n_kept += 1
    for k in range(n_kept):
        tail[k] = tail[kept[n_kept - 1 - k]]
    return n + n_kept
