"""Where a light curve raises alerts: a broker meets it cut off at each of them."""

from __future__ import annotations

import numpy as np

from broker_module.cleaning.nights import NIGHT_DAYS
from broker_module.training.peaks import SEASON_GAP


def pivot_of(points: np.ndarray, peak_mjd: float) -> float:
    """The date of the peak or, where that is NaN, of the most surely brightest detection."""
    brightest = ((points["flux"] - points["flux_err"]) * points["detected"]).argmax()
    return peak_mjd if np.isfinite(peak_mjd) else points["mjd"][brightest]


def detections_of(points: np.ndarray, peak_mjd: float) -> np.ndarray:
    """The places of the transient's own detections.

    Those more than a season's gap before the run that leads to the peak belong to something else.
    They stay in the history, but raise no alert of this transient.
    """
    found = np.flatnonzero(points["detected"] & (points["flux"] > 0))
    times = points["mjd"][found]
    gaps = np.flatnonzero(np.diff(np.append(times[times < peak_mjd], peak_mjd)) > SEASON_GAP)
    return found[gaps[-1] + 1 :] if len(gaps) else found


def early_alerts_of(points: np.ndarray, peak_mjd: float) -> np.ndarray:
    """The places of its first detections, which are too few for a fit."""
    found = detections_of(points, peak_mjd)
    return found[: len(found) - len(alerts_of(points, peak_mjd))]


def alerts_of(points: np.ndarray, peak_mjd: float) -> np.ndarray:
    """The places of its third and later detections, once they span two nights."""
    found = detections_of(points, peak_mjd)
    times = points["mjd"][found]
    return found[2:][times[2:] - times[:1] > NIGHT_DAYS]
