"""The first stage of every fit: from exposures as measured to the nights of the current episode."""

from __future__ import annotations

from typing import Any

import numpy as np

from broker_module.cleaning.episodes import current_episode
from broker_module.cleaning.flags import flag_surroundings, judge_history
from broker_module.cleaning.nights import copy_usable, is_bright, merge_nights
from broker_module.cleaning.observed import read_off
from broker_module.cleaning.offsets import doubt_undetected, repair_forced
from broker_module.cleaning.outliers import reject_abrupt_limits, reject_false_limits, reject_spikes
from broker_module.compiled import kernel, step
from broker_module.record import NOT_TRANSIENT, OK, SOLAR_SYSTEM

# Non-detections this far from the episode's detections no longer say anything about it.
BEFORE_DAYS, AFTER_DAYS = 60.0, 150.0


@kernel(_nrt=False)
def clean_curves(
    points: np.ndarray,
    offsets: np.ndarray,
    context: np.ndarray,
    recipes: np.ndarray,
    exposures: np.ndarray,
    spare: np.ndarray,
    all_nights: np.ndarray,
    records: np.ndarray,
) -> None:
    """Fill each curve's record, and leave what is to be fitted at its offset in `all_nights`.

    `exposures` must hold the longest curve, and `spare` twice that and 256 more.
    """
    recipe = recipes[0]
    for c in range(len(records)):
        record, room = records[c], all_nights[offsets[c] : offsets[c + 1]]
        curve = points[offsets[c] : offsets[c + 1]]
        n = copy_usable(curve, recipe.n_bands, exposures, record)
        usable = exposures[:n]
        record.latest_mjd = usable[-1].mjd if n else np.nan

        doubt_undetected(usable)
        nights = room[: merge_nights(usable, room, spare, record)]
        reject_false_limits(nights)
        reject_spikes(nights)
        repair_forced(nights, spare)
        first = current_episode(nights, spare)
        read_off(usable, nights, first, record)
        judge_history(nights, first, record)
        flag_surroundings(context[c], nights[max(first, 0) :], spare, record)

        if recipe.clean:
            record.n_nights = _keep_episode(nights, first, recipe.baselines, record)
        else:
            record.n_nights = copy_usable(curve, recipe.n_bands, room, record)
            if record.status != NOT_TRANSIENT and _has_enough(room[:n]):
                record.status = OK
        if context[c].solar_system:
            record.status = SOLAR_SYSTEM


@step
def _has_enough(exposures: np.ndarray) -> bool:
    """Plain least squares takes non-detections as data: one detection in eight points will do."""
    for exposure in exposures:
        if is_bright(exposure):
            return len(exposures) >= 8
    return False


@step
def _keep_episode(nights: np.ndarray, first: int, keep_quiet: bool, record: Any) -> int:
    """Move the nights to fit to the front, count those set aside, and return how many to fit."""
    start, end, opening = -np.inf, np.inf, 0
    if first >= 0:
        for i in range(len(nights)):
            if is_bright(nights[i]):
                end = nights[i].mjd + AFTER_DAYS
                if i < first:
                    nights[i].rejected, opening = True, i + 1
        start = nights[first].mjd - BEFORE_DAYS
        reject_abrupt_limits(nights[opening:])
    n = 0
    for i in range(len(nights)):
        if nights[i].rejected:
            record.n_rejected += nights[i].count
        elif keep_quiet or (i >= opening and start < nights[i].mjd < end):
            nights[n] = nights[i]
            n += 1
    return n
