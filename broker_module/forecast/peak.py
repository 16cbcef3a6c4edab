"""From the curve network's outputs to the classes, each class's peak, and their mixture."""

from __future__ import annotations

from typing import Annotated, Any

import numpy as np
from numba import literal_unroll

from broker_module.cleaning.nights import brightest, ceiling, is_bright
from broker_module.compiled import step
from broker_module.compiled.alignment import aligned_record
from broker_module.compiled.vectors import WIDTH, Vector, exp, filled, if_above, load, store, total
from broker_module.forecast.distance import doubt_dim_classes
from broker_module.forecast.features import Curve, Description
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
from broker_module.forecast.quantities import Quantities
from broker_module.model.flux import padded
from broker_module.schema.classes import CLASSES, PROBABILITIES, TRANSIENTS
from broker_module.schema.record import OK, PEAK_NOT_SEEN, FitRecord

FLOOR_DAYS = 0.3  # a smoother and a template fit of one complete curve differ by about this
LEAST_CHANCE = 0.001
BRIGHTENING_RANGE = (-0.3, 5.0)  # the brightest point may be noise, but only by so much
HIDING_GAP_DAYS = 20.0  # a peak in a longer gap between detections was not seen

_N_ANCHORS = len(ANCHORS)
_N_LEVELS = len(LEVELS)
_N_CLASSES = len(CLASSES)
_N_TRANSIENTS = len(TRANSIENTS)
_CLASS_LANES = padded(_N_CLASSES)
_TRANSIENT_LANES = padded(_N_TRANSIENTS)
_LOG_ODDS = np.log(LEVELS / (1 - LEVELS))
_REPORTED = np.array([MEDIAN, LOW, HIGH])  # in the order of a class's mjd, mjd_lo and mjd_hi
_BISECTIONS = 13


class PeakWork:
    """Each class has a lane of some vectors. Dates are days after the last detection."""

    outputs: Annotated[Quantities, OUTPUTS.dtype]
    raised: Annotated[Quantities, OUTPUTS.dtype]  # e to each output
    probabilities: Annotated[np.ndarray, "f8", _CLASS_LANES]
    shares: Annotated[np.ndarray, "f8", _TRANSIENT_LANES]  # of the transients, summing to 1
    quantiles: Annotated[np.ndarray, "f8", (_N_LEVELS, _TRANSIENT_LANES)]
    slopes: Annotated[np.ndarray, "f8", (_N_LEVELS - 1, _TRANSIENT_LANES)]  # of the log odds
    early: Annotated[np.ndarray, "f8", len(_REPORTED)]  # a bracket around each quantile reported
    late: Annotated[np.ndarray, "f8", len(_REPORTED)]


PEAK_WORK = aligned_record(PeakWork)


@step(forceinline=True)
def bounded_exp(x: Vector) -> Vector:
    """e to a vector of outputs that are logarithms. NaN stays NaN."""
    return exp(if_above(x, LOG_BOUND, LOG_BOUND, if_above(-LOG_BOUND, x, -LOG_BOUND, x)))


@step
def forecast_peak(
    curve: Curve, description: Description, work: PeakWork, class_peaks: np.ndarray
) -> None:
    """Fill the record's classes and peak date, and each class's date and interval."""
    record = curve.record
    last = description.anchors[LAST]
    quantiles = work.quantiles
    for k in range(0, len(work.outputs.vector), WIDTH):
        store(work.raised.vector, k, bounded_exp(load(work.outputs.vector, k)))
    doubt_dim_classes(curve.context, description.brightest_mag, work.outputs.class_odds)
    _classify(work, record)
    _class_quantiles(curve, description, work)
    for k in range(_N_TRANSIENTS):
        for j in range(len(_REPORTED)):
            class_peaks[j, k] = last + quantiles[_REPORTED[j], k]

    _share_out(work, record.n_classes)
    for j in range(_N_LEVELS - 1):
        for k in range(0, _TRANSIENT_LANES, WIDTH):
            gap = load(quantiles, (j + 1, k)) - load(quantiles, (j, k))
            store(work.slopes, (j, k), (_LOG_ODDS[j + 1] - _LOG_ODDS[j]) / gap)
    early = work.early
    late = work.late
    for j in range(len(_REPORTED)):
        early[j] = late[j] = quantiles[_REPORTED[j], 0]
        for days in quantiles[_REPORTED[j]]:
            early[j] = min(early[j], days)
            late[j] = max(late[j], days)
    for _ in range(_BISECTIONS):  # side by side, so that the processor can overlap them
        for j in range(len(_REPORTED)):
            middle = (early[j] + late[j]) / 2
            passed = _chance_peaked(work, middle) > LEVELS[_REPORTED[j]]
            early[j] = early[j] if passed else middle
            late[j] = middle if passed else late[j]
    record.peak_mjd = last + early[0]
    record.peak_mjd_lo = last + early[1]
    record.peak_mjd_hi = last + late[2]
    rising = 1 - _chance_peaked(work, record.latest_mjd - last)
    record.p_rising = min(max(rising, LEAST_CHANCE), 1 - LEAST_CHANCE)


@step
def _classify(work: PeakWork, record: FitRecord) -> None:
    """Set the probability of each class that the network gives odds for. The others stay NaN."""
    odds = work.outputs.class_odds
    probabilities = work.probabilities
    greatest = -np.inf
    record.n_classes = 0
    for value in odds:
        if not np.isnan(value):
            greatest = max(greatest, value)
            record.n_classes += 1
    for k in range(_CLASS_LANES):
        is_known = k < _N_CLASSES and not np.isnan(odds[k])
        probabilities[k] = odds[k] - greatest if is_known else -np.inf
    for k in range(0, _CLASS_LANES, WIDTH):
        store(probabilities, k, exp(load(probabilities, k)))
    _normalise(probabilities)
    for k in range(_N_CLASSES):
        if np.isnan(odds[k]):
            probabilities[k] = np.nan
    _publish(probabilities, record)


@step
def _publish(probabilities: np.ndarray, record: Any) -> None:
    """Copy each class's probability to the field of its name."""
    k = 0
    for field in literal_unroll(PROBABILITIES):
        record[field] = probabilities[k]
        k += 1  # noqa: SIM113 (numba unrolls only a plain loop)


@step
def _share_out(work: PeakWork, n_classes: int) -> None:
    """Weigh the transient classes that have a date: equally, if no classes were learned."""
    quantiles = work.quantiles
    dated = 0
    for k in range(_TRANSIENT_LANES - 1, -1, -1):
        work.shares[k] = 0.0
        if k < _N_TRANSIENTS and not np.isnan(quantiles[MEDIAN, k]):
            dated = k
            if n_classes == 0:
                work.shares[k] = 1.0
            elif work.probabilities[k] > 0:
                work.shares[k] = work.probabilities[k]
    _normalise(work.shares)
    for k in range(_TRANSIENT_LANES):
        if work.shares[k] == 0:  # it counts for nothing, but must hold numbers
            for j in range(_N_LEVELS):
                quantiles[j, k] = quantiles[j, dated]


@step(forceinline=True)
def _normalise(weights: np.ndarray) -> None:
    whole = 0.0
    for k in range(0, len(weights), WIDTH):
        whole += total(load(weights, k))
    for k in range(0, len(weights), WIDTH):
        store(weights, k, load(weights, k) / whole)


@step
def _class_quantiles(curve: Curve, description: Description, work: PeakWork) -> None:
    anchors = description.anchors
    raised = work.raised
    quantiles = work.quantiles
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

        gaps = raised.peak_gap[k]
        floor = _least_width(peak, description, curve)
        early = max(floor / (gaps[LOW] + gaps[LOW + 1]), 1.0)
        late = max(floor / (gaps[MEDIAN] + gaps[MEDIAN + 1]), 1.0)
        quantiles[MEDIAN, k] = peak - anchors[LAST]
        for j in range(MEDIAN, 0, -1):
            quantiles[j - 1, k] = quantiles[j, k] - early * gaps[j - 1]
        for j in range(MEDIAN, _N_LEVELS - 1):
            quantiles[j + 1, k] = quantiles[j, k] + late * gaps[j]


@step(forceinline=True)
def _chance_peaked(work: PeakWork, days: float) -> float:
    """The mixture's. A class's log odds run straight between its quantiles, and on beyond them."""
    chance = 0.0
    for k in range(0, _TRANSIENT_LANES, WIDTH):
        log_odds = filled(0.0)
        for j in range(_N_LEVELS - 1):
            after = days - load(work.quantiles, (j, k))
            line = _LOG_ODDS[j] + after * load(work.slopes, (j, k))
            log_odds = if_above(after, 0.0 if j else -np.inf, line, log_odds)
        chance += total(load(work.shares, k) / (1 + exp(-log_odds)))
    return chance


@step
def forecast_peak_mag(
    description: Description, work: PeakWork, brightest_ahead: float, record: FitRecord
) -> None:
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
def flag_unseen_peak(nights: np.ndarray, record: FitRecord) -> None:
    """Judge by the forecast's date, or by the model's own where there is no forecast."""
    peak = record.peak_blue_mjd if np.isnan(record.peak_mjd) else record.peak_mjd
    before = -np.inf
    after = record.latest_mjd
    for night in nights:
        if is_bright(night) and night.mjd <= peak:
            before = max(before, night.mjd)
        elif is_bright(night):
            after = min(after, night.mjd)
    record.flags &= ~PEAK_NOT_SEEN
    if peak < after and after - before > HIDING_GAP_DAYS:
        record.flags |= PEAK_NOT_SEEN


@step
def _latest_possible(nights: np.ndarray) -> float:
    """The peak of a source that has clearly faded lies nearer its brightest point than that night.

    Few transients are as quick as a dwarf nova, and the network might still wait for its peak.
    """
    index = brightest(nights)
    top = nights[index]
    faded = np.inf
    for night in nights[index + 1 :]:
        if night.band == top.band and is_bright(night):
            fainter = ceiling(night) < 0.75 * (top.flux - top.flux_err)
            faded = min(faded, night.mjd) if fainter else np.inf
    return top.mjd + 0.45 * (faded - top.mjd)


@step
def _least_width(peak: float, description: Description, curve: Curve) -> float:
    """The days that the 68% interval must reach to each side, whatever the network says.

    A curve that hides its peak has no true date to learn from. A network that knows no classes has
    not seen sources that are flat, or fit badly, either.
    """
    anchors = description.anchors
    span = min(anchors[LAST] - anchors[FIRST], 150.0)
    if peak > anchors[LAST]:
        unseen = 0.05 * (peak - anchors[LAST])
    elif peak < anchors[FIRST]:  # found fading
        unseen = min(anchors[FIRST] - peak, 1.5) + 0.25 * (anchors[FIRST] - peak)
    else:  # in a gap
        unseen = 0.3 * max(_days_to_detection(curve.nights, peak) - 2, 0.0)
    if curve.record.n_classes or curve.record.status != OK:
        return FLOOR_DAYS + unseen
    misfit = 0.08 * span * min(np.sqrt(curve.record.reduced_chi2) - 1.7, 3.0)
    flatness = 0.6 * max(span - 15, 0.0) * min((description.contrast - 0.6) / 0.4, 1.0)
    return FLOOR_DAYS + max(unseen, misfit, flatness)


@step
def _days_to_detection(nights: np.ndarray, mjd: float) -> float:
    """To the nearest one, earlier or later."""
    nearest = np.inf
    for night in nights:
        if is_bright(night):
            nearest = min(nearest, abs(night.mjd - mjd))
            if night.mjd > mjd:
                break
    return nearest
