"""All that views are drawn from: a split's objects, their real surroundings, and templates."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from broker_module.model.cosmology import distance_modulus, redshift_of_modulus
from broker_module.schema.classes import CLASSES
from broker_module.training.augmentation.made_up import made_up_share
from broker_module.training.datasets import SIMULATED
from broker_module.training.datasets.templates import Templates
from broker_module.training.groups import class_of
from broker_module.training.objects import DEEP_SHARE, TrainingObject, draw_chances

OWN_SURROUNDINGS = 0.5  # of the views of an object that has real ones
BORROWED_SURROUNDINGS = 0.6  # of the other views, in a class with very many real ones
FEW_SURROUNDINGS = 40  # a class with this many lends them half as often
FAINT_UNLABELLED = 0.3  # of the faint views are of sources with no class, if there are enough
FEWEST_UNLABELLED = 50
ABSENT = 1e-3  # what stands for the count of a class that a set lacks
SIMULATED_SURVEY = 0.25  # what one counts beside a real survey of its size


class ViewKind(NamedTuple):
    """Some views that are drawn alike."""

    share: float  # for each usual view
    is_faint: bool  # as the sources of a real stream are, and not as those with a spectrum
    most_fitted: int | None  # of the alerts that have a fit, only so many first ones are shown
    fast_favour: float  # fast transients, which raise few alerts, come so many times as often

    @property
    def class_favour(self) -> np.ndarray:
        return np.log([self.fast_favour if name == "fast" else 1 for name in CLASSES])


USUAL = ViewKind(share=1.0, is_faint=False, most_fitted=None, fast_favour=1)
YOUNG = ViewKind(share=0.3, is_faint=False, most_fitted=6, fast_favour=10)
FAINT = ViewKind(share=0.2, is_faint=True, most_fitted=0, fast_favour=5)
VIEW_KINDS = (USUAL, YOUNG, FAINT)


class TrainingSet:
    """Draws objects so that the groups have `shares`."""

    def __init__(
        self,
        objects: Sequence[TrainingObject],
        shares: dict[str, float],
        templates: Templates,
        rng: np.random.Generator,
    ) -> None:
        self.objects = _with_redshifts(objects, rng)
        self.shares = shares
        self.templates = templates
        self.rng = rng
        self._groups = np.array([source.group for source in objects])
        self._chances = {deep: draw_chances(objects, shares, deep) for deep in (False, True)}
        self._surroundings: dict[str, dict[str, np.void]] = {group: {} for group in shares}
        for source in objects:
            if source.surroundings is not None and source.group in shares:
                self._surroundings[source.group].setdefault(source.name, source.surroundings)
        self._lent = {group: list(own.values()) for group, own in self._surroundings.items()}
        self.favours = _favours(objects, shares)

    def draws(self, count: int, kind: ViewKind) -> Iterator[tuple[TrainingObject, bool, bool]]:
        """For each view: an object, whether it is shown deep, and whether it is to be made up.

        The object of a made-up view has the group that is wanted, and only lends its nights.
        """
        rng = self.rng
        shares = self._faint_shares() if kind.is_faint else self.shares
        odds = np.array(
            [
                share * (kind.fast_favour if class_of(group) == "fast" else 1)
                for group, share in shares.items()
            ]
        )
        for group, n_views in zip(shares, rng.multinomial(count, odds / odds.sum())):
            n_deep = rng.binomial(n_views, DEEP_SHARE)
            for deep, n in ((False, n_views - n_deep), (True, n_deep)):
                chances = self._chances[deep]
                own = chances * (self._groups == group)
                n_made_up = rng.binomial(n, made_up_share(class_of(group), self.templates))
                for i in (
                    rng.choice(len(own), n - n_made_up, p=own / own.sum()) if own.any() else ()
                ):
                    yield self.objects[i], deep, False
                for i in rng.choice(len(own), n_made_up, p=chances):
                    view = self.objects[i].view
                    yield TrainingObject(view, True, 0.0, 0.0, group, "", "made up"), deep, True

    def by_class(self, count: int) -> list[TrainingObject]:
        """Objects to show unchanged. Simulated ones count little, and only for their depth."""
        sizes = Counter(s.group for s in self.objects if s.sample not in SIMULATED)
        in_sets = Counter(source.sample for source in self.objects)
        odds = [
            0.03 / in_sets[s.sample]
            if s.sample in SIMULATED
            else self.shares.get(s.group, 0) / sizes[s.group]
            for s in self.objects
        ]
        return self._drawn(count, np.array(odds))

    def by_survey(self, count: int) -> list[TrainingObject]:
        """The same, with each set shown as the root of its size, whatever its classes."""
        # An object with more detections raises more alerts.
        odds = np.sqrt([s.view.points["detected"].sum() for s in self.objects])
        samples = np.array([source.sample for source in self.objects])
        for name in sorted(self.favours):
            own = samples == name
            size = np.sqrt(own.sum()) * (SIMULATED_SURVEY if name in SIMULATED else 1)
            odds[own] *= size / odds[own].sum()
        return self._drawn(count, odds)

    def _drawn(self, count: int, odds: np.ndarray) -> list[TrainingObject]:
        return [self.objects[i] for i in self.rng.choice(len(odds), count, p=odds / odds.sum())]

    def real_surroundings(self, source: TrainingObject) -> np.void | None:
        """Its own, those of another of its class, or None if they are to be made up."""
        rng = self.rng
        if source.surroundings is not None and rng.random() < OWN_SURROUNDINGS:
            return source.surroundings
        lent = self._lent.get(source.group, [])
        if rng.random() < BORROWED_SURROUNDINGS * len(lent) / (len(lent) + FEW_SURROUNDINGS):
            return lent[rng.integers(len(lent))]
        return None

    def _faint_shares(self) -> dict[str, float]:
        """Sources that nobody classified are the only real ones that show what faint ones do."""
        if np.sum(self._groups == "unknown") < FEWEST_UNLABELLED or "unknown" not in self.shares:
            return self.shares
        shares = {group: (1 - FAINT_UNLABELLED) * share for group, share in self.shares.items()}
        shares["unknown"] += FAINT_UNLABELLED
        return shares


def _favours(objects: Sequence[TrainingObject], shares: dict[str, float]) -> dict[str, np.ndarray]:
    """For each set, ln of how much commoner each of CLASSES is in it than among the views."""
    counts: dict[str, Counter[str]] = {source.sample: Counter() for source in objects}
    for source in objects:
        counts[source.sample][source.class_name] += 1
    shown = {class_of(group): share for group, share in shares.items()}
    return {
        sample: np.log([(own[name] + ABSENT) / shown.get(name, 1) for name in CLASSES])
        for sample, own in counts.items()
    }


def _with_redshifts(
    objects: Sequence[TrainingObject], rng: np.random.Generator
) -> list[TrainingObject]:
    """Make an object with no redshift as luminous as another of its class.

    Sets differ in how many redshifts they have, which would otherwise give away the class.
    """
    absolute_mags: dict[str, list[float]] = {}
    for source in objects:
        if source.class_name and source.view.redshift > 0:
            absolute = source.view.brightest_mag - distance_modulus(source.view.redshift)
            absolute_mags.setdefault(source.class_name, []).append(absolute)
    completed = []
    for source in objects:
        if np.isnan(source.view.redshift) and (others := absolute_mags.get(source.class_name)):
            modulus = source.view.brightest_mag - others[rng.integers(len(others))]
            source = source._replace(
                view=source.view._replace(redshift=redshift_of_modulus(modulus))
            )
        completed.append(source)
    return completed
