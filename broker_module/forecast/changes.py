"""Features that compare one night with another: all that a young or a fast source has to show."""

from __future__ import annotations

import numpy as np

from broker_module.cleaning.nights import NIGHT_DAYS, ceiling, floor, is_bright
from broker_module.compiled import step
from broker_module.forecast.quantities import Quantities
from broker_module.photometry import FLUX_PER_MAG

OPENING_NIGHTS = 12  # from the first detection on, each band counting as one
NEIGHBOURS = 6  # how many places away another night of the band, or band of the night, is sought
LEAST_COLOR_GAP = 0.1  # between two bands that are to give a colour


@step
def describe_changes(
    nights: np.ndarray, first: int, last: int, colors: np.ndarray, out: Quantities
) -> None:
    """`first` and `last` are the places of the first and the last detection."""
    _latest_step(nights, first, last, colors, out)
    _sharpest_changes(nights, first, out)
    for k in range(2):
        measured, bound = _color_of_night(nights, last if k else first, colors)
        out.has_night_color[k] = np.isfinite(measured)
        out.night_color[k] = measured
        out.night_color_bound[k] = bound


@step(forceinline=True)
def _latest_step(
    nights: np.ndarray, first: int, last: int, colors: np.ndarray, out: Quantities
) -> None:
    """Changes within one band, which no guess at the colour can spoil."""
    opening = nights[first]
    latest = nights[last]
    out.last_color = colors[latest.band]
    out.has_step = out.step = out.step_days = out.step_error = out.own_limit = 0.0
    out.own_limit_lag = 60.0
    for i in range(last - 1, first - 1, -1):
        night = nights[i]
        if night.band == latest.band and is_bright(night):
            out.has_step = 1.0
            out.step = np.log(latest.flux / night.flux) / FLUX_PER_MAG
            out.step_days = latest.mjd - night.mjd
            error = np.hypot(latest.flux_err / latest.flux, night.flux_err / night.flux)
            out.step_error = error / FLUX_PER_MAG
            break
    for i in range(first - 1, -1, -1):
        night = nights[i]
        if night.band == opening.band and not night.rejected:
            out.own_limit = np.log(opening.flux / ceiling(night))
            out.own_limit_lag = opening.mjd - night.mjd
            break


@step(forceinline=True)
def _sharpest_changes(nights: np.ndarray, first: int, out: Quantities) -> None:
    """From one night of a band to its next, the quickest changes that the errors leave certain."""
    out.sure_rise = out.sure_fade = out.sure_vanishing = out.sharpest_drop = 0.0
    for i in range(first, min(first + OPENING_NIGHTS, len(nights))):
        night = nights[i]
        for j in range(i - 1, max(i - 1 - NEIGHBOURS, -1), -1):
            before = nights[j]
            if before.band != night.band or before.rejected or night.rejected:
                continue
            days = max(night.mjd - before.mjd, NIGHT_DAYS)
            if is_bright(night) and floor(night) > ceiling(before):
                out.sure_rise = max(out.sure_rise, np.log(floor(night) / ceiling(before)) / days)
            if is_bright(before) and floor(before) > ceiling(night):
                pace = np.log(floor(before) / ceiling(night)) / days
                out.sure_fade = max(out.sure_fade, pace * is_bright(night))
                out.sure_vanishing = max(out.sure_vanishing, pace * (not is_bright(night)))
            if is_bright(before) and is_bright(night):
                sigmas = (before.flux - night.flux) / np.hypot(before.flux_err, night.flux_err)
                out.sharpest_drop = max(out.sharpest_drop, sigmas / days)
            break


@step
def _color_of_night(nights: np.ndarray, place: int, colors: np.ndarray) -> tuple[float, float]:
    """How much brighter a detection's night is redward: as measured, and as a limit demands.

    Either is NaN if no other band of that night tells.
    """
    own = nights[place]
    measured = bound = np.nan
    widest = LEAST_COLOR_GAP
    for i in range(max(place - NEIGHBOURS, 0), min(place + NEIGHBOURS + 1, len(nights))):
        other = nights[i]
        gap = colors[other.band] - colors[own.band]
        if other.rejected or abs(other.mjd - own.mjd) > NIGHT_DAYS or abs(gap) < LEAST_COLOR_GAP:
            continue
        if is_bright(other) and abs(gap) >= widest:
            widest = abs(gap)
            measured = np.log(other.flux / own.flux) / gap
        elif not is_bright(other) and ceiling(other) < own.flux:
            bound = np.log(ceiling(other) / own.flux) / gap
    return measured, bound
