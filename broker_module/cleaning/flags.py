"""The status, and the flags that follow from the history, before any fit."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from broker_module.cleaning.flat import is_flat
from broker_module.cleaning.nights import (
    COMPANY_DAYS,
    NIGHT_DAYS,
    brightest,
    ceiling,
    in_other_bands,
    is_bright,
)
from broker_module.cleaning.reasons import ULTRAVIOLET
from broker_module.cleaning.scratch import Scratch
from broker_module.cleaning.surroundings import BRIGHT_STAR_MAG
from broker_module.compiled import step
from broker_module.photometry import BANDS, FORCED
from broker_module.schema.record import (
    FEW_DETECTIONS,
    LIKELY_BOGUS,
    MIXED_SIGN,
    MULTIPLE_EPISODES,
    NOT_TRANSIENT,
    OK,
    ONE_BAND,
    PREVIOUSLY_ACTIVE,
    STELLAR,
    TOO_FEW_POINTS,
    FitRecord,
)
from broker_module.schema.surveys import SURVEY_TABLE

FEWEST_DETECTIONS = 3  # for a fit
ENOUGH_DETECTIONS = 7  # as many as the model has parameters
MANY_NIGHTS = 10  # among more positive nights than this, one negative night may be a bad image
TAIL = 0.2  # of the peak: fainter detections after the episode are its tail, and no new activity
FLASH_DAYS = 20.0  # a briefer episode has no tail
DEEP_OFFSET = 0.2  # of the peak: a source that settles this far below zero may be a variable

LONGEST_RISE_DAYS = 270.0  # no transient takes longer to rise
LONGEST_BRIGHT_DAYS = 365.0  # and none stays above HALF of its peak for longer
HALF = 0.5

MISSING = 1 / 3  # a real source has at least this much of a band's flux in one of the next bands

# For each of BANDS, whether its survey has both a bluer band and a redder one.
_HAS_BOTH_SIDES = np.array(
    [0 < k < len(survey.bands) - 1 for survey in SURVEY_TABLE for k in range(len(survey.bands))]
)


class Detections(NamedTuple):
    """The detections of a history, counted in nights unless the name says otherwise."""

    n_positive: int
    n_negative: int
    n_earlier: int  # positive, before the episode
    n_later: int  # positive, after the episode and not its tail
    # Of the episode
    n_exposures: int
    last: int  # the index of its last detection
    peak_flux: float
    several_bands: bool


@step
def judge_history(
    nights: np.ndarray, first: int, stop: int, scratch: Scratch, record: FitRecord
) -> None:
    """Set the status and the history's flags. The episode to fit is `nights[first:stop]`."""
    found = _count_detections(nights, first, stop)
    _flag_history(nights, first, found, record)

    too_few = found.n_exposures < FEWEST_DETECTIONS
    has_stray = found.n_earlier == 1  # which would make a young source look old and flat
    if found.n_negative > found.n_positive:
        record.status = NOT_TRANSIENT
    elif not has_stray and is_flat(nights, scratch):
        record.status = NOT_TRANSIENT
        if record.mag < BRIGHT_STAR_MAG:  # a star that has moved off its place in the template
            record.flags |= STELLAR
    elif too_few or nights[found.last].mjd - nights[first].mjd < NIGHT_DAYS:
        record.status = TOO_FEW_POINTS
    elif record.flags & MULTIPLE_EPISODES and is_flat(nights[first:stop], scratch):
        record.status = NOT_TRANSIENT
    else:
        record.status = OK


@step(forceinline=True)
def _count_detections(nights: np.ndarray, first: int, stop: int) -> Detections:
    n_positive = n_negative = n_earlier = n_later = n_exposures = 0
    last = first
    peak_flux = 0.0
    several_bands = False
    for i, night in enumerate(nights):
        # Years of forced photometry always hold some bad images, which say nothing of the source.
        if night.reason == ULTRAVIOLET or (night.rejected and night.kind == FORCED):
            continue
        n_negative += night.detected & (night.flux < 0)
        if night.detected and night.flux > 0:
            n_positive += 1
            if i < first:
                n_earlier += 1
            elif i >= stop:
                has_tail = nights[last].mjd - nights[first].mjd > FLASH_DAYS
                n_later += night.flux > TAIL * peak_flux or not has_tail
            elif not night.rejected:
                n_exposures += night.count
                last = i
                peak_flux = max(peak_flux, night.flux)
                several_bands |= night.band != nights[first].band
    return Detections(
        n_positive, n_negative, n_earlier, n_later, n_exposures, last, peak_flux, several_bands
    )


@step(forceinline=True)
def _flag_history(nights: np.ndarray, first: int, found: Detections, record: FitRecord) -> None:
    n_excused = 1 if found.n_positive > MANY_NIGHTS else 0
    if found.n_positive > 0 and found.n_negative > n_excused:
        record.flags |= MIXED_SIGN
    n_outside = found.n_earlier + found.n_later
    if n_outside >= 1:
        record.flags |= MULTIPLE_EPISODES
    if n_outside >= 2:
        record.flags |= PREVIOUSLY_ACTIVE
    if found.n_exposures < ENOUGH_DETECTIONS:
        record.flags |= FEW_DETECTIONS
    if first < 0:
        return

    episode = nights[first : found.last + 1]
    never_off = np.isnan(record.last_limit_mjd)
    is_deep = nights[first].offset < -DEEP_OFFSET * found.peak_flux
    if is_deep and never_off and episode[brightest(episode)].mjd < episode[0].mjd + COMPANY_DAYS:
        record.flags |= MIXED_SIGN
    if _is_too_slow(episode, never_off):
        record.flags |= PREVIOUSLY_ACTIVE
    if not found.several_bands:
        record.flags |= ONE_BAND
        if _is_missing_either_side(episode):
            record.flags |= LIKELY_BOGUS


@step
def _is_too_slow(episode: np.ndarray, never_off: bool) -> bool:
    """Whether the episode rises or fades too slowly for a transient, as an active nucleus does."""
    if episode[-1].mjd - episode[0].mjd < LONGEST_RISE_DAYS:
        return False
    top = episode[brightest(episode)]
    n_early = n_late = 0
    for night in episode:
        if is_bright(night):
            n_early += night.mjd < top.mjd - LONGEST_RISE_DAYS
            is_late = night.mjd > episode[0].mjd + LONGEST_BRIGHT_DAYS
            n_late += is_late and night.flux > HALF * top.flux
    return n_early >= 2 or (never_off and n_late >= 2)


@step
def _is_missing_either_side(episode: np.ndarray) -> bool:
    """Whether the next bluer and redder bands both lack the source, as for a flawed template."""
    if len(episode) == 0 or episode[0].band >= len(BANDS) or not _HAS_BOTH_SIDES[episode[0].band]:
        return False
    n_bluer = n_redder = 0
    for i, night in enumerate(episode):
        side = np.int64(night.band) - episode[0].band
        if abs(side) == 1 and night.kind == FORCED:
            is_missing = ceiling(night) < MISSING * in_other_bands(episode, i, COMPANY_DAYS)
            n_bluer += is_missing and side < 0
            n_redder += is_missing and side > 0
    return n_bluer > 0 and n_redder > 0
