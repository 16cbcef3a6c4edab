"""The forecast of the blue maximum: the network's quantiles, and the safeguards on them."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np

from broker_module.cleaning.nights import brightest, ceiling, is_bright
from broker_module.cleaning.observed import magnitude
from broker_module.compiled import kernel, step
from broker_module.fitting.solutions import Fits
from broker_module.forecast.features import (
    DESCRIPTION,
    FIRST,
    LAST,
    MODEL_BLUE,
    N_ANCHORS,
    N_FEATURES,
    TOP,
    describe,
)
from broker_module.forecast.network import (
    BRIGHTENING,
    FIRST_GAP,
    LEVELS,
    MIDDLE,
    OFFSET,
    OFFSET_DAYS,
    OUTPUT_BOUND,
    WIDEST,
    run_network,
)
from broker_module.forecast.trends import TRENDS
from broker_module.forecast.weights import calibration_of
from broker_module.model.rainbow import Model
from broker_module.record import OK

FLOOR_DAYS = 0.3  # a smoother and a template fit of one complete curve differ by about this
LEAST_CHANCE = 0.001
BRIGHTENING_RANGE = (-0.3, 5.0)  # the brightest point may be noise, but only by so much

LOW, HIGH = MIDDLE - 2, MIDDLE + 2  # the 16% and 84% quantiles
_LOG_ODDS = np.log(LEVELS / (1 - LEVELS))

_WORK = np.dtype([("trends", TRENDS), ("days", "f8", len(LEVELS)), ("values", "f4", (2, WIDEST))])


def forecast(fits: Fits) -> None:
    """Fill the records' forecast fields, unless no forecast was trained for their model."""
    fits.forecast_version, packed = _trained(fits.model)
    if fits.forecast_version:
        run_forecast(fits, packed)


def descriptions(fits: Fits) -> np.ndarray:
    """What the network is given for each curve; zeros unless it was fitted."""
    return run_forecast(fits, np.empty(0, np.float32))


@lru_cache(maxsize=32)
def _trained(model: Model) -> tuple[str | None, Any]:
    calibration = calibration_of(model)
    return (calibration.version(), calibration.network.packed()) if calibration else (None, None)


@lru_cache(maxsize=32)
def _colors(model: Model) -> np.ndarray:
    return np.log([band.effective_wavelength / 6000 for band in model.bands.values()])


def run_forecast(fits: Fits, packed: np.ndarray) -> np.ndarray:
    """Forecast with a packed network or, given an empty one, return the descriptions."""
    described = np.zeros(1 if len(packed) else len(fits.records), DESCRIPTION)
    forecast_curves(
        *(fits.nights, fits.offsets, fits.solutions, fits.band_fits, _colors(fits.model), packed),
        *(np.zeros(1, _WORK), described, fits.records),
    )
    return described


@kernel(_nrt=False)
def forecast_curves(
    all_nights: np.ndarray,
    offsets: np.ndarray,
    solutions: np.ndarray,
    band_fits: np.ndarray,
    colors: np.ndarray,
    packed: np.ndarray,
    works: np.ndarray,
    described: np.ndarray,
    records: np.ndarray,
) -> None:
    """Forecast each fitted curve or, if `packed` is empty, only describe it."""
    work, n_band_fits = works[0], 0
    for c in range(len(records)):
        record, row = records[c], described[0 if len(packed) else c]
        if record.status != OK:
            continue
        nights = all_nights[offsets[c] : offsets[c] + record.n_nights]
        bands = band_fits[n_band_fits : n_band_fits + record.n_bands]
        n_band_fits += record.n_bands
        describe(nights, record, solutions[c], bands, colors, work.trends, row)
        if len(packed):
            for k in range(N_FEATURES):
                work.values[0, k] = row.features[k]
            run_network(packed, work.values)
            _conclude(work.values[0], row, nights, work.days, record)


@step
def _conclude(outputs: Any, row: Any, nights: np.ndarray, days: np.ndarray, record: Any) -> None:
    """Turn the outputs into the record's fields, with each quantile's `days` from the median."""
    anchors, total, mixed = row.anchors, 0.0, 0.0
    brightening = min(max(outputs[BRIGHTENING], BRIGHTENING_RANGE[0]), BRIGHTENING_RANGE[1])
    for k in range(BRIGHTENING):
        outputs[k] = np.exp(min(max(outputs[k], -OUTPUT_BOUND), OUTPUT_BOUND))
    for k in range(N_ANCHORS):
        total, mixed = total + outputs[k], mixed + outputs[k] * (anchors[k] - anchors[LAST])
    offset = OFFSET_DAYS * (outputs[OFFSET] - 1 / outputs[OFFSET]) / 2
    peak = anchors[LAST] + (mixed / total + offset)

    if peak > anchors[TOP] and anchors[MODEL_BLUE] < _latest_possible(nights) < peak:
        peak = max(anchors[MODEL_BLUE], anchors[FIRST])

    floor = _least_width(peak, row, nights, record)
    days[MIDDLE] = 0.0
    for k in range(MIDDLE):
        days[MIDDLE - k - 1] = days[MIDDLE - k] - outputs[FIRST_GAP + MIDDLE - k - 1]
        days[MIDDLE + k + 1] = days[MIDDLE + k] + outputs[FIRST_GAP + MIDDLE + k]
    early, late = max(-floor / days[LOW], 1.0), max(floor / days[HIGH], 1.0)
    for k in range(len(days)):
        days[k] *= early if k < MIDDLE else late

    # The log odds of having peaked run straight between the quantiles, and on beyond the ends.
    now, k = record.latest_mjd - peak, 1
    while k < len(days) - 1 and now > days[k]:
        k += 1
    part = (now - days[k - 1]) / (days[k] - days[k - 1])
    rising = 1 / (1 + np.exp(_LOG_ODDS[k - 1] + part * (_LOG_ODDS[k] - _LOG_ODDS[k - 1])))
    record.p_rising = min(max(rising, LEAST_CHANCE), 1 - LEAST_CHANCE)
    record.peak_mjd, record.peak_mag = peak, magnitude(row.flux) - brightening
    record.peak_mjd_lo, record.peak_mjd_hi = peak + days[LOW], peak + days[HIGH]


@step
def _latest_possible(nights: np.ndarray) -> float:
    """The peak of a source that has clearly faded lies nearer its brightest point than that night.

    The network has seen no outburst as quick as a dwarf nova's, and would still wait for its peak.
    """
    index = brightest(nights)
    top, faded = nights[index], np.inf
    for night in nights[index + 1 :]:
        if night.band == top.band and is_bright(night):
            fainter = ceiling(night) < 0.75 * (top.flux - top.flux_err)
            faded = min(faded, night.mjd) if fainter else np.inf
    return top.mjd + 0.45 * (faded - top.mjd)


@step
def _least_width(peak: float, row: Any, nights: np.ndarray, record: Any) -> float:
    """The least that the 68% interval reaches to each side, whatever the network says.

    The network has seen only transients with one peak, so for other sources its confidence is
    worth nothing.
    """
    nearest, span = np.inf, min(row.anchors[LAST] - row.anchors[FIRST], 150.0)
    for night in nights:
        nearest = min(nearest, abs(night.mjd - peak)) if is_bright(night) else nearest
    if peak > row.anchors[LAST]:
        unseen = 0.05 * nearest
    elif peak < row.anchors[FIRST]:  # found fading
        unseen = min(nearest, 1.5) + 0.25 * nearest
    else:  # in a gap
        unseen = 0.3 * max(nearest - 2, 0.0)
    misfit = 0.08 * span * min(np.sqrt(record.reduced_chi2) - 1.7, 3.0)
    flatness = 0.6 * max(span - 15, 0.0) * min((row.contrast - 0.6) / 0.4, 1.0)
    return FLOOR_DAYS + max(unseen, misfit, flatness)
