"""The class that each alert is called, against the true one.

A mix gives classes their shares of the sources. Alerts are weighted to it, so that a figure does
not depend on which classes a catalogue happens to favour. Other classes are then left out.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from broker_module.schema.classes import CLASS_NAMED, CLASSES, VARIABLES
from broker_module.scoring.outcomes import of_classes
from broker_module.scoring.score import Score, share

Mix = Mapping[str, float]

NATURAL_MIX = {"ia": 0.73, "ii": 0.2, "ibc": 0.05, "slsn": 0.02}  # of ZTF's classified supernovae
NO_CALL = ""


def called(alerts: np.ndarray) -> np.ndarray:
    """Each alert's class, of those that have a probability; else NO_CALL.

    Each probability is divided by the root of its class's share. A rare class is seldom the most
    probable, and could otherwise not be found.
    """
    probabilities = alerts["probabilities"] / np.sqrt([CLASS_NAMED[c].share for c in CLASSES])
    best = np.array(CLASSES)[np.nan_to_num(probabilities, nan=-1).argmax(axis=1)]
    return np.where(np.isnan(probabilities).all(axis=1), NO_CALL, best)


def mix_weights(true_classes: np.ndarray, mix: Mix) -> np.ndarray:
    """Weights under which the classes have the shares of `mix`; 0 for other classes."""
    weights = np.zeros(len(true_classes))
    for name, class_share in mix.items():
        is_of_class = true_classes == name
        weights[is_of_class] = class_share / max(is_of_class.sum(), 1)
    return weights


def accuracy(alerts: np.ndarray, mix: Mix | None = None) -> Score:
    """The share that is called by its true class, of the alerts that have one."""
    alerts = of_classes(alerts, *CLASSES)
    weights = mix_weights(alerts["true_class"], mix) if mix else None
    return share(called(alerts) == alerts["true_class"], alerts["source"], weights)


def called_right(alerts: np.ndarray) -> Score:
    """As `accuracy`, but a variable source is right whenever it is not called a transient."""
    alerts = of_classes(alerts, *CLASSES)
    calls = called(alerts)
    is_variable = np.isin(alerts["true_class"], VARIABLES)
    is_dismissed = np.isin(calls, (*VARIABLES, NO_CALL))
    is_right = np.where(is_variable, is_dismissed, calls == alerts["true_class"])
    return share(is_right, alerts["source"])


def f1(alerts: np.ndarray, mix: Mix, name: str) -> Score:
    """The F1 score of one class of `mix`; NaN if no alert is of that class."""
    return _mean_f1(alerts, mix, [name])


def macro_f1(alerts: np.ndarray, mix: Mix) -> Score:
    """The mean F1 score of the classes of `mix` that any alert is of."""
    return _mean_f1(alerts, mix, list(mix))


def _mean_f1(alerts: np.ndarray, mix: Mix, names: Sequence[str]) -> Score:
    alerts = of_classes(alerts, *mix)
    calls = called(alerts)
    present = [name for name in names if name in alerts["true_class"]]

    def statistic(rows: np.ndarray) -> float:
        true_classes = alerts["true_class"][rows]
        weights = mix_weights(true_classes, mix)
        scores = [_f1(true_classes == name, calls[rows] == name, weights) for name in present]
        return float(np.mean(scores)) if scores else np.nan

    return Score(statistic, alerts["source"])


def _f1(is_true: np.ndarray, is_called: np.ndarray, weights: np.ndarray) -> float:
    found = weights @ (is_true & is_called)
    return 2 * found / (weights @ is_true + weights @ is_called) if found else 0.0
