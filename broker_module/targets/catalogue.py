"""The user's catalogue of sources that are already classified, matched by position."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from broker_module.errors import InputError
from broker_module.tables.catalogues import Entry, read_catalogue
from broker_module.targets.positions import ARCSEC, directions

MATCH_ARCSEC = 3.0
NO_MATCH = -1


def load_catalogue(path: str | Path, class_column: str | None = None) -> Catalogue:
    """A table with `ra` and `dec` in degrees or sexagesimal, such as TNS's.

    If it has a column of classes, only the rows that give one count as classified.
    """
    rows = list(read_catalogue(Path(path), class_column))
    catalogue = Catalogue(rows)
    if rows and not catalogue.entries:
        raise InputError(f"no row of the catalogue {path} has a position")
    return catalogue


class Catalogue:
    """The `entries` that have a position. `caveat` says how many had none, if any."""

    def __init__(self, rows: Sequence[Entry]) -> None:
        entries = [entry for entry in rows if not math.isnan(entry.ra)]
        self.caveat = None
        if n_unplaced := len(rows) - len(entries):
            self.caveat = f"Skipped {n_unplaced:,} of the catalogue's rows for want of a position"
        self.entries = sorted(entries, key=lambda entry: entry.dec)
        self._directions = directions(
            [entry.ra for entry in self.entries], [entry.dec for entry in self.entries]
        )
        self._classified = np.array([entry.kind is not None for entry in self.entries], bool)
        self._names = [_plain(entry.name) for entry in self.entries]

    def match(self, sources: np.ndarray) -> np.ndarray:
        """For each unit vector, its position in `entries` or NO_MATCH; a classified one if any."""
        radius = MATCH_ARCSEC * ARCSEC
        heights = sources[:, 2].astype(float)
        starts, stops = np.searchsorted(
            self._directions[:, 2], [heights - radius, heights + radius]
        )
        counts = stops - starts
        source = np.repeat(np.arange(len(sources)), counts)
        entry = np.arange(counts.sum()) + np.repeat(starts - (counts.cumsum() - counts), counts)
        distance = np.linalg.norm(sources[source] - self._directions[entry], axis=1)
        near = np.flatnonzero(distance <= radius)
        best_first = near[np.lexsort((distance[near], ~self._classified[entry[near]]))]
        matched, first = np.unique(source[best_first], return_index=True)
        found = np.full(len(sources), NO_MATCH)
        found[matched] = entry[best_first[first]]
        return found

    def classifies(self, sources: np.ndarray) -> np.ndarray:
        """Which unit vectors lie on a classified entry."""
        return np.append(self._classified, False)[self.match(sources)]

    def holds(self, sources: np.ndarray) -> np.ndarray:
        """Which unit vectors lie on any entry."""
        return self.match(sources) != NO_MATCH

    def named(self, text: str) -> Catalogue | None:
        """The entry of this name or, failing that, those whose names contain it; None if none do.

        `SN 2021rhu`, `AT2021rhu` and `2021rhu` are one name.
        """
        wanted = _plain(text)
        written = "".join(text.lower().split())
        exact = [entry for entry, name in zip(self.entries, self._names) if name == wanted]
        found = exact or [
            entry
            for entry, name in zip(self.entries, self._names)
            if wanted in name or written in entry.name.lower().replace(" ", "")
        ]
        return Catalogue(found) if found else None


def _plain(name: str) -> str:
    return re.sub(r"^(sn|at|tde)(?=\d{4})", "", "".join(name.lower().split()))
