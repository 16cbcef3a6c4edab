"""Set the networks' confidence on objects that they did not learn from."""

from __future__ import annotations

import numpy as np

from broker_module.forecast.outputs import (
    BAND_OUTPUTS,
    CLASS_MIX,
    HIGH,
    LEVELS,
    LOW,
    MEDIAN,
    OUTPUTS,
)
from broker_module.schema.classes import CLASSES, TRANSIENTS
from broker_module.training.learning.examples import Examples
from broker_module.training.learning.learner import Learner

COVERAGE = LEVELS[HIGH] - LEVELS[LOW]
WIDEST_CHANGE = 3.0  # no interval is scaled by more than this factor
GREATEST_SHIFT = 1.0  # of a class's log odds
FEWEST_ALERTS = 50


def tune(learner: Learner, examples: Examples, shares: dict[str, float]) -> None:
    """Temper the classes' odds, move them from `shares` to CLASS_MIX, and scale each interval.

    `shares` says how often each class was shown.
    """
    found = learner.forecasts(examples)
    # Views of the last layers, with a column for each output
    curve = OUTPUTS.split(learner.layers.curve[-1])
    band = BAND_OUTPUTS.split(learner.layers.band[-1])
    bias = -1
    is_transient = examples.class_index < len(TRANSIENTS)  # or of no class

    labelled = examples.class_index >= 0
    if learner.classes and labelled.any():
        true_classes = examples.class_index[labelled].astype(int)
        power, shifts = _tempering(found.log_chances[labelled], true_classes)
        for name in learner.classes:
            shifts[CLASSES.index(name)] += np.log(CLASS_MIX[name]) - np.log(shares[name])
        curve["class_odds"] *= power
        curve["class_odds"][bias] += shifts

    for k in range(len(TRANSIENTS)):
        own = examples.class_index == k if learner.classes else is_transient
        quantiles = found.dates[own, k][:, [MEDIAN, LOW, HIGH]]
        truth = examples.days_to_peak[own]
        # Alerts before the peak are fewer and matter more: they count as much as all the rest.
        rising = truth > 0
        weights = np.where(rising, 1 / (rising.sum() + 1), 1 / (np.sum(truth <= 0) + 1))
        curve["peak_gap"][bias, k] += _log_widening(quantiles, truth, weights)

    ones = np.ones(len(examples.class_index))
    widening = _log_widening(found.brightening, examples.brightening, ones)
    curve["peak_bright_width"][bias] += widening
    curve["peak_faint_width"][bias] += widening

    weights = examples.later_weight * is_transient[:, None]
    widening = _log_widening(found.later_mags, examples.later_mag, weights, examples.later_error)
    band["bright_width"][bias] += widening
    band["faint_width"][bias] += widening


def _tempering(log_chances: np.ndarray, true_classes: np.ndarray) -> tuple[float, np.ndarray]:
    """The likeliest factor on the classes' log odds, and the shift to add to each after it.

    A network knows the few objects of a rare class too well, and so finds new ones less probable
    than it should. The shifts make it expect as many of each class as there are.
    """
    counts = np.bincount(true_classes, minlength=len(CLASSES))
    trials = []
    for power in np.linspace(0.6, 1.2, 13):
        shifts = np.zeros(len(CLASSES))
        for _ in range(15):
            odds = np.exp(power * log_chances + shifts)
            chances = odds / odds.sum(axis=1, keepdims=True)
            shifts += np.log((counts + FEWEST_ALERTS) / (chances.sum(axis=0) + FEWEST_ALERTS))
            shifts = shifts.clip(-GREATEST_SHIFT, GREATEST_SHIFT)
        likelihood = np.log(chances[np.arange(len(true_classes)), true_classes]).mean()
        trials.append((likelihood, power, shifts))
    return max(trials, key=lambda trial: trial[0])[1:]


def _log_widening(
    quantiles: np.ndarray, truth: np.ndarray, weights: np.ndarray, error: np.ndarray | float = 0.0
) -> float:
    """ln of the factor by which intervals (median, low, high) must grow to cover as they claim."""
    miss = truth - quantiles[..., 0]
    width = np.where(miss < 0, quantiles[..., 1], quantiles[..., 2]) - quantiles[..., 0]
    needed = np.sqrt(np.maximum(miss**2 - error**2, 0)) / np.abs(width)
    known = np.isfinite(needed) & (weights > 0)
    if known.sum() < FEWEST_ALERTS:
        return 0.0
    order = np.argsort(needed[known])
    covered = np.cumsum(weights[known][order], dtype=float)
    factor = needed[known][order][covered.searchsorted(COVERAGE * covered[-1])]
    return float(np.log(np.clip(factor, 1 / WIDEST_CHANGE, WIDEST_CHANGE)))
