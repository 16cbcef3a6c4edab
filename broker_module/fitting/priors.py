"""The Gaussian prior of a fit, in the solver's coordinates."""

from __future__ import annotations

import numpy as np

from broker_module.fitting.calibration import built_in, calibration_of
from broker_module.model.rainbow import DEFAULT_MODEL, Model

T0_SPREAD_DAYS = 20.0


def stated_prior(model: Model) -> tuple[np.ndarray, np.ndarray]:
    """Mean and covariance of t0 (from the brightest detection) and the terms' parameters."""
    mean = [-model.terms[0].lead, *(p.coordinate(p.typical) for p in model.parameters)]
    widths = [T0_SPREAD_DAYS, *(p.width for p in model.parameters)]
    return np.array(mean), np.diag(np.square(widths))


def prior(model: Model) -> tuple[np.ndarray, np.ndarray]:
    """The prior learned for the model or for its terms, else the one that the terms state."""
    learned = calibration_of(model) or (built_in() if model.terms == DEFAULT_MODEL.terms else None)
    return (learned.prior_mean, learned.prior_covariance) if learned else stated_prior(model)
