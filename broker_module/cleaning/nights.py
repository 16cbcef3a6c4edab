"""Nights, which are what is fitted: one point for each band and night, and how to compare them."""

from __future__ import annotations

import numpy as np

from broker_module.cleaning.reasons import USED
from broker_module.compiled import step
from broker_module.photometry import LIMIT
from broker_module.schema.dtypes import Int32, UInt8, dtype_of

NIGHT_DAYS = 0.5  # exposures this close are of one night
COMPANY_DAYS = 1.5  # nights this close show the source in the same state
REACH_DAYS = 35.0  # nights further apart than this say nothing of each other
REPEATABILITY = 0.03  # two good exposures of a bright source differ by this fraction
YOUNG_DAYS = 10.0  # this soon after its first detection, a source may be a fast transient
MARGINAL_SNR = 3.0  # a detection whose repaired S/N is below this no longer counts as one


class Night:
    """One band's exposures of one night, merged. The fields of `Point` keep their meaning."""

    mjd: float
    flux: float
    flux_err: float
    offset: float  # the template's offset, nJy: the night measured `flux + offset`
    template: Int32
    count: Int32  # exposures merged
    band: UInt8
    kind: UInt8
    detected: bool
    repeated: bool  # a second exposure showed the same
    rejected: bool
    reason: UInt8  # why it is rejected: a position in REASONS


NIGHT = dtype_of(Night)


@step(forceinline=True)
def set_aside(night: Night, reason: int) -> None:
    """Leave the night out of the fit, or put it back if the reason is USED."""
    night.rejected = reason != USED
    night.reason = reason


@step(forceinline=True)
def is_bright(night: Night) -> bool:
    """Whether this is a detection of positive flux that has not been set aside."""
    return night.detected & (night.flux > 0) & (not night.rejected)


@step(forceinline=True)
def ceiling(night: Night) -> float:
    """The highest flux that the night allows: its limit, or two errors above its flux."""
    return night.flux if night.kind == LIMIT else max(night.flux, 0.0) + 2 * night.flux_err


@step(forceinline=True)
def floor(night: Night) -> float:
    """The lowest flux that a detection is likely to have: one error below what was measured."""
    return night.flux - night.flux_err


@step
def brightest(nights: np.ndarray) -> int:
    """The index of the detection with the highest floor, or -1 if there is none."""
    best = -1
    most = -np.inf
    for i in range(len(nights)):
        if floor(nights[i]) > most and is_bright(nights[i]):
            best = i
            most = floor(nights[i])
    return best


@step
def has_detection(nights: np.ndarray) -> bool:
    """Whether any of the nights is bright."""
    for night in nights:
        if is_bright(night):
            return True
    return False


@step
def neighbour(nights: np.ndarray, i: int, direction: int) -> int:
    """The nearest night in the same band before (-1) or after (1) night `i`, or -1."""
    k = i + direction
    while 0 <= k < len(nights) and abs(nights[k].mjd - nights[i].mjd) < REACH_DAYS:
        if nights[k].band == nights[i].band and not nights[k].rejected:
            return k
        k += direction
    return -1


@step
def age_at(nights: np.ndarray, i: int) -> float:
    """Days from the first of the detections that lead up to night `i`, counted up to REACH_DAYS."""
    now = first = nights[i].mjd
    while i >= 0 and max(first - nights[i].mjd, now - first) < REACH_DAYS:
        if is_bright(nights[i]):
            first = min(first, nights[i].mjd)  # a date's nights are in no order
        i -= 1
    return now - first


@step
def in_other_bands(nights: np.ndarray, i: int, days: float) -> float:
    """The brightest detection in another band within so many days of night `i`, or 0."""
    flux = 0.0
    for direction in (-1, 1):
        k = i + direction
        while 0 <= k < len(nights) and abs(nights[k].mjd - nights[i].mjd) < days:
            if nights[k].band != nights[i].band and is_bright(nights[k]):
                flux = max(flux, nights[k].flux)
            k += direction
    return flux
