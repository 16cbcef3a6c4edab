"""A block of rows with the role of each column: by the user's word, its layout or its name."""

from __future__ import annotations

from collections.abc import Mapping
from copy import copy
from functools import lru_cache
from itertools import chain

import numpy as np

from broker_module.errors import InputError
from broker_module.tables.columns import HEADER, HEADER_KEYS, USUAL_NAMES, listing, plain
from broker_module.tables.layouts import Layout, recognise
from broker_module.tables.rows import Rows

_Index = dict[str, list[str]]  # from a plain name to the columns that have it
_Roles = dict[str, list[list[str]]]  # the columns that could play each, in groups, the best first


@lru_cache(maxsize=64)
def _read_headings(
    names: tuple[str, ...], part: str, chosen: tuple[tuple[str, str], ...]
) -> tuple[Layout, _Index, _Roles, list[str]]:
    """What the names of a table's columns say, worked out once for all blocks that have them."""
    columns: _Index = {}
    keys: _Index = {}
    for name in filter(None, names):
        index = keys if name.startswith(HEADER) else columns
        index.setdefault(plain(name.removeprefix(HEADER)), []).append(name)
    layout = recognise(frozenset([*columns, plain(part)]))
    taken = {plain(name) for _, name in chosen}
    roles = {}
    for role, groups in USUAL_NAMES.items():
        if role in layout.columns:
            groups = [[name] for name in layout.columns[role].split()]
        free = ([key for key in group if key not in taken] for group in groups)
        found = [[name for key in group for name in columns.get(key, ())] for group in free]
        found += [keys.get(key, [])[:1] for key in HEADER_KEYS.get(role, ())]
        roles[role] = list(filter(None, found))
    for role, wanted in chosen:
        if not wanted:
            roles[role] = []
        elif match := _named(keys | columns, wanted):
            roles[role] = [[match]]
    known = {name for groups in roles.values() for group in groups for name in group}
    spare = [same[0] for same in columns.values() if len(set(same)) == len(same)]
    return layout, keys | columns, roles, [name for name in spare if name not in known]


def _named(index: _Index, wanted: str) -> str | None:
    matches = index.get(plain(wanted), [])
    if len(matches) > 1 and matches.count(wanted) != 1:
        raise InputError(f"more than one column is called {wanted!r}: {listing(matches)}")
    return wanted if wanted in matches else next(iter(matches), None)


class Sheet:
    """`chosen` maps a role to the column that the user named for it, or to '' for none.

    The `spare` columns have no role by their names.
    """

    def __init__(self, rows: Rows, chosen: Mapping[str, str]) -> None:
        self.rows = rows
        self.chosen = chosen
        headings = _read_headings(tuple(rows.names), rows.part, tuple(chosen.items()))
        self.layout, self._index, self._roles, self.spare = headings

    def __len__(self) -> int:
        return len(self.rows.origins)

    def keep(self, mask: np.ndarray) -> Sheet:
        return self.with_rows(self.rows.keep(mask))

    def with_rows(self, rows: Rows) -> Sheet:
        sheet = copy(self)
        sheet.rows = rows
        return sheet

    def offer(self, role: str, name: str) -> None:
        """Let a column play `role`, after those named for it; unless the role is settled."""
        if role not in self.chosen and role not in self.layout.columns:
            self._roles = {**self._roles, role: [*self._roles.get(role, ()), [name]]}

    def named(self, wanted: str) -> str | None:
        """The column, or else the header key, that a user or a layout means by `wanted`."""
        return _named(self._index, wanted)

    def column(self, role: str) -> str | None:
        """The column that plays `role`, if any does."""
        if not (candidates := self._roles[role]):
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
        return list(chain.from_iterable(self._roles.get(role, ())))

    def needed(self, role: str, advice: str = "") -> str:
        if name := self.column(role):
            return name
        if self.chosen.get(role):
            raise InputError(f"no column is called {self.chosen[role]!r} among {self.listing}")
        raise InputError(
            f"there is no column {role}, and no {role} column by another name, "
            f"among {self.listing}: name it with --column {role}=NAME{advice}"
        )

    @property
    def listing(self) -> str:
        """The table's own columns, for a message."""
        return listing([name for name in self.rows.names if name and not name.startswith(HEADER)])
