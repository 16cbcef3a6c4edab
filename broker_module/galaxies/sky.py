"""Cells of the sky, and how thickly a catalogue's galaxies lie on it."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from broker_module.alerts.batch import spans
from broker_module.compiled import step
from broker_module.galaxies.galaxy import GREATEST_RADIUS, LEAST_RADIUS, REACH

SQUARE_DEGREES = 41_253  # of the whole sky
GALAXIES_A_CELL = 8
FEWEST_ZONES = 180
MOST_ZONES = 1440  # of 7.5 arcmin each, which makes four million cells
_FEW = 10  # so many galaxies in a square degree may be one group, and say nothing of the rest
_STEPS_AN_OCTAVE = 4


class Grid(NamedTuple):
    """Zones of declination, each cut into twice as many columns as there are zones."""

    n_zones: int

    @property
    def n_columns(self) -> int:
        return 2 * self.n_zones

    def zones(self, dec: np.ndarray) -> np.ndarray:
        return self._steps(dec + 90).clip(0, self.n_zones - 1)

    def cells(self, ra: np.ndarray, dec: np.ndarray) -> np.ndarray:
        return self.zones(dec) * self.n_columns + self._steps(ra) % self.n_columns

    def boxes(self, galaxies: np.ndarray) -> Boxes:
        """The cells that each galaxy reaches into."""
        reach = REACH * galaxies["radius"].astype(float) / 3600
        dec = galaxies["dec"]
        sine = np.sin(np.radians(reach)) / np.cos(np.radians(dec))
        half_width = np.where(sine < 1, np.degrees(np.arcsin(np.minimum(sine, 1))), 180)
        zone = self.zones(dec - reach)
        column = self._steps(galaxies["ra"] - half_width)
        width = self._steps(galaxies["ra"] + half_width) - column + 1
        height = self.zones(dec + reach) - zone + 1
        return Boxes(zone, height, column, np.minimum(width, self.n_columns))

    def listed(self, galaxies: np.ndarray) -> np.ndarray:
        """Each galaxy once for each cell that it reaches into, with its `cell` set."""
        boxes = self.boxes(galaxies)
        counts = boxes.height * boxes.width
        owner = np.arange(len(galaxies)).repeat(counts)
        up, across = np.divmod(spans(np.zeros_like(counts), counts), boxes.width[owner])
        entries = galaxies.take(owner)
        column = (boxes.column[owner] + across) % self.n_columns
        entries["cell"] = (boxes.zone[owner] + up) * self.n_columns + column
        return entries

    def _steps(self, degrees: np.ndarray) -> np.ndarray:
        return np.floor(degrees * (self.n_zones / 180)).astype(np.int64)


class Boxes(NamedTuple):
    """Rectangles of cells. Their columns go on past 0 and 360 degrees."""

    zone: np.ndarray  # the first
    height: np.ndarray
    column: np.ndarray  # the first
    width: np.ndarray


@step
def size_class(radius: np.ndarray) -> np.ndarray:
    """Radii in steps of a fifth or so, from 0. For a number too."""
    return np.floor(_STEPS_AN_OCTAVE * np.log2(radius / LEAST_RADIUS))


N_SIZE_CLASSES = int(size_class(np.array(GREATEST_RADIUS))) + 1


class Census:
    """Counts a catalogue's galaxies, by size and by place."""

    def __init__(self) -> None:
        self._grid = Grid(FEWEST_ZONES)
        self._by_place = np.zeros(self._grid.n_zones * self._grid.n_columns, np.int64)
        self._by_size = np.zeros(N_SIZE_CLASSES, np.int64)

    def add(self, galaxies: np.ndarray) -> None:
        cells = self._grid.cells(galaxies["ra"], galaxies["dec"])
        self._by_place += np.bincount(cells, minlength=len(self._by_place))
        classes = size_class(galaxies["radius"]).astype(int)
        self._by_size += np.bincount(classes, minlength=N_SIZE_CLASSES)

    @property
    def count(self) -> int:
        return int(self._by_size.sum())

    def grid(self) -> Grid:
        """One whose cells hold a few galaxies each."""
        cell_degrees = math.sqrt(GALAXIES_A_CELL / self._density())
        return Grid(min(max(round(180 / cell_degrees), FEWEST_ZONES), MOST_ZONES))

    def densities(self) -> np.ndarray:
        """For each size class, the galaxies that are as large or larger, per square arcsec."""
        share = self._by_size[::-1].cumsum()[::-1] / self.count
        return share * self._density() / 3600**2

    def _density(self) -> float:
        """Per square degree, around a typical galaxy: a catalogue may not cover the whole sky."""
        counts = self._by_place.reshape(self._grid.n_zones, -1)
        areas = np.cos(np.radians(np.arange(-89.5, 90)))[:, None]
        around = (counts * np.maximum(counts - _FEW, 0) / areas).sum() / self.count
        return max(around, self.count / SQUARE_DEGREES)
