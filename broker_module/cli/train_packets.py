"""The part of `train` that takes packets: learn from them, and say whether that helped."""

from __future__ import annotations

import click

from broker_module.cli.report import counted, progress
from broker_module.cli.score_table import print_rows, shown
from broker_module.forecast.weights import TrainedForecast
from broker_module.model.rainbow import Model
from broker_module.scoring.comparison import BETTER, MIXED, SAME, TOO_FEW, WORSE, compare, overall
from broker_module.scoring.outcomes import count_sources
from broker_module.targets.catalogue import Catalogue
from broker_module.training.stream.archive import Archive
from broker_module.training.stream.comparing import outcomes_apart
from broker_module.training.stream.refining import DATING_DAYS, refine

_VERDICTS = {
    BETTER: "The new forecast is better on the {} kept apart.",
    WORSE: "The new forecast is worse on the {} kept apart: keep the old one.",
    MIXED: "The new forecast is better in some ways and worse in others on the {} kept apart.",
    SAME: "The new forecast is not clearly better on the {} kept apart: keep the old one.",
    TOO_FEW: "With {} kept apart, there is too little to judge the new forecast: keep the old one.",
}


def learned_from_packets(
    start: TrainedForecast, archive: Archive, model: Model, catalogue: Catalogue | None, seed: int
) -> TrainedForecast:
    """The new forecast. It prints its figures beside those of the one that it started from."""
    refined = refine(start, archive, model, catalogue, seed, progress)
    says = [
        f"Learned from {counted(refined.n_packets, 'packet')} of "
        f"{counted(refined.n_sources, 'source')}",
        f"{refined.n_dated:,} of those packets taught a peak"
        if refined.n_dated
        else f"None taught a peak, which takes {DATING_DAYS:.0f} days of later packets",
        f"{counted(refined.n_labelled, 'source')} taught a class"
        if refined.n_labelled
        else "The classes are as they were",
    ]
    click.echo(". ".join(says) + ".\n")

    old, new = outcomes_apart([start, refined.forecast], archive, model, catalogue)
    figures = compare(old, new)
    lines = [["Kept apart", "Sources", "Old", "New", ""]]
    for figure in figures:
        cells = [shown(score, figure.unit) for score in (figure.old, figure.new)]
        lines.append([figure.name, f"{figure.old.n_sources:,}", *cells, figure.verdict])
    print_rows(lines)
    apart = counted(count_sources(old.alerts), "source")
    click.echo("\n" + _VERDICTS[overall(figures)].format(apart))
    return refined.forecast
