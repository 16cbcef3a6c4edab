"""A catalogue's columns, found by their usual names, as numbers in the unit that we want."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from broker_module.tables.catalogues import positions
from broker_module.tables.columns import is_error_of, plain, unit_in
from broker_module.tables.rows import STAND_INS, Rows


class Columns:
    """The rows of a block that have a position. A column's name is None if there is none."""

    def __init__(self, rows: Rows) -> None:
        ra, dec = positions(rows)
        placed = np.isfinite(ra)
        self.ra = ra[placed]
        self.dec = dec[placed]
        firsts = sorted(map(rows.names.index, set(rows.names)))  # where columns share a name
        self.rows = replace(rows, table=rows.table.select(firsts)).keep(placed)
        self._named = {plain(name): name for name in reversed(self.rows.names)}

    def __len__(self) -> int:
        return len(self.rows)

    def find(self, headings: Sequence[str]) -> str | None:
        """The first of these that the table has, whatever its case and punctuation."""
        return next((self._named[each] for each in headings if each in self._named), None)

    def error_of(self, names: Sequence[str]) -> str | None:
        """The column of errors that is named after the first of these that has one."""
        errors = (error for name in names for error in self.rows.names if is_error_of(error, name))
        return next(errors, None)

    def values(self, name: str | None) -> np.ndarray:
        """NaN where they are missing."""
        if name is None:
            return np.full(len(self), np.nan)
        values = self.rows.numbers(name)
        return np.where(np.isfinite(values) & ~np.isin(values, STAND_INS), values, np.nan)

    def positive(self, name: str | None) -> np.ndarray:
        """NaN for the others too."""
        values = self.values(name)
        return np.where(values > 0, values, np.nan)

    def begins(self, name: str | None, word: str) -> np.ndarray:
        """Which cells begin with this, whatever their case."""
        return self.rows.like(name, f"^{word}") if name else np.zeros(len(self), bool)

    def scale(self, name: str | None, units: Mapping[str, float], usual: float) -> float:
        """That of the unit which a column states or is named after; NaN if it states another."""
        name = name or ""
        if stated := plain(self.rows.units.get(name) or unit_in(name)):
            return units.get(stated, np.nan)
        return next((scale for unit, scale in units.items() if plain(name).endswith(unit)), usual)
