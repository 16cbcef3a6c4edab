"""The settings of the default fit and of the paper's, laid out for the kernels."""

from __future__ import annotations

import numpy as np

from broker_module.fitting.objective import MAX_STARTS, RECIPE
from broker_module.fitting.priors import stated_prior
from broker_module.model.flux import AMPLITUDE, FIRST_TERM, T0
from broker_module.model.rainbow import Model

DEFAULT = {
    "floor": 0.04,
    "peak_floor": 0.045,
    "softness": 1 / 8,
    "baseline_precision": 1 / 0.3**2,
    "tolerance": 0.04,
    "good_enough": 1.5,
    "n_starts": 2,
    "max_iterations": 40,
    "clean": True,
}
PAPER = {"tolerance": 1e-4, "n_starts": MAX_STARTS, "max_iterations": 400}
PAPER_AMPLITUDE = (0.1, 1000.0)
T0_REACH_DAYS = 1000.0


def make_recipe(model: Model, mean: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """The recipe for a prior on t0 and the terms' parameters."""
    recipes = np.zeros(1, RECIPE)
    recipe, parameters, paper = recipes[0], model.parameters, model.preset == "paper"
    size = FIRST_TERM + len(parameters)
    free = slice(T0, size)
    for name, value in (PAPER if paper else DEFAULT).items():
        recipe[name] = value
    recipe["baselines"], recipe["n_bands"] = model.baselines, len(model.bands)
    recipe["extinction"][: len(model.bands)] = model.extinction
    recipe["mean"][free] = mean
    if not paper:
        recipe["precision"][free, free] = np.linalg.inv(covariance)

    recipe["low"], recipe["high"] = -np.inf, np.inf
    if paper:
        recipe["low"][AMPLITUDE], recipe["high"][AMPLITUDE] = np.log(PAPER_AMPLITUDE)
    recipe["low"][T0], recipe["high"][T0] = -T0_REACH_DAYS, T0_REACH_DAYS
    for j, parameter in enumerate(parameters, FIRST_TERM):
        recipe["low"][j], recipe["high"][j] = parameter.limits
        if parameter.follows and parameter.factor:
            recipe[f"follows_{parameter.follows}"][j] = 1
        if parameter.reported_as:
            recipe[parameter.reported_as][j] = 1

    widths = np.sqrt(stated_prior(model)[1].diagonal())
    widths[0] /= 3
    recipe["stiffness"] = 1.0
    recipe["stiffness"][free] = widths**-2

    # The first start is the typical curve stretched to this one, the second is typical but for
    # its t0, and the rest are spread over the prior by an additive recurrence.
    spread = np.outer(np.arange(MAX_STARTS), np.sqrt(np.arange(size - T0) + 2.2)) % 1 - 0.5
    spread[:2] = 0
    recipe["starts"][:, free] = mean + 4 * widths * spread
    recipe["starts"][1, T0] += widths[0] * (model.terms[0].lead < 10)
    recipe["stretch"] = 1 - np.arange(MAX_STARTS) % 2
    return recipes
