"""The search for a curve's best fit: over the starts, and without the points that are wrong."""

from __future__ import annotations

import numpy as np

from broker_module.cleaning.medians import MAD_TO_SIGMA, median
from broker_module.cleaning.nights import (
    COMPANY_DAYS,
    YOUNG_DAYS,
    Night,
    age_at,
    brightest,
    ceiling,
    has_detection,
    in_other_bands,
    neighbour,
    set_aside,
)
from broker_module.cleaning.outliers import DENIED, is_real_peak, opens_fast_fade
from broker_module.cleaning.reasons import OFF_MODEL, ULTRAVIOLET, USED
from broker_module.cleaning.ultraviolet import AGREES
from broker_module.compiled import step
from broker_module.fitting.covariance import residual
from broker_module.fitting.levenberg_marquardt import descend, durations, set_start
from broker_module.fitting.objective import measure, pose
from broker_module.fitting.workspace import FLUX, MODEL, WEIGHT, Solver, State
from broker_module.model.flux import AMPLITUDE
from broker_module.photometry import LIMIT

FEWEST_TO_JUDGE = 6  # with fewer detections nobody can tell which one is wrong
OUTLIER_SIGMA = 4.0  # in units of the error with its floor, widened by the curve's own misfit
OUTLIER_FRACTION = 0.3  # of the brighter of model and point: less is the model's fault
# A point is also wrong at fewer sigma, if it is off by a factor of two and other nights deny it.
DENIED_SIGMA = 2.5
DENIED_FRACTION = 0.5
FEWEST_DENIALS = 2
SAME_WAY = 0.3  # a night that misses the model by this fraction of another's miss confirms it
MOST_ROUNDS = 3  # of setting points aside and fitting again
WILD_COST = 14.0  # a point that alone adds this much to the cost is wild


@step
def minimise(solver: Solver, nights: np.ndarray) -> None:
    """Leave the minimum, measured, in the `best` state, and mark outliers as rejected.

    A recipe with no starts takes that state's x as it stands: another engine has found it.
    """
    recipe = solver.recipe
    problem = solver.problem
    best = solver.states.best
    held = solver.states.held
    afresh = True
    may_admit = recipe.clean and recipe.n_starts > 0
    trials_left = rounds_left = MOST_ROUNDS if may_admit else 0
    suspect = -1
    while True:
        anchor = brightest(nights)
        if anchor < 0:
            best.cost = np.inf
            return
        afresh |= anchor != problem.anchor
        problem.anchor = anchor
        pose(solver, nights)
        if recipe.n_starts:
            _search(solver, nights, afresh)
        problem.anchored = afresh = False

        # The fit bends to a wild point where nothing else holds it, so try without the suspect.
        if suspect >= 0 and not best.cost < held.cost - WILD_COST - 0.3 * best.cost:
            set_aside(nights[suspect], USED)
            suspect = -1
            trials_left = 0
            problem.anchor = brightest(nights)
            copy_state(held, best, problem.size)
            continue
        suspect = -1
        if trials_left and best.cost > WILD_COST + 0.5 * len(nights):
            suspect = _most_out_of_line(nights)
            trials_left -= 1
            if suspect >= 0:
                copy_state(best, held, problem.size)
                set_aside(nights[suspect], OFF_MODEL)
                afresh = True
                continue

        measure(solver, best)
        if may_admit and _admit_ultraviolet(solver.data, nights):
            may_admit = False
            afresh = True
            continue
        may_admit = False
        if not (rounds_left and best.cost < np.inf and _reject_outliers(solver, nights)):
            return
        rounds_left -= 1
        trials_left = 0


@step(forceinline=True)
def copy_state(source: State, target: State, size: int) -> None:
    target.cost = source.cost
    for j in range(size):
        target.x[j] = source.x[j]


@step
def _search(solver: Solver, nights: np.ndarray, afresh: bool) -> None:
    """Descend from the recipe's starts if `afresh`, or else from the `best` state."""
    layout = solver.layout
    recipe = solver.recipe
    problem = solver.problem
    current = solver.states.current
    best = solver.states.best
    rise, fall = durations(nights, problem.anchor)
    copy_state(best, current, problem.size)
    best.cost = np.inf
    for start in range(recipe.n_starts if afresh else 1):
        if afresh:
            set_start(layout, recipe, start, rise, fall, current.x)
        problem.anchored = afresh
        while True:  # bounds on the amplitude hold only in plain coordinates
            descend(solver, measure)
            reached = np.log(current.amplitude)
            current.x[AMPLITUDE] = min(max(reached, problem.low_amplitude), problem.high_amplitude)
            if not problem.anchored or current.x[AMPLITUDE] == reached:
                break
            problem.anchored = False
        if current.cost < best.cost:
            copy_state(current, best, problem.size)
        if best.cost < recipe.good_enough * len(nights):
            break


@step
def _most_out_of_line(nights: np.ndarray) -> int:
    """The detection that stands furthest above or below its neighbours, or -1 if none does."""
    suspect = -1
    most = 1.5
    n = 0
    for i in range(len(nights)):
        night = nights[i]
        n += _is_telling(night)
        if night.rejected or night.kind == LIMIT:
            continue
        above = 0.0
        below = np.inf
        sides = 0
        for direction in (-1, 1):
            k = neighbour(nights, i, direction)
            if k >= 0 and nights[k].kind != LIMIT:
                above = max(above, nights[k].flux + nights[k].flux_err)
                below = min(below, nights[k].flux - nights[k].flux_err)
                sides += 1
        if sides and 0.8 * below > most * (
            max(night.flux, 0.0) + night.flux_err
        ):  # else it is no dip
            company = in_other_bands(nights, i, COMPANY_DAYS)
            if company > 0:
                below = min(below, 0.7 * company)
                sides += 1
        high = (night.flux - night.flux_err) / above if above > 0 else 0.0
        low = 0.8 * below / (max(night.flux, 0.0) + night.flux_err) if sides > 1 else 0.0
        if max(high, low) > most and not (
            night.repeated or (high > low and is_real_peak(nights, i))
        ):
            suspect = i
            most = max(high, low)
    return suspect if n >= FEWEST_TO_JUDGE else -1


@step
def _reject_outliers(solver: Solver, nights: np.ndarray) -> bool:
    """Set aside the nights that lie far off an otherwise good fit; say whether there were any."""
    data = solver.data
    misses = solver.scratch
    n = 0
    worst = 0.0
    for i in range(len(nights)):
        size = abs(residual(data, i + 1)) * data[WEIGHT, i + 1]
        worst = max(worst, size)
        if _is_telling(nights[i]):
            misses[n] = size
            n += 1
    if worst < DENIED_SIGMA or n < FEWEST_TO_JUDGE:
        return False
    bar = OUTLIER_SIGMA * max(1.0, MAD_TO_SIGMA * median(misses, n))
    found = False
    for i in range(len(nights)):
        miss = abs(residual(data, i + 1))
        level = max(data[MODEL, i + 1], data[FLUX, i + 1])
        sigmas = miss * data[WEIGHT, i + 1]
        far = sigmas > bar and miss > OUTLIER_FRACTION * level
        if not far and sigmas > DENIED_SIGMA and miss > DENIED_FRACTION * level:
            far = nights[i].kind != LIMIT and _votes(nights, data, i)[1] >= FEWEST_DENIALS
        if far and _is_wrong(nights, data, i):
            set_aside(nights[i], OFF_MODEL)
            found = True
    return found


@step(forceinline=True)
def _is_telling(night: Night) -> bool:
    """Whether the night shows the source, even if too faintly for a detection."""
    return (night.kind != LIMIT) & (night.flux > 2 * night.flux_err) & (not night.rejected)


@step
def _is_wrong(nights: np.ndarray, data: np.ndarray, i: int) -> bool:
    """Whether a night far from the model is at fault. If another confirms it, the model is."""
    night = nights[i]
    if night.kind == LIMIT:  # false ones come in runs, but a young source may really have gone
        return has_detection(nights[i:]) or age_at(nights, i) > 2 * YOUNG_DAYS
    miss = residual(data, i + 1)
    if night.repeated or (miss < 0 and opens_fast_fade(nights, i)):
        return False
    n_for, n_against = _votes(nights, data, i)
    if n_for >= max(n_against, 1):
        return False
    if n_against and -miss > data[MODEL, i + 1]:  # no colour doubles one band alone
        return True
    for direction in (-1, 1):
        k = neighbour(nights, i, direction)
        if k >= 0 and residual(data, k + 1) / miss > SAME_WAY:
            return False
    return True


@step
def _votes(nights: np.ndarray, data: np.ndarray, i: int) -> tuple[int, int]:
    """How many nights in its company miss the model as night `i` does, and how many do not.

    A night that shows nothing speaks only against a far brighter one.
    """
    miss = residual(data, i + 1)
    n_for = n_against = 0
    for direction in (-1, 1):
        k = i + direction
        while 0 <= k < len(nights) and abs(nights[k].mjd - nights[i].mjd) < COMPANY_DAYS:
            other = nights[k]
            if _is_telling(other):
                agrees = SAME_WAY < residual(data, k + 1) / miss < 1 / SAME_WAY
                n_for += agrees
                n_against += not agrees
            elif miss < 0 and other.kind != LIMIT and not other.rejected:
                n_against += ceiling(other) < DENIED * nights[i].flux
            k += direction
    return n_for, n_against


@step
def _admit_ultraviolet(data: np.ndarray, nights: np.ndarray) -> bool:
    """Take in the ultraviolet nights that were held back, if they agree with the others' model."""
    measured = expected = 0.0
    for i, night in enumerate(nights):
        if night.reason == ULTRAVIOLET:
            expected += data[MODEL, i + 1]
            measured += data[MODEL, i + 1] - residual(data, i + 1)
    if not measured > AGREES * expected:
        return False
    for night in nights:
        if night.reason == ULTRAVIOLET:
            set_aside(night, USED)
    return True
