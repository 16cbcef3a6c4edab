"""The parts of the page: prose, intervals and figures."""

from __future__ import annotations

import textwrap
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from broker_module.scoring.score import Statistic, percentile, resampled
from validation.paper.methods import METHODS

RESAMPLES = 1000
COLOURS = dict(zip(METHODS, ("#d55e00", "#e69f00", "#0072b2", "#009e73")))


class Claim(NamedTuple):
    """A statement of the paper's, and how it fared under the paper's own method."""

    statement: str
    found: str
    holds: bool


class Section(NamedTuple):
    title: str
    blocks: list[str]
    claims: list[Claim]


class Estimate(NamedTuple):
    """A value with its 95% interval."""

    value: float
    low: float
    high: float

    def __format__(self, spec: str) -> str:
        return f"{self.value:{spec}} ({self.low:{spec}} to {self.high:{spec}})"


def estimate(statistic: Statistic, owners: np.ndarray, resamples: int = RESAMPLES) -> Estimate:
    """`statistic` of all rows, and its spread when the objects that own them are resampled."""
    if not len(owners):
        return Estimate(np.nan, np.nan, np.nan)
    low, high = percentile(resampled(statistic, owners, resamples), [2.5, 97.5])
    return Estimate(statistic(np.arange(len(owners))), low, high)


def prose(text: str) -> str:
    return textwrap.fill(" ".join(text.split()), 100, break_on_hyphens=False)


def label(method: str) -> str:
    return method.replace("`", "")


def new_figure(width: float, height: float) -> Figure:
    return Figure(figsize=(width, height), dpi=100, layout="constrained")


def image(figure: Figure, page: Path, name: str, caption: str) -> str:
    """Save the figure beside the page, and give the Markdown that shows it."""
    path = Path("images", f"validation-{name}.png")
    (page.parent / path).parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(page.parent / path)
    return f"![{caption}]({path.as_posix()})"
