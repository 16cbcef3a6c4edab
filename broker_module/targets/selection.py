"""Which sources are targets for a night, and in what order.

This is the one selection. `targets`, `rb.plan`, `notify`, the page and its exports differ only in
where they keep their `Sky`.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Callable, NamedTuple

import numpy as np

from broker_module.schema.classes import CLASSES
from broker_module.schema.surveys import ALERT_SURVEYS
from broker_module.tables.angles import position_in
from broker_module.targets.brightness import DAYS, magnitudes
from broker_module.targets.positions import in_circle
from broker_module.targets.request import CIRCLE_DEGREES, Request
from broker_module.targets.summaries import Summaries, bits
from broker_module.targets.times import When
from broker_module.targets.visibility import placing_of, visibility_of

_ROWS_AT_ONCE = 50_000
_TIER = 1e6  # more than any number of days or magnitude, so that it keeps groups apart


class Sky(NamedTuple):
    """The sources that were known at the time of a list."""

    summaries: Summaries
    rows: np.ndarray  # those of the summaries that stand for a source
    end_mjd: float  # the date that their stream had reached
    passing: Callable[[np.ndarray], np.ndarray]  # which of some rows pass the request's filters


class Choice(NamedTuple):
    """The outcome of a request."""

    rows: np.ndarray  # of the summaries, best first
    n_targets: int  # before any limit on the rows
    left_out: dict[str, int]  # how many sources went for each of REASONS, in the cuts' order


def choose(sky: Sky, request: Request, when: When, limit: int | None = None) -> Choice:
    """The best of the sources that pass the request's cuts."""
    return _Selection(sky, request, when).cut().ranked(limit)


def reasons_for(sky: Sky, request: Request, when: When) -> dict[int, str]:
    """For each row that the request's cuts leave out, which of REASONS it goes for."""
    reasons: dict[int, str] = {}
    _Selection(sky, request, when, reasons).cut()
    return reasons


def rank(sky: Sky, request: Request, when: When, limit: int | None = None) -> Choice:
    """The best of all the sources, in the request's order: for a search, or a shortlist."""
    return _Selection(sky, request, when).ranked(limit)


class _Selection:
    """The rows that are left, which each cut narrows."""

    def __init__(
        self, sky: Sky, request: Request, when: When, reasons: dict[int, str] | None = None
    ) -> None:
        self._sky = sky
        self._reasons = reasons  # to be filled, if they are wanted row by row
        self._sources = sky.summaries
        self._rows = sky.rows
        self._request = request
        self._when = when
        self._left_out: dict[str, int] = {}
        self._derived: dict[str, np.ndarray] = {}

    def cut(self) -> _Selection:
        """Make all the request's cuts."""
        self._cut_by_alerts()
        self._cut_by_kind()
        self._cut_by_night()
        return self

    def _cut_by_alerts(self) -> None:
        """By when, where and by whom a source was seen."""
        request = self._request
        if math.isfinite(request.age_limit):
            mjd = self._column("mjd")
            believed = mjd <= self._sky.end_mjd
            self._keep("misdated", believed)
            self._keep("max_age", (mjd >= self._when.as_of - request.age_limit)[believed])
        if request.near:
            self._keep("near", self._in_pieces(self._is_in_circle))
        if request.first_after is not None:
            first = self._column("first_detection_mjd")
            self._keep_measured("first_after", first >= request.first_after, "no_age", first)
        if request.survey:
            self._keep("survey", self._column("surveys") & bits(request.survey, ALERT_SURVEYS) > 0)

    def _cut_by_kind(self) -> None:
        """By what a source is, and how far it has come."""
        request = self._request
        self._keep("filter", self._sky.passing(self._rows))
        if request.classes:
            odds = self._odds(sorted(set(request.classes)))
            is_likely = odds >= np.float32(request.min_probability)
            self._keep_measured("classes", is_likely, "no_class", odds)
        if request.unclassified:
            self._keep("unclassified", ~self._column("classified"))
        if request.younger_than is not None:
            age = self._age()
            self._keep_measured("younger_than", age <= request.younger_than, "no_age", age)
        if request.peak_from is not None:
            days = self._days_to_peak()
            self._keep_measured("peak_from", days >= request.peak_from, "no_peak", days)
        if request.peak_to is not None:
            days = self._days_to_peak()
            self._keep_measured("peak_to", days <= request.peak_to, "no_peak", days)

    def _cut_by_night(self) -> None:
        """By what the telescope can reach that night."""
        request = self._request
        if self._when.night and request.min_hours:
            hours = self._once(self._hours)
            self._keep_measured("min_hours", hours >= request.min_hours, "no_position", hours)
        if request.mag_limit is not None:
            mag = self._once(self._mag)
            self._keep_measured("mag_limit", mag <= np.float32(request.mag_limit), "no_mag", mag)
        if self._when.night and request.min_moon:
            self._keep("min_moon", self._once(self._hours_clear_of_moon) >= 0)

    def ranked(self, limit: int | None) -> Choice:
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
        hours = self._hours_clear_of_moon if self._request.min_moon else self._hours
        keys: dict[str, Callable[[], np.ndarray]] = {
            "peak": lambda: self._in_pieces(self._urgency),
            "nearest": self._days_from_peak,
            "young": self._age,
            "mag": lambda: self._once(self._mag),
            "hours": lambda: -self._once(hours),
            "latest": lambda: -self._column("mjd"),
            "odd": lambda: -self._column("oddity"),
        }
        return keys[sort]()

    def _urgency(self, rows: np.ndarray) -> np.ndarray:
        """Fast candidates, which may be gone tomorrow, likeliest first; coming peaks, soonest
        first; sources with no forecast, brightest first; past peaks; likely stars and AGN.

        One with no forecast and no alert for a month is as good as past.
        """
        sources = self._sources
        # A peak at any hour of the night that is planned is still to come.
        leeway = 0.5 if self._when.mjd != self._when.as_of else 0
        ahead = sources["peak_mjd"][rows] - (self._when.mjd - leeway)
        silent = self._when.as_of - sources["mjd"][rows]
        waiting = _TIER + np.fmin(sources["mag"][rows], 99).astype(float)
        unknown = np.where(silent > DAYS[-1], 2 * _TIER + silent, waiting)
        dated = np.where(ahead >= 0, ahead, 2 * _TIER - ahead)
        key = np.where(np.isnan(ahead), unknown, dated) + 3 * _TIER * ~sources["transient"][rows]
        fast = np.flatnonzero(sources["fast"][rows] & (silent <= DAYS[-1]))
        key[fast] = -1 - sources["p_fast"][rows[fast]]
        return key

    def _days_from_peak(self) -> np.ndarray:
        days = abs(self._column("peak_mjd") - self._when.mjd)
        return days + _TIER * ~self._column("transient")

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
        """NaN for likely stars and AGN, whose peaks are nothing to plan by."""
        days = self._column("peak_mjd") - self._when.mjd
        return np.where(self._column("transient"), days, np.nan)

    def _mag(self, rows: np.ndarray) -> np.ndarray:
        """The forecast for the night or, failing that, the last magnitude if it is recent."""
        ahead = self._when.mjd - self._sources["outlook_start"][rows]
        forecast = magnitudes(self._sources[f"outlook_{self._request.band}"], ahead, rows)
        is_recent = self._sources["mjd"][rows] >= self._when.mjd - DAYS[-1]
        return np.where(np.isnan(forecast) & is_recent, self._sources["mag"][rows], forecast)

    def _is_in_circle(self, rows: np.ndarray) -> np.ndarray:
        centre = position_in(self._request.near or "")
        assert centre
        degrees = self._request.within or CIRCLE_DEGREES
        return in_circle(self._sources["direction"].take(rows, 0), *centre, degrees)

    def _hours(self, rows: np.ndarray) -> np.ndarray:
        """NaN without a position."""
        directions = self._sources["direction"].take(rows, 0)
        hours = placing_of(directions, self._request, self._when).hours
        return np.where(np.isnan(directions[:, 0]), np.nan, hours)

    def _hours_clear_of_moon(self, rows: np.ndarray) -> np.ndarray:
        """Negative where the Moon leaves too few."""
        directions = self._sources["direction"].take(rows, 0)
        visibility = visibility_of(directions, self._request, self._when)
        return np.where(visibility.is_moonlit, -1, visibility.hours)

    def _in_pieces(self, derive: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """A column of several steps, which are quicker and take less memory on a few rows."""
        pieces = np.array_split(self._rows, len(self._rows) // _ROWS_AT_ONCE + 1)
        return np.concatenate(list(map(derive, pieces)))

    def _once(self, derive: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """A costly column, kept in case the ranking uses it too."""
        if derive.__name__ not in self._derived:
            self._derived[derive.__name__] = self._in_pieces(derive)
        return self._derived[derive.__name__]

    def _column(self, name: str) -> np.ndarray:
        return self._sources[name].take(self._rows, 0)

    def _keep_measured(
        self, reason: str, wanted: np.ndarray, reason_if_nan: str, values: np.ndarray
    ) -> None:
        """As `_keep`, but a source that has no value to judge by goes for a reason of its own."""
        known = ~np.isnan(values)
        self._keep(reason_if_nan, known)
        self._keep(reason, wanted if known.all() else wanted[known])

    def _keep(self, reason: str, wanted: np.ndarray) -> None:
        if not wanted.all():
            if self._reasons is not None:
                self._reasons.update(dict.fromkeys(self._rows[~wanted].tolist(), reason))
            kept = np.flatnonzero(wanted)
            self._left_out[reason] = self._left_out.get(reason, 0) + len(wanted) - len(kept)
            self._rows = self._rows[kept]
            self._derived = {name: column[kept] for name, column in self._derived.items()}
