"""Bolometric terms: the flux per unit amplitude, `dt` days from `t0`."""

from __future__ import annotations

from typing import Any

import numpy as np

from broker_module.compiled import step
from broker_module.compiled.pointers import Pointer
from broker_module.compiled.vectors import WIDTH, Vector, exp, if_above, load, store
from broker_module.model.terms import BY_PARAMETER, SLOPE, VALUE, Parameter, Term


@step
def bazin(
    n: int, days: np.ndarray, values: Pointer, out: np.ndarray, band: Pointer, tables: Pointer
) -> None:
    """Equation 3 as 1 / (exp(-dt/a) + exp(dt/t_fall)), with 1/a = 1/t_rise - 1/t_fall.

    It is the paper's curve wherever that has a peak, and has one for every positive a.
    """
    rise_rate = 1 / values[0]
    fall_rate = 1 / values[1]
    for i in range(0, n, WIDTH):
        dt = load(days, i)
        rising = exp(-dt * rise_rate)
        falling = exp(dt * fall_rate)
        flux = 1 / (rising + falling)
        gain = flux * rising * flux * rise_rate
        loss = flux * falling * flux * fall_rate
        store(out, (VALUE, i), flux)
        store(out, (SLOPE, i), gain - loss)
        store(out, (BY_PARAMETER, i), -gain * dt * rise_rate)
        store(out, (BY_PARAMETER + 1, i), loss * dt * fall_rate)


@step(forceinline=True)
def paper_bazin(dt: Vector, t_rise: float, t_fall: float) -> Vector:
    """Equation 3 in the paper's parameters, which also allow a curve with no peak."""
    return 1 / (exp(dt * (1 / t_fall - 1 / t_rise)) + exp(dt * (1 / t_fall)))


@step(forceinline=True)
def sigmoid(dt: Vector, t_rise: float) -> Vector:
    return 1 / (1 + exp(dt * (-1 / t_rise)))


@step(forceinline=True)
def linexp(dt: Vector, t_rise: float) -> Vector:
    """A linear rise from t0 times an exponential fall; it reaches 1, its peak, after t_rise."""
    x = dt * (1 / t_rise)
    return if_above(x, 0.0, x * exp(1 - x), 0.0)


@step(forceinline=True)
def doublexp(dt: Vector, t_rise: float, t_fall: float, contrast: float) -> Vector:
    """The double exponential of Russeil et al. (2024). It peaks at t0 if `contrast` is 1."""
    return exp(dt * (-1 / t_fall) * (1 - contrast * exp(dt * (-1 / t_rise))))


def _rise(typical: float, **options: Any) -> Parameter:
    return Parameter("t_rise", typical, 2.2, bounds=(0.2, 500), follows="rise", **options)


_FALL = Parameter("t_fall", 25, 2.5, bounds=(0.5, 2000), follows="fall")

BOLOMETRIC = {
    term.name: term
    for term in (
        Term(bazin, [_rise(4, reported_as="harmonic"), _FALL], lead=6, form="table"),
        Term(sigmoid, [_rise(3)], lead=9, form="lanes"),
        Term(linexp, [_rise(14)], lead=14, form="lanes"),
        Term(doublexp, [_rise(15), _FALL, Parameter("contrast", 1, 2)], lead=1, form="lanes"),
    )
}

PAPER_BAZIN = Term(
    paper_bazin,
    [
        Parameter("t_rise", 5, 2.2, bounds=(0.5, 100), follows="rise"),
        Parameter("t_fall", 30, 2.5, bounds=(0.5, 500), follows="fall"),
    ],
    form="lanes",
)
