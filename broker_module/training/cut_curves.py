"""Light curves cut at their alerts, each with its surroundings and with what came of it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from broker_module.forecast.outputs import OUTLOOK_DAYS
from broker_module.photometry import mag_of, unknown_context
from broker_module.schema.classes import CLASSES
from broker_module.schema.dtypes import dtype_of
from broker_module.training.augmentation.outliers import spoiled
from broker_module.training.augmentation.reporting import reported
from broker_module.training.augmentation.steady import STEADY_CLASSES, STEADY_SHARE, steady_source
from broker_module.training.augmentation.surroundings import draw_surroundings
from broker_module.training.augmentation.views import reobserved
from broker_module.training.cuts import alerts_of
from broker_module.training.datasets import SIMULATED
from broker_module.training.objects import DEEP_SHARE, TrainingObject, draw_chances
from broker_module.training.peaks import shared_noise

WINDOW_DAYS = 30.0  # what one ZTF alert carries, where no history is kept
SPOILED_SHARE = 0.12  # of the cuts of views are followed by a spoiled copy
FEWEST_TO_SPOIL = 10  # points
BATCH_VIEWS = 1000


class Truth:
    """What came of a cut curve."""

    peak_mjd: float  # NaN if unknown
    peak_mag: float
    stretch: float  # 1 + redshift
    class_index: int  # its place in CLASSES; -1 if unknown
    first_later: int  # the places in the whole views of the points that followed
    end_later: int
    is_spoiled: bool  # it is the curve before it, with some points spoiled


TRUTH = dtype_of(Truth)


class CutCurves:
    """Cut curves, each with its CONTEXT and TRUTH, and the whole views that they were cut from."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self.curves: list[np.ndarray] = []
        self.contexts: list[tuple] = []
        self.truths: list[tuple] = []
        self.wholes: list[np.ndarray] = []
        self._n_points = 0  # in the wholes

    @property
    def n_views(self) -> int:
        return len(self.wholes)

    def add_observed(self, source: TrainingObject) -> None:
        """An object as it was observed, at some of its alerts, with no surroundings."""
        points = source.view.points
        _, stops = _cuts(points, _alerts(points, source), self.rng)
        self._add(source, [points[:stop] for stop in stops], unknown_context(len(stops)))

    def add_view(self, source: TrainingObject, deep: bool, made_up: bool) -> None:
        """An object observed anew or, if `made_up`, a steady source on its nights."""
        rng = self.rng
        class_name = source.class_name
        context, ebv = draw_surroundings(class_name, deep, rng)
        more_dust = ebv - source.ebv if source.ebv < 0.5 else 0.0
        view = reobserved(source.view, class_name == "ia", deep, more_dust, rng)
        if made_up:
            view = steady_source(view, class_name, rng)
        source = source._replace(view=view)
        points = reported(view, class_name, rng)
        starts, stops = _cuts(points, _alerts(points, source), rng)
        contexts = np.array([context]).repeat(len(stops))
        if len(stops):
            counts = np.cumsum(points["detected"])[stops - 1]
            contexts["reference_mag"] += mag_of((points["flux"] * points["detected"]).max())
            contexts["earliest_mjd"] += points["mjd"][points["detected"].argmax()]
            contexts["n_earlier"] += counts * (1 + rng.exponential(0.5))
        self._add(source, [points[a:b] for a, b in zip(starts, stops)], contexts, SPOILED_SHARE)

    def _add(
        self,
        source: TrainingObject,
        cuts: list[np.ndarray],
        contexts: np.ndarray,
        spoiled_share: float = 0.0,
    ) -> None:
        truths = self._truths(source, np.array([cut["mjd"][-1] for cut in cuts]))
        self.wholes.append(source.view.points)
        self._n_points += len(source.view.points)

        of_spoiled = truths.copy()
        of_spoiled["is_spoiled"] = True
        rows = zip(cuts, contexts.tolist(), truths.tolist(), of_spoiled.tolist())
        for cut, context, truth, truth_if_spoiled in rows:
            self._append(cut, context, truth)
            if len(cut) >= FEWEST_TO_SPOIL and self.rng.random() < spoiled_share:
                self._append(spoiled(cut, self.rng), context, truth_if_spoiled)

    def _append(self, curve: np.ndarray, context: tuple, truth: tuple) -> None:
        self.curves.append(curve)
        self.contexts.append(context)
        self.truths.append(truth)

    def _truths(self, source: TrainingObject, now: np.ndarray) -> np.ndarray:
        """A TRUTH for each date at which the next view is cut."""
        view = source.view
        date_err = source.smoothing_err * shared_noise(now - view.peak_mjd)
        dates = self.rng.normal(view.peak_mjd, date_err)
        truths = np.zeros(len(now), TRUTH)
        truths["peak_mjd"] = dates if source.has_peak else np.nan
        truths["peak_mag"] = view.peak_mag
        truths["stretch"] = np.nan if source.is_variable else view.stretch
        truths["class_index"] = CLASSES.index(source.class_name) if source.class_name else -1
        times = view.points["mjd"]
        truths["first_later"] = self._n_points + times.searchsorted(now + 0.01)
        truths["end_later"] = self._n_points + times.searchsorted(now + OUTLOOK_DAYS[-1])
        return truths


def varied_cuts(
    objects: Sequence[TrainingObject],
    shares: dict[str, float],
    n_views: int,
    rng: np.random.Generator,
) -> Iterator[CutCurves]:
    """Draw objects so that the groups have `shares`, and observe them anew, a batch at a time."""
    chances = {deep: draw_chances(objects, shares, deep) for deep in (False, True)}
    for done in range(0, n_views, BATCH_VIEWS):
        cuts = CutCurves(rng)
        count = min(BATCH_VIEWS, n_views - done)
        n_deep = rng.binomial(count, DEEP_SHARE)
        for deep, n in ((False, count - n_deep), (True, n_deep)):
            for i, other in rng.choice(len(objects), (n, 2), p=chances[deep]):
                source = objects[i]
                made_up = source.class_name in STEADY_CLASSES and rng.random() < STEADY_SHARE
                if made_up:
                    source = objects[other]._replace(group=source.group, smoothing_err=0.0)
                cuts.add_view(source, deep, made_up)
        yield cuts


def observed_cuts(
    objects: Sequence[TrainingObject],
    shares: dict[str, float],
    n_views: int,
    rng: np.random.Generator,
) -> Iterator[CutCurves]:
    """Draw real objects so that the groups have `shares`, and show them as they were observed."""
    real = [source for source in objects if source.sample not in SIMULATED] or objects
    sizes = Counter(source.group for source in real)
    odds = np.array([shares.get(source.group, 0) / sizes[source.group] for source in real])
    for done in range(0, n_views, BATCH_VIEWS):
        cuts = CutCurves(rng)
        for i in rng.choice(len(real), min(BATCH_VIEWS, n_views - done), p=odds / odds.sum()):
            cuts.add_observed(real[i])
        yield cuts


def _alerts(points: np.ndarray, source: TrainingObject) -> np.ndarray:
    return alerts_of(points, -np.inf if source.is_variable else source.view.peak_mjd)


def _cuts(
    points: np.ndarray, alerts: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Where the curve starts and stops at a few of its alerts.

    Early alerts are the likelier, by their rank alone: a choice that looked at the peak or at the
    class would bias the forecast. Users also bring whole curves, which may end in non-detections.
    """
    times = points["mjd"]
    stops = alerts[rng.random(len(alerts)) < 0.55 / (1 + np.arange(len(alerts)) / 6)] + 1
    if len(alerts) and rng.random() < 0.4:
        ends = [alerts[-1], alerts[-1], rng.integers(alerts[0], len(times)), len(times) - 1]
        stops = np.append(stops, ends[rng.integers(len(ends))] + 1)
    reach = WINDOW_DAYS if rng.random() < 0.12 else np.inf
    return np.searchsorted(times, times[stops - 1] - reach), stops
