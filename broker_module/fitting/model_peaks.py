"""Peak times read directly off a fitted model, whatever its terms."""

from __future__ import annotations

import numpy as np

from broker_module.compiled import step
from broker_module.compiled.vectors import WIDTH
from broker_module.fitting.covariance import error_along
from broker_module.fitting.workspace import Solver
from broker_module.model.flux import (
    AMPLITUDE,
    T0,
    Chunk,
    combine,
    evaluate_in_time,
    evaluate_spectrum,
    padded,
)
from broker_module.model.terms import CHUNK, SLOPE, VALUE
from broker_module.photometry import BANDS

BOLOMETRIC, BLUE, FIRST_BAND = range(3)  # the searches, which run side by side
MAX_PEAKS = CHUNK - FIRST_BAND
_B = BANDS.index("bessell_b")
_G = BANDS.index("ztf_g")
_PRECISION_DAYS = 0.003
_MOST_STEPS = 20
_SLOPE_DAYS = 0.1  # to each side of a peak, where the slopes that fix it are taken


@step
def find_peaks(solver: Solver, n_bands: int, redshift: float) -> None:
    """Fill the `dt` and `level` of the bolometric and blue searches, and those of `n_bands` bands.

    Blue is rest-frame B where the redshift is known, and ZTF g otherwise.
    """
    searches = solver.searches[: FIRST_BAND + n_bands]
    searches[BOLOMETRIC].band = searches[BLUE].band = _B if redshift >= 0 else _G
    for k in range(n_bands):
        searches[FIRST_BAND + k].band = solver.problem.bands[k]
    _bracket(solver, searches, _stretch(redshift))
    _close_in(solver, searches, _stretch(redshift))


@step
def blue_peak_error(solver: Solver, redshift: float, covariance: np.ndarray) -> float:
    """The peak is where d ln F / dt = 0, so it moves by how much a coordinate tilts that slope."""
    layout = solver.layout
    work = solver.work
    blue = solver.searches[BLUE]
    before = 0
    after = 1
    work.dt[before] = blue.dt - _SLOPE_DAYS
    work.dt[after] = blue.dt + _SLOPE_DAYS
    work.band[before] = work.band[after] = blue.band
    evaluate_in_time(layout, solver.tables, work, WIDTH)
    _spectrum(solver, WIDTH, before, after + 1, _stretch(redshift))
    combine(layout, work, WIDTH)
    flux = work.flux
    tilt = solver.scratch
    for j in range(layout.size):
        tilt[j] = (
            flux[j, after] / flux[AMPLITUDE, after] - flux[j, before] / flux[AMPLITUDE, before]
        )
    return error_along(tilt, covariance, layout.size) / abs(tilt[T0])


@step(forceinline=True)
def _stretch(redshift: float) -> float:
    return 1.0 + redshift if redshift > 0 else 1.0


@step
def _bracket(solver: Solver, searches: np.ndarray, stretch: float) -> None:
    """Put each search's bracket around the highest point of the recipe's grid."""
    work = solver.work
    grid = solver.recipe.grid[: solver.recipe.n_grid]
    for search in searches:
        search.level = -np.inf
        search.dt = np.nan
        search.moved = 0
    # Chunks overlap by two points, so that the highest has both its neighbours in one of them.
    for start in range(0, len(grid) - 2, CHUNK - 2):
        n = min(CHUNK, len(grid) - start)
        for i in range(n):
            work.dt[i] = grid[start + i]
        evaluate_in_time(solver.layout, solver.tables, work, padded(n))
        # The blue search alters the temperatures, so the bands go first.
        for s in range(len(searches) - 1, -1, -1):
            search = searches[s]
            best = -1
            if s != BOLOMETRIC:
                for i in range(padded(n)):
                    work.band[i] = search.band
                _spectrum(solver, padded(n), 0, n if s == BLUE else 0, stretch)
            for i in range(1 if start else 0, n - 1):
                if _level(work, i, s) > search.level:
                    best = i
                    search.level = _level(work, i, s)
            if best >= 0:
                left = best if best == 0 or _slope(work, best, s) > 0 else best - 1
                search.left = work.dt[left]
                search.left_slope = _slope(work, left, s)
                search.right = work.dt[left + 1]
                search.right_slope = _slope(work, left + 1, s)
                search.dt = np.inf if best > 0 else np.nan
            # A curve that levels off, as the sigmoid does, has no peak either.
            if start + n == len(grid) and not _level(work, n - 1, s) < 0.999 * search.level:
                search.dt = np.nan


@step
def _close_in(solver: Solver, searches: np.ndarray, stretch: float) -> None:
    """Find where each slope is zero by false position, in its Illinois variant."""
    work = solver.work
    n = padded(len(searches))
    for _ in range(_MOST_STEPS):
        moving = False
        for s in range(len(searches)):
            search = searches[s]
            part = search.left_slope / (search.left_slope - search.right_slope)
            dt = search.left + (search.right - search.left) * (part if 0 <= part <= 1 else 0.5)
            if abs(dt - search.dt) > _PRECISION_DAYS:
                search.dt = dt
                moving = True
            work.dt[s] = search.dt
            work.band[s] = search.band
        if not moving:
            break
        evaluate_in_time(solver.layout, solver.tables, work, n)
        _spectrum(solver, n, BLUE, BLUE + 1, stretch)
        for s in range(len(searches)):
            search = searches[s]
            slope = _slope(work, s, s)
            search.level = _level(work, s, s)
            if slope < 0:
                search.left_slope /= 2 if search.moved > 0 else 1
                search.right = search.dt
                search.right_slope = slope
                search.moved = 1
            else:
                search.right_slope /= 2 if search.moved < 0 else 1
                search.left = search.dt
                search.left_slope = slope
                search.moved = -1
    for search in searches:
        search.level = np.nan if np.isnan(search.dt) else search.level


@step
def _spectrum(solver: Solver, n: int, start: int, stop: int, stretch: float) -> None:
    """The spectrum, with points `start:stop` seen as a black body is in its own frame."""
    work = solver.work
    for i in range(start, stop if stretch != 1 else start):
        for row in range(len(work.temperature)):
            work.temperature[row, i] *= stretch
    evaluate_spectrum(solver.layout, solver.tables, work, n, work.temperature)


@step(forceinline=True)
def _level(work: Chunk, i: int, search: int) -> float:
    return work.bolometric[VALUE, i] * (1.0 if search == BOLOMETRIC else work.spectrum[VALUE, i])


@step(forceinline=True)
def _slope(work: Chunk, i: int, search: int) -> float:
    cooling = work.spectrum[SLOPE, i] * work.temperature[SLOPE, i] / work.spectrum[VALUE, i]
    fading = work.bolometric[SLOPE, i] / work.bolometric[VALUE, i]
    return fading if search == BOLOMETRIC else fading + cooling
