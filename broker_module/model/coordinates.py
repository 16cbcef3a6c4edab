"""Between the parameters that results report and the coordinates in which the solver walks.

The amplitude and every positive parameter are logarithms there. Two of the paper's parameters are
also replaced by ones that keep the model sensible wherever the solver steps: see
`Parameter.reported_as`.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from broker_module.compiled import kernel, step

if TYPE_CHECKING:
    from broker_module.model.flux import Layout

TINY = 1e-300


@step
def to_coordinates(layout: Layout, parameters: np.ndarray, x: np.ndarray) -> None:
    """Fill `x`. A parameter that no coordinate can stand for gets one far beyond any bound."""
    for j in range(len(parameters)):
        value = parameters[j]
        if layout.harmonic[j]:
            value = 1 / max(1 / value - 1 / parameters[j + 1], TINY)
        elif layout.excess[j]:
            value += parameters[j - 1]
        x[j] = np.log(max(value, TINY)) if layout.logarithmic[j] else value


@kernel(allocates=False)
def fill_coordinates(layouts: np.ndarray, parameters: np.ndarray, x: np.ndarray) -> None:
    """`to_coordinates`, for Python to call."""
    to_coordinates(layouts[0], parameters, x)


@step(forceinline=True)
def term_value(layout: Layout, x: np.ndarray, j: int) -> tuple[float, float]:
    """The value that a term takes for coordinate `j`, and its derivative by that coordinate."""
    if layout.logarithmic[j]:
        value = np.exp(x[j])
        return value, value
    return x[j], 1.0


@step
def to_parameter(
    layout: Layout, x: np.ndarray, covariance: np.ndarray, j: int
) -> tuple[float, float]:
    """Parameter `j` as results report it, and its error from the coordinates' covariance."""
    value, slope = term_value(layout, x, j)
    other = j
    other_slope = 0.0
    if layout.harmonic[j] or layout.excess[j]:
        other = j + 1 if layout.harmonic[j] else j - 1
        other_value, other_slope = term_value(layout, x, other)
        if layout.harmonic[j]:
            own = value
            value = 1 / (1 / value + 1 / other_value)
            slope *= (value / own) ** 2
            other_slope *= (value / other_value) ** 2
        else:
            value = value - other_value
            other_slope = -other_slope
    variance = slope**2 * covariance[j, j] + other_slope**2 * covariance[other, other]
    return value, np.sqrt(abs(variance + 2 * slope * other_slope * covariance[j, other]))
