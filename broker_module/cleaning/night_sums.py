"""The robust mean of one band's exposures of one night."""

from __future__ import annotations

from typing import Annotated

import numpy as np

from broker_module.cleaning.exposures import error_of
from broker_module.cleaning.medians import centre_and_scatter
from broker_module.cleaning.nights import MARGINAL_SNR, REPEATABILITY, Night
from broker_module.cleaning.reasons import ODD_EXPOSURE
from broker_module.cleaning.scratch import Scratch
from broker_module.compiled import step
from broker_module.photometry import DETECTION, FORCED, Point
from broker_module.schema.dtypes import Int32, dtype_of

CLIP_SIGMA = 4.0  # an exposure this far from its night's median is left out
AGREE_SIGMA = 3.5  # if all of a night's exposures lie this near their mean, none is left out
FASTEST_CHANGE = 5.0  # of its flux in a day: an afterglow changes so fast within a night

Index = Annotated[int, "u4"]


class NightSums:
    """Running sums over one band's measurements of one night.

    They are weighted by 1 / error^2. Times and fluxes count from the night's first measurement.
    """

    night: Index  # where the band's latest night is among the nights
    first: Index  # where its first and latest measurements are among the exposures
    last: Index
    count: Int32  # 0 until there is a second measurement
    n_forced: Int32
    n_detected: Int32
    n_limits: Int32
    weight: float
    days: float
    flux: float
    squares: float
    at_least: float  # the range of fluxes that agrees with every measurement
    at_most: float


NIGHT_SUMS = dtype_of(NightSums)


@step(forceinline=True)
def clear_sums(sums: NightSums) -> None:
    sums.count = sums.n_forced = sums.n_detected = 0
    sums.weight = sums.days = sums.flux = sums.squares = 0.0
    sums.at_least = -np.inf
    sums.at_most = np.inf


@step(forceinline=True)
def add_exposure(point: Point, night: Night, sums: NightSums) -> None:
    error = error_of(point)
    excess = point.flux - night.flux
    weight = 1 / (error * error)
    margin = AGREE_SIGMA * max(error, REPEATABILITY * abs(night.flux))
    sums.count += 1
    sums.n_forced += point.kind == FORCED
    sums.n_detected += point.detected
    sums.weight += weight
    sums.days += weight * (point.mjd - night.mjd)
    sums.flux += weight * excess
    sums.squares += weight * excess * excess
    sums.at_least = max(sums.at_least, excess - margin)
    sums.at_most = min(sums.at_most, excess + margin)


@step
def clip(exposures: np.ndarray, night: Night, sums: NightSums, scratch: Scratch) -> None:
    """Sum the night again without the exposures far from its median."""
    earlier = scratch.places
    fluxes = scratch.values
    n = sums.count
    place = np.uint64(sums.last)
    for k in range(n):
        fluxes[k] = exposures[place].flux
        place = np.uint64(earlier[place])
    night.flux, scatter = centre_and_scatter(fluxes, n)
    scatter = max(scatter, REPEATABILITY * abs(night.flux))
    middle = night.mjd + sums.days / sums.weight
    clear_sums(sums)
    place = np.uint64(sums.last)
    for _ in range(n):
        point = exposures[place]
        drift = FASTEST_CHANGE * abs(point.mjd - middle) * max(min(point.flux, night.flux), 0.0)
        if abs(point.flux - night.flux) <= CLIP_SIGMA * max(scatter, error_of(point)) + drift:
            add_exposure(point, night, sums)
        else:
            scratch.owners[place] = -ODD_EXPOSURE
        place = np.uint64(earlier[place])


@step(forceinline=True)
def take_mean(sums: NightSums, night: Night) -> None:
    """Make `night` the weighted mean, with an error from the exposures' scatter."""
    freedom = max(sums.count - 1, 1)
    variance = 1 / sums.weight
    # The reduced chi-squared less its own error, so that chance seldom widens the error.
    misfit = (sums.squares - sums.flux**2 * variance) / freedom - np.sqrt(2 / freedom)
    night.mjd += sums.days * variance
    night.flux += sums.flux * variance
    night.flux_err = np.sqrt(max(misfit, 1.0) * variance)
    night.count = sums.count
    night.repeated = sums.days > 0 and sums.n_detected != 1
    night.kind = FORCED if sums.n_forced == sums.count else DETECTION
    sure = sums.count <= 2 or abs(night.flux) >= MARGINAL_SNR * night.flux_err
    night.detected = sums.n_detected > 0 and sure
