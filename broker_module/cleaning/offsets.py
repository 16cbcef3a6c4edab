"""Template offsets: a template that holds the transient's light shifts whole seasons.

The offsets are read from the quiet stretches around the brightest episode. A source that is seldom
quiet has no level to measure from, and is left as it is.
"""

from __future__ import annotations

import numpy as np

from broker_module.cleaning.brightest_episode import (
    SLIGHT,
    Episode,
    confirmed_peak,
    episode_at,
)
from broker_module.cleaning.nights import MARGINAL_SNR, is_bright, neighbour
from broker_module.cleaning.scratch import Scratch
from broker_module.cleaning.stretches import AFTER, BEFORE, DURING, Stretch, cut_stretches
from broker_module.compiled import step
from broker_module.photometry import DETECTION_SNR, FORCED

OFFSET_SIGMA = 3.0  # a level must differ this surely from the last to be a new one
LARGE = 1 / 4  # of the episode's height: a larger scatter, level or step is the source's own
FIRM_NIGHTS = 15  # this many steady nights show a template's level, however far it has moved
JOIN_DAYS = 7.0  # nights this close are compared across a change of template
FASTEST_FADE_DAYS = 15.0  # a drop there with a shorter e-folding time is an offset


@step
def remove_offsets(nights: np.ndarray, scratch: Scratch) -> None:
    """Subtract the offsets, and widen the errors to the scatter."""
    peak = confirmed_peak(nights, scratch) if _may_have_offsets(nights) else -1
    if peak < 0:
        return
    episode = episode_at(nights, peak)
    n_stretches = cut_stretches(nights, episode, scratch)
    stretches = scratch.stretches[:n_stretches]
    if not _mark_quiet(stretches, episode):
        return
    first = 0
    for stop in range(1, len(stretches) + 1):
        if stop == len(stretches) or stretches[stop].opens_series:
            series = stretches[first:stop]
            first = stop
            if not _choose_offsets(series):
                if not series[0].new_template:
                    continue
                _bridge_templates(series, nights, scratch.places[series[0].first])
            for stretch in series:
                _subtract(stretch, nights, scratch.places)
    for stretch in stretches:
        if stretch.quiet and episode.is_sustained:
            _forget_lone_detections(nights, scratch.places[stretch.first : stretch.stop])


@step
def _may_have_offsets(nights: np.ndarray) -> bool:
    """Limits and positive detections alone cannot show an offset."""
    for night in nights:
        if night.kind == FORCED or night.flux < 0:
            return True
    return False


@step
def _mark_quiet(stretches: np.ndarray, episode: Episode) -> bool:
    """Mark the quiet stretches, and say whether the source is calm enough to have offsets removed.

    A stretch is calm if it is quiet and near the level of the one before. Any other is restless, a
    sign of a variable source.
    """
    n_calm = n_restless = 0
    previous = 0.0  # the series' last level
    may_jump = any_new_template = False
    for stretch in stretches:
        if stretch.opens_series:
            previous = 0.0
            may_jump = stretch.new_template
            any_new_template |= may_jump
        if not stretch.measured:
            continue
        height = episode.flux - min(stretch.level, 0.0)
        # An episode that has faded is surely a transient, so the nights around it may be noisier.
        stretch.quiet = stretch.scatter < (LARGE if episode.has_faded else SLIGHT) * height
        stretch.quiet &= stretch.level < LARGE * height
        # An active nucleus drifts within a season too, so a jump to a steady level is an offset.
        is_firm = stretch.steady and stretch.stop - stretch.first >= FIRM_NIGHTS
        may_jump |= is_firm and stretch.scatter < SLIGHT * height
        is_near = abs(stretch.level - previous) < LARGE * height + OFFSET_SIGMA * stretch.level_err
        if stretch.quiet and (may_jump or is_near):
            n_calm += 1
        else:
            n_restless += 1
        previous = stretch.level
        may_jump = False
    return n_calm >= n_restless and (n_calm > 0 or any_new_template)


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
            excess = stretch.excess
            any_quiet = True
            if stretch.part == BEFORE:
                base = offset
                has_base = True
        stretch.offset = offset
        stretch.excess = excess

    # The base is the offset before the episode. After the episode, light above both the base and a
    # later level is its tail, and stays. With no base, the episode takes the lowest later level.
    lowest = max(base, 0.0)
    excess = 0.0
    for k in range(len(series) - 1, -1, -1):
        stretch = series[k]
        if stretch.part == AFTER:
            stretch.offset = min(stretch.offset, max(lowest, base) if has_base else lowest)
            if stretch.quiet:
                lowest = stretch.offset
                excess = stretch.excess
        elif stretch.part == DURING and not has_base:
            stretch.offset = lowest
            stretch.excess = excess
    return any_quiet


@step
def _bridge_templates(series: np.ndarray, nights: np.ndarray, first: int) -> None:
    """Take a drop at a change of template for the offset, if no transient fades so fast."""
    before = neighbour(nights, first, -1)
    if before < 0:
        return
    old = nights[before]
    new = nights[first]
    days = new.mjd - old.mjd
    variance = old.flux_err**2 + new.flux_err**2
    least = old.flux * np.exp(-days / FASTEST_FADE_DAYS) - OFFSET_SIGMA * np.sqrt(variance)
    if is_bright(old) and days < JOIN_DAYS and new.flux < least - SLIGHT * old.flux:
        for stretch in series:
            stretch.offset = new.flux - old.flux
            stretch.excess = variance


@step
def _subtract(stretch: Stretch, nights: np.ndarray, places: np.ndarray) -> None:
    """Repair a stretch's nights, and judge anew which of them are detections."""
    may_be_hidden = stretch.part == DURING and stretch.offset < 0
    for place in places[stretch.first : stretch.stop]:
        night = nights[place]
        night.offset = stretch.offset
        night.flux -= stretch.offset
        if stretch.excess:
            night.flux_err = np.sqrt(night.flux_err**2 + stretch.excess)
        if night.detected and night.offset <= 0 < night.flux + night.offset:
            night.detected = night.flux > MARGINAL_SNR * night.flux_err
        elif night.detected or may_be_hidden:  # the offset made a detection, or hid one
            night.detected = night.flux > DETECTION_SNR * night.flux_err


@step
def _forget_lone_detections(nights: np.ndarray, places: np.ndarray) -> None:
    """Take a quiet stretch's lone detections for bad images.

    The history's last night is spared, since it may begin a new episode.
    """
    for i in places:
        if nights[i].detected and i + 1 < len(nights):
            nights[i].detected = is_bright(nights[i + 1]) or (i > 0 and is_bright(nights[i - 1]))
