"""The first stage of every fit: from exposures as measured to the nights of one episode."""

from __future__ import annotations

import numpy as np

from broker_module.cleaning.episode_choice import choose_episode
from broker_module.cleaning.exposures import copy_exposures
from broker_module.cleaning.flags import judge_history
from broker_module.cleaning.memory import Memory
from broker_module.cleaning.merging import merge_nights
from broker_module.cleaning.nights import NIGHT, is_bright
from broker_module.cleaning.observed import read_off
from broker_module.cleaning.offsets import remove_offsets
from broker_module.cleaning.outliers import reject_false_limits, reject_spikes
from broker_module.cleaning.rates import rise_rate
from broker_module.cleaning.reasons import ULTRAVIOLET, USED
from broker_module.cleaning.reference_light import restore_reference_light
from broker_module.cleaning.scratch import Scratch
from broker_module.cleaning.surroundings import flag_surroundings
from broker_module.cleaning.ultraviolet import hold_back_ultraviolet
from broker_module.cleaning.window import gather, keep_episode, thin_tail
from broker_module.compiled import kernel, step
from broker_module.photometry import Curves
from broker_module.schema.record import BLANK, NOT_TRANSIENT, OK, SOLAR_SYSTEM

FEWEST_PLAIN_POINTS = 8  # plain least squares has seven parameters and no prior

_MEMORY = Memory()


def clean_curves(
    points: np.ndarray,
    offsets: np.ndarray,
    context: np.ndarray,
    recipes: np.ndarray,
    nights: np.ndarray,
    records: np.ndarray,
) -> None:
    """Fill each curve's record, and leave what is to be fitted at its offset in `nights`."""
    longest = len(points) if len(records) < 2 else int(np.diff(offsets).max())
    _clean(Curves(points, offsets), context, recipes, nights, records, _MEMORY.scratch(longest))


def reasons_of(
    points: np.ndarray, context: np.ndarray, recipes: np.ndarray, fitted: np.ndarray
) -> np.ndarray:
    """For each point of one curve, the position in REASONS of why it was set aside.

    A batch keeps only the nights that it `fitted`, so the curve is cleaned again for its trail.
    """
    scratch = _MEMORY.scratch(len(points))
    scratch.reasons[: len(points)] = USED
    curves = Curves(points, np.array([0, len(points)]))
    _clean(curves, context, recipes, np.empty(len(points), NIGHT), BLANK.copy(), scratch)
    went_to_fit = np.isin(scratch.reasons[: len(points)], (USED, ULTRAVIOLET))
    kept = np.flatnonzero(went_to_fit)[: len(fitted)]
    scratch.reasons[kept] = fitted["reason"]
    owners = scratch.owners[: len(points)]
    return np.where(owners < 0, -owners, scratch.reasons[owners.clip(0)])


@kernel(allocates=False)
def _clean(
    curves: Curves,
    context: np.ndarray,
    recipes: np.ndarray,
    all_nights: np.ndarray,
    records: np.ndarray,
    scratch: Scratch,
) -> None:
    recipe = recipes[0]
    for c in range(len(records)):
        start = curves.offsets[c]
        end = curves.offsets[c + 1]
        points = curves.points[start:end]
        room = all_nights[start:end]
        record = records[c]

        n_nights = merge_nights(points, recipe.n_bands, room, scratch, record)
        nights = room[:n_nights]
        remove_offsets(nights, scratch)
        if not recipe.baselines:  # which the fit finds for itself
            restore_reference_light(nights, scratch)
        hold_back_ultraviolet(nights, recipe.wavelength)
        reject_false_limits(nights)
        reject_spikes(nights, scratch)

        first, stop = choose_episode(nights, scratch)
        read_off(points, recipe.n_bands, nights[:stop], first, record)
        if first >= 0:
            record.rise_rate = rise_rate(points, nights[:stop], first, scratch)
        judge_history(nights, first, stop, scratch, record)
        flag_surroundings(context[c], nights[max(first, 0) : stop], scratch, record)

        if recipe.clean:
            keep_episode(nights, first, stop, recipe.baselines, record)
            if record.status == OK and not recipe.baselines:
                thin_tail(nights, scratch)
            record.n_nights = gather(nights, scratch)
        else:
            record.n_nights = copy_exposures(points, recipe.n_bands, room, scratch)
            record.n_rejected = len(points) - record.n_nights
            if record.status != NOT_TRANSIENT and _has_enough(room[: record.n_nights]):
                record.status = OK
        if context[c].solar_system:
            record.status = SOLAR_SYSTEM


@step
def _has_enough(exposures: np.ndarray) -> bool:
    """Whether plain least squares has enough points. One detection among them will do."""
    for exposure in exposures:
        if is_bright(exposure):
            return len(exposures) >= FEWEST_PLAIN_POINTS
    return False
