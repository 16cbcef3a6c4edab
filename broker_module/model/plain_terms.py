"""The terms of `RainbowFit`, in the forms and under the names that light-curve gives them.

A parameter that `follows` is a duration, and is stated here in units of the curve's own: its width
for a typical value or a positive lower bound, and its whole span for any other bound.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from broker_module.compiled import step
from broker_module.compiled.pointers import Pointer
from broker_module.compiled.vectors import WIDTH, exp, if_above, load, store
from broker_module.model.bolometric import bazin
from broker_module.model.passbands import HC_OVER_K
from broker_module.model.temperature import logistic
from broker_module.model.terms import BY_PARAMETER, SLOPE, TABLE_SHAPE, VALUE, Parameter, Term

_SPARE = TABLE_SHAPE[0] - 1  # a row of a term's table that none of these terms reports in
_GREATEST_EXPONENT = 20.0  # of doublexp, as in light-curve
_LEAST_EXPONENT = -200.0  # below this it is zero, well before `exp` saturates


@step
def unit_bazin(
    n: int, days: np.ndarray, values: Pointer, out: np.ndarray, band: Pointer, tables: Pointer
) -> None:
    """1 / (exp(-dt/rise) + exp(dt/fall)), divided by its own maximum."""
    bazin(n, days, values, out, band, tables)
    total = values[0] + values[1]
    rising = values[0] / total
    falling = values[1] / total
    log_rising = math.log(rising)
    log_falling = math.log(falling)
    scale = math.exp(-rising * log_rising - falling * log_falling)
    tilt = (log_falling - log_rising) / total  # d ln(scale) = tilt (falling d rise - rising d fall)
    for i in range(0, n, WIDTH):
        flux = scale * load(out, (VALUE, i))
        by_rise = scale * load(out, (BY_PARAMETER, i)) + flux * (tilt * falling)
        by_fall = scale * load(out, (BY_PARAMETER + 1, i)) - flux * (tilt * rising)
        store(out, (VALUE, i), flux)
        store(out, (SLOPE, i), scale * load(out, (SLOPE, i)))
        store(out, (BY_PARAMETER, i), by_rise)
        store(out, (BY_PARAMETER + 1, i), by_fall)


@step
def unit_sigmoid(
    n: int, days: np.ndarray, values: Pointer, out: np.ndarray, band: Pointer, tables: Pointer
) -> None:
    """1 / (1 + exp(-dt/rise))."""
    rate = 1 / values[0]
    for i in range(0, n, WIDTH):
        dt = load(days, i)
        ahead = exp(-dt * rate)
        flux = 1 / (1 + ahead)
        slope = flux * ahead * flux * rate
        store(out, (VALUE, i), flux)
        store(out, (SLOPE, i), slope)
        store(out, (BY_PARAMETER, i), -slope * dt * rate)


@step
def signed_linexp(
    n: int, days: np.ndarray, values: Pointer, out: np.ndarray, band: Pointer, tables: Pointer
) -> None:
    """x exp(1 - x) where x = -dt/rise is positive, and else 0.

    A negative `rise` starts at t0 and fades slowly. A positive one rises slowly and ends at t0.
    """
    rate = -1 / values[0]
    for i in range(0, n, WIDTH):
        x = load(days, i) * rate
        fading = if_above(x, 0.0, exp(1 - x), 0.0)
        slope = (1 - x) * fading * rate
        store(out, (VALUE, i), x * fading)
        store(out, (SLOPE, i), slope)
        store(out, (BY_PARAMETER, i), slope * x)


@step
def double_exponential(
    n: int, days: np.ndarray, values: Pointer, out: np.ndarray, band: Pointer, tables: Pointer
) -> None:
    """exp(-dt/time1 (p - exp(-dt/time2)))."""
    outer_rate = 1 / values[0]
    inner_rate = 1 / values[1]
    for i in range(0, n, WIDTH):
        dt = load(days, i)
        outer = dt * outer_rate
        inner = dt * inner_rate
        early = exp(-inner)
        exponent = outer * (early - values[2])
        flux = exp(if_above(exponent, _GREATEST_EXPONENT, _GREATEST_EXPONENT, exponent))
        flux = if_above(exponent, _LEAST_EXPONENT, flux, 0.0)
        gain = if_above(exponent, _GREATEST_EXPONENT, 0.0, flux)
        store(out, (VALUE, i), flux)
        store(out, (SLOPE, i), gain * outer_rate * (early * (1 - inner) - values[2]))
        store(out, (BY_PARAMETER, i), -gain * exponent * outer_rate)
        store(out, (BY_PARAMETER + 1, i), gain * outer * early * inner * inner_rate)
        store(out, (BY_PARAMETER + 2, i), -gain * outer)


@step
def steady(
    n: int, days: np.ndarray, values: Pointer, out: np.ndarray, band: Pointer, tables: Pointer
) -> None:
    """One temperature throughout."""
    for i in range(0, n, WIDTH):
        store(out, (VALUE, i), values[0])
        store(out, (SLOPE, i), 0.0)
        store(out, (BY_PARAMETER, i), 1.0)


@step
def late_logistic(
    n: int, days: np.ndarray, values: Pointer, out: np.ndarray, band: Pointer, tables: Pointer
) -> None:
    """`logistic`, delayed by a fourth parameter."""
    _delay(n, days, values[3], out)
    logistic(n, out[_SPARE], values, out, band, tables)
    _set_by_delay(n, out)


@step
def mean_logistic(
    n: int, days: np.ndarray, values: Pointer, out: np.ndarray, band: Pointer, tables: Pointer
) -> None:
    """`logistic`, in the mean of its two temperatures and the ratio of the early to the late."""
    mean = values[0]
    ratio = values[1]
    late = 2 * mean / (1 + ratio)
    logistic(n, days, (late, late * ratio, values[2]), out, band, tables)
    for i in range(0, n, WIDTH):
        swing = load(out, (BY_PARAMETER + 1, i)) - load(out, (BY_PARAMETER, i))
        store(out, (BY_PARAMETER, i), load(out, (VALUE, i)) * (1 / mean))
        store(out, (BY_PARAMETER + 1, i), swing * (late / (1 + ratio)))


@step
def late_mean_logistic(
    n: int, days: np.ndarray, values: Pointer, out: np.ndarray, band: Pointer, tables: Pointer
) -> None:
    """`mean_logistic`, delayed by a fourth parameter."""
    _delay(n, days, values[3], out)
    mean_logistic(n, out[_SPARE], values, out, band, tables)
    _set_by_delay(n, out)


@step(forceinline=True)
def _delay(n: int, days: np.ndarray, delay: float, out: np.ndarray) -> None:
    for i in range(0, n, WIDTH):
        store(out, (_SPARE, i), load(days, i) - delay)


@step(forceinline=True)
def _set_by_delay(n: int, out: np.ndarray) -> None:
    for i in range(0, n, WIDTH):
        store(out, (BY_PARAMETER + 3, i), -load(out, (SLOPE, i)))


def wavelength_tables(angstroms: Sequence[float]) -> np.ndarray:
    """For each band in turn: h nu / k, and 15 / pi^4 times its share of the mean wavelength."""
    wavelength = np.array(angstroms, float)
    weight = 15 / np.pi**4 * wavelength / wavelength.mean()
    return np.column_stack([HC_OVER_K / wavelength, weight]).ravel()


@step
def planck_at_wavelength(
    n: int, kelvin: np.ndarray, values: Pointer, out: np.ndarray, band: Pointer, tables: Pointer
) -> None:
    """pi B(T, nu) / (sigma T^4) at each band's one wavelength, times the mean one's frequency."""
    for i in range(n):
        at = 2 * int(band[i])
        out[VALUE, i] = tables[at]
        out[SLOPE, i] = tables[at + 1]
    for i in range(0, n, WIDTH):
        coldness = 1 / load(kelvin, i)
        x = load(out, (VALUE, i)) * coldness
        wien = exp(-x)
        shape = x / (1 - wien)
        flux = load(out, (SLOPE, i)) * x * x * x * shape * wien
        store(out, (VALUE, i), flux)
        store(out, (SLOPE, i), flux * coldness * (shape - 4))


def _duration(name: str, typical: float, low: float, high: float) -> Parameter:
    return Parameter(name, typical, 2.2, bounds=(low, high), follows="rise")


def _signed_duration(name: str, typical: float, reach: float) -> Parameter:
    return Parameter(name, typical, spread=1, bounds=(-reach, reach), follows="rise")


def _kelvin(name: str, typical: float) -> Parameter:
    return Parameter(name, typical, 1.7, bounds=(1e3, 2e6))


_RISE = _duration("rise_time", 1, 0.01, 10)
_DOUBLE_EXPONENTIAL = [
    _duration("time1", 2, 0.1, 2),
    _duration("time2", 2, 0.1, 2),
    Parameter("p", 1, 2, bounds=(0.01, 100)),
]
_COLOUR_TIME = _duration("t_color", 2, 1 / 3, 10)
_DELAY = _signed_duration("t_delay", 0, 1)
_EXTREMES = [_kelvin("Tmin", 7000), _kelvin("Tmax", 10_000), _COLOUR_TIME]
# The ratio is reported as T_amplitude = (ratio - 1) / (ratio + 1), which reaches 0.99 each way.
RATIO = Parameter("T_amplitude", 1, 2, bounds=(1 / 199, 199))
_MEAN_AND_RATIO = [_kelvin("T", 10_000), RATIO, _COLOUR_TIME]

BAZIN = Term(unit_bazin, [_RISE, _duration("fall_time", 1, 0.01, 10)], form="table")
SIGMOID = Term(unit_sigmoid, [_RISE], form="table")
LINEXP = Term(signed_linexp, [_signed_duration("rise_time", 1, 10)], form="table")
DOUBLEXP = Term(double_exponential, _DOUBLE_EXPONENTIAL, form="table")

CONSTANT = Term(steady, [_kelvin("T", 8000)], form="table")
COOLING_BY_EXTREMES = Term(logistic, _EXTREMES, form="table")
DELAYED_BY_EXTREMES = Term(late_logistic, [*_EXTREMES, _DELAY], form="table")
COOLING_BY_MEAN = Term(mean_logistic, _MEAN_AND_RATIO, form="table")
DELAYED_BY_MEAN = Term(late_mean_logistic, [*_MEAN_AND_RATIO, _DELAY], form="table")

PLANCK = Term(planck_at_wavelength, [], form="table")
