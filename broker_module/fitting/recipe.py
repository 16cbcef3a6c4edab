"""The settings of the default fit and of the paper's, laid out for the kernels."""

from __future__ import annotations

from typing import Annotated

import numpy as np

from broker_module.fitting.priors import stated_prior
from broker_module.model.flux import AMPLITUDE, FIRST_TERM, MAX_PARAMETERS, MAX_SHAPE, T0
from broker_module.model.rainbow import MAX_BANDS, Model
from broker_module.schema.dtypes import dtype_of

MAX_STARTS = 24

# The model's maxima are first sought on a grid from 200 days before t0 to 1000 after. The built-in
# terms are smooth, but a user's may have several narrow bumps.
COARSE_GRID = 24
FINE_GRID = 512


class Recipe:
    """How to fit one model. Coordinates are those of `model.flux`, t0 counted from the anchor."""

    mean: Annotated[np.ndarray, "f8", MAX_PARAMETERS]  # of the Gaussian prior
    # Rows of whole vectors
    precision: Annotated[np.ndarray, "f8", (MAX_PARAMETERS, MAX_PARAMETERS + 1)]
    low: Annotated[np.ndarray, "f8", MAX_PARAMETERS]
    high: Annotated[np.ndarray, "f8", MAX_PARAMETERS]
    stiffness: Annotated[np.ndarray, "f8", MAX_PARAMETERS]  # 1 / (a large step)^2
    starts: Annotated[np.ndarray, "f8", (MAX_STARTS, MAX_SHAPE)]
    # How far each start follows the curve's own durations
    stretch: Annotated[np.ndarray, "f8", MAX_STARTS]
    follows_rise: Annotated[np.ndarray, "f8", MAX_SHAPE]  # 1 for the durations that do so
    follows_fall: Annotated[np.ndarray, "f8", MAX_SHAPE]
    extinction: Annotated[np.ndarray, "f8", MAX_BANDS]  # each band's optical depth per unit E(B-V)
    wavelength: Annotated[np.ndarray, "f8", MAX_BANDS]  # effective, Angstrom
    grid: Annotated[np.ndarray, "f8", FINE_GRID]  # days from t0
    n_grid: int
    floor: float  # added to each error in quadrature, as a fraction of the flux
    peak_floor: float  # the same, as a fraction of the brightest flux
    softness: float  # the loss is ln(1 + softness r^2) / softness; 0 for least squares
    tolerance: float  # a step that promises a smaller fall in cost ends the descent
    relative_tolerance: float  # is added to that, as a fraction of the cost
    wall: float  # the strength of the walls at the bounds: see `plain.objective`
    good_enough: float  # the cost for each point below which no further start is tried
    n_starts: int
    max_iterations: int
    n_bands: int
    clean: bool
    baselines: bool


RECIPE = dtype_of(Recipe)

DEFAULT = {
    "floor": 0.04,
    "peak_floor": 0.045,
    "softness": 1 / 8,
    "tolerance": 0.04,
    "good_enough": 1.5,
    "n_starts": 2,
    "max_iterations": 40,
    "clean": True,
}
PAPER = {"tolerance": 1e-4, "n_starts": MAX_STARTS, "max_iterations": 400}
PAPER_AMPLITUDE = (0.1, 1000.0)
T0_REACH_DAYS = 1000.0
BASELINE_SPREAD = 0.3  # of the brightest flux: the width of its prior, about zero


def make_recipe(model: Model, mean: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """The recipe for a prior on t0 and the terms' parameters."""
    recipes = np.zeros(1, RECIPE)
    recipe = recipes[0]
    parameters = model.parameters
    paper = model.preset == "paper"
    size = FIRST_TERM + len(parameters)
    free = slice(T0, size)
    for name, value in (PAPER if paper else DEFAULT).items():
        recipe[name] = value
    recipe["baselines"] = model.baselines
    recipe["n_bands"] = len(model.bands)
    recipe["extinction"][: len(model.bands)] = model.extinction
    recipe["wavelength"][: len(model.bands)] = [
        b.effective_wavelength for b in model.bands.values()
    ]
    n_grid = FINE_GRID if any(term.form == "scalar" for term in model.terms) else COARSE_GRID
    recipe["n_grid"] = n_grid
    recipe["grid"][:n_grid] = 4 * np.sinh(np.linspace(-4.6, 6.2, n_grid))
    recipe["mean"][free] = mean
    if not paper:
        recipe["precision"][free, free] = np.linalg.inv(covariance)
        np.fill_diagonal(recipe["precision"][size:, size:], BASELINE_SPREAD**-2)

    recipe["low"] = -np.inf
    recipe["high"] = np.inf
    if paper:
        recipe["low"][AMPLITUDE], recipe["high"][AMPLITUDE] = np.log(PAPER_AMPLITUDE)
    recipe["low"][T0] = -T0_REACH_DAYS
    recipe["high"][T0] = T0_REACH_DAYS
    for j, parameter in enumerate(parameters, FIRST_TERM):
        recipe["low"][j], recipe["high"][j] = parameter.limits
        if parameter.follows and parameter.factor:
            recipe[f"follows_{parameter.follows}"][j] = 1

    widths = np.sqrt(stated_prior(model)[1].diagonal())
    widths[0] /= 3
    recipe["stiffness"] = 1.0
    recipe["stiffness"][free] = widths**-2

    # The first start is the typical curve stretched to this one, the second is typical but for
    # its t0, and the rest are spread over the prior by an additive recurrence.
    spread = np.outer(np.arange(MAX_STARTS), np.sqrt(np.arange(size - T0) + 2.2)) % 1 - 0.5
    spread[:2] = 0
    recipe["starts"][:, free] = mean + 4 * widths * spread
    if model.terms[0].lead < 10:
        recipe["starts"][1, T0] += widths[0]
    recipe["stretch"] = 1 - np.arange(MAX_STARTS) % 2
    return recipes
