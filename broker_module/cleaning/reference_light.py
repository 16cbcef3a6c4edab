"""A supernova whose own light is in the template, so that its tail turns negative.

Alerts have no quiet seasons from which `offsets.py` could measure that light. The tail shows it.
"""

from __future__ import annotations

import numpy as np

from broker_module.cleaning.brightest_episode import confirmed_peak, episode_at
from broker_module.cleaning.nights import MARGINAL_SNR, Night
from broker_module.cleaning.offsets import FASTEST_FADE_DAYS, OFFSET_SIGMA
from broker_module.cleaning.scratch import Scratch
from broker_module.cleaning.stretches import EPISODE_DAYS
from broker_module.compiled import step
from broker_module.photometry import LIMIT


@step
def restore_reference_light(nights: np.ndarray, scratch: Scratch) -> None:
    """Add back the template's light, if that explains every negative detection."""
    last_negative = -1
    for i, night in enumerate(nights):
        last_negative = i if _is_negative(night) else last_negative
    peak = confirmed_peak(nights, scratch) if last_negative >= 0 else -1
    if not 0 <= peak < last_negative or not episode_at(nights, peak).is_sustained:
        return
    offsets = scratch.band_levels
    for night in nights:
        offsets[night.band] = 0.0
    for night in nights:
        if _is_negative(night) and offsets[night.band] == 0:
            offsets[night.band] = _offset(nights, night.band, nights[peak])
            if offsets[night.band] == 0:
                return
    for night in nights:
        if offsets[night.band]:
            night.flux -= offsets[night.band]
            night.offset += offsets[night.band]
            night.detected = night.kind != LIMIT and night.flux > MARGINAL_SNR * night.flux_err


@step(forceinline=True)
def _is_negative(night: Night) -> bool:
    return night.detected & (night.flux < 0)


@step
def _offset(nights: np.ndarray, band: int, peak: Night) -> float:
    """The band's offset; 0 unless its flux is negative only before the rise and in the tail."""
    offset = tail_offset = 0.0  # as the nights before the rise show it, and as the tail does
    lowest = 0.0  # of the tail so far
    has_risen = False
    for night in nights:
        if night.band != band or not night.detected:
            continue
        days = night.mjd - peak.mjd
        has_risen |= night.flux > 0
        if lowest < 0 and night.flux > min(lowest / 2 + OFFSET_SIGMA * night.flux_err, 0.0):
            return 0.0  # it came back up
        if night.flux > 0:
            continue
        if -night.flux > peak.flux or (has_risen and days < 0):
            return 0.0
        if days < 0:
            offset = min(offset, night.flux)
        elif lowest == 0 and days > EPISODE_DAYS:
            return 0.0
        elif night.flux < lowest:
            lowest = night.flux
            still_shining = (peak.flux - lowest) * np.exp(-days / FASTEST_FADE_DAYS)
            tail_offset = lowest - still_shining
    return min(offset, tail_offset)
