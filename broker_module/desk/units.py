"""A table's times as MJD and its brightnesses as nJy, or a message that asks for their units."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from broker_module.desk.columns import find, listing, plain, plain_unit, unit_in
from broker_module.desk.conventions import ZERO_POINTS, Conventions
from broker_module.desk.rows import TRUTH, Rows
from broker_module.errors import InputError
from broker_module.photometry import AB_ZERO_POINT, DETECTION, DETECTION_SNR, FORCED, KINDS, LIMIT

JD_OF_MJD_ZERO = 2_400_000.5
EARLIEST_MJD, LATEST_MJD = 9_000, 100_000  # the years 1883 to 2132
FAINTEST_MAG = 40
MAGNITUDE_SNR = 3.0  # a magnitude is a detection unless its error says that it is less significant
_PER_MAG = 0.4 * np.log(10)


class Brightness(NamedTuple):
    """As in POINT, but on the table's own magnitude system."""

    flux: np.ndarray
    flux_err: np.ndarray
    kind: np.ndarray
    detected: np.ndarray
    is_physical: bool  # in janskys or the like, so on no magnitude system
    reading: str  # what was read, for the summary


def column(rows: Rows, role: str, given: Conventions) -> str | None:
    return find(rows.names, role, given.column)


def needed(rows: Rows, role: str, given: Conventions) -> str:
    if name := column(rows, role, given):
        return name
    raise InputError(
        f"no {role} column among {listing(rows.names)}: name it with --column {role}=NAME"
    )


def truth(rows: Rows, role: str, given: Conventions) -> np.ndarray:
    """A column of truth values as 1, 0 or NaN; all NaN if the table has none."""
    name = column(rows, role, given)
    meanings = {**TRUTH, "-1": False, "-1.0": False} if role == "positive" else TRUTH
    expected = f"true or false; if it does not say {role}, give --column {role}="
    return rows.coded(name, meanings, expected) if name else np.full(len(rows), np.nan)


def read_times(rows: Rows, given: Conventions) -> tuple[np.ndarray, str]:
    """MJD, and what was read. JD and MJD cannot be confused, but a shortened JD can be."""
    name = needed(rows, "time", given)
    times = rows.numbers(name)
    times[np.isinf(times)] = np.nan
    label = plain(name) + plain(unit_in(name) or rows.units.get(name, ""))
    says_jd = "mjd" not in label and ("jd" in label or label.startswith("julian"))
    if given.time_offset is not None:
        offset, scale = given.time_offset, f"plus {given.time_offset:.10g} as MJD"
    elif says_jd or (times > JD_OF_MJD_ZERO).any():
        offset, scale = -JD_OF_MJD_ZERO, "as JD"
    else:
        offset, scale = 0.0, "as MJD"
    times += offset
    rows.refuse(
        name,
        (times < EARLIEST_MJD) | (times > LATEST_MJD),
        f"is no likely date {scale}: give --time-offset, the days to add to get MJD "
        "(0 for MJD, -0.5 for JD - 2400000, 57999.5 for JD - 2458000)",
    )
    return times, f"times: {name!r} {scale}"


def read_brightness(rows: Rows, given: Conventions) -> Brightness:
    """From fluxes, which can be negative, unless there are none or the user named magnitudes."""
    flux = None if given.column.get("mag") else column(rows, "flux", given)
    if not flux and not column(rows, "mag", given):
        raise InputError(
            f"no magnitudes or fluxes among {listing(rows.names)}: "
            "name them with --column mag=NAME or --column flux=NAME"
        )
    found = _from_fluxes(rows, flux, given) if flux else _from_magnitudes(rows, given)
    values, errors, kind, detected = found[:4]

    fainter = truth(rows, "positive", given) == 0  # than the reference image
    values[fainter] = -abs(values[fainter])
    if name := column(rows, "kind", given):
        meanings = {label: number for number, label in enumerate(KINDS)}
        stated = rows.coded(name, meanings, f"{' or '.join(KINDS)}; if need be give --column kind=")
        kind[:] = np.where(np.isnan(stated), kind, stated)
    kind[truth(rows, "upper_limit", given) == 1] = LIMIT
    stated = truth(rows, "detected", given)
    detected[:] = np.where(np.isnan(stated), detected, stated == 1)
    kind[(stated == 0) & (kind == DETECTION) & ~(errors > 0)] = LIMIT
    if name := column(rows, "limiting_mag", given):
        depth = _flux_of(_magnitudes(rows, name))
        unseen = np.isnan(values) & np.isfinite(depth)
        values[unseen], kind[unseen] = depth[unseen], LIMIT

    limit = kind == LIMIT
    errors[limit] = values[limit] / given.limit_sigma
    values[limit] = errors[limit] * DETECTION_SNR
    detected[limit] = False
    return found


def _flux_of(magnitudes: np.ndarray | float) -> np.ndarray:
    return np.exp(_PER_MAG * (AB_ZERO_POINT - magnitudes))


def _magnitudes(rows: Rows, name: str) -> np.ndarray:
    """Apparent magnitudes; NaN for the stand-ins 0, 99, -99, -999 and the like."""
    values = rows.numbers(name, "<>")
    values[(values == 0) | (values == -1) | (values == -9) | (abs(values) >= 90)] = np.nan
    rows.refuse(name, (values < 0) | (values > FAINTEST_MAG), "is no apparent magnitude")
    return values


def _from_magnitudes(rows: Rows, given: Conventions) -> Brightness:
    name, error_name = needed(rows, "mag", given), needed(rows, "mag_err", given)
    if given.zero_point is not None:
        raise InputError(
            f"a zero point or flux unit was given, but {name!r} holds magnitudes: "
            "leave it out, or name the fluxes with --column flux=NAME"
        )
    flux, error = _flux_of(_magnitudes(rows, name)), rows.numbers(error_name) * _PER_MAG
    error[error > 9 * _PER_MAG] = np.nan  # 9.99 and 99 stand for none
    kind = np.where(rows.starts_with(name, "<>"), LIMIT, DETECTION).astype(np.uint8)
    reading = f"magnitudes: {name!r} with errors {error_name!r}"
    return Brightness(flux, flux * error, kind, error < 1 / MAGNITUDE_SNR, False, reading)


def _from_fluxes(rows: Rows, name: str, given: Conventions) -> Brightness:
    error_name, zp_name = needed(rows, "flux_err", given), column(rows, "zp", given)
    unit, error_unit = (plain_unit(rows.units.get(n) or unit_in(n)) for n in (name, error_name))
    stated, asked = ZERO_POINTS.get(unit), given.zero_point
    zero: np.ndarray | float
    if zp_name and asked is not None:
        raise InputError(
            f"the table has zero points in {zp_name!r}: leave out --zp and --flux-unit, "
            "or set that column aside with --column zp="
        )
    if asked is not None:
        if stated is not None and unit != "fluxcal" and not np.isclose(asked, stated):
            raise InputError(f"the table says that {name!r} is in {unit}, not what was given")
        zero, scale = (
            asked,
            f"in {given.flux_unit}" if given.flux_unit else f"at zero point {asked}",
        )
    elif zp_name:
        zero, scale = rows.numbers(zp_name), f"at the zero points in {zp_name!r}"
        zero[abs(zero) >= 90] = np.nan
    elif stated is not None:
        zero, scale = stated, f"in {unit.replace('jy', 'Jy')}"
    else:
        mag = column(rows, "mag", given)
        raise InputError(
            f"the unit of {name!r} is not known: give --flux-unit (nJy, uJy, mJy, Jy) or its AB "
            "zero point with --zp"
            + (f", or use the magnitudes with --column mag={mag}" * bool(mag))
        )
    flux = rows.numbers(name, "<") * _flux_of(zero)
    own_unit = stated is not None and not zp_name and error_unit != unit
    error_zero = ZERO_POINTS.get(error_unit, zero) if own_unit else zero
    error = rows.numbers(error_name) * _flux_of(error_zero)
    kind = np.where(rows.starts_with(name, "<"), LIMIT, FORCED).astype(np.uint8)
    is_physical = bool(given.flux_unit) or (not zp_name and asked is None and "jy" in unit)
    reading = f"fluxes: {name!r} with errors {error_name!r}, {scale}"
    return Brightness(flux, error, kind, abs(flux) >= DETECTION_SNR * error, is_physical, reading)
