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
from broker_module.schema.classes import CLASS_NAMED, CLASSES, TRANSIENTS
from broker_module.training.augmentation.redshifts import share_without_redshift
from broker_module.training.augmentation.surroundings import ENVIRONMENTS
from broker_module.training.cut_curves import SPOILED_SHARE, observed_cuts, varied_cuts
from broker_module.training.datasets import SIMULATED
from broker_module.training.datasets.sample import Sample, join
from broker_module.training.datasets.templates import NO_TEMPLATES, Templates
from broker_module.training.groups import class_of
from broker_module.training.learning.examples import Examples, Stages, joined, make_examples
from broker_module.training.objects import (
    TrainingObject,
    draw_chances,
    group_shares,
    training_objects,
)
from broker_module.training.population import learn_prior
from broker_module.training.template_dates import with_template_dates
from broker_module.training.training_set import VIEW_KINDS, TrainingSet

try:
    from broker_module.training.learning.descent import BATCH, steps_taken
    from broker_module.training.learning.learner import (
        EARLY_WIDTHS,
        FITTED_WIDTHS,
        NOISY,
        QUIET,
        Learner,
        Regime,
    )
    from broker_module.training.learning.tuning import tune_classes, tune_outlook, tune_peaks
    from broker_module.training.oddity import learn_oddity
except ModuleNotFoundError as error:
    raise InputError("training needs JAX and optax: install the `train` extra") from error

VIEWS_PER_OBJECT = 25
FEWEST_VIEWS = 20_000
MOST_VIEWS = 320_000
MADE_UP_FAST = 250  # the made-up fast transients count as this many objects
LEAST_WORTH = 0.4  # the rarest sources are those whose magnitudes are most wanted
NOISY_EPOCHS = 9
QUIET_EPOCHS = 3
FEWEST_ROWS = 32_000  # a small set is gone through more often, as if it had this many more
FEWEST_OBJECTS = {"train": 30, "tune": 5}  # with a known peak
FEWEST_OF_A_CLASS = 10  # classes are learned if two kinds of transient have this many objects

Progress = Callable[[str, int], "AbstractContextManager[Callable[[int], None]]"]


def silent(description: str, total: int) -> AbstractContextManager[Callable[[int], None]]:
    return nullcontext(lambda count: None)


def train_forecast(
    sets: Sequence[tuple[Sample, np.ndarray]],
    model: Model,
    seed: int = 0,
    n_views: int | None = None,
    progress: Progress = silent,
    templates: Templates = NO_TEMPLATES,
) -> TrainedForecast:
    """Learn from samples and their true peaks. Test objects are never looked at."""
    if model.preset == "paper":
        raise InputError("the paper preset has no prior and no cleaning, and takes no forecast")
    sets = [(sample, with_template_dates(sample, peaks, templates.salt3)) for sample, peaks in sets]
    objects = _usable_objects(sets, "train")
    n_views = n_views or min(max(VIEWS_PER_OBJECT * len(objects), FEWEST_VIEWS), MOST_VIEWS)
    rng = np.random.default_rng(seed)
    made_up = {CLASS_NAMED["fast"].short_label: MADE_UP_FAST} if templates.kilonovae else {}
    shares = group_shares(objects, made_up)
    training = TrainingSet(objects, shares, templates.of_split("train"), rng)
    tuning = TrainingSet(_usable_objects(sets, "tune"), shares, templates.of_split("tune"), rng)
    prior = population_prior(objects, shares, model)
    recipe = make_recipe(model, *prior)

    def fitted_views(count: int) -> Stages:
        counts = [round(kind.share * count) for kind in VIEW_KINDS]
        with progress("Fitting alerts", sum(counts)) as advance:
            cuts = chain(*(varied_cuts(training, *each) for each in zip(counts, VIEW_KINDS)))
            stages = make_examples(cuts, model, recipe, advance)
        if min(len(examples.class_index) for examples in stages) < 100:
            raise InputError("too few alerts could be fitted to learn from")
        return stages

    def observed_alerts(count: int) -> Examples:
        with progress("Fitting alerts as observed", count) as advance:
            cuts = observed_cuts(training, training.by_survey(count), SPOILED_SHARE)
            return make_examples(cuts, model, recipe, advance).fitted

    def learn(stages: Stages, regime: Regime, epochs: int) -> None:
        steps = [epochs * (len(rows.class_index) + FEWEST_ROWS) // BATCH for rows in stages]
        with progress("Learning", sum(map(steps_taken, steps))) as advance:
            for learner, examples, n_steps in zip(learners, stages, steps):
                learner.learn(examples, regime, n_steps, advance, class_worth(shares))

    stages = fitted_views(n_views)
    classes = learned_classes(objects, shares)
    learners = (
        Learner(stages.fitted, classes, rng, FITTED_WIDTHS),
        Learner(stages.early, classes, rng, EARLY_WIDTHS),
    )
    learn(stages, NOISY, NOISY_EPOCHS)
    del stages  # they take most of the memory
    # Real curves have quirks that views lack. But their first detections would only teach that
    # the sources of a set of classified ones all become bright.
    views = fitted_views(n_views // 4)
    with_real = joined([views.fitted, observed_alerts(n_views // 6)])
    learn(views._replace(fitted=with_real), QUIET, QUIET_EPOCHS)

    _tune(learners, tuning, model, recipe)
    fitted, early = (learner.networks() for learner in learners)
    trained = TrainedForecast(model.name, *prior, *fitted, *early)
    return learn_oddity([sample for sample, _ in sets], model, trained, rng)


def _tune(
    learners: Sequence[Learner], tuning: TrainingSet, model: Model, recipe: np.ndarray
) -> None:
    """Set the intervals and the classes' odds on the tuning objects, mostly as they were seen."""
    count = len(tuning.objects)
    cuts = chain(observed_cuts(tuning, tuning.by_class(3 * count)), varied_cuts(tuning, count))
    by_class = make_examples(cuts, model, recipe, lambda n: None)
    surveys = observed_cuts(tuning, tuning.by_survey(2 * count), evenly=True)
    by_survey = make_examples(surveys, model, recipe, lambda n: None)
    shown = {
        name: share * share_without_redshift(name)
        for group, share in tuning.shares.items()
        if (name := class_of(group))
    }
    n_peaks = Counter(
        s.class_name for s in tuning.objects if s.has_peak and s.sample not in SIMULATED
    )
    for learner, of_classes, of_surveys in zip(learners, by_class, by_survey):
        tune_peaks(learner, joined([of_classes, of_surveys]), n_peaks)
        tune_outlook(learner, of_surveys)
        tune_classes(learner, of_classes, shown)


def class_worth(shares: dict[str, float]) -> np.ndarray:
    """For each of CLASSES, its share of the sky over its share of the views."""
    entries = [CLASS_NAMED[name] for name in CLASSES]
    worth = [entry.share / shares.get(entry.short_label, entry.share) for entry in entries]
    return np.maximum(worth, LEAST_WORTH, dtype=np.float32)


def learned_classes(objects: Sequence[TrainingObject], shares: dict[str, float]) -> tuple[str, ...]:
    """The classes that are shown, or none unless two kinds of transient have enough objects."""
    sizes = Counter(source.class_name for source in objects)
    if sum(sizes[name] >= FEWEST_OF_A_CLASS for name in TRANSIENTS) < 2:
        return ()
    return tuple(name for name in CLASSES if name in map(class_of, shares))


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
