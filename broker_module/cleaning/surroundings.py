"""Flags from what the alert says of its source's surroundings and past."""

from __future__ import annotations

from typing import Any

import numpy as np

from broker_module.cleaning.nights import brightest, is_bright
from broker_module.cleaning.observed import magnitude
from broker_module.compiled import step
from broker_module.schema.record import LIKELY_BOGUS, NUCLEAR, PREVIOUSLY_ACTIVE, STELLAR

ON_SOURCE_ARCSEC, ON_NUCLEUS_ARCSEC = 1.5, 0.6
STAR_SCORE, UNKNOWN_STAR_SCORE = 0.75, 0.5  # Pan-STARRS scores the brightest stars "unknown"
BRIGHT_STAR_MAG = 16.0
TEMPLATE_STAR_MAG = 17.5  # no galaxy's nucleus is brighter than this in Rubin's templates
NUCLEUS_CONTRAST_MAG = 0.5  # by this much a nucleus outshines the transient
BOGUS_SCORE = 0.5

# The survey's count of detections includes 3-sigma noise, so it must far exceed ours.
OLD_DAYS, COUNT_FACTOR, COUNT_MARGIN = 100.0, 1.5, 15

# A source lingers if, for this long, this share of its nights is within this ln(flux) of its mean.
LINGER_DAYS, LINGER_NIGHTS, LINGER_SHARE, LINGER_RANGE = 45.0, 8, 0.75, 0.45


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
