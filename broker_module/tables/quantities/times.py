"""A table's times as MJD, moved to TAI where they state another time scale."""

from __future__ import annotations

import re
import warnings
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from broker_module.errors import InputError
from broker_module.schema.epochs import JD_OF_MJD_ZERO, MJD_OF_UNIX_EPOCH, SECONDS_A_DAY
from broker_module.tables.columns import plain, unit_in
from broker_module.tables.rows import Rows, replaced
from broker_module.tables.sheet import Sheet

EARLIEST_MJD = 9_000  # the year 1883
LATEST_MJD = 100_000  # the year 2132
SHORTENED_JD = 15_000  # below this, JD - 2450000 is likelier than the nineteenth century
TAI_MJD = "MJD TAI"  # the unit of a column that needs no more work

_SCALES = ("tai", "utc", "tt", "tdb", "tcb", "tcg", "ut1")
_SCALE_NUMBERS = {name: i for i, name in enumerate(_SCALES)} | {"ut": 1, "gmt": 1, "tdt": 2}
_ENDS_IN_SCALE = re.compile(f"({'|'.join(_SCALES)})$")
_ANY_DATE = r"^\d+[-/.]\d+[-/.]\d+|^\d+[ -][a-z]{3,9}[ -]\d"
_DATE = r"^\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,9})?)?)?(Z|[+-]\d\d(:?\d\d)?)?$"


def tai_mjd(time: Any) -> np.ndarray:
    """An astropy Time as MJD on TAI, NaN where it is masked."""
    from astropy.time import ScaleValueError
    from astropy.utils import iers

    # Both astropy and ERFA warn of leap seconds that may be announced after their release.
    with iers.conf.set_temp("auto_download", False), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            mjd = time.tai.mjd
        except (ScaleValueError, ValueError, IndexError) as error:
            raise InputError(f"cannot put {time.scale} times on TAI: {error}") from error
    return np.where(time.mask, np.nan, np.asarray(getattr(mjd, "unmasked", mjd), float))


def read_times(sheet: Sheet, offset: float | None, any_days: bool) -> tuple[np.ndarray, str]:
    """MJD, and what was read. With `any_days`, a column called `mjd` may count from any day."""
    rows = sheet.rows
    name = sheet.needed("time")
    unit = rows.units.get(name) or unit_in(name)
    if unit == TAI_MJD:
        return rows.numbers(name), f"times: {name!r} as MJD (TAI)"
    label = plain(name) + plain(unit)
    if (dates := _dates(rows, name)) is not None:
        times = dates
        reading = "as dates"
        scale = "utc"
    else:
        is_mjd = any_days and name == "mjd"
        days = _days_in(unit, name)
        if days != 1 and offset is None and not is_mjd:
            raise InputError(f"{name!r} is in {unit}: give the MJD of its zero with --time-offset")
        times = rows.numbers(name) if days == 1 else rows.numbers(name) * days
        scale = "tai"
        if offset is None and "date" in label and "julian" not in label:
            problem = "may be a spreadsheet's date: give --time-offset 15018 if so, or 0 for MJD"
            rows.refuse(name, (times > 36_000) & (times < 50_000), problem)
        reading = "as MJD"
        if offset is not None or not is_mjd:
            times, reading = _as_mjd(replaced(times, np.isinf(times), np.nan), label, offset)
            rows.refuse(
                name,
                (times < (SHORTENED_JD if offset is None else EARLIEST_MJD)) | (times > LATEST_MJD),
                f"is no likely date {reading}: give --time-offset, the days to add to get MJD "
                "(0 for MJD, -0.5 for JD - 2400000, 49999.5 for JD - 2450000)",
            )
    scales = np.array([_SCALE_NUMBERS[scale]])  # of all rows, or of each
    if stated := _ENDS_IN_SCALE.search(label):
        scales[:] = _SCALE_NUMBERS[stated[1]]
    elif column := sheet.column("time_scale"):
        expected = "a time scale that we know; to keep the times, give --column time_scale="
        scales = rows.coded(column, _SCALE_NUMBERS, expected)
    for number in sorted(set(scales[scales > _SCALE_NUMBERS["tai"]].tolist())):
        from astropy.time import Time

        own = (scales == number) & np.isfinite(times)
        times = times.copy()
        times[own] = tai_mjd(Time(times[own], format="mjd", scale=_SCALES[number]))
        reading += f", from {_SCALES[number].upper()} to TAI"
    return times, f"times: {name!r} {reading}"


def _days_in(unit: str, name: str) -> float:
    """The length of a unit of time; 1 for words such as MJD or UTC."""
    if plain(unit) in ("", "d", "day", "days", "mjd", "jd", *_SCALE_NUMBERS):
        return 1
    import astropy.units as u

    parsed = u.Unit(unit, parse_strict="silent")
    if isinstance(parsed, u.UnrecognizedUnit):
        return 1
    if not parsed.is_equivalent(u.day):
        raise InputError(f"{name!r} is in {unit}, which is no unit of time")
    return float(parsed.to(u.day))


def _as_mjd(times: np.ndarray, label: str, offset: float | None) -> tuple[np.ndarray, str]:
    """The MJD, and how it was found. JD and MJD cannot be confused, but a shortened JD can be."""
    if offset is not None:
        return times + offset, f"plus {offset:.10g} as MJD"
    says_jd = "mjd" not in label and ("jd" in label or label.startswith("julian"))
    is_jd = says_jd | (times > JD_OF_MJD_ZERO)  # an archive's table may have both
    return replaced(times, is_jd, times - JD_OF_MJD_ZERO), "as JD" if is_jd.any() else "as MJD"


def _dates(rows: Rows, name: str) -> np.ndarray | None:
    """Timestamps, or dates such as 2024-03-22 09:51:08, as MJD; None for any other column."""
    is_typed = pa.types.is_timestamp(rows.types[name]) or pa.types.is_date(rows.types[name])
    if not (is_typed or rows.is_text(name)):
        return None
    cells = rows.cells(name)
    if not is_typed:
        first = Rows.of(pa.table({name: cells.drop_null()[:5]}))
        if not first.like(name, _ANY_DATE).any():
            return None
        rows.refuse(
            name, ~rows.like(name, _DATE + "|^$"), "is no date written as 2024-03-22 09:51:08"
        )
        text = pc.replace_substring_regex(rows.text(name), r"^(.{10})$", r"\1 00:00")
        text = pc.replace_substring_regex(text, r"^(.{11}[\d:.]+)$", r"\1Z")
        try:
            cells = pc.if_else(pc.equal(text, ""), None, text).cast(pa.timestamp("ns", "UTC"))
        except pa.ArrowInvalid as error:
            raise InputError(f"column {name!r} has an impossible date: {error}") from error
    ticks = cells.cast(pa.timestamp("us", getattr(cells.type, "tz", None)), safe=False)
    microseconds = Rows.of(pa.table({name: ticks.cast(pa.int64())})).numbers(name)
    return microseconds / (SECONDS_A_DAY * 1e6) + MJD_OF_UNIX_EPOCH
