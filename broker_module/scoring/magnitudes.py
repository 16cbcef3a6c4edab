"""The magnitudes ahead, against the exposures that followed."""

from __future__ import annotations

import numpy as np

from broker_module.photometry import flux_of
from broker_module.scoring.score import CLAIMED, Score, median_bias, median_error, percentile, share

# Nights ahead, and the days after the alert between which they lie
HORIZONS = {"1-2": (0.5, 2.5), "3-5": (2.5, 5.5), "6-9": (5.5, 9.5), "10-14": (9.5, 14.5)}
LAST_HORIZON_DAYS = max(end for _, end in HORIZONS.values())


def by_horizon(later: np.ndarray) -> dict[str, np.ndarray]:
    """The detections of each of HORIZONS."""
    days = later["days"]
    return {name: later[(days > start) & (days <= end)] for name, (start, end) in HORIZONS.items()}


def within_horizons(later: np.ndarray) -> np.ndarray:
    """The detections before the end of the last of HORIZONS."""
    return later[later["days"] < LAST_HORIZON_DAYS]


def is_deep_enough(later: np.ndarray) -> np.ndarray:
    """Which exposures would have measured the source anywhere in its interval.

    Detections alone favour the sources that stayed bright. This choice does not ask what happened,
    and a non-detection among them lies outside the interval for certain.
    """
    depth_err = later["true_mag_err"] * flux_of(later["true_mag"]) / flux_of(later["depth_mag"])
    faint_end = later["mag"] + np.hypot(later["mag_hi"] - later["mag"], depth_err)
    return ~(later["depth_mag"] <= faint_end)  # a missing answer stays in, as a miss


def limits_foreseen(later: np.ndarray, answer: str = "mag") -> Score:
    """The share of the limits that are brighter than the forecast, or the baseline `answer`."""
    later = later[later["is_limit"]]
    return share(later[answer] >= later["true_mag"], later["source"])


def _truth(later: np.ndarray, answer: str = "mag") -> np.ndarray:
    """The measured magnitude or, of all that a limit allows, the one nearest to the answer."""
    return np.where(later["is_limit"], np.fmax(later["true_mag"], later[answer]), later["true_mag"])


def mag_error(later: np.ndarray, answer: str = "mag") -> Score:
    """The median error of the forecast, or of the baseline in the field `answer`."""
    return median_error(later[answer], _truth(later, answer), later["source"])


def mag_bias(later: np.ndarray) -> Score:
    """The median of the answers less the truth: negative if they are too bright."""
    return median_bias(later["mag"] - _truth(later), later["source"])


def mag_coverage(later: np.ndarray) -> Score:
    """How often a detection lies in the 68% interval, its own error added in quadrature."""
    miss, width = _miss_and_width(later)
    return share(np.abs(miss) <= np.hypot(width, later["true_mag_err"]), later["source"])


def unanswered(later: np.ndarray) -> Score:
    """The share that had no forecast, all of which count as misses."""
    return share(np.isnan(later["mag"]), later["source"])


def needed_widening(later: np.ndarray) -> float:
    """The factor on the intervals with which `mag_coverage` would be what they claim."""
    miss, width = _miss_and_width(later)
    needed = np.sqrt(np.maximum(miss**2 - later["true_mag_err"] ** 2, 0)) / np.abs(width)
    return float(percentile(needed, 100 * CLAIMED))


def _miss_and_width(later: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How far the truth lies from the forecast, and how far the interval's end on that side."""
    miss = _truth(later) - later["mag"]
    return miss, np.where(miss < 0, later["mag_lo"], later["mag_hi"]) - later["mag"]
