"""A history cut into stretches, each of which may have an offset of its own.

A series is the measurements of one band against one template. A stretch is a part of a series,
usually one observing season, that lies before, during or after the brightest episode.
"""

from __future__ import annotations

import numpy as np

from broker_module.cleaning.brightest_episode import Episode
from broker_module.cleaning.medians import centre_and_scatter
from broker_module.cleaning.scratch import Scratch
from broker_module.compiled import step
from broker_module.photometry import FORCED, LIMIT
from broker_module.schema.dtypes import Int8, dtype_of

FEWEST_NIGHTS = 4  # fewer give no level
GAP_DAYS = 45.0  # a longer gap ends a season
LONGEST_DAYS = 200.0  # a field that never sets is cut this often
EPISODE_DAYS = 100.0  # a stretch that begins this soon after the peak belongs to the episode
MEDIAN_ERROR = 1.25  # the error of a median, over that of a mean
OUTLIER_SIGMA = 3.0  # the test of steadiness clips a night at this distance from the level
# Errors are widened if the noise of n nights exceeds them by WIDER + WIDER_SIGMA / sqrt(n) times.
WIDER = 1.2
WIDER_SIGMA = 2.5
SMOOTH = 2.0  # a steady stretch's variance is under this many times that from night to night

BEFORE, DURING, AFTER = range(3)


class Stretch:
    """The nights at `scratch.places[first:stop]`, and what is known of their level."""

    first: int
    stop: int
    level: float  # the median flux
    level_err: float
    scatter: float  # the robust standard deviation
    excess: float  # the variance that the stated errors do not explain
    offset: float  # what is to be subtracted
    part: Int8  # BEFORE, DURING or AFTER the episode
    opens_series: bool
    new_template: bool  # its band had another template first
    measured: bool  # it is outside the episode, and has enough nights for a level
    steady: bool  # it shows noise, and no rise or fall
    forced: bool  # most nights were measured whether or not anything was seen
    quiet: bool  # its level is taken for the template's


STRETCH = dtype_of(Stretch)


@step
def cut_stretches(nights: np.ndarray, episode: Episode, scratch: Scratch) -> int:
    """Fill `scratch.stretches`, series by series and in order of time, and return their number."""
    places = scratch.places
    stretches = scratch.stretches
    openers = scratch.band_places
    n = n_places = 0
    for series in range(_find_series(nights, scratch)):
        opener = nights[openers[series]]
        first = n_places
        opening = n
        for i in range(openers[series], len(nights)):  # bands alternate at random: do not branch
            night = nights[i]
            places[n_places] = i
            is_own = (night.band == opener.band) & (night.template == opener.template)
            n_places += is_own & (night.kind != LIMIT)
        new_template = False
        for earlier in openers[:series]:
            new_template |= nights[earlier].band == opener.band
        while first < n_places:
            stretch = stretches[n]
            stop = first + _open(nights, places[first:n_places], episode, stretch)
            stretch.first = first
            stretch.stop = stop
            stretch.quiet = False
            stretch.opens_series = n == opening
            stretch.new_template = new_template
            stretch.measured = stretch.part != DURING and stop - first >= FEWEST_NIGHTS
            if stretch.measured:
                _measure(nights, places[first:stop], scratch.values, stretch)
            first = stop
            n += 1
    return n


@step
def _find_series(nights: np.ndarray, scratch: Scratch) -> int:
    """List the first night of each series in `scratch.band_places`, as far as there is room.

    A night whose template is unknown gets its band's last known one, or else its first.
    """
    openers = scratch.band_places
    template = scratch.band_levels  # each band's last known template
    listed = scratch.other_band_levels  # each band's template when `openers` was last searched
    for night in nights:
        template[night.band] = 0
        listed[night.band] = np.nan
    for night in nights:
        if night.template and not template[night.band]:
            template[night.band] = night.template
    n = 0
    for i, night in enumerate(nights):
        night.template = template[night.band] = night.template or int(template[night.band])
        if night.kind == LIMIT or night.template == listed[night.band]:
            continue
        listed[night.band] = night.template
        is_new = n < len(openers)
        for opener in openers[:n]:
            is_new &= nights[opener].band != night.band or nights[opener].template != night.template
        if is_new:
            openers[n] = i
            n += 1
    return n


@step
def _open(nights: np.ndarray, places: np.ndarray, episode: Episode, stretch: Stretch) -> int:
    """Begin a stretch at the first of `places`, and return how many of them it holds."""
    start = previous = nights[places[0]].mjd
    is_before = start < episode.start_mjd
    is_after = start > episode.peak_mjd + EPISODE_DAYS
    stretch.part = BEFORE if is_before else AFTER if is_after else DURING
    for count in range(len(places)):
        mjd = nights[places[count]].mjd
        season_ends = mjd - previous > GAP_DAYS or mjd - start > LONGEST_DAYS
        if season_ends and (count >= FEWEST_NIGHTS or stretch.part == DURING):
            return count
        if is_before and mjd >= episode.start_mjd:
            return count
        previous = mjd
    return len(places)


@step
def _measure(nights: np.ndarray, places: np.ndarray, values: np.ndarray, stretch: Stretch) -> None:
    """Fill in the level and the noise of the stretch whose nights are at `places`."""
    n = len(places)
    n_forced = 0
    precision = 0.0
    for k in range(n):
        night = nights[places[k]]
        values[k] = night.flux
        n_forced += night.kind == FORCED
        precision += 1 / night.flux_err
    level, scatter = centre_and_scatter(values, n)
    error = n / precision
    noise = max(scatter, error)

    squares = steps = previous = 0.0
    for k in range(n):
        excess = nights[places[k]].flux - level
        excess = min(max(excess, -OUTLIER_SIGMA * noise), OUTLIER_SIGMA * noise)
        squares += excess**2
        if k > 0:
            steps += (excess - previous) ** 2
        previous = excess
    stretch.steady = squares < SMOOTH * max(steps / 2, n * error**2)
    stretch.forced = 2 * n_forced > n
    stretch.level = level
    stretch.level_err = MEDIAN_ERROR * noise / np.sqrt(n)
    stretch.scatter = scatter
    # The scatter of a stretch that drifts overstates its noise, but its nightly steps do not.
    noise = scatter if stretch.steady else min(scatter, np.sqrt(steps / (2 * n - 2)))
    is_wider = noise > error * (WIDER + WIDER_SIGMA / np.sqrt(n))
    stretch.excess = noise**2 - error**2 if is_wider else 0.0
