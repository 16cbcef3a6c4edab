"""The second stage of every fit: from a curve's nights to its parameters, errors and peaks."""

from __future__ import annotations

import numpy as np

from broker_module.cleaning.observed import R_BANDS
from broker_module.compiled import kernel, step
from broker_module.compiled.vectors import WIDTH
from broker_module.fitting.best_fit import minimise
from broker_module.fitting.covariance import report, sandwich, score
from broker_module.fitting.levenberg_marquardt import BEST, N_STATES, TRIAL
from broker_module.fitting.model_peaks import (
    BLUE,
    BOLOMETRIC,
    DT,
    FIRST_BAND,
    LEVEL,
    MAX_PEAKS,
    SEARCHES_SHAPE,
    blue_peak_error,
    find_peaks,
)
from broker_module.fitting.objective import PROBLEM, STATE, measure
from broker_module.model.flux import AMPLITUDE, CHUNK_WORK, T0, evaluate_in_time
from broker_module.model.terms import SLOPE, VALUE
from broker_module.photometry import LIMIT
from broker_module.record import AT_LIMIT, FAILED, OK, POOR_FIT

POOR_REDUCED_CHI2 = 4.0
POOR_REJECTED_FRACTION = 0.3

WORKSPACE = np.dtype(
    [("chunk", CHUNK_WORK), ("problem", PROBLEM), ("searches", "f8", SEARCHES_SHAPE)]
)


def workspaces() -> tuple[np.ndarray, np.ndarray]:
    """The scratch memory that one thread needs."""
    return np.zeros(1, WORKSPACE), np.zeros(N_STATES, STATE)


@kernel(_nrt=False)
def solve_curves(
    all_nights: np.ndarray,
    offsets: np.ndarray,
    context: np.ndarray,
    layouts: np.ndarray,
    recipes: np.ndarray,
    tables: np.ndarray,
    spaces: np.ndarray,
    states: np.ndarray,
    data: np.ndarray,
    spare: np.ndarray,
    records: np.ndarray,
    solutions: np.ndarray,
    band_fits: np.ndarray,
) -> None:
    """Fit each curve whose status is OK. `Fits` describes the outputs."""
    layout, recipe, space, n_band_fits = layouts[0], recipes[0], spaces[0], 0
    work, problem, searches = space.chunk, space.problem, space.searches
    for c in range(len(records)):
        record, solution = records[c], solutions[c]
        if record.status != OK:
            continue
        nights = all_nights[offsets[c] : offsets[c] + record.n_nights]
        ebv, redshift = context[c].ebv, context[c].redshift
        record.flux_norm = _flux_norm(nights)
        n_rejected, problem.n_evaluations = record.n_rejected, 0
        problem.ebv, problem.flux_norm = ebv, record.flux_norm
        minimise(layout, recipe, tables, work, problem, data, states, nights, spare)
        state = states[BEST]
        for night in nights:
            record.n_rejected += night.count if night.rejected else 0
        record.n_evaluations = problem.n_evaluations
        if not state.cost < np.inf:
            record.status, record.flux_norm = FAILED, np.nan
            continue

        record.flux_norm = _flux_norm(nights)
        score(recipe, nights, problem, data, record)
        x, covariance = states[TRIAL].x, states[TRIAL].normal
        for j in range(problem.size):
            x[j] = state.x[j]
        measure(layout, recipe, tables, work, problem, data, states[TRIAL])
        sandwich(recipe, problem.size, state.normal, covariance)
        poor = record.n_rejected - n_rejected > POOR_REJECTED_FRACTION * record.n_detections
        record.flags |= POOR_FIT * (poor or record.reduced_chi2 > POOR_REDUCED_CHI2)
        for j in range(T0, layout.size):
            record.flags |= AT_LIMIT * (not recipe.low[j] < x[j] < recipe.high[j])
        record.dereddened = ebv >= 0

        amplitude = state.amplitude * problem.flux
        x[AMPLITUDE], x[T0] = np.log(amplitude / record.flux_norm), x[T0] + problem.mjd
        report(layout, recipe, work, x, covariance, solution)
        for j in range(layout.size):
            solution[2, j] = x[j]
            for k in range(layout.size):
                solution[3 + j, k] = covariance[j, k]

        work.dt[0] = record.latest_mjd - x[T0]
        evaluate_in_time(layout, tables, work, WIDTH)
        record.temperature = work.temperature[VALUE, 0]
        record.cooling_rate = 0.0 - work.temperature[SLOPE, 0]
        find_peaks(layout, tables, work, problem, redshift, searches)
        record.peak_bolometric_mjd = x[T0] + searches[DT, BOLOMETRIC]
        record.peak_blue_mjd = x[T0] + searches[DT, BLUE]
        record.peak_blue_mjd_err = blue_peak_error(
            layout, tables, work, redshift, searches, covariance
        )
        record.peak_g_mjd_err = record.peak_blue_mjd_err
        record.n_bands = min(problem.n_bands, MAX_PEAKS)
        for k in range(record.n_bands):
            fit, band, j = band_fits[n_band_fits + k], problem.bands[k], layout.size + k
            dimming = np.exp(-ebv * recipe.extinction[band]) if ebv > 0 else 1.0
            fit.band, fit.mjd = band, x[T0] + searches[DT, FIRST_BAND + k]
            fit.flux = amplitude * dimming * searches[LEVEL, FIRST_BAND + k] + 0 * fit.mjd
            fit.baseline = fit.baseline_err = np.nan
            if j < problem.size:
                fit.baseline = x[j] * problem.flux
                fit.baseline_err = np.sqrt(covariance[j, j]) * problem.flux
        n_band_fits += record.n_bands


@step
def _flux_norm(nights: np.ndarray) -> float:
    """The largest r flux, or the largest of any band if r has none."""
    in_r = in_any = 0.0
    for night in nights:
        if night.kind != LIMIT and not night.rejected:
            in_any = max(in_any, night.flux)
            for band in R_BANDS:
                in_r = max(in_r, night.flux) if night.band == band else in_r
    return in_r if in_r > 0 else in_any
