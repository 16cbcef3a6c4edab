"""Learn what ordinary transients look like, and how rarely they look otherwise."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from broker_module.fitting.recipe import make_recipe
from broker_module.fitting.solutions import Batch, Fits
from broker_module.forecast.batch import forecaster_of, run_forecast
from broker_module.forecast.oddity import SURE_REDSHIFT
from broker_module.forecast.oddity_traits import (
    AGE_EDGES,
    DEEP_MAG,
    GROUPS,
    LUMINOSITY,
    ODDITIES,
)
from broker_module.forecast.weights import TrainedForecast
from broker_module.model.rainbow import Model
from broker_module.photometry import DETECTION_SNR, mag_of, unknown_context
from broker_module.results.stages import solve
from broker_module.schema.classes import CLASS_NAMED
from broker_module.schema.record import OK
from broker_module.training.cuts import alerts_of, detections_of, pivot_of
from broker_module.training.datasets.sample import Sample, join
from broker_module.training.groups import class_of
from broker_module.training.oddity_ranges import learn_ranges

ORDINARY = ("ia", "ii", "ibc", "slsn", "tde")  # and transients of no known class
FEWEST_SOURCES = 200  # with fewer, nothing can be said of one in fifty
FEWEST_IN_A_GROUP = 150  # alerts; a smaller group takes the scores of its age, or of all
AGE_EVENING = 0.8  # at 1, the network would be shown every age equally often
SMALL_CLASS = 100  # sources: a class of fewer counts for less than its share
HISTORY_DAYS = 400.0  # before the first detection: older points change nothing, and take memory
CURVES_AT_ONCE = 5000


class Source(NamedTuple):
    """An ordinary transient, as one set has it."""

    points: np.ndarray  # POINT
    known: np.void  # OBJECT


def learn_oddity(
    samples: Sequence[Sample], model: Model, trained: TrainedForecast, rng: np.random.Generator
) -> TrainedForecast:
    """The forecast with oddity added, unless there are too few transients to learn it from."""
    sources = [
        Source(sample.curve(i), known)
        for sample in samples
        for i, known in enumerate(sample.objects)
        if known["split"] != "test" and _is_ordinary(str(known["group"]))
    ]
    if len({source.known["name"] for source in sources}) < FEWEST_SOURCES:
        return trained
    recipe = make_recipe(model, trained.prior_mean, trained.prior_covariance)
    owners, fits = zip(*_fitted_alerts(sources, model, recipe, rng))
    fitted = np.concatenate([some.records["status"] == OK for some in fits])
    owner = np.concatenate(owners)[fitted]
    weights = _weights(sources)[owner]
    learning = np.array([source.known["split"] == "train" for source in sources])[owner]

    def verdicts(forecast: TrainedForecast) -> np.ndarray:
        forecaster = forecaster_of(model, forecast)
        found = [run_forecast(Batch.of(some), forecaster).verdicts for some in fits]
        return np.concatenate(found)[fitted]

    measured = verdicts(trained)[learning]
    ages = measured["age_group"]
    # Few transients last long, and those that do have the most to show.
    evened = weights[learning] / np.bincount(ages, weights[learning])[ages] ** AGE_EVENING
    network = learn_ranges(measured["inputs"], evened, rng)

    # The kernel gives each alert's score whatever the table of usual ones is.
    trained = trained._replace(oddity_network=network, usual_scores=np.tile(ODDITIES, (*GROUPS, 1)))
    with_redshift = verdicts(trained)
    for some in fits:
        some.context["redshift"] = np.nan
    return trained._replace(usual_scores=_usual_scores(verdicts(trained), with_redshift, weights))


def _is_ordinary(group: str) -> bool:
    return class_of(group) in ORDINARY or group == "unknown"


def sampled_alerts(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The places of one alert, drawn at random, of each age that the transient reached."""
    peak = pivot_of(points, np.nan)
    alerts = rng.permutation(alerts_of(points, peak))
    if not len(alerts):
        return alerts
    ages = points["mjd"][alerts] - points["mjd"][detections_of(points, peak)[0]]
    return alerts[np.unique(AGE_EDGES.searchsorted(ages), return_index=True)[1]]


def _fitted_alerts(
    sources: Sequence[Source], model: Model, recipe: np.ndarray, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, Fits]]:
    """Some alerts of each source, a batch at a time: whose each is, and their fits."""
    cuts = []
    for number, (points, _) in enumerate(sources):
        alerts = sampled_alerts(points, rng)
        if len(alerts):
            start = points["mjd"].searchsorted(points["mjd"][alerts[0]] - HISTORY_DAYS)
            cuts += [(number, points[start : alert + 1]) for alert in alerts]
    for done in range(0, len(cuts), CURVES_AT_ONCE):
        owners, curves = zip(*cuts[done : done + CURVES_AT_ONCE])
        context = unknown_context(len(curves))
        for name in ("redshift", "redshift_err", "ebv"):
            context[name] = [sources[owner].known[name] for owner in owners]
        is_rough = context["redshift_err"] > SURE_REDSHIFT * context["redshift"]
        context["redshift"][is_rough] = np.nan  # it would widen the usual range of luminosities
        yield np.array(owners), solve(join(curves), context, model, recipe)


def _weights(sources: Sequence[Source]) -> np.ndarray:
    """What each source counts, so that at either depth the classes have their shares of the sky."""
    copies = Counter(source.known["name"] for source in sources)
    weights = np.array([1 / copies[source.known["name"]] for source in sources])
    classes = np.array([class_of(str(source.known["group"])) for source in sources])
    depths = mag_of(DETECTION_SNR * np.array([s.points["flux_err"].min() for s in sources]))
    for at_depth in (depths > DEEP_MAG, depths <= DEEP_MAG):
        labelled = weights[at_depth & (classes != "")].sum()
        for name in ORDINARY:
            own = at_depth & (classes == name)
            weights[own] *= (
                CLASS_NAMED[name].share * labelled / max(weights[own].sum(), SMALL_CLASS)
            )
    return weights


def _usual_scores(
    without: np.ndarray, with_redshift: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """The scores at ODDITIES in each of GROUPS, from the verdicts without and with a redshift."""
    scores = np.zeros((*GROUPS, len(ODDITIES)))
    has_one = np.isfinite(with_redshift["inputs"][:, LUMINOSITY])
    for age, is_deep, has_redshift in np.ndindex(GROUPS):
        verdicts = with_redshift if has_redshift else without
        like_age = verdicts["age_group"] == age
        like_depth = like_age & (verdicts["is_deep"] == is_deep)
        alike = like_depth & (has_one | (not has_redshift))
        choices = (
            rows for rows in (alike, like_depth, like_age) if rows.sum() >= FEWEST_IN_A_GROUP
        )
        rows = next(choices, slice(None))
        order = np.argsort(verdicts["score"][rows])
        ascending = verdicts["score"][rows][order]
        below = weights[rows][order].cumsum()
        scores[age, is_deep, has_redshift] = np.interp(ODDITIES, below / below[-1], ascending)
    return scores + 0.01 * np.arange(len(ODDITIES))  # no two are equal
