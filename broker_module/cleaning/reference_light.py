"""A supernova whose own light is in the template, so that its tail turns negative.

Alerts have no quiet seasons from which `offsets.py` could measure that light. The tail shows it.
"""

from __future__ import annotations

import numpy as np

from broker_module.cleaning.brightest_episode import confirmed_peak, episode_at
from broker_module.cleaning.nights import MARGINAL_SNR, is_bright
from broker_module.cleaning.offsets import FASTEST_FADE_DAYS, OFFSET_SIGMA
from broker_module.cleaning.scratch import Scratch
from broker_module.cleaning.stretches import EPISODE_DAYS
from broker_module.compiled import step
from broker_module.photometry import LIMIT


@step
def restore_reference_light(nights: np.ndarray, scratch: Scratch) -> None:
    """Add back the template's light, if every band with negative detections has a sunken tail."""
    offsets = scratch.other_band_levels
    n_negative = 0
    for night in nights:
        n_negative += night.detected & (night.flux < 0) & (not night.rejected)
    peak = confirmed_peak(nights, scratch) if n_negative else -1
    if peak < 0 or not episode_at(nights, peak).is_sustained:
        return
    for night in nights:
        offsets[night.band] = 0.0
    for night in nights:
        if night.detected and night.flux < 0 and not night.rejected and offsets[night.band] == 0:
            offsets[night.band] = _offset(nights, night.band, nights[peak].mjd)
            if offsets[night.band] == 0:
                return
    for night in nights:
        if offsets[night.band]:
            night.flux -= offsets[night.band]
            night.offset += offsets[night.band]
            night.detected = night.kind != LIMIT and night.flux > MARGINAL_SNR * night.flux_err


@step
def _offset(nights: np.ndarray, band: int, peak_mjd: float) -> float:
    """The band's offset, or 0 unless its flux sinks below zero once, soon, and stays there."""
    height = 0.0
    lowest = -1
    for i, night in enumerate(nights):
        if night.band != band or not night.detected or night.rejected:
            continue
        if night.flux > 0:
            height = max(height, night.flux)
        elif height > 0 and lowest < 0 and night.mjd > peak_mjd + EPISODE_DAYS:
            return 0.0
        if lowest >= 0:
            low = nights[lowest]
            if night.flux > low.flux / 2 + OFFSET_SIGMA * night.flux_err or is_bright(night):
                return 0.0
        if night.flux < 0 < height and (lowest < 0 or night.flux < nights[lowest].flux):
            lowest = i
    if lowest < 0 or -nights[lowest].flux > height or nights[lowest].mjd < peak_mjd:
        return 0.0
    # The supernova still shone a little at its lowest point.
    low = nights[lowest]
    left = np.exp((peak_mjd - low.mjd) / FASTEST_FADE_DAYS)
    return low.flux - left * (height - low.flux)
