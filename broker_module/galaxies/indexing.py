"""Writing a catalogue's index, in memory that does not grow with the catalogue."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np

from broker_module.errors import InputError
from broker_module.galaxies import Progress
from broker_module.galaxies.galaxy import GALAXY
from broker_module.galaxies.index import FOOTER, START
from broker_module.galaxies.reading import Block, read_galaxies
from broker_module.galaxies.sky import Census, Grid

AT_ONCE = 100_000  # galaxies in memory
# More cells than this for the average galaxy, past a first few million, mean sizes in a wrong unit.
MOST_CELLS_EACH = 10
_FREE_CELLS = 5_000_000


def write_index(catalogue: Path, path: Path, progress: Progress) -> None:
    """The galaxies wait in a temporary file beside `path` until it is known how many there are."""
    with path.open("w+b") as file, tempfile.TemporaryFile(dir=path.parent) as waiting:
        census = Census()
        for block in read_galaxies(catalogue):
            _write_names(block, file)
            waiting.write(block.galaxies.data)
            census.add(block.galaxies)
            progress(len(block.galaxies))
        if not census.count:
            raise InputError(f"{catalogue} has no galaxy with a position, beyond 0.5 Mpc")

        grid = census.grid()
        zone_counts = sum(_zone_counts(grid, galaxies) for galaxies in _blocks(waiting))
        zone_starts = np.append(0, np.cumsum(zone_counts))
        if zone_starts[-1] > MOST_CELLS_EACH * census.count + _FREE_CELLS:
            raise InputError(
                f"the galaxies in {catalogue} cover the sky many times over: "
                "check the units of their sizes and distances"
            )
        sorter = _Sorter(file, grid, zone_starts)
        for galaxies in _blocks(waiting):
            sorter.add(galaxies)
            progress(0)
        sorter.finish(census.densities(), progress)


def _write_names(block: Block, file: IO[bytes]) -> None:
    """And note in each galaxy where its name is."""
    if not len(block.galaxies):
        return
    _, ends, text = block.names.buffers()
    offsets = np.frombuffer(ends, np.int32, len(block.names) + 1)
    block.galaxies["name_start"] = file.tell() + offsets[:-1].astype(np.int64)
    block.galaxies["name_size"] = np.diff(offsets)
    file.write(text[: offsets[-1]])


def _blocks(file: IO[bytes]) -> Iterator[np.ndarray]:
    file.seek(0)
    while data := file.read(AT_ONCE * GALAXY.itemsize):
        yield np.frombuffer(data, GALAXY)


def _zone_counts(grid: Grid, galaxies: np.ndarray) -> np.ndarray:
    """How many entries these galaxies add to each zone."""
    boxes = grid.boxes(galaxies)
    entering = np.bincount(boxes.zone, boxes.width, grid.n_zones + 1)
    leaving = np.bincount(boxes.zone + boxes.height, boxes.width, grid.n_zones + 1)
    return np.cumsum(entering - leaving)[:-1].astype(np.int64)


def _runs(ends: np.ndarray) -> np.ndarray:
    """Where to cut items, given their running total, into runs of about AT_ONCE in total."""
    return np.flatnonzero(np.diff(ends // AT_ONCE)) + 1


class _Sorter:
    """Puts each galaxy in its band of zones in the file, and then sorts each band by cell."""

    def __init__(self, file: IO[bytes], grid: Grid, zone_starts: np.ndarray) -> None:
        self._file = file
        self._grid = grid
        self._galaxies_at = file.tell()
        band_zones = np.r_[0, _runs(zone_starts[:-1]), grid.n_zones]
        self._band_cells = band_zones * grid.n_columns
        self._band_starts = zone_starts[band_zones]
        self._next = self._band_starts[:-1].copy()  # the first free place in each band

    def add(self, galaxies: np.ndarray) -> None:
        boxes = self._grid.boxes(galaxies)
        for some in np.split(galaxies, _runs(np.cumsum(boxes.height * boxes.width))):
            entries = _by_cell(self._grid.listed(some))
            cuts = entries["cell"].searchsorted(self._band_cells)
            for band in np.flatnonzero(np.diff(cuts)):
                own = entries[cuts[band] : cuts[band + 1]]
                self._seek(self._next[band])
                self._file.write(own.data)
                self._next[band] += len(own)

    def finish(self, densities: np.ndarray, progress: Progress) -> None:
        file = self._file
        cell_starts = np.empty(self._band_cells[-1] + 1, START)
        for band, start in enumerate(self._band_starts[:-1]):
            self._seek(start)
            data = file.read((self._next[band] - start) * GALAXY.itemsize)
            entries = _by_cell(np.frombuffer(data, GALAXY))
            self._seek(start)
            file.write(entries.data)
            first, last = self._band_cells[band : band + 2]
            cells = np.arange(first, last + 1, dtype=np.int32)
            cell_starts[first : last + 1] = start + entries["cell"].searchsorted(cells)
            progress(0)

        starts_at = self._seek(self._band_starts[-1])
        file.write(cell_starts.data)
        footer = np.zeros(1, FOOTER)
        footer["densities"] = densities
        footer["n_zones"] = self._grid.n_zones
        footer["galaxies_at"] = self._galaxies_at
        footer["starts_at"] = starts_at
        footer["file_size"] = file.tell() + FOOTER.itemsize
        file.write(footer.data)

    def _seek(self, place: int) -> int:
        return self._file.seek(self._galaxies_at + int(place) * GALAXY.itemsize)


def _by_cell(entries: np.ndarray) -> np.ndarray:
    """Those of one cell keep the catalogue's order."""
    return entries.take(entries["cell"].argsort(kind="stable"))
