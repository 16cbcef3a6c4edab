"""Run the forecast at every alert of objects with known peaks, and measure how it did."""

from __future__ import annotations

import numpy as np

from broker_module.model.rainbow import DEFAULT_MODEL, Model
from broker_module.photometry import AB_ZERO_POINT
from broker_module.results.stages import fit_curves
from broker_module.training.cuts import alerts_of, detections_of
from broker_module.training.sample import Sample, join, records

FORECAST_FIELDS = ("peak_mjd", "peak_mjd_lo", "peak_mjd_hi", "p_rising", "peak_mag")
ALERT = np.dtype(
    [
        ("set", "U16"),
        ("group", "U8"),
        ("object", "i8"),  # its place in the sample
        ("stop", "i8"),  # the alert's curve is the object's first `stop` points
        ("mjd", "f8"),
        ("phase", "f8"),  # days after the true peak
        ("true_mjd", "f8"),
        ("true_mjd_err", "f8"),
        ("true_mag", "f8"),
        ("fitted", "?"),  # the true date is a published one
        ("first_mjd", "f8"),  # the first detection
        ("brightest_mjd", "f8"),  # the brightest so far
        ("brightest_mag", "f8"),
        *((name, "f8") for name in (*FORECAST_FIELDS, "peak_blue_mjd")),  # NaN for no answer
    ]
)


def forecast_alerts(
    sample: Sample, peaks: np.ndarray, split: str = "test", model: Model = DEFAULT_MODEL
) -> np.ndarray:
    """An ALERT for each alert of the split's objects. The fit gets no class and no redshift."""
    parts = [np.zeros(0, ALERT)]
    for i in np.flatnonzero(
        (sample.objects["split"] == split) & np.isfinite(peaks["mjd"])
    ).tolist():
        points, peak = sample.curve(i), peaks[i]
        alerts = alerts_of(points, peak["mjd"])
        if not len(alerts):
            continue
        found = detections_of(points, peak["mjd"])
        flux = points["flux"][found]
        record_holders = np.where(flux == np.maximum.accumulate(flux), found, 0)
        brightest = points[np.maximum.accumulate(record_holders)[np.searchsorted(found, alerts)]]
        fitted = np.concatenate(
            [
                fit_curves(join([points[: alert + 1] for alert in some]), None, model).records
                for some in np.array_split(alerts, len(alerts) // 100 + 1)
            ]
        )
        parts.append(
            records(
                ALERT,
                stop=alerts + 1,
                set=sample.name,
                group=sample.objects["group"][i],
                object=i,
                mjd=points["mjd"][alerts],
                phase=points["mjd"][alerts] - peak["mjd"],
                true_mjd=peak["mjd"],
                true_mjd_err=peak["mjd_err"],
                true_mag=peak["mag"],
                fitted=peak["fitted"],
                first_mjd=points["mjd"][found[0]],
                brightest_mjd=brightest["mjd"],
                brightest_mag=AB_ZERO_POINT - 2.5 * np.log10(brightest["flux"]),
                **{name: fitted[name] for name in (*FORECAST_FIELDS, "peak_blue_mjd")},
            )
        )
    return np.concatenate(parts)


def median_error(answers: np.ndarray, truth: np.ndarray) -> float:
    """The median absolute error, a missing answer counting as an infinite one."""
    errors = np.where(np.isnan(answers), np.inf, np.abs(answers - truth))
    return float(np.median(errors)) if len(errors) else np.nan


def object_mean(values: np.ndarray, alerts: np.ndarray) -> float:
    """The mean of one value an alert, with every object counting the same."""
    keys = np.unique(alerts["set"], return_inverse=True)[1] * 2**40 + alerts["object"]
    owner, counts = np.unique(keys, return_inverse=True, return_counts=True)[1:]
    return float(np.average(values, weights=1 / counts[owner])) if len(values) else np.nan


def coverage(alerts: np.ndarray, truth: np.ndarray | None = None) -> float:
    """How often the true peak lies inside the interval, objects weighted equally."""
    truth = alerts["true_mjd"] if truth is None else truth
    return object_mean((alerts["peak_mjd_lo"] <= truth) & (truth <= alerts["peak_mjd_hi"]), alerts)
