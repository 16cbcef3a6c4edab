"""A history cut into series, each of one band and template, and those into stretches of time."""

from __future__ import annotations

from typing import Any

import numpy as np

from broker_module.cleaning.flare import Flare
from broker_module.cleaning.medians import centre_and_scatter
from broker_module.compiled import step
from broker_module.photometry import FORCED, LIMIT

FEWEST_NIGHTS = 4  # fewer give no level
SHORTEST_DAYS = 25.0  # after the flare, a shorter stretch may be a new outburst and nothing else
GAP_DAYS = 45.0  # a longer gap ends a season
LONGEST_DAYS = 200.0  # a field that never sets is cut this often
FLARE_DAYS = 100.0  # a stretch that begins this soon after the peak belongs to the flare
MEDIAN_ERROR = 1.25  # the error of a median, against that of a mean
OUTLIER_SIGMA = 3.0
WIDER, WIDER_SIGMA = 1.2, 2.5  # errors are widened if the noise is surely this many times larger
SMOOTH = 2.0  # noise has the same variance over a season as from night to night; this much is more

STRETCH = np.dtype(
    [
        ("first", "i8"),  # its nights are those at `places[first:stop]`
        ("stop", "i8"),
        ("level", "f8"),  # the median flux
        ("level_err", "f8"),
        ("scatter", "f8"),  # the robust standard deviation
        ("excess", "f8"),  # the variance that the stated errors do not explain
        ("offset", "f8"),  # what is to be subtracted
        ("part", "i1"),  # BEFORE, DURING or AFTER the flare
        ("opens_series", "?"),
        ("new_template", "?"),  # its band had another template first
        ("measured", "?"),  # it is outside the flare, and has enough nights for a level
        ("steady", "?"),  # it shows noise, and no rise or fall
        ("forced", "?"),  # most nights were measured whether or not anything was seen
        ("quiet", "?"),  # its level is taken for the template's
    ],
    align=True,
)
BEFORE, DURING, AFTER = range(3)


@step
def cut_stretches(nights: np.ndarray, flare: Flare, scratch: Any) -> int:
    """Fill `scratch.stretches`, series by series and in order of time, and return their number."""
    places, stretches, openers = scratch.places, scratch.stretches, scratch.band_places
    n = n_places = 0
    for series in range(_find_series(nights, scratch)):
        opener, first, opening = nights[openers[series]], n_places, n
        for i in range(openers[series], len(nights)):  # bands alternate at random: do not branch
            places[n_places], night = i, nights[i]
            is_own = (night.band == opener.band) & (night.template == opener.template)
            n_places += is_own & (night.kind != LIMIT)
        new_template = False
        for earlier in openers[:series]:
            new_template |= nights[earlier].band == opener.band
        while first < n_places:
            stretch = stretches[n]
            stop = first + _open(nights, places[first:n_places], flare, stretch)
            stretch.first, stretch.stop, stretch.quiet = first, stop, False
            stretch.opens_series, stretch.new_template = n == opening, new_template
            days = nights[places[stop - 1]].mjd - nights[places[first]].mjd
            long_enough = stretch.part == BEFORE or (stretch.part == AFTER and days > SHORTEST_DAYS)
            stretch.measured = long_enough and stop - first >= FEWEST_NIGHTS
            if stretch.measured:
                _measure(nights, places[first:stop], scratch.values, stretch)
            first, n = stop, n + 1
    return n


@step
def _find_series(nights: np.ndarray, scratch: Any) -> int:
    """List the first night of each series in `scratch.band_places`, as far as there is room.

    A night whose template is unknown gets its band's last known one, or else its first.
    """
    openers, template, listed = scratch.band_places, scratch.band_levels, scratch.other_band_levels
    for night in nights:
        template[night.band], listed[night.band] = 0, np.nan
    for night in nights:
        if night.template and not template[night.band]:
            template[night.band] = night.template
    n = 0
    for i, night in enumerate(nights):
        night.template = template[night.band] = night.template or int(template[night.band])
        if night.kind == LIMIT or night.template == listed[night.band]:
            continue
        listed[night.band], is_new = night.template, n < len(openers)
        for opener in openers[:n]:
            is_new &= nights[opener].band != night.band or nights[opener].template != night.template
        if is_new:
            openers[n], n = i, n + 1
    return n


@step
def _open(nights: np.ndarray, places: np.ndarray, flare: Flare, stretch: Any) -> int:
    """Begin a stretch at the first of `places`, and return how many of them it holds."""
    start = previous = nights[places[0]].mjd
    is_before, is_after = start < flare.start_mjd, start > flare.peak_mjd + FLARE_DAYS
    stretch.part = BEFORE if is_before else AFTER if is_after else DURING
    for count in range(len(places)):
        mjd = nights[places[count]].mjd
        season_ends = mjd - previous > GAP_DAYS or mjd - start > LONGEST_DAYS
        if season_ends and (count >= FEWEST_NIGHTS or stretch.part == DURING):
            return count
        if is_before and mjd >= flare.start_mjd:
            return count
        previous = mjd
    return len(places)


@step
def _measure(nights: np.ndarray, places: np.ndarray, values: np.ndarray, stretch: Any) -> None:
    n, n_forced, precision = len(places), 0, 0.0
    for k in range(n):
        night = nights[places[k]]
        values[k] = night.flux
        n_forced, precision = n_forced + (night.kind == FORCED), precision + 1 / night.flux_err
    level, scatter = centre_and_scatter(values, n)
    error = n / precision
    noise = max(scatter, error)

    squares = steps = previous = 0.0
    for k in range(n):
        excess = nights[places[k]].flux - level
        excess = min(max(excess, -OUTLIER_SIGMA * noise), OUTLIER_SIGMA * noise)
        squares, steps = squares + excess**2, steps + (k > 0) * (excess - previous) ** 2
        previous = excess
    stretch.steady = squares < SMOOTH * max(steps / 2, n * error**2)
    stretch.forced = 2 * n_forced > n
    stretch.level, stretch.level_err = level, MEDIAN_ERROR * noise / np.sqrt(n)
    # The robust scatter of a few nights is itself uncertain, by about 1 / sqrt(n).
    noise = scatter if stretch.steady else min(scatter, np.sqrt(steps / (2 * n - 2)))
    is_wider = noise > error * (WIDER + WIDER_SIGMA / np.sqrt(n))
    stretch.scatter, stretch.excess = scatter, noise**2 - error**2 if is_wider else 0.0
