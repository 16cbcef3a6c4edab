"""Statuses and flags that follow from the history and the surroundings, before any fit."""

from __future__ import annotations

from typing import Any

import numpy as np

from broker_module.cleaning.nights import NIGHT_DAYS, REPEATABILITY, brightest, is_bright
from broker_module.cleaning.observed import magnitude
from broker_module.compiled import step
from broker_module.photometry import LIMIT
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

FLAT_DAYS, FLAT_NIGHTS = 45.0, 8  # a shorter or sparser flat stretch may be a peak or a plateau


@step
def flag_surroundings(context: Any, episode: np.ndarray, spare: np.ndarray, record: Any) -> None:
    """Comparisons with an unknown (NaN) are false, so what is not known raises no flag."""
    peak = brightest(episode)
    contrast = magnitude(episode[peak].flux) - context.reference_mag if peak >= 0 else np.nan
    on_source = context.reference_arcsec < 1.5
    if context.nearest_source_arcsec >= 0:
        # Pan-STARRS scores the brightest stars 0.5, for "unknown".
        bright = on_source and context.reference_mag < 16 and context.star_score >= 0.5
        stellar = bright or (context.nearest_source_arcsec < 1.5 and context.star_score > 0.75)
        nuclear = context.nearest_source_arcsec < 0.6
    else:  # no catalogue, as for Rubin: only the template's light under the source
        stellar, nuclear = on_source and context.reference_mag < 17.5, on_source and contrast > 0.5
    record.flags |= STELLAR if stellar else NUCLEAR if nuclear else 0
    if context.real_bogus < 0.5 or context.artefact:
        record.flags |= LIKELY_BOGUS
    # The survey's count includes 3-sigma noise, so a few old detections mean nothing.
    older = record.first_detection_mjd - context.earliest_mjd > 100
    if older and context.n_earlier > 1.5 * record.n_detections + 15:
        record.flags |= PREVIOUSLY_ACTIVE
    never_off = np.isnan(record.last_limit_mjd)
    if never_off and context.reference_arcsec < 0.6 and contrast > 0 and _lingers(episode, spare):
        record.flags |= PREVIOUSLY_ACTIVE


@step
def _lingers(episode: np.ndarray, spare: np.ndarray) -> bool:
    """Whether, over a long time, most detections stay near their band's geometric mean."""
    if episode[-1].mjd - episode[0].mjd < FLAT_DAYS:
        return False
    logs, counts = spare[:128], spare[128:256]
    for night in episode:
        logs[night.band] = counts[night.band] = 0.0
    for night in episode:
        if is_bright(night):
            logs[night.band] += np.log(night.flux)
            counts[night.band] += 1
    n = n_near = 0
    for night in episode:
        if is_bright(night):
            n += 1
            n_near += abs(np.log(night.flux) - logs[night.band] / counts[night.band]) < 0.45
    return n >= FLAT_NIGHTS and n_near > 0.75 * n


@step
def judge_history(nights: np.ndarray, first: int, record: Any) -> None:
    """Set the status and the history's flags; the current episode begins at `nights[first]`."""
    n_negative = n_positive = n_earlier = n_exposures = 0
    last, several_bands = first, False
    for i in range(len(nights)):
        night = nights[i]
        if night.detected and night.flux > 0:
            n_positive += 1
            if i < first:
                n_earlier += 1
            elif not night.rejected:
                last, n_exposures = i, n_exposures + night.count
                several_bands |= night.band != nights[first].band
        elif night.detected and night.flux < 0:
            n_negative += 1

    mixed = n_positive > 0 and n_negative >= (2 if n_positive > 10 else 1)
    record.flags |= MIXED_SIGN * mixed | MULTIPLE_EPISODES * (n_earlier > 0)
    record.flags |= PREVIOUSLY_ACTIVE * (n_earlier >= 2)
    record.flags |= FEW_DETECTIONS * (n_exposures < 7) | ONE_BAND * (
        first >= 0 and not several_bands
    )
    if n_negative > n_positive or _is_flat(nights[max(first, 0) if n_earlier else 0 :]):
        record.status = NOT_TRANSIENT
    elif n_exposures < 3 or nights[last].mjd - nights[first].mjd < NIGHT_DAYS:
        record.status = TOO_FEW_POINTS
    else:
        record.status = OK


@step
def _is_flat(nights: np.ndarray) -> bool:
    """Whether a long, well-sampled history shows one steady level in each band."""
    if len(nights) < FLAT_NIGHTS or nights[-1].mjd - nights[0].mjd < FLAT_DAYS:
        return False
    chi2 = trend = signal = 0.0
    freedom = n_detected = done = 0
    for start in nights:
        bit = 1 << (start.band & 63)
        if done & bit:
            continue
        done |= bit
        weight = flux = squares = days = spread = tilt = 0.0
        n, deepest = 0, np.inf
        for night in nights:
            if night.band != start.band or night.rejected:
                continue
            if night.kind == LIMIT:
                deepest = min(deepest, night.flux)
                continue
            w = 1 / (night.flux_err**2 + (REPEATABILITY * night.flux) ** 2)
            weight, flux, squares = weight + w, flux + w * night.flux, squares + w * night.flux**2
            dt = night.mjd - start.mjd
            days, spread, tilt = days + w * dt, spread + w * dt**2, tilt + w * dt * night.flux
            n, n_detected = n + 1, n_detected + night.detected
        signal += squares
        if n > 1:
            chi2, freedom = chi2 + squares - flux**2 / weight, freedom + n - 1
            trend += (tilt - days * flux / weight) ** 2 / (spread - days**2 / weight)
            if flux / weight > 1.5 * deepest or chi2 > 3 * len(nights):
                return False
    # A short history must also be precise enough to have shown a change.
    steady = trend < 6 and signal > 60 * n_detected
    steady |= nights[-1].mjd - nights[0].mjd > 4 * FLAT_DAYS  # longer than any plateau
    return steady and n_detected >= FLAT_NIGHTS and chi2 < freedom + 2.5 * np.sqrt(2 * freedom)
