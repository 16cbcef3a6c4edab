"""Run the forecast at every alert of past light curves, and set down what then happened."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from broker_module.cleaning.nights import NIGHT_DAYS
from broker_module.fitting.solutions import COORDINATES, Fits
from broker_module.forecast.outlook import MAG
from broker_module.forecast.outputs import OUTLOOK_DAYS
from broker_module.model.rainbow import DEFAULT_MODEL, Model
from broker_module.photometry import FLUX_PER_MAG, mag_of, unknown_context
from broker_module.results.stages import fit_curves
from broker_module.schema.classes import PROBABILITIES, TRANSIENTS
from broker_module.schema.record import OK
from broker_module.scoring.outcomes import (
    ALERT_OUTCOME,
    AS_IN_A_PACKET,
    LATER_DETECTION,
    Outcomes,
    joined,
)
from broker_module.training.cuts import alerts_of, detections_of, pivot_of
from broker_module.training.datasets.sample import Sample, join, records
from broker_module.training.groups import class_of, is_variable

# From a curve's points and the date of its peak to the places of some of its alerts
AlertChoice = Callable[[np.ndarray, float], np.ndarray]

ALERTS_AT_ONCE = 200


def hindcast(
    sample: Sample,
    peaks: np.ndarray,
    split: str = "test",
    model: Model = DEFAULT_MODEL,
    contexts: np.ndarray | None = None,
    choose: AlertChoice = alerts_of,
    with_later: bool = True,
) -> Outcomes:
    """The alerts of the split's objects: by default, all from the third detection on.

    They are forecast from photometry alone, unless `contexts` has a CONTEXT row for each object.
    Leaving out the later detections saves most of the time.
    """
    contexts = unknown_context(len(sample.objects)) if contexts is None else contexts
    parts = []
    for i in np.flatnonzero(sample.objects["split"] == split).tolist():
        group = str(sample.objects["group"][i])
        parts.append(
            _of_object(
                sample.curve(i), contexts[i : i + 1], group, peaks[i], model, choose, with_later
            )
        )
    return joined(parts)


def _of_object(
    points: np.ndarray,
    context: np.ndarray,
    group: str,
    peak: np.void,
    model: Model,
    choose: AlertChoice,
    with_later: bool,
) -> Outcomes:
    pivot = -np.inf if is_variable(group) else pivot_of(points, peak["mjd"])
    found = detections_of(points, pivot)
    alerts = choose(points, pivot)
    if not len(alerts):
        return joined([])
    parts = []
    for some in np.array_split(alerts, len(alerts) // ALERTS_AT_ONCE + 1):
        curves = join([points[: alert + 1] for alert in some])
        fits = fit_curves(curves, context.repeat(len(some)), model)
        brightest = np.maximum.accumulate(points["flux"][found])[found.searchsorted(some)]
        own_class_lo, own_class_hi = _own_class_interval(fits, class_of(group))
        rows = records(
            ALERT_OUTCOME,
            mjd=points["mjd"][some],
            age=points["mjd"][some] - points["mjd"][found[0]],
            rank=found.searchsorted(some) + 1,
            true_class=class_of(group),
            true_peak_mjd=peak["mjd"],
            true_peak_mag=peak["mag"],
            probabilities=np.column_stack([fits.records[name] for name in PROBABILITIES]),
            own_class_mjd_lo=own_class_lo,
            own_class_mjd_hi=own_class_hi,
            brightest_mag=mag_of(brightest),
            **{name: fits.records[name] for name in AS_IN_A_PACKET},
        )
        later = _later(fits, points, found, some) if with_later else np.zeros(0, LATER_DETECTION)
        parts.append(Outcomes(rows, later))
    outcomes = joined(parts)
    for rows in outcomes:
        rows["source"] = 0  # the parts are all of one
    return outcomes


def _own_class_interval(fits: Fits, class_name: str) -> np.ndarray:
    """The earliest and the latest dates of the peak, if the source is of that class."""
    if class_name not in TRANSIENTS:
        return np.full((2, len(fits.records)), np.nan)
    _, *interval = fits.outlooks.class_peaks[:, :, TRANSIENTS.index(class_name)].T
    return np.where(np.isnan(fits.records[f"p_{class_name}"]), np.nan, interval)


def _later(fits: Fits, points: np.ndarray, found: np.ndarray, alerts: np.ndarray) -> np.ndarray:
    """The detections `found` that follow each alert, in the bands of any of their outlooks."""
    outlooks = fits.outlooks
    owner = np.arange(len(alerts)).repeat(outlooks.n_bands)
    bands = outlooks.bands[: len(owner)]
    row_of = np.full((len(alerts), len(fits.model.bands)), -1)
    row_of[owner, bands] = np.arange(len(owner))
    days = points["mjd"][found] - points["mjd"][alerts, None]
    asked = np.isin(points["band"][found], bands) | (len(bands) == 0)
    alert, place = np.nonzero((days > NIGHT_DAYS) & (days <= OUTLOOK_DAYS[-1]) & asked)
    later = points[found[place]]
    days = days[alert, place]

    row = row_of[alert, later["band"]]
    no_answer = np.full((3, 1, len(OUTLOOK_DAYS)), np.nan)
    grid = np.append(outlooks.values[MAG:, : len(owner)], no_answer, axis=1)[:, row]
    shares = [np.interp(days, OUTLOOK_DAYS, unit) for unit in np.eye(len(OUTLOOK_DAYS))]
    mag, low, high = np.einsum("qpd,dp->qp", grid, shares)
    last_seen = np.full(len(later), np.nan)
    for band in np.unique(later["band"]):
        own = found[points["band"][found] == band]
        asking = later["band"] == band
        fluxes = np.append(np.nan, points["flux"][own])
        last_seen[asking] = mag_of(fluxes[own.searchsorted(alerts[alert[asking]], "right")])
    return records(
        LATER_DETECTION,
        alert=alert,
        days=days,
        true_mag=mag_of(later["flux"]),
        true_mag_err=later["flux_err"] / later["flux"] / FLUX_PER_MAG,
        last_seen_mag=last_seen,
        model_mag=_model_mags(fits, alert, later),
        mag=mag,
        mag_lo=low,
        mag_hi=high,
    )


def _model_mags(fits: Fits, alert: np.ndarray, later: np.ndarray) -> np.ndarray:
    mags = np.full(len(later), np.nan)
    bands = np.array(fits.model.band_names)[later["band"]]
    for c in np.unique(alert[fits.records["status"][alert] == OK]):
        own = alert == c
        coordinates = fits.solutions[c, COORDINATES]
        flux = fits.model.evaluate(coordinates, later["mjd"][own], bands[own]).flux
        mags[own] = mag_of(np.fmax(flux * fits.records["flux_norm"][c], 1e-9))
    return mags
