"""One pair of terms at given wavelengths, made ready to fit curve after curve."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from broker_module.fitting.plain.search import (
    CURVATURE,
    HIGH,
    LOW,
    PLAN,
    UNITS,
    VALUES,
    reported_place,
    solve,
)
from broker_module.fitting.plain.shapes import Shape
from broker_module.fitting.recipe import RECIPE
from broker_module.fitting.workspace import Memory
from broker_module.model.flux import AMPLITUDE, CHUNK_WORK, FIRST_TERM, T0, evaluate_all
from broker_module.model.plain_terms import CONSTANT, PLANCK, RATIO, wavelength_tables
from broker_module.model.rainbow import layout_of
from broker_module.model.terms import Term

T0_REACH = 10.0  # spans of the curve, before its first point and after its last
LEAST_AMPLITUDE = 1e-12  # of the curve's range of flux
FIRST_AMPLITUDE = 2.0
AMPLITUDE_STEP = 30.0  # in its logarithm: so large that the amplitude is not damped
WALL = 2e-4  # light-curve's, for a cost that is a chi-square
LOYALTY = 0.2
_FLATTEST = 1e-14  # the least curvature that counts, beside the steepest


class Solution(NamedTuple):
    values: np.ndarray  # the parameters, then the misfit
    covariance: np.ndarray
    low: np.ndarray  # the parameters' bounds for this curve
    high: np.ndarray


class _Threads(threading.local):
    """Each thread's working memory, and its recipe, which is written anew for each curve."""

    def __init__(self) -> None:
        self.memory = Memory()
        self.recipes = np.zeros(1, RECIPE)


_THREADS = _Threads()


class Fitter:
    """Points are rows of time, flux, error and perhaps "is an upper limit"; bands are numbers.

    `as_minuit` adds the walls of light-curve's Minuit fits, and keeps to their side of `linexp`.
    """

    def __init__(
        self,
        shape: Shape,
        temperature: Term,
        angstroms: Sequence[float],
        baselines: bool,
        as_minuit: bool,
    ) -> None:
        self.parameters = (*shape.term.parameters, *temperature.parameters)
        self.layout = layout_of((shape.term, temperature, PLANCK))
        self.tables = wavelength_tables(angstroms)
        self._n_shape = FIRST_TERM + len(self.parameters)
        self.size = self._n_shape + (len(angstroms) if baselines else 0)
        self._plans = self._plan(shape, temperature, as_minuit)

    def values(self, points: np.ndarray, bands: np.ndarray, must_ascend: bool) -> np.ndarray | None:
        """The parameters and the misfit; None if there is no fit."""
        solution = np.empty((1, self.size + 1))
        arrays = _THREADS.memory.arrays(self, _THREADS.recipes, len(bands))
        if solve(arrays, self._plans, points, bands, must_ascend, solution):
            return solution[VALUES]
        return None

    def solution(self, points: np.ndarray, bands: np.ndarray, must_ascend: bool) -> Solution | None:
        """As `values`, with their covariance and bounds."""
        solution = np.empty((CURVATURE + self.size, self.size + 1))
        arrays = _THREADS.memory.arrays(self, _THREADS.recipes, len(bands))
        if not solve(arrays, self._plans, points, bands, must_ascend, solution):
            return None
        rows = solution[:, :-1]
        order = list(map(reported_place, range(self.size)))
        inverse = _inverse(rows[CURVATURE:])[order][:, order]
        units = np.where(rows[HIGH] > rows[LOW], rows[UNITS], 0)
        return Solution(solution[VALUES], inverse * np.outer(units, units), rows[LOW], rows[HIGH])

    def flux(self, values: np.ndarray, times: np.ndarray, bands: np.ndarray) -> np.ndarray:
        """The model for parameters of any sign, such as those drawn from a covariance."""
        layout = self.layout.copy()
        layout["logarithmic"] = False
        x = values[list(map(reported_place, range(self._n_shape)))]
        amplitude = x[AMPLITUDE]
        x[AMPLITUDE] = 0.0
        if (ratio := self._plans["ratio"][0]) >= 0:
            x[ratio] = (1 + x[ratio]) / (1 - x[ratio])
        out = np.empty((self._n_shape + 2, len(times)))
        evaluate_all(layout, self.tables, np.zeros(1, CHUNK_WORK), x, times, bands, out)
        baselines = values[self._n_shape : self.size]
        return amplitude * out[AMPLITUDE] + (baselines[bands] if len(baselines) else 0.0)

    def _plan(self, shape: Shape, temperature: Term, as_minuit: bool) -> np.ndarray:
        plans = np.zeros(1, PLAN)
        plan = plans[0]
        plan["n_baselines"] = self.size - self._n_shape
        plan["mirrors"] = shape.mirrors
        plan["ratio"] = -1
        plan["low"][AMPLITUDE] = LEAST_AMPLITUDE
        plan["high"][AMPLITUDE] = shape.most_amplitude
        plan["large_step"][AMPLITUDE] = AMPLITUDE_STEP
        plan["low"][T0] = -T0_REACH
        plan["high"][T0] = T0_REACH
        plan["large_step"][T0] = 1.0
        plan["is_duration"][T0] = True
        for j, parameter in enumerate(self.parameters, FIRST_TERM):
            assert parameter.bounds  # all of a plain fit's parameters have them
            plan["low"][j], plan["high"][j] = parameter.bounds
            plan["large_step"][j] = parameter.width
            plan["is_duration"][j] = bool(parameter.follows)
            if parameter is RATIO:
                plan["ratio"] = j
        is_simple = temperature is CONSTANT and not plan["n_baselines"]
        starts = shape.starts[: shape.n_steady] if is_simple else shape.starts
        if as_minuit:
            starts = (shape.minuits_start, *shape.starts)
            plan["wall"] = WALL
            plan["loyalty"] = LOYALTY
        plan["n_starts"] = len(starts)
        for k, start in enumerate(starts):
            kelvin = (start.temperatures[parameter.name] for parameter in temperature.parameters)
            plan["starts"][k, : self._n_shape] = (
                FIRST_AMPLITUDE,
                start.t0,
                *start.bolometric,
                *kelvin,
            )
            plan["origins"][k] = start.origin
        return plans


def _inverse(curvature: np.ndarray) -> np.ndarray:
    """A direction that the data leave free gets a huge variance, and never a negative one."""
    scale = 1 / np.sqrt(np.abs(curvature.diagonal()) + _FLATTEST)
    steepness, directions = np.linalg.eigh((curvature + curvature.T) / 2 * np.outer(scale, scale))
    directions *= scale[:, None] / np.sqrt(np.abs(steepness) + _FLATTEST)
    return directions @ directions.T
