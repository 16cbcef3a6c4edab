"""Measure the traits of a curve's shape and colour, as `oddity_traits.py` names them."""

from __future__ import annotations

from typing import Annotated

import numpy as np

from broker_module.compiled import step
from broker_module.compiled.alignment import aligned_record
from broker_module.compiled.vectors import WIDTH, filled, load, sqrt, store
from broker_module.forecast.oddity_detections import MOST_DETECTIONS, SCATTER, Detections
from broker_module.forecast.oddity_traits import ODDITY_INPUTS, STAGES
from broker_module.forecast.quantities import Quantities
from broker_module.model.rainbow import MAX_BANDS

TOP_MAG = 0.3  # detections this near the brightest make the top
BAND_STEP = 0.3  # of ln(wavelength): about from g to r
WORST_COLOR_ERROR = 0.3  # mag: a colour that is less sure than this was not measured
SHORTEST_DAYS = 5.0  # a briefer rise or fall has no shape
KINK_DAYS = (5.5, 25.0)  # the least and most, to each side, over which a hump or notch is measured

_SHARES = np.array(list(STAGES.values()))
_FIRST, _HALF_RISE, _TOP, _FIRST_FALL, _EARLY_FALL, _HALF_FALL, _LATE_FALL, _LAST = range(WIDTH)


class Shape:
    """Working memory for one curve's traits."""

    inputs: Annotated[Quantities, ODDITY_INPUTS.dtype]
    earlier_best: Annotated[np.ndarray, "f8", MOST_DETECTIONS]  # mag, in each detection's band
    well_before: Annotated[np.ndarray, "i8", MOST_DETECTIONS]  # of each, as `_kinks` found it
    band_best: Annotated[np.ndarray, "f8", MAX_BANDS]
    # For each of STAGES
    centre: Annotated[np.ndarray, "f8", WIDTH]  # MJD
    reach: Annotated[np.ndarray, "f8", WIDTH]  # days
    level: Annotated[np.ndarray, "f8", WIDTH]  # mag
    slope: Annotated[np.ndarray, "f8", WIDTH]  # mag a day
    slope_error: Annotated[np.ndarray, "f8", WIDTH]
    redness: Annotated[np.ndarray, "f8", WIDTH]  # about g - r
    peak_mag: float  # of the detection that is most surely the brightest


SHAPE = aligned_record(Shape)


@step
def measure_shape(seen: Detections, shape: Shape) -> None:
    """Fill the inputs that follow from the detections alone."""
    _rebound(seen, shape)
    top = _summarise(seen, shape)
    _kinks(seen, shape, top)
    rise = top - seen.mjd[0]
    fall = seen.mjd[seen.n - 1] - top
    for k in range(WIDTH):
        span = rise if _SHARES[k] < 0 else fall
        shape.centre[k] = top + _SHARES[k] * span
        shape.reach[k] = max(span / (4 if _SHARES[k] < 0 else 8), 3.0)
    shape.reach[_TOP] = min(shape.reach[_TOP], 4.0)
    _smooth(seen, shape)

    out = shape.inputs
    peak = shape.level[_TOP]
    if_fell = 0.0 if fall > SHORTEST_DAYS else np.nan
    if_rose = 0.0 if rise > SHORTEST_DAYS else np.nan
    for k in range(WIDTH):
        if out.color_error[k] > WORST_COLOR_ERROR:
            shape.redness[k] = np.nan
    out.rise_time = np.log(1 + rise)
    out.growth = shape.level[_FIRST] - peak
    out.half_rise = shape.level[_HALF_RISE] - peak + if_rose
    out.fading = shape.level[_LAST] - peak
    for k in range(_FIRST_FALL, _LAST):  # from here on, their distances from the straight line
        shape.level[k] -= peak + _SHARES[k] * out.fading + if_fell
    out.first_fall = shape.level[_FIRST_FALL]
    out.early_fall = shape.level[_EARLY_FALL]
    out.half_fall = shape.level[_HALF_FALL]
    out.late_fall = shape.level[_LATE_FALL]
    out.top_color = shape.redness[_TOP]
    out.middle_color = shape.redness[_HALF_FALL] - shape.redness[_TOP] + if_fell
    out.reddening = shape.redness[_LAST] - shape.redness[_TOP] + if_fell
    out.steepest_fall = _steepest_fall(seen, shape)
    out.pace = 10 * shape.slope[_LAST]
    out.pace_error = 10 * shape.slope_error[_LAST]


@step
def _rebound(seen: Detections, shape: Shape) -> None:
    """The most that a detection surely lies below both an earlier and a later one of its band."""
    out = shape.inputs
    out.rebound = out.rebound_color = 0.0
    best = shape.band_best
    for backwards in (False, True):
        for i in range(seen.n):
            best[seen.band[i]] = np.inf
        for k in range(seen.n):
            i = seen.n - 1 - k if backwards else k
            band = seen.band[i]
            if backwards:
                depth = seen.mag[i] - seen.error[i] - max(best[band], shape.earlier_best[i])
                if depth > out.rebound:
                    out.rebound = depth
                    out.rebound_color = seen.color[i]
            else:
                shape.earlier_best[i] = best[band]
            best[band] = min(best[band], seen.mag[i] + seen.error[i])


@step
def _kinks(seen: Detections, shape: Shape, top: float) -> None:
    """How far detections surely lie off the line between an earlier and a later one of the band."""
    out = shape.inputs
    mjd = seen.mjd
    mag = seen.mag
    hump = notch = -np.inf
    for i in range(seen.n):
        before = shape.well_before[i] = _well_before(seen, i)
        after = seen.after[i]
        while after >= 0 and mjd[after] - mjd[i] < KINK_DAYS[0]:
            after = seen.after[after]
        if min(before, after) < 0 or seen.band_count[seen.band[i]] < 3:
            continue
        lead = mjd[i] - mjd[before]
        lag = mjd[after] - mjd[i]
        if max(lead, lag) < KINK_DAYS[1]:
            below = mag[i] - (mag[before] * lag + mag[after] * lead) / (lead + lag)
            error = seen.error[i] + (seen.error[before] + seen.error[after]) / 4
            notch = max(notch, below - error - 0.001 * lead * lag)
            if mjd[before] > top - KINK_DAYS[0] and mjd[i] > top + KINK_DAYS[0]:
                hump = max(hump, -below - error - 0.001 * lead * lag)
    out.hump = hump if np.isfinite(hump) else np.nan
    out.notch = notch if np.isfinite(notch) else np.nan


@step
def _steepest_fall(seen: Detections, shape: Shape) -> float:
    """The fastest that it surely fades in one band, in mag per 10 days."""
    fall = -np.inf
    for i in range(seen.n - 1):  # nothing has borne the latest out yet
        before = shape.well_before[i]
        if before >= 0 and seen.band[before] == seen.band[i]:
            faded = seen.mag[i] - seen.mag[before] - (seen.error[i] + seen.error[before]) / 2
            fall = max(fall, 10 * faded / (seen.mjd[i] - seen.mjd[before]))
    return fall if np.isfinite(fall) else np.nan


@step(forceinline=True)
def _well_before(seen: Detections, i: int) -> int:
    """The place of the nearest neighbour that is about a week or more earlier, or -1."""
    before = seen.before[i]
    while before >= 0 and seen.mjd[i] - seen.mjd[before] < KINK_DAYS[0]:
        before = seen.before[before]
    return before


@step
def _summarise(seen: Detections, shape: Shape) -> float:
    """Say how the curve was observed, and return the date of its top."""
    n = seen.n
    brightest = 0
    color = square = error = 0.0
    for i in range(n):
        if seen.mag[i] + seen.error[i] < seen.mag[brightest] + seen.error[brightest]:
            brightest = i
        color += seen.color[i]
        square += seen.color[i] ** 2
        error += seen.error[i]
    shape.peak_mag = seen.mag[brightest]
    out = shape.inputs
    out.duration = seen.mjd[n - 1] - seen.mjd[0]
    out.count = n
    out.brightness = seen.mag[brightest] - 20
    out.mean_color = color / n
    out.color_spread = np.sqrt(max(square / n - out.mean_color**2, 0.0))
    out.usual_error = error / n
    weights = days = 0.0
    for i in range(n):
        weight = max(TOP_MAG - abs(seen.mag[i] - seen.mag[brightest]), 0.0) ** 2
        weights += weight
        days += weight * (seen.mjd[i] - seen.mjd[0])
    return seen.mjd[0] + days / weights


@step
def _smooth(seen: Detections, shape: Shape) -> None:
    """At each stage, fit mag = level + slope u + redness c, with u in reaches from its centre.

    The line may miss a point by 0.05 u^2, so it forgets distant ones. Loose priors on the slope and
    the redness make it defined for any curve. Where the bands were seen on different nights, that
    miss would pass for a colour: so the redness that it alone gives is added to the error.
    """
    out = shape.inputs
    zero = shape.peak_mag
    per_day = 1 / load(shape.reach, 0)
    w = wu = wc = wuc = wm = wum = wcm = filled(0.0)  # weighted sums of products of u, c and m
    wx = wux = wcx = filled(0.0)  # and of the miss, x
    wuu = filled(1.5**-2)
    wcc = filled(0.7**-2)
    for i in range(seen.n):
        u = (seen.mjd[i] - load(shape.centre, 0)) * per_day
        c = (out.mean_color - seen.color[i]) * (1 / BAND_STEP)
        m = seen.mag[i] - zero
        miss = 0.05 * u * u
        weight = 1 / (seen.error[i] ** 2 + SCATTER**2 + (0.08 * c * c) ** 2 + miss * miss)
        w = w + weight
        wu = wu + weight * u
        wc = wc + weight * c
        wm = wm + weight * m
        wuu = wuu + weight * u * u
        wuc = wuc + weight * u * c
        wum = wum + weight * u * m
        wcc = wcc + weight * (c * c)
        wcm = wcm + weight * (c * m)
        wx = wx + weight * miss
        wux = wux + weight * miss * u
        wcx = wcx + weight * miss * c
    u = wu / w  # the means; the sums below are about them
    mean_c = wc / w
    uu = wuu - wu * u
    uc = wuc - wc * u
    cc = wcc - wc * mean_c
    um = wum - wm * u
    cm = wcm - wm * mean_c
    inverse = 1 / (uu * cc - uc * uc)
    slope = (um * cc - cm * uc) * inverse
    redness = (cm * uu - um * uc) * inverse
    false_redness = ((wcx - wx * mean_c) * uu - (wux - wx * u) * uc) * inverse
    lever = (u * u * cc - 2 * u * mean_c * uc + mean_c * mean_c * uu) * inverse
    store(shape.level, 0, wm / w - slope * u - redness * mean_c)
    store(shape.slope, 0, slope * per_day)
    store(shape.redness, 0, redness)
    store(shape.slope_error, 0, sqrt(cc * inverse) * per_day)
    store(out.level_error, 0, sqrt(1 / w + lever))
    store(out.color_error, 0, sqrt(uu * inverse + 2 * false_redness * false_redness))
