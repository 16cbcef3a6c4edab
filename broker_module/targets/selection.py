"""Which sources are targets for a night, and in what order."""

from __future__ import annotations

import math
from collections.abc import Sequence
from datetime import date
from typing import Callable, NamedTuple

import numpy as np

from broker_module.errors import InputError
from broker_module.schema.classes import CLASSES, VARIABLES
from broker_module.schema.fields import FLAGS, STATUSES
from broker_module.schema.surveys import ALERT_SURVEYS
from broker_module.targets import dates
from broker_module.targets.brightness import magnitudes
from broker_module.targets.nights import Night, night_of, noon, tonight
from broker_module.targets.request import Request
from broker_module.targets.sites import site_of
from broker_module.targets.summaries import Summaries, bits

_ROWS_AT_ONCE = 50_000
_TIER = 1e6  # more than any number of days or magnitude, so that it keeps groups apart


class When(NamedTuple):
    """The two times of a plan, as MJDs."""

    as_of: float  # when it is made: alerts grow stale from here
    mjd: float  # what it is for: the middle of the night, or `as_of` with neither site nor night
    evening: date
    night: Night | None  # given a site


class Choice(NamedTuple):
    """The outcome of a request."""

    rows: np.ndarray  # of the summaries, best first
    n_targets: int  # before any limit on the rows
    left_out: dict[str, int]  # how many sources each cut removed, in the order they were made


def end_of_night(request: Request) -> float:
    """The MJD of the noon after the night that was asked for; infinite if none was."""
    if request.night is None:
        return math.inf
    return noon(request.night, site_of(request.site).longitude if request.site else 0.0) + 1


def when_of(request: Request, as_of: float) -> When:
    """The times of a request made at `as_of`. A past night is planned as of its own end."""
    as_of = min(as_of, end_of_night(request))
    if request.site:
        site = site_of(request.site)
        if request.night:
            night = night_of(site, request.night, request.twilight)
        else:
            night = tonight(site, as_of, request.twilight)
        return When(as_of, night.middle, night.evening, night)
    if request.sort == "hours" or request.min_moon:
        raise InputError("hours and the Moon's distance need a site")
    if request.night:
        return When(as_of, noon(request.night, 0.0) + 0.5, request.night, None)
    return When(as_of, as_of, dates.date_of(as_of), None)


class Selection:
    """Some `rows` of the summaries, which `cut` narrows and `ranked` puts in order."""

    def __init__(self, sources: Summaries, rows: np.ndarray, request: Request, when: When) -> None:
        self._sources = sources
        self._rows = rows
        self._request = request
        self._when = when
        self._left_out: dict[str, int] = {}
        self._derived: dict[str, np.ndarray] = {}

    def cut(self, passed: np.ndarray, max_age: float, end_mjd: float) -> None:
        """Apply the request's cuts, in a stream that has reached `end_mjd`.

        `passed` tells, for each row, whether it passed a filter.
        """
        request = self._request
        when = self._when
        self._keep("filter", passed)
        if request.night:
            self._keep("night", self._column("mjd") <= end_of_night(request))
        if math.isfinite(max_age):
            mjd = self._column("mjd")
            believed = mjd <= end_mjd
            self._keep("misdated", believed)
            self._keep("max_age", (when.as_of - mjd <= max_age)[believed])
        if request.survey:
            self._keep("survey", self._column("surveys") & bits(request.survey, ALERT_SURVEYS) > 0)
        if request.classes:
            odds = self._odds(sorted(set(request.classes)))
            self._keep("classes", odds >= np.float32(request.min_probability))
        if request.unclassified:
            self._keep("unclassified", ~self._column("classified"))
        if request.younger_than is not None:
            self._keep("younger_than", self._age() <= request.younger_than)
        if request.peak_from is not None:
            self._keep("peak_from", self._days_to_peak() >= request.peak_from)
        if request.peak_to is not None:
            self._keep("peak_to", self._days_to_peak() <= request.peak_to)
        if when.night and request.min_hours:
            self._keep("min_hours", self._once(self._hours) >= request.min_hours)
        if request.mag_limit is not None:
            self._keep("mag_limit", self._once(self._mag) <= np.float32(request.mag_limit))
        if when.night and request.min_moon:
            self._keep("min_moon", self._once(self._moon_distance) >= request.min_moon)

    def ranked(self, limit: int | None = None) -> Choice:
        """The best rows. Those with no value to rank by come last, and alerts' ids settle ties."""
        key = self._key()
        key = np.where(np.isnan(key), np.inf, key)
        best = np.arange(len(key))
        ties = self._sources["tie_break"]
        if limit is not None and limit < len(key):
            last = np.partition(key, limit)[limit]
            tied = np.flatnonzero(key == last)
            if len(tied) > limit:
                among = ties[self._rows[tied]]
                tied = tied[among <= np.partition(among, limit)[limit]]
            best = np.append(np.flatnonzero(key < last), tied)
        best = best[np.lexsort((ties[self._rows[best]], key[best]))][:limit]
        return Choice(self._rows[best], len(key), self._left_out)

    def _key(self) -> np.ndarray:
        sort = self._request.sort
        if sort in CLASSES:
            return -self._column(f"p_{sort}")
        keys: dict[str, Callable[[], np.ndarray]] = {
            "peak": self._urgency,
            "nearest": lambda: abs(self._days_to_peak()) + _TIER * self._is_variable(),
            "young": self._age,
            "mag": lambda: self._once(self._mag),
            "hours": lambda: -self._once(self._hours),
            "latest": lambda: -self._column("mjd"),
        }
        return keys[sort]()

    def _urgency(self) -> np.ndarray:
        """Coming peaks, soonest first; sources with no forecast, brightest first; past peaks.

        One with no forecast and no alert for a month is as good as past. Stars and AGN come last.
        """
        # A peak at any hour of the night that is planned is still to come.
        ahead = self._days_to_peak() + (0.5 if self._when.mjd != self._when.as_of else 0)
        silent = self._when.as_of - self._column("mjd")
        waiting = _TIER + np.fmin(self._column("mag"), 99).astype(float)
        unknown = np.where(silent > 30, 2 * _TIER + silent, waiting)
        dated = np.where(ahead >= 0, ahead, 2 * _TIER - ahead)
        return np.where(np.isnan(ahead), unknown, dated) + 3 * _TIER * self._is_variable()

    def _is_variable(self) -> np.ndarray:
        """Likely stars and AGN, whose peaks are nothing to plan by. With no odds, flags decide."""
        odds = self._odds(VARIABLES)
        flagged = self._column("flags") & bits(["stellar"], FLAGS) > 0
        steady = self._column("status") == STATUSES.index("not_transient")
        return np.where(np.isnan(odds), flagged | steady, odds > 0.5)

    def _odds(self, classes: Sequence[str]) -> np.ndarray:
        """The sum of these classes' probabilities, of those that a source's forecast has."""
        total = self._column(f"p_{classes[0]}")
        for name in classes[1:]:
            odds = self._column(f"p_{name}")
            total = np.fmax(total + odds, np.fmax(total, odds))
        return total

    def _age(self) -> np.ndarray:
        return self._when.mjd - self._column("first_detection_mjd")

    def _days_to_peak(self) -> np.ndarray:
        return self._column("peak_mjd") - self._when.mjd

    def _mag(self, rows: np.ndarray) -> np.ndarray:
        """The forecast for the night, or failing that the last magnitude."""
        ahead = self._when.mjd - self._sources["outlook_start"][rows]
        forecast = magnitudes(self._sources[f"outlook_{self._request.band}"], ahead, rows)
        return np.where(np.isnan(forecast), self._sources["mag"][rows], forecast)

    def _hours(self, rows: np.ndarray) -> np.ndarray:
        assert self._when.night
        directions = self._sources["direction"].take(rows, 0)
        return self._when.night.placing(directions, self._request.max_airmass).hours

    def _moon_distance(self, rows: np.ndarray) -> np.ndarray:
        assert self._when.night
        night = self._when.night
        directions = self._sources["direction"].take(rows, 0)
        best = night.placing(directions, self._request.max_airmass).best_mjd
        return night.moon_distance(directions, best)

    def _once(self, derive: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """A costly column, made in pieces to spare memory, and kept in case the ranking uses it."""
        if derive.__name__ not in self._derived:
            pieces = np.array_split(self._rows, len(self._rows) // _ROWS_AT_ONCE + 1)
            self._derived[derive.__name__] = np.concatenate(list(map(derive, pieces)))
        return self._derived[derive.__name__]

    def _column(self, name: str) -> np.ndarray:
        return self._sources[name].take(self._rows, 0)

    def _keep(self, reason: str, wanted: np.ndarray) -> None:
        if not wanted.all():
            kept = np.flatnonzero(wanted)
            self._left_out[reason] = len(wanted) - len(kept)
            self._rows = self._rows[kept]
            self._derived = {name: column[kept] for name, column in self._derived.items()}
