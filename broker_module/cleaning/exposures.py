"""Single exposures: which are usable, and how one becomes a night."""

from __future__ import annotations

import numpy as np

from broker_module.cleaning.nights import Night, set_aside
from broker_module.cleaning.reasons import DISTRUSTED, UNUSABLE, USED
from broker_module.cleaning.scratch import Scratch
from broker_module.compiled import step
from broker_module.photometry import DETECTION_SNR, FORCED, LIMIT, Point

UNDETECTED_SNR = 2 * DETECTION_SNR  # the survey would have detected a flux with a higher S/N

# Beyond these, squares and sums stop being finite.
LARGEST_MJD = 1e9
LARGEST_FLUX = 1e30


@step(forceinline=True)
def is_valid(point: Point, n_bands: int) -> bool:
    """Whether the point is made of numbers, in a band that the model knows."""
    numbers = (abs(point.mjd) < LARGEST_MJD) & (abs(point.flux) < LARGEST_FLUX)
    return numbers & (1 / LARGEST_FLUX < point.flux_err < LARGEST_FLUX) & (point.band < n_bands)


@step(forceinline=True)
def is_detection(point: Point) -> bool:
    """Whether the survey called the point a detection, of either sign."""
    return point.detected & (point.kind != LIMIT)


@step(forceinline=True)
def error_of(point: Point) -> float:
    """The point's error, widened if its S/N is too high for a point that was not detected."""
    doubted = (point.kind == FORCED) & (not point.detected)
    return max(point.flux_err, doubted * abs(point.flux) * (1 / UNDETECTED_SNR))


@step(forceinline=True)
def start_night(point: Point, error: float, night: Night) -> None:
    """Make `night` hold this one exposure."""
    night.mjd = point.mjd
    night.flux = point.flux
    night.flux_err = error
    night.offset = 0.0
    night.template = point.template
    night.count = 1
    night.band = point.band
    night.kind = point.kind
    night.detected = is_detection(point)
    night.repeated = False
    set_aside(night, USED)


@step
def copy_exposures(points: np.ndarray, n_bands: int, nights: np.ndarray, scratch: Scratch) -> int:
    """Make each usable exposure a night of its own, and return how many there are."""
    n = 0
    for i, point in enumerate(points):
        if not is_valid(point, n_bands):
            scratch.owners[i] = -UNUSABLE
        elif point.distrusted:
            scratch.owners[i] = -DISTRUSTED
        else:
            start_night(point, point.flux_err, nights[n])
            scratch.owners[i] = n
            scratch.reasons[n] = USED
            n += 1
    return n
