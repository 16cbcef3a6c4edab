"""The last stage of every fit: each curve's classes, peak and outlook."""

from __future__ import annotations

import threading
from functools import lru_cache
from typing import Annotated, NamedTuple

import numpy as np

from broker_module.cleaning.nights import brightest
from broker_module.compiled import inlined, kernel, step
from broker_module.compiled.alignment import aligned_record, aligned_zeros
from broker_module.fitting.solutions import Batch, Fits
from broker_module.forecast.features import DESCRIPTION, Curve, Description, describe
from broker_module.forecast.inputs import BAND_FEATURES, FEATURES
from broker_module.forecast.network import (
    ACTIVATIONS,
    NO_NETWORK,
    Activations,
    Network,
    Packed,
    run_network,
)
from broker_module.forecast.oddity import (
    ODDITY_WORK,
    VERDICT,
    OddityWork,
    Ordinary,
    judge_oddity,
    measure_traits,
    ordinary_of,
)
from broker_module.forecast.oddity_leftovers import shared_misfit
from broker_module.forecast.outlook import (
    MAG_HI,
    N_RESIDUALS,
    OUTLOOK_WORK,
    RESIDUAL,
    Optics,
    OutlookWork,
    describe_band,
    measure_residuals,
    write_outlook,
)
from broker_module.forecast.outputs import BAND_OUTPUTS, OUTLOOK_DAYS, OUTPUTS
from broker_module.forecast.peak import (
    PEAK_WORK,
    PeakWork,
    flag_unseen_peak,
    forecast_peak,
    forecast_peak_mag,
)
from broker_module.forecast.weights import TrainedForecast, forecast_of
from broker_module.model.rainbow import Model
from broker_module.schema.classes import TRANSIENTS
from broker_module.schema.record import OK, TOO_FEW_POINTS
from broker_module.schema.surveys import SURVEY_OF_BAND

MOST_BANDS = 12  # in one outlook


class ForecastWork:
    """All the forecast's working memory."""

    network: Annotated[Activations, ACTIVATIONS]
    description: Annotated[Description, DESCRIPTION]
    peak: Annotated[PeakWork, PEAK_WORK]
    outlook: Annotated[OutlookWork, OUTLOOK_WORK]
    oddity: Annotated[OddityWork, ODDITY_WORK]
    wanted: Annotated[np.ndarray, "u1", 256]  # for each band, whether the outlook has it


WORK = aligned_record(ForecastWork)


class Outlooks(NamedTuple):
    """The part of a batch's forecasts that is not on the records."""

    class_peaks: np.ndarray  # [curve, mjd or mjd_lo or mjd_hi, transient class]
    n_bands: np.ndarray  # for each curve; its bands follow those of the curve before
    bands: np.ndarray  # their numbers
    values: np.ndarray  # [MJD or MAG or MAG_LO or MAG_HI, band, day]
    verdicts: np.ndarray  # VERDICT, for each curve


class Networks(NamedTuple):
    """The two networks that forecast one curve."""

    curve: Packed
    band: Packed


class Forecaster(NamedTuple):
    """What the kernel needs of a model and its forecast."""

    optics: Optics
    fitted: Networks
    early: Networks  # for a curve with too few points for a fit
    shown: np.ndarray  # [band observed, place]: the bands that it brings to the outlook, then -1
    ordinary: Ordinary


class Memory(threading.local):
    """Each thread's working memory."""

    def __init__(self) -> None:
        self.work = aligned_zeros(1, WORK)
        self.residuals = np.zeros(N_RESIDUALS, RESIDUAL)


_MEMORY = Memory()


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
        np.zeros(count, VERDICT),
    )
    _forecast_curves(batch, forecaster, _MEMORY.work, _MEMORY.residuals, outlooks)
    return outlooks


@lru_cache(maxsize=32)
def _trained(model: Model) -> tuple[str | None, Forecaster]:
    trained = forecast_of(model)
    return trained.version() if trained else None, forecaster_of(model, trained)


def forecaster_of(model: Model, trained: TrainedForecast | None) -> Forecaster:
    """Lay a model and its networks, if it has any, out for the kernel."""
    fitted = early = _packed(None, None)
    if trained:
        fitted = _packed(trained.curve_network, trained.band_network)
        early = _packed(trained.early_curve_network, trained.early_band_network)
    brought = [model.band_numbers(_outlook_bands(name)) for name in model.band_names]
    shown = np.full((len(brought), max(map(len, brought))), -1)
    for number, bands in enumerate(brought):
        shown[number, : len(bands)] = bands
    return Forecaster(optics_of(model), fitted, early, shown, ordinary_of(trained))


def _packed(curve: Network | None, band: Network | None) -> Networks:
    return Networks(
        curve.packed(FEATURES, OUTPUTS) if curve else NO_NETWORK,
        band.packed(BAND_FEATURES, BAND_OUTPUTS) if band else NO_NETWORK,
    )


def _outlook_bands(observed: str) -> list[str]:
    """The main bands of the survey that observed. Any other band stands for itself."""
    survey = SURVEY_OF_BAND.get(observed)
    if survey is None or not survey.main:
        return [observed]
    return [survey.band_name(letter) for letter in survey.main]


def optics_of(model: Model) -> Optics:
    colors = np.log([band.effective_wavelength / 6000 for band in model.bands.values()])
    return Optics(model.layout, model.tables, colors, model.extinction)


@kernel(allocates=False)
def _forecast_curves(
    batch: Batch, forecaster: Forecaster, works: np.ndarray, residuals: np.ndarray, out: Outlooks
) -> None:
    n_band_fits = 0
    n_rows = 0
    for c in range(len(batch.records)):
        curve = curve_of(batch, c, n_band_fits)
        n_band_fits += len(curve.band_fits)
        if not can_be_forecast(curve):
            continue
        work = works[0]
        networks = forecaster.fitted if curve.record.status == OK else forecaster.early
        if len(networks.curve.layers):
            optics = forecaster.optics
            _forecast_peak(curve, optics, networks.curve, work, residuals, out.class_peaks[c])
            out.n_bands[c] = _forecast_mags(
                curve, forecaster, networks.band, work, residuals, out, n_rows
            )
            n_rows += out.n_bands[c]
        if len(networks.curve.layers) and curve.record.status == OK:
            points = batch.points[batch.offsets[c] : batch.offsets[c + 1]]
            misfit = shared_misfit(residuals[: work.outlook.n_residuals], work.outlook.offset)
            measure_traits(curve, points, misfit, forecaster.optics, work.oddity)
            judge_oddity(curve, forecaster.ordinary, work.oddity, work.network, out.verdicts[c])
        flag_unseen_peak(curve.nights, curve.record)


@step(forceinline=True)
def can_be_forecast(curve: Curve) -> bool:
    """Whether it has a fit, or else a detection that may be the start of a transient."""
    status = curve.record.status
    return status == OK or (status == TOO_FEW_POINTS and brightest(curve.nights) >= 0)


@inlined
def curve_of(batch: Batch, c: int, n_band_fits: int) -> Curve:
    """Curve `c` of a batch. The fitted curves before it have `n_band_fits` bands in all."""
    record = batch.records[c]
    start = batch.offsets[c]
    return Curve(
        nights=batch.nights[start : start + record.n_nights],
        record=record,
        solution=batch.solutions[c],
        band_fits=batch.band_fits[n_band_fits : n_band_fits + record.n_bands],
        context=batch.context[c],
    )


@step
def _forecast_peak(
    curve: Curve,
    optics: Optics,
    network: Packed,
    work: ForecastWork,
    residuals: np.ndarray,
    class_peaks: np.ndarray,
) -> None:
    """Run the curve network, for the classes and the peak's date."""
    features = work.description.features
    describe(curve, optics.colors, work.description)
    measure_residuals(curve, optics, work.outlook, residuals, features)
    # As slices both networks' vectors have one type, and the network compiles once.
    found = work.peak.outputs.vector[:]
    run_network(network, features.vector[:], work.network, found)
    forecast_peak(curve, work.description, work.peak, class_peaks)


@step
def _forecast_mags(
    curve: Curve,
    forecaster: Forecaster,
    network: Packed,
    work: ForecastWork,
    residuals: np.ndarray,
    out: Outlooks,
    first_row: int,
) -> int:
    """Run the band network for each band of the outlook, and return how many there are."""
    outlook = work.outlook
    n_bands = 0
    if len(network.layers):
        room = out.bands[first_row : first_row + MOST_BANDS]
        n_bands = _choose_bands(curve.nights, forecaster.shown, work.wanted, room)
    brightest_seen = work.description.brightest_mag
    brightest_ahead = np.inf
    for row in range(first_row, first_row + n_bands):
        band = np.int64(out.bands[row])
        describe_band(curve, forecaster.optics, band, brightest_seen, outlook, residuals)
        for k in range(len(work.peak.outputs.summary)):
            outlook.features.summary[k] = work.peak.outputs.summary[k]
        found = outlook.outputs.vector[:]
        run_network(network, outlook.features.vector[:], work.network, found)
        in_band = write_outlook(outlook, curve.record.latest_mjd, out.values, row)
        brightest_ahead = min(brightest_ahead, in_band)
    forecast_peak_mag(work.description, work.peak, brightest_ahead, curve.record)
    return n_bands


@step
def _choose_bands(
    nights: np.ndarray, shown: np.ndarray, wanted: np.ndarray, room: np.ndarray
) -> int:
    """Put the outlook's bands in `room`, in the model's order, and return how many there are."""
    for night in nights:
        for k in range(shown.shape[1]):
            wanted[shown[night.band, k]] = True  # -1 marks the last place, which is no band's
    n = 0
    for band in range(len(shown)):
        if wanted[band] and n < len(room):
            room[n] = band
            n += 1
        wanted[band] = False
    return n
