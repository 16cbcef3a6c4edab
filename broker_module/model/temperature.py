"""Temperature terms: K in the observer's frame, `dt` days from `t0`."""

from __future__ import annotations

import numpy as np

from broker_module.compiled import step
from broker_module.compiled.pointers import Pointer
from broker_module.compiled.vectors import WIDTH, Vector, exp, load, store
from broker_module.model.terms import BY_PARAMETER, SLOPE, VALUE, Parameter, Term


@step
def logistic(
    n: int, days: np.ndarray, values: Pointer, out: np.ndarray, band: Pointer, tables: Pointer
) -> None:
    """Equation 4, in the late and the early temperature: both stay positive if the source warms."""
    late = values[0]
    early = values[1]
    rate = 1 / values[2]
    for i in range(0, n, WIDTH):
        dt = load(days, i)
        before = 1 / (1 + exp(dt * rate))
        slope = (late - early) * rate * before * (1 - before)
        store(out, (VALUE, i), late + (early - late) * before)
        store(out, (SLOPE, i), slope)
        store(out, (BY_PARAMETER, i), 1 - before)
        store(out, (BY_PARAMETER + 1, i), before)
        store(out, (BY_PARAMETER + 2, i), -slope * dt * rate)


@step(forceinline=True)
def paper_logistic(dt: Vector, temp_min: float, temp_delta: float, k_sig: float) -> Vector:
    """Equation 4 as printed."""
    return temp_min + temp_delta / (1 + exp(dt * (1 / k_sig)))


@step(forceinline=True)
def constant(dt: Vector, temperature: float) -> float:
    return temperature


@step(forceinline=True)
def delayed_logistic(dt: Vector, late: float, early: float, k_sig: float, t_delay: float) -> Vector:
    """Equation 4, half done `t_delay` days after t0."""
    return paper_logistic(dt - t_delay, late, early - late, k_sig)


_KELVIN = (1000, 100_000)
_COOLING = [
    Parameter("temp_min", 6000, 1.7, bounds=_KELVIN),
    Parameter("temp_delta", 13_000, 1.6, bounds=_KELVIN, reported_as="excess"),
    Parameter("k_sig", 7, 2.2, bounds=(0.5, 300), follows="rise"),
]

TEMPERATURE = {
    term.name: term
    for term in (
        Term(logistic, _COOLING, form="table"),
        Term(constant, [Parameter("temp_min", 9000, 1.8, bounds=_KELVIN)], form="lanes"),
        Term(delayed_logistic, [*_COOLING, Parameter("t_delay", 8, spread=15)], form="lanes"),
    )
}

PAPER_LOGISTIC = Term(
    paper_logistic,
    [
        Parameter("temp_min", 4000, 2, bounds=(100, 100_000)),
        Parameter("temp_delta", 7000, spread=6000, bounds=(0, 100_000)),
        Parameter("k_sig", 4, 3, bounds=(1.5, 300), follows="rise"),
    ],
    form="lanes",
)
