"""Which survey objects are one source: sky cells, and the match within them."""

from __future__ import annotations

import math

import numpy as np

from broker_module.alerts.batch import SURVEYS
from broker_module.compiled import kernel, step

SAME_SURVEY_ARCSEC = 1.0
OTHER_SURVEY_ARCSEC = 2.0
MAX_JOINED = 16  # ids in one light curve
NOBODY = -1

# Stored objects hold their cell: a change here is a change of the store's format.
_CELL_ARCSEC = 20.0
_ZONES = round(180 * 3600 / _CELL_ARCSEC)
_N_SURVEYS = len(SURVEYS)

# A survey object, at the position of its latest alert.
OBJECT = np.dtype(
    [
        ("survey", "i8"),
        ("cell", "i8"),
        ("ra", "f8"),
        ("dec", "f8"),
        ("first_mjd", "f8"),  # of its alerts
        ("last_mjd", "f8"),
    ]
)
UNSEEN = (0, -1, 0.0, 0.0, math.inf, -math.inf)


def cell_of(ra: np.ndarray, dec: np.ndarray) -> np.ndarray:
    """Number the cells of a grid of declination zones, each cut into near-squares.

    A polar cap is one cell, and no cell is narrower than the match circle.
    """
    zone = np.clip(np.floor((dec + 90) * (_ZONES / 180)), 0, _ZONES - 1)
    zones_from_pole = np.minimum(zone, _ZONES - 1 - zone)
    count = np.maximum(np.rint(2 * _ZONES * np.sin(zones_from_pole * (np.pi / _ZONES))), 1)
    return (zone * (2 * _ZONES) + np.floor(ra * (count / 360)) % count).astype(np.int64)


def cells_around(ra: np.ndarray, dec: np.ndarray) -> np.ndarray:
    """For each position, its cell and those of the four corners of the match circle's box."""
    height = 1.01 * OTHER_SURVEY_ARCSEC / 3600
    width = height / np.maximum(np.cos(np.radians(dec)), math.radians(height))
    east, north = np.array([[0, -1, 1, -1, 1], [0, -1, -1, 1, 1]])
    return cell_of(ra[:, None] + east * width[:, None], dec[:, None] + north * height)


def match(
    heads: np.ndarray, owners: np.ndarray, cells: np.ndarray, objects: np.ndarray
) -> np.ndarray:
    """Find each alert's source among `objects`, and move its own object to it, alert by alert.

    `owners` gives each alert's own object, or NOBODY; `cells` comes from `cells_around`.
    Each row of the result holds positions in `objects`, ascending, and is filled with NOBODY.
    """
    # Every cell that an object is in at some time during the batch, as one sorted key.
    count = max(len(objects), 1)
    before = objects["cell"] * count + np.arange(len(objects))
    during = (cells[:, 0] * count + owners)[owners != NOBODY]
    keys = np.sort(np.concatenate([before, during]))
    keys = keys[np.diff(keys, prepend=-count) != 0]
    starts, stops = np.searchsorted(keys, np.stack([cells, cells + 1]) * count)
    members = np.full((len(heads), MAX_JOINED), NOBODY)
    _match(heads, owners, cells, starts, stops, keys % count, objects, members)
    return members


@kernel
def _match(
    heads: np.ndarray,
    owners: np.ndarray,
    cells: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    residents: np.ndarray,
    objects: np.ndarray,
    members: np.ndarray,
) -> None:
    nearest = np.empty(_N_SURVEYS, np.int64)
    nearest_arcsec = np.empty(_N_SURVEYS)
    for i in range(len(heads)):
        if owners[i] == NOBODY:
            continue
        head = heads[i]
        _observe(objects[owners[i]], head, cells[i, 0])
        for survey in range(_N_SURVEYS):
            nearest[survey], nearest_arcsec[survey] = NOBODY, OTHER_SURVEY_ARCSEC
        nearest[head.survey] = owners[i]
        for corner in range(1, cells.shape[1]):
            for slot in range(starts[i, corner], stops[i, corner]):
                index = residents[slot]
                other = objects[index]
                if index == owners[i] or other.first_mjd > head.mjd:
                    continue
                arcsec = _separation(head.ra, head.dec, other.ra, other.dec)
                if other.survey == head.survey:
                    if arcsec <= SAME_SURVEY_ARCSEC:
                        _insert(members[i], index, MAX_JOINED - _N_SURVEYS)
                elif arcsec < nearest_arcsec[other.survey] or (
                    arcsec == nearest_arcsec[other.survey] and index < nearest[other.survey]
                ):
                    nearest[other.survey], nearest_arcsec[other.survey] = index, arcsec
        for survey in range(_N_SURVEYS):
            if nearest[survey] != NOBODY:
                _insert(members[i], nearest[survey], MAX_JOINED)


@step
def _observe(source: np.record, head: np.record, cell: int) -> None:
    source.survey = head.survey
    if head.mjd < source.first_mjd:
        source.first_mjd = head.mjd
    # Position settles a tie, so that the outcome does not depend on the order of arrival.
    further = head.ra > source.ra or (head.ra == source.ra and head.dec > source.dec)
    if head.mjd > source.last_mjd or (head.mjd == source.last_mjd and further):
        source.last_mjd, source.ra, source.dec, source.cell = head.mjd, head.ra, head.dec, cell


@step
def _separation(ra: float, dec: float, other_ra: float, other_dec: float) -> float:
    """The haversine distance in arcseconds, for angles whose sine is the angle itself."""
    north = math.sin(math.radians(dec - other_dec) / 2)
    east = math.sin(math.radians(ra - other_ra) / 2)
    shrink = math.cos(math.radians(dec)) * math.cos(math.radians(other_dec))
    return 2 * 3600 * math.degrees(math.sqrt(north * north + shrink * east * east))


@step
def _insert(members: np.ndarray, index: int, room: int) -> None:
    """Add `index` to an ascending set, which keeps its `room` lowest."""
    for slot in range(room):
        held = members[slot]
        if held == index:
            return
        if held == NOBODY or held > index:
            members[slot], index = index, held
            if held == NOBODY:
                return
