"""The date and the magnitude of the peak, on the alerts whose true peak is known."""

from __future__ import annotations

import numpy as np

from broker_module.scoring.score import Score, median_bias, median_error, share


def date_error(alerts: np.ndarray, dates: np.ndarray | None = None) -> Score:
    """The median error in days of `peak_mjd`, or of a baseline's `dates`."""
    dates = alerts["peak_mjd"] if dates is None else dates
    return median_error(dates, alerts["true_peak_mjd"], alerts["source"])


def date_coverage(alerts: np.ndarray, own_class: bool = False) -> Score:
    """How often the peak lies in the interval, or in its own class's. Each source counts alike."""
    alerts = alerts[np.isfinite(alerts["true_peak_mjd"])]
    interval = "own_class_mjd" if own_class else "peak_mjd"
    _, source, n_alerts = np.unique(alerts["source"], return_inverse=True, return_counts=True)
    return share(_inside(alerts, interval, "true_peak_mjd"), source, 1 / n_alerts[source])


def peak_mag_error(alerts: np.ndarray, answer: str = "peak_mag") -> Score:
    """The median error of the forecast, or of the baseline in the field `answer`."""
    return median_error(alerts[answer], alerts["true_peak_mag"], alerts["source"])


def peak_mag_bias(alerts: np.ndarray) -> Score:
    """Positive if the forecasts are too faint."""
    return median_bias(alerts["peak_mag"] - alerts["true_peak_mag"], alerts["source"])


def peak_mag_coverage(alerts: np.ndarray) -> Score:
    """How often the peak's magnitude lies in its interval. Each alert counts alike."""
    alerts = alerts[np.isfinite(alerts["true_peak_mag"])]
    return share(_inside(alerts, "peak_mag", "true_peak_mag"), alerts["source"])


def _inside(alerts: np.ndarray, interval: str, truth: str) -> np.ndarray:
    return (alerts[f"{interval}_lo"] <= alerts[truth]) & (alerts[truth] <= alerts[f"{interval}_hi"])
