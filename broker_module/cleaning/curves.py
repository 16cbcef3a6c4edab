"""The first stage of every fit: from exposures as measured to the nights of one episode."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from broker_module.cleaning.flags import flag_surroundings, judge_history
from broker_module.cleaning.medians import MEDIAN_MARGIN
from broker_module.cleaning.merging import NIGHT_SUMS, copy_exposures, merge_nights
from broker_module.cleaning.nights import MAX_BANDS, is_bright
from broker_module.cleaning.observed import read_off
from broker_module.cleaning.offsets import may_have_offsets, remove_offsets
from broker_module.cleaning.outbursts import choose_episode, confirmed_peak
from broker_module.cleaning.outliers import reject_false_limits, reject_spikes
from broker_module.cleaning.steady import TREND_SUMS
from broker_module.cleaning.stretches import STRETCH
from broker_module.cleaning.window import keep_episode, thin_tail
from broker_module.compiled import kernel, step
from broker_module.record import NOT_TRANSIENT, OK, SOLAR_SYSTEM

FEWEST_PLAIN_POINTS = 8  # plain least squares has seven parameters and no prior


class Scratch(NamedTuple):
    """Working memory. No step expects to find in it what another left there."""

    # An item for each band
    night_sums: np.ndarray
    trend_sums: np.ndarray
    band_places: np.ndarray
    band_levels: np.ndarray
    other_band_levels: np.ndarray
    # An item for each exposure of the longest curve
    stretches: np.ndarray
    places: np.ndarray
    values: np.ndarray


@kernel
def clean(
    points: np.ndarray,
    offsets: np.ndarray,
    context: np.ndarray,
    recipes: np.ndarray,
    nights: np.ndarray,
    records: np.ndarray,
) -> None:
    """Fill each curve's record, and leave what is to be fitted at its offset in `nights`."""
    longest = 0
    for c in range(len(records)):
        longest = max(longest, offsets[c + 1] - offsets[c])
    scratch = Scratch(
        np.empty(MAX_BANDS, NIGHT_SUMS),
        np.empty(MAX_BANDS, TREND_SUMS),
        np.empty(MAX_BANDS, np.int64),
        np.empty(MAX_BANDS, np.float64),
        np.empty(MAX_BANDS, np.float64),
        np.empty(longest, STRETCH),
        np.empty(longest + 1, np.int64),
        np.empty(longest + MEDIAN_MARGIN, np.float64),
    )
    for c in range(len(records)):
        own = slice(offsets[c], offsets[c + 1])
        _clean_curve(points[own], context[c], recipes[0], nights[own], records[c], scratch)


def clean_curves(*arguments: np.ndarray) -> None:
    """`clean`, for a caller that still brings scratch memory of its own."""
    clean(*arguments[:4], *arguments[-2:])


@step
def _clean_curve(
    points: np.ndarray, context: Any, recipe: Any, room: np.ndarray, record: Any, scratch: Scratch
) -> None:
    nights = room[: merge_nights(points, recipe.n_bands, room, scratch, record)]
    peak = confirmed_peak(nights, scratch) if may_have_offsets(nights) else -1
    is_lone_flare = peak >= 0 and remove_offsets(nights, peak, scratch)
    reject_false_limits(nights)
    reject_spikes(nights, scratch)
    if is_lone_flare:  # then a spike is a bad image, and no sign that the source varies
        for night in nights:
            night.detected &= not night.rejected

    first, stop = choose_episode(nights, scratch)
    read_off(points, recipe.n_bands, nights[:stop], first, record)
    judge_history(nights, first, stop, scratch, record)
    flag_surroundings(context, nights[max(first, 0) : stop], scratch, record)

    if recipe.clean:
        record.n_nights = keep_episode(nights, first, stop, recipe.baselines, record)
        if record.status == OK and not recipe.baselines:
            record.n_nights = thin_tail(nights[: record.n_nights], scratch)
    else:
        record.n_nights = copy_exposures(points, recipe.n_bands, room)
        record.n_rejected = len(points) - record.n_nights
        if record.status != NOT_TRANSIENT and _has_enough(room[: record.n_nights]):
            record.status = OK
    if context.solar_system:
        record.status = SOLAR_SYSTEM


@step
def _has_enough(exposures: np.ndarray) -> bool:
    """Plain least squares takes non-detections as data, so one detection among them will do."""
    for exposure in exposures:
        if is_bright(exposure):
            return len(exposures) >= FEWEST_PLAIN_POINTS
    return False
