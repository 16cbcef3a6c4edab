"""A source's place in the Galaxy, and the reddening there from the coarse map that we ship."""

from __future__ import annotations

import math
from functools import cache
from pathlib import Path
from typing import Callable

import numpy as np
from numpy.typing import ArrayLike

from broker_module.compiled import kernel

Dust = Callable[[np.ndarray, np.ndarray], np.ndarray]  # from ra and dec in degrees to E(B-V)

RECALIBRATION = 0.86  # of the SFD map, after Schlafly & Finkbeiner (2011)

# The map has a row for each latitude from -90 to 90, and a column for each longitude from 0 to 360.
MAP_FILE = Path(__file__).with_name("dust.npz")
STEP_DEGREES = 0.5
MAP_UNIT = 0.001  # mag

# In the plane and in dark clouds the dust changes by magnitudes within one of the map's cells, and
# most of what is seen there lies in front of it. No correction is better than the map's.
PLANE_DEGREES = 5.0
GREATEST_EBV = 1.0

# The north Galactic pole in ICRS, and the Galactic longitude of the celestial pole.
_POLE_RA = math.radians(192.85948)
_POLE_DEC = math.radians(27.12825)
_POLE_LONGITUDE = 122.93192

PLACE = np.dtype([("longitude", "f8"), ("latitude", "f8"), ("ebv", "f8")])


def coarse_ebv(ra: ArrayLike, dec: ArrayLike) -> np.ndarray:
    """Milky Way E(B-V) at ICRS positions in degrees; NaN where the coarse map cannot be trusted."""
    return _places(ra, dec)["ebv"]


def locate(
    context: np.ndarray, ra: ArrayLike, dec: ArrayLike, dust: Dust | None = coarse_ebv
) -> None:
    """Fill each CONTEXT row's Galactic coordinates and, unless it has one, its E(B-V)."""
    places = _places(ra, dec)
    context["galactic_longitude"] = places["longitude"]
    context["galactic_latitude"] = places["latitude"]
    if dust is not None:
        mapped = places["ebv"] if dust is coarse_ebv else dust(np.asarray(ra), np.asarray(dec))
        np.copyto(context["ebv"], mapped, where=np.isnan(context["ebv"]))


def _places(ra: ArrayLike, dec: ArrayLike) -> np.ndarray:
    positions = np.array([ra, dec], float)
    places = np.empty(positions.shape[1:], PLACE)
    _look_up(positions.reshape(2, -1), _map(), places.reshape(-1))
    return places


@cache
def _map() -> np.ndarray:
    with np.load(MAP_FILE) as file:
        return file["sfd"]


@kernel(allocates=False)
def _look_up(positions: np.ndarray, sfd: np.ndarray, places: np.ndarray) -> None:
    for i in range(len(places)):
        place = places[i]
        place.longitude = place.latitude = place.ebv = np.nan
        ra, dec = math.radians(positions[0, i]) - _POLE_RA, math.radians(positions[1, i])
        if not (abs(ra) < 20 and abs(dec) <= math.pi / 2):
            continue
        across = math.cos(dec) * math.sin(ra)
        along = math.cos(dec) * math.cos(ra)
        up = math.sin(dec) * math.sin(_POLE_DEC) + along * math.cos(_POLE_DEC)
        north = math.sin(dec) * math.cos(_POLE_DEC) - along * math.sin(_POLE_DEC)
        place.latitude = math.degrees(math.atan2(up, math.hypot(across, north)))
        place.longitude = (_POLE_LONGITUDE - math.degrees(math.atan2(across, north))) % 360

        y = (place.latitude + 90) / STEP_DEGREES
        x = place.longitude / STEP_DEGREES
        row = min(int(y), sfd.shape[0] - 2)
        column = min(int(x), sfd.shape[1] - 2)
        y = y - row
        x = x - column
        below = (1 - x) * sfd[row, column] + x * sfd[row, column + 1]
        above = (1 - x) * sfd[row + 1, column] + x * sfd[row + 1, column + 1]
        ebv = RECALIBRATION * MAP_UNIT * ((1 - y) * below + y * above)
        if abs(place.latitude) >= PLANE_DEGREES and ebv <= GREATEST_EBV:
            place.ebv = ebv
