"""Repairs to forced photometry, learned from the quiet nights before the transient."""

from __future__ import annotations

import numpy as np

from broker_module.cleaning.medians import centre_and_scatter
from broker_module.cleaning.nights import MARGINAL_SNR, brightest, ceiling
from broker_module.compiled import step
from broker_module.photometry import DETECTION_SNR, FORCED

FAINT = 0.35  # of the brightest point: the rise is taken to begin at the last night below this
LEAD_DAYS = 10.0  # quiet nights end at least this long before that
FEWEST_QUIET = 4
OFFSET_SIGMA = 3.0
VARIABLE = 8.0  # a peak under this many times the scatter is more of the same: the source varies


@step
def doubt_undetected(exposures: np.ndarray) -> None:
    """A forced flux that the survey did not detect cannot truly stand far above its threshold."""
    for exposure in exposures:
        if exposure.kind == FORCED and not exposure.detected:
            exposure.flux_err = max(exposure.flux_err, abs(exposure.flux) / (2 * DETECTION_SNR))


@step
def repair_forced(nights: np.ndarray, spare: np.ndarray) -> None:
    """In each band, remove the offset of the quiet nights and widen errors to their scatter."""
    peak = onset = brightest(nights)
    while onset >= 0 and ceiling(nights[onset]) > FAINT * nights[peak].flux:
        onset -= 1
    if onset < FEWEST_QUIET:
        return
    end = nights[onset].mjd - max(LEAD_DAYS, min(nights[peak].mjd - nights[onset].mjd, 100.0))
    done = 0
    for i in range(onset):
        bit = 1 << (nights[i].band & 63)
        if nights[i].kind == FORCED and not done & bit:
            done |= bit
            _repair_band(nights, nights[i].band, end, nights[peak].flux, spare)


@step
def _repair_band(nights: np.ndarray, band: int, end: float, peak: float, spare: np.ndarray) -> None:
    n, weight = 0, 0.0
    for night in nights:
        if night.band == band and night.kind == FORCED and night.mjd < end:
            spare[n] = night.flux
            n, weight = n + 1, weight + 1 / night.flux_err
    if n < FEWEST_QUIET:
        return
    typical, copy = n / weight, spare[n:]
    for i in range(n):
        copy[i] = spare[i]
    offset, scatter = centre_and_scatter(spare, n)
    # An offset shows alike in both halves; the slow start of a rise does not.
    early, late = (
        centre_and_scatter(copy, n // 2)[0],
        centre_and_scatter(copy[n // 2 :], n - n // 2)[0],
    )
    error = 1.25 * max(scatter, typical) / np.sqrt(n)
    if abs(offset) < OFFSET_SIGMA * error or abs(early - late) > max(4 * error, abs(offset) / 3):
        offset = 0.0
    excess = scatter**2 - typical**2 if scatter > typical * (1.2 + 2.5 / np.sqrt(n)) else 0.0
    if (offset == 0 and excess == 0) or VARIABLE * max(scatter, abs(offset) / 2) > peak:
        return
    for night in nights:
        if night.band == band and night.kind == FORCED:
            night.flux, night.flux_err = night.flux - offset, np.sqrt(night.flux_err**2 + excess)
            night.detected &= abs(night.flux) > MARGINAL_SNR * night.flux_err
