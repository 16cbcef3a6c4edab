"""Run the forecast at every alert of labelled objects, and measure how it did."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from broker_module.cleaning.nights import NIGHT_DAYS
from broker_module.fitting.solutions import COORDINATES, Fits
from broker_module.forecast.outlook import MAG
from broker_module.forecast.outputs import OUTLOOK_DAYS
from broker_module.model.dust import locate
from broker_module.model.rainbow import DEFAULT_MODEL, Model
from broker_module.photometry import FLUX_PER_MAG, mag_of, unknown_context
from broker_module.results.stages import fit_curves
from broker_module.schema.classes import CLASSES, TRANSIENTS
from broker_module.schema.record import OK
from broker_module.training.cuts import alerts_of, detections_of, pivot_of
from broker_module.training.datasets.sample import Sample, join, records
from broker_module.training.teachers import GROUPS

FORECAST_FIELDS = ("peak_mjd", "peak_mjd_lo", "peak_mjd_hi", "p_rising", "peak_mag")
NATURAL_MIX = {"Ia": 0.73, "II": 0.2, "Ibc": 0.05, "SLSN": 0.02}  # of ZTF's classified supernovae
_COPIED = (*FORECAST_FIELDS, "peak_mag_lo", "peak_mag_hi", "peak_blue_mjd")

# Numbers are NaN where the truth is not known, or the forecast gave no answer.
ALERT = np.dtype(
    [
        ("set", "U16"),
        ("group", "U8"),
        ("object", "i8"),  # its place in the sample
        ("stop", "i8"),  # the alert's curve is the object's first `stop` points
        ("mjd", "f8"),
        ("age", "f8"),  # days after the first detection
        ("phase", "f8"),  # days after the true peak
        ("true_mjd", "f8"),
        ("true_mag", "f8"),
        ("fitted", "?"),  # the true date is a published one
        ("brightest_mag", "f8"),  # so far
        ("chances", "f8", len(CLASSES)),
        ("own_class_peak", "f8", 3),  # mjd, mjd_lo and mjd_hi under the true class
        *((name, "f8") for name in _COPIED),
    ]
)
# A detection that followed an alert, within the outlook's reach and on another night
LATER = np.dtype(
    [
        ("alert", "i8"),  # its place among the alerts
        ("point", "i8"),  # its place in the object's curve
        ("days", "f8"),
        ("true_mag", "f8"),
        ("true_mag_err", "f8"),
        ("last_seen_mag", "f8"),  # in its band
        ("model_mag", "f8"),  # the fitted model's own; dereddened if the fit was
        *((name, "f8") for name in ("mag", "mag_lo", "mag_hi")),
    ]
)


class Scored(NamedTuple):
    alerts: np.ndarray  # ALERT
    later: np.ndarray  # LATER


def joined(parts: Sequence[Scored]) -> Scored:
    """Several sets of alerts as one."""
    starts = np.cumsum([0, *(len(part.alerts) for part in parts)])
    later = np.concatenate([np.zeros(0, LATER), *(part.later for part in parts)])
    later["alert"] += starts[:-1].repeat([len(part.later) for part in parts])
    return Scored(np.concatenate([np.zeros(0, ALERT), *(part.alerts for part in parts)]), later)


def forecast_alerts(
    sample: Sample,
    peaks: np.ndarray,
    split: str = "test",
    model: Model = DEFAULT_MODEL,
    located: bool = False,
    only_last: bool = False,
) -> Scored:
    """Every alert of the split's objects, from photometry alone or, if `located`, with position."""
    parts = []
    for i in np.flatnonzero(sample.objects["split"] == split).tolist():
        points, peak, known = sample.curve(i), peaks[i], sample.objects[i : i + 1]
        group, context = str(known["group"][0]), unknown_context(1)
        if located:
            locate(context, known["ra"], known["dec"])
        pivot = -np.inf if group in GROUPS[len(TRANSIENTS) :] else pivot_of(points, peak["mjd"])
        alerts, found = alerts_of(points, pivot), detections_of(points, pivot)
        alerts = alerts[-1:] if only_last else alerts
        for some in np.array_split(alerts, len(alerts) // 200 + 1) if len(alerts) else ():
            curves = join([points[: alert + 1] for alert in some])
            fits = fit_curves(curves, context.repeat(len(some)), model)
            brightest = np.maximum.accumulate(points["flux"][found])[found.searchsorted(some)]
            rows = records(
                ALERT,
                stop=some + 1,
                set=sample.name,
                group=group,
                object=i,
                mjd=points["mjd"][some],
                age=points["mjd"][some] - points["mjd"][found[0]],
                phase=points["mjd"][some] - peak["mjd"],
                true_mjd=peak["mjd"],
                true_mag=peak["mag"],
                fitted=peak["fitted"],
                brightest_mag=mag_of(brightest),
                chances=np.column_stack([fits.records[f"p_{name}"] for name in CLASSES]),
                own_class_peak=_own_class_peaks(fits, group),
                **{name: fits.records[name] for name in _COPIED},
            )
            parts.append(Scored(rows, _later(fits, points, found, some)))
    return joined(parts)


def _own_class_peaks(fits: Fits, group: str) -> np.ndarray | float:
    if group not in GROUPS[: len(TRANSIENTS)]:
        return np.nan
    dates = fits.outlooks.class_peaks[:, :, GROUPS.index(group)]
    return np.where(np.isnan(fits.records["p_ia"])[:, None], np.nan, dates)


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
    later, days = points[found[place]], days[alert, place]

    row = row_of[alert, later["band"]]
    no_answer = np.full((3, 1, len(OUTLOOK_DAYS)), np.nan)
    grid = np.append(outlooks.values[MAG:, : len(owner)], no_answer, axis=1)[:, row]
    shares = [np.interp(days, OUTLOOK_DAYS, unit) for unit in np.eye(len(OUTLOOK_DAYS))]
    mag, low, high = np.einsum("qpd,dp->qp", grid, shares)
    last_seen = np.full(len(later), np.nan)
    for band in np.unique(later["band"]):
        own, asking = found[points["band"][found] == band], later["band"] == band
        fluxes = np.append(np.nan, points["flux"][own])
        last_seen[asking] = mag_of(fluxes[own.searchsorted(alerts[alert[asking]], "right")])
    return records(
        LATER,
        alert=alert,
        point=found[place],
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
    mags, bands = np.full(len(later), np.nan), np.array(fits.model.band_names)[later["band"]]
    for c in np.unique(alert[fits.records["status"][alert] == OK]):
        own, coordinates = alert == c, fits.solutions[c, COORDINATES]
        flux = fits.model.evaluate(coordinates, later["mjd"][own], bands[own]).flux
        mags[own] = mag_of(np.fmax(flux * fits.records["flux_norm"][c], 1e-9))
    return mags


def median_error(answers: np.ndarray, truth: np.ndarray) -> float:
    """The median absolute error where the truth is known, a missing answer's being infinite."""
    errors = np.where(np.isnan(answers), np.inf, np.abs(answers - truth))[np.isfinite(truth)]
    return float(np.median(errors)) if len(errors) else np.nan


def object_mean(values: np.ndarray, alerts: np.ndarray) -> float:
    """The mean of one value an alert, with every object counting the same."""
    keys = np.unique(alerts["set"], return_inverse=True)[1] * 2**40 + alerts["object"]
    owner, counts = np.unique(keys, return_inverse=True, return_counts=True)[1:]
    return float(np.average(values, weights=1 / counts[owner])) if len(values) else np.nan


def coverage(alerts: np.ndarray, own_class: bool = False) -> float:
    """How often a known peak lies in the interval, or in its class's; each object counts alike."""
    alerts = alerts[np.isfinite(alerts["true_mjd"])]
    low, high = alerts["peak_mjd_lo"], alerts["peak_mjd_hi"]
    if own_class:
        _, low, high = alerts["own_class_peak"].T
    return object_mean((low <= alerts["true_mjd"]) & (alerts["true_mjd"] <= high), alerts)


def mag_coverage(later: np.ndarray) -> float:
    """How often a later detection lies in the 68% band, its own error added in quadrature."""
    miss = later["true_mag"] - later["mag"]
    width = np.where(miss < 0, later["mag_lo"], later["mag_hi"]) - later["mag"]
    inside = np.abs(miss) <= np.hypot(width, later["true_mag_err"])
    return float(inside.mean()) if len(later) else np.nan


def latest(alerts: np.ndarray) -> np.ndarray:
    """Each object's last alert among these."""
    owners = alerts[["set", "object"]]
    return alerts[np.append(owners[1:] != owners[:-1], True)] if len(alerts) else alerts


def called(alerts: np.ndarray) -> np.ndarray:
    """Each alert's most probable broad class; empty where there is no answer."""
    best = np.array(GROUPS)[alerts["chances"].argmax(axis=1)]
    return np.where(np.isnan(alerts["chances"][:, 0]), "", best)


def mix_weights(alerts: np.ndarray, mix: dict[str, float]) -> np.ndarray:
    """Weights under which the alerts' classes have the shares of `mix`; 0 for other classes."""
    weights = np.zeros(len(alerts))
    for group, share in mix.items():
        own = alerts["group"] == group
        weights[own] = share / max(own.sum(), 1)
    return weights


def f1_scores(alerts: np.ndarray, mix: dict[str, float]) -> np.ndarray:
    """The F1 score of each class of `mix`, by the most probable of all seven classes."""
    weights, calls = mix_weights(alerts, mix), called(alerts)
    sides = [(alerts["group"] == group, calls == group) for group in mix]
    return np.array([2 * weights @ (a & b) / (weights @ a + weights @ b + 1e-12) for a, b in sides])
