"""A night at a site: when it is dark, where the Moon is, and how well sources are placed.

The astronomy is ERFA's, as in astropy. Called directly, it reads no table that could be out of
date or downloaded. That leaves out UT1 - UTC, polar motion and aberration, together under 0.01°.
Altitudes are geometric, and airmass is the secant of the zenith distance.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from datetime import date
from functools import lru_cache
from typing import NamedTuple

import erfa
import numpy as np

from broker_module.schema.epochs import TAI_MINUS_UTC
from broker_module.targets import dates
from broker_module.targets.sites import Site

SUNSET_DEGREES = -0.833  # the Sun's centre when its refracted upper limb is on the horizon
MOONSET_DEGREES = -0.833  # the same of the Moon, as seen from the site
_SAMPLES = 24 * 12  # every five minutes, in which the Moon moves 0.05°
_TT_MINUS_UTC = (erfa.TTMTAI + TAI_MINUS_UTC) / erfa.DAYSEC
_RADIANS_A_DAY = 2 * math.pi * 1.00273781191135448  # the Earth's turn


class Span(NamedTuple):
    """From one MJD to another."""

    start: float
    end: float


class Placing(NamedTuple):
    """How sources are placed in the dark of a night. NaN where there is no dark or no position."""

    hours: np.ndarray  # above the airmass limit; 0 in place of NaN
    best_mjd: np.ndarray  # when each is highest


class Night:
    """The 24 hours from mean solar noon of `evening` at a site.

    Parameters
    ----------
    site : Site
    evening : date
        The local date on which the night begins.
    twilight : float
        It is dark while the Sun is this many degrees below the horizon.

    Attributes
    ----------
    mjd, sun_altitude, moon_altitude : ndarray
        Every five minutes from noon to noon, UTC; degrees.
    dark, sun_down : Span or None
        None if the Sun does not get so low.
    middle : float
        MJD of the Sun's lowest.
    moon_lit : float
        The share of the Moon's disc that is lit then.
    """

    def __init__(self, site: Site, evening: date, twilight: float = 18.0) -> None:
        self.site = site
        self.evening = evening
        self.twilight = twilight
        self.mjd = noon(evening, site.longitude) + np.linspace(0, 1, _SAMPLES + 1)
        tt = self.mjd + _TT_MINUS_UTC
        to_earth = erfa.c2t00b(erfa.DJM0, tt, erfa.DJM0, self.mjd, 0.0, 0.0)
        longitude = math.radians(site.longitude)
        latitude = math.radians(site.latitude)
        self._zenith = erfa.trxp(to_earth, erfa.s2c(longitude, latitude))
        observer = erfa.trxp(to_earth, erfa.gd2gc(erfa.WGS84, longitude, latitude, site.height))
        _, sun = erfa.pn(-erfa.epv00(erfa.DJM0, tt)[0]["p"])
        _, self._moon = erfa.pn(erfa.moon98(erfa.DJM0, tt)["p"] * erfa.DAU - observer)

        self.sun_altitude = np.degrees(np.arcsin(erfa.pdp(sun, self._zenith)))
        self.moon_altitude = np.degrees(np.arcsin(erfa.pdp(self._moon, self._zenith)))
        self.dark = self._sun_below(-twilight)
        self.sun_down = self._sun_below(SUNSET_DEGREES)
        lowest = int(self.sun_altitude.argmin())
        self.middle = float(self.mjd[lowest])
        self.moon_lit = float(1 - sun[lowest] @ self._moon[lowest]) / 2
        # At `middle`: towards the equator on the meridian, towards the east, and the pole.
        frame = [erfa.s2c(longitude, 0.0), erfa.s2c(longitude + math.pi / 2, 0.0), [0, 0, 1]]
        self._axes = erfa.trxp(to_earth[lowest], np.array(frame))

    def placing(
        self, directions: np.ndarray, max_airmass: float, spans: Sequence[Span] | None = None
    ) -> Placing:
        """The hours and the best time of each unit vector in these spans; by default, the dark."""
        if spans is None:
            spans = [self.dark] if self.dark else []
        # Single precision is good to a second here, and a million sources take half the time.
        meridian, east, sin_dec = self._axes.astype("f4") @ directions.astype("f4", copy=False).T
        latitude = math.radians(self.site.latitude)
        with np.errstate(divide="ignore", invalid="ignore"):
            cos_dec = np.sqrt(meridian * meridian + east * east)
            cosine = (1 / max_airmass - math.sin(latitude) * sin_dec) / math.cos(latitude) / cos_dec
            half_arc = np.arccos(cosine.clip(-1, 1))
        transit_from_middle = np.arctan2(east, meridian)

        above = np.zeros(len(directions), "f4")
        best_mjd = np.full(len(directions), np.nan)
        least_hour_angle = np.full(len(directions), np.inf, "f4")
        for span in spans:
            # Times are angles that the Earth turns from the middle of the span, so the nearest
            # transit is the best one. In a long night a source can set, and rise for the other.
            centre = (span.start + span.end) / 2
            half = (span.end - centre) * _RADIANS_A_DAY
            transit = transit_from_middle - (centre - self.middle) * _RADIANS_A_DAY
            transit -= np.rint(transit / (2 * math.pi)) * (2 * math.pi)
            for away in (abs(transit), 2 * math.pi - abs(transit)):
                overlap = np.minimum(away + half_arc, half) - (away - half_arc).clip(-half)
                above += np.fmax(overlap, 0)
            best = transit.clip(-half, half)
            hour_angle = abs(transit - best)
            mjd = centre + best.astype(float) / _RADIANS_A_DAY
            best_mjd = np.where(hour_angle < least_hour_angle, mjd, best_mjd)
            least_hour_angle = np.fmin(hour_angle, least_hour_angle)
        return Placing(above * (24 / _RADIANS_A_DAY), best_mjd)

    def moon_is_up(self, mjd: np.ndarray | float) -> np.ndarray:
        """At each of these times. Not at NaN, nor at the moment of its rising or setting."""
        return np.interp(mjd, self.mjd, self.moon_altitude) > MOONSET_DEGREES + 0.01

    def moonless(self, span: Span) -> list[Span]:
        """The parts of a span in which the Moon is down."""
        height = self.moon_altitude - MOONSET_DEGREES
        steps = np.flatnonzero((height[:-1] > 0) != (height[1:] > 0))
        crossings = self.mjd[steps] + height[steps] / (height[steps] - height[steps + 1]) / _SAMPLES
        inside = [mjd for mjd in crossings.tolist() if span.start < mjd < span.end]
        parts = map(Span, [span.start, *inside], [*inside, span.end])
        return [part for part in parts if not self.moon_is_up((part.start + part.end) / 2)]

    def airmass(self, directions: np.ndarray, mjd: np.ndarray) -> np.ndarray:
        """The airmass of unit vectors at times that broadcast with them; NaN below the horizon."""
        meridian, east, sin_dec = np.moveaxis(directions @ self._axes.T, -1, 0)
        turn = (mjd - self.middle) * _RADIANS_A_DAY
        latitude = math.radians(self.site.latitude)
        swing = meridian * np.cos(turn) + east * np.sin(turn)
        sin_altitude = math.sin(latitude) * sin_dec + math.cos(latitude) * swing
        return 1 / np.where(sin_altitude > 0, sin_altitude, np.nan)

    def moon_distance(self, directions: np.ndarray, mjd: np.ndarray) -> np.ndarray:
        """Degrees from each unit vector to the Moon at its time; at `middle` if that is NaN."""
        elapsed = np.where(np.isnan(mjd), self.middle, mjd) - self.mjd[0]
        moon = self._moon.astype(directions.dtype).take(np.rint(elapsed * _SAMPLES).astype(int), 0)
        return np.degrees(np.arccos(np.einsum("ij,ij->i", moon, directions).clip(-1, 1)))

    def _sun_below(self, altitude: float) -> Span | None:
        below = np.flatnonzero(self.sun_altitude < altitude)
        if not len(below):
            return None

        def crossing(inside: int, outside: int) -> float:
            pair = [inside, min(max(outside, 0), _SAMPLES)]  # a polar night runs from noon to noon
            return float(np.interp(altitude, self.sun_altitude[pair], self.mjd[pair]))

        return Span(crossing(below[0], below[0] - 1), crossing(below[-1], below[-1] + 1))


def noon(day: date, longitude: float) -> float:
    """The MJD of mean solar noon on a local date, at degrees east."""
    return dates.mjd_of(day) + 0.5 - longitude / 360


night_of = lru_cache(64)(Night)


def tonight(site: Site, mjd: float, twilight: float) -> Night:
    """The night in progress at this time or, once the Sun has risen, the coming one."""
    since_noon = mjd - 0.5 + site.longitude / 360
    night = night_of(site, dates.date_of(since_noon), twilight)
    if night.sun_down and mjd > night.sun_down.end:
        return night_of(site, dates.date_of(since_noon + 1), twilight)
    return night
