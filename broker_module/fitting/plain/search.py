"""The search for a plain fit: a rough descent from each start, then a fine one from the best."""

from __future__ import annotations

import math
from typing import Annotated, NamedTuple

import numpy as np

from broker_module.compiled import kernel, step
from broker_module.fitting.best_fit import copy_state
from broker_module.fitting.levenberg_marquardt import descend
from broker_module.fitting.plain.objective import assess, set_curvature
from broker_module.fitting.plain.points import Scales, are_usable, pose
from broker_module.fitting.recipe import MAX_STARTS, Recipe
from broker_module.fitting.workspace import Solver, SolverArrays, solver_of
from broker_module.model.flux import AMPLITUDE, MAX_SHAPE, T0
from broker_module.schema.dtypes import dtype_of

CENTRE, BRIGHTEST, FIRST = range(3)  # times of a curve from which a start may count
VALUES, LOW, HIGH, UNITS, CURVATURE = range(5)  # rows of a solution; the last starts a block

LEAST_WIDTH = 1e-6  # of the curve's span
START_MARGIN = 0.05  # how far inside its bounds a start lies, in large steps
BASELINE_STEP = 0.15  # a large one, of the curve's range of flux
BASELINE_START = -0.4  # from its band's median, in the same unit
FINE_STIFFNESS = 0.01  # the last descent begins near the minimum, and needs little damping


class Care(NamedTuple):
    """How far a descent goes: the recipe's settings of these names."""

    tolerance: float
    relative_tolerance: float
    max_iterations: int


ROUGH = Care(tolerance=0.02, relative_tolerance=1e-3, max_iterations=35)
FINE = Care(tolerance=5e-5, relative_tolerance=2e-6, max_iterations=200)


class Plan:
    """How to fit one pair of terms to any curve. Durations are in the curve's own units."""

    low: Annotated[np.ndarray, "f8", MAX_SHAPE]
    high: Annotated[np.ndarray, "f8", MAX_SHAPE]
    large_step: Annotated[np.ndarray, "f8", MAX_SHAPE]
    is_duration: Annotated[np.ndarray, "u1", MAX_SHAPE]
    starts: Annotated[np.ndarray, "f8", (MAX_STARTS, MAX_SHAPE)]  # t0 counts from the origin
    origins: Annotated[np.ndarray, "u1", MAX_STARTS]  # CENTRE, BRIGHTEST or FIRST
    n_starts: int
    n_baselines: int
    ratio: int  # the coordinate that is reported as (ratio - 1) / (ratio + 1), or -1
    mirrors: bool  # the starts run backwards in time if the brightest point is in the first half
    wall: float
    loyalty: float  # the first start's cost counts for this much less, as a fraction


PLAN = dtype_of(Plan)


@kernel(allocates=False)
def solve(
    arrays: SolverArrays,
    plans: np.ndarray,
    points: np.ndarray,
    bands: np.ndarray,
    must_ascend: bool,
    solution: np.ndarray,
) -> bool:
    """Say whether there is a fit, and fill the solution's VALUES: the parameters, then the misfit.

    The misfit is half the cost for each degree of freedom. If the solution has further rows, they
    get each parameter's bounds and the cost's curvature, for which each is in its UNITS.
    """
    solver = solver_of(arrays)
    plan = plans[0]
    if not are_usable(points, must_ascend):
        return False
    _prepare(solver, plan)
    scales = pose(solver, points, bands)
    if not (0 < scales.flux < np.inf and scales.last > scales.first and scales.width >= 0):
        return False
    _set_bounds(solver, plan, scales)
    _search(solver, plan, scales)
    if not solver.states.best.cost < np.inf:
        return False
    _report(solver, plan, scales, len(bands), solution)
    return True


@step
def _prepare(solver: Solver, plan: Plan) -> None:
    solver.problem.size = solver.layout.size + plan.n_baselines
    solver.problem.n_evaluations = 0
    solver.recipe.wall = plan.wall


@step
def _width(scales: Scales) -> float:
    return max(scales.width, LEAST_WIDTH * (scales.last - scales.first))


@step
def _set_bounds(solver: Solver, plan: Plan, scales: Scales) -> None:
    recipe = solver.recipe
    span = scales.last - scales.first
    width = _width(scales)
    for j in range(solver.layout.size):
        low = plan.low[j]
        high = plan.high[j]
        large_step = plan.large_step[j]
        if plan.is_duration[j]:
            low *= width if low > 0 else span
            high *= span
        if solver.layout.logarithmic[j]:
            low = math.log(low)
            high = math.log(high)
        else:
            large_step *= width
        recipe.low[j] = low
        recipe.high[j] = high
        recipe.stiffness[j] = 1 / large_step**2
    recipe.low[T0] += scales.first
    recipe.high[T0] += scales.last
    solver.problem.low_amplitude = recipe.low[AMPLITUDE]
    solver.problem.high_amplitude = recipe.high[AMPLITUDE]
    for j in range(solver.layout.size, solver.problem.size):
        recipe.stiffness[j] = BASELINE_STEP**-2


@step
def _search(solver: Solver, plan: Plan, scales: Scales) -> None:
    """Leave the lowest place found in the `best` state."""
    recipe = solver.recipe
    size = solver.problem.size
    current = solver.states.current
    best = solver.states.best
    best.cost = np.inf
    _take_care(recipe, ROUGH)
    to_beat = np.inf
    for start in range(plan.n_starts):
        _set_start(solver, plan, scales, start)
        descend(solver, assess)
        if current.cost < to_beat:
            copy_state(current, best, size)
            to_beat = best.cost * (1 - plan.loyalty if start == 0 else 1.0)
    if best.cost < np.inf:
        _take_care(recipe, FINE)
        for j in range(size):
            recipe.stiffness[j] *= FINE_STIFFNESS
        copy_state(best, current, size)
        descend(solver, assess)
        copy_state(current, best, size)


@step(forceinline=True)
def _take_care(recipe: Recipe, care: Care) -> None:
    recipe.tolerance = care.tolerance
    recipe.relative_tolerance = care.relative_tolerance
    recipe.max_iterations = care.max_iterations


@step
def _set_start(solver: Solver, plan: Plan, scales: Scales, start: int) -> None:
    recipe = solver.recipe
    x = solver.states.current.x
    width = _width(scales)
    direction = -1.0 if plan.mirrors and scales.last > -scales.first else 1.0
    for j in range(solver.layout.size):
        value = plan.starts[start, j] * (width if plan.is_duration[j] else 1.0)
        x[j] = math.log(value) if solver.layout.logarithmic[j] else direction * value
    if plan.origins[start] == CENTRE:
        x[T0] += min(max(scales.centre, scales.first), scales.last)
    elif plan.origins[start] == FIRST:
        x[T0] += scales.first if direction > 0 else scales.last
    for j in range(solver.layout.size, solver.problem.size):
        x[j] = recipe.mean[j] + BASELINE_START
    for j in range(solver.problem.size):
        margin = START_MARGIN * min(recipe.stiffness[j] ** -0.5, recipe.high[j] - recipe.low[j])
        x[j] = min(max(x[j], recipe.low[j] + margin), recipe.high[j] - margin)


@step
def _report(solver: Solver, plan: Plan, scales: Scales, n: int, solution: np.ndarray) -> None:
    best = solver.states.best
    size = solver.problem.size
    solution[VALUES, size] = max(best.cost, 0.0) / (2 * (n - size)) if n > size else np.nan
    for j in range(size):
        place = reported_place(j)
        solution[VALUES, place], unit = _reported(solver, plan, scales, j, best.x[j])
        if len(solution) > UNITS:
            solution[LOW, place] = _reported(solver, plan, scales, j, solver.recipe.low[j])[0]
            solution[HIGH, place] = _reported(solver, plan, scales, j, solver.recipe.high[j])[0]
            solution[UNITS, place] = unit
    if len(solution) > UNITS:
        set_curvature(solver, best, solution[CURVATURE:])


@step
def reported_place(j: int) -> int:
    """Where results give coordinate `j`: they have t0 before the amplitude."""
    return j if j > T0 else T0 - j


@step
def _reported(solver: Solver, plan: Plan, scales: Scales, j: int, x: float) -> tuple[float, float]:
    """A parameter in the caller's units, and its derivative by its coordinate."""
    if j >= solver.layout.size:
        return x * scales.flux, scales.flux
    if j == plan.ratio:
        contrast = math.tanh(x / 2)
        return contrast, (1 - contrast**2) / 2
    if solver.layout.logarithmic[j]:
        value = math.exp(x) * (scales.flux if j == AMPLITUDE else 1.0)
        return value, value
    return x + (scales.brightest if j == T0 else 0.0), 1.0
