"""The user's catalogue of sources that are already classified, matched by position."""

from __future__ import annotations

import csv
import io
import itertools
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from broker_module.errors import InputError
from broker_module.tables import angles
from broker_module.targets.positions import ARCSEC, directions

MATCH_ARCSEC = 3.0
NO_MATCH = -1
_HEADINGS = {
    "ra": ("ra", "radeg", "raj2000", "rightascension"),
    "dec": ("dec", "decdeg", "declination", "decl", "dej2000", "decj2000"),
    "name": ("name", "iauname", "iauid", "objectid", "id"),
    "prefix": ("nameprefix",),
    "kind": ("type", "objtype", "class", "classification", "knownclass"),
}
_NO_CLASS = ("", "-", "nan", "na", "n/a", "null", "none", "unknown")
_TITLE_LINES = 30


class Entry(NamedTuple):
    """One row of a catalogue."""

    name: str
    kind: str | None  # None if it is listed but has no class yet, as most of TNS
    ra: float
    dec: float


class Catalogue:
    """A CSV file, zipped or not, with `ra` and `dec` in degrees or sexagesimal, such as TNS's.

    If it has a column `type` or `class`, only the rows that fill it count as classified.
    """

    def __init__(self, path: str | Path) -> None:
        try:
            entries = list(_entries(_text(Path(path))))
        except (ValueError, csv.Error, zipfile.BadZipFile) as error:
            raise InputError(f"cannot read the catalogue {path}: {error}") from None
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


def _text(path: Path) -> str:
    if path.suffix.lower() != ".zip":
        return path.read_text("utf-8-sig", "replace")
    with zipfile.ZipFile(path) as archive:
        if len(archive.namelist()) != 1:
            raise ValueError("the archive must hold one file")
        return archive.read(archive.namelist()[0]).decode("utf-8-sig", "replace")


def _entries(text: str) -> Iterator[Entry]:
    lines = io.StringIO(text, newline=None)
    n_above, delimiter, places = _header(lines)
    rows = csv.reader(lines, delimiter=delimiter)
    for row in rows:
        cells = {key: row[place].strip() for key, place in places.items() if place < len(row)}
        ra, dec = cells.get("ra", ""), cells.get("dec", "")
        if not (ra or dec):
            continue
        position = angles.right_ascensions([ra])[0], angles.declinations([dec])[0]
        if not angles.on_the_sky(*position):
            line = n_above + rows.line_num
            raise ValueError(f"line {line}: {ra!r:.30}, {dec!r:.30} is not a position") from None
        name = f"{cells.get('prefix', '')} {cells.get('name', '')}".strip()
        kind = cells.get("kind", "") if "kind" in places else "classified"
        yield Entry(name, None if kind.lower() in _NO_CLASS else kind, *position)


def _header(lines: Iterator[str]) -> tuple[int, str, dict[str, int]]:
    """Read past the header. Gives its line's number, its delimiter, and where each column is."""
    for number, line in enumerate(itertools.islice(lines, _TITLE_LINES), 1):
        for delimiter in ",;\t|":
            cells = next(csv.reader([line], delimiter=delimiter), [])
            headings = ["".join(filter(str.isalnum, cell.lower())) for cell in cells]
            places = {
                key: headings.index(name)
                for key, names in _HEADINGS.items()
                for name in reversed(names)  # so that the first of them wins
                if name in headings
            }
            if "ra" in places and "dec" in places:
                return number, delimiter, places
    raise ValueError("it must be a CSV file with the columns ra and dec")
