"""One curve's magnitudes at any dates: the outlook, joined to the fit before it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from broker_module.fitting.solutions import COORDINATES, COVARIANCE, Fits
from broker_module.forecast.batch import band_outlook
from broker_module.photometry import FLUX_PER_MAG, LIMIT, mag_of
from broker_module.schema.record import OK

SMOOTHING_DAYS = 4.0  # over which the past follows the residuals, and meets the outlook
MODEL_FLOOR = 0.04  # mag: a black body is no nearer than this to a real spectrum
FAINTEST = 12.0  # mag below the brightest flux fitted: the model's wings are cut off there
LATE_FADING = (0.005, 0.05)  # mag/day: the range of the fading after the outlook's end
UNSEEN_CHANGE = 0.3  # mag/day: how fast a source with no fit may change between its nights


class Prediction(NamedTuple):
    """AB magnitudes as observed, with their 68% intervals: `mag_lo` <= `mag` <= `mag_hi`."""

    mag: np.ndarray
    mag_lo: np.ndarray
    mag_hi: np.ndarray


def model_flux(fits: Fits, mjd: np.ndarray, band: str) -> tuple[np.ndarray, np.ndarray]:
    """The first curve's model as observed, without any baseline, and its 1-sigma error, nJy."""
    model = fits.model
    solution = fits.solutions[0]
    ebv = fits.context[0]["ebv"]
    found = model.evaluate(solution[COORDINATES], mjd, band)
    variance = np.einsum("jt,jk,kt->t", found.jacobian, solution[COVARIANCE:], found.jacobian)
    unit = fits.records[0]["flux_norm"]
    if ebv > 0:
        unit = unit * np.exp(-ebv * model.extinction[model.band_names.index(band)])
    return unit * found.flux, unit * np.sqrt(abs(variance))


def predict_band(fits: Fits, mjd: np.ndarray, band: str) -> np.ndarray:
    """Rows of mag, mag_lo and mag_hi for the first curve, at a vector of dates."""
    dates, *rows = band_outlook(fits, int(fits.model.band_numbers([band])[0]))
    mags = np.array([np.interp(mjd, dates, row) for row in rows])
    widths = mags - mags[0]

    late = np.maximum(mjd - dates[-1], 0)
    fading = np.clip((rows[0][-1] - rows[0][-2]) / (dates[-1] - dates[-2]), *LATE_FADING)
    mags = mags[0] + fading * late + widths * (1 + late / (dates[-1] - dates[0]))

    past = mjd < dates[0]
    if past.any():
        so_far = _fitted if fits.records[0]["status"] == OK else _interpolated
        fitted, measured = so_far(fits, np.append(mjd[past], dates[0]), band)
        # In a band that was never measured, what the outlook knows of the colour holds throughout.
        share = np.exp((mjd[past] - dates[0]) / SMOOTHING_DAYS) if measured else 1.0
        mag = fitted[0, :-1] + share * (rows[0][0] - fitted[0, -1])
        error = fitted[1, :-1]
        added = widths[:, past] ** 2 * share + np.outer([0, 1, 1], error**2) * (1 - share)
        if not measured:
            added[1:] += np.maximum(error**2 - fitted[1, -1] ** 2, 0)
        mags[:, past] = mag + np.sqrt(added) * [[0], [-1], [1]]
    return mags


def _measured_nights(fits: Fits) -> np.ndarray:
    nights = fits.nights[: fits.records[0]["n_nights"]]
    is_measured = nights["detected"] | (nights["flux"] > 3 * nights["flux_err"])
    usable = (nights["kind"] != LIMIT) & ~nights["rejected"] & (nights["flux"] > 0)
    return nights[usable & is_measured]


def _interpolated(fits: Fits, mjd: np.ndarray, band: str) -> tuple[np.ndarray, bool]:
    """As `_fitted`, with no fit: straight from night to night, and fainter before the first."""
    nights = _measured_nights(fits)
    own = nights[nights["band"] == fits.model.band_names.index(band)]
    nights = own if len(own) else nights
    before = np.maximum(nights["mjd"][0] - mjd, 0)
    fainter = np.minimum(np.fmax(fits.records[0]["rise_rate"], UNSEEN_CHANGE) * before, FAINTEST)
    mags = np.interp(mjd, nights["mjd"], mag_of(nights["flux"])) + fainter
    unseen = UNSEEN_CHANGE * np.abs(mjd[:, None] - nights["mjd"]).min(axis=1)
    error = np.interp(mjd, nights["mjd"], nights["flux_err"] / nights["flux"] / FLUX_PER_MAG)
    return np.array([mags, np.hypot(error, np.minimum(unseen, FAINTEST))]), len(own) > 0


def _fitted(fits: Fits, mjd: np.ndarray, band: str) -> tuple[np.ndarray, bool]:
    """The model's magnitudes, drawn towards the band's nights, and their errors.

    Also whether the band has any such nights.
    """
    record = fits.records[0]
    nights = _measured_nights(fits)
    nights = nights[nights["band"] == fits.model.band_names.index(band)]
    flux, error = model_flux(fits, np.append(mjd, nights["mjd"]), band)
    least = record["flux_norm"] * np.exp(-FAINTEST * FLUX_PER_MAG)
    flux = np.fmax(flux, least)
    error = np.fmax(error, least)
    mags = mag_of(flux)
    errors = np.hypot(np.log1p(error / flux) / FLUX_PER_MAG, MODEL_FLOOR)

    residuals = mag_of(nights["flux"]) - mags[len(mjd) :]
    variances = (nights["flux_err"] / nights["flux"] / FLUX_PER_MAG) ** 2 + MODEL_FLOOR**2
    weight = np.full(len(mjd), 0.1**-2)
    shift = np.zeros(len(mjd))
    for date, residual, variance in zip(nights["mjd"], residuals, variances):
        near = np.exp(-0.5 * ((mjd - date) / SMOOTHING_DAYS) ** 2) / variance
        weight = weight + near
        shift = shift + near * residual
    return np.array([mags[: len(mjd)] + shift / weight, errors[: len(mjd)]]), len(nights) > 0
