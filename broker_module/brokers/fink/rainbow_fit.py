"""`RainbowFit` as light-curve 0.10.4 has it, on whose numbers Fink's classifiers were trained."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from broker_module.desk import rainbow_fit
from broker_module.fitting.plain.fitter import Solution
from broker_module.model.plain_terms import CONSTANT, COOLING_BY_EXTREMES, DELAYED_BY_EXTREMES
from broker_module.model.terms import Term


class RainbowFit(rainbow_fit.RainbowFit):
    """As `broker_module.RainbowFit`, with `Tmin` and `Tmax` in place of `T` and `T_amplitude`.

    Fink's classifiers also read the errors and the misfit, so both are defined as Minuit's are.
    """

    _TEMPERATURES: ClassVar[dict[str, Term]] = {
        "constant": CONSTANT,
        "sigmoid": COOLING_BY_EXTREMES,
        "delayed_sigmoid": DELAYED_BY_EXTREMES,
    }
    _AS_MINUIT = True

    def _errors(self, solution: Solution) -> np.ndarray:
        """Minuit holds a bounded parameter as an angle, whose sine runs from bound to bound.

        It reports the mean of the moves that the angle's error makes each way. An error of over a
        radian moves it upwards by the whole range.
        """
        values, covariance, low, high = solution
        reach = (high - low) / 2
        with np.errstate(invalid="ignore"):  # the baseline of a band with no points has no range
            angle = np.arcsin((values[:-1] - low) / reach - 1)
            spread = np.sqrt(covariance.diagonal()) / (reach * np.cos(angle))
        up = np.where(spread > 1, 2, np.abs(np.sin(angle + spread) - np.sin(angle)))
        down = np.abs(np.sin(angle - spread) - np.sin(angle))
        return np.where(reach > 0, reach * (up + down) / 2, 0.0)
