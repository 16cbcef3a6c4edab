"""The second stage of every fit: from a curve's nights to its parameters, errors and peaks."""

from __future__ import annotations

import numpy as np

from broker_module.cleaning.observed import R_BANDS
from broker_module.cleaning.reasons import OFF_MODEL
from broker_module.compiled import kernel, step
from broker_module.fitting.best_fit import minimise
from broker_module.fitting.black_body import read_distance, read_temperatures
from broker_module.fitting.covariance import sandwich, score
from broker_module.fitting.model_peaks import (
    BLUE,
    BOLOMETRIC,
    FIRST_BAND,
    MAX_PEAKS,
    blue_peak_error,
    find_peaks,
)
from broker_module.fitting.objective import measure
from broker_module.fitting.solutions import COORDINATES, COVARIANCE, ERRORS, VALUES, Batch, Fits
from broker_module.fitting.workspace import Memory, Solver, SolverArrays, solver_of
from broker_module.model.coordinates import to_parameter
from broker_module.model.flux import AMPLITUDE, T0
from broker_module.model.rainbow import MAX_BANDS
from broker_module.photometry import LIMIT
from broker_module.schema.record import AT_LIMIT, FAILED, OK, POOR_FIT, FitRecord

POOR_REDUCED_CHI2 = 4.0
POOR_REJECTED_FRACTION = 0.3

_IS_R = np.isin(np.arange(MAX_BANDS), R_BANDS) * 1.0
_MEMORY = Memory()


def solve_curves(fits: Fits, recipes: np.ndarray, memory: Memory = _MEMORY) -> None:
    """Fit each cleaned curve whose status is OK, and fill the rest of `fits`."""
    records = fits.records
    longest = len(fits.nights) if len(records) < 2 else int(records["n_nights"].max())
    _solve(Batch.of(fits), memory.arrays(fits.model, recipes, longest))


@kernel(allocates=False)
def _solve(batch: Batch, arrays: SolverArrays) -> None:
    solver = solver_of(arrays)
    n_band_fits = 0
    for c in range(len(batch.records)):
        record = batch.records[c]
        context = batch.context[c]
        start = batch.offsets[c]
        nights = batch.nights[start : start + record.n_nights]
        if record.status == OK and _fit(solver, nights, context.ebv, record):
            _store_solution(solver, batch.solutions[c])
            _read_model(solver, nights, context.redshift, record)
            _store_bands(solver, record, batch.band_fits[n_band_fits:])
            n_band_fits += record.n_bands


@step
def _fit(solver: Solver, nights: np.ndarray, ebv: float, record: FitRecord) -> bool:
    """Leave the coordinates and their covariance in the `trial` state, unless the fit fails."""
    recipe = solver.recipe
    problem = solver.problem
    best = solver.states.best
    answer = solver.states.trial
    problem.ebv = ebv
    problem.flux_norm = _flux_norm(nights)
    problem.n_evaluations = 0
    minimise(solver, nights)
    n_off_model = 0
    for night in nights:
        record.n_rejected += night.count * night.rejected
        n_off_model += night.count * (night.reason == OFF_MODEL)
    record.n_evaluations = problem.n_evaluations
    if not best.cost < np.inf:
        record.status = FAILED
        return False

    record.flux_norm = _flux_norm(nights)
    record.dereddened = ebv >= 0
    score(solver, nights, record)
    for j in range(problem.size):
        answer.x[j] = best.x[j]
    measure(solver, answer)  # again, now that `score` has said how much of each residual is error
    sandwich(recipe, problem.size, best.normal, answer.normal)
    poor = n_off_model > POOR_REJECTED_FRACTION * record.n_detections
    if poor or record.reduced_chi2 > POOR_REDUCED_CHI2:
        record.flags |= POOR_FIT
    for j in range(T0, solver.layout.size):
        if not recipe.low[j] < answer.x[j] < recipe.high[j]:
            record.flags |= AT_LIMIT

    # From here on, the amplitude is in nJy or relative to flux_norm, and t0 is an MJD.
    answer.amplitude = best.amplitude * problem.flux
    answer.x[AMPLITUDE] = np.log(answer.amplitude / record.flux_norm)
    answer.x[T0] += problem.mjd
    return True


@step
def _store_solution(solver: Solver, solution: np.ndarray) -> None:
    layout = solver.layout
    x = solver.states.trial.x
    covariance = solver.states.trial.normal
    for j in range(layout.size):
        solution[VALUES, j], solution[ERRORS, j] = to_parameter(layout, x, covariance, j)
        solution[COORDINATES, j] = x[j]
        for k in range(layout.size):
            solution[COVARIANCE + j, k] = covariance[j, k]


@step
def _read_model(solver: Solver, nights: np.ndarray, redshift: float, record: FitRecord) -> None:
    """Set the model's own peaks and temperatures, and leave each band's peak in the searches."""
    answer = solver.states.trial
    blue = solver.searches[BLUE]
    t0 = answer.x[T0]
    rest_b = np.nan
    if redshift >= 0:  # a search of its own, so that a redshift changes nothing else
        find_peaks(solver, np.int64(0), redshift)
        record.peak_blue_mjd = t0 + blue.dt
        rest_b = answer.amplitude * blue.level
        record.peak_blue_mjd_err = blue_peak_error(solver, redshift, answer.normal)

    record.n_bands = min(solver.problem.n_bands, MAX_PEAKS)
    find_peaks(solver, np.int64(record.n_bands), np.nan)
    record.peak_bolometric_mjd = t0 + solver.searches[BOLOMETRIC].dt
    record.peak_g_mjd_err = blue_peak_error(solver, np.nan, answer.normal)
    if not redshift >= 0:
        record.peak_blue_mjd = t0 + blue.dt
        record.peak_blue_mjd_err = record.peak_g_mjd_err

    bolometric = answer.amplitude * read_temperatures(solver, nights, answer, blue.dt, record)
    if redshift > 0:
        read_distance(redshift, rest_b, bolometric, record)


@step
def _store_bands(solver: Solver, record: FitRecord, band_fits: np.ndarray) -> None:
    problem = solver.problem
    answer = solver.states.trial
    for k in range(record.n_bands):
        fit = band_fits[k]
        search = solver.searches[FIRST_BAND + k]
        j = solver.layout.size + k
        depth = problem.ebv * solver.recipe.extinction[search.band] if problem.ebv > 0 else 0.0
        fit.band = search.band
        fit.mjd = answer.x[T0] + search.dt
        fit.flux = answer.amplitude * np.exp(-depth) * search.level
        fit.baseline = fit.baseline_err = np.nan
        if j < problem.size:
            fit.baseline = answer.x[j] * problem.flux
            fit.baseline_err = np.sqrt(answer.normal[j, j]) * problem.flux


@step
def _flux_norm(nights: np.ndarray) -> float:
    """The largest r flux, or the largest of any band if r has none."""
    in_r = in_any = 0.0
    for night in nights:
        if night.kind != LIMIT and not night.rejected:
            in_any = max(in_any, night.flux)
            in_r = max(in_r, night.flux * _IS_R[night.band])
    return in_r if in_r > 0 else in_any
