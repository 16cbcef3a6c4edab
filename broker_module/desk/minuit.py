"""The reference engine: Migrad and Minos, on the same compiled objective as our solver."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
from iminuit import Minuit

from broker_module.cleaning.nights import brightest
from broker_module.compiled import kernel
from broker_module.desk.api import fit
from broker_module.desk.result import Result
from broker_module.fitting.curves import solve_curves, workspaces
from broker_module.fitting.levenberg_marquardt import BEST
from broker_module.fitting.objective import DATA_ROWS, measure, pose
from broker_module.fitting.solutions import ERRORS, VALUES, Fits
from broker_module.forecast.peak import forecast
from broker_module.model.flux import AMPLITUDE, FIRST_TERM, T0
from broker_module.record import AT_LIMIT
from broker_module.results.stages import recipe_of

WALL = 1e4  # how steeply the cost climbs beyond a bound that Minuit's own limits cannot express
TINY = 1e-300


@kernel(_nrt=False)
def _cost(
    values: np.ndarray,
    nights: np.ndarray,
    layouts: np.ndarray,
    recipes: np.ndarray,
    tables: np.ndarray,
    spaces: np.ndarray,
    states: np.ndarray,
    data: np.ndarray,
) -> float:
    """The objective at parameters as results report them, leaving its coordinates in BEST."""
    layout, recipe, state, problem = layouts[0], recipes[0], states[BEST], spaces[0].problem
    if problem.n == 0:
        problem.anchor = brightest(nights)
        pose(layout, recipe, nights, problem, data)
    beyond = 0.0
    for j in range(len(values)):
        value = values[j]
        if recipe.harmonic[j]:
            value = 1 / max(1 / value - 1 / values[j + 1], TINY)
        elif recipe.excess[j]:
            value += values[j - 1]
        if j == AMPLITUDE or layout.logarithmic[j]:
            value = np.log(max(value, TINY))
        state.x[j] = min(max(value, recipe.low[j]), recipe.high[j])
        beyond += (value - state.x[j]) ** 2 * recipe.stiffness[j]
    state.x[AMPLITUDE] += np.log(problem.flux_norm / problem.flux)
    measure(layout, recipe, tables, spaces[0].chunk, problem, data, state)
    return min(state.cost + WALL * beyond, 1 / TINY)


class Objective:
    """What the solver minimised for one result, as a function of the reported parameters.

    t0 counts from `origin_mjd`, and baselines are in units of `unit` nJy.
    """

    errordef = Minuit.LEAST_SQUARES

    def __init__(self, result: Result) -> None:
        self.fits, self.nights = result.fits, result.nights
        self.model, self.recipe = self.fits.model, recipe_of(self.fits.model)
        self._spaces, self._states = workspaces()
        self._data = np.empty((DATA_ROWS, (len(self.nights) + 15) // 8 * 8))
        self._arguments = (
            *(self.nights, self.model.layout, self.recipe, self.model.tables),
            *(self._spaces, self._states, self._data),
        )
        problem = self._spaces[0]["problem"]
        problem["ebv"], problem["flux_norm"] = self.fits.context[0]["ebv"], result.flux_norm
        self(np.empty(0))  # the first call poses the problem
        self.origin_mjd, self.unit = float(problem["mjd"]), float(problem["flux"])

        self._size = len(self.model.parameter_names)
        bands = self.fits.band_fits[: problem["size"] - self._size]
        self.names = [
            *self.model.parameter_names,
            *(f"baseline_{self.model.band_names[band]}" for band in bands["band"]),
        ]
        solution = self.fits.solutions[0]
        self.solved = np.r_[solution[VALUES], bands["baseline"] / self.unit]
        self.solved[T0] -= self.origin_mjd
        self.errors = np.r_[solution[ERRORS], bands["baseline_err"] / self.unit]

    def __call__(self, values: np.ndarray) -> float:
        return _cost(values, *self._arguments)

    @property
    def limits(self) -> np.ndarray:
        """The bounds that hold of each reported parameter whatever the others are."""
        recipe = self.recipe[0]
        limits = np.column_stack([recipe["low"], recipe["high"]])[: len(self.names)]
        limits[AMPLITUDE] = np.exp(limits[AMPLITUDE])
        for j, parameter in enumerate(self.model.parameters, FIRST_TERM):
            limits[j] = np.exp(limits[j]) if parameter.factor else limits[j]
            if parameter.reported_as == "harmonic":
                limits[j, 0] /= 2
            elif parameter.reported_as == "excess":
                limits[j] = -np.inf, np.inf
        return limits

    def migrad(self, start: Mapping[str, float] | None = None) -> Minuit:
        """One Migrad call, from the solver's answer or from `start`, whose t0 is an MJD."""
        values, limits = self.solved, self.limits
        if start is not None:
            values = np.array([start.get(name, 0.0) for name in self.names])
            values[T0] -= self.origin_mjd
        minuit = Minuit(self, values.clip(*limits.T), name=self.names)
        minuit.limits = limits
        if start is None:
            minuit.errors = np.fmin(0.1 * self.errors, 0.1 * abs(values) + 0.1).clip(1e-9)
        return minuit.migrad()

    def fits_at(self, values: np.ndarray) -> Fits:
        """The errors, peaks and forecast that follow from these parameters."""
        old, recipe = self.fits, self.recipe.copy()
        written = ("records", "solutions", "band_fits")
        new = dataclasses.replace(old, **{name: getattr(old, name).copy() for name in written})
        new.records["flags"] &= ~AT_LIMIT
        recipe["n_starts"] = 0  # take the state as it stands
        self(values)
        solve_curves(
            *(new.nights, new.offsets, new.context, self.model.layout, recipe, self.model.tables),
            *(self._spaces, self._states, self._data, np.empty(2 * len(new.nights) + 256)),
            *(new.records, new.solutions, new.band_fits),
        )
        new.records["n_rejected"] = old.records["n_rejected"]
        forecast(new)
        return new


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
        objective = Objective(solved)
        self.minuit = minuit = objective.migrad()
        if minuit.valid:
            minuit.minos()
        if minuit.fval <= objective(objective.solved):
            self.fits = objective.fits_at(np.array(minuit.values))
        for name, error in minuit.merrors.items():
            unit = 1.0 if name in objective.model.parameter_names else objective.unit
            self.minos[name] = (
                error.lower * unit if error.lower_valid else None,
                error.upper * unit if error.upper_valid else None,
            )


def fit_minuit(*arrays: Any, **options: Any) -> MinuitResult:
    """As `fit`, then Migrad from that answer, on the same cleaned points, and Minos."""
    return MinuitResult(fit(*arrays, **options))
