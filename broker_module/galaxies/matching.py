"""Which galaxy is a source's host: the one that is least likely to lie so near by chance.

The chance is that of Bloom, Kulkarni and Djorgovski (2002), with a galaxy's size in place of its
brightness: the number of galaxies as large or larger that would lie as near to a random place.
"""

from __future__ import annotations

import math

import numpy as np

from broker_module.compiled import kernel, step
from broker_module.galaxies.galaxy import REACH, Galaxy
from broker_module.galaxies.sky import size_class

NO_HOST = -1
GREATEST_CHANCE = 0.01
RIVAL_FACTOR = 5.0  # a galaxy whose chance is within this factor of the best could be the host too
CORE = 0.25  # of the radius: a source is no more surely a galaxy's for lying nearer than this
_ARCSEC = math.radians(1 / 3600)


@kernel(allocates=False)
def choose_hosts(
    ra: np.ndarray,
    dec: np.ndarray,
    galaxies: np.ndarray,
    offsets: np.ndarray,
    densities: np.ndarray,
    hosts: np.ndarray,
    arcsec: np.ndarray,
) -> None:
    """For each source, fill in the place of its host in `galaxies`, and the distance to it.

    A source's candidates lie from its offset to the next.
    """
    for i in range(len(ra)):
        best = NO_HOST
        least = GREATEST_CHANCE
        for j in range(offsets[i], offsets[i + 1]):
            chance = _chance(ra[i], dec[i], galaxies[j], densities)
            if chance < least:
                best = j
                least = chance
        hosts[i] = best
        if best == NO_HOST:
            continue
        east, north = _offset(ra[i], dec[i], galaxies[best])
        arcsec[i] = math.hypot(east, north)
        for j in range(offsets[i], offsets[i + 1]):
            is_rival = _chance(ra[i], dec[i], galaxies[j], densities) < RIVAL_FACTOR * least
            if is_rival and j != best and not _are_as_far(galaxies[j], galaxies[best]):
                hosts[i] = NO_HOST


@step
def _chance(ra: float, dec: float, galaxy: Galaxy, densities: np.ndarray) -> float:
    """Of a coincidence; infinite if the source lies beyond the galaxy's reach."""
    reach = REACH * galaxy.radius
    if not abs(dec - galaxy.dec) * 3600 <= reach:
        return np.inf
    east, north = _offset(ra, dec, galaxy)
    along = east * math.sin(galaxy.position_angle) + north * math.cos(galaxy.position_angle)
    across = east * math.cos(galaxy.position_angle) - north * math.sin(galaxy.position_angle)
    distance = math.hypot(along, across / galaxy.axis_ratio)
    if not distance <= reach:
        return np.inf
    density = densities[min(max(int(size_class(galaxy.radius)), 0), len(densities) - 1)]
    return math.pi * (distance**2 + (CORE * galaxy.radius) ** 2) * density


@step
def _offset(ra: float, dec: float, galaxy: Galaxy) -> tuple[float, float]:
    """East and north of the galaxy, in arcsec. For places within a few degrees of it."""
    turn = math.radians(ra - galaxy.ra)
    own = math.radians(dec)
    centre = math.radians(galaxy.dec)
    east = math.cos(own) * math.sin(turn)
    north = math.sin(own) * math.cos(centre) - math.cos(own) * math.sin(centre) * math.cos(turn)
    return east / _ARCSEC, north / _ARCSEC


@step
def _are_as_far(one: Galaxy, other: Galaxy) -> bool:
    """Then either gives the right distance: they are a pair, or one galaxy that is listed twice."""
    return abs(one.redshift - other.redshift) <= math.hypot(one.redshift_err, other.redshift_err)
