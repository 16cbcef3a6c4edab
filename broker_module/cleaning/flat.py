"""Flat sources, whose light does not change and so has no peak to find."""

from __future__ import annotations

import numpy as np

from broker_module.cleaning.nights import MARGINAL_SNR, REPEATABILITY, Night
from broker_module.cleaning.scratch import Scratch
from broker_module.compiled import step
from broker_module.photometry import LIMIT
from broker_module.schema.dtypes import dtype_of

FLAT_DAYS = 24.0  # a shorter flat stretch may be the top of a peak
PLATEAU_DAYS = 180.0  # no transient holds its level for longer
FEWEST_NIGHTS = 5  # with fewer detections, or fewer exposures, no source is called flat
FEWEST_EXPOSURES = 10
LEAST_SNR = 6.0  # nearer the detection limit every source looks flat, as only high points are seen

# A trend counts if it is this many errors from zero.
TREND_SIGMA = 2.2  # a rise, a fall or a crest, which transients show
OTHER_SIGMA = 2.8  # a sag or more scatter, which they seldom show
COLOR_SIGMA = 4.0  # a change of colour
WIDEST_VARIANCE = 2.0  # a flat source's reduced chi-squared about its trend is below this
HOPELESS_CHI2 = 10.0  # above this chi-squared for each night so far, the test stops early

# A source is not flat if nights before or after its detections should have shown it. Each adds
# about -2 ln of the chance of missing it, MISS_SCALE * (sigmas above the limit + MISS_SHIFT)^2, and
# the sum must stay below MOST_MISSED.
MISS_SCALE = 0.8
MISS_SHIFT = 1.3
MOST_MISSED = 8.0


class TrendSums:
    """Sums over one band's nights, weighted by 1 / error^2, of powers of time t and flux f."""

    weight: float
    t: float
    t2: float
    t3: float
    t4: float
    f: float
    ft: float
    ft2: float
    f2: float
    count: int


TREND_SUMS = dtype_of(TrendSums)


@step
def is_flat(nights: np.ndarray, scratch: Scratch) -> bool:
    """Whether the nights show one level in each band, with no slope or bend beyond their noise."""
    all_sums = scratch.trend_sums
    bands = scratch.band_places
    if len(nights) < FEWEST_NIGHTS:
        return False
    for night in nights:
        all_sums[night.band].count = 0
    first = np.inf  # the date of the first detection
    last = -np.inf  # and of the last
    middle = (nights[0].mjd + nights[-1].mjd) / 2
    n_bands = n_detected = n_exposures = 0
    for night in nights:
        n_exposures += night.count * (night.kind != LIMIT)
        if night.kind != LIMIT and not night.rejected:
            sums = all_sums[night.band]
            bands[n_bands] = night.band
            n_bands += sums.count == 0
            _add(night, night.mjd - middle, sums)
            if sums.weight * (sums.f2 - HOPELESS_CHI2 * (sums.count + 2)) > sums.f**2:
                return False
            if night.detected:
                first = min(first, night.mjd)
                last = night.mjd
                n_detected += 1
    if n_detected < FEWEST_NIGHTS or n_exposures < FEWEST_EXPOSURES or last - first < FLAT_DAYS:
        return False
    if not _has_no_trend(all_sums, bands[:n_bands], last - first > PLATEAU_DAYS):
        return False

    missed = 0.0
    for night in nights:
        sums = all_sums[night.band]
        if sums.count and not (night.rejected or first <= night.mjd <= last):
            limit = night.flux + MARGINAL_SNR * night.flux_err * (night.kind != LIMIT)
            sigmas = (sums.f / sums.weight - limit) / night.flux_err
            missed += MISS_SCALE * max(sigmas + MISS_SHIFT, 0.0) ** 2
    return missed < MOST_MISSED


@step(forceinline=True)
def _add(night: Night, days: float, sums: TrendSums) -> None:
    if sums.count == 0:
        sums.weight = sums.t = sums.t2 = sums.t3 = sums.t4 = 0.0
        sums.f = sums.ft = sums.ft2 = sums.f2 = 0.0
    weight = 1 / (night.flux_err**2 + (REPEATABILITY * night.flux) ** 2)
    sums.count += 1
    sums.weight += weight
    sums.t += weight * days
    sums.t2 += weight * days**2
    sums.t3 += weight * days**3
    sums.t4 += weight * days**4
    sums.f += weight * night.flux
    sums.ft += weight * night.flux * days
    sums.ft2 += weight * night.flux * days**2
    sums.f2 += weight * night.flux**2


@step
def _has_no_trend(all_sums: np.ndarray, bands: np.ndarray, is_long: bool) -> bool:
    """Test a slope and a bend that the bands share in proportion, and a change of colour."""
    signal = chi2 = own_slopes = slope = slope_weight = bend = bend_weight = 0.0
    freedom = n_slopes = 0
    for band in bands:
        sums = all_sums[band]
        level = sums.f / sums.weight
        middle = sums.t / sums.weight
        signal += level * sums.f
        chi2 = chi2 + sums.f2 - level * sums.f
        freedom += sums.count - 1
        spread = sums.t2 - middle * sums.t
        if spread > 1e-6 * sums.weight:  # else the band has one date only
            tilt = sums.ft - middle * sums.f
            skew = sums.t3 - middle * sums.t2
            own_slopes += tilt**2 / spread
            n_slopes += 1
            slope += level * tilt
            slope_weight += level**2 * spread
            bend += level * (sums.ft2 - level * sums.t2 - skew * tilt / spread)
            bend_weight += level**2 * (sums.t4 - sums.t2**2 / sums.weight - skew**2 / spread)
    left = freedom - n_slopes - 1
    if left < 1 or not bend_weight > 0:
        return False
    if is_long and chi2 < freedom + OTHER_SIGMA * np.sqrt(2 * freedom):
        return True

    # The reduced chi-squared less its own error, so that chance seldom widens the errors.
    misfit = (chi2 - own_slopes - bend**2 / bend_weight) / left - np.sqrt(2 / left)
    variance = max(misfit, 1.0)
    color = (own_slopes - slope**2 / slope_weight) / variance
    slope /= np.sqrt(slope_weight * variance)  # from here on, both are in units of their errors
    bend /= np.sqrt(bend_weight * variance)
    return (
        (signal > LEAST_SNR**2 * variance * (freedom + len(bands)))
        & (variance < WIDEST_VARIANCE)
        & (min(slope, 0.0) ** 2 + min(bend, 0.0) ** 2 < TREND_SIGMA**2)
        & (slope < TREND_SIGMA)
        & (bend < OTHER_SIGMA)
        & (color < n_slopes + COLOR_SIGMA * np.sqrt(2 * (n_slopes - 1)))
    )
