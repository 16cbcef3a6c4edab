"""A figure with its counts and its error, and the two statistics of which most figures are made."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

CLAIMED = 0.68  # of outcomes lie inside an interval
RESAMPLES = 200
MANY_ROWS = 50_000  # with more, the error is small and a quarter of the resamples will do
_ONE_SIGMA = (15.87, 84.13)  # percentiles
_WORST = 1e30  # stands for a failure while percentiles are interpolated

Statistic = Callable[[np.ndarray], float]  # of the rows at the places that it is given


class Score:
    """A statistic of some rows, each of which is of one of `sources`. With no rows it is NaN."""

    def __init__(self, statistic: Statistic, sources: np.ndarray) -> None:
        self._statistic = statistic
        self._sources = sources
        self.count = len(sources)
        self.value = float(statistic(np.arange(self.count))) if self.count else np.nan

    @cached_property
    def n_sources(self) -> int:
        return len(np.unique(self._sources))

    @cached_property
    def error(self) -> float:
        """One sigma, from resampling whole sources: the alerts of one are far from independent."""
        if self.n_sources < 2 or not np.isfinite(self.value):
            return np.nan
        count = RESAMPLES if self.count < MANY_ROWS else RESAMPLES // 4
        low, high = percentile(resampled(self._statistic, self._sources, count), _ONE_SIGMA)
        return float(high - low) / 2


def gain(old: Score, new: Score, best: float) -> Score:
    """How much nearer to `best` a figure has come, of the same rows.

    Both are resampled together, which is far sharper than comparing their separate errors.
    """

    def statistic(rows: np.ndarray) -> float:
        return abs(old._statistic(rows) - best) - abs(new._statistic(rows) - best)

    return Score(statistic, old._sources)


def resampled(statistic: Statistic, sources: np.ndarray, count: int = RESAMPLES) -> np.ndarray:
    """The statistic of `count` bootstrap samples of the sources, the same ones at every call."""
    by_source = np.argsort(sources, kind="stable")
    _, starts, sizes = np.unique(sources[by_source], return_index=True, return_counts=True)
    rng = np.random.default_rng(0)
    values = np.empty(count)
    for k in range(count):
        drawn = rng.integers(0, len(sizes), len(sizes))
        # Lay the rows of the drawn sources end to end.
        ends = np.cumsum(sizes[drawn])
        shifts = starts[drawn] - (ends - sizes[drawn])
        values[k] = statistic(by_source[np.arange(ends[-1]) + shifts.repeat(sizes[drawn])])
    return values


def percentile(values: np.ndarray, which: float | Sequence[float]) -> np.ndarray:
    """With failures, which are NaN or infinite, counted as the worst of all."""
    if not len(values):
        return np.full(np.shape(which), np.nan)
    found = np.percentile(np.nan_to_num(values, nan=_WORST, posinf=_WORST), which)
    return np.where(found > _WORST / 1e10, np.inf, found)


def median_error(answers: np.ndarray, truth: np.ndarray, sources: np.ndarray) -> Score:
    """The median absolute error where the truth is known, a missing answer's being infinite."""
    known = np.isfinite(truth)
    errors = np.abs(answers - truth)[known]
    return Score(lambda rows: float(percentile(errors[rows], 50)), sources[known])


def median_bias(misses: np.ndarray, sources: np.ndarray) -> Score:
    """The median of the answers less the truth, where both are known."""
    known = np.isfinite(misses)
    known_misses = misses[known]
    return Score(lambda rows: float(np.median(known_misses[rows])), sources[known])


def share(happened: np.ndarray, sources: np.ndarray, weights: np.ndarray | None = None) -> Score:
    """How often something happened. Rows with no weight are not counted."""
    if weights is None:
        return Score(lambda rows: happened[rows].mean(), sources)
    counted = weights > 0
    hits = happened[counted]
    hit_weights = weights[counted]
    return Score(lambda rows: np.average(hits[rows], weights=hit_weights[rows]), sources[counted])
