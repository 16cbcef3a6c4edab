"""The status, and the flags that follow from the history, before any fit."""

from __future__ import annotations

from typing import Any

import numpy as np

from broker_module.cleaning.nights import NIGHT_DAYS, brightest, ceiling, in_other_bands, is_bright
from broker_module.cleaning.steady import is_flat
from broker_module.cleaning.surroundings import BRIGHT_STAR_MAG
from broker_module.compiled import step
from broker_module.photometry import BANDS, FORCED
from broker_module.schema.record import (
    FEW_DETECTIONS,
    LIKELY_BOGUS,
    MIXED_SIGN,
    MULTIPLE_EPISODES,
    NOT_TRANSIENT,
    OK,
    ONE_BAND,
    PREVIOUSLY_ACTIVE,
    STELLAR,
    TOO_FEW_POINTS,
)

FEWEST_DETECTIONS = 3  # for a fit
ENOUGH_DETECTIONS = 7  # as many as the model has parameters
MANY_NIGHTS = 10  # among more positive nights than this, one negative may be a bad image
TAIL = 0.2  # of the peak: fainter detections after the episode are its tail, and no new activity
FLASH_DAYS = 20.0  # a briefer episode has no tail
DEEP_OFFSET = 0.2  # of the peak

# No flare takes longer to rise, nor, if it was never seen off, stays above half its peak.
LONGEST_RISE_DAYS, LONGEST_FLARE_DAYS, HALF = 270.0, 365.0, 0.5

MISSING = 1 / 3  # no continuum is fainter than this in the bands on both sides of one
_SYSTEMS = ["", *(name.split("_")[0] for name in BANDS), ""]  # BANDS lists each from blue to red
_HAS_BOTH_SIDES = np.array([bluer == redder for bluer, redder in zip(_SYSTEMS, _SYSTEMS[2:])])


@step
def judge_history(nights: np.ndarray, first: int, stop: int, scratch: Any, record: Any) -> None:
    """Set the status and the history's flags. The episode to fit is `nights[first:stop]`."""
    n_negative = n_positive = n_earlier = n_later = n_exposures = 0
    last, peak, several_bands = first, 0.0, False
    for i in range(len(nights)):
        night = nights[i]
        n_negative += night.detected & (night.flux < 0)
        if night.detected and night.flux > 0:
            n_positive, n_earlier = n_positive + 1, n_earlier + (i < first)
            if first <= i < stop and not night.rejected:
                last, n_exposures = i, n_exposures + night.count
                several_bands |= night.band != nights[first].band
                peak = max(peak, night.flux)
            if i >= stop:
                has_tail = nights[last].mjd - nights[first].mjd > FLASH_DAYS
                n_later += night.flux > TAIL * peak or not has_tail

    if n_positive > 0 and n_negative >= (2 if n_positive > MANY_NIGHTS else 1):
        record.flags |= MIXED_SIGN
    # Unless it was seen to rise, a source that fades far below zero may as well be a variable.
    never_off = np.isnan(record.last_limit_mjd)
    if never_off and first >= 0 and nights[first].offset < -DEEP_OFFSET * peak:
        record.flags |= MIXED_SIGN
    record.flags |= MULTIPLE_EPISODES * (n_earlier + n_later > 0)
    record.flags |= PREVIOUSLY_ACTIVE * (n_earlier + n_later >= 2)
    if first >= 0 and _is_too_slow(nights[first : last + 1], never_off):
        record.flags |= PREVIOUSLY_ACTIVE
    record.flags |= FEW_DETECTIONS * (n_exposures < ENOUGH_DETECTIONS)
    record.flags |= ONE_BAND * (first >= 0 and not several_bands)

    if record.flags & ONE_BAND and _is_missing_either_side(nights[first : last + 1]):
        record.flags |= LIKELY_BOGUS

    if n_negative > n_positive:
        record.status = NOT_TRANSIENT
    elif n_earlier != 1 and is_flat(nights, scratch):  # one stray detection makes no long history
        record.status = NOT_TRANSIENT
        # With no catalogue's help: a star that has moved off its place in the template.
        record.flags |= STELLAR * (record.mag < BRIGHT_STAR_MAG)
    elif n_exposures < FEWEST_DETECTIONS or nights[last].mjd - nights[first].mjd < NIGHT_DAYS:
        record.status = TOO_FEW_POINTS
    elif n_earlier + n_later and is_flat(nights[first:stop], scratch):
        record.status = NOT_TRANSIENT
    else:
        record.status = OK


@step
def _is_too_slow(episode: np.ndarray, never_off: bool) -> bool:
    """Whether the episode is an active nucleus's wandering, and no flare."""
    if episode[-1].mjd - episode[0].mjd < LONGEST_RISE_DAYS:
        return False
    top = episode[brightest(episode)]
    n_early = n_late = 0
    for night in episode:
        if is_bright(night):
            n_early += night.mjd < top.mjd - LONGEST_RISE_DAYS
            is_late = night.mjd > episode[0].mjd + LONGEST_FLARE_DAYS
            n_late += is_late and night.flux > HALF * top.flux
    return n_early >= 2 or (never_off and n_late >= 2)


@step
def _is_missing_either_side(episode: np.ndarray) -> bool:
    """Whether the next bluer and redder bands both lack the source: a flaw in one template."""
    if len(episode) == 0 or episode[0].band >= len(BANDS) or not _HAS_BOTH_SIDES[episode[0].band]:
        return False
    n_bluer = n_redder = 0
    for i, night in enumerate(episode):
        side = np.int64(night.band) - episode[0].band
        if abs(side) == 1 and night.kind == FORCED:
            is_missing = ceiling(night) < MISSING * in_other_bands(episode, i)
            n_bluer += is_missing and side < 0
            n_redder += is_missing and side > 0
    return n_bluer > 0 and n_redder > 0
