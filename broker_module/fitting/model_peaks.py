"""Peak times read directly off a fitted model, whatever its terms."""

from __future__ import annotations

from typing import Any

import numpy as np

from broker_module.compiled import step
from broker_module.compiled.vectors import WIDTH
from broker_module.model.flux import (
    AMPLITUDE,
    T0,
    combine,
    evaluate_in_time,
    evaluate_spectrum,
    padded,
)
from broker_module.model.terms import CHUNK, SLOPE, VALUE
from broker_module.photometry import BANDS

BOLOMETRIC, BLUE, FIRST_BAND = 0, 1, 2  # the searches, which run side by side
MAX_PEAKS = CHUNK - FIRST_BAND
_B, _G = BANDS.index("bessell_b"), BANDS.index("ztf_g")
_GRID = 4 * np.sinh(np.linspace(-4.6, 6.2, 24))  # days from t0: -200 to 1000
_PRECISION_DAYS = 0.003

# Each search keeps a bracket: its ends, the logarithmic slope at each, and which end moved last.
LEFT, RIGHT, LEFT_SLOPE, RIGHT_SLOPE, MOVED, BAND, DT, LEVEL = range(8)
SEARCHES_SHAPE = (8, CHUNK)


@step
def _spectrum(
    layout: Any, tables: np.ndarray, work: Any, n: int, start: int, stop: int, stretch: float
) -> None:
    """The spectrum, with points `start:stop` seen as a black body is in its own frame."""
    for i in range(start, stop if stretch != 1 else start):
        for row in range(len(work.temperature)):
            work.temperature[row, i] *= stretch
    evaluate_spectrum(layout, tables, work, n, work.temperature)


@step(forceinline=True)
def _level(work: Any, i: int, search: int) -> float:
    return work.bolometric[VALUE, i] * (1.0 if search == BOLOMETRIC else work.spectrum[VALUE, i])


@step(forceinline=True)
def _slope(work: Any, i: int, search: int) -> float:
    cooling = work.spectrum[SLOPE, i] * work.temperature[SLOPE, i] / work.spectrum[VALUE, i]
    fading = work.bolometric[SLOPE, i] / work.bolometric[VALUE, i]
    return fading if search == BOLOMETRIC else fading + cooling


@step
def find_peaks(
    layout: Any, tables: np.ndarray, work: Any, problem: Any, redshift: float, searches: np.ndarray
) -> None:
    """Fill each search's DT and LEVEL (per unit amplitude), or NaN where there is no peak.

    Blue is rest-frame B where the redshift is known, and ZTF g otherwise.
    """
    count, stretch = FIRST_BAND + min(problem.n_bands, MAX_PEAKS), 1 + max(0.0, redshift)
    searches[BAND, BOLOMETRIC] = searches[BAND, BLUE] = _B if redshift >= 0 else _G
    for s in range(FIRST_BAND, count):
        searches[BAND, s] = problem.bands[s - FIRST_BAND]

    n = len(_GRID)
    for i in range(n):
        work.dt[i] = _GRID[i]
    evaluate_in_time(layout, tables, work, n)
    for s in range(count - 1, -1, -1):  # blue comes after the bands, as it alters the temperatures
        if s != BOLOMETRIC:
            for i in range(n):
                work.band[i] = searches[BAND, s]
            _spectrum(layout, tables, work, n, 0, n if s == BLUE else 0, stretch)
        best = 0
        for i in range(n):
            best = i if _level(work, i, s) > _level(work, best, s) else best
        left = best if _slope(work, best, s) > 0 else best - 1
        # A curve that levels off, as the sigmoid does, has no peak either.
        peaked = best > 0 and _level(work, n - 1, s) < 0.999 * _level(work, best, s)
        left = min(max(left, 0), n - 2)
        searches[LEFT, s], searches[LEFT_SLOPE, s] = _GRID[left], _slope(work, left, s)
        searches[RIGHT, s], searches[RIGHT_SLOPE, s] = _GRID[left + 1], _slope(work, left + 1, s)
        searches[MOVED, s], searches[DT, s] = -1.0, np.inf if peaked else np.nan

    for _ in range(20):  # false position, Illinois variant
        moving = False
        for s in range(count):
            left, right = searches[LEFT, s], searches[RIGHT, s]
            part = searches[LEFT_SLOPE, s] / (searches[LEFT_SLOPE, s] - searches[RIGHT_SLOPE, s])
            dt = left + (right - left) * (part if 0 <= part <= 1 else 0.5)
            if abs(dt - searches[DT, s]) > _PRECISION_DAYS:
                searches[DT, s], moving = dt, True
            work.dt[s], work.band[s] = searches[DT, s], searches[BAND, s]
        if not moving:
            break
        evaluate_in_time(layout, tables, work, padded(count))
        _spectrum(layout, tables, work, padded(count), BLUE, BLUE + 1, stretch)
        for s in range(count):
            slope = _slope(work, s, s)
            end = RIGHT if slope < 0 else LEFT
            if searches[MOVED, s] == end:
                searches[RIGHT_SLOPE - end, s] /= 2
            searches[end, s], searches[LEFT_SLOPE + end, s] = work.dt[s], slope
            searches[MOVED, s], searches[LEVEL, s] = end, _level(work, s, s)


@step
def blue_peak_error(
    layout: Any,
    tables: np.ndarray,
    work: Any,
    redshift: float,
    searches: np.ndarray,
    covariance: np.ndarray,
) -> float:
    """The peak is where d ln F / dt = 0, so it moves by how much a coordinate tilts that slope."""
    for i in range(2):
        work.dt[i], work.band[i] = searches[DT, BLUE] + 0.2 * i - 0.1, searches[BAND, BLUE]
    evaluate_in_time(layout, tables, work, WIDTH)
    _spectrum(layout, tables, work, WIDTH, 0, 2, 1 + max(0.0, redshift))
    combine(layout, work, WIDTH)
    flux, variance = work.flux, 0.0
    for j in range(T0, layout.size):
        flux[j, 2] = flux[j, 1] / flux[AMPLITUDE, 1] - flux[j, 0] / flux[AMPLITUDE, 0]
    for j in range(T0, layout.size):
        for k in range(T0, layout.size):
            variance += flux[j, 2] * covariance[j, k] * flux[k, 2]
    return np.sqrt(variance) / abs(flux[T0, 2])
