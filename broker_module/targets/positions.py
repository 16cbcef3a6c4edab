"""Places on the sky: as unit vectors, as people type them, and as telescopes want them."""

from __future__ import annotations

import math
import re

import erfa
import numpy as np
from numpy.typing import ArrayLike

ARCSEC = math.radians(1 / 3600)
_SEPARATORS = re.compile(r"[\s,;:hdms°'\"\N{PRIME}\N{DOUBLE PRIME}]+")


def directions(ra: ArrayLike, dec: ArrayLike) -> np.ndarray:
    """Unit vectors, one to a row, for ICRS degrees. NaN gives NaN."""
    with np.errstate(invalid="ignore"):
        return erfa.s2c(np.radians(ra), np.radians(dec))


def position_of(ra: str, dec: str) -> tuple[float, float]:
    """Degrees, from degrees or from `hh:mm:ss` and `dd:mm:ss`. Raises ValueError if neither."""
    hours, degrees = _parts(ra), _parts(dec)
    position = _angle(hours) * (15 if len(hours) > 1 else 1), _angle(degrees)
    if not (0 <= position[0] <= 360 and abs(position[1]) <= 90):
        raise ValueError("not on the sky")
    return position


def position_in(text: str) -> tuple[float, float] | None:
    """The position that a search spells out, in degrees; None if it is a name."""
    parts = _parts(re.sub(r"(?<=[\ds])([-+])", r" \1", text))
    half = len(parts) // 2
    if len(parts) not in (2, 4, 6):
        return None
    try:
        return position_of(" ".join(parts[:half]), " ".join(parts[half:]))
    except ValueError:
        return None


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


def _parts(text: str) -> list[str]:
    return [part for part in _SEPARATORS.split(text.replace("\N{MINUS SIGN}", "-")) if part]


def _angle(parts: list[str]) -> float:
    whole, *sixtieths = map(float, parts or [""])
    if len(sixtieths) > 2 or not all(0 <= part <= 60 for part in sixtieths):
        raise ValueError("not an angle")
    size = abs(whole) + sum(part / 60**place for place, part in enumerate(sixtieths, 1))
    return math.copysign(size, whole)  # which keeps the sign of -00
