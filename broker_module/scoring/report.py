"""The scorer's figures as tables: by days ahead, by age and by brightness."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from broker_module.cleaning.nights import NIGHT_DAYS
from broker_module.schema.classes import CLASS_NAMED, CLASSES, TRANSIENTS
from broker_module.scoring import classes, magnitudes, peaks
from broker_module.scoring.outcomes import (
    Outcomes,
    at_age,
    count_sources,
    latest,
    of_classes,
    phases,
    rising,
    when_complete,
)
from broker_module.scoring.score import Score

FEWEST_SOURCES = 20  # with fewer, an interval's 68% is uncertain by over a tenth
AGE_EDGES = (5, 15, 40)  # days after the first detection
MAG_EDGES = (18, 19, 20, 22, 23)
PHASE_EDGES = (10, 5)  # days before the peak
FIRST_NIGHTS = "Before there is a fit"

MAG, DAYS, SHARE, RATIO = "mag", "days", "share", "ratio"  # what a column holds


class Column(NamedTuple):
    name: str
    unit: str
    score: Callable[[np.ndarray], Score]
    has_error: bool = True  # an error takes many times as long as its value


class Figure(NamedTuple):
    """NaN if too few sources give it, and infinite if most answers are missing."""

    value: float
    error: float  # one sigma


class Row(NamedTuple):
    label: str
    n_sources: int
    count: int  # type: ignore[assignment]
    figures: dict[str, Figure]  # by the column's name


class Table(NamedTuple):
    name: str
    title: str
    counted: str  # what a row's `count` is of
    columns: tuple[Column, ...]
    rows: list[Row]

    @property
    def can_judge(self) -> bool:
        return any(row.n_sources >= FEWEST_SOURCES for row in self.rows)


_MAGNITUDES = (
    Column("Error", MAG, magnitudes.mag_error),
    Column("Last seen", MAG, lambda later: magnitudes.mag_error(later, "last_seen_mag"), False),
    Column("Bias", MAG, magnitudes.mag_bias, False),
    Column("Inside", SHARE, magnitudes.mag_coverage),
    Column("No answer", SHARE, magnitudes.unanswered, False),
)
_LIMITS = (
    Column("Foreseen", SHARE, magnitudes.limits_foreseen),
    Column(
        "Last seen", SHARE, lambda later: magnitudes.limits_foreseen(later, "last_seen_mag"), False
    ),
)
_PEAKS = (
    Column("Date", DAYS, peaks.date_error),
    Column("Last seen", DAYS, lambda alerts: peaks.date_error(alerts, alerts["mjd"]), False),
    Column("Inside", SHARE, peaks.date_coverage),
    Column("Mag", MAG, peaks.peak_mag_error),
    Column("Brightest", MAG, lambda alerts: peaks.peak_mag_error(alerts, "brightest_mag"), False),
    Column("Mag inside", SHARE, peaks.peak_mag_coverage, False),
)
_CLASS_PEAKS = (
    Column("Date", DAYS, peaks.date_error),
    Column("Inside its class's", SHARE, lambda alerts: peaks.date_coverage(alerts, own_class=True)),
)
_CALLED_RIGHT = Column("Called right", SHARE, classes.called_right)
_CLASSES = (
    _CALLED_RIGHT,
    Column("SN accuracy", SHARE, lambda alerts: classes.accuracy(alerts, classes.NATURAL_MIX)),
    Column("SN macro F1", RATIO, lambda alerts: classes.macro_f1(alerts, classes.NATURAL_MIX)),
)


def can_be_fitted(alerts: np.ndarray) -> np.ndarray:
    """Which alerts are of a third or later detection, and not of the first night."""
    return (alerts["rank"] > 2) & (alerts["age"] > NIGHT_DAYS)


def forecast_tables(outcomes: Outcomes) -> list[Table]:
    """The tables that need no label."""
    alerts, later = outcomes

    def of_later(wanted: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
        is_fitted = wanted & can_be_fitted(alerts)[later["alert"]]
        yield "All", later[is_fitted & (later["days"] < magnitudes.LAST_HORIZON_DAYS)]
        for name, (start, end) in magnitudes.HORIZONS.items():
            is_ahead = (later["days"] > start) & (later["days"] <= end)
            yield f"{name} days ahead", later[is_fitted & is_ahead]
        for label, is_alike in _by_age_and_brightness(alerts):
            yield label, later[wanted & is_alike[later["alert"]]]

    detections = of_later(~later["is_undetected"])
    exposures = of_later(magnitudes.is_deep_enough(later))
    limits = of_later(later["is_limit"])
    return [
        _table("detections", "Magnitudes, against detections", "Points", _MAGNITUDES, detections),
        _table(
            "exposures",
            "Magnitudes, against every exposure that was deep enough, detected or not",
            "Points",
            _MAGNITUDES,
            exposures,
        ),
        _table("limits", "Non-detections", "Points", _LIMITS, limits),
        _table("peaks", "Peaks, while rising", "Packets", _PEAKS, _of_rising(rising(alerts))),
    ]


def class_tables(alerts: np.ndarray) -> list[Table]:
    """The tables of the sources whose class is known."""
    fitted = alerts[can_be_fitted(alerts)]
    stages = {
        "Complete": when_complete(fitted),
        "Last before the peak": latest(rising(fitted)),
        "Day 10": at_age(fitted, 10),
        FIRST_NIGHTS: latest(alerts[~can_be_fitted(alerts)]),
    }
    last = ((CLASS_NAMED[name].label, latest(of_classes(fitted, name))) for name in CLASSES)
    early = ((CLASS_NAMED[name].label, rising(of_classes(fitted, name))) for name in TRANSIENTS)
    return [
        _table("classes", "Classes", "Packets", _CLASSES, stages.items()),
        _table("each_class", "Each class, at its last packet", "Packets", (_CALLED_RIGHT,), last),
        _table("class_peaks", "Each class's peak, while rising", "Packets", _CLASS_PEAKS, early),
    ]


def _of_rising(alerts: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    is_fitted = can_be_fitted(alerts)
    yield "All", alerts[is_fitted]
    for span, is_within in _ranges(-phases(alerts), PHASE_EDGES[::-1]):
        yield f"{span.capitalize()} days before", alerts[is_fitted & is_within]
    for label, is_alike in _by_age_and_brightness(alerts):
        yield label, alerts[is_alike]


def _by_age_and_brightness(alerts: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    is_fitted = can_be_fitted(alerts)
    for span, is_within in _ranges(alerts["age"], AGE_EDGES):
        yield f"Age {span} days", is_fitted & is_within
    for span, is_within in _ranges(alerts["latest_mag"], MAG_EDGES):
        yield f"Mag {span}", is_fitted & is_within
    yield FIRST_NIGHTS, ~is_fitted


def _ranges(values: np.ndarray, edges: tuple[int, ...]) -> Iterator[tuple[str, np.ndarray]]:
    between = (f"{low}-{high}" for low, high in zip(edges, edges[1:]))
    places = np.digitize(values, edges)
    for place, words in enumerate((f"under {edges[0]}", *between, f"over {edges[-1]}")):
        yield words, places == place


def _table(
    name: str,
    title: str,
    counted: str,
    columns: tuple[Column, ...],
    parts: Iterable[tuple[str, np.ndarray]],
) -> Table:
    """A row for each part that is not empty."""
    rows = [
        Row(label, count_sources(part), len(part), {c.name: _figure(c, part) for c in columns})
        for label, part in parts
        if len(part)
    ]
    return Table(name, title, counted, columns, rows)


def _figure(column: Column, part: np.ndarray) -> Figure:
    score = column.score(part)
    if score.n_sources < FEWEST_SOURCES:
        return Figure(math.nan, math.nan)
    return Figure(score.value, score.error if column.has_error else math.nan)
