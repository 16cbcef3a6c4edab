"""From objects with known peaks to the rows that the network learns from."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from broker_module.fitting.solutions import Fits
from broker_module.forecast.features import LAST
from broker_module.forecast.peak import descriptions
from broker_module.model.rainbow import Model
from broker_module.photometry import AB_ZERO_POINT
from broker_module.record import OK
from broker_module.results.stages import solve
from broker_module.training.cuts import alerts_of
from broker_module.training.learning import Examples
from broker_module.training.peaks import shared_noise
from broker_module.training.sample import Sample, join
from broker_module.training.views import View, random_view, spoiled

# How much a set counts, beside its size. Superluminous supernovae are rare, and raise many alerts.
SET_WEIGHTS = {"slsn": 0.4, "plasticc": 0.4, "elasticc": 0.2}
WORST_PEAK_ERR = 2.0  # days: a published date that is less sure than this teaches little
WINDOW_DAYS = 30.0  # what one ZTF alert carries, where no history is kept
TWIN_SHARE, TWIN_POINTS = 0.3, 10  # cuts with this many points may get a spoiled twin
OBSERVED_CUTS = 12  # of each object
_BATCH_VIEWS = 1000


class Teacher(NamedTuple):
    """An object to learn from."""

    view: View
    doubt: float  # days: the error of a peak that was read off this very curve
    redshift: float
    is_ia: bool
    kind: tuple[str, str]  # its set and its broad class


def teachers(sample: Sample, peaks: np.ndarray, split: str) -> list[Teacher]:
    """The objects of one split whose peak is known."""
    usable = (sample.objects["split"] == split) & np.isfinite(peaks["mjd"])
    usable &= ~(peaks["fitted"] & (peaks["mjd_err"] > WORST_PEAK_ERR))
    found = []
    for i in np.flatnonzero(usable).tolist():
        view = View(sample.curve(i), peaks["mjd"][i], peaks["mag"][i])
        known = sample.objects[i]
        if len(alerts_of(view.points, view.peak_mjd)):
            kind = (sample.name, str(known["group"]))
            is_ia = known["group"] == "Ia"
            # For SNe Ia the smoother is as close to a template fit as the forecast itself gets.
            doubt = 0.0 if peaks["fitted"][i] or is_ia else peaks["mjd_err"][i]
            found.append(Teacher(view, doubt, known["redshift"], is_ia, kind))
    return found


def class_weights(objects: Sequence[Teacher], power: float) -> np.ndarray:
    """Weights summing to one, under which a class of a set counts as its size to `power`."""
    sizes = Counter(teacher.kind for teacher in objects)
    weights = [SET_WEIGHTS.get(t.kind[0], 1.0) * sizes[t.kind] ** (power - 1) for t in objects]
    return np.array(weights) / sum(weights)


def _some_cuts(view: View, rng: np.random.Generator) -> list[np.ndarray]:
    """The view cut at a few of its alerts.

    Early alerts are the likelier, by their rank alone: a choice that looked at the peak would
    bias the forecast.
    """
    times, alerts = view.points["mjd"], alerts_of(view.points, view.peak_mjd)
    stops = alerts[rng.random(len(alerts)) < 0.8 / (1 + np.arange(len(alerts)) / 4)] + 1
    if len(alerts) and rng.random() < 0.1:  # at the desk, a curve may end in non-detections
        stops = np.append(stops, rng.integers(alerts[0], len(times)) + 1)
    reach = WINDOW_DAYS if rng.random() < 0.15 else np.inf
    starts = np.searchsorted(times, times[stops - 1] - reach)
    return [view.points[start:stop] for start, stop in zip(starts, stops)]


def fitted_cuts(
    objects: Sequence[Teacher],
    weights: np.ndarray,
    n_views: int,
    model: Model,
    recipe: np.ndarray,
    rng: np.random.Generator,
    advance: Callable[[int], None],
) -> Iterator[tuple[Fits, np.ndarray]]:
    """Draw objects, re-observe them, cut them at alerts and fit each cut, a batch at a time.

    With the fits comes a row for each: the true date and magnitude, and whether it is a twin.
    """
    for done in range(0, n_views, _BATCH_VIEWS):
        curves, truths = [], []
        drawn = rng.choice(len(objects), min(_BATCH_VIEWS, n_views - done), p=weights)
        for teacher in (objects[i] for i in drawn):
            view = random_view(teacher.view, teacher.redshift, teacher.is_ia, rng)
            for cut in _some_cuts(view, rng):
                doubt = teacher.doubt and teacher.doubt * shared_noise(
                    cut["mjd"][-1] - view.peak_mjd
                )
                truth = (rng.normal(view.peak_mjd, doubt), view.peak_mag)
                curves.append(cut)
                truths.append((*truth, False))
                if len(cut) >= TWIN_POINTS and rng.random() < TWIN_SHARE:
                    curves.append(spoiled(cut, rng))
                    truths.append((*truth, True))
        yield solve(join(curves), None, model, recipe), np.reshape(truths, (-1, 3))
        advance(len(drawn))


def observed_cuts(
    objects: Sequence[Teacher], model: Model, recipe: np.ndarray, rng: np.random.Generator
) -> tuple[Fits, np.ndarray]:
    """Each object as it was observed, fitted at equally many of its alerts, and the true dates."""
    views = [teacher.view for teacher in objects]
    curves = [
        view.points[: alert + 1]
        for view in views
        for alert in rng.choice(alerts_of(view.points, view.peak_mjd), OBSERVED_CUTS)
    ]
    dates = np.repeat([view.peak_mjd for view in views], OBSERVED_CUTS)
    return solve(join(curves), None, model, recipe), dates


def make_examples(batches: Iterable[tuple[Fits, np.ndarray]]) -> Examples:
    """A row for each cut that could be fitted."""
    parts = []
    for fits, truths in batches:
        fitted = fits.records["status"] == OK
        rows, (peak, mag, twin) = descriptions(fits)[fitted], truths[fitted].T
        now, brightest = rows["anchors"][:, LAST], AB_ZERO_POINT - 2.5 * np.log10(rows["flux"])
        columns = (rows["features"], rows["anchors"] - now[:, None], peak - now, brightest - mag)
        twin *= np.roll(fitted, 1)[fitted]
        parts.append([column.astype(np.float32) for column in (*columns, twin)])
    return Examples(*(np.concatenate(column) for column in zip(*parts)))
