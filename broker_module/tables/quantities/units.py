"""What the name of a unit says of a brightness."""

from __future__ import annotations

import math
import re
import warnings
from functools import lru_cache
from typing import NamedTuple

from broker_module.photometry import AB_ZERO_POINT, mag_of
from broker_module.tables.columns import micro
from broker_module.tables.rows import UNSTATED

AB, VEGA = range(2)
SYSTEMS = {"ab": AB, "abmag": AB, "magab": AB, "vega": VEGA, "vegamag": VEGA, "magvega": VEGA}


class Scale(NamedTuple):
    """NaN and UNSTATED stand for what the unit does not say."""

    is_magnitude: bool = False
    zero_point: float = math.nan  # the magnitude of one unit of flux
    system: int = UNSTATED  # AB or VEGA; a physical unit is on AB
    is_foreign: bool = False  # no flux density per frequency, nor a number of counts


_SCALES = {
    **dict.fromkeys(("", "count", "counts", "ct", "cts", "adu", "dn", "electron"), Scale()),
    **dict.fromkeys(("mag", "mags", "magnitude", "magnitudes"), Scale(True)),
    **{name: Scale(True, system=system) for name, system in SYSTEMS.items()},
    **{
        f"{prefix}jy": Scale(zero_point=AB_ZERO_POINT - 7.5 * step, system=AB)
        for step, prefix in enumerate(("n", "u", "m", ""))
    },
    **dict.fromkeys(("nmgy", "nanomaggy", "nanomaggies"), Scale(zero_point=22.5, system=AB)),
    **dict.fromkeys(("mgy", "maggy", "maggies"), Scale(zero_point=0.0, system=AB)),
    "fluxcal": Scale(zero_point=27.5),  # SNANA's, unless its header gives another
}
_SPELLINGS = {
    r"janskys?": "jy",
    "micro|^mu(?=jy)": "u",
    "milli": "m",
    "nano(?=jy)": "n",
    r"\W|_": "",
}


@lru_cache(maxsize=256)
def scale_of(unit: str) -> Scale:
    """The scale of a unit as people or astropy write it."""
    bare = micro(unit).strip().lower()
    for pattern, spelling in _SPELLINGS.items():
        bare = re.sub(pattern, spelling, bare)
    if bare in _SCALES and unit not in ("MJy", "%"):
        return _SCALES[bare]
    if said := re.search(r"(?i)\b(zp|zero ?point)\W*(\d+\.?\d*)", unit):
        return Scale(zero_point=float(said[2]))
    if said := re.search(r"(?i)\b(ab|vega)\b(?! */)", unit):
        return Scale(True, system=SYSTEMS[said[1].lower()])
    if len(bare) == 1:  # a band, as in `mag (g)`
        return Scale()
    import astropy.units as u

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that FITS discourages this spelling
        parsed = u.Unit(micro(unit).replace("^", "**"), parse_strict="silent")
    if isinstance(parsed, u.UnrecognizedUnit):
        return Scale(is_foreign=bool(re.search("erg|jy|photon|mmag|stmag|abs", bare)))
    if isinstance(parsed, u.UnitBase) and parsed.is_equivalent(u.nJy):
        return Scale(zero_point=float(mag_of(parsed.to(u.nJy))), system=AB)
    counts = [count / per for count in (u.ct, u.adu, u.electron, u.DN) for per in (1 * u.one, u.s)]
    return Scale(is_foreign=not any(parsed == count for count in counts))
