"""Learn the fit's Gaussian prior from complete light curves."""

from __future__ import annotations

import numpy as np

from broker_module.fitting.priors import stated_prior
from broker_module.fitting.recipe import make_recipe
from broker_module.fitting.solutions import COORDINATES, COVARIANCE
from broker_module.model.flux import FIRST_TERM
from broker_module.model.rainbow import Model
from broker_module.photometry import Curves
from broker_module.results.stages import solve
from broker_module.schema.record import OK, POOR_FIT

ROUNDS = 4
STATED_SHARE = 0.25  # of the covariance: room for the transients that no training set holds


def learn_prior(curves: Curves, weights: np.ndarray, model: Model) -> tuple[np.ndarray, np.ndarray]:
    """The mean and covariance of the population's parameters, by expectation-maximisation.

    Each round fits every curve under the prior so far. t0 keeps its stated prior: how far it lies
    from the brightest point tells of when the curve was cut off, not of the population.
    """
    mean, stated = stated_prior(model)
    covariance = stated.copy()
    for _ in range(ROUNDS):
        fits = solve(curves, None, model, make_recipe(model, mean, covariance))
        good = (fits.records["status"] == OK) & (fits.records["flags"] & POOR_FIT == 0)
        good &= np.isfinite(fits.solutions[:, COORDINATES:]).all(axis=(1, 2))
        if good.sum() < 5 * len(mean):
            break
        found = fits.solutions[good]
        share = weights[good] / weights[good].sum()
        values = found[:, COORDINATES, FIRST_TERM:]
        errors = np.tensordot(share, found[:, COVARIANCE + FIRST_TERM :, FIRST_TERM:], 1)
        mean[1:] = share @ values
        scatter = (values - mean[1:]).T * share @ (values - mean[1:]) + errors
        covariance[1:, 1:] = (1 - STATED_SHARE) * scatter + STATED_SHARE * stated[1:, 1:]
    return mean, covariance
