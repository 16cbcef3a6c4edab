"""The user's catalogue of sources that are already classified, matched by position."""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np

from broker_module.tables.catalogues import Entry, read_catalogue
from broker_module.targets.positions import ARCSEC, directions

MATCH_ARCSEC = 3.0
NO_MATCH = -1


class Catalogue:
    """A table with `ra` and `dec` in degrees or sexagesimal, such as TNS's.

    If it has a column `type` or `class`, only the rows that fill it count as classified.
    """

    def __init__(self, path: str | Path) -> None:
        entries = list(read_catalogue(Path(path)))
        self.entries = sorted(entries, key=lambda entry: entry.dec)
        self._directions = directions(
            [entry.ra for entry in self.entries], [entry.dec for entry in self.entries]
        )
        self._classified = np.array([entry.kind is not None for entry in self.entries], bool)
        self._names = {_plain(entry.name): entry for entry in entries if entry.name}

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

    def named(self, name: str) -> Entry | None:
        """The entry of a name such as `SN 2021rhu`, `AT2021rhu` or `2021rhu`."""
        return self._names.get(_plain(name))


def _plain(name: str) -> str:
    return re.sub(r"^(sn|at|tde)(?=\d{4})", "", name.lower().replace(" ", ""))
