"""From cut curves to the rows that the networks learn from: one for each alert."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Annotated, NamedTuple

import numpy as np

from broker_module.compiled import kernel, step
from broker_module.fitting.solutions import Batch, Fits
from broker_module.forecast.batch import ForecastWork, Memory, can_be_forecast, curve_of, optics_of
from broker_module.forecast.features import Curve, describe
from broker_module.forecast.inputs import BAND_FEATURES, FEATURES
from broker_module.forecast.outlook import Optics, describe_band, measure_residuals
from broker_module.forecast.outputs import ANCHORS, BRIGHTEST, FIRST, LAST, SUMMARY
from broker_module.model.rainbow import Model
from broker_module.photometry import CONTEXT, FLUX_PER_MAG, LIMIT, mag_of
from broker_module.results.stages import solve
from broker_module.schema.classes import TRANSIENTS
from broker_module.schema.dtypes import dtype_of
from broker_module.schema.record import OK, TOO_FEW_POINTS
from broker_module.training.cut_curves import TRUTH, CutCurves
from broker_module.training.datasets.sample import join

N_BANDS = 2  # of an alert that are forecast
N_LATER = 12  # later points that are drawn for them
# A later non-detection counts little, as many are failed subtractions, unless the source had
# already been quiet for some days.
CENSORED_WEIGHT = 0.1
QUIET_DAYS = 10.0


class DescribedCurve:
    """What the forecast's kernel works out of a curve before it runs the networks."""

    features: Annotated[np.ndarray, "f4", FEATURES.width]
    anchors: Annotated[np.ndarray, "f8", len(ANCHORS)]
    brightest_mag: float
    band_features: Annotated[np.ndarray, "f4", (N_BANDS, BAND_FEATURES.width)]
    levels: Annotated[np.ndarray, "f8", N_BANDS]  # each band's magnitude now


_DESCRIBED = dtype_of(DescribedCurve)


class Examples(NamedTuple):
    """One row an alert, in float32. Dates are days after the last detection."""

    features: np.ndarray
    anchors: np.ndarray
    class_index: np.ndarray  # its place in CLASSES; -1 if unknown
    class_favour: np.ndarray  # [row, class]: ln of how much the row's own set favours the class
    days_to_peak: np.ndarray  # NaN if unknown
    brightening: np.ndarray  # mag, from the brightest detection so far; NaN if unknown
    log_redshift: np.ndarray  # a side task, whose answer is not kept; NaN if unknown
    is_spoiled: np.ndarray  # 1 where the row is the one before it, with some points spoiled
    band_features: np.ndarray  # [row, band, feature], without the summary
    later_band: np.ndarray  # [row, later point]: which of the row's bands it is in
    later_days: np.ndarray  # after the last exposure
    later_mag: np.ndarray  # less the band's magnitude now; for a non-detection, its limit
    later_error: np.ndarray  # mag; NaN for a non-detection
    later_weight: np.ndarray


class Stages(NamedTuple):
    """The examples for each pair of networks."""

    fitted: Examples
    early: Examples  # with too few points for a fit


def make_examples(
    batches: Iterable[CutCurves], model: Model, recipe: np.ndarray, advance: Callable[[int], None]
) -> Stages:
    """Fit each cut curve, calling `advance` with the number of views done."""
    parts = []
    for cuts in batches:
        if cuts.curves:
            fits = solve(join(cuts.curves), np.array(cuts.contexts, CONTEXT), model, recipe)
            truths = np.array(cuts.truths, TRUTH)
            wholes = join(cuts.wholes).points
            parts.append(examples_of(fits, truths, wholes, cuts.rng))
        advance(cuts.n_views)
    return Stages(*map(joined, zip(*parts)))


def joined(parts: Iterable[Examples]) -> Examples:
    return Examples(*(np.concatenate(column) for column in zip(*parts)))


def examples_of(
    fits: Fits,
    truths: np.ndarray,
    wholes: np.ndarray,
    rng: np.random.Generator,
    censored_weight: float = CENSORED_WEIGHT,
) -> Stages:
    """A row for each cut that can be forecast."""
    batch = Batch.of(fits)
    optics = optics_of(fits.model)
    status = batch.records["status"]

    # Later points, the nearer the likelier. The first two bands among them are forecast.
    n_later = truths["end_later"] - truths["first_later"]
    places = (rng.random((len(truths), N_LATER)) ** 1.4 * n_later[:, None]).astype(int)
    later = wholes[np.minimum(truths["first_later"][:, None] + places, len(wholes) - 1)]
    second = (later["band"] != later["band"][:, :1]).argmax(axis=1)
    bands = np.column_stack([later["band"][:, 0], later["band"][np.arange(len(later)), second]])
    slot = (later["band"] != bands[:, :1]).astype(int)

    rows = np.zeros(len(truths), _DESCRIBED)
    memory = Memory()
    _describe_curves(batch, optics, memory.work, memory.residuals, bands.astype(np.int64), rows)

    is_described = rows["brightest_mag"] != 0

    flux = later["flux"]
    error = later["flux_err"]
    measured = (later["kind"] != LIMIT) & (flux > 3 * error)
    ceiling = np.where(measured | (later["kind"] == LIMIT), flux, flux.clip(0) + 2 * error)
    last = rows["anchors"][:, LAST]
    doubted = ~measured & (batch.records["latest_mjd"] - last < QUIET_DAYS)[:, None]
    weight = np.where(doubted, censored_weight, 1) * np.minimum(n_later / 6, 1)[:, None]
    is_variable = truths["class_index"] >= len(TRANSIENTS)
    examples = Examples(
        features=rows["features"],
        anchors=rows["anchors"] - last[:, None],
        class_index=truths["class_index"],
        class_favour=truths["class_favour"],
        days_to_peak=np.where(is_variable, _variables_dates(rows, rng), truths["peak_mjd"]) - last,
        brightening=rows["brightest_mag"] - truths["peak_mag"],
        log_redshift=np.log(truths["redshift"]),
        is_spoiled=truths["is_spoiled"] & (np.roll(status, 1) == status) & np.roll(is_described, 1),
        band_features=rows["band_features"][..., len(SUMMARY) :],
        later_band=slot,
        later_days=later["mjd"] - batch.records["latest_mjd"][:, None],
        later_mag=mag_of(ceiling) - np.take_along_axis(rows["levels"], slot, 1),
        later_error=np.where(measured, error / ceiling / FLUX_PER_MAG, np.nan),
        later_weight=weight * (later["band"] == np.take_along_axis(bands, slot, 1)),
    )
    stages = (is_described & (status == wanted) for wanted in (OK, TOO_FEW_POINTS))
    return Stages(*(Examples(*(c[own].astype(np.float32) for c in examples)) for own in stages))


def _variables_dates(rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Stars and AGN are not rising to any peak, so they teach a date in the past.

    It is that of the brightest point, and the flatter the source, the more it is any date.
    """
    first, last, brightest = rows["anchors"].T[[FIRST, LAST, BRIGHTEST]]
    flatness = FEATURES.split(rows["features"])["contrast"].clip(0, 1) ** 2
    any_date = last - 1.5 * (last - first) * rng.random(len(rows))
    return brightest + flatness * (any_date - brightest)


@kernel(allocates=False)
def _describe_curves(
    batch: Batch,
    optics: Optics,
    works: np.ndarray,
    residuals: np.ndarray,
    bands: np.ndarray,
    rows: np.ndarray,
) -> None:
    """What the forecast's kernel would tell the networks of each curve, and of its `bands`."""
    n_band_fits = 0
    for c in range(len(rows)):
        curve = curve_of(batch, c, n_band_fits)
        n_band_fits += len(curve.band_fits)
        if can_be_forecast(curve):
            _describe_curve(curve, optics, works[0], residuals, bands[c], rows[c])


@step
def _describe_curve(
    curve: Curve,
    optics: Optics,
    work: ForecastWork,
    residuals: np.ndarray,
    bands: np.ndarray,
    row: DescribedCurve,
) -> None:
    description = work.description
    outlook = work.outlook
    describe(curve, optics.colors, description)
    measure_residuals(curve, optics, outlook, residuals, description.features)
    row.brightest_mag = description.brightest_mag
    for k in range(len(row.features)):
        row.features[k] = description.features.vector[k]
    for k in range(len(row.anchors)):
        row.anchors[k] = description.anchors[k]
    for j in range(N_BANDS):
        describe_band(curve, optics, bands[j], row.brightest_mag, outlook, residuals)
        row.levels[j] = outlook.level
        for k in range(len(outlook.features.vector)):
            row.band_features[j, k] = outlook.features.vector[k]
