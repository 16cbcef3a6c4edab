"""The parts of the page: tables, intervals and figures."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Callable, NamedTuple

import numpy as np
from matplotlib.figure import Figure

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


def estimate(
    statistic: Callable[[np.ndarray], float], owners: np.ndarray, resamples: int = RESAMPLES
) -> Estimate:
    """`statistic` of all rows, and its spread when the objects that own them are resampled."""
    groups = [np.flatnonzero(owners == owner) for owner in np.unique(owners)]
    if not groups:
        return Estimate(np.nan, np.nan, np.nan)
    random = np.random.default_rng(0)
    draws = [
        statistic(np.concatenate([groups[i] for i in random.integers(0, len(groups), len(groups))]))
        for _ in range(resamples)
    ]
    return Estimate(statistic(np.arange(len(owners))), *percentile(np.array(draws), [2.5, 97.5]))


def percentile(values: np.ndarray, which: float | Sequence[float]) -> np.ndarray:
    """With failures, which are NaN, counted as the worst of all."""
    ranked = np.nan_to_num(values, nan=1e30, posinf=1e30)
    found = np.percentile(ranked, which) if len(values) else np.full(np.shape(which), np.nan)
    return np.where(found > 1e20, np.inf, found)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    top, *body = (f"| {' | '.join(map(str, line))} |" for line in (header, *rows))
    return "\n".join([top, "|---" * len(header) + "|", *body])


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
