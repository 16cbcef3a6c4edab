"""`fit_minuit`: a fit finished by Migrad, with Minos's errors."""

from __future__ import annotations

from typing import Any

import numpy as np
from iminuit import Minuit

from broker_module.desk.api import fit
from broker_module.desk.result import Result
from broker_module.fitting.minuit import Objective
from broker_module.results.stages import forecast, recipe_of


class MinuitResult(Result):
    """A result at Migrad's minimum.

    `minos` gives each parameter's (lower, upper) Minos error, the first negative; a side that
    Minos could not find is None. `minuit` is iminuit's own object, for contours and profiles.
    """

    def __init__(self, solved: Result) -> None:
        super().__init__(solved.fits, solved.points)
        self.minuit: Minuit | None = None
        self.minos: dict[str, tuple[float | None, float | None]] = {}
        if solved.status != "ok":
            return
        objective = Objective(solved.fits, recipe_of(solved.fits.model))
        self.minuit = minuit = objective.migrad()
        if minuit.valid:
            minuit.minos()
        if minuit.fval <= objective(objective.solved):
            self.fits = objective.fits_at(np.array(minuit.values))
            forecast(self.fits)
        for name, error in minuit.merrors.items():
            unit = 1.0 if name in objective.model.parameter_names else objective.unit
            self.minos[name] = (
                error.lower * unit if error.lower_valid else None,
                error.upper * unit if error.upper_valid else None,
            )


def fit_minuit(*arrays: Any, **options: Any) -> MinuitResult:
    """Fit as `fit` does, then run Migrad from that answer, on the same cleaned points, and Minos.

    Parameters
    ----------
    *arrays, **options
        Those of `fit`.

    Returns
    -------
    MinuitResult
        A `Result` that also has `minos`, each parameter's lower and upper error in its own unit,
        and `minuit`, iminuit's own object.
    """
    return MinuitResult(fit(*arrays, **options))
