"""The Gaussian prior of a fit, in the solver's coordinates."""

from __future__ import annotations

import numpy as np

from broker_module.model.rainbow import Model

T0_SPREAD_DAYS = 20.0


def stated_prior(model: Model) -> tuple[np.ndarray, np.ndarray]:
    """Mean and covariance of t0 (from the brightest detection) and the terms' parameters."""
    mean = [-model.terms[0].lead, *(p.coordinate(p.typical) for p in model.parameters)]
    widths = [T0_SPREAD_DAYS, *(p.width for p in model.parameters)]
    return np.array(mean), np.diag(np.square(widths))
