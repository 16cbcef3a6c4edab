"""What the fitted black body says: temperatures and, given a redshift, luminosity and radius."""

from __future__ import annotations

import numpy as np

from broker_module.cleaning.nights import REACH_DAYS, Night
from broker_module.compiled import step
from broker_module.compiled.vectors import WIDTH
from broker_module.fitting.covariance import error_along
from broker_module.fitting.workspace import MODEL, WEIGHT, Solver, State
from broker_module.model.cosmology import MEGAPARSEC, luminosity_distance
from broker_module.model.flux import BOLOMETRIC_UNIT, T0, evaluate_in_time
from broker_module.model.terms import BY_PARAMETER, SLOPE, VALUE
from broker_module.photometry import LIMIT, mag_of
from broker_module.schema.record import FitRecord

# A night tells of the temperature if both it and the model stand this many errors above zero. Two
# of them give a colour if their wavelengths differ by this ratio, and it holds for these days.
TELLING_SIGMA = 2.0
COLOUR_RATIO = 1.08
COLOUR_DAYS = 7.0

# Lines and the host's dust move a real source's colour this far from its black body's, in ln(flux).
COLOUR_SCATTER = 0.2
SECOND_RADIATION_CONSTANT = 1.438777e8  # hc / k, Angstrom K

STEFAN_BOLTZMANN = 5.670374e-5  # erg / s / cm^2 / K^4
TEN_PARSECS = 1e-5 * MEGAPARSEC

step(mag_of)

_COLOURED, _PEAK, _LATEST = range(3)  # the dates at which the model is evaluated


@step
def read_temperatures(
    solver: Solver, nights: np.ndarray, state: State, peak_days: float, record: FitRecord
) -> float:
    """Set the record's temperatures, and return the bolometric flux per unit amplitude at the peak.

    `state` holds the coordinates and their covariance, and the peak is `peak_days` from t0.
    """
    work = solver.work
    t0 = state.x[T0]
    coloured = _last_colour(solver, nights)
    work.dt[_COLOURED] = coloured - t0
    work.dt[_PEAK] = peak_days
    work.dt[_LATEST] = record.latest_mjd - t0
    evaluate_in_time(solver.layout, solver.tables, work, WIDTH)
    kelvin = work.temperature[VALUE]
    slope = work.temperature[SLOPE]
    record.latest_temperature = kelvin[_LATEST]
    record.latest_cooling_rate = 0.0 - slope[_LATEST]
    if not np.isnan(coloured):
        record.temperature_mjd = coloured
        record.cooling_rate = 0.0 - slope[_COLOURED]
        record.temperature = kelvin[_COLOURED]
        record.temperature_err = _temperature_error(solver, nights, _COLOURED, state)
        if not np.isnan(peak_days):
            record.peak_temperature = kelvin[_PEAK]
            record.peak_temperature_err = _temperature_error(solver, nights, _PEAK, state)
    return work.bolometric[VALUE, _PEAK]


@step(forceinline=True)
def _tells(night: Night, data: np.ndarray, i: int) -> bool:
    """Whether night `i` tells of the temperature."""
    measured = (night.kind != LIMIT) & (night.flux > TELLING_SIGMA * night.flux_err)
    return measured & (data[MODEL, i + 1] * data[WEIGHT, i + 1] > TELLING_SIGMA)


@step
def _last_colour(solver: Solver, nights: np.ndarray) -> float:
    """The last date on which the nights give a colour; NaN if they never do."""
    wavelength = solver.recipe.wavelength
    data = solver.data
    last = -1
    for i in range(len(nights) - 1, -1, -1):
        night = nights[i]
        if _tells(night, data, i):
            last = max(last, i)
            ratio = wavelength[night.band] / wavelength[nights[last].band]
            if not 1 / COLOUR_RATIO < ratio < COLOUR_RATIO:
                return min(nights[last].mjd, night.mjd + COLOUR_DAYS)
    return np.nan


@step
def _temperature_error(solver: Solver, nights: np.ndarray, i: int, state: State) -> float:
    """The error at the model's date `i`: the fit's own, and what the bands leave open."""
    layout = solver.layout
    work = solver.work
    gradient = solver.scratch
    for j in range(layout.first_spectrum):
        row = BY_PARAMETER + j - layout.first_temperature
        gradient[j] = work.temperature[row, i] * work.chain[j] if row >= BY_PARAMETER else 0.0
    gradient[T0] = -work.temperature[SLOPE, i]
    fitted = error_along(gradient, state.normal, layout.first_spectrum)
    unseen = _colour_error(solver, nights, state.x[T0] + work.dt[i], work.temperature[VALUE, i])
    return np.sqrt(fitted**2 + unseen**2)


@step
def _colour_error(solver: Solver, nights: np.ndarray, mjd: float, kelvin: float) -> float:
    """How much hotter the source is if its colour is off by COLOUR_SCATTER; at most twice as hot.

    Bands on the red side of a hot spectrum hardly change colour with its temperature.
    """
    bluest = np.inf
    reddest = 0.0
    for i, night in enumerate(nights):
        if abs(night.mjd - mjd) < REACH_DAYS and _tells(night, solver.data, i):
            bluest = min(bluest, solver.recipe.wavelength[night.band])
            reddest = max(reddest, solver.recipe.wavelength[night.band])
    if not bluest < reddest:
        return kelvin
    leverage = _response(bluest, kelvin) - _response(reddest, kelvin)
    return kelvin * COLOUR_SCATTER / max(leverage - COLOUR_SCATTER, COLOUR_SCATTER)


@step(forceinline=True)
def _response(wavelength: float, kelvin: float) -> float:
    """d ln(flux) / d ln(temperature) of a black body."""
    x = SECOND_RADIATION_CONSTANT / (wavelength * kelvin)
    return x / (1 - np.exp(-x))


@step
def read_distance(redshift: float, rest_b: float, bolometric: float, record: FitRecord) -> None:
    """Set what needs a distance, from the peak's flux in rest-frame B and in all light.

    `rest_b` is in nJy, for the black body at its rest-frame temperature, so it needs no further
    K-correction. `bolometric` is in nJy times 1e15 Hz.
    """
    distance = luminosity_distance(redshift) * MEGAPARSEC
    record.peak_abs_mag = mag_of(rest_b * (distance / TEN_PARSECS) ** 2)
    kelvin = record.peak_temperature * (1 + redshift)
    if kelvin > 0:  # without a colour, how much light lies outside the band is unknown
        luminosity = 4 * np.pi * distance**2 * bolometric * BOLOMETRIC_UNIT
        record.peak_luminosity = luminosity
        record.peak_radius = np.sqrt(luminosity / (4 * np.pi * STEFAN_BOLTZMANN)) / kelvin**2
