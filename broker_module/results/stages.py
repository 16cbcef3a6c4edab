"""The fit, stage by stage: clean, solve, forecast. Every interface comes through here."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from broker_module.cleaning.curves import clean_curves
from broker_module.cleaning.nights import NIGHT
from broker_module.fitting.curves import solve_curves
from broker_module.fitting.recipe import make_recipe
from broker_module.fitting.solutions import BAND_FIT, COVARIANCE, Fits
from broker_module.forecast.batch import forecast
from broker_module.forecast.weights import prior
from broker_module.model.rainbow import DEFAULT_MODEL, Model
from broker_module.photometry import Curves, unknown_context
from broker_module.schema.record import BLANK


@lru_cache(maxsize=32)
def recipe_of(model: Model) -> np.ndarray:
    return make_recipe(model, *prior(model))


def solve(
    curves: Curves,
    context: np.ndarray | None = None,
    model: Model = DEFAULT_MODEL,
    recipe: np.ndarray | None = None,
) -> Fits:
    """Clean and fit, with no forecast. Training passes a `recipe` to try a prior of its own."""
    points, offsets = curves
    count = len(offsets) - 1
    size = len(model.parameter_names)
    context = unknown_context(count) if context is None else context
    recipe = recipe_of(model) if recipe is None else recipe
    records = BLANK.repeat(count)
    nights = np.empty(len(points), NIGHT)
    solutions = np.empty((count, COVARIANCE + size, size))
    solutions.fill(np.nan)
    band_fits = np.empty(min(len(points), count * len(model.bands)), BAND_FIT)

    clean_curves(points, offsets, context, recipe, nights, records)
    fits = Fits(model, records, solutions, band_fits, nights, offsets, context, points)
    solve_curves(fits, recipe)
    return fits


def fit_curves(
    curves: Curves, context: np.ndarray | None = None, model: Model = DEFAULT_MODEL
) -> Fits:
    """Fit each curve, on this thread. A curve's result never depends on the others."""
    fits = solve(curves, context, model)
    forecast(fits)
    return fits
