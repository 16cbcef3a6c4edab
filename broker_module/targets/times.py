"""Which night a list is for, and as of when. The command and the page both ask here."""

from __future__ import annotations

import math
from datetime import date
from typing import NamedTuple

from broker_module.errors import InputError
from broker_module.targets import dates
from broker_module.targets.nights import Night, Span, night_of, noon, tonight
from broker_module.targets.request import STALE_DAYS, Request
from broker_module.targets.sites import site_of


class When(NamedTuple):
    """The times of a plan, as MJDs."""

    as_of: float  # when it is made: alerts grow stale from here
    mjd: float  # what it is for: the middle of the night, or `as_of` with neither site nor night
    evening: date
    night: Night | None  # given a site
    dark_left: Span | None = None  # the night's dark; during the night, what is left of it


def end_of_night(request: Request) -> float:
    """The MJD of the noon after the night that was asked for; infinite if none was."""
    if request.night is None:
        return math.inf
    return noon(request.night, site_of(request.site).longitude if request.site else 0.0) + 1


def is_archive(newest_mjd: float, max_age: float = STALE_DAYS) -> bool:
    """Whether packets that end then are too old, or too far ahead, to plan tonight from."""
    days = max_age if math.isfinite(max_age) else STALE_DAYS
    return dates.in_range(newest_mjd) and abs(dates.now() - newest_mjd) > days


def when_of(request: Request, at: str | float | None, newest_mjd: float) -> When:
    """The times of a request for packets that end at `newest_mjd`, whichever night it asks for.

    With no `at`, an archive stands still at its newest packet. Its last night is planned as of
    then, and whole, whether or not the request names that night.
    """
    if not request.site and (request.sort == "hours" or request.min_moon):
        name = "min_moon" if request.min_moon else "sort"
        raise InputError(f"{name}: hours and the Moon's distance need a site")
    if at is None and is_archive(newest_mjd, request.age_limit):
        last = _night_at(request.model_copy(update={"night": None}), newest_mjd)
        if request.night in (None, last.evening):
            return _night_at(request, newest_mjd)

    clock = dates.cutoff(at)
    if math.isinf(clock):
        clock = newest_mjd if at == "latest" and dates.in_range(newest_mjd) else dates.now()
    when = _night_at(request, min(clock, end_of_night(request)))
    night = when.night
    # After sunrise it is a past night, of which one asks what it offered.
    if night and night.dark and night.dark.start < when.as_of < (night.sun_down or night.dark).end:
        is_dark = when.as_of < night.dark.end
        return when._replace(dark_left=Span(when.as_of, night.dark.end) if is_dark else None)
    return when


def _night_at(request: Request, as_of: float) -> When:
    if request.site:
        site = site_of(request.site)
        if request.night:
            night = night_of(site, request.night, request.twilight)
        else:
            night = tonight(site, as_of, request.twilight)
        return When(as_of, night.middle, night.evening, night, night.dark)
    if request.night:
        return When(as_of, noon(request.night, 0.0) + 0.5, request.night, None)
    return When(as_of, as_of, dates.date_of(as_of), None)
