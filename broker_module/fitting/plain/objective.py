"""What a plain fit adds to `measure`: upper limits, the best amplitude, and walls at the bounds.

The cost is -2 ln(likelihood), which for measured points is the chi-square.
"""

from __future__ import annotations

import math

import numpy as np

from broker_module.compiled import step
from broker_module.fitting.objective import measure
from broker_module.fitting.workspace import (
    FLUX,
    MODEL,
    UPPER_LIMIT,
    UPPER_LIMIT_WEIGHT,
    WEIGHT,
    Solver,
    State,
)
from broker_module.model.flux import AMPLITUDE

_ROOT_TWO_PI = math.sqrt(2 * math.pi)
_FAR_ABOVE_LIMIT = 20.0  # errors. From here on the normal tail's asymptote is used
_LEAST_RESCALING = 0.01  # of the amplitude in one go, for a place that wants none at all
_LEAST_BEND = 1e-9  # below this share of its own, the baselines can stand in for the amplitude
_GREATEST_COST = 1e150
_DIFFERENCE = 1e-4  # of a coordinate's error if all the others were known


@step
def assess(solver: Solver, state: State) -> None:
    """Set the state's cost and normal equations, having moved it to its best linear parameters."""
    _measure_with_limits(solver, state)
    if not solver.problem.n_upper_limits:  # with them, the cost is no parabola in the amplitude
        _refit_linear(solver, state)
    if solver.recipe.wall > 0:
        _add_walls(solver, state)
    # Rounding can leave a cost below zero. On that, or on overflow, the descent might never end.
    state.cost = max(state.cost, 0.0) if abs(state.cost) < _GREATEST_COST else np.inf


@step
def set_curvature(solver: Solver, state: State, curvature: np.ndarray) -> None:
    """Half the cost's second derivatives by the parameters, each positive one in its own units.

    With walls they are exact, as Minuit's are. Without, they are those of Gauss and Newton.
    """
    size = solver.problem.size
    nudged = solver.states.trial
    _measure_with_limits(solver, state)
    for j in range(size):
        for k in range(size):
            curvature[j, k] = state.normal[j, k]
    if not solver.recipe.wall > 0:
        return
    for j in range(size):
        nudge = _DIFFERENCE / math.sqrt(state.normal[j, j] + solver.recipe.stiffness[j])
        for k in range(size):
            nudged.x[k] = state.x[k]
        nudged.x[j] += nudge
        _measure_with_limits(solver, nudged)
        for k in range(size):
            curvature[j, k] = (nudged.normal[k, size] - state.normal[k, size]) / nudge
        if solver.layout.logarithmic[j]:
            curvature[j, j] -= state.normal[j, size]
        below, above = _room(solver, state.x[j], j)
        if below + above > 0:
            curvature[j, j] += solver.recipe.wall * (below + above) * (below**-3 + above**-3)


@step
def _measure_with_limits(solver: Solver, state: State) -> None:
    """An upper limit costs -2 ln P(the source measures below it).

    Once the model there is known, a point is put in its place that pulls and curves alike.
    """
    data = solver.data
    measure(solver, state)
    if not solver.problem.n_upper_limits:
        return
    correction = 0.0
    for i in range(solver.problem.n):
        weight = data[UPPER_LIMIT_WEIGHT, i]
        if weight > 0:
            margin = (data[UPPER_LIMIT, i] - data[MODEL, i]) * weight
            log_probability, pull = _normal_tail(margin)
            data[WEIGHT, i] = weight * math.sqrt(pull * (margin + pull))
            data[FLUX, i] = data[MODEL, i] - 1 / (weight * (margin + pull))
            correction -= 2 * log_probability + pull / (margin + pull)
    measure(solver, state)
    state.cost += correction


@step
def _normal_tail(z: float) -> tuple[float, float]:
    """ln P(a standard normal is below z), and its derivative."""
    if z < -_FAR_ABOVE_LIMIT:
        slope = -z - 1 / z
        return -z * z / 2 - math.log(slope * _ROOT_TWO_PI), slope
    probability = math.erfc(-z / math.sqrt(2)) / 2
    return math.log(probability), math.exp(-z * z / 2) / (_ROOT_TWO_PI * probability)


@step
def _refit_linear(solver: Solver, state: State) -> None:
    """The model is linear in its amplitude and baselines, so the best need no new evaluation.

    This straightens the valleys along which they make up for the other parameters.
    """
    recipe = solver.recipe
    normal = state.normal
    size = solver.problem.size
    shape = solver.layout.size
    bend = normal[AMPLITUDE, AMPLITUDE]
    slope = normal[AMPLITUDE, size]
    for j in range(shape, size):  # no two baselines share a point, so each drops out alone
        if _is_free(solver, state, j):
            share = normal[j, AMPLITUDE] / normal[j, j]
            bend -= share * normal[j, AMPLITUDE]
            slope -= share * normal[j, size]
    if not bend > _LEAST_BEND * normal[AMPLITUDE, AMPLITUDE]:
        return

    factor = 1 - slope / bend
    most = math.exp(recipe.high[AMPLITUDE]) / state.amplitude
    if recipe.wall > 0:
        factor = most - _gap_to_wall(most - factor, recipe.wall * most / (2 * bend))
    factor = min(max(factor, _LEAST_RESCALING), most)
    _shift(state, size, AMPLITUDE, factor - 1)
    state.amplitude *= factor
    state.x[AMPLITUDE] = math.log(state.amplitude) if factor < most else recipe.high[AMPLITUDE]
    for j in range(shape, size):
        if _is_free(solver, state, j):
            moved = state.x[j] - normal[j, size] / normal[j, j]
            moved = min(max(moved, recipe.low[j]), recipe.high[j])
            _shift(state, size, j, moved - state.x[j])
            state.x[j] = moved

    # The model's derivatives have grown with its amplitude, but for those by the baselines.
    for j in range(size):
        for k in range(shape):
            normal[j, k] *= factor
    for j in range(shape):
        for k in range(size + 1):
            normal[j, k] *= factor


@step(forceinline=True)
def _is_free(solver: Solver, state: State, j: int) -> bool:
    """Whether neither a bound nor a wall has a say in this baseline."""
    recipe = solver.recipe
    return recipe.wall == 0 and recipe.low[j] < state.x[j] < recipe.high[j]


@step(forceinline=True)
def _shift(state: State, size: int, j: int, change: float) -> None:
    """Update the cost and its gradient for a change in something that the model is linear in."""
    normal = state.normal
    state.cost += change * (2 * normal[j, size] + change * normal[j, j])
    for k in range(size):
        normal[k, size] += change * normal[k, j]


@step
def _gap_to_wall(wanted: float, push: float) -> float:
    """The positive root of gap^2 (gap - wanted) = push, by Newton's method from above."""
    gap = max(wanted, 0.0) + push ** (1 / 3)
    if wanted < 0:
        gap = min(gap, math.sqrt(-push / wanted))
    for _ in range(5):
        gap -= (gap * gap * (gap - wanted) - push) / (gap * (3 * gap - 2 * wanted))
    return gap


@step
def _add_walls(solver: Solver, state: State) -> None:
    """Each bound costs `wall` times the parameter's whole range over its distance from the bound.

    light-curve's Minuit fits have these walls. They settle what the data leave free.
    """
    size = solver.problem.size
    normal = state.normal
    for j in range(size):
        below, above = _room(solver, state.x[j], j)
        if below + above == 0:
            continue
        if not min(below, above) > 0:
            state.cost = np.inf
            return
        strength = solver.recipe.wall * (below + above) / 2
        slope = normal[j, size]
        state.cost += 2 * strength * (1 / below + 1 / above)
        normal[j, size] += strength * (1 / above**2 - 1 / below**2)
        normal[j, j] += _bend(strength, below, slope) + _bend(strength, above, -slope)


@step(forceinline=True)
def _bend(strength: float, gap: float, pull: float) -> float:
    """The curvature with which one step ends where a wall balances the data's pull towards it."""
    pull = max(pull, 0.0)
    return max((pull * gap + math.sqrt(pull * strength)) / gap**2, strength / gap**3)


@step
def _room(solver: Solver, x: float, j: int) -> tuple[float, float]:
    """The distances down and up to a parameter's bounds; as fractions of it if it is positive."""
    low = solver.recipe.low[j] - x
    high = solver.recipe.high[j] - x
    if solver.layout.logarithmic[j]:
        return -math.expm1(low), math.expm1(high)
    return -low, high
