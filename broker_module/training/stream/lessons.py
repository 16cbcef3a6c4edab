"""An archive's sources that are to teach or to judge a forecast, and their packets refitted."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from broker_module.alerts.batch import join as join_rows
from broker_module.fitting.recipe import make_recipe
from broker_module.fitting.solutions import Fits
from broker_module.forecast.weights import TrainedForecast
from broker_module.model.rainbow import Model
from broker_module.photometry import CONTEXT
from broker_module.results.stages import solve
from broker_module.targets.catalogue import Catalogue
from broker_module.training.datasets.sample import join
from broker_module.training.datasets.split import split_of
from broker_module.training.stream.archive import Archive, Listed, PastSource
from broker_module.training.stream.grading import MOST_SOURCES, Truth, ranks_of, truth_of

MOST_OF_A_SOURCE = 24  # packets, so that the few long-lived sources do not outweigh the rest
POINTS_AT_ONCE = 500_000


class Lesson(NamedTuple):
    """Some packets of one source, and what became of it."""

    source: PastSource
    truth: Truth


def followed_sources(archive: Archive, catalogue: Catalogue | None, split: str) -> Iterator[Listed]:
    """Those of one split (`train`, `tune` or `test`) that have photometry from a later night.

    A source's name decides its split, so it stays the same from one training to the next.
    """
    for listed in archive.sources(catalogue):
        if listed.was_followed and split_of([listed.name.partition(":")[2]])[0] == split:
            yield listed


def lessons(
    archive: Archive, catalogue: Catalogue | None, split: str, most_packets: int
) -> Iterator[list[Lesson]]:
    """The `followed_sources`, a batch at a time."""
    batch = []
    n_sources = n_packets = n_points = 0
    for listed in followed_sources(archive, catalogue, split):
        source = archive.read(listed)
        truth = truth_of(source)
        source = _thinned(source, truth)
        if source.curves:
            batch.append(Lesson(source, truth))
            n_sources += 1
            n_packets += len(source.curves)
            n_points += sum(map(len, source.curves))
        if n_sources >= MOST_SOURCES or n_packets >= most_packets:
            break
        if n_points >= POINTS_AT_ONCE:
            yield batch
            batch = []
            n_points = 0
    if batch:
        yield batch


def _thinned(source: PastSource, truth: Truth) -> PastSource:
    """Only packets of its own detections: the first ones, and then ever fewer."""
    own = np.flatnonzero(ranks_of(truth, source.claims.rows["mjd"]))
    if len(own) > MOST_OF_A_SOURCE:
        order = np.arange(MOST_OF_A_SOURCE)
        skipped = (len(own) - MOST_OF_A_SOURCE) * (order / order[-1]) ** 2
        own = own[order + skipped.astype(int)]
    return source._replace(
        claims=source.claims.select(np.isin(np.arange(len(source.curves)), own)),
        curves=[source.curves[place] for place in own],
        contexts=source.contexts[own],
    )


def refitted(batch: Sequence[Lesson], model: Model, trained: TrainedForecast) -> Fits:
    """Each packet from its own photometry and surroundings, under the forecast's prior."""
    curves = join([curve for lesson in batch for curve in lesson.source.curves])
    contexts = join_rows([lesson.source.contexts for lesson in batch], CONTEXT)
    recipe = make_recipe(model, trained.prior_mean, trained.prior_covariance)
    return solve(curves, contexts, model, recipe)
