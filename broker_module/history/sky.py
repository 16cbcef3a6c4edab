"""The index of the sky: cells, and the places in them where objects have been seen."""

from __future__ import annotations

import math

import numpy as np

from broker_module.compiled import kernel, step
from broker_module.schema.dtypes import dtype_of

SAME_SURVEY_ARCSEC = 1.0
OTHER_SURVEY_ARCSEC = 2.0
PLACE_ARCSEC = 1.0  # an alert farther than this from its object's places adds a place
# To a place of any object that can be joined: another survey's, or a second id of that one.
SEARCH_ARCSEC = OTHER_SURVEY_ARCSEC + SAME_SURVEY_ARCSEC + PLACE_ARCSEC

# An alert's `members` are objects, in a row of slots: its own, the one that its broker matched it
# to, and its neighbours. An empty slot holds NOBODY.
OWN, MATCHED, FIRST_NEIGHBOUR = range(3)
MAX_JOINED = 16
NOBODY = -1

# Stored places hold their cell: a change here is a change of the store's format.
_CELL_ARCSEC = 20.0
_ZONES = round(180 * 3600 / _CELL_ARCSEC)


class Place:
    """Where an object has been seen."""

    cell: int
    object: int
    mjd: float  # of the alert that put the object here
    ra: float
    dec: float
    alert: int  # its position in the batch; NOBODY for a stored place


PLACE = dtype_of(Place)


def cell_of(ra: np.ndarray, dec: np.ndarray) -> np.ndarray:
    """Number the cells of a grid of declination zones, each cut into near-squares.

    A polar cap is one cell, and no cell is narrower than the search circle.
    """
    zone = np.clip(np.floor((dec + 90) * (_ZONES / 180)), 0, _ZONES - 1)
    zones_from_pole = np.minimum(zone, _ZONES - 1 - zone)
    count = np.maximum(np.rint(2 * _ZONES * np.sin(zones_from_pole * (np.pi / _ZONES))), 1)
    return (zone * (2 * _ZONES) + np.floor(ra * (count / 360)) % count).astype(np.int64)


def cells_around(ra: np.ndarray, dec: np.ndarray) -> np.ndarray:
    """For each position, the cells of the four corners of the search circle's box."""
    height = 1.01 * SEARCH_ARCSEC / 3600
    width = height / np.maximum(np.cos(np.radians(dec)), math.radians(height))
    east, north = np.array([[-1, 1, -1, 1], [-1, -1, 1, 1]])
    return cell_of(ra[:, None] + east * width[:, None], dec[:, None] + north * height)


def find_neighbours(places: np.ndarray, cells: np.ndarray, members: np.ndarray) -> np.ndarray:
    """Add to each alert's `members` the objects that were seen near it before its time.

    `places` are the stored ones, then those that the batch's alerts claim, in their order.
    `cells` are those around each alert. Returns which of the places belong in the index.
    """
    by_cell = np.argsort(places["cell"])
    cells = np.sort(cells, axis=1)
    starts, stops = np.searchsorted(places["cell"][by_cell], np.stack([cells, cells + 1]))
    stops[:, 1:][cells[:, 1:] == cells[:, :-1]] = 0  # search each cell once
    indexed = places["alert"] == NOBODY
    _find_neighbours(places, by_cell, starts, stops, indexed, members)
    return indexed


@kernel(allocates=False)
def _find_neighbours(
    places: np.ndarray,
    by_cell: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    indexed: np.ndarray,
    members: np.ndarray,
) -> None:
    for k in range(len(places)):
        claim = places[k]
        is_new = True
        if claim.alert == NOBODY:
            continue
        slots = members[claim.alert]
        for corner in range(starts.shape[1]):
            for at in range(starts[claim.alert, corner], stops[claim.alert, corner]):
                place = places[by_cell[at]]
                if not indexed[by_cell[at]] or place.mjd > claim.mjd:
                    continue
                arcsec = separation(claim.ra, claim.dec, place.ra, place.dec)
                if place.object == claim.object:
                    is_new &= arcsec > PLACE_ARCSEC
                elif arcsec <= SEARCH_ARCSEC and place.mjd < claim.mjd:
                    _add_neighbour(slots, place.object)
        indexed[k] = is_new


@step
def _add_neighbour(slots: np.ndarray, index: int) -> None:
    """Neighbours are kept in ascending order, and in a crowd only the lowest."""
    if index == slots[OWN] or index == slots[MATCHED]:
        return
    for slot in range(FIRST_NEIGHBOUR, len(slots)):
        held = slots[slot]
        if held == index:
            return
        if held == NOBODY or held > index:
            slots[slot] = index
            index = held
            if held == NOBODY:
                return


@step
def separation(ra: float, dec: float, other_ra: float, other_dec: float) -> float:
    """The haversine distance in arcseconds, for angles whose sine is the angle itself."""
    north = math.sin(math.radians(dec - other_dec) / 2)
    east = math.sin(math.radians(ra - other_ra) / 2)
    shrink = math.cos(math.radians(dec)) * math.cos(math.radians(other_dec))
    return 2 * 3600 * math.degrees(math.sqrt(north * north + shrink * east * east))
