"""Template offsets: a template that holds the transient's light shifts whole seasons.

The offsets are read from the quiet stretches around the brightest flare. A source that is seldom
quiet has no level to measure from, and is left as it is.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from broker_module.cleaning.nights import MARGINAL_SNR, NIGHT_DAYS, REACH_DAYS, ceiling, is_bright
from broker_module.cleaning.stretches import AFTER, BEFORE, DURING, Flare, cut_stretches
from broker_module.compiled import step
from broker_module.photometry import DETECTION_SNR, FORCED

FAINT = 0.35  # of the peak: the rise is taken to begin at the last night below this
SHORTEST_LEAD_DAYS, LONGEST_LEAD_DAYS = 10.0, 100.0  # quiet nights end one rise time before that
OFFSET_SIGMA = 3.0  # a level must differ this surely from the last to be a new one
NEGATIVE_SIGMA = 4.0  # a night this far below its template's level is wrong

FIRM_NIGHTS = 15  # so many steady nights show a template's level, however far it has moved
SUSTAINED_DATES = 4
FADE_DAYS = 250.0  # a transient rises, and fades, within this long
CALM_MAJORITY = 2  # until it has, so many quiet stretches are needed for each restless one

# Fractions of the flare's height
FADED = 1 / 2
SLIGHT = 1 / 8  # a stretch that varies by less is quiet, even if it drifts
LARGE = 1 / 4  # noise, a change of level or a positive level above this belongs to the source


@step
def may_have_offsets(nights: np.ndarray) -> bool:
    """Limits and positive detections alone cannot show an offset."""
    for night in nights:
        if night.kind == FORCED or night.flux < 0:
            return True
    return False


@step
def remove_offsets(nights: np.ndarray, peak: int, scratch: Any) -> bool:
    """Subtract the offsets and widen the errors to the scatter.

    Returns whether the history is surely one of flares on a quiet source.
    """
    top = nights[peak]
    flare = Flare(_start_of_flare(nights, peak), top.mjd, top.flux, top.band)
    stretches = scratch.stretches[: cut_stretches(nights, flare, scratch)]
    is_sustained = _is_sustained(nights, peak)
    came_and_went = is_sustained and _came_and_went(nights, peak, flare)
    for stretch in stretches:  # the surer the flare, the noisier the rest may be
        if stretch.measured:
            most = LARGE if came_and_went or (is_sustained and stretch.steady) else SLIGHT
            height = _height(flare, stretch)
            stretch.quiet = stretch.scatter < most * height and stretch.level < LARGE * height
    if not _is_mostly_quiet(stretches, flare, came_and_went):
        return False
    first = 0
    for stop in range(1, len(stretches) + 1):
        if stop == len(stretches) or stretches[stop].band != stretches[first].band:
            if _choose_offsets(stretches[first:stop]):
                for stretch in stretches[first:stop]:
                    _subtract(stretch, nights, scratch.places)
            first = stop
    for stretch in stretches:
        if stretch.quiet and is_sustained:
            _forget_lone_detections(nights, scratch.places[stretch.first : stretch.stop])
    return is_sustained


@step
def _start_of_flare(nights: np.ndarray, peak: int) -> float:
    """A date safely before the rise, judged in the peak's band if that was watched before."""
    top, onset, risen = nights[peak], -1, peak
    for i in range(peak - 1, -1, -1):
        is_faint, same_band = ceiling(nights[i]) < FAINT * top.flux, nights[i].band == top.band
        if is_faint and (same_band or onset < 0):
            onset = i
        if is_faint and same_band:
            break
        risen = i if same_band else risen
    if onset < 0:
        return -np.inf
    rise_days = top.mjd - nights[risen].mjd
    return nights[onset].mjd - min(max(rise_days, SHORTEST_LEAD_DAYS), LONGEST_LEAD_DAYS)


@step
def _is_sustained(nights: np.ndarray, peak: int) -> bool:
    """Whether the peak lies in a run of detections, unlike a star's flash or a crest of noise."""
    first = last = peak
    while first > 0 and nights[first - 1].flux > -nights[first - 1].flux_err:
        first -= 1
    while last + 1 < len(nights) and nights[last + 1].flux > -nights[last + 1].flux_err:
        last += 1
    top, n_dates, last_mjd = nights[peak], 0, -np.inf
    for night in nights[first : last + 1]:
        is_high = is_bright(night) and night.flux > SLIGHT * top.flux
        if is_high and night.mjd > last_mjd + NIGHT_DAYS and abs(night.mjd - top.mjd) < REACH_DAYS:
            n_dates, last_mjd = n_dates + 1, night.mjd
    return n_dates >= SUSTAINED_DATES


@step
def _came_and_went(nights: np.ndarray, peak: int, flare: Flare) -> bool:
    """Whether the flare was seen both to rise and to fade, as a transient does."""
    n_faint = 0
    for night in nights[peak:]:
        if night.mjd > flare.peak_mjd + FADE_DAYS or n_faint == 2:
            break
        n_faint += night.band == flare.band and ceiling(night) < FADED * flare.flux
    return n_faint == 2 and flare.peak_mjd - flare.start_mjd < FADE_DAYS


@step(forceinline=True)
def _height(flare: Flare, stretch: Any) -> float:
    return flare.flux - min(stretch.level, 0.0)


@step
def _is_mostly_quiet(stretches: np.ndarray, flare: Flare, came_and_went: bool) -> bool:
    """Whether the quiet stretches outweigh the signs of a variable source."""
    n_calm = n_restless = 0
    band, template, level, base, new_template = -1, 0, 0.0, 0.0, False
    for stretch in stretches:
        if stretch.band != band:
            band, template, level, base = stretch.band, stretch.template, 0.0, 0.0
        changed = _differ(stretch.template, template)
        new_template |= changed
        if not stretch.measured:
            continue
        height, doubt = _height(flare, stretch), OFFSET_SIGMA * stretch.level_err
        base = min(stretch.level, 0.0) if stretch.part == BEFORE else base
        is_tail = base + doubt < stretch.level < base + FADED * (flare.flux - base)
        is_tail = stretch.part == AFTER and (is_tail or -doubt < stretch.level < FADED * height)
        largest_step = LARGE * height + doubt if came_and_went else max(SLIGHT * height, doubt)
        # An active nucleus that moves between seasons also drifts within them.
        is_firm = stretch.steady and stretch.stop - stretch.first >= FIRM_NIGHTS
        is_firm &= stretch.scatter < SLIGHT * height
        if stretch.quiet and (changed or is_firm or abs(stretch.level - level) < largest_step):
            n_calm += 1
        elif not is_tail:
            n_restless += 1
        template, level = stretch.template, min(stretch.level, 0.0) if is_tail else stretch.level
    enough = n_calm >= n_restless * (1 if came_and_went else CALM_MAJORITY)
    return enough and (n_calm > 0 or new_template)


@step(forceinline=True)
def _differ(template: int, other: int) -> bool:
    return template != other and template != 0 and other != 0


@step
def _choose_offsets(stretches: np.ndarray) -> bool:
    """Give each of one band's stretches its offset and excess. Say whether anything is known."""
    # A stretch keeps the offset of the one before, until its level or its template says otherwise.
    offset = excess = base = 0.0
    template, is_known, has_base = stretches[0].template, False, False
    for stretch in stretches:
        if _differ(stretch.template, template):
            offset, is_known = 0.0, True
            has_base &= stretch.part == AFTER
        if stretch.quiet:
            # Light that drifts, or was measured only when it was seen, is the source's own.
            level = stretch.level if stretch.steady and stretch.forced else min(stretch.level, 0.0)
            if abs(level - offset) > OFFSET_SIGMA * stretch.level_err:
                offset = level
            excess, is_known = stretch.excess, True
            has_base |= stretch.part == BEFORE
        base = base if stretch.part == AFTER else offset
        stretch.offset, stretch.excess, template = offset, excess, stretch.template or template

    # After the flare, light above its own offset and above a later level is its tail.
    later, excess, template = max(base, 0.0), 0.0, stretches[-1].template
    for k in range(len(stretches) - 1, -1, -1):
        stretch = stretches[k]
        if _differ(stretch.template, template):
            later, excess = max(base, 0.0), 0.0
        template = stretch.template or template
        if stretch.part == AFTER:
            if stretch.offset > base or not has_base:
                stretch.offset = min(stretch.offset, max(later, base) if has_base else later)
            if stretch.quiet:
                later, excess = stretch.offset, stretch.excess
        elif stretch.part == DURING and not has_base:
            stretch.offset, stretch.excess = later, excess
    return is_known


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
