"""Training from end to end: the prior, then the networks, then their confidence."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import chain
from typing import Callable

import numpy as np

from broker_module.errors import InputError
from broker_module.fitting.recipe import make_recipe
from broker_module.forecast.weights import TrainedForecast
from broker_module.model.rainbow import Model
from broker_module.schema.classes import TRANSIENTS
from broker_module.training.datasets.sample import Sample, join
from broker_module.training.examples import make_examples
from broker_module.training.lessons import observed_lessons, varied_lessons
from broker_module.training.population import learn_prior
from broker_module.training.teachers import GROUPS, Teacher, chances, group_shares, teachers

try:
    from broker_module.training.learning import BATCH, NOISY, QUIET, Learner
    from broker_module.training.tuning import tune
except ModuleNotFoundError as error:
    raise InputError("training needs JAX and optax: install the `train` extra") from error

VIEWS_PER_OBJECT, FEWEST_VIEWS, MOST_VIEWS = 25, 20_000, 400_000
NOISY_EPOCHS, QUIET_EPOCHS = 8, 3
FEWEST_ROWS = 32_000  # a small set is gone through more often, as if it had this many more
FEWEST_OBJECTS = {"train": 30, "tune": 5}  # with a known peak
FEWEST_OF_A_CLASS = 10  # classes are learned if two kinds of transient have this many objects

Progress = Callable[[str, int], "AbstractContextManager[Callable[[int], None]]"]


def _silent(description: str, total: int) -> AbstractContextManager[Callable[[int], None]]:
    return nullcontext(lambda count: None)


def train_forecast(
    sets: Sequence[tuple[Sample, np.ndarray]],
    model: Model,
    seed: int = 0,
    n_views: int | None = None,
    progress: Progress = _silent,
) -> TrainedForecast:
    """Learn from samples and their true peaks. Test objects are never looked at."""
    if model.preset == "paper":
        raise InputError("the paper preset has no prior and no cleaning, and takes no forecast")
    train, held = (_enough(sets, split) for split in FEWEST_OBJECTS)
    n_views = n_views or min(max(VIEWS_PER_OBJECT * len(train), FEWEST_VIEWS), MOST_VIEWS)
    rng, shares = np.random.default_rng(seed), group_shares(train)
    sizes = Counter(teacher.group for teacher in train)
    classes = sum(sizes[group] >= FEWEST_OF_A_CLASS for group in GROUPS[: len(TRANSIENTS)]) > 1

    prior = population_prior(train, shares, model)
    recipe = make_recipe(model, *prior)
    learner = None
    for regime, count, epochs in (
        (NOISY, n_views, NOISY_EPOCHS),
        (QUIET, n_views // 4, QUIET_EPOCHS),
    ):
        with progress("Fitting alerts", count) as advance:
            lessons = varied_lessons(train, shares, count, rng)
            examples = make_examples(lessons, model, recipe, advance)
        if len(examples.kind) < 100:
            raise InputError("too few alerts could be fitted to learn from")
        learner = learner or Learner(examples, classes, rng)
        steps = epochs * (len(examples.kind) + FEWEST_ROWS) // BATCH
        with progress("Learning", steps) as advance:
            learner.learn(examples, regime, steps, advance)
    assert learner
    checks = chain(
        observed_lessons(held, shares, 3 * len(held), rng),
        varied_lessons(held, shares, 2 * len(held), rng),
    )
    tune(learner, make_examples(checks, model, recipe, lambda count: None), shares)
    return TrainedForecast(model.name, *prior, *learner.networks())


def population_prior(
    objects: Sequence[Teacher], shares: dict[str, float], model: Model
) -> tuple[np.ndarray, np.ndarray]:
    """The fit's prior, from the curves that show their peak."""
    whole = [teacher for teacher in objects if np.isfinite(teacher.view.peak_mag)]
    weights = 2 * chances(whole, shares, deep=False) + chances(whole, shares, deep=True)
    return learn_prior(join([teacher.view.around_peak() for teacher in whole]), weights, model)


def _enough(sets: Sequence[tuple[Sample, np.ndarray]], split: str) -> list[Teacher]:
    found = [teacher for sample, peaks in sets for teacher in teachers(sample, peaks, split)]
    count = sum(teacher.has_peak for teacher in found)
    if count < FEWEST_OBJECTS[split]:
        raise InputError(
            f"only {count} objects with a known peak fall in the {split} split, and it needs "
            f"{FEWEST_OBJECTS[split]}: give about 100 curves that rise and fall, or more"
        )
    return found
