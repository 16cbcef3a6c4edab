"""The one objective that every engine minimises, with its Gauss-Newton normal equations."""

from __future__ import annotations

from typing import Any

import numpy as np

from broker_module.cleaning.nights import is_bright
from broker_module.compiled import VECTOR_MATH, step
from broker_module.compiled.vectors import (
    WIDTH,
    filled,
    if_above,
    load,
    product,
    sqrt,
    store,
    total,
)
from broker_module.model.flux import (
    AMPLITUDE,
    MAX_BASELINES,
    MAX_PARAMETERS,
    MAX_SHAPE,
    T0,
    evaluate,
    padded,
    set_parameters,
)
from broker_module.model.terms import CHUNK
from broker_module.photometry import LIMIT

MAX_STARTS = 24

# How to fit one model. Coordinates are those of `model.flux`, t0 counted from the anchor.
RECIPE = np.dtype(
    [
        ("mean", "f8", MAX_SHAPE),  # of the Gaussian prior
        ("precision", "f8", (MAX_SHAPE, MAX_SHAPE)),
        ("baseline_precision", "f8"),
        ("low", "f8", MAX_PARAMETERS),
        ("high", "f8", MAX_PARAMETERS),
        ("stiffness", "f8", MAX_PARAMETERS),  # 1 / (a large step)^2
        ("starts", "f8", (MAX_STARTS, MAX_SHAPE)),
        ("stretch", "f8", MAX_STARTS),  # how far each start follows the curve's own durations
        ("follows_rise", "f8", MAX_SHAPE),
        ("follows_fall", "f8", MAX_SHAPE),
        ("harmonic", "u1", MAX_PARAMETERS + 1),
        ("excess", "u1", MAX_PARAMETERS + 1),
        ("extinction", "f8", 128),  # each band's optical depth per unit E(B-V)
        ("floor", "f8"),  # added to each error in quadrature, as a fraction of the flux
        ("peak_floor", "f8"),  # the same, as a fraction of the brightest flux
        ("softness", "f8"),  # the loss is ln(1 + softness r^2) / softness; 0 for least squares
        ("tolerance", "f8"),
        ("good_enough", "f8"),  # cost a point below which no further start is tried
        ("n_starts", "i8"),
        ("max_iterations", "i8"),
        ("n_bands", "i8"),
        ("clean", "?"),
        ("baselines", "?"),
    ],
    align=True,
)

# One curve's problem. Times count from the anchor, its brightest detection, and fluxes are in
# units of the anchor's.
PROBLEM = np.dtype(
    [
        ("mjd", "f8"),
        ("flux", "f8"),
        ("ebv", "f8"),
        ("flux_norm", "f8"),
        ("low_amplitude", "f8"),  # bounds on ln(amplitude)
        ("high_amplitude", "f8"),
        ("pull", "f8", MAX_PARAMETERS),
        ("bands", "i8", 128),
        ("n_bands", "i8"),
        ("anchor", "i8"),
        ("n", "i8"),  # columns of the data, padded
        ("size", "i8"),  # coordinates
        ("n_evaluations", "i8"),
        # While set, coordinate 0 is ln(model at the anchor) and not ln(amplitude). That is almost
        # independent of the others, which straightens the valley that the solver walks along.
        ("anchored", "i8"),
    ]
)

STATE = np.dtype(
    [
        ("x", "f8", MAX_PARAMETERS + 1),
        # J'J, with half the cost's gradient in column `size`; room for a unit matrix beside it
        ("normal", "f8", (MAX_PARAMETERS + 1, 2 * (MAX_PARAMETERS + 1))),
        ("cost", "f8"),
        ("amplitude", "f8"),
    ]
)

# Rows of the data. Column 0 repeats the anchor with no weight, and night i is column i + 1.
DAYS, BAND, FLUX, WEIGHT, LOWEST, GAIN, SHARE, MODEL, IN_BASELINE = range(9)
DATA_ROWS = IN_BASELINE + MAX_BASELINES

# A limit L is the one-sided residual max(0, model - 0.6 L) / 0.3 L, which follows -2 ln P(the
# source measures below L) to within 0.5 up to a model of 1.2 L.
LIMIT_LEVEL, LIMIT_ERROR = 0.6, 0.3


@step
def pose(layout: Any, recipe: Any, nights: np.ndarray, problem: Any, data: np.ndarray) -> None:
    """Fill the rest from the nights, given the problem's `anchor`, `ebv` and `flux_norm`."""
    anchor, ebv = nights[problem.anchor], problem.ebv
    shift = np.log(problem.flux_norm / anchor.flux)
    problem.low_amplitude = recipe.low[AMPLITUDE] + shift
    problem.high_amplitude = recipe.high[AMPLITUDE] + shift
    problem.mjd, problem.flux, problem.n = anchor.mjd, anchor.flux, padded(len(nights) + 1)
    problem.n_bands, unit, neighbour = 0, 1 / anchor.flux, 0.0
    for i in range(problem.n):
        data[DAYS, i], data[BAND, i], data[FLUX, i], data[WEIGHT, i] = 0.0, anchor.band, 0.0, 0.0
        data[LOWEST, i], data[GAIN, i], data[SHARE, i] = -np.inf, 1.0, 1.0
    for i in range(len(nights), 0, -1):
        night = nights[i - 1]
        flux, error = night.flux * unit, night.flux_err * unit
        neighbour = flux if is_bright(night) else neighbour
        floor = recipe.floor * flux
        if night.kind == LIMIT:
            flux, error, floor = LIMIT_LEVEL * flux, LIMIT_ERROR * flux, recipe.floor * neighbour
            data[LOWEST, i] = 0.0
        data[DAYS, i], data[BAND, i], data[FLUX, i] = night.mjd - anchor.mjd, night.band, flux
        if not night.rejected:
            data[WEIGHT, i] = 1 / np.sqrt(error**2 + floor**2 + recipe.peak_floor**2)
        if ebv > 0:
            data[GAIN, i] = np.exp(-ebv * recipe.extinction[night.band])
        k = 0
        while k < problem.n_bands and problem.bands[k] != night.band:
            k += 1
        if k == problem.n_bands and night.kind != LIMIT:
            problem.bands[k], problem.n_bands = night.band, k + 1
    for k in range(1, problem.n_bands):
        while k > 0 and problem.bands[k] < problem.bands[k - 1]:
            problem.bands[k], problem.bands[k - 1] = problem.bands[k - 1], problem.bands[k]
            k -= 1
    problem.size = layout.size + (min(problem.n_bands, MAX_BASELINES) if recipe.baselines else 0)
    for k in range(problem.size - layout.size):
        for i in range(problem.n):
            data[IN_BASELINE + k, i] = data[BAND, i] == problem.bands[k]


@step(fastmath=VECTOR_MATH - {"reassoc"})
def measure(
    layout: Any,
    recipe: Any,
    tables: np.ndarray,
    work: Any,
    problem: Any,
    data: np.ndarray,
    state: Any,
) -> None:
    """Set the state's cost and normal equations at `state.x`, and the data's MODEL row."""
    x, normal, rows, pull = state.x, state.normal, work.flux, problem.pull
    shape, size, scale, cost = layout.size, problem.size, np.exp(x[AMPLITUDE]), 0.0
    problem.n_evaluations += 1
    set_parameters(layout, work, x)
    for j in range(size + 1):
        for k in range(0, size + 1, WIDTH):
            store(normal, (j, k), 0.0)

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

        squares, losses = filled(0.0), filled(1.0)
        for i in range(0, n, WIDTH):
            at = start + i
            unit, gain = load(rows, (AMPLITUDE, i)), scale * load(data, (GAIN, at))
            model = gain * unit
            for j in range(shape, size):
                model += x[j] * load(data, (IN_BASELINE + j - shape, at))
            store(data, (MODEL, at), model)
            weight, lowest = load(data, (WEIGHT, at)), load(data, (LOWEST, at))
            residual = (model - load(data, (FLUX, at))) * weight
            weight = if_above(lowest, residual, 0.0, weight)
            residual = if_above(lowest, residual, 0.0, residual)
            loss = 1 + recipe.softness * residual * residual
            squares, losses = squares + residual * residual, losses * loss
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
            for k in range(j, size + 1):
                sums = filled(0.0)
                for i in range(0, n, WIDTH):
                    sums += load(rows, (j, i)) * load(rows, (k, i))
                normal[j, k] += total(sums)

    for j in range(size):
        slope = recipe.baseline_precision * x[j] if j >= shape else 0.0
        normal[j, j] += recipe.baseline_precision if j >= shape else recipe.precision[j, j]
        for k in range(shape if j < shape else 0):
            slope += recipe.precision[j, k] * (x[k] - recipe.mean[k])
        for k in range(j):
            normal[k, j] += recipe.precision[k, j] if j < shape else 0.0
            normal[j, k] = normal[k, j]
        normal[j, size] += slope
        cost += slope * (x[j] - recipe.mean[j] if j < shape else x[j])
    state.cost, state.amplitude = cost if cost < np.inf else np.inf, scale
