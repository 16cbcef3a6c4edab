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
from broker_module.schema.classes import CLASSES, TRANSIENTS
from broker_module.training.augmentation.surroundings import ENVIRONMENTS
from broker_module.training.cut_curves import observed_cuts, varied_cuts
from broker_module.training.datasets.sample import Sample, join
from broker_module.training.groups import class_of
from broker_module.training.learning.examples import Examples, make_examples
from broker_module.training.objects import (
    TrainingObject,
    draw_chances,
    group_shares,
    training_objects,
)
from broker_module.training.population import learn_prior

try:
    from broker_module.training.learning.learner import BATCH, NOISY, QUIET, Learner, Regime
    from broker_module.training.learning.tuning import tune
    from broker_module.training.oddity import learn_oddity
except ModuleNotFoundError as error:
    raise InputError("training needs JAX and optax: install the `train` extra") from error

VIEWS_PER_OBJECT = 25
FEWEST_VIEWS = 20_000
MOST_VIEWS = 400_000
NOISY_EPOCHS = 8
QUIET_EPOCHS = 3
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
    objects = _usable_objects(sets, "train")
    tuning_objects = _usable_objects(sets, "tune")
    n_views = n_views or min(max(VIEWS_PER_OBJECT * len(objects), FEWEST_VIEWS), MOST_VIEWS)
    rng = np.random.default_rng(seed)
    shares = group_shares(objects)
    prior = population_prior(objects, shares, model)
    recipe = make_recipe(model, *prior)

    def fitted_views(count: int) -> Examples:
        with progress("Fitting alerts", count) as advance:
            cuts = varied_cuts(objects, shares, count, rng)
            examples = make_examples(cuts, model, recipe, advance)
        if len(examples.class_index) < 100:
            raise InputError("too few alerts could be fitted to learn from")
        return examples

    def learn(examples: Examples, regime: Regime, epochs: int) -> None:
        steps = epochs * (len(examples.class_index) + FEWEST_ROWS) // BATCH
        with progress("Learning", steps) as advance:
            learner.learn(examples, regime, steps, advance)

    examples = fitted_views(n_views)
    learner = Learner(examples, learned_classes(objects), rng)
    learn(examples, NOISY, NOISY_EPOCHS)
    del examples  # they take most of the memory
    learn(fitted_views(n_views // 4), QUIET, QUIET_EPOCHS)

    checks = chain(
        observed_cuts(tuning_objects, shares, 3 * len(tuning_objects), rng),
        varied_cuts(tuning_objects, shares, 2 * len(tuning_objects), rng),
    )
    class_shares = {class_of(group): share for group, share in shares.items() if class_of(group)}
    tune(learner, make_examples(checks, model, recipe, lambda count: None), class_shares)
    trained = TrainedForecast(model.name, *prior, *learner.networks())
    return learn_oddity([sample for sample, _ in sets], model, trained, rng)


def learned_classes(objects: Sequence[TrainingObject]) -> tuple[str, ...]:
    """The classes that have objects, or none unless two kinds of transient have enough."""
    sizes = Counter(source.class_name for source in objects)
    if sum(sizes[name] >= FEWEST_OF_A_CLASS for name in TRANSIENTS) < 2:
        return ()
    return tuple(name for name in CLASSES if sizes[name])


def population_prior(
    objects: Sequence[TrainingObject], shares: dict[str, float], model: Model
) -> tuple[np.ndarray, np.ndarray]:
    """The fit's prior, from the curves that show their peak."""
    whole = [source for source in objects if np.isfinite(source.view.peak_mag)]
    weights = 2 * draw_chances(whole, shares, deep=False) + draw_chances(whole, shares, deep=True)
    return learn_prior(join([source.view.around_peak() for source in whole]), weights, model)


def _usable_objects(sets: Sequence[tuple[Sample, np.ndarray]], split: str) -> list[TrainingObject]:
    """A split's objects, but for those of a class whose surroundings cannot be drawn."""
    found = [
        source
        for sample, peaks in sets
        for source in training_objects(sample, peaks, split)
        if not source.class_name or source.class_name in ENVIRONMENTS
    ]
    count = sum(source.has_peak for source in found)
    if count < FEWEST_OBJECTS[split]:
        raise InputError(
            f"only {count} objects with a known peak fall in the {split} split, and it needs "
            f"{FEWEST_OBJECTS[split]}: give about 100 curves that rise and fall, or more"
        )
    return found
