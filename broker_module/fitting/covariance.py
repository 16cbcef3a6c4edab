"""After the descent: the misfit, and the covariance of the coordinates."""

from __future__ import annotations

import numpy as np

from broker_module.cleaning.nights import floor, is_bright
from broker_module.cleaning.window import TAIL_DAYS
from broker_module.compiled import VECTOR_MATH, step
from broker_module.compiled.vectors import WIDTH, load, sqrt, store
from broker_module.fitting.levenberg_marquardt import eliminate
from broker_module.fitting.recipe import Recipe
from broker_module.fitting.workspace import FLUX, LOWEST, MODEL, SHARE, WEIGHT, Solver
from broker_module.photometry import LIMIT
from broker_module.schema.record import POOR_FIT, FitRecord

CAP = 25.0  # no night adds more than this to the reduced chi-squared's sum

# The floor hides whatever is much fainter than the peak. So a detection far above the model counts
# by their ratio, with this error in its logarithm; and a few that reach FAR_UNDER make a poor fit.
RATIO_ERROR = 0.6
FAR_UNDER = 10.0
FEWEST_FAR_UNDER = 3


@step(forceinline=True)
def residual(data: np.ndarray, column: int) -> float:
    return max(data[MODEL, column] - data[FLUX, column], data[LOWEST, column])


@step
def score(solver: Solver, nights: np.ndarray, record: FitRecord) -> None:
    """Set the chi-squares, and in the SHARE row how much of each weighted residual is real error.

    The floor decides how much a point counts, but it is not an error that the point has: that is
    its stated one, and as much more as the curve's misfit shows.
    """
    recipe = solver.recipe
    problem = solver.problem
    data = solver.data
    chi2 = misfit = hidden = expected = noise = 0.0
    n = n_far_under = 0
    for i in range(len(nights)):
        night = nights[i]
        weight = data[WEIGHT, i + 1]
        miss = residual(data, i + 1)
        error = night.flux_err / problem.flux
        if night.rejected or night.kind == LIMIT:
            chi2 += (miss * weight) ** 2
            continue
        chi2 += (miss / error) ** 2
        share = data[SHARE, i + 1] = (error * weight) ** 2
        if night.detected or data[MODEL, i + 1] > 2 * error or not recipe.clean:
            square = (miss * weight) ** 2
            misfit += min(square, CAP) if recipe.softness > 0 else square
            model = data[MODEL, i + 1] * problem.flux
            is_under = is_bright(night) and floor(night) > 2 * model
            if is_under and recipe.clean and night.mjd < problem.mjd + TAIL_DAYS:
                ratio = floor(night) / model if model > 0 else np.inf
                hidden += max(min((np.log(ratio) / RATIO_ERROR) ** 2, CAP) - square, 0.0)
                n_far_under += ratio > FAR_UNDER
            n += 1
            expected += share
            noise += 2 * share**2
    freedom = max(n - problem.size, n / 2) if recipe.clean else max(n - problem.size, 1)
    record.chi2 = chi2
    record.reduced_chi2 = (misfit + hidden) / max(freedom, 0.5)
    if n_far_under >= FEWEST_FAR_UNDER:
        record.flags |= POOR_FIT
    excess = (misfit - np.sqrt(noise)) / freedom - expected / n if recipe.clean and n else 0.0
    for i in range(0, problem.n, WIDTH):
        store(data, (SHARE, i), sqrt(load(data, (SHARE, i)) + max(excess, 0.0)))


@step(fastmath=VECTOR_MATH)
def sandwich(recipe: Recipe, size: int, curvature: np.ndarray, scatter: np.ndarray) -> None:
    """Leave the covariance, inv(curvature) scatter inv(curvature), in `scatter`."""
    for j in range(size):
        for k in range(size):
            curvature[j, size + k] = j == k
        # A direction that the data leave free gets a huge error and not a division by zero.
        ridge = 1e-12 * curvature[j, j] + 1e-8 * recipe.stiffness[j]
        curvature[j, j] = curvature[j, j] + ridge
        scatter[j, j] = scatter[j, j] + ridge
    eliminate(curvature, size, 2 * size)
    for j in range(size):
        for k in range(size):
            entry = 0.0
            for m in range(size):
                entry += curvature[j, size + m] * scatter[k, m]
            curvature[j, k] = entry
    for j in range(size):
        for k in range(j + 1):
            entry = 0.0
            for m in range(size):
                entry += curvature[j, m] * curvature[k, size + m]
            scatter[j, k] = scatter[k, j] = entry


@step
def error_along(gradient: np.ndarray, covariance: np.ndarray, size: int) -> float:
    """The error of a quantity with this gradient by the first `size` coordinates."""
    variance = 0.0
    for j in range(size):
        for k in range(size):
            variance += gradient[j] * covariance[j, k] * gradient[k]
    return np.sqrt(variance)
