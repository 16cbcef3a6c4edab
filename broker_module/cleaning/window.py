"""The nights that are fitted: those around the episode's detections, with a long tail thinned."""

from __future__ import annotations

import numpy as np

from broker_module.cleaning.episode_choice import first_faded
from broker_module.cleaning.nights import brightest, is_bright, set_aside
from broker_module.cleaning.reasons import OTHER_EPISODE, OUT_OF_REACH, THINNED, ULTRAVIOLET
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
) -> None:
    """Set aside the nights outside the episode, and count all the wrong points and detections."""
    start_mjd = -np.inf
    end_mjd = np.inf
    opening = 0  # the night after the last detection of any earlier episode
    if first >= 0:
        for i in range(len(nights)):
            if is_bright(nights[i]):
                if not first <= i < stop:
                    set_aside(nights[i], OTHER_EPISODE)
                if i < first:
                    opening = i + 1
                if i < stop:
                    end_mjd = nights[i].mjd + AFTER_DAYS
        start_mjd = nights[first].mjd - BEFORE_DAYS
    for i, night in enumerate(nights):
        if night.rejected and night.reason != ULTRAVIOLET:
            record.n_rejected += night.count
        elif not (keep_quiet or (opening <= i < stop and start_mjd < night.mjd < end_mjd)):
            set_aside(night, OUT_OF_REACH)


@step
def thin_tail(nights: np.ndarray, scratch: Scratch) -> None:
    """Set aside most nights of a long tail, but never a band's latest.

    The model fades exponentially and cannot follow a plateau, whose hundreds of nights would
    otherwise outweigh the few at the peak.
    """
    peak = brightest(nights) if nights[-1].mjd - nights[0].mjd > TAIL_DAYS else -1
    if peak < 0:
        return
    peak_mjd = nights[peak].mjd
    tail = nights[peak + first_faded(nights[peak:]) :]
    next_mjd = scratch.band_levels  # going backwards, a band's next night is kept before this date
    for night in tail:
        next_mjd[night.band] = np.inf
    for i in range(len(tail) - 1, -1, -1):
        night = tail[i]
        if night.rejected or night.mjd < peak_mjd + TAIL_DAYS:
            continue
        if night.mjd < next_mjd[night.band]:
            next_mjd[night.band] = night.mjd - TAIL_SPACING * (night.mjd - peak_mjd)
        else:
            set_aside(night, THINNED)


@step
def gather(nights: np.ndarray, scratch: Scratch) -> int:
    """Move the nights for the fit to the front, the doubtful ultraviolet too, and count them."""
    n = 0
    for i in range(len(nights)):
        scratch.reasons[i] = nights[i].reason
        if not nights[i].rejected or nights[i].reason == ULTRAVIOLET:
            nights[n] = nights[i]
            n += 1
    return n
