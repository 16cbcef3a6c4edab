"""Points that their neighbours contradict: spurious limits, spikes and dips."""

from __future__ import annotations

from typing import Any

import numpy as np

from broker_module.cleaning.nights import REACH_DAYS, ceiling, in_other_bands, is_bright, neighbour
from broker_module.compiled import step
from broker_module.photometry import LIMIT

OTHER_BAND = 0.6  # a neighbour in another band vouches for this fraction of its flux
FASTEST_FADE_DAYS = 3.0  # e-folding time


@step(forceinline=True)
def _vouched(witness: Any, night: Any) -> float:
    flux = witness.flux - witness.flux_err
    return flux if witness.band == night.band else OTHER_BAND * flux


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
            least = _vouched(nights[before], night)
            if after < len(nights) and nights[after].mjd - nights[before].mjd < REACH_DAYS:
                least = min(least, _vouched(nights[after], night))
            else:
                least *= np.exp((nights[before].mjd - night.mjd) / FASTEST_FADE_DAYS)
            night.rejected = night.flux < least


@step
def reject_abrupt_limits(nights: np.ndarray) -> None:
    """Reject limits from which an episode would have to leap to its first detection.

    The rise that the detections show, as the square of the time since explosion, is run backwards
    at several times its speed. A real outburst can be that abrupt, but then it peaks at its first
    detection with or without the limit.
    """
    first = 0
    while first < len(nights) and not is_bright(nights[first]):
        first += 1
    if first == 0 or first == len(nights):
        return
    start, growth = nights[first], -1.0
    for later in nights[first:]:
        if is_bright(later) and later.band == start.band and later.mjd > start.mjd + 1.5:
            growth = max(np.sqrt(later.flux / start.flux) - 1, 0.0) / (later.mjd - start.mjd)
            break
    if growth < 0:
        return
    for night in nights[:first]:
        left = max(1 - (0.11 + 3 * growth) * (start.mjd - night.mjd), 0.0)
        night.rejected |= (
            night.kind == LIMIT and 1.5 * night.flux < _vouched(start, night) * left**2
        )


@step
def reject_spikes(nights: np.ndarray) -> None:
    """Reject measurements far above, or far below, both of their neighbours in the band."""
    for i in range(len(nights)):
        night = nights[i]
        if night.kind == LIMIT or night.rejected:
            continue
        before, after = neighbour(nights, i, -1), neighbour(nights, i, 1)
        if before < 0 or after < 0:
            continue
        high, low, spans = 0.0, np.inf, 1.0
        for other in (nights[before], nights[after]):
            least = other.flux - other.flux_err if other.kind != LIMIT else -other.flux
            high, low = max(high, ceiling(other)), min(low, least)
            spans *= abs(other.mjd - night.mjd)
        # A true peak can stand above its neighbours by more the further off they both are.
        if night.flux - 3 * night.flux_err > high * (1.25 + spans / 40):
            night.rejected = in_other_bands(nights, i) < 0.7 * night.flux
        else:
            least = 0.7 * low if low > 0 else 2 * low - night.flux_err
            night.rejected = night.flux + 3 * night.flux_err < least
