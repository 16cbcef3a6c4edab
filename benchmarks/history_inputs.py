"""Decoded alerts of made-up sources, and empty histories, for the history's benchmarks."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from broker_module.alerts.batch import HEAD, ROW, Alerts, exposure_at
from broker_module.history.store import Store
from broker_module.photometry import BANDS, DETECTION, FORCED, unknown_context
from broker_module.schema.surveys import ALERT_SURVEYS
from tests.postgres import running_server

BATCH = 500  # the worker's default
FIRST_MJD = 60_000.0


class Pattern(NamedTuple):
    """How a survey reports a source that it detects at every visit."""

    survey: str
    window: int  # visits in an alert, each as a detection and as forced photometry
    revised: bool  # whether each alert measures the forced photometry anew


ZTF = Pattern("ztf", 20, revised=True)
RUBIN = Pattern("lsst", 575, revised=False)


def position(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where source number n lies: evenly over the sphere, and far from numbers near it."""
    sin_dec = numbers * 0.5698402909980532 % 1 * 2 - 1
    return numbers * 0.7548776662466927 % 1 * 360, np.degrees(np.arcsin(sin_dec))


def alerts_at(pattern: Pattern, numbers: np.ndarray, visit: int) -> Alerts:
    """The alert of each of these sources at a visit, counted from 0; there are ten a day."""
    visits = np.arange(max(visit + 1 - pattern.window, 0), visit + 1)
    detections = np.zeros(len(visits), ROW)
    detections["mjd"], detections["kind"] = FIRST_MJD + visits / 10, DETECTION
    detections["band"] = BANDS.index(f"{pattern.survey}_g") + visits % 2
    detections["exposure"] = [exposure_at(*each) for each in detections[["mjd", "band"]].tolist()]
    detections["flux"], detections["flux_err"] = 5000 + 500 * np.sin(visits**2), 500
    forced = detections.copy()
    forced["kind"] = FORCED
    forced["flux"] += pattern.revised * visit

    heads = np.zeros(len(numbers), HEAD)
    heads["survey"], heads["object_id"] = ALERT_SURVEYS.index(pattern.survey), 10**17 + numbers
    heads["ra"], heads["dec"] = position(numbers)
    heads["mjd"], heads["exposure"] = detections[["mjd", "exposure"]][-1].item()
    rows = np.empty((len(heads), 2, len(visits)), ROW)
    rows[:, 0], rows[:, 1] = detections, forced
    offsets = np.arange(len(heads) + 1) * 2 * len(visits)
    return Alerts(heads, unknown_context(len(heads)), rows.ravel(), offsets)


def night(pattern: Pattern, numbers: np.ndarray, visit: int, size: int = BATCH) -> Iterator[Alerts]:
    """`alerts_at`, shuffled and in batches of this size."""
    shuffled = np.random.default_rng(visit).permutation(numbers)
    for start in range(0, len(shuffled), size):
        yield alerts_at(pattern, shuffled[start : start + size], visit)


def add(store: Store, batches: Iterator[Alerts]) -> None:
    """Join batches as the worker does, a piece at a time."""
    for batch in batches:
        for _ in store.pieces(batch):
            pass


@contextmanager
def locations(postgres: bool) -> Iterator[Callable[[], str | Path]]:
    """A function that gives the location of a new history each time."""
    if postgres:
        with running_server() as server:
            yield server.new_database
    else:
        with tempfile.TemporaryDirectory() as folder:
            yield lambda: Path(tempfile.mkdtemp(dir=folder), "history.db")
