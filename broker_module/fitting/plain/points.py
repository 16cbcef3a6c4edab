"""A caller's points, checked and laid out for the solver, and the scales that set its bounds."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from broker_module.cleaning.medians import median
from broker_module.compiled import step
from broker_module.fitting.workspace import (
    BAND,
    DAYS,
    FLUX,
    GAIN,
    IN_BASELINE,
    LOWEST,
    SHARE,
    UPPER_LIMIT,
    UPPER_LIMIT_WEIGHT,
    WEIGHT,
    Solver,
)
from broker_module.model.flux import padded

TIME, VALUE, ERROR, IS_LIMIT = range(4)  # rows of the points. The last is there only if needed
BASELINE_REACH = 10.0  # a baseline may lie this many times its band's range below the band


class Scales(NamedTuple):
    """A curve's own units. The solver counts time from `brightest`, and flux in `flux`."""

    flux: float  # from the least to the greatest, above the bands' medians if there are baselines
    brightest: float  # the time of the greatest
    first: float  # the other times count from that
    last: float
    centre: float  # of the brighter half of the points
    width: float  # their spread in time


@step
def are_usable(points: np.ndarray, must_ascend: bool) -> bool:
    """Whether there are points, all of them numbers, and in order if they must be."""
    usable = points.shape[1] > 0
    for i in range(points.shape[1]):
        usable &= math.isfinite(points[TIME, i] + points[VALUE, i]) & (abs(points[ERROR, i]) > 0)
        if must_ascend and i > 0:
            usable &= points[TIME, i] > points[TIME, i - 1]
    return usable


@step
def pose(solver: Solver, points: np.ndarray, bands: np.ndarray) -> Scales:
    """Fill the solver's data, and the bounds of any baselines."""
    data = solver.data
    problem = solver.problem
    recipe = solver.recipe
    n = len(bands)
    above_baseline = data[FLUX]
    for i in range(n):
        above_baseline[i] = points[VALUE, i]
    for j in range(solver.layout.size, problem.size):
        _subtract_median(solver, j, bands, above_baseline)
    scales = _scales(points, above_baseline, solver.scratch)
    for j in range(solver.layout.size, problem.size):
        recipe.low[j] /= scales.flux
        recipe.high[j] /= scales.flux
        recipe.mean[j] /= scales.flux

    problem.n = padded(n)
    problem.n_upper_limits = 0
    for column in range(problem.n):
        i = min(column, n - 1)  # the padding repeats the last point, with no weight
        weight = scales.flux / abs(points[ERROR, i]) if column < n else 0.0
        is_limit = len(points) > IS_LIMIT and points[IS_LIMIT, i] != 0
        data[DAYS, column] = points[TIME, i] - scales.brightest
        data[BAND, column] = bands[i]
        data[FLUX, column] = data[UPPER_LIMIT, column] = points[VALUE, i] / scales.flux
        data[WEIGHT, column] = weight
        data[UPPER_LIMIT_WEIGHT, column] = weight if is_limit else 0.0
        data[LOWEST, column] = -np.inf
        data[GAIN, column] = data[SHARE, column] = 1.0
        problem.n_upper_limits += is_limit
        for band in range(problem.size - solver.layout.size):
            data[IN_BASELINE + band, column] = bands[i] == band
    return scales


@step
def _subtract_median(solver: Solver, j: int, bands: np.ndarray, flux: np.ndarray) -> None:
    """For the band whose baseline is coordinate `j`. That starts at the median, its `mean`."""
    recipe = solver.recipe
    band = j - solver.layout.size
    count = 0
    least = np.inf
    most = -np.inf
    for i in range(len(bands)):
        if bands[i] == band:
            solver.scratch[count] = flux[i]
            least = min(least, flux[i])
            most = max(most, flux[i])
            count += 1
    if count == 0:
        recipe.low[j] = recipe.high[j] = recipe.mean[j] = 0.0
        return
    recipe.low[j] = least - BASELINE_REACH * (most - least)
    recipe.high[j] = most
    recipe.mean[j] = median(solver.scratch, count)
    for i in range(len(bands)):
        if bands[i] == band:
            flux[i] -= recipe.mean[j]


@step
def _scales(points: np.ndarray, flux: np.ndarray, scratch: np.ndarray) -> Scales:
    n = points.shape[1]
    top = 0
    least = first = np.inf
    last = -np.inf
    for i in range(n):
        scratch[i] = flux[i]
        top = i if flux[i] > flux[top] else top
        least = min(least, flux[i])
        first = min(first, points[TIME, i])
        last = max(last, points[TIME, i])
    brightest = points[TIME, top]
    middle = median(scratch, n)

    moment = total = 0.0
    for i in range(n):
        weight = flux[i] / abs(points[ERROR, i]) if flux[i] > middle else 0.0
        moment += weight * (points[TIME, i] - brightest)
        total += weight
    centre = moment / total
    moment = total = 0.0
    for i in range(n):
        weight = (flux[i] - least) / abs(points[ERROR, i]) if flux[i] > middle else 0.0
        moment += weight * (points[TIME, i] - brightest - centre) ** 2
        total += weight
    width = math.sqrt(moment / total)
    return Scales(flux[top] - least, brightest, first - brightest, last - brightest, centre, width)
