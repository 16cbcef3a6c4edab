"""Places on the sky: as unit vectors, and as telescopes want them."""

from __future__ import annotations

import math
from typing import Protocol

import erfa
import numpy as np
from numpy.typing import ArrayLike

ARCSEC = math.radians(1 / 3600)


def directions(ra: ArrayLike, dec: ArrayLike) -> np.ndarray:
    """Unit vectors, one to a row, for ICRS degrees. NaN gives NaN."""
    with np.errstate(invalid="ignore"):
        return erfa.s2c(np.radians(ra), np.radians(dec))


def in_circle(places: np.ndarray, ra: float, dec: float, degrees: float) -> np.ndarray:
    """Which unit vectors lie at most so far from a position."""
    centre = directions(ra, dec)
    chord = 2 * math.sin(math.radians(degrees) / 2) + 1e-7  # for vectors in single precision
    inside = abs(places[:, 2] - float(centre[2])) <= chord  # a strip, which is quick to find
    offsets = places[inside] - centre
    inside[inside] = np.einsum("ij,ij->i", offsets, offsets) <= chord**2
    return inside


class Placed(Protocol):
    """Anything with a position in degrees, which may be unknown."""

    @property
    def ra(self) -> float | None: ...

    @property
    def dec(self) -> float | None: ...


def within(one: Placed, other: Placed, arcsec: float) -> bool:
    """Whether two positions are at most so far apart. An unknown one contradicts none."""
    if one.ra is None or one.dec is None or other.ra is None or other.dec is None:
        return True
    north = one.dec - other.dec
    east = ((one.ra - other.ra + 180) % 360 - 180) * math.cos(math.radians(other.dec + north / 2))
    return math.hypot(east, north) * 3600 <= arcsec


def sexagesimal(ra: float, dec: float, separator: str = ":") -> tuple[str, str]:
    """Such as `10:00:29.63` and `-02:30:00.0`."""
    _, time = erfa.a2tf(2, math.radians(ra % 360))
    _, arc = erfa.a2af(1, math.radians(dec))
    hours, minutes, seconds, hundredths = time.tolist()
    degrees, arcminutes, arcseconds, tenths = arc.tolist()
    return (
        f"{hours % 24:02}{separator}{minutes:02}{separator}{seconds:02}.{hundredths:02}",
        f"{'-' if dec < 0 else '+'}{degrees:02}{separator}{arcminutes:02}{separator}"
        f"{arcseconds:02}.{tenths}",
    )
