"""Dates as people write them, and as MJDs. TAI's 37 seconds ahead of UTC move no schedule."""

from __future__ import annotations

import math
import re
from datetime import date, datetime, timedelta, timezone

from broker_module.errors import InputError
from broker_module.schema.epochs import FIRST_MJD, MJD_ZERO

LAST_PLANNED_MJD = 88_000  # in 2099: ERFA's Sun is good to the end of that year


def now() -> float:
    """The clock, as an MJD."""
    return mjd_of(datetime.now(timezone.utc))


def mjd_of(moment: date) -> float:
    """The MJD of a time (UTC unless it has a zone), or of the start of a date."""
    if not isinstance(moment, datetime):
        moment = datetime(moment.year, moment.month, moment.day)
    return (moment.replace(tzinfo=moment.tzinfo or timezone.utc) - MJD_ZERO) / timedelta(days=1)


def date_of(mjd: float) -> date:
    """The UTC date of an MJD."""
    return (MJD_ZERO + timedelta(days=mjd)).date()


def in_range(mjd: float) -> bool:
    """Whether the Sun and Moon can be placed at this time."""
    return FIRST_MJD < mjd < LAST_PLANNED_MJD


def utc(mjd: float) -> str:
    """Such as `2021-07-04 22:00`."""
    if not in_range(mjd):
        return f"MJD {mjd:.1f}"
    return f"{MJD_ZERO + timedelta(days=mjd, seconds=30):%Y-%m-%d %H:%M}"


def day(mjd: float) -> str:
    """The UTC date, such as `2021-07-04`."""
    return date_of(mjd).isoformat() if in_range(mjd) else utc(mjd)


def mjd_in(text: str) -> float:
    """An MJD, or a date or time in ISO's form (UTC unless it has a zone); NaN if it is neither."""
    text = text.strip()
    try:
        mjd = float(text)
    except ValueError:
        try:
            mjd = mjd_of(datetime.fromisoformat(re.sub(r" ?(Z|UTC?)$", "", text)))
        except ValueError:
            return math.nan
    return mjd if in_range(mjd) else math.nan


def cutoff(at: str | float | date | None) -> float:
    """The MJD after which packets are ignored: infinite for None, `now` and `latest`."""
    if at in (None, "now", "latest"):
        return math.inf
    mjd = mjd_in(str(at))
    if math.isnan(mjd):
        raise InputError(f"--at {at}: give now, latest, an MJD, or a time like 2021-07-04T22:00")
    is_date = re.fullmatch(r"\d{4}-\d\d-\d\d", str(at).strip())
    return mjd + 1 if is_date else mjd  # a date alone includes its own alerts
