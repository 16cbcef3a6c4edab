"""A block of rows with the role of each column: by the user's word, its layout or its name."""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache
from itertools import chain

import numpy as np

from broker_module.errors import InputError
from broker_module.tables.columns import HEADER, HEADER_KEYS, USUAL_NAMES, listing, plain
from broker_module.tables.layouts import recognise
from broker_module.tables.rows import UNSTATED, Rows

_Index = dict[str, list[str]]  # from a plain name to the columns that have it


class _Headings:
    """What the names of a table's columns say, worked out once for all blocks that have them."""

    def __init__(self, names: tuple[str, ...], part: str) -> None:
        self.columns: _Index = {}
        self.keys: _Index = {}
        for name in filter(None, names):
            index = self.keys if name.startswith(HEADER) else self.columns
            index.setdefault(plain(name.removeprefix(HEADER)), []).append(name)
        self.layout = recognise(frozenset([*self.columns, plain(part)]))
        self.candidates: dict[str, list[list[str]]] = {}  # by role, filled in as they are asked for


@lru_cache(maxsize=64)
def _headings(names: tuple[str, ...], part: str, chosen: tuple[tuple[str, str], ...]) -> _Headings:
    """The candidates depend on what is `chosen`, so each choice has headings of its own."""
    return _Headings(names, part)


class Sheet:
    """`chosen` maps a role to the column that the user named for it, or to '' for none."""

    def __init__(self, rows: Rows, chosen: Mapping[str, str]) -> None:
        self.rows = rows
        self.chosen = chosen
        self._headings = _headings(tuple(rows.names), rows.part, tuple(chosen.items()))
        self.layout = self._headings.layout

    def __len__(self) -> int:
        return len(self.rows.origins)

    def keep(self, mask: np.ndarray) -> Sheet:
        return self if mask.all() else Sheet(self.rows.keep(mask), self.chosen)

    def named(self, wanted: str) -> str | None:
        """The column, or else the header key, that a user or a layout means by `wanted`."""
        matches = self._headings.columns.get(plain(wanted)) or self._headings.keys.get(
            plain(wanted)
        )
        if not matches:
            return None
        matches = [name for name in matches if name == wanted] or matches
        if len(matches) > 1:
            raise InputError(f"more than one column is called {wanted!r}: {listing(matches)}")
        return matches[0]

    def _candidates(self, role: str) -> list[list[str]]:
        """The columns that could play `role`, in groups, the best first."""
        known = self._headings.candidates
        if role not in known:
            known[role] = self._find_candidates(role)
        return known[role]

    def _find_candidates(self, role: str) -> list[list[str]]:
        if role in self.chosen:
            if not self.chosen[role]:
                return []
            if name := self.named(self.chosen[role]):
                return [[name]]
        groups = USUAL_NAMES[role]
        if role in self.layout.columns:
            groups = [[name] for name in self.layout.columns[role].split()]
        found = [
            [name for key in group for name in self._headings.columns.get(key, ())]
            for group in groups
        ]
        found += [self._headings.keys.get(key, [])[:1] for key in HEADER_KEYS.get(role, ())]
        taken = set(map(plain, self.chosen.values()))
        free = ([name for name in group if plain(name) not in taken] for group in found if group)
        return [group for group in free if group]

    def column(self, role: str) -> str | None:
        """The column that plays `role`, if any does."""
        if not (candidates := self._candidates(role)):
            return None
        best = candidates[0]
        if len(best) > 1:
            raise InputError(
                f"{role} could be any of the columns {listing(best)}: "
                f"choose with --column {role}=NAME"
            )
        return best[0]

    def columns(self, role: str) -> list[str]:
        """Every column that says something of `role`, the best first."""
        return list(chain.from_iterable(self._candidates(role)))

    def needed(self, role: str) -> str:
        if name := self.column(role):
            return name
        if self.chosen.get(role):
            raise InputError(f"no column is called {self.chosen[role]!r} among {self.listing}")
        raise InputError(
            f"there is no column {role}, and no {role} column by another name, "
            f"among {self.listing}: name it with --column {role}=NAME"
        )

    def truth(self, role: str) -> np.ndarray:
        """A column of truth values as 1, 0 or UNSTATED, which all are if the table has none."""
        if not (name := self.column(role)):
            return np.full(len(self), UNSTATED, np.int8)
        more = {"-1": 0, "-1.0": 0, **self.layout.signs} if role == "positive" else {}
        return self.rows.truth(name, more, f"; if it does not say {role}, give --column {role}=")

    @property
    def listing(self) -> str:
        """The table's own columns, for a message."""
        return listing([name for names in self._headings.columns.values() for name in names])
