"""Tables of named numbers, from which the kernels' records and the weights' labels are made."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from broker_module.compiled.vectors import WIDTH


class Quantity(NamedTuple):
    """A number, or with `per` an array that has an axis for each tuple of labels.

    A network sees an input times its `scale`, then squashed: linear below 1, and nearly logarithmic
    above. The scale therefore chooses where that bend lies.
    """

    name: str
    unit: str
    meaning: str
    scale: float = 1.0
    per: tuple[tuple[str, ...], ...] = ()

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.per))

    @property
    def names(self) -> list[str]:
        """One name for each number, such as `trend_slope.start`."""
        return [".".join((self.name, *labels)) for labels in itertools.product(*self.per)]


class Quantities:
    """One record of a `Table`: a number or an array under each quantity's name."""

    vector: np.ndarray  # all of them, end to end

    if TYPE_CHECKING:

        def __getattr__(self, quantity: str) -> Any: ...
        def __setattr__(self, quantity: str, value: Any) -> None: ...


class Table:
    """Quantities laid end to end.

    A record of `dtype` has a field for each quantity. Its field `vector` covers the same memory as
    one array, padded to whole vectors: kernels write by name, and the network reads the array.
    """

    def __init__(self, *quantities: Quantity) -> None:
        self.quantities = quantities
        self.names = tuple(name for quantity in quantities for name in quantity.names)
        self.width = -(-len(self.names) // WIDTH) * WIDTH
        sizes = [len(quantity.names) for quantity in quantities]
        self.scales = np.zeros(self.width)
        self.scales[: len(self.names)] = np.repeat([q.scale for q in quantities], sizes)
        self._starts = [0, *itertools.accumulate(sizes)][:-1]
        self.dtype = np.dtype(
            {
                "names": ["vector", *(quantity.name for quantity in quantities)],
                "formats": [("f8", (self.width,)), *(("f8", q.shape) for q in quantities)],
                "offsets": [0, *(8 * start for start in self._starts)],
            }
        )

    def split(self, rows: Any) -> dict[str, Any]:
        """The columns of a matrix by name, each quantity in its own shape."""
        return {
            q.name: rows[..., start : start + len(q.names)].reshape(*rows.shape[:-1], *q.shape)
            for q, start in zip(self.quantities, self._starts)
        }

    def legend(self, names: tuple[str, ...]) -> np.ndarray:
        """A row of name, unit and meaning for each of `names`."""
        known = {name: (name, q.unit, q.meaning) for q in self.quantities for name in q.names}
        return np.array([known[name] for name in names], bytes)
