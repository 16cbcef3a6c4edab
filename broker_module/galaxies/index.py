"""A catalogue sorted by cell of the sky, in a file of which a match reads only one cell.

The file holds, in order: the names; the galaxies of each cell; where each cell's start; a FOOTER.
"""

from __future__ import annotations

import os
import weakref
from pathlib import Path
from typing import Annotated

import numpy as np

from broker_module.alerts.batch import offsets_of
from broker_module.galaxies.galaxy import GALAXY
from broker_module.galaxies.sky import N_SIZE_CLASSES, Grid
from broker_module.schema.dtypes import dtype_of

START = np.dtype("u4")  # of a cell, counted in galaxies


class Footer:
    densities: Annotated[np.ndarray, "f8", N_SIZE_CLASSES]  # as `Census` gives them
    n_zones: int
    galaxies_at: int  # bytes from the start of the file
    starts_at: int
    file_size: int


FOOTER = dtype_of(Footer)


class DamagedIndexError(Exception):
    """The file is not as it was written."""


class Index:
    """Threads may share one.

    Cells are read, not mapped: every page of a mapped file that a night's alerts had touched would
    count as the process's memory.
    """

    def __init__(self, path: Path) -> None:
        self._file = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self._file)
        size = os.fstat(self._file).st_size
        if size < FOOTER.itemsize:
            raise DamagedIndexError
        ending = os.pread(self._file, FOOTER.itemsize, size - FOOTER.itemsize)
        [footer] = np.frombuffer(ending, FOOTER)
        if footer["file_size"] != size:
            raise DamagedIndexError
        self.densities = footer["densities"].copy()
        self._grid = Grid(int(footer["n_zones"]))
        self._galaxies_at = int(footer["galaxies_at"])
        n_cells = self._grid.n_zones * self._grid.n_columns
        self._starts = np.asarray(
            np.memmap(path, START, "r", int(footer["starts_at"]), (n_cells + 1,))
        )

    def near(self, ra: np.ndarray, dec: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The galaxies in the cell of each position, end to end, and the offset of each cell's."""
        cells = self._grid.cells(ra, dec)
        first = self._starts[cells].astype(np.int64)
        counts = self._starts[cells + 1] - first
        sizes = (counts * GALAXY.itemsize).tolist()
        places = (self._galaxies_at + first * GALAXY.itemsize).tolist()
        read = [os.pread(self._file, size, place) for size, place in zip(sizes, places) if size]
        return np.frombuffer(b"".join(read), GALAXY, counts.sum()), offsets_of(counts)

    def names(self, galaxies: np.ndarray) -> list[bytes]:
        spans = zip(galaxies["name_size"].tolist(), galaxies["name_start"].tolist())
        return [os.pread(self._file, size, start) for size, start in spans]
