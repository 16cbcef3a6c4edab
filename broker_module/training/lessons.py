"""Light curves cut at their alerts, each with its surroundings and with what came of it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from broker_module.forecast.outputs import OUTLOOK_DAYS
from broker_module.photometry import mag_of, unknown_context
from broker_module.training.cuts import alerts_of
from broker_module.training.datasets import SIMULATED
from broker_module.training.peaks import shared_noise
from broker_module.training.reports import reported
from broker_module.training.surroundings import draw_surroundings
from broker_module.training.teachers import DEEP_SHARE, GROUPS, Teacher, chances
from broker_module.training.views import spoiled, steady, twin

WINDOW_DAYS = 30.0  # what one ZTF alert carries, where no history is kept
TWIN_SHARE, TWIN_POINTS = 0.12, 10  # cuts with this many points may get a spoiled twin
STEADY_SHARE = 0.35  # of the views of stars and AGN are made up, on other objects' nights
BATCH_VIEWS = 1000

TRUTH = np.dtype(
    [
        ("peak_mjd", "f8"),  # NaN if unknown
        ("peak_mag", "f8"),
        ("stretch", "f8"),  # 1 + redshift
        ("kind", "i8"),  # the class's place in CLASSES; -1 if unknown
        ("first_later", "i8"),  # the places in the whole views of the points that followed
        ("end_later", "i8"),
        ("is_twin", "?"),  # it is the curve before it, with some points spoiled
    ]
)


class Lessons:
    """Cut curves, each with its CONTEXT and TRUTH, and the whole views that they were cut from."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng, self.n_views, self._n_points = rng, 0, 0
        self.curves: list[np.ndarray] = []
        self.contexts: list[tuple] = []
        self.truths: list[Any] = []
        self.wholes: list[np.ndarray] = []

    def add_observed(self, teacher: Teacher) -> None:
        """An object as it was observed, at some of its alerts, with no surroundings."""
        points = teacher.view.points
        _, stops = _cuts(points, _alerts(points, teacher), self.rng)
        self._add(teacher, [points[:stop] for stop in stops], unknown_context(len(stops)))

    def add_view(self, teacher: Teacher, deep: bool, made_up: bool) -> None:
        """An object observed anew or, if `made_up`, a steady source on its nights."""
        rng, group = self.rng, teacher.group
        context, ebv = draw_surroundings(group, deep, rng)
        more_dust = ebv - teacher.ebv if teacher.ebv < 0.5 else 0.0
        view = twin(teacher.view, group == "Ia", deep, more_dust, rng)
        if made_up:
            view = steady(view, group == "AGN" and rng.random() < 0.7, rng)
        teacher, points = teacher._replace(view=view), reported(view, group, rng)
        starts, stops = _cuts(points, _alerts(points, teacher), rng)
        contexts = np.array([context]).repeat(len(stops))
        if len(stops):
            counts = np.cumsum(points["detected"])[stops - 1]
            contexts["reference_mag"] += mag_of((points["flux"] * points["detected"]).max())
            contexts["earliest_mjd"] += points["mjd"][points["detected"].argmax()]
            contexts["n_earlier"] += counts * (1 + rng.exponential(0.5))
        self._add(teacher, [points[a:b] for a, b in zip(starts, stops)], contexts, TWIN_SHARE)

    def _add(
        self, teacher: Teacher, cuts: list[np.ndarray], contexts: np.ndarray, twins: float = 0.0
    ) -> None:
        view, rng, now = teacher.view, self.rng, np.array([cut["mjd"][-1] for cut in cuts])
        truths = np.zeros(len(cuts), TRUTH)
        dates = rng.normal(view.peak_mjd, teacher.doubt * shared_noise(now - view.peak_mjd))
        truths["peak_mjd"] = dates if teacher.has_peak else np.nan
        truths["peak_mag"] = view.peak_mag
        truths["stretch"] = np.nan if teacher.is_steady else view.stretch
        truths["kind"] = GROUPS.index(teacher.group) if teacher.group in GROUPS else -1
        for name, days in (("first_later", 0.01), ("end_later", OUTLOOK_DAYS[-1])):
            truths[name] = self._n_points + view.points["mjd"].searchsorted(now + days)
        self.wholes.append(view.points)
        self.n_views, self._n_points = self.n_views + 1, self._n_points + len(view.points)

        of_twins = truths.copy()
        of_twins["is_twin"] = True
        for cut, context, *both in zip(cuts, contexts.tolist(), truths.tolist(), of_twins.tolist()):
            has_twin = len(cut) >= TWIN_POINTS and rng.random() < twins
            self.curves += [cut, spoiled(cut, rng)] if has_twin else [cut]
            self.contexts += [context] * (1 + has_twin)
            self.truths += both[: 1 + has_twin]


def varied_lessons(
    objects: Sequence[Teacher], shares: dict[str, float], n_views: int, rng: np.random.Generator
) -> Iterator[Lessons]:
    """Draw objects so that the classes have `shares`, and observe them anew, a batch at a time."""
    odds = {deep: chances(objects, shares, deep) for deep in (False, True)}
    for done in range(0, n_views, BATCH_VIEWS):
        count, lessons = min(BATCH_VIEWS, n_views - done), Lessons(rng)
        n_deep = rng.binomial(count, DEEP_SHARE)
        for deep, n in ((False, count - n_deep), (True, n_deep)):
            for i, other in rng.choice(len(objects), (n, 2), p=odds[deep]):
                teacher = objects[i]
                made_up = teacher.is_steady and rng.random() < STEADY_SHARE
                if made_up:
                    teacher = objects[other]._replace(group=teacher.group, doubt=0.0)
                lessons.add_view(teacher, deep, made_up)
        yield lessons


def observed_lessons(
    objects: Sequence[Teacher], shares: dict[str, float], n_views: int, rng: np.random.Generator
) -> Iterator[Lessons]:
    """Draw real objects so that the classes have `shares`, and show them as they were observed."""
    real = [teacher for teacher in objects if teacher.sample not in SIMULATED] or objects
    sizes = Counter(teacher.group for teacher in real)
    odds = np.array([shares.get(teacher.group, 0) / sizes[teacher.group] for teacher in real])
    for done in range(0, n_views, BATCH_VIEWS):
        lessons = Lessons(rng)
        for i in rng.choice(len(real), min(BATCH_VIEWS, n_views - done), p=odds / odds.sum()):
            lessons.add_observed(real[i])
        yield lessons


def _alerts(points: np.ndarray, teacher: Teacher) -> np.ndarray:
    return alerts_of(points, -np.inf if teacher.is_steady else teacher.view.peak_mjd)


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
