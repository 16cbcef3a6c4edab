"""From a trained forecast and a user's packets to a forecast for that user's stream."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from broker_module.errors import InputError
from broker_module.forecast.outputs import OUTLOOK_DAYS
from broker_module.forecast.weights import TrainedForecast
from broker_module.model.rainbow import Model
from broker_module.schema.classes import CLASSES
from broker_module.scoring.magnitudes import is_deep_enough, needed_widening
from broker_module.scoring.outcomes import Outcomes, count_sources
from broker_module.scoring.report import can_be_fitted
from broker_module.targets.catalogue import Catalogue
from broker_module.training.cut_curves import TRUTH
from broker_module.training.datasets.sample import join
from broker_module.training.learning.examples import Examples, Stages, examples_of, joined
from broker_module.training.peaks import shared_noise
from broker_module.training.stream.archive import SAME_EXPOSURE_DAYS, Archive
from broker_module.training.stream.comparing import outcomes_apart
from broker_module.training.stream.lessons import Lesson, followed_sources, lessons, refitted
from broker_module.training.trainer import FEWEST_OF_A_CLASS, Progress, silent

# After the trainer, which says what to install if JAX is missing
from broker_module.training.learning.descent import BATCH, STEPS_A_CALL  # isort: skip
from broker_module.training.learning.refiner import (  # isort: skip
    hidden_values,
    is_refinable,
    refined_networks,
    widened,
)
from broker_module.training.learning.tuning import WIDEST_CHANGE  # isort: skip

FEWEST_SOURCES = 50
MOST_PACKETS = 200_000
FEWEST_ROWS = 200  # a pair of networks with fewer stays as it is
EPOCHS = 20
TELLING_SOURCES = 20  # so many tuning sources take an interval half way to the width that they ask
FEWEST_STEPS = 300
# Of the sources near the end of a stream, only the fast ones have shown their peak. So a packet
# teaches a peak only if the stream went on this long after it.
DATING_DAYS = 30.0
CENSORED_WEIGHT = 1.0  # of a non-detection: failed subtractions have been taken out


class Refined(NamedTuple):
    """A new forecast, and what taught it."""

    forecast: TrainedForecast
    n_sources: int
    n_packets: int
    n_dated: int  # of those packets, that taught a peak
    n_labelled: int  # of those sources, that taught a class


def check_start(start: TrainedForecast) -> None:
    if not is_refinable(start.curve_network, start.band_network):
        raise InputError("a forecast of that release cannot learn more: start from the shipped one")


def check_size(archive: Archive) -> None:
    """Refuse at once what `refine` would refuse only after fitting it."""
    _refuse_too_few(len(list(islice(followed_sources(archive, None, "train"), FEWEST_SOURCES))))


def _refuse_too_few(n_sources: int) -> None:
    if n_sources < FEWEST_SOURCES:
        raise InputError(
            f"too little to learn from: it takes {FEWEST_SOURCES} sources with photometry from a "
            f"later night, besides those kept apart, and there are {n_sources}"
        )


def refine(
    start: TrainedForecast,
    archive: Archive,
    model: Model,
    catalogue: Catalogue | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> Refined:
    """Learn from the archive's training sources, and set the intervals by its tuning sources."""
    check_start(start)
    rng = np.random.default_rng(seed)
    parts = []
    classes: Counter[str] = Counter()
    dated_until = archive.end_mjd() - DATING_DAYS
    with progress("Fitting packets", min(sum(archive.surveys.values()), MOST_PACKETS)) as advance:
        for batch in lessons(archive, catalogue, "train", MOST_PACKETS):
            truths, later = _truths(batch, dated_until, rng)
            stages = examples_of(refitted(batch, model, start), truths, later, rng, CENSORED_WEIGHT)
            parts.append(_as_last_layers_see(stages, start))
            classes.update(lesson.source.class_name for lesson in batch)
            advance(len(truths))
    n_sources = sum(classes.values())
    _refuse_too_few(n_sources)
    teaches_classes = sum(classes[name] >= FEWEST_OF_A_CLASS for name in CLASSES) > 1
    stages = Stages(*map(joined, zip(*parts)))
    del parts

    def learned(curve: Any, band: Any, examples: Examples) -> tuple[Any, Any]:
        if not is_refinable(curve, band) or len(examples.features) < FEWEST_ROWS:
            return curve, band
        steps = max(EPOCHS * len(examples.features) // BATCH, FEWEST_STEPS)
        steps -= steps % STEPS_A_CALL
        with progress("Learning", steps) as advance:
            return refined_networks(
                curve, band, examples, n_sources, teaches_classes, steps, rng, advance
            )

    curve, band = learned(start.curve_network, start.band_network, stages.fitted)
    early, early_band = learned(start.early_curve_network, start.early_band_network, stages.early)
    taught = start._replace(
        curve_network=curve,
        band_network=band,
        early_curve_network=early,
        early_band_network=early_band,
    )
    [tuning] = outcomes_apart([taught], archive, model, catalogue, "tune")
    return Refined(
        forecast=_with_true_intervals(taught, tuning),
        n_sources=n_sources,
        n_packets=sum(len(examples.features) for examples in stages),
        n_dated=sum(int(np.isfinite(examples.brightening).sum()) for examples in stages),
        n_labelled=n_sources - classes[""] if teaches_classes else 0,
    )


def _with_true_intervals(taught: TrainedForecast, tuning: Outcomes) -> TrainedForecast:
    """A network is too sure of the sources that taught it, so others set its magnitudes' widths."""
    alerts, later = tuning
    is_telling = is_deep_enough(later) & np.isfinite(later["mag"])
    is_fitted = can_be_fitted(alerts)[later["alert"]]
    networks: dict[str, Any] = {}
    for role, is_own in (("band_network", is_fitted), ("early_band_network", ~is_fitted)):
        own = later[is_telling & is_own]
        if len(own) and getattr(taught, role):
            trust = count_sources(own) / (count_sources(own) + TELLING_SOURCES)
            factor = np.clip(needed_widening(own), 1 / WIDEST_CHANGE, WIDEST_CHANGE) ** trust
            networks[role] = widened(getattr(taught, role), factor)
    return taught._replace(**networks)


def _as_last_layers_see(stages: Stages, start: TrainedForecast) -> Stages:
    """The hidden layers will not change, so their values stand for the features."""
    fitted, early = stages
    fitted = fitted._replace(features=hidden_values(start.curve_network, fitted.features))
    if start.early_curve_network:
        early = early._replace(features=hidden_values(start.early_curve_network, early.features))
    return Stages(fitted, early)


def _truths(
    batch: Sequence[Lesson], dated_until: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """A TRUTH for each packet, and the exposures that they point to."""
    parts = []
    wholes = []
    n_points = 0
    for source, truth in batch:
        now = source.claims.rows["latest_mjd"]
        telling = truth.points[truth.telling]
        date_err = 0.0 if source.class_name == "ia" else np.nan_to_num(truth.peak_mjd_err)
        noise = date_err * shared_noise(now - truth.peak_mjd) * rng.standard_normal(len(now))
        rows = np.zeros(len(now), TRUTH)
        rows["peak_mjd"] = np.where(now <= dated_until, truth.peak_mjd + noise, np.nan)
        rows["peak_mag"] = np.where(now <= dated_until, truth.peak_mag, np.nan)
        rows["redshift"] = np.nan
        rows["class_index"] = CLASSES.index(source.class_name) if source.class_name else -1
        rows["first_later"] = n_points + telling["mjd"].searchsorted(now + SAME_EXPOSURE_DAYS)
        rows["end_later"] = n_points + telling["mjd"].searchsorted(now + OUTLOOK_DAYS[-1])
        parts.append(rows)
        wholes.append(telling)
        n_points += len(telling)
    return np.concatenate(parts), join(wholes).points
