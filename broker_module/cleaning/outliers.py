"""Points that their neighbours contradict: spurious limits, spikes and dips."""

from __future__ import annotations

import numpy as np

from broker_module.cleaning.nights import (
    REACH_DAYS,
    Night,
    ceiling,
    floor,
    in_other_bands,
    is_bright,
    set_aside,
)
from broker_module.cleaning.reasons import DIP, FALSE_LIMIT, SPIKE
from broker_module.cleaning.scratch import Scratch
from broker_module.compiled import step
from broker_module.photometry import LIMIT

OTHER_BAND = 0.6  # a detection implies at least this fraction of its flux in another band
FASTEST_FADE_DAYS = 3.0  # the shortest e-folding time of a decline

SPIKE_SIGMA = 3.0  # a spike or a dip must be out of line by this many errors
# A true peak stands above its neighbours by at most this factor, plus the product of the days to
# each over PEAK_DAYS squared.
PEAK_FACTOR = 1.25
PEAK_DAYS = 40**0.5
CONFIRMED = 0.7  # another band at this fraction of a spike's flux confirms it
DIP_DEPTH = 0.7  # a night below this fraction of its fainter neighbour's flux is a dip


@step(forceinline=True)
def _implied(detection: Night, night: Night) -> float:
    """The least flux that a detection implies in another night's band."""
    return floor(detection) * (1.0 if detection.band == night.band else OTHER_BAND)


@step
def reject_false_limits(nights: np.ndarray) -> None:
    """Reject limits that are deeper than the detections on either side of them allow."""
    before = after = -1
    for i in range(len(nights)):
        night = nights[i]
        if is_bright(night):
            before = i
        elif night.kind == LIMIT and before >= 0:
            while after < len(nights) and (after <= i or not is_bright(nights[after])):
                after += 1
            least = _implied(nights[before], night)
            if after < len(nights) and nights[after].mjd - nights[before].mjd < REACH_DAYS:
                least = min(least, _implied(nights[after], night))
            elif night.flux < least:
                least *= np.exp((nights[before].mjd - night.mjd) / FASTEST_FADE_DAYS)
            if night.flux < least:
                set_aside(night, FALSE_LIMIT)


@step
def reject_spikes(nights: np.ndarray, scratch: Scratch) -> None:
    """Reject measurements far above, or far below, both of their neighbours in the band."""
    latest = scratch.band_places
    previous = scratch.places  # for each night, the one before it in its band
    for night in nights:
        latest[night.band] = -1
    for i in range(len(nights)):  # each night is judged when the next in its band comes up
        after = nights[i]
        if after.rejected:
            continue
        k = latest[after.band]
        latest[after.band] = i
        previous[i] = k
        if k < 0 or previous[k] < 0 or nights[k].kind == LIMIT:
            continue
        before = nights[previous[k]]
        night = nights[k]
        lead = night.mjd - before.mjd
        lag = after.mjd - night.mjd
        if max(lead, lag) >= REACH_DAYS:
            continue
        high = max(ceiling(before), ceiling(after))
        low = min(_least(before), _least(after))
        margin = SPIKE_SIGMA * night.flux_err
        if night.flux - margin > high * (PEAK_FACTOR + lead * lag * PEAK_DAYS**-2):
            if in_other_bands(nights, k) < CONFIRMED * night.flux:
                set_aside(night, SPIKE)
        elif night.flux + margin < (DIP_DEPTH * low if low > 0 else 2 * low - night.flux_err):
            set_aside(night, DIP)
        if night.rejected:
            previous[i] = previous[k]


@step(forceinline=True)
def _least(night: Night) -> float:
    """The lowest flux that a night allows. A limit bounds negative fluxes too."""
    return -night.flux if night.kind == LIMIT else floor(night)
