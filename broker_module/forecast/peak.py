"""From the curve network's outputs to the classes, each class's peak, and their mixture."""

from __future__ import annotations

from typing import Any

import numpy as np

from broker_module.cleaning.nights import brightest, ceiling, is_bright
from broker_module.compiled import step
from broker_module.compiled.alignment import aligned_record
from broker_module.compiled.vectors import WIDTH, exp, filled, if_above, load, store, total
from broker_module.forecast.features import Curve
from broker_module.forecast.outputs import (
    ANCHORS,
    BRIGHTEST,
    FIRST,
    HIGH,
    LAST,
    LEVELS,
    LOG_BOUND,
    LOW,
    MEDIAN,
    MODEL_BLUE,
    OFFSET_DAYS,
    OUTPUTS,
    WIDTH_MAG,
)
from broker_module.schema.classes import TRANSIENTS
from broker_module.schema.record import PEAK_NOT_SEEN

FLOOR_DAYS = 0.3  # a smoother and a template fit of one complete curve differ by about this
LEAST_CHANCE = 0.001
BRIGHTENING_RANGE = (-0.3, 5.0)  # the brightest point may be noise, but only by so much
HIDING_GAP_DAYS = 20.0  # a peak in a longer gap between detections was not seen

_N_ANCHORS, _N_LEVELS, _N_TRANSIENTS = len(ANCHORS), len(LEVELS), len(TRANSIENTS)
_LOG_ODDS = np.log(LEVELS / (1 - LEVELS))
_REPORTED = np.array([MEDIAN, LOW, HIGH])  # in the order of a class's mjd, mjd_lo and mjd_hi
_BISECTIONS = 13

# One class a lane. Dates are days after the last detection.
PEAK_WORK = aligned_record(
    [
        ("outputs", OUTPUTS.dtype),
        ("raised", OUTPUTS.dtype),  # e to each output
        ("shares", "f8", WIDTH),  # of the transient classes, summing to 1
        ("quantiles", "f8", (_N_LEVELS, WIDTH)),
        ("slopes", "f8", (_N_LEVELS - 1, WIDTH)),  # of the log odds between them
        ("early", "f8", len(_REPORTED)),  # a bracket around each of the mixture's quantiles
        ("late", "f8", len(_REPORTED)),
    ]
)


@step(forceinline=True)
def bounded_exp(x: Any) -> Any:
    """e to a vector of outputs that are logarithms. NaN stays NaN."""
    return exp(if_above(x, LOG_BOUND, LOG_BOUND, if_above(-LOG_BOUND, x, -LOG_BOUND, x)))


@step
def forecast_peak(curve: Curve, description: Any, work: Any, class_peaks: np.ndarray) -> None:
    """Fill the record's classes and peak date, and each class's date and interval."""
    record, last, quantiles = curve.record, description.anchors[LAST], work.quantiles
    for k in range(0, len(work.outputs.vector), WIDTH):
        store(work.raised.vector, k, bounded_exp(load(work.outputs.vector, k)))
    _classify(work, record)
    _class_quantiles(curve, description, work)
    for k in range(_N_TRANSIENTS):
        for j in range(len(_REPORTED)):
            class_peaks[j, k] = last + quantiles[_REPORTED[j], k]

    for j in range(_N_LEVELS - 1):
        gap = load(quantiles, (j + 1, 0)) - load(quantiles, (j, 0))
        store(work.slopes, (j, 0), (_LOG_ODDS[j + 1] - _LOG_ODDS[j]) / gap)
    early, late = work.early, work.late
    for j in range(len(_REPORTED)):
        early[j] = late[j] = quantiles[_REPORTED[j], 0]
        for days in quantiles[_REPORTED[j]]:
            early[j], late[j] = min(early[j], days), max(late[j], days)
    for _ in range(_BISECTIONS):  # side by side, so that the processor can overlap them
        for j in range(len(_REPORTED)):
            middle = (early[j] + late[j]) / 2
            passed = _chance_peaked(work, middle) > LEVELS[_REPORTED[j]]
            early[j], late[j] = early[j] if passed else middle, middle if passed else late[j]
    record.peak_mjd, record.peak_mjd_lo, record.peak_mjd_hi = (
        last + early[0],
        last + early[1],
        last + late[2],
    )
    rising = 1 - _chance_peaked(work, record.latest_mjd - last)
    record.p_rising = min(max(rising, LEAST_CHANCE), 1 - LEAST_CHANCE)


@step
def _classify(work: Any, record: Any) -> None:
    """The classes' probabilities, and the transients' shares; equal if no classes were learned."""
    odds, shares = work.outputs.class_odds, work.shares
    greatest = odds[0]
    for value in odds:
        greatest = max(greatest, value)
    store(shares, 0, -np.inf)
    for k in range(len(odds)):
        shares[k] = odds[k] - greatest
    store(shares, 0, exp(load(shares, 0)))
    store(shares, 0, load(shares, 0) / total(load(shares, 0)))
    record.p_ia, record.p_ii, record.p_ibc, record.p_slsn = (
        shares[0],
        shares[1],
        shares[2],
        shares[3],
    )
    record.p_tde, record.p_agn, record.p_star = shares[4], shares[5], shares[6]
    for k in range(WIDTH):
        shares[k] = 0.0 if k >= _N_TRANSIENTS else shares[k] if shares[k] >= 0 else 1.0
    store(shares, 0, load(shares, 0) / total(load(shares, 0)))


@step
def _class_quantiles(curve: Curve, description: Any, work: Any) -> None:
    anchors, raised, quantiles = description.anchors, work.raised, work.quantiles
    latest = _latest_possible(curve.nights)
    for k in range(_N_TRANSIENTS):
        weight = mixed = 0.0
        for j in range(_N_ANCHORS):
            weight += raised.anchor_weight[k, j]
            mixed += raised.anchor_weight[k, j] * (anchors[j] - anchors[LAST])
        offset = OFFSET_DAYS * (raised.peak_offset[k] - 1 / raised.peak_offset[k]) / 2
        peak = anchors[LAST] + (mixed / weight + offset)
        if peak > anchors[BRIGHTEST] and anchors[MODEL_BLUE] < latest < peak:
            peak = max(anchors[MODEL_BLUE], anchors[FIRST])

        gaps, floor = raised.peak_gap[k], _least_width(peak, description, curve)
        early = max(floor / (gaps[LOW] + gaps[LOW + 1]), 1.0)
        late = max(floor / (gaps[MEDIAN] + gaps[MEDIAN + 1]), 1.0)
        quantiles[MEDIAN, k] = peak - anchors[LAST]
        for j in range(MEDIAN, 0, -1):
            quantiles[j - 1, k] = quantiles[j, k] - early * gaps[j - 1]
        for j in range(MEDIAN, _N_LEVELS - 1):
            quantiles[j + 1, k] = quantiles[j, k] + late * gaps[j]
    for j in range(_N_LEVELS):
        for k in range(_N_TRANSIENTS, WIDTH):  # the spare lanes have no share
            quantiles[j, k] = quantiles[j, 0]


@step(forceinline=True)
def _chance_peaked(work: Any, days: float) -> float:
    """The mixture's. A class's log odds run straight between its quantiles, and on beyond them."""
    log_odds = filled(0.0)
    for j in range(_N_LEVELS - 1):
        after = days - load(work.quantiles, (j, 0))
        line = _LOG_ODDS[j] + after * load(work.slopes, (j, 0))
        log_odds = if_above(after, 0.0 if j else -np.inf, line, log_odds)
    return total(load(work.shares, 0) / (1 + exp(-log_odds)))


@step
def forecast_peak_mag(description: Any, work: Any, brightest_ahead: float, record: Any) -> None:
    """The maximum is no fainter than the outlook, nor, if it is yet to come, than the source."""
    brightening = min(max(work.outputs.brightening, BRIGHTENING_RANGE[0]), BRIGHTENING_RANGE[1])
    mag = description.brightest_mag - brightening
    faintest = brightest_ahead
    if record.peak_mjd > description.anchors[LAST]:
        faintest = min(faintest, description.brightest_mag)
        faintest = record.mag if record.mag < faintest else faintest
    record.peak_mag = min(mag, faintest)
    record.peak_mag_lo = record.peak_mag - WIDTH_MAG * work.raised.peak_bright_width
    record.peak_mag_hi = mag + WIDTH_MAG * work.raised.peak_faint_width


@step
def flag_unseen_peak(nights: np.ndarray, record: Any) -> None:
    """Judge by the forecast's date, or by the model's own where there is no forecast."""
    peak = record.peak_blue_mjd if np.isnan(record.peak_mjd) else record.peak_mjd
    before, after = -np.inf, record.latest_mjd
    for night in nights:
        if is_bright(night) and night.mjd <= peak:
            before = max(before, night.mjd)
        elif is_bright(night):
            after = min(after, night.mjd)
    unseen = peak < after and after - before > HIDING_GAP_DAYS
    record.flags = record.flags & ~PEAK_NOT_SEEN | PEAK_NOT_SEEN * unseen


@step
def _latest_possible(nights: np.ndarray) -> float:
    """The peak of a source that has clearly faded lies nearer its brightest point than that night.

    Few transients are as quick as a dwarf nova, and the network might still wait for its peak.
    """
    index = brightest(nights)
    top, faded = nights[index], np.inf
    for night in nights[index + 1 :]:
        if night.band == top.band and is_bright(night):
            fainter = ceiling(night) < 0.75 * (top.flux - top.flux_err)
            faded = min(faded, night.mjd) if fainter else np.inf
    return top.mjd + 0.45 * (faded - top.mjd)


@step
def _least_width(peak: float, description: Any, curve: Curve) -> float:
    """The days that the 68% interval must reach to each side, whatever the network says.

    A curve that hides its peak has no true date to learn from. A network that knows no classes has
    not seen sources that are flat, or fit badly, either.
    """
    anchors = description.anchors
    nearest, span = np.inf, min(anchors[LAST] - anchors[FIRST], 150.0)
    for night in curve.nights:
        nearest = min(nearest, abs(night.mjd - peak)) if is_bright(night) else nearest
    if peak > anchors[LAST]:
        unseen = 0.05 * nearest
    elif peak < anchors[FIRST]:  # found fading
        unseen = min(nearest, 1.5) + 0.25 * nearest
    else:  # in a gap
        unseen = 0.3 * max(nearest - 2, 0.0)
    if not np.isnan(curve.record.p_ia):
        return FLOOR_DAYS + unseen
    misfit = 0.08 * span * min(np.sqrt(curve.record.reduced_chi2) - 1.7, 3.0)
    flatness = 0.6 * max(span - 15, 0.0) * min((description.contrast - 0.6) / 0.4, 1.0)
    return FLOOR_DAYS + max(unseen, misfit, flatness)
