"""What the scorer takes: the forecast at each alert, beside what happened."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, NamedTuple

import numpy as np

from broker_module.schema.classes import CLASSES
from broker_module.schema.dtypes import dtype_of

COMPLETE_DAYS = 100.0  # after its peak, a light curve is complete
USUAL_RISE_DAYS = 15.0  # from the first detection to the peak, where that is not known

_CLASS_NAME = f"U{max(map(len, CLASSES))}"


class AlertOutcome:
    """One alert. A number is NaN where the truth is not known, or the forecast gave no answer."""

    source: int  # the same for all the alerts of a source, and not negative
    mjd: float
    age: float  # days after the first detection
    rank: int  # 1 for the first detection, 2 for the second...

    # What happened
    true_class: Annotated[str, _CLASS_NAME]  # one of CLASSES, or empty
    true_peak_mjd: float
    true_peak_mag: float

    # What was forecast, under the names that a packet has
    probabilities: Annotated[np.ndarray, "f8", len(CLASSES)]
    p_rising: float
    peak_mjd: float
    peak_mjd_lo: float
    peak_mjd_hi: float
    peak_mag: float
    peak_mag_lo: float
    peak_mag_hi: float
    own_class_mjd_lo: float  # the interval that `class_peaks` gives for the true class
    own_class_mjd_hi: float

    # What could be said without a forecast
    peak_blue_mjd: float  # the fitted model's own peak
    latest_mag: float  # of the alert's own detection
    brightest_mag: float  # so far


class LaterDetection:
    """A detection on a later night than an alert, beside what the alert said of it.

    Where non-detections are graded too, they are marked.
    """

    source: int
    alert: int  # its place among the alerts
    days: float  # after the alert

    # What happened
    true_mag: float
    true_mag_err: float
    depth_mag: float  # the faintest that the exposure could have measured
    is_undetected: bool  # it is a limit, or a forced flux that raised no alert
    is_limit: bool  # the source was fainter than `true_mag`, which is the depth

    # What was forecast
    mag: float
    mag_lo: float
    mag_hi: float

    # What could be said without a forecast
    last_seen_mag: float  # in its band
    model_mag: float  # the fitted model's own; dereddened if the fit was


ALERT_OUTCOME = dtype_of(AlertOutcome)
LATER_DETECTION = dtype_of(LaterDetection)
# The fields of an AlertOutcome that are copied from a packet or a fit
AS_IN_A_PACKET = (
    *("p_rising", "peak_mjd", "peak_mjd_lo", "peak_mjd_hi", "peak_blue_mjd"),
    *("peak_mag", "peak_mag_lo", "peak_mag_hi"),
)


class Outcomes(NamedTuple):
    """The alerts of some sources, and the detections that followed them."""

    alerts: np.ndarray  # ALERT_OUTCOME
    later: np.ndarray  # LATER_DETECTION


def joined(parts: Sequence[Outcomes]) -> Outcomes:
    """Several as one. The sources of different parts stay apart, whatever their numbers."""
    alerts = np.concatenate([np.zeros(0, ALERT_OUTCOME), *(part.alerts for part in parts)])
    later = np.concatenate([np.zeros(0, LATER_DETECTION), *(part.later for part in parts)])
    n_alerts = [len(part.alerts) for part in parts]
    n_later = [len(part.later) for part in parts]
    n_sources = [part.alerts["source"].max(initial=-1) + 1 for part in parts]
    first_alert = np.cumsum([0, *n_alerts])[:-1]
    first_source = np.cumsum([0, *n_sources])[:-1]
    alerts["source"] += first_source.repeat(n_alerts)
    later["source"] += first_source.repeat(n_later)
    later["alert"] += first_alert.repeat(n_later)
    return Outcomes(alerts, later)


def count_sources(rows: np.ndarray) -> int:
    """How many sources these alerts, or later detections, are of."""
    return len(np.unique(rows["source"]))


def phases(alerts: np.ndarray) -> np.ndarray:
    """Each alert's days after the true peak; NaN where that is not known."""
    return alerts["mjd"] - alerts["true_peak_mjd"]


def rising(alerts: np.ndarray) -> np.ndarray:
    """The alerts that are known to have come before their source's peak."""
    return alerts[phases(alerts) < 0]


def of_classes(alerts: np.ndarray, *names: str) -> np.ndarray:
    """The alerts of the sources that truly are of one of these classes."""
    return alerts[np.isin(alerts["true_class"], names)]


def latest(alerts: np.ndarray) -> np.ndarray:
    """Each source's last alert among these, which may come in any order."""
    order = np.lexsort((alerts["mjd"], alerts["source"]))
    is_last = np.diff(alerts["source"][order], append=-1) != 0
    return alerts[order[is_last]]


def at_age(alerts: np.ndarray, days: float) -> np.ndarray:
    """Each source's last alert within so many days of its first detection."""
    return latest(alerts[alerts["age"] <= days])


def when_complete(alerts: np.ndarray) -> np.ndarray:
    """Each source's last alert until COMPLETE_DAYS past its peak."""
    phase = phases(alerts)
    phase = np.where(np.isnan(phase), alerts["age"] - USUAL_RISE_DAYS, phase)
    return latest(alerts[phase < COMPLETE_DAYS])
