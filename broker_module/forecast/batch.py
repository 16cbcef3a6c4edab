"""The last stage of every fit: each curve's classes, peak and outlook."""

from __future__ import annotations

import threading
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from broker_module.compiled import kernel, step
from broker_module.compiled.alignment import aligned_record, aligned_zeros
from broker_module.fitting.solutions import Batch, Fits
from broker_module.forecast.features import DESCRIPTION, Curve, describe
from broker_module.forecast.inputs import BAND_FEATURES, FEATURES
from broker_module.forecast.network import NO_NETWORK, SCRATCH, Packed, run_network
from broker_module.forecast.outlook import (
    MAG_HI,
    N_RESIDUALS,
    OUTLOOK_WORK,
    RESIDUAL,
    Optics,
    describe_band,
    measure_residuals,
    write_outlook,
)
from broker_module.forecast.outputs import BAND_OUTPUTS, OUTLOOK_DAYS, OUTPUTS
from broker_module.forecast.peak import (
    PEAK_WORK,
    flag_unseen_peak,
    forecast_peak,
    forecast_peak_mag,
)
from broker_module.forecast.weights import TrainedForecast, forecast_of
from broker_module.model.rainbow import Model
from broker_module.schema.classes import TRANSIENTS
from broker_module.schema.record import OK

# A source's outlook has the main bands of each survey that observed it. Any other band stands for
# itself.
MAIN_BANDS = {
    "ztf": "gr",
    "atlas": "co",
    "bessell": "bvr",
    **dict.fromkeys(("lsst", "ps1", "sdss", "des", "megacam"), "griz"),
}
MOST_BANDS = 12  # in one outlook

WORK = aligned_record(
    [
        ("network", SCRATCH),
        ("description", DESCRIPTION),
        ("peak", PEAK_WORK),
        ("outlook", OUTLOOK_WORK),
        ("wanted", "u1", 256),  # for each band, whether the outlook has it
    ]
)


class Outlooks(NamedTuple):
    """The part of a batch's forecasts that is not on the records."""

    class_peaks: np.ndarray  # [curve, mjd or mjd_lo or mjd_hi, transient class]; where p_ia is set
    n_bands: np.ndarray  # for each curve; its bands follow those of the curve before
    bands: np.ndarray  # their numbers
    values: np.ndarray  # [MJD or MAG or MAG_LO or MAG_HI, band, day]


class Forecaster(NamedTuple):
    """What the kernel needs of a model and its calibration."""

    optics: Optics
    curve_network: Packed
    band_network: Packed
    shown: np.ndarray  # [band observed, place]: the bands that it brings to the outlook, then -1


class Workspace(threading.local):
    """Each thread's working memory."""

    def __init__(self) -> None:
        self.work = aligned_zeros(1, WORK)
        self.residuals = np.zeros(N_RESIDUALS, RESIDUAL)


_WORKSPACE = Workspace()


def forecast(fits: Fits) -> None:
    """Fill the forecast's fields, as far as one was trained for the model, and `peak_not_seen`."""
    fits.forecast_version, forecaster = _trained(fits.model)
    fits.outlooks = run_forecast(Batch.of(fits), forecaster)


def band_outlook(fits: Fits, band: int) -> np.ndarray:
    """The outlook of a single curve in any band: a row for each of MJD, MAG, MAG_LO and MAG_HI."""
    forecaster = _trained(fits.model)[1]
    only = forecaster._replace(shown=np.full_like(forecaster.shown, band))
    batch = Batch.of(fits)._replace(records=fits.records.copy())
    return run_forecast(batch, only).values[:, 0]


def run_forecast(batch: Batch, forecaster: Forecaster) -> Outlooks:
    """Fill the batch's records, and return the rest."""
    count = len(batch.records)
    outlooks = Outlooks(
        np.empty((count, 3, len(TRANSIENTS))),
        np.zeros(count, np.int32),
        np.empty(count * MOST_BANDS, np.uint8),
        np.empty((MAG_HI + 1, count * MOST_BANDS, len(OUTLOOK_DAYS))),
    )
    _forecast_curves(batch, forecaster, _WORKSPACE.work, _WORKSPACE.residuals, outlooks)
    return outlooks


@lru_cache(maxsize=32)
def _trained(model: Model) -> tuple[str | None, Forecaster]:
    calibration = forecast_of(model)
    return calibration.version() if calibration else None, _forecaster(model, calibration)


def _forecaster(model: Model, calibration: TrainedForecast | None) -> Forecaster:
    """Lay a model and its networks, if it has any, out for the kernel."""
    curve_network = band_network = NO_NETWORK
    if calibration:
        curve_network = calibration.curve_network.packed(FEATURES, OUTPUTS)
    if calibration and calibration.band_network:
        band_network = calibration.band_network.packed(BAND_FEATURES, BAND_OUTPUTS)
    shown = np.full((len(model.bands), max(map(len, MAIN_BANDS.values()))), -1)
    for number, name in enumerate(model.band_names):
        survey = name.partition("_")[0]
        main = [f"{survey}_{letter}" for letter in MAIN_BANDS.get(survey, "")] or [name]
        shown[number, : len(main)] = model.band_numbers(main)
    return Forecaster(optics_of(model), curve_network, band_network, shown)


def optics_of(model: Model) -> Optics:
    colors = np.log([band.effective_wavelength / 6000 for band in model.bands.values()])
    return Optics(model.layout, model.tables, colors, model.extinction)


@kernel(allocates=False)
def _forecast_curves(
    batch: Batch, forecaster: Forecaster, works: np.ndarray, residuals: np.ndarray, out: Outlooks
) -> None:
    work, optics, n_band_fits, n_rows = works[0], forecaster.optics, 0, 0
    description, outlook, outputs = work.description, work.outlook, work.peak.outputs
    for c in range(len(batch.records)):
        record, start = batch.records[c], batch.offsets[c]
        if record.status != OK:
            continue
        nights = batch.nights[start : start + record.n_nights]
        band_fits = batch.band_fits[n_band_fits : n_band_fits + record.n_bands]
        curve = Curve(nights, record, batch.solutions[c], band_fits, batch.context[c])
        n_band_fits += record.n_bands
        if len(forecaster.curve_network.layers):
            describe(curve, optics.colors, description)
            measure_residuals(curve, optics, outlook, residuals, description.features)
            # As slices both networks' vectors have one type, and the network compiles once.
            given, found = description.features.vector[:], outputs.vector[:]
            run_network(forecaster.curve_network, given, work.network, found)
            forecast_peak(curve, description, work.peak, out.class_peaks[c])

            if len(forecaster.band_network.layers):
                room = out.bands[n_rows : n_rows + MOST_BANDS]
                out.n_bands[c] = _choose_bands(nights, forecaster.shown, work.wanted, room)
            brightest = np.inf
            for row in range(n_rows, n_rows + out.n_bands[c]):
                band = np.int64(out.bands[row])
                describe_band(curve, optics, band, description.brightest_mag, outlook, residuals)
                for k in range(len(outputs.summary)):
                    outlook.features.summary[k] = outputs.summary[k]
                given, found = outlook.features.vector[:], outlook.outputs.vector[:]
                run_network(forecaster.band_network, given, work.network, found)
                brightest = min(
                    brightest, write_outlook(outlook, record.latest_mjd, out.values, row)
                )
            n_rows += out.n_bands[c]
            forecast_peak_mag(description, work.peak, brightest, record)
        flag_unseen_peak(nights, record)


@step
def _choose_bands(nights: np.ndarray, shown: np.ndarray, wanted: Any, room: np.ndarray) -> int:
    """Put the outlook's bands in `room`, in the model's order, and return how many there are."""
    for night in nights:
        for k in range(shown.shape[1]):
            wanted[shown[night.band, k]] = True  # -1 marks the last place, which is no band's
    n = 0
    for band in range(len(shown)):
        if wanted[band] and n < len(room):
            room[n], n = band, n + 1
        wanted[band] = False
    return n
