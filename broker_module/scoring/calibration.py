"""Whether probabilities are true: what was said, in bins, against how often it happened."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from broker_module.schema.classes import CLASSES
from broker_module.scoring.classes import NATURAL_MIX, Mix, mix_weights
from broker_module.scoring.outcomes import at_age, latest, of_classes, phases
from broker_module.scoring.score import Score, share

N_BINS = 5  # of equal width, from 0 to 1
# Days after the first detection. Alerts are chosen by age alone, since a choice by the true peak
# would tell of the class.
AGES = (5, 10, 20, 100)


class Bin(NamedTuple):
    """The alerts whose probability lies in one range. With none, its numbers are NaN."""

    said: float  # their mean probability
    happened: Score
    effective_sources: float  # unequal weights leave fewer sources' worth than there are


def class_calibration(alerts: np.ndarray, mix: Mix) -> dict[str, list[Bin]]:
    """Each class's bins, from each source's alerts at AGES, with the sources weighted to `mix`."""
    sources = latest(alerts)
    source_weights = mix_weights(sources["true_class"], mix)
    chosen = _at_ages(alerts)
    weights = source_weights[sources["source"].searchsorted(chosen["source"])]
    return {
        name: _bins(said, chosen["true_class"] == name, chosen["source"], weights)
        for name, said in zip(CLASSES, chosen["probabilities"].T)
    }


def ia_calibration(alerts: np.ndarray) -> list[Bin]:
    """The bins of `p_ia` over the four supernova classes' sum, on supernovae as they come."""
    chosen = _at_ages(of_classes(alerts, *NATURAL_MIX))
    columns = dict(zip(CLASSES, chosen["probabilities"].T))
    said = columns["ia"] / sum(columns[name] for name in NATURAL_MIX)
    return _bins(said, chosen["true_class"] == "ia", chosen["source"], np.ones(len(chosen)))


def _at_ages(alerts: np.ndarray) -> np.ndarray:
    answered = alerts[np.isfinite(alerts["probabilities"]).any(axis=1)]
    return np.concatenate([at_age(answered, age) for age in AGES])


def rising_calibration(alerts: np.ndarray) -> list[Bin]:
    """The bins of `p_rising`, from every alert whose true peak is known."""
    dated = alerts[np.isfinite(alerts["true_peak_mjd"])]
    return _bins(dated["p_rising"], phases(dated) < 0, dated["source"], np.ones(len(dated)))


def _bins(
    said: np.ndarray, happened: np.ndarray, sources: np.ndarray, weights: np.ndarray
) -> list[Bin]:
    places = np.minimum(np.floor(said * N_BINS), N_BINS - 1)
    members = [(places == place) & (weights > 0) for place in range(N_BINS)]
    return [_bin(said[own], happened[own], sources[own], weights[own]) for own in members]


def _bin(said: np.ndarray, happened: np.ndarray, sources: np.ndarray, weights: np.ndarray) -> Bin:
    how_often = share(happened, sources, weights)
    if not how_often.count:
        return Bin(np.nan, how_often, np.nan)
    evenness = weights.mean() ** 2 / np.mean(weights**2)
    return Bin(float(np.average(said, weights=weights)), how_often, how_often.n_sources * evenness)
