"""The reference engine: Migrad and Minos, on the same compiled objective as our solver."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping

import numpy as np
from iminuit import Minuit

from broker_module.cleaning.nights import brightest
from broker_module.compiled import kernel
from broker_module.fitting.curves import solve_curves
from broker_module.fitting.objective import measure, pose
from broker_module.fitting.solutions import ERRORS, VALUES, Fits
from broker_module.fitting.workspace import Memory, SolverArrays, solver_of
from broker_module.model.coordinates import TINY, to_coordinates
from broker_module.model.flux import AMPLITUDE, FIRST_TERM, T0
from broker_module.schema.record import AT_LIMIT

WALL = 1e4  # how steeply the cost climbs beyond a bound that Minuit's own limits cannot express


@kernel(allocates=False)
def _cost(values: np.ndarray, nights: np.ndarray, arrays: SolverArrays) -> float:
    """The objective at parameters as results report them, leaving them in the `best` state."""
    solver = solver_of(arrays)
    recipe = solver.recipe
    problem = solver.problem
    state = solver.states.best
    if problem.n == 0:
        problem.anchor = brightest(nights)
        pose(solver, nights)
    to_coordinates(solver.layout, values, state.x)
    beyond = 0.0
    for j in range(len(values)):
        bounded = min(max(state.x[j], recipe.low[j]), recipe.high[j])
        beyond += (state.x[j] - bounded) ** 2 * recipe.stiffness[j]
        state.x[j] = bounded
    state.x[AMPLITUDE] += np.log(problem.flux_norm / problem.flux)
    measure(solver, state)
    return min(state.cost + WALL * beyond, 1 / TINY)


class Objective:
    """What the solver minimised for one curve, as a function of the reported parameters.

    t0 counts from `origin_mjd`, and baselines are in units of `unit` nJy.
    """

    errordef = Minuit.LEAST_SQUARES

    def __init__(self, fits: Fits, recipes: np.ndarray) -> None:
        record = fits.records[0]
        self.fits = fits
        self.nights = fits.nights[: record["n_nights"]]
        self.model = fits.model
        self.recipe = recipes
        self._memory = Memory()
        self._arrays = self._memory.arrays(self.model, recipes, len(fits.nights))
        problem = self._memory.spaces[0]["problem"]
        problem["ebv"] = fits.context[0]["ebv"]
        problem["flux_norm"] = record["flux_norm"]
        self(np.empty(0))  # the first call poses the problem
        self.origin_mjd = float(problem["mjd"])
        self.unit = float(problem["flux"])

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
        return _cost(values, self.nights, self._arrays)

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
        values = self.solved
        limits = self.limits
        if start is not None:
            values = np.array([start.get(name, 0.0) for name in self.names])
            values[T0] -= self.origin_mjd
        minuit = Minuit(self, values.clip(*limits.T), name=self.names)
        minuit.limits = limits
        if start is None:
            minuit.errors = np.fmin(0.1 * self.errors, 0.1 * abs(values) + 0.1).clip(1e-9)
        return minuit.migrad()

    def fits_at(self, values: np.ndarray) -> Fits:
        """The errors and peaks that follow from these parameters."""
        old = self.fits
        recipe = self.recipe.copy()
        written = ("records", "solutions", "band_fits")
        new = dataclasses.replace(old, **{name: getattr(old, name).copy() for name in written})
        new.records["flags"] &= ~AT_LIMIT
        recipe["n_starts"] = 0  # take the state as it stands
        self(values)
        solve_curves(new, recipe, self._memory)
        new.records["n_rejected"] = old.records["n_rejected"]
        return new
