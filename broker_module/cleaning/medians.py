"""The median and the robust scatter, for the few dozen values of a night or a curve."""

from __future__ import annotations

import numpy as np

from broker_module.compiled import step
from broker_module.compiled.vectors import WIDTH, filled, greatest, if_above, load

MAD_TO_SIGMA = 1.4826
MEDIAN_MARGIN = WIDTH  # so many more values must be readable after those whose median is taken
_FEW = 40  # up to this many values, comparing every pair is quicker than partitioning


@step
def median(values: np.ndarray, n: int) -> float:
    """The median of `values[:n]`, which it may reorder. WIDTH more values must be readable."""
    low, stop = _narrow(values, n, n // 2)
    below = -np.inf
    for i in range(low):
        below = max(below, values[i])
    # The k-th value is the greatest with at most k below it. What lies past `stop` cannot beat it.
    lower = upper = filled(below)
    for start in range(low, stop, WIDTH):
        these = load(values, start)
        ranks = filled(low)
        for i in range(low, stop):
            ranks = if_above(these, values[np.uint64(i)], ranks + 1, ranks)
        lower = if_above(ranks, (n - 1) // 2, lower, if_above(these, lower, these, lower))
        upper = if_above(ranks, n // 2, upper, if_above(these, upper, these, upper))
    return (greatest(lower) + greatest(upper)) / 2


@step
def _narrow(values: np.ndarray, n: int, middle: int) -> tuple[int, int]:
    """Partition until the value of rank `middle` lies in a span of a few, and return that span."""
    low = 0
    stop = n
    pivot = 0.0
    with_ties = False
    while stop - low > _FEW:
        split = low
        if not with_ties:
            pivot = values[middle]
        for i in range(low, stop):  # Lomuto's partition, which needs no branch
            value = values[np.uint64(i)]
            values[np.uint64(i)] = values[np.uint64(split)]
            values[np.uint64(split)] = value
            split += (value < pivot) | (with_ties & (not value > pivot))
        if with_ties and middle < split:
            return middle, middle + 1
        with_ties = split == low  # if the pivot is the least value, gather its equals next
        low, stop = (low, split) if middle < split else (split, stop)
    return low, stop


@step
def centre_and_scatter(values: np.ndarray, n: int) -> tuple[float, float]:
    """The median and the robust standard deviation of `values[:n]`, which it overwrites."""
    centre = median(values, n)
    for i in range(n):
        values[i] = abs(values[i] - centre)
    return centre, MAD_TO_SIGMA * median(values, n)
