"""Set the networks' confidence on objects that they did not learn from."""

from __future__ import annotations

from collections import Counter

import numpy as np

from broker_module.cleaning.nights import NIGHT_DAYS
from broker_module.forecast.outputs import (
    BAND_OUTPUTS,
    CLASS_MIX,
    HIGH,
    LEVELS,
    LOW,
    MEDIAN,
    OUTPUTS,
)
from broker_module.photometry import DETECTION_SNR, FLUX_PER_MAG
from broker_module.schema.classes import CLASSES, TRANSIENTS
from broker_module.training.learning.examples import Examples
from broker_module.training.learning.learner import Learner
from broker_module.training.learning.loss import Forecasts

COVERAGE = LEVELS[HIGH] - LEVELS[LOW]
WIDEST_CHANGE = 3.0  # no interval is scaled by more than this factor
GREATEST_SHIFT = 1.0  # of a class's log odds
FEWEST_ALERTS = 50
FEWEST_PEAKS = 20  # a class with fewer to tune on has its dates' intervals widened at least so:
RARE_WIDENING = np.log(1.25)
STIFFNESS = 0.003  # of a widening that varies from alert to alert, against its fit to many alerts
PEAK_STIFFNESS = 0.5  # the same for a peak, of which each object has only one
TELLING_ALERTS = 1000  # with fewer it is stiffer
STEPS = 20  # of that fit
STEP_SIZE = 1.5  # about the spread of what is fitted, over its density at the quantile
_BIAS = -1  # the row of a layer


def tune_classes(learner: Learner, examples: Examples, shares: dict[str, float]) -> None:
    """Temper the classes' odds, and move them from `shares` to CLASS_MIX.

    `shares` says how often each class was shown with no redshift, as most sources come.
    """
    labelled = examples.class_index >= 0
    if not (learner.classes and labelled.any()):
        return
    log_chances = learner.forecasts(examples).log_chances[labelled]
    power, shifts = _tempering(log_chances, examples.class_index[labelled].astype(int))
    for name in learner.classes:
        shifts[CLASSES.index(name)] += np.log(CLASS_MIX[name]) - np.log(shares[name])
    odds = OUTPUTS.split(learner.layers.curve[-1])["class_odds"]  # a view of the last layer
    odds *= power
    odds[_BIAS] += shifts


def tune_peaks(learner: Learner, examples: Examples, n_peaks: Counter[str]) -> None:
    """Scale the intervals of the peak's date and magnitude until they cover as they claim.

    `n_peaks` says, for each class, how many real objects with a known peak the examples are of.
    """
    found = learner.forecasts(examples)
    curve = OUTPUTS.split(learner.layers.curve[-1])  # views of the last layer, by output
    curve["peak_gap"] += _date_widenings(found, examples, bool(learner.classes), n_peaks)[..., None]

    needed = _log_needed(found.brightening, examples.brightening)
    weights = _is_transient(examples)
    widening = _varying_widening(needed, weights, found.curve_hidden, PEAK_STIFFNESS)
    curve["peak_bright_width"] += widening
    curve["peak_faint_width"] += widening


def tune_outlook(learner: Learner, examples: Examples) -> None:
    """The same for the magnitudes ahead, against the clear detections of later nights."""
    found = learner.forecasts(examples)
    needed = _log_needed(found.later_mags, examples.later_mag, examples.later_error)
    rows = np.arange(len(needed))[:, None]
    hidden = found.band_hidden[rows, examples.later_band.astype(int)]
    is_clear = examples.later_error < 1 / (DETECTION_SNR * FLUX_PER_MAG)
    counts = is_clear & (examples.later_days > NIGHT_DAYS) & _is_transient(examples)[:, None]
    widening = _varying_widening(needed, examples.later_weight * counts, hidden)
    band = BAND_OUTPUTS.split(learner.layers.band[-1])
    band["bright_width"] += widening[:, None]
    band["faint_width"] += widening[:, None]


def _is_transient(examples: Examples) -> np.ndarray:
    """Or of no known class."""
    return examples.class_index < len(TRANSIENTS)


def _date_widenings(
    found: Forecasts, examples: Examples, has_classes: bool, n_peaks: Counter[str]
) -> np.ndarray:
    """A column for each transient class. They vary alike, as few objects are of a rare one."""
    n_classes = len(TRANSIENTS)
    truth = examples.days_to_peak
    own = examples.class_index[:, None] == np.arange(n_classes)
    if not has_classes:
        own[:] = examples.class_index[:, None] < n_classes
    # Alerts before the peak matter more: they count at least as much as all the rest.
    is_rising = (truth > 0)[:, None]
    emphasis = (own & (truth <= 0)[:, None]).sum(axis=0) / ((own & is_rising).sum(axis=0) + 1)
    weights = own * np.where(is_rising, np.maximum(emphasis, 1), 1)

    needed = _log_needed(found.dates[..., [MEDIAN, LOW, HIGH]], truth[:, None])
    of_own_class = needed[np.arange(len(needed)), own.argmax(axis=1)]
    shared = _varying_widening(
        of_own_class, weights.sum(axis=1), found.curve_hidden, PEAK_STIFFNESS
    )
    left = needed - (found.curve_hidden @ shared[:_BIAS] + shared[_BIAS])[:, None]
    columns = np.tile(shared[:, None], n_classes)
    widenings = np.array([_log_widening(left[:, k], weights[:, k]) for k in range(n_classes)])
    # A network knows the few objects of a rare class too well, and fewer still are left to show it.
    is_rare = np.array([has_classes and n_peaks[name] < FEWEST_PEAKS for name in TRANSIENTS])
    columns[_BIAS] += np.where(is_rare, np.maximum(widenings, RARE_WIDENING), widenings)
    return columns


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


def _log_needed(
    quantiles: np.ndarray, truth: np.ndarray, error: np.ndarray | float = 0.0
) -> np.ndarray:
    """ln of the factor by which each interval (median, low, high) must grow to hold its truth."""
    miss = truth - quantiles[..., 0]
    width = np.where(miss < 0, quantiles[..., 1], quantiles[..., 2]) - quantiles[..., 0]
    needed = np.sqrt(np.maximum(miss**2 - error**2, 0)) / np.abs(width)
    return np.log(needed.clip(1 / WIDEST_CHANGE, WIDEST_CHANGE))


def _log_widening(needed: np.ndarray, weights: np.ndarray) -> float:
    """The one widening with which the intervals cover as they claim."""
    known = np.isfinite(needed) & (weights > 0)
    if known.sum() < FEWEST_ALERTS:
        return 0.0
    order = np.argsort(needed[known])
    covered = np.cumsum(weights[known][order], dtype=float)
    return float(needed[known][order][covered.searchsorted(COVERAGE * covered[-1])])


def _varying_widening(
    needed: np.ndarray, weights: np.ndarray, hidden: np.ndarray, stiffness: float = STIFFNESS
) -> np.ndarray:
    """A column to add to a last layer, with which every kind of alert is covered as claimed.

    A network is too sure where it had few objects, as in a deep survey, and not sure enough where
    its views were noisier than the sky. So the widening is a quantile regression on its last
    hidden values.
    """
    known = np.isfinite(needed) & (weights > 0)
    if known.sum() < FEWEST_ALERTS:
        return np.zeros(hidden.shape[-1] + 1)
    needed = needed[known]
    weights = weights[known] / weights[known].sum()
    mean = hidden[known].mean(axis=0)
    spread = hidden[known].std(axis=0) + 0.1 * hidden[known].std() + 1e-6
    values = (hidden[known] - mean) / spread
    stiffness *= 1 + TELLING_ALERTS / known.any(axis=tuple(range(1, known.ndim))).sum()
    slopes = np.zeros(len(mean), np.float32)
    normal = (values.T * weights.astype(np.float32)) @ values + stiffness * np.eye(len(mean))
    for _ in range(STEPS):
        left = needed - values @ slopes
        excess = COVERAGE - (left <= _log_widening(left, weights))
        pull = values.T @ (weights * excess).astype(np.float32) - stiffness * slopes
        slopes += np.linalg.solve(normal, pull).astype(np.float32) * STEP_SIZE
    level = _log_widening(needed - values @ slopes, weights)
    return np.append(slopes / spread, level - mean @ (slopes / spread))
