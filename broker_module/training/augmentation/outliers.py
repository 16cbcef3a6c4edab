"""Bad photometry, by which a forecast must not be moved."""

from __future__ import annotations

import numpy as np

from broker_module.photometry import DETECTION_SNR, FORCED, LIMIT
from broker_module.training.datasets.sample import join

# Of the spoiled curves, the shares up to which each fault comes. In the rest any flux may be wild,
# even one that was no detection.
_FALSE_LIMITS = 0.2
_BAD_SUBTRACTIONS = 0.3
_ADDED_WILD_POINTS = 0.55
_WILD_DETECTIONS = 0.75
_WILD_SHARE = 0.06
# Among fewer detections only its small error would give a wild one away, and a network would learn
# to doubt every first detection that is precise.
_FEWEST_WITH_WILD = 3
_PRECISE_SHARE = 0.3


def spoiled(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The curve with a few wild points, added or in place of good ones, or with false limits."""
    found = np.flatnonzero(points["detected"])
    if not len(found):
        return points
    fault = rng.uniform(0, 1 if len(found) >= _FEWEST_WITH_WILD else _BAD_SUBTRACTIONS)
    places = rng.choice(found, 3 if fault < _FALSE_LIMITS else 1 + len(found) // 20)
    bad = points[places]
    kept = points
    faintest = np.abs(points["flux"][found]).min()
    if fault < _FALSE_LIMITS:
        bad["mjd"] = bad["mjd"][0] + np.arange(3) + 0.5
        bad["kind"] = LIMIT
        bad["detected"] = False
        bad["flux"] = faintest * rng.uniform(0.3, 1)
        bad["flux_err"] = bad["flux"] / DETECTION_SNR
    elif fault < _BAD_SUBTRACTIONS:  # of the host, long before
        bad["mjd"] = points["mjd"][0] - rng.uniform(40, 700, len(bad))
        bad["flux"] = faintest * rng.choice([-1, 1], len(bad))
        bad["flux_err"] = faintest / 6
    else:
        bad["flux"] *= _wild_factors(len(bad), rng)
        days_aside = rng.uniform(-2, 2, len(bad))
        if fault < _ADDED_WILD_POINTS:
            bad["mjd"] += days_aside
        elif fault < _WILD_DETECTIONS:
            kept = np.delete(points, places)
        else:
            return _with_wild_fluxes(points, rng)
    both = join([kept, bad[bad["mjd"] <= points["mjd"][-1]]]).points
    return both[np.argsort(both["mjd"], kind="stable")]


def with_smaller_errors(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """At times, the curve as a survey that claims more precision would report its detections.

    At a first detection the error is among the few inputs, and a network leans on it too hard.
    """
    if rng.random() > _PRECISE_SHARE:
        return points
    points = points.copy()
    points["flux_err"][points["detected"]] *= rng.uniform(0.25, 1.0)
    return points


def _wild_factors(count: int, rng: np.random.Generator) -> np.ndarray:
    return np.exp(rng.uniform(0.5, 2.3, count) * rng.choice([-1, 1], count))


def _with_wild_fluxes(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    points = points.copy()
    wild = (points["kind"] != LIMIT) & (rng.random(len(points)) < _WILD_SHARE)
    points["flux"][wild] *= _wild_factors(wild.sum(), rng)
    is_significant = np.abs(points["flux"]) > DETECTION_SNR * points["flux_err"]
    redecided = wild & (points["kind"] == FORCED)
    points["detected"][redecided] = is_significant[redecided]
    return points
