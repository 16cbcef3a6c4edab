"""The one objective that every engine minimises, with its Gauss-Newton normal equations."""

from __future__ import annotations

import numpy as np

from broker_module.cleaning.nights import is_bright
from broker_module.cleaning.reasons import ULTRAVIOLET
from broker_module.compiled import VECTOR_MATH, step
from broker_module.compiled.products import dots
from broker_module.compiled.vectors import (
    WIDTH,
    exp,
    filled,
    if_above,
    load,
    product,
    sqrt,
    store,
    total,
)
from broker_module.fitting.recipe import Recipe
from broker_module.fitting.workspace import (
    BAND,
    DAYS,
    FLUX,
    GAIN,
    IN_BASELINE,
    LOWEST,
    MODEL,
    SHARE,
    WEIGHT,
    Solver,
    State,
)
from broker_module.model.flux import (
    AMPLITUDE,
    MAX_BASELINES,
    T0,
    evaluate,
    padded,
    set_parameters,
)
from broker_module.model.terms import CHUNK
from broker_module.photometry import LIMIT

# A limit L is the one-sided residual max(0, model - 0.6 L) / 0.3 L, which follows -2 ln P(the
# source measures below L) to within 0.5 up to a model of 1.2 L.
LIMIT_LEVEL = 0.6
LIMIT_ERROR = 0.3
PEAK_EXCESS = 1.3  # the brightest night is trusted up to this many times the next brightest


@step
def pose(solver: Solver, nights: np.ndarray) -> None:
    """Fill the data and the problem from the nights, given its `anchor`, `ebv` and `flux_norm`."""
    layout = solver.layout
    recipe = solver.recipe
    problem = solver.problem
    data = solver.data
    anchor = nights[problem.anchor]
    ebv = problem.ebv
    shift = np.log(problem.flux_norm / anchor.flux)
    problem.low_amplitude = recipe.low[AMPLITUDE] + shift
    problem.high_amplitude = recipe.high[AMPLITUDE] + shift
    problem.mjd = anchor.mjd
    problem.flux = anchor.flux
    problem.n = padded(len(nights) + 1)
    for i in range(0, problem.n, WIDTH):  # the columns that no night fills have no weight
        store(data, (DAYS, i), 0.0)
        store(data, (BAND, i), anchor.band)
        store(data, (FLUX, i), 0.0)
        store(data, (WEIGHT, i), np.inf)
        store(data, (LOWEST, i), -np.inf)
        store(data, (GAIN, i), 0.0)
        store(data, (SHARE, i), 1.0)
    unit = 1 / anchor.flux
    peak_floor = recipe.peak_floor * _sure_peak(nights, problem.anchor) * unit
    next_detection = 0.0
    for i in range(len(nights), 0, -1):
        night = nights[np.uint64(i - 1)]
        at = np.uint64(i)
        flux = night.flux * unit
        error = night.flux_err * unit
        next_detection = flux if is_bright(night) else next_detection
        floor = recipe.floor * flux
        if night.kind == LIMIT:
            error = LIMIT_ERROR * flux
            flux *= LIMIT_LEVEL
            floor = recipe.floor * next_detection
            data[LOWEST, at] = 0.0
        elif night.reason != ULTRAVIOLET:
            problem.is_measured[night.band] = True
        data[DAYS, at] = night.mjd - anchor.mjd
        data[BAND, at] = night.band
        data[FLUX, at] = flux
        if not night.rejected:
            data[WEIGHT, at] = error**2 + floor**2 + peak_floor**2
        if ebv > 0:
            data[GAIN, at] = -ebv * recipe.extinction[night.band]
    for i in range(0, problem.n, WIDTH):  # until now, these rows held a variance and a logarithm
        store(data, (WEIGHT, i), 1 / sqrt(load(data, (WEIGHT, i))))
        store(data, (GAIN, i), exp(load(data, (GAIN, i))))

    problem.n_bands = 0
    for band in range(recipe.n_bands):
        if problem.is_measured[band]:
            problem.bands[problem.n_bands] = band
            problem.is_measured[band] = False
            problem.n_bands += 1
    problem.size = layout.size + (min(problem.n_bands, MAX_BASELINES) if recipe.baselines else 0)
    for k in range(problem.size - layout.size):
        for i in range(problem.n):
            data[IN_BASELINE + k, i] = data[BAND, i] == problem.bands[k]


@step(forceinline=True)
def _sure_peak(nights: np.ndarray, anchor: int) -> float:
    """The peak's flux for the error floor, which one wild point must not raise."""
    second = 0.0
    for i, night in enumerate(nights):
        second = max(second, night.flux * (is_bright(night) & (i != anchor)))
    return min(nights[anchor].flux, PEAK_EXCESS * second) if second else nights[anchor].flux


@step(fastmath=VECTOR_MATH - {"reassoc"})
def measure(solver: Solver, state: State) -> None:
    """Set the state's cost and normal equations at `state.x`, and the data's MODEL row."""
    layout = solver.layout
    recipe = solver.recipe
    problem = solver.problem
    data = solver.data
    tables = solver.tables
    work = solver.work
    x = state.x
    normal = state.normal
    rows = work.flux
    pull = problem.pull
    shape = layout.size
    size = problem.size
    scale = np.exp(x[AMPLITUDE])
    problem.n_evaluations += 1
    set_parameters(layout, work, x)
    cost = _prior(recipe, size, x, normal)

    for start in range(0, problem.n, CHUNK):
        n = min(CHUNK, problem.n - start)
        for i in range(0, n, WIDTH):
            store(work.dt, i, load(data, (DAYS, start + i)) - x[T0])
            store(work.band, i, load(data, (BAND, start + i)))
        evaluate(layout, tables, work, n)
        if start == 0:
            per_anchor = 1 / rows[AMPLITUDE, 0] if problem.anchored else 0.0
            for j in range(shape):
                pull[j] = rows[j, 0] * per_anchor if j > 0 else 0.0
            scale *= per_anchor if problem.anchored else 1.0

        # Turn the model's derivatives into weighted rows of the Jacobian, then the residuals.
        squares = filled(0.0)
        losses = filled(1.0)
        for i in range(0, n, WIDTH):
            at = start + i
            unit = load(rows, (AMPLITUDE, i))
            gain = scale * load(data, (GAIN, at))
            model = gain * unit
            for j in range(shape, size):
                model += x[j] * load(data, (IN_BASELINE + j - shape, at))
            store(data, (MODEL, at), model)
            weight = load(data, (WEIGHT, at))
            lowest = load(data, (LOWEST, at))
            residual = (model - load(data, (FLUX, at))) * weight
            weight = if_above(lowest, residual, 0.0, weight)
            residual = if_above(lowest, residual, 0.0, residual)
            loss = 1 + recipe.softness * residual * residual
            squares += residual * residual
            losses = losses * loss
            trust = load(data, (SHARE, at)) / sqrt(loss)
            weight *= trust
            for j in range(shape):
                store(rows, (j, i), (load(rows, (j, i)) - unit * pull[j]) * (gain * weight))
            for j in range(shape, size):
                store(rows, (j, i), load(data, (IN_BASELINE + j - shape, at)) * weight)
            store(rows, (size, i), residual * trust)
        if recipe.softness > 0:  # the roots keep the product in range
            cost += 4 * np.log(product(sqrt(sqrt(losses)))) / recipe.softness
        else:
            cost += total(squares)

        for j in range(size):
            for k in range(0, size + 1, WIDTH):
                store(normal, (j, k), load(normal, (j, k)) + dots(rows, j, k, n))
    state.cost = cost if cost < np.inf else np.inf
    state.amplitude = scale


@step(forceinline=True)
def _prior(recipe: Recipe, size: int, x: np.ndarray, normal: np.ndarray) -> float:
    """Begin the normal equations with the Gaussian prior's, and return its cost."""
    for k in range(0, size + 1, WIDTH):
        slopes = filled(0.0)
        for j in range(size):
            precision = load(recipe.precision, (j, k))
            store(normal, (j, k), precision)
            slopes += precision * (x[j] - recipe.mean[j])
        store(normal, (size, k), slopes)
    cost = 0.0
    for j in range(size):
        normal[j, size] = normal[size, j]
        cost += normal[size, j] * (x[j] - recipe.mean[j])
    return cost
