"""Training from end to end: the prior, then the network, then the width of its intervals."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Callable

import numpy as np

from broker_module.errors import InputError
from broker_module.fitting.calibration import Calibration
from broker_module.fitting.forecast import HIGH, LOW
from broker_module.fitting.network import BRIGHTENING, FIRST_GAP, LEVELS, MIDDLE, Network
from broker_module.fitting.recipe import make_recipe
from broker_module.model.rainbow import Model
from broker_module.training.examples import Teacher, class_weights, make_examples, teachers
from broker_module.training.learning import BATCH, Examples, learn, predict
from broker_module.training.population import learn_prior
from broker_module.training.sample import Sample, join

# A class counts as its size to a power. The prior serves every class alike; the forecast should
# still know that most supernovae are of type Ia.
PRIOR_POWER, FORECAST_POWER = 0.5, 0.75
VIEWS_PER_OBJECT, FEWEST_VIEWS, MOST_VIEWS = 25, 20_000, 400_000
EPOCHS = 12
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

    counts = (n_views, n_views // 10 + 100)
    with progress("Fitting alerts", sum(counts)) as advance:
        lessons, checks = (
            make_examples(own, class_weights(own, FORECAST_POWER), n, model, recipe, rng, advance)
            for own, n in zip((train, tune), counts)
        )
    if min(len(lessons.features), len(checks.features)) < 100:
        raise InputError("too few alerts could be fitted to learn from")
    steps = EPOCHS * len(lessons.features) // BATCH + 500
    with progress("Learning", steps) as advance:
        network = learn(lessons, steps, rng, advance)
    _set_widths(network, checks)
    return Calibration(model.name, *prior, network)


def _enough(sets: Sequence[tuple[Sample, np.ndarray]], split: str) -> list[Teacher]:
    found = [teacher for sample, peaks in sets for teacher in teachers(sample, peaks, split)]
    if len(found) < FEWEST_OBJECTS[split]:
        raise InputError(
            f"only {len(found)} objects with a known peak fall in the {split} split, and it needs "
            f"{FEWEST_OBJECTS[split]}: give about 100 curves that rise and fall, or more"
        )
    return found


def _set_widths(network: Network, unseen: Examples) -> None:
    """Scale the intervals until they cover objects that the network has not seen as they claim."""
    days = predict(network, unseen.features, unseen.anchors)[0]
    miss = unseen.days_to_peak - days[:, MIDDLE]
    reach = np.where(miss > 0, days[:, HIGH], days[:, LOW]) - days[:, MIDDLE]
    factor = np.quantile(miss / reach, LEVELS[HIGH] - LEVELS[LOW])
    network.layers[-1][-1, FIRST_GAP:BRIGHTENING] += np.log(factor)
