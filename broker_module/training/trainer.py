"""Training from end to end: the prior, then the network, then the width of its intervals."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Callable

import numpy as np

from broker_module.errors import InputError
from broker_module.fitting.recipe import make_recipe
from broker_module.fitting.solutions import Fits
from broker_module.forecast.network import BRIGHTENING, FIRST_GAP, LEVELS, Network
from broker_module.forecast.peak import HIGH, LOW, run_forecast
from broker_module.forecast.weights import Calibration
from broker_module.model.rainbow import Model
from broker_module.training.examples import (
    Teacher,
    class_weights,
    fitted_cuts,
    make_examples,
    observed_cuts,
    teachers,
)
from broker_module.training.learning import BATCH, learn
from broker_module.training.population import learn_prior
from broker_module.training.sample import Sample, join

# A class counts as its size to a power. The prior serves every class alike; the forecast should
# still know that most supernovae are of type Ia.
PRIOR_POWER, FORECAST_POWER = 0.5, 0.65
VIEWS_PER_OBJECT, FEWEST_VIEWS, MOST_VIEWS = 25, 20_000, 400_000
EPOCHS = 24
FEWEST_OBJECTS = {"train": 30, "tune": 5}

Progress = Callable[[str, int], "AbstractContextManager[Callable[[int], None]]"]


def _silent(description: str, total: int) -> AbstractContextManager[Callable[[int], None]]:
    return nullcontext(lambda count: None)


def train_forecast(
    sets: Sequence[tuple[Sample, np.ndarray]],
    model: Model,
    seed: int = 0,
    n_views: int | None = None,
    progress: Progress = _silent,
) -> Calibration:
    """Learn from samples and their true peaks. Test objects are never looked at."""
    if model.preset == "paper":
        raise InputError("the paper preset has no prior and no cleaning, and takes no forecast")
    train, tune = (_enough(sets, split) for split in FEWEST_OBJECTS)
    n_views = n_views or min(max(VIEWS_PER_OBJECT * len(train), FEWEST_VIEWS), MOST_VIEWS)
    rng = np.random.default_rng(seed)

    complete = [teacher for teacher in train if np.isfinite(teacher.view.peak_mag)]
    curves = join([teacher.view.around_peak() for teacher in complete])
    prior = learn_prior(curves, class_weights(complete, PRIOR_POWER), model)
    recipe = make_recipe(model, *prior)

    counts = (n_views, n_views // 16 + 100)
    with progress("Fitting alerts", sum(counts)) as advance:
        for_learning, for_tuning = (
            fitted_cuts(own, class_weights(own, FORECAST_POWER), n, model, recipe, rng, advance)
            for own, n in zip((train, tune), counts)
        )
        lessons = make_examples(for_learning)
        varied = [(fits, truths[:, 0]) for fits, truths in for_tuning]
    if len(lessons.features) < 100:
        raise InputError("too few alerts could be fitted to learn from")
    steps = EPOCHS * len(lessons.features) // BATCH + 500
    with progress("Learning", steps) as advance:
        network = learn(lessons, steps, rng, advance)
    _set_widths(network, varied, [observed_cuts(tune, model, recipe, rng)])
    return Calibration(model.name, *prior, network)


def _enough(sets: Sequence[tuple[Sample, np.ndarray]], split: str) -> list[Teacher]:
    found = [teacher for sample, peaks in sets for teacher in teachers(sample, peaks, split)]
    if len(found) < FEWEST_OBJECTS[split]:
        raise InputError(
            f"only {len(found)} objects with a known peak fall in the {split} split, and it needs "
            f"{FEWEST_OBJECTS[split]}: give about 100 curves that rise and fall, or more"
        )
    return found


def _set_widths(network: Network, *groups: list[tuple[Fits, np.ndarray]]) -> None:
    """Scale the intervals, by bisection, until they cover unseen objects as they claim.

    Each group of fits and true dates counts the same.
    """
    log_gaps = network.layers[-1][-1, FIRST_GAP:BRIGHTENING]
    for stride in 0.5 ** np.arange(1, 8):
        covered = np.mean([_covered(network.packed(), group) for group in groups])
        log_gaps += stride * np.sign(LEVELS[HIGH] - LEVELS[LOW] - covered)


def _covered(packed: np.ndarray, group: list[tuple[Fits, np.ndarray]]) -> float:
    inside = answered = 0
    for fits, dates in group:
        run_forecast(fits, packed)
        low, high = fits.records["peak_mjd_lo"], fits.records["peak_mjd_hi"]
        inside += int(np.sum((low <= dates) & (dates <= high)))
        answered += int(np.isfinite(low).sum())
    return inside / max(answered, 1)
