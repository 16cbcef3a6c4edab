"""Flags from what the alert says of its source's surroundings and past."""

from __future__ import annotations

import numpy as np

from broker_module.cleaning.nights import brightest, is_bright
from broker_module.cleaning.observed import magnitude
from broker_module.cleaning.scratch import Scratch
from broker_module.compiled import step
from broker_module.photometry import Context
from broker_module.schema.record import LIKELY_BOGUS, NUCLEAR, PREVIOUSLY_ACTIVE, STELLAR, FitRecord

ON_SOURCE_ARCSEC = 1.5
ON_NUCLEUS_ARCSEC = 0.6
STAR_SCORE = 0.75
UNKNOWN_STAR_SCORE = 0.5  # Pan-STARRS gives this score to stars that are too bright for it
BRIGHT_STAR_MAG = 16.0
TEMPLATE_STAR_MAG = 17.5  # no galaxy's nucleus is brighter than this in Rubin's templates
NUCLEUS_CONTRAST_MAG = 0.5  # by this much a nucleus outshines the transient
BOGUS_SCORE = 0.5

# A source was active before if the survey first saw it OLD_DAYS before we did, and counts more than
# COUNT_FACTOR times our detections plus COUNT_MARGIN. The survey's count includes 3-sigma noise.
OLD_DAYS = 100.0
COUNT_FACTOR = 1.5
COUNT_MARGIN = 15

# A source lingers if, over LINGER_DAYS and LINGER_NIGHTS or more, LINGER_SHARE of its detections
# lie within LINGER_RANGE of their band's mean, in ln(flux).
LINGER_DAYS = 45.0
LINGER_NIGHTS = 8
LINGER_SHARE = 0.75
LINGER_RANGE = 0.45


@step
def flag_surroundings(
    context: Context, episode: np.ndarray, scratch: Scratch, record: FitRecord
) -> None:
    """Set the flags that follow from the context. An unknown value is NaN, and raises none."""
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
def _lingers(episode: np.ndarray, scratch: Scratch) -> bool:
    """Whether, over a long time, most detections stay near their band's geometric mean."""
    if episode[-1].mjd - episode[0].mjd < LINGER_DAYS:
        return False
    logs = scratch.values
    log_sums = scratch.band_levels
    counts = scratch.band_places
    for night in episode:
        log_sums[night.band] = 0.0
        counts[night.band] = 0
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
