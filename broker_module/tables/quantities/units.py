"""The scale of a table's fluxes, on which its unit, its zero points and the user must agree."""

from __future__ import annotations

import math
import re
import warnings
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from broker_module.errors import InputError
from broker_module.photometry import AB_ZERO_POINT, mag_of
from broker_module.tables.columns import micro
from broker_module.tables.rows import UNSTATED, replaced
from broker_module.tables.sheet import Sheet

if TYPE_CHECKING:
    from broker_module.tables.conventions import Conventions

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


def zero_point_of(
    sheet: Sheet, name: str, unit: str, given: Conventions, default_unit: str
) -> tuple[np.ndarray | float, int, str]:
    """The magnitude of one unit of flux, its system if that follows, and where it is said."""
    zp_name = sheet.column("zp")
    if not unit and not zp_name:
        unit = sheet.layout.unit
    stated = scale_of(unit)
    asked = scale_of(given.flux_unit or "") if given.zp is None else Scale(zero_point=given.zp)
    if zp_name:
        zero_points = sheet.rows.numbers(zp_name)
        is_zero = (zero_points == 0) & (zero_points > 10).any()  # alone, 0 is that of maggies
        is_stand_in = (abs(zero_points) >= 90) | np.isin(zero_points, (-1, -9)) | is_zero
        zero_points = replaced(zero_points, is_stand_in, np.nan)
        if (abs(zero_points - asked.zero_point) > 1e-3).any():
            raise InputError(
                f"the table has zero points in {zp_name!r}: leave out --zp and --flux-unit, "
                "or set them aside with --column zp="
            )
        if stated.system != AB or given.column.get("zp"):
            return zero_points, UNSTATED, f"at the zero points in {zp_name!r}"
        if (abs(zero_points - stated.zero_point) > 0.01).any():
            raise InputError(
                f"{name!r} is in {unit}, but {zp_name!r} has other zero points: give "
                f"--column zp= to trust the unit, or --column 'zp={zp_name}' to trust them"
            )
    if math.isfinite(asked.zero_point):
        if stated.system == AB and abs(asked.zero_point - stated.zero_point) > 1e-3:
            raise InputError(f"the table says that {name!r} is in {unit}, not what was given")
        said = f"in {given.flux_unit}" if given.flux_unit else f"at zero point {given.zp}"
        return asked.zero_point, asked.system, said
    on_vega = (sheet.rows.like(column, "vega").any() for column in sheet.columns("mag_system"))
    if not unit and not any(on_vega) and (given.mag_system or "").lower() != "vega":
        unit = default_unit
    stated = scale_of(unit)
    if math.isnan(stated.zero_point):
        magnitudes = [
            f", or use the magnitudes with --column mag={m}" for m in sheet.columns("mag")
        ]
        raise InputError(
            f"the unit of {name!r} is not known: give --flux-unit (nJy, uJy, mJy, Jy) or its "
            f"AB zero point with --zp{''.join(magnitudes[:1])}"
        )
    return stated.zero_point, stated.system, f"in {unit.replace('jy', 'Jy')}"
