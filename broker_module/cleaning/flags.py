"""Statuses and flags that follow from the history and the surroundings, before any fit."""

from __future__ import annotations

from typing import Any

import numpy as np

from broker_module.cleaning.episodes import PRELUDE
from broker_module.cleaning.nights import NIGHT_DAYS, brightest, ceiling, in_other_bands, is_bright
from broker_module.cleaning.observed import magnitude
from broker_module.cleaning.steady import is_flat
from broker_module.compiled import step
from broker_module.photometry import BANDS, FORCED
from broker_module.record import (
    FEW_DETECTIONS,
    LIKELY_BOGUS,
    MIXED_SIGN,
    MULTIPLE_EPISODES,
    NOT_TRANSIENT,
    NUCLEAR,
    OK,
    ONE_BAND,
    PREVIOUSLY_ACTIVE,
    STELLAR,
    TOO_FEW_POINTS,
)

FEWEST_DETECTIONS = 3  # for a fit
ENOUGH_DETECTIONS = 7  # as many as the model has parameters
MANY_NIGHTS = 10  # among more positive nights than this, one negative may be a bad image

# No flare takes longer to rise, nor, if it was never seen off, stays above half its peak.
LONGEST_RISE_DAYS, LONGEST_FLARE_DAYS, HALF = 270.0, 365.0, 0.5

ON_SOURCE_ARCSEC, ON_NUCLEUS_ARCSEC = 1.5, 0.6
STAR_SCORE, UNKNOWN_STAR_SCORE = 0.75, 0.5  # Pan-STARRS scores the brightest stars "unknown"
BRIGHT_STAR_MAG = 16.0
TEMPLATE_STAR_MAG = 17.5  # no galaxy's nucleus is brighter than this in Rubin's templates
NUCLEUS_CONTRAST_MAG = 0.5  # by this much a nucleus outshines the transient
BOGUS_SCORE = 0.5
MISSING = 1 / 3  # no continuum is fainter than this in the bands on both sides of one
_SYSTEMS = ["", *(name.split("_")[0] for name in BANDS), ""]  # BANDS lists each from blue to red
_HAS_BOTH_SIDES = np.array([bluer == redder for bluer, redder in zip(_SYSTEMS, _SYSTEMS[2:])])

# The survey's count of detections includes 3-sigma noise, so it must far exceed ours.
OLD_DAYS, COUNT_FACTOR, COUNT_MARGIN = 100.0, 1.5, 15

# A source lingers if, for this long, this share of its nights is within this ln(flux) of its mean.
LINGER_DAYS, LINGER_NIGHTS, LINGER_SHARE, LINGER_RANGE = 45.0, 8, 0.75, 0.45


@step
def judge_history(nights: np.ndarray, first: int, stop: int, scratch: Any, record: Any) -> None:
    """Set the status and the history's flags. The episode to fit is `nights[first:stop]`."""
    n_negative = n_positive = n_earlier = n_later = n_exposures = 0
    last, peak, several_bands = first, 0.0, False
    for i in range(len(nights)):
        night = nights[i]
        n_negative += night.detected & (night.flux < 0)
        if night.detected and night.flux > 0:
            n_positive, n_earlier = n_positive + 1, n_earlier + (i < first)
            if first <= i < stop and not night.rejected:
                last, n_exposures = i, n_exposures + night.count
                several_bands |= night.band != nights[first].band
                peak = max(peak, night.flux)
            n_later += i >= stop and night.flux > PRELUDE * peak  # else it is the tail

    if n_positive > 0 and n_negative >= (2 if n_positive > MANY_NIGHTS else 1):
        record.flags |= MIXED_SIGN
    # Unless it was seen to rise, a source that fades far below zero may as well be a variable.
    never_off = np.isnan(record.last_limit_mjd)
    if never_off and first >= 0 and nights[first].offset < -PRELUDE * peak:
        record.flags |= MIXED_SIGN
    record.flags |= MULTIPLE_EPISODES * (n_earlier + n_later > 0)
    record.flags |= PREVIOUSLY_ACTIVE * (n_earlier + n_later >= 2)
    if first >= 0 and _is_too_slow(nights[first : last + 1], never_off):
        record.flags |= PREVIOUSLY_ACTIVE
    record.flags |= FEW_DETECTIONS * (n_exposures < ENOUGH_DETECTIONS)
    record.flags |= ONE_BAND * (first >= 0 and not several_bands)

    if record.flags & ONE_BAND and _is_missing_either_side(nights[first : last + 1]):
        record.flags |= LIKELY_BOGUS

    if n_negative > n_positive:
        record.status = NOT_TRANSIENT
    elif n_earlier != 1 and is_flat(nights, scratch):  # one stray detection makes no long history
        record.status = NOT_TRANSIENT
        # With no catalogue's help: a star that has moved off its place in the template.
        record.flags |= STELLAR * (record.mag < BRIGHT_STAR_MAG)
    elif n_exposures < FEWEST_DETECTIONS or nights[last].mjd - nights[first].mjd < NIGHT_DAYS:
        record.status = TOO_FEW_POINTS
    elif n_earlier + n_later and is_flat(nights[first:stop], scratch):
        record.status = NOT_TRANSIENT
    else:
        record.status = OK


@step
def _is_too_slow(episode: np.ndarray, never_off: bool) -> bool:
    """Whether the episode is an active nucleus's wandering, and no flare."""
    if episode[-1].mjd - episode[0].mjd < LONGEST_RISE_DAYS:
        return False
    top = episode[brightest(episode)]
    n_early = n_late = 0
    for night in episode:
        if is_bright(night):
            n_early += night.mjd < top.mjd - LONGEST_RISE_DAYS
            is_late = night.mjd > episode[0].mjd + LONGEST_FLARE_DAYS
            n_late += is_late and night.flux > HALF * top.flux
    return n_early >= 2 or (never_off and n_late >= 2)


@step
def _is_missing_either_side(episode: np.ndarray) -> bool:
    """Whether the next bluer and redder bands both lack the source: a flaw in one template."""
    if len(episode) == 0 or episode[0].band >= len(BANDS) or not _HAS_BOTH_SIDES[episode[0].band]:
        return False
    n_bluer = n_redder = 0
    for i, night in enumerate(episode):
        side = night.band - np.int64(episode[0].band)
        if abs(side) == 1 and night.kind == FORCED:
            is_missing = ceiling(night) < MISSING * in_other_bands(episode, i)
            n_bluer, n_redder = (
                n_bluer + (is_missing and side < 0),
                n_redder + (is_missing and side > 0),
            )
    return n_bluer > 0 and n_redder > 0


@step
def flag_distrusted(points: np.ndarray, record: Any) -> None:
    """If the survey distrusts most detections of a source, the few that it passed are suspect."""
    n_distrusted = 0
    for point in points[: len(points) if record.n_rejected else 0]:
        n_distrusted += point.distrusted & point.detected
    record.flags |= LIKELY_BOGUS * (2 * n_distrusted > record.n_detections)


@step
def flag_surroundings(context: Any, episode: np.ndarray, scratch: Any, record: Any) -> None:
    """Comparisons with an unknown (NaN) are false, so what is not known raises no flag."""
    peak = brightest(episode) if context.reference_mag > 0 else -1
    contrast = magnitude(episode[peak].flux) - context.reference_mag if peak >= 0 else np.nan
    on_source = context.reference_arcsec < ON_SOURCE_ARCSEC
    if context.nearest_source_arcsec >= 0:
        on_bright_source = on_source and context.reference_mag < BRIGHT_STAR_MAG
        on_catalogued = context.nearest_source_arcsec < ON_SOURCE_ARCSEC
        stellar = on_bright_source and context.star_score >= UNKNOWN_STAR_SCORE
        stellar |= on_catalogued and context.star_score > STAR_SCORE
        nuclear = context.nearest_source_arcsec < ON_NUCLEUS_ARCSEC
    else:  # no catalogue, as for Rubin: only the template's light under the source
        stellar = on_source and context.reference_mag < TEMPLATE_STAR_MAG
        nuclear = on_source and contrast > NUCLEUS_CONTRAST_MAG
    if stellar or context.known_star or record.flags & STELLAR:
        record.flags |= STELLAR
    elif nuclear:
        record.flags |= NUCLEAR
    if context.real_bogus < BOGUS_SCORE or context.artefact:
        record.flags |= LIKELY_BOGUS

    is_older = record.first_detection_mjd - context.earliest_mjd > OLD_DAYS
    if is_older and context.n_earlier > COUNT_FACTOR * record.n_detections + COUNT_MARGIN:
        record.flags |= PREVIOUSLY_ACTIVE
    on_brighter_nucleus = context.reference_arcsec < ON_NUCLEUS_ARCSEC and contrast > 0
    if on_brighter_nucleus and np.isnan(record.last_limit_mjd) and _lingers(episode, scratch):
        record.flags |= PREVIOUSLY_ACTIVE


@step
def _lingers(episode: np.ndarray, scratch: Any) -> bool:
    """Whether, over a long time, most detections stay near their band's geometric mean."""
    if episode[-1].mjd - episode[0].mjd < LINGER_DAYS:
        return False
    logs, log_sums, counts = scratch.values, scratch.band_levels, scratch.band_places
    for night in episode:
        log_sums[night.band], counts[night.band] = 0.0, 0
    for i, night in enumerate(episode):
        if is_bright(night):
            logs[i] = np.log(night.flux)
            log_sums[night.band] += logs[i]
            counts[night.band] += 1
    n = n_near = 0
    for i, night in enumerate(episode):
        if is_bright(night):
            n += 1
            n_near += abs(logs[i] - log_sums[night.band] / counts[night.band]) < LINGER_RANGE
    return n >= LINGER_NIGHTS and n_near > LINGER_SHARE * n
