"""Whether a new forecast is better than an old one, from their answers to the same alerts."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from broker_module.scoring import classes, magnitudes, peaks
from broker_module.scoring.outcomes import Outcomes, latest, rising
from broker_module.scoring.report import DAYS, FEWEST_SOURCES, MAG, SHARE
from broker_module.scoring.score import CLAIMED, Score, gain

CLEAR_SIGMAS = 2.0
# A smaller change is of no use to anybody, however sure it is.
LEAST_GAIN = {MAG: 0.001, DAYS: 0.05, SHARE: 0.01}
BETTER, WORSE, SAME, TOO_FEW = "better", "worse", "no clear change", "too few"
MIXED = "mixed"


class Compared(NamedTuple):
    """One figure of both forecasts."""

    name: str
    unit: str
    old: Score
    new: Score
    verdict: str  # BETTER, WORSE, SAME or TOO_FEW


class Measure(NamedTuple):
    name: str
    unit: str
    rows: str  # which of them it is taken on
    score: Callable[[np.ndarray], Score]
    best: float  # the value that a perfect forecast has


_MEASURES = (
    Measure("Magnitude error, detections", MAG, "detections", magnitudes.mag_error, 0),
    Measure("Magnitude error, every exposure", MAG, "exposures", magnitudes.mag_error, 0),
    Measure("Magnitudes inside", SHARE, "exposures", magnitudes.mag_coverage, CLAIMED),
    Measure("Peak date error, rising", DAYS, "rising", peaks.date_error, 0),
    Measure("Peak dates inside", SHARE, "rising", peaks.date_coverage, CLAIMED),
    Measure("Peak magnitude error", MAG, "rising", peaks.peak_mag_error, 0),
    Measure("Classes called right", SHARE, "last", classes.called_right, 1),
)


def compare(old: Outcomes, new: Outcomes) -> list[Compared]:
    """Every figure that any source gives. Both must have the same rows, in the same order."""
    is_deep = magnitudes.is_deep_enough(old.later) | magnitudes.is_deep_enough(new.later)
    old_rows, new_rows = (
        {
            "detections": later[~later["is_undetected"]],
            "exposures": later[is_deep],
            "rising": rising(alerts),
            "last": latest(alerts),
        }
        for alerts, later in (old, new)
    )
    found = []
    for measure in _MEASURES:
        before = measure.score(old_rows[measure.rows])
        after = measure.score(new_rows[measure.rows])
        if before.count:
            verdict = _verdict(measure, before, after)
            found.append(Compared(measure.name, measure.unit, before, after, verdict))
    return found


def overall(figures: list[Compared]) -> str:
    """BETTER if some figure is clearly better and none clearly worse, and so on."""
    verdicts = {figure.verdict for figure in figures} - {TOO_FEW}
    if {BETTER, WORSE} <= verdicts:
        return MIXED
    return next((verdict for verdict in (BETTER, WORSE, SAME) if verdict in verdicts), TOO_FEW)


def _verdict(measure: Measure, old: Score, new: Score) -> str:
    if old.n_sources < FEWEST_SOURCES:
        return TOO_FEW
    nearer = gain(old, new, measure.best)
    is_clear = abs(nearer.value) >= LEAST_GAIN[measure.unit] and not (
        abs(nearer.value) < CLEAR_SIGMAS * nearer.error
    )
    if not is_clear:
        return SAME
    return BETTER if nearer.value > 0 else WORSE
