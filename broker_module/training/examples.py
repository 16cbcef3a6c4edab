"""From objects to the rows that the networks learn from: one for each alert of each view."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from broker_module.compiled import kernel
from broker_module.forecast.batch import Batch, Workspace, make_forecaster
from broker_module.forecast.features import Curve, describe
from broker_module.forecast.inputs import BAND_FEATURES, FEATURES
from broker_module.forecast.outlook import Optics, describe_band, measure_residuals
from broker_module.forecast.outputs import ANCHORS, LAST, OUTLOOK_DAYS, SUMMARY
from broker_module.model.rainbow import Model
from broker_module.photometry import CONTEXT, FLUX_PER_MAG, LIMIT, mag_of
from broker_module.record import OK
from broker_module.results.stages import solve
from broker_module.training.cuts import alerts_of
from broker_module.training.peaks import shared_noise
from broker_module.training.reports import reported
from broker_module.training.sample import join
from broker_module.training.surroundings import draw_surroundings
from broker_module.training.teachers import DEEP_SHARE, GROUPS, Teacher, chances
from broker_module.training.views import View, spoiled, steady, twin

WINDOW_DAYS = 30.0  # what one ZTF alert carries, where no history is kept
TWIN_SHARE, TWIN_POINTS = 0.12, 10  # cuts with this many points may get a spoiled twin
STEADY_SHARE = 0.3  # of the views of stars and AGN are made up, on other objects' nights
N_BANDS, N_LATER = 2, 12  # bands of an alert that are forecast, and later points drawn for them
CENSORED_WEIGHT = 0.1  # of a later non-detection: many are failed subtractions
_BATCH_VIEWS = 1000

TRUTH = np.dtype(
    [(name, "f8") for name in ("peak_mjd", "peak_mag", "stretch")]
    + [(name, "i8") for name in ("kind", "first_later", "end_later")]
    + [(name, "?") for name in ("has_peak", "is_deep")]
)
_DESCRIBED = np.dtype(
    [
        ("features", "f4", FEATURES.width),
        ("anchors", "f8", len(ANCHORS)),
        ("brightest_mag", "f8"),
        ("band_features", "f4", (N_BANDS, BAND_FEATURES.width)),
        ("levels", "f8", N_BANDS),
    ]
)


class Examples(NamedTuple):
    """One row an alert, in float32. Dates are days after the last detection."""

    features: np.ndarray
    anchors: np.ndarray
    kind: np.ndarray  # the class's place in CLASSES; -1 if unknown
    days_to_peak: np.ndarray  # for stars and AGN, to the brightest point; NaN if unknown
    brightening: np.ndarray  # mag, from the brightest detection so far; NaN if unknown
    log_redshift: np.ndarray  # a side lesson, whose answer is not kept; NaN if unknown
    is_twin: np.ndarray  # 1 where the row is the one before it, with some points spoiled
    is_deep: np.ndarray
    band_features: np.ndarray  # [row, band, feature], without the summary
    later_band: np.ndarray  # [row, later point]: which of the row's bands it is in
    later_days: np.ndarray  # after the last exposure
    later_mag: np.ndarray  # less the band's magnitude now; for a non-detection, its limit
    later_error: np.ndarray  # mag; NaN for a non-detection
    later_weight: np.ndarray


def make_examples(
    objects: Sequence[Teacher],
    shares: dict[str, float],
    n_views: int,
    model: Model,
    recipe: np.ndarray,
    rng: np.random.Generator,
    advance: Callable[[int], None],
) -> Examples:
    """Draw objects, observe them anew, cut them at alerts and fit each cut."""
    odds = {deep: chances(objects, shares, deep) for deep in (False, True)}
    optics, parts = make_forecaster(model, None).optics, []
    for done in range(0, n_views, _BATCH_VIEWS):
        count, alerts = min(_BATCH_VIEWS, n_views - done), _Alerts()
        n_deep = rng.binomial(count, DEEP_SHARE)
        for deep, n in ((False, count - n_deep), (True, n_deep)):
            for i, other in rng.choice(len(objects), (n, 2), p=odds[deep]):
                teacher = objects[i]
                made_up = teacher.group in ("AGN", "star") and rng.random() < STEADY_SHARE
                alerts.add(
                    objects[other] if made_up else teacher, teacher.group, made_up, deep, rng
                )
        if alerts.curves:
            context = np.array(alerts.contexts, CONTEXT)
            fits = solve(join(alerts.curves), context, model, recipe)
            parts.append(_rows(Batch.of(fits), optics, alerts, rng))
        advance(count)
    return Examples(*(np.concatenate(column) for column in zip(*parts)))


class _Alerts:
    """Cut curves, each with its CONTEXT and TRUTH, and the whole views that they were cut from."""

    def __init__(self) -> None:
        self.curves: list[np.ndarray] = []
        self.contexts: list[tuple] = []
        self.truths: list[tuple] = []
        self.wholes: list[np.ndarray] = []
        self._n_points = 0

    def add(
        self, teacher: Teacher, group: str, made_up: bool, deep: bool, rng: np.random.Generator
    ) -> None:
        context, ebv = draw_surroundings(group, deep, rng)
        more_dust = ebv - teacher.ebv if teacher.ebv < 0.5 else 0.0
        view = twin(teacher.view, group == "Ia", deep, more_dust, rng)
        if made_up:
            view = steady(view, group == "AGN" and rng.random() < 0.7, rng)
        points, is_transient = reported(view, group, rng), group not in ("AGN", "star")
        starts, stops = _cuts(points, view, is_transient, rng)
        if not len(stops):
            return
        now, counts = points["mjd"][stops - 1], np.cumsum(points["detected"])[stops - 1]
        contexts = np.array([context]).repeat(len(stops))
        contexts["reference_mag"] += mag_of((points["flux"] * points["detected"]).max())
        contexts["earliest_mjd"] += points["mjd"][points["detected"].argmax()]
        contexts["n_earlier"] += counts * (1 + rng.exponential(0.5))

        truths = np.zeros(len(stops), TRUTH)
        doubt = 0.0 if made_up else teacher.doubt * shared_noise(now - view.peak_mjd)
        truths["peak_mjd"], truths["peak_mag"] = rng.normal(view.peak_mjd, doubt), view.peak_mag
        truths["has_peak"] = teacher.has_peak or not is_transient
        truths["kind"] = GROUPS.index(group) if group in GROUPS else -1
        truths["stretch"], truths["is_deep"] = view.stretch if is_transient else np.nan, deep
        for name, days in (("first_later", 0.01), ("end_later", OUTLOOK_DAYS[-1])):
            truths[name] = self._n_points + view.points["mjd"].searchsorted(now + days)
        self.wholes.append(view.points)
        self._n_points += len(view.points)
        for start, stop, row, truth in zip(starts, stops, contexts.tolist(), truths.tolist()):
            cut = points[start:stop]
            versions = [cut]
            if len(cut) >= TWIN_POINTS and rng.random() < TWIN_SHARE:
                versions.append(spoiled(cut, rng))
            self.curves += versions
            self.contexts += [row] * len(versions)
            self.truths += [(truth, is_twin) for is_twin in range(len(versions))]


def _cuts(
    points: np.ndarray, view: View, is_transient: bool, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Where the curve starts and stops at a few of its alerts.

    Early alerts are the likelier, by their rank alone: a choice that looked at the peak or at the
    class would bias the forecast. Users also bring whole curves, which may end in non-detections.
    """
    times = points["mjd"]
    alerts = alerts_of(points, view.peak_mjd if is_transient else -np.inf)
    stops = alerts[rng.random(len(alerts)) < 0.55 / (1 + np.arange(len(alerts)) / 6)] + 1
    if len(alerts) and rng.random() < 0.4:
        ends = [alerts[-1], alerts[-1], rng.integers(alerts[0], len(times)), len(times) - 1]
        stops = np.append(stops, ends[rng.integers(len(ends))] + 1)
    reach = WINDOW_DAYS if rng.random() < 0.12 else np.inf
    return np.searchsorted(times, times[stops - 1] - reach), stops


def _rows(batch: Batch, optics: Optics, alerts: _Alerts, rng: np.random.Generator) -> Examples:
    """A row for each cut that could be fitted."""
    truths = np.array([truth for truth, _ in alerts.truths], TRUTH)
    fitted = batch.records["status"] == OK
    is_twin = np.array([is_twin for _, is_twin in alerts.truths]) * np.roll(fitted, 1)

    # Later points, the nearer the likelier. The first two bands among them are forecast.
    wholes, n_later = join(alerts.wholes).points, truths["end_later"] - truths["first_later"]
    places = (rng.random((len(truths), N_LATER)) ** 1.4 * n_later[:, None]).astype(int)
    later = wholes[np.minimum(truths["first_later"][:, None] + places, len(wholes) - 1)]
    second = (later["band"] != later["band"][:, :1]).argmax(axis=1)
    bands = np.column_stack([later["band"][:, 0], later["band"][np.arange(len(later)), second]])
    slot = (later["band"] != bands[:, :1]).astype(int)

    rows, space = np.zeros(len(truths), _DESCRIBED), Workspace()
    _describe_curves(batch, optics, space.work, space.residuals, bands.astype(np.int64), rows)

    flux, error = later["flux"], later["flux_err"]
    measured = (later["kind"] != LIMIT) & (flux > 3 * error)
    ceiling = np.where(measured | (later["kind"] == LIMIT), flux, flux.clip(0) + 2 * error)
    weight = np.where(measured, 1, CENSORED_WEIGHT) * np.minimum(n_later / 6, 1)[:, None]
    last = rows["anchors"][:, LAST]
    examples = Examples(
        features=rows["features"],
        anchors=rows["anchors"] - last[:, None],
        kind=truths["kind"],
        days_to_peak=np.where(truths["has_peak"], truths["peak_mjd"] - last, np.nan),
        brightening=rows["brightest_mag"] - truths["peak_mag"],
        log_redshift=np.log(np.where(truths["stretch"] > 1, truths["stretch"] - 1, np.nan)),
        is_twin=is_twin,
        is_deep=truths["is_deep"],
        band_features=rows["band_features"][..., len(SUMMARY) :],
        later_band=slot,
        later_days=later["mjd"] - batch.records["latest_mjd"][:, None],
        later_mag=mag_of(ceiling) - np.take_along_axis(rows["levels"], slot, 1),
        later_error=np.where(measured, error / ceiling / FLUX_PER_MAG, np.nan),
        later_weight=weight * (later["band"] == np.take_along_axis(bands, slot, 1)),
    )
    return Examples(*(column[fitted].astype(np.float32) for column in examples))


@kernel(_nrt=False)
def _describe_curves(
    batch: Batch,
    optics: Optics,
    works: np.ndarray,
    residuals: np.ndarray,
    bands: np.ndarray,
    rows: np.ndarray,
) -> None:
    """What the forecast's kernel would tell the networks of each curve, and of its `bands`."""
    description, outlook, n_band_fits = works[0].description, works[0].outlook, 0
    for c in range(len(rows)):
        record, start = batch.records[c], batch.offsets[c]
        if record.status != OK:
            continue
        nights = batch.nights[start : start + record.n_nights]
        band_fits = batch.band_fits[n_band_fits : n_band_fits + record.n_bands]
        curve = Curve(nights, record, batch.solutions[c], band_fits, batch.context[c])
        n_band_fits += record.n_bands
        row = rows[c]
        describe(curve, optics.colors, description)
        measure_residuals(curve, optics, outlook, residuals, description.features)
        row.brightest_mag = description.brightest_mag
        for k in range(len(row.features)):
            row.features[k] = description.features.vector[k]
        for k in range(len(row.anchors)):
            row.anchors[k] = description.anchors[k]
        for j in range(N_BANDS):
            describe_band(curve, optics, bands[c, j], row.brightest_mag, outlook, residuals)
            row.levels[j] = outlook.level
            for k in range(len(outlook.features.vector)):
                row.band_features[j, k] = outlook.features.vector[k]
