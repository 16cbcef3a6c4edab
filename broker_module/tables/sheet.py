"""A block of rows with the role of each column: by the user's word, its layout or its name."""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache

import numpy as np

from broker_module.errors import InputError
from broker_module.tables.columns import HEADER, HEADER_KEYS, USUAL_NAMES, listing, plain
from broker_module.tables.layouts import Layout, recognise
from broker_module.tables.rows import Rows

_Index = dict[str, list[str]]  # from a plain name to the columns that have it


@lru_cache(maxsize=64)
def _indexed(names: tuple[str, ...], part: str) -> tuple[_Index, _Index, Layout]:
    columns: _Index = {}
    keys: _Index = {}
    for name in filter(None, names):
        index = keys if name.startswith(HEADER) else columns
        index.setdefault(plain(name.removeprefix(HEADER)), []).append(name)
    return columns, keys, recognise(frozenset([*columns, plain(part)]))


class Sheet:
    """`chosen` maps a role to the column that the user named for it, or to '' for none."""

    def __init__(self, rows: Rows, chosen: Mapping[str, str]) -> None:
        self.rows, self.chosen = rows, chosen
        self._columns, self._keys, self.layout = _indexed(tuple(rows.names), rows.part)

    def __len__(self) -> int:
        return len(self.rows)

    def keep(self, mask: np.ndarray) -> Sheet:
        return Sheet(self.rows.keep(mask), self.chosen)

    def named(self, wanted: str) -> str | None:
        """The column, or else the header key, that a user or a layout means by `wanted`."""
        matches = self._columns.get(plain(wanted)) or self._keys.get(plain(wanted), [])
        matches = [name for name in matches if name == wanted] or matches
        if len(matches) > 1:
            raise InputError(f"more than one column is called {wanted!r}: {listing(matches)}")
        return matches[0] if matches else None

    def _candidates(self, role: str) -> list[list[str]]:
        """The columns that could play `role`, in groups, the best first."""
        if role in self.chosen:
            if not self.chosen[role]:
                return []
            if name := self.named(self.chosen[role]):
                return [[name]]
        groups = USUAL_NAMES[role]
        if role in self.layout.columns:
            groups = [[name] for name in self.layout.columns[role].split()]
        found = [[name for key in group for name in self._columns.get(key, ())] for group in groups]
        found += [self._keys.get(key, [])[:1] for key in HEADER_KEYS.get(role, ())]
        taken = set(map(plain, self.chosen.values()))
        free = ([name for name in group if plain(name) not in taken] for group in found if group)
        return [group for group in free if group]

    def column(self, role: str) -> str | None:
        """The column that plays `role`, if any does."""
        best = next(iter(self._candidates(role)), [])
        if len(best) > 1:
            raise InputError(
                f"{role} could be any of the columns {listing(best)}: "
                f"choose with --column {role}=NAME"
            )
        return best[0] if best else None

    def columns(self, role: str) -> list[str]:
        """Every column that says something of `role`, the best first."""
        return [name for group in self._candidates(role) for name in group]

    def needed(self, role: str) -> str:
        if name := self.column(role):
            return name
        if self.chosen.get(role):
            raise InputError(f"no column is called {self.chosen[role]!r} among {self.listing}")
        raise InputError(
            f"no {role} column among {self.listing}: name it with --column {role}=NAME"
        )

    def truth(self, role: str) -> np.ndarray:
        """A column of truth values as 1, 0 or NaN; all NaN if the table has none."""
        if not (name := self.column(role)):
            return np.full(len(self), np.nan)
        more = {"-1": 0, "-1.0": 0, **self.layout.signs} if role == "positive" else {}
        return self.rows.truth(name, more, f"; if it does not say {role}, give --column {role}=")

    @property
    def listing(self) -> str:
        """The table's own columns, for a message."""
        return listing([name for names in self._columns.values() for name in names])
