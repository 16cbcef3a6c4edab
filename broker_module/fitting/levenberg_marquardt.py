"""Levenberg-Marquardt within bounds, from starts that follow the curve's own durations."""

from __future__ import annotations

from typing import Callable

import numpy as np

from broker_module.cleaning.nights import is_bright
from broker_module.compiled import step
from broker_module.compiled.vectors import WIDTH, load, store
from broker_module.fitting.recipe import Recipe
from broker_module.fitting.workspace import Problem, Solver, State
from broker_module.model.flux import AMPLITUDE, T0, Layout

# What the terms' typical values amount to
TYPICAL_RISE_DAYS = 10.0
TYPICAL_FALL_DAYS = 25.0


@step
def eliminate(matrix: np.ndarray, size: int, columns: int) -> None:
    """Gauss-Jordan on a positive definite matrix: the columns after `size` become the solutions."""
    for pivot in range(size):
        inverse = 1 / matrix[pivot, pivot]
        for j in range(size):
            ratio = matrix[j, pivot] * inverse if j != pivot else 0.0
            for k in range(0, columns, WIDTH):
                store(matrix, (j, k), load(matrix, (j, k)) - ratio * load(matrix, (pivot, k)))
        for k in range(0, columns, WIDTH):
            store(matrix, (pivot, k), load(matrix, (pivot, k)) * inverse)


@step
def durations(nights: np.ndarray, anchor: int) -> tuple[float, float]:
    """How many e-folds slower than typical the curve seems to rise, and to fall."""
    peak = nights[anchor]
    rise = fall = 0.0
    for night in nights:
        if is_bright(night):
            days = night.mjd - peak.mjd
            level = min(night.flux / peak.flux, 0.6)
            rise = max(rise, -days * level / 0.4)
            fall = max(fall, days * level / 0.4)
    # A short stretch may be only the part seen so far, so it counts for less.
    rise = rise / TYPICAL_RISE_DAYS
    fall = fall / TYPICAL_FALL_DAYS
    return np.log(max(rise, 0.6 + 0.4 * rise)), np.log(max(fall, 0.7 + 0.3 * fall))


@step
def set_start(
    layout: Layout, recipe: Recipe, start: int, rise: float, fall: float, x: np.ndarray
) -> None:
    rise = recipe.stretch[start] * rise
    fall = recipe.stretch[start] * fall
    for j in range(len(x)):
        x[j] = 0.0
    for j in range(layout.size):
        x[j] = (
            recipe.starts[start, j] + recipe.follows_rise[j] * rise + recipe.follows_fall[j] * fall
        )
    x[T0] *= np.exp(rise)
    for j in range(T0, layout.size):
        x[j] = min(max(x[j], recipe.low[j]), recipe.high[j])


@step
def descend(solver: Solver, measure: Callable[[Solver, State], None]) -> None:
    """Walk downhill from the `current` state's x, and leave there the place, cost and amplitude.

    `measure` sets a state's cost and normal equations, as `objective.measure` does.
    """
    recipe = solver.recipe
    problem = solver.problem
    states = solver.states
    size = problem.size
    system = states.system.normal
    here = states.trial
    there = states.current
    here.cost = np.inf
    damping = -1.0
    predicted = 0.0
    for _ in range(recipe.max_iterations):
        measure(solver, there)
        gained = here.cost - there.cost
        if damping < 0:  # the first place measured
            here, there = there, here
            damping = 0.3 * here.cost + 1e-3
        elif gained > 0:
            here, there = there, here
            damping *= 0.2 if gained > 0.6 * predicted else 1.0 if gained > 0.2 * predicted else 2.0
        else:
            damping = max(5 * damping, 10 * recipe.tolerance)
        if not here.cost < np.inf:
            break

        tolerance = recipe.tolerance + recipe.relative_tolerance * here.cost
        while True:
            predicted = _propose(recipe, problem, here, damping, system, there.x)
            # Heavy damping alone can make a step look not worth taking.
            if predicted > tolerance or not gained > 0 or damping < 10 * tolerance:
                break
            damping *= 0.05
        if not predicted > tolerance:
            break

    result = states.current
    result.cost = here.cost
    result.amplitude = here.amplitude
    for j in range(size):
        result.x[j] = here.x[j]


@step
def _propose(
    recipe: Recipe, problem: Problem, here: State, damping: float, system: np.ndarray, x: np.ndarray
) -> float:
    """Put the damped step's end in `x`, and return the fall in cost that it promises."""
    size = problem.size
    for j in range(size):
        for k in range(0, size + 1, WIDTH):
            store(system, (j, k), load(here.normal, (j, k)))
        slope = here.normal[j, size]
        low, high = _bounds(recipe, problem, j)
        held = here.x[j] <= low if slope > 0 else here.x[j] >= high
        system[j, j] += 1e30 if held else damping * recipe.stiffness[j]
    eliminate(system, size, size + 1)
    predicted = 0.0
    for j in range(size):
        change = -system[j, size]
        predicted += change * (damping * recipe.stiffness[j] * change - here.normal[j, size])
        low, high = _bounds(recipe, problem, j)
        x[j] = min(max(here.x[j] + change, low), high)
    return predicted


@step(forceinline=True)
def _bounds(recipe: Recipe, problem: Problem, j: int) -> tuple[float, float]:
    if j != AMPLITUDE:
        return recipe.low[j], recipe.high[j]
    if problem.anchored:
        return -np.inf, np.inf
    return problem.low_amplitude, problem.high_amplitude
