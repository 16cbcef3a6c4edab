"""The magnitudes ahead, against the detections that followed."""

from __future__ import annotations

import numpy as np

from broker_module.scoring.score import Score, median_error, share

# Nights ahead, and the days after the alert between which they lie
HORIZONS = {"1-2": (0.5, 2.5), "3-5": (2.5, 5.5), "6-9": (5.5, 9.5), "10-14": (9.5, 14.5)}


def by_horizon(later: np.ndarray) -> dict[str, np.ndarray]:
    """The detections of each of HORIZONS."""
    days = later["days"]
    return {name: later[(days > start) & (days <= end)] for name, (start, end) in HORIZONS.items()}


def within_horizons(later: np.ndarray) -> np.ndarray:
    """The detections before the end of the last of HORIZONS."""
    return later[later["days"] < max(end for _, end in HORIZONS.values())]


def mag_error(later: np.ndarray, answer: str = "mag") -> Score:
    """The median error of the forecast, or of the baseline in the field `answer`."""
    return median_error(later[answer], later["true_mag"], later["source"])


def mag_bias(later: np.ndarray) -> Score:
    """The median of the answers less the truth: negative if they are too bright."""
    miss = later["mag"] - later["true_mag"]
    answered = np.isfinite(miss)
    return Score(lambda rows: float(np.median(miss[answered][rows])), later["source"][answered])


def mag_coverage(later: np.ndarray) -> Score:
    """How often a detection lies in the 68% interval, its own error added in quadrature."""
    miss = later["true_mag"] - later["mag"]
    width = np.where(miss < 0, later["mag_lo"], later["mag_hi"]) - later["mag"]
    return share(np.abs(miss) <= np.hypot(width, later["true_mag_err"]), later["source"])
