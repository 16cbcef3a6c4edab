"""Template offsets: a template that holds the transient's light shifts whole seasons.

The offsets are read from the quiet stretches around the brightest flare. A source that is seldom
quiet has no level to measure from, and is left as it is.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from broker_module.cleaning.flare import FADED, SLIGHT, Flare, confirmed_peak, flare_at
from broker_module.cleaning.nights import MARGINAL_SNR, is_bright, neighbour
from broker_module.cleaning.stretches import AFTER, BEFORE, DURING, cut_stretches
from broker_module.compiled import step
from broker_module.photometry import DETECTION_SNR, FORCED

OFFSET_SIGMA = 3.0  # a level must differ this surely from the last to be a new one
NEGATIVE_SIGMA = 4.0  # a night this far below its template's level is wrong
LARGE = 1 / 4  # of the flare's height: more noise, or a larger level or step, is the source's own
FIRM_NIGHTS = 15  # so many steady nights show a template's level, however far it has moved
CALM_MAJORITY = 2  # quiet stretches for each restless one, unless the flare came and went
JOIN_DAYS, FASTEST_FADE_DAYS = 7.0, 15.0  # how far, and at what e-folding time, a flare is carried


@step
def remove_offsets(nights: np.ndarray, scratch: Any) -> bool:
    """Subtract the offsets and widen the errors to the scatter.

    Returns whether the history is surely one of flares on a quiet source.
    """
    peak = confirmed_peak(nights, scratch) if _may_have_offsets(nights) else -1
    if peak < 0:
        return False
    flare = flare_at(nights, peak)
    stretches = scratch.stretches[: cut_stretches(nights, flare, scratch)]
    if not _mark_quiet(stretches, flare):
        return False
    first = 0
    for stop in range(1, len(stretches) + 1):
        if stop == len(stretches) or stretches[stop].opens_series:
            series, first = stretches[first:stop], stop
            if not _choose_offsets(series):
                if not series[0].new_template:
                    continue
                _join_flare(series, nights, scratch.places[series[0].first])
            for stretch in series:
                _subtract(stretch, nights, scratch.places)
    for stretch in stretches:
        if stretch.quiet and flare.is_sustained:
            _forget_lone_detections(nights, scratch.places[stretch.first : stretch.stop])
    return flare.is_sustained


@step
def _may_have_offsets(nights: np.ndarray) -> bool:
    """Limits and positive detections alone cannot show an offset."""
    for night in nights:
        if night.kind == FORCED or night.flux < 0:
            return True
    return False


@step
def _mark_quiet(stretches: np.ndarray, flare: Flare) -> bool:
    """Mark the quiet stretches, and say whether they outweigh the signs of a variable source."""
    n_calm = n_restless = 0
    previous = base = 0.0  # the series' last level, and its last before the flare
    may_jump = any_new_template = False
    for stretch in stretches:
        if stretch.opens_series:
            previous, base, may_jump = 0.0, 0.0, stretch.new_template
            any_new_template |= may_jump
        if not stretch.measured:
            continue
        level, doubt = stretch.level, OFFSET_SIGMA * stretch.level_err
        height = flare.flux - min(level, 0.0)
        # The surer the flare, the noisier the rest may be, and the more its level may move.
        is_sure = flare.came_and_went or (flare.is_sustained and stretch.steady)
        stretch.quiet = stretch.scatter < (LARGE if is_sure else SLIGHT) * height
        stretch.quiet &= level < LARGE * height
        most = LARGE * height + doubt if flare.came_and_went else max(SLIGHT * height, doubt)
        # An active nucleus that moves between seasons also drifts within them.
        is_firm = stretch.steady and stretch.stop - stretch.first >= FIRM_NIGHTS
        may_jump |= is_firm and stretch.scatter < SLIGHT * height

        base = min(level, 0.0) if stretch.part == BEFORE else base
        above_base = base + doubt < level < base + FADED * (flare.flux - base)
        is_tail = stretch.part == AFTER and (above_base or -doubt < level < FADED * height)
        if stretch.quiet and (may_jump or abs(level - previous) < most):
            n_calm += 1
        elif not is_tail:
            n_restless += 1
        previous, may_jump = min(level, 0.0) if is_tail else level, False
    enough = n_calm >= n_restless * (1 if flare.came_and_went else CALM_MAJORITY)
    return enough and (n_calm > 0 or any_new_template)


@step
def _choose_offsets(series: np.ndarray) -> bool:
    """Give each stretch of a series its offset and excess. Say whether any was quiet."""
    # A stretch keeps the offset of the one before, until its own level says otherwise.
    offset = excess = base = 0.0
    any_quiet = has_base = False
    for stretch in series:
        if stretch.quiet:
            # Light that drifts, or was measured only when it was seen, is the source's own.
            level = stretch.level if stretch.steady and stretch.forced else min(stretch.level, 0.0)
            if abs(level - offset) > OFFSET_SIGMA * stretch.level_err:
                offset = level
            excess, any_quiet = stretch.excess, True
            if stretch.part == BEFORE:
                base, has_base = offset, True
        stretch.offset, stretch.excess = offset, excess

    # After the flare, light above both the base and a later level is its tail, and stays. With no
    # base, the flare takes the lowest later level.
    lowest, excess = max(base, 0.0), 0.0
    for k in range(len(series) - 1, -1, -1):
        stretch = series[k]
        if stretch.part == AFTER:
            stretch.offset = min(stretch.offset, max(lowest, base) if has_base else lowest)
            if stretch.quiet:
                lowest, excess = stretch.offset, stretch.excess
        elif stretch.part == DURING and not has_base:
            stretch.offset, stretch.excess = lowest, excess
    return any_quiet


@step
def _join_flare(series: np.ndarray, nights: np.ndarray, first: int) -> None:
    """If a flare drops at a change of template, faster than it can fade, the drop is the offset."""
    before = neighbour(nights, first, -1)
    if before < 0:
        return
    old, new = nights[before], nights[first]
    days, variance = new.mjd - old.mjd, old.flux_err**2 + new.flux_err**2
    least = old.flux * np.exp(-days / FASTEST_FADE_DAYS) - OFFSET_SIGMA * np.sqrt(variance)
    if is_bright(old) and days < JOIN_DAYS and new.flux < least - SLIGHT * old.flux:
        for stretch in series:
            stretch.offset, stretch.excess = new.flux - old.flux, variance


@step
def _subtract(stretch: Any, nights: np.ndarray, places: np.ndarray) -> None:
    """Repair a stretch's nights, and judge anew which of them are detections."""
    hidden_flare = stretch.part == DURING and stretch.offset < 0
    for place in places[stretch.first : stretch.stop]:
        night = nights[place]
        night.offset, night.flux = stretch.offset, night.flux - stretch.offset
        if stretch.excess:
            night.flux_err = np.sqrt(night.flux_err**2 + stretch.excess)
        if night.detected and night.offset <= 0 < night.flux + night.offset:
            night.detected = night.flux > MARGINAL_SNR * night.flux_err
        elif night.detected or hidden_flare:  # the survey saw the offset, or nothing because of it
            night.detected = night.flux > DETECTION_SNR * night.flux_err
        night.rejected = night.flux < -NEGATIVE_SIGMA * night.flux_err


@step
def _forget_lone_detections(nights: np.ndarray, places: np.ndarray) -> None:
    """Hundreds of quiet nights hold some bad images. Only the last night may begin an outburst."""
    for i in places:
        if nights[i].detected and i + 1 < len(nights):
            nights[i].detected = is_bright(nights[i + 1]) or (i > 0 and is_bright(nights[i - 1]))
