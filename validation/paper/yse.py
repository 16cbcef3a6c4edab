"""Section 5 and figure 10: real supernovae from two surveys, with ever fewer points."""

from __future__ import annotations

from typing import Any

import numpy as np

from broker_module.scoring.score import percentile
from validation.markdown import table
from validation.paper import page, samples
from validation.paper.held_out import errors_of
from validation.paper.methods import BASELINE, DEFAULT, METHODS, PAPER
from validation.paper.page import Claim, Section, prose
from validation.paper.setting import Setting

PERCENTS = tuple(range(30, 101, 10))
TABULATED = (30, 50, 100)  # the figure has them all
SEEDS = 10
WITH_I = "Rainbow with PS1 i"


def run(setting: Setting) -> Section:
    sample = setting.load("yse")
    sample = setting.scored(sample.select(np.isin(sample.objects["group"], ["Ia", "II", "Ibc"])))
    percents = PERCENTS[:: 7 if setting.quick else 1]
    seeds = setting.repeats(SEEDS)
    medians = {method: np.empty((len(percents), seeds)) for method in (*METHODS, WITH_I)}
    counts = np.empty((len(percents), seeds))
    for row, seed in np.ndindex(counts.shape):
        splits = samples.yse_splits(sample, percents[row], seed)
        shared = [
            s._replace(kept=s.kept[samples.in_colours(s.kept, samples.YSE_GR)]) for s in splits
        ]
        counts[row, seed] = len(splits)
        for name, values in medians.items():
            method, given = (DEFAULT, splits) if name == WITH_I else (name, shared)
            values[row, seed] = percentile(errors_of(method, given, samples.YSE_GR, setting), 50)

    rows = [
        [f"{percent}%", f"{counts[row].mean():.0f}"]
        + [
            f"{values[row].mean():.2f} ± {values[row].std(ddof=1):.2f}"
            for values in medians.values()
        ]
        for row, percent in enumerate(percents)
        if percent in TABULATED
    ]
    blocks = [
        prose(f"""Held-out nRMSEo in g and r on YSE DR1's spectroscopic SNe Ia, II and Ibc, keeping
        a random share of each curve: the median's mean and standard deviation over {seeds} seeds.
        Only the baseline stacks ZTF and PS1. The last column also fits PS1 i, as the paper did on
        its 123 to 254 supernovae. Each curve gets the paper's two artificial non-detections; this
        copy of the data lacks the real ones, and all points under S/N 4."""),
        table(["Points", "Supernovae", *medians], rows),
        page.image(_figure(percents, medians), setting.page, "yse", "nRMSEo against sampling"),
    ]
    gap = medians[PAPER] - medians[BASELINE]
    sparse, full = (
        f"nRMSEo differs by {g.mean():+.2f} ± {g.std(ddof=1):.2f}" for g in gap[[0, -1]]
    )
    alike = abs(gap[-1].mean()) < medians[BASELINE][-1].std(ddof=1)
    claims = [
        Claim("On YSE with 30% of points it beats the baseline", sparse, gap[0].mean() < 0),
        Claim("With all points the two are equivalent", full, alike),
    ]
    return Section("Real supernovae, subsampled", blocks, claims)


def _figure(percents: tuple[int, ...], medians: dict[str, np.ndarray]) -> Any:
    figure = page.new_figure(7.5, 4)
    axes = figure.subplots()
    for number, (name, values) in enumerate(medians.items()):
        axes.errorbar(
            np.add(percents, 0.5 * number - 1),
            values.mean(axis=1),
            values.std(axis=1, ddof=1),
            fmt="o:" if name == WITH_I else "o-",
            color=page.COLOURS.get(name, "0.4"),
            label=page.label(name),
            ms=4,
        )
    axes.set(xlabel="Points kept (%)", ylabel="Median nRMSEo")
    axes.legend(frameon=False)
    return figure
