"""The scale of a table's fluxes, on which its unit, its zero points and the user must agree."""

from __future__ import annotations

import math

import numpy as np

from broker_module.errors import InputError
from broker_module.tables.conventions import Conventions
from broker_module.tables.quantities.units import AB, Scale, scale_of
from broker_module.tables.rows import UNSTATED, replaced
from broker_module.tables.sheet import Sheet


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
