"""Light curves cut at their alerts, each with its surroundings and with what came of it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Annotated

import numpy as np

from broker_module.forecast.outputs import OUTLOOK_DAYS
from broker_module.photometry import mag_of, unknown_context
from broker_module.schema.classes import CLASSES
from broker_module.schema.dtypes import dtype_of
from broker_module.training.augmentation.made_up import made_up
from broker_module.training.augmentation.outliers import spoiled, with_smaller_errors
from broker_module.training.augmentation.redshifts import draw_redshift
from broker_module.training.augmentation.reporting import reported
from broker_module.training.augmentation.surroundings import draw_surroundings
from broker_module.training.augmentation.views import reobserved
from broker_module.training.cuts import alerts_of, detections_of, early_alerts_of
from broker_module.training.objects import TrainingObject
from broker_module.training.peaks import shared_noise
from broker_module.training.training_set import USUAL, TrainingSet, ViewKind

WINDOW_DAYS = 30.0  # what one ZTF alert carries, where no history is kept
SPOILED_SHARE = 0.12  # of the cuts are followed by a spoiled copy
FEWEST_TO_SPOIL = 10  # points
EARLY_SHARE = 0.8  # of the first detections are cut at
WHOLE_SHARE = 0.6  # of the views are also shown to their end, or nearly
MOST_EARLY = 3  # of a view: a deep field has dozens on the first night
MOST_EVEN = 25  # of a curve that is cut evenly
QUIET_DAYS = 20.0  # a star's or an AGN's detection after so long may open a new outburst
BATCH_VIEWS = 2000


class Truth:
    """What came of a cut curve."""

    peak_mjd: float  # NaN if unknown
    peak_mag: float
    redshift: float
    class_index: int  # its place in CLASSES; -1 if unknown
    class_favour: Annotated[np.ndarray, "f4", len(CLASSES)]  # ln of how much its set favours each
    first_later: int  # the places in the whole views of the points that followed
    end_later: int
    is_spoiled: bool  # it is the curve before it, with some points spoiled


TRUTH = dtype_of(Truth)


class CutCurves:
    """Cut curves, each with its CONTEXT and TRUTH, and the whole views that they were cut from."""

    def __init__(self, sources: TrainingSet, spoiled_share: float = SPOILED_SHARE) -> None:
        self.spoiled_share = spoiled_share
        self.sources = sources
        self.rng = sources.rng
        self.curves: list[np.ndarray] = []
        self.contexts: list[tuple] = []
        self.truths: list[tuple] = []
        self.wholes: list[np.ndarray] = []
        self._n_points = 0  # in the wholes

    @property
    def n_views(self) -> int:
        return len(self.wholes)

    def add_observed(self, source: TrainingObject, evenly: bool) -> None:
        """An object as it was observed, at some of its alerts, with no surroundings."""
        points = source.view.points
        early_stops = _early_stops(points, source, self.rng)
        later_stops = (_even_stops if evenly else _stops)(points, source, self.rng)
        stops = np.append(early_stops, later_stops)
        cuts = [points[:stop] for stop in stops]
        favour = self.sources.favours[source.sample]
        self._add(source, cuts, unknown_context(len(stops)), points, favour)

    def add_view(
        self, source: TrainingObject, deep: bool, is_made_up: bool, kind: ViewKind
    ) -> None:
        """An object observed anew, or one that is made up on its nights."""
        rng = self.rng
        faint = kind.is_faint
        class_name = source.class_name
        real = self.sources.real_surroundings(source)
        context, ebv = draw_surroundings(class_name, deep, rng, real)
        if is_made_up:
            nights = reobserved(source.view, True, deep, False, 0.0, rng)
            view, whole = made_up(class_name, nights, self.sources.templates, faint, ebv, rng)
        else:
            more_dust = ebv - source.ebv if source.ebv < 0.5 else 0.0
            view = reobserved(source.view, class_name == "ia", deep, faint, more_dust, rng)
            whole = view.points
        source = source._replace(view=view)
        points = reported(view, class_name, rng)
        later_stops = _stops(points, source, rng, kind.most_fitted)
        early_stops = _early_stops(points, source, rng)
        stops = np.append(early_stops, later_stops)
        contexts = np.array([context]).repeat(len(stops))
        if len(stops):
            counts = np.cumsum(points["detected"])[stops - 1]
            contexts["reference_mag"] += mag_of(points["flux"][points["detected"]].max())
            contexts["earliest_mjd"] += points["mjd"][points["detected"].argmax()]
            contexts["n_earlier"] += counts * (1 + rng.exponential(0.5))
        reach = WINDOW_DAYS if rng.random() < 0.12 else np.inf
        starts = points["mjd"].searchsorted(points["mjd"][stops - 1] - reach)
        cuts = [points[start:stop] for start, stop in zip(starts, stops)]
        for k in range(len(early_stops)):
            cuts[k] = with_smaller_errors(cuts[k], rng)
        self._add(source, cuts, contexts, whole, kind.class_favour)

    def _add(
        self,
        source: TrainingObject,
        cuts: list[np.ndarray],
        contexts: np.ndarray,
        whole: np.ndarray,
        favour: np.ndarray,
    ) -> None:
        view = source.view
        contexts["redshift"], contexts["redshift_err"] = draw_redshift(
            source.class_name, view.redshift, source.redshift_err, view.is_deep, self.rng
        )
        truths = self._truths(source, np.array([cut["mjd"][-1] for cut in cuts]), whole["mjd"])
        truths["class_favour"] = favour
        self.wholes.append(whole)
        self._n_points += len(whole)

        of_spoiled = truths.copy()
        of_spoiled["is_spoiled"] = True
        rows = zip(cuts, contexts.tolist(), truths.tolist(), of_spoiled.tolist())
        for cut, context, truth, truth_if_spoiled in rows:
            self._append(cut, context, truth)
            if len(cut) >= FEWEST_TO_SPOIL and self.rng.random() < self.spoiled_share:
                self._append(spoiled(cut, self.rng), context, truth_if_spoiled)

    def _append(self, curve: np.ndarray, context: tuple, truth: tuple) -> None:
        self.curves.append(curve)
        self.contexts.append(context)
        self.truths.append(truth)

    def _truths(self, source: TrainingObject, now: np.ndarray, times: np.ndarray) -> np.ndarray:
        """A TRUTH for each date at which the next view is cut. `times` are its later points'."""
        view = source.view
        date_err = source.smoothing_err * shared_noise(now - view.peak_mjd)
        dates = self.rng.normal(view.peak_mjd, date_err)
        truths = np.zeros(len(now), TRUTH)
        truths["peak_mjd"] = dates if source.has_peak else np.nan
        truths["peak_mag"] = view.peak_mag
        truths["redshift"] = np.nan if source.is_variable else view.redshift
        truths["class_index"] = CLASSES.index(source.class_name) if source.class_name else -1
        truths["first_later"] = self._n_points + times.searchsorted(now + 0.01)
        truths["end_later"] = self._n_points + times.searchsorted(now + OUTLOOK_DAYS[-1])
        return truths


def varied_cuts(sources: TrainingSet, n_views: int, kind: ViewKind = USUAL) -> Iterator[CutCurves]:
    """Objects observed anew, and made-up ones, a batch at a time."""
    for done in range(0, n_views, BATCH_VIEWS):
        cuts = CutCurves(sources)
        for source, deep, is_made_up in sources.draws(min(BATCH_VIEWS, n_views - done), kind):
            cuts.add_view(source, deep, is_made_up, kind)
        yield cuts


def observed_cuts(
    sources: TrainingSet,
    chosen: Sequence[TrainingObject],
    spoiled_share: float = 0.0,
    evenly: bool = False,
) -> Iterator[CutCurves]:
    """Some of the objects as they were observed, a batch at a time.

    `evenly` takes late alerts as often as early ones, as a stream has them.
    """
    for done in range(0, len(chosen), BATCH_VIEWS):
        cuts = CutCurves(sources, spoiled_share)
        for source in chosen[done : done + BATCH_VIEWS]:
            cuts.add_observed(source, evenly)
        yield cuts


def _pivot(source: TrainingObject) -> float:
    return -np.inf if source.is_variable else source.view.peak_mjd


def _early_stops(
    points: np.ndarray, source: TrainingObject, rng: np.random.Generator
) -> np.ndarray:
    """Where the curve stops at its first detections, at times with some later non-detections."""
    alerts = early_alerts_of(points, _pivot(source))
    if source.is_variable:
        found = detections_of(points, _pivot(source))
        alerts = np.append(alerts, found[1:][np.diff(points["mjd"][found]) > QUIET_DAYS])
    share = min(EARLY_SHARE, MOST_EARLY / max(len(alerts), 1))
    stops = alerts[rng.random(len(alerts)) < share] + 1
    if len(alerts) and rng.random() < 0.1:
        stops = np.append(stops, min(alerts[-1] + 1 + rng.integers(1, 8), len(points)))
    return stops


def _even_stops(points: np.ndarray, source: TrainingObject, rng: np.random.Generator) -> np.ndarray:
    """Where the curve stops at about half of its later alerts, or at fewer of very many."""
    alerts = alerts_of(points, _pivot(source))
    return alerts[rng.random(len(alerts)) * max(len(alerts), 2 * MOST_EVEN) < MOST_EVEN] + 1


def _stops(
    points: np.ndarray, source: TrainingObject, rng: np.random.Generator, most: int | None = None
) -> np.ndarray:
    """Where the curve stops at a few of its later alerts, or of the `most` first of those.

    Early alerts are the likelier, by their rank alone: a choice that looked at the peak or at the
    class would bias the forecast. Users also bring whole curves, which may end in non-detections.
    """
    alerts = alerts_of(points, _pivot(source))[:most]
    stops = alerts[rng.random(len(alerts)) < 0.55 / (1 + np.arange(len(alerts)) / 6)] + 1
    if most is None and len(alerts) and rng.random() < WHOLE_SHARE:
        ends = [alerts[-1], alerts[-1], rng.integers(alerts[0], len(points)), len(points) - 1]
        stops = np.append(stops, ends[rng.integers(len(ends))] + 1)
    return stops
