"""Measure a curve's traits, as `oddity_traits.py` names them. No single point can move one far."""

from __future__ import annotations

from typing import Annotated

import numpy as np

from broker_module.cleaning.nights import COMPANY_DAYS, NIGHT_DAYS, is_bright
from broker_module.compiled import step
from broker_module.compiled.alignment import aligned_record
from broker_module.compiled.vectors import WIDTH, filled, load, log, sqrt, store
from broker_module.forecast.oddity_traits import ODDITY_INPUTS, STAGES
from broker_module.forecast.quantities import Quantities
from broker_module.model.rainbow import MAX_BANDS
from broker_module.photometry import AB_ZERO_POINT, FLUX_PER_MAG

MOST_DETECTIONS = 256  # of a longer episode, the latest are measured
SCATTER = 0.04  # mag: added to each error
TOP_MAG = 0.3  # detections this near the brightest make the top
BAND_STEP = 0.3  # of ln(wavelength): about from g to r
WORST_COLOR_ERROR = 0.3  # mag: a colour that is less sure than this was not measured
SHORTEST_DAYS = 5.0  # a briefer rise or fall has no shape
KINK_DAYS = (5.5, 25.0)  # the least and most, to each side, over which a hump or notch is measured
EPISODE_DAYS = 300.0  # light this near the episode may be the same source's

# By this much a point may lie beyond what its neighbours allow, besides its error
BEND = 0.005  # mag, times the days to each of the two
DRIFT = 0.03  # mag a day, at the ends of a curve
TILT = 1.5  # mag per unit of ln(wavelength), where the neighbours are in other bands

_SHARES = np.array(list(STAGES.values()))
_FIRST, _HALF_RISE, _TOP, _FIRST_FALL, _EARLY_FALL, _HALF_FALL, _LATE_FALL, _LAST = range(WIDTH)


class Shape:
    """One curve's detections, in time order, while they are measured."""

    inputs: Annotated[Quantities, ODDITY_INPUTS.dtype]
    mjd: Annotated[np.ndarray, "f8", MOST_DETECTIONS]
    measured: Annotated[np.ndarray, "f8", MOST_DETECTIONS]  # mag
    mag: Annotated[np.ndarray, "f8", MOST_DETECTIONS]  # the same, with wild points tamed
    error: Annotated[np.ndarray, "f8", MOST_DETECTIONS]
    color: Annotated[np.ndarray, "f8", MOST_DETECTIONS]  # ln(wavelength / 6000 Angstrom)
    earlier_best: Annotated[np.ndarray, "f8", MOST_DETECTIONS]  # mag, in the same band
    band: Annotated[np.ndarray, "i8", MOST_DETECTIONS]
    before: Annotated[np.ndarray, "i8", MOST_DETECTIONS]  # the place of each one's neighbour, or -1
    after: Annotated[np.ndarray, "i8", MOST_DETECTIONS]
    band_count: Annotated[np.ndarray, "i8", MAX_BANDS]
    band_latest: Annotated[np.ndarray, "i8", MAX_BANDS]
    band_best: Annotated[np.ndarray, "f8", MAX_BANDS]
    # For each of STAGES
    centre: Annotated[np.ndarray, "f8", WIDTH]  # MJD
    reach: Annotated[np.ndarray, "f8", WIDTH]  # days
    level: Annotated[np.ndarray, "f8", WIDTH]  # mag
    slope: Annotated[np.ndarray, "f8", WIDTH]  # mag a day
    slope_error: Annotated[np.ndarray, "f8", WIDTH]
    redness: Annotated[np.ndarray, "f8", WIDTH]  # about g - r
    n: int
    brightest: int  # its place
    least_error: float  # nJy


SHAPE = aligned_record(Shape)


@step
def measure_shape(
    nights: np.ndarray, colors: np.ndarray, extinction: np.ndarray, ebv: float, shape: Shape
) -> None:
    """Fill the inputs that follow from the detections, once `ebv` of dust is taken off."""
    _gather(nights, colors, extinction, ebv, shape)
    _link(shape)
    _tame(shape)
    _release(shape)
    _rebound(shape)
    top = _summarise(shape)
    _kinks(shape, top)
    rise = top - shape.mjd[0]
    fall = shape.mjd[shape.n - 1] - top
    for k in range(WIDTH):
        span = rise if _SHARES[k] < 0 else fall
        shape.centre[k] = top + _SHARES[k] * span
        shape.reach[k] = max(span / (4 if _SHARES[k] < 0 else 8), 3.0)
    shape.reach[_TOP] = min(shape.reach[_TOP], 4.0)
    _smooth(shape)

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
    out.pace = 10 * shape.slope[_LAST]
    out.pace_error = 10 * shape.slope_error[_LAST]


@step
def _gather(
    nights: np.ndarray, colors: np.ndarray, extinction: np.ndarray, ebv: float, shape: Shape
) -> None:
    start = len(nights)
    n = 0
    while start > 0 and n < MOST_DETECTIONS:
        start -= 1
        n += is_bright(nights[start])
    shape.n = n
    shape.least_error = np.inf
    i = 0
    for night in nights[start:]:
        if is_bright(night):
            shape.mjd[i] = night.mjd
            shape.measured[i] = night.flux
            shape.mag[i] = ebv * extinction[night.band] if ebv > 0 else 0.0
            shape.error[i] = night.flux_err / (night.flux * FLUX_PER_MAG)
            shape.color[i] = colors[night.band]
            shape.band[i] = night.band
            shape.band_count[night.band] = 0
            shape.band_latest[night.band] = -1
            shape.least_error = min(shape.least_error, night.flux_err)
            i += 1
    for i in range(0, n, WIDTH):
        log_flux = log(load(shape.measured, i)) + load(shape.mag, i)
        store(shape.measured, i, AB_ZERO_POINT - log_flux * (1 / FLUX_PER_MAG))
        store(shape.mag, i, load(shape.measured, i))


@step
def _link(shape: Shape) -> None:
    """Find each detection's neighbours: in its band if that has three, else in any."""
    n = shape.n
    for i in range(n):
        band = shape.band[i]
        shape.before[i] = shape.band_latest[band]
        shape.after[i] = -1
        if shape.before[i] >= 0:
            shape.after[shape.before[i]] = i
        shape.band_latest[band] = i
        shape.band_count[band] += 1
    for i in range(n):
        if shape.band_count[shape.band[i]] < 3:
            shape.before[i] = i - 1
            shape.after[i] = i + 1 if i + 1 < n else -1


@step
def _tame(shape: Shape) -> None:
    """Pull each magnitude to near the range of its two neighbours, as a running median does.

    At an end, that range runs from the nearest neighbour to where the next two point.
    """
    mjd = shape.mjd
    for at_ends in (False, True):
        for i in range(shape.n):
            near = max(shape.before[i], shape.after[i])
            far = min(shape.before[i], shape.after[i])
            if near < 0 or (far < 0) != at_ends:
                continue
            days = abs(mjd[near] - mjd[i])
            slack = shape.error[i] + SCATTER + TILT * abs(shape.color[near] - shape.color[i])
            if at_ends:
                far = shape.after[near] if near > i else shape.before[near]
                one = other = shape.mag[near]
                if far >= 0:
                    steps = days / max(abs(mjd[far] - mjd[near]), NIGHT_DAYS)
                    other += (one - shape.mag[far]) * min(1.5 * steps, 3.0)
                slack += shape.error[near] + DRIFT * days
            else:
                one = shape.measured[near]
                other = shape.measured[far]
                slack += BEND * days * (mjd[i] - mjd[far])
                slack += TILT * abs(shape.color[far] - shape.color[i]) / 2
            tamed = max(shape.measured[i], min(one, other) - slack)
            shape.mag[i] = min(tamed, max(one, other) + slack)


@step
def _release(shape: Shape) -> None:
    """Undo a pull as far as the next or the last detection, if as recent, was pulled the same way.

    What is left of it adds to the error, most of all at an end, where nothing holds a point.
    """
    earlier = 0.0  # the pull of the detection before
    for i in range(shape.n):
        pull = shape.mag[i] - shape.measured[i]
        if pull != 0:
            confirmed = 0.0
            if i > 0 and shape.mjd[i] - shape.mjd[i - 1] < COMPANY_DAYS:
                confirmed = max(earlier / pull, 0.0)
            if i + 1 < shape.n and shape.mjd[i + 1] - shape.mjd[i] < COMPANY_DAYS:
                confirmed = max(confirmed, (shape.mag[i + 1] - shape.measured[i + 1]) / pull)
            left = pull * max(1 - 2 * confirmed, 0.0)
            shape.mag[i] = shape.measured[i] + left
            shape.error[i] += abs(left) * (2.0 if min(shape.before[i], shape.after[i]) < 0 else 0.2)
        earlier = pull


@step
def _rebound(shape: Shape) -> None:
    """The most that a detection surely lies below both an earlier and a later one of its band."""
    out = shape.inputs
    out.rebound = out.rebound_color = 0.0
    best = shape.band_best
    for backwards in (False, True):
        for i in range(shape.n):
            best[shape.band[i]] = np.inf
        for k in range(shape.n):
            i = shape.n - 1 - k if backwards else k
            band = shape.band[i]
            if backwards:
                depth = shape.mag[i] - shape.error[i] - max(best[band], shape.earlier_best[i])
                if depth > out.rebound:
                    out.rebound = depth
                    out.rebound_color = shape.color[i]
            else:
                shape.earlier_best[i] = best[band]
            best[band] = min(best[band], shape.mag[i] + shape.error[i])


@step
def _kinks(shape: Shape, top: float) -> None:
    """How far detections surely lie off the line between an earlier and a later one of the band."""
    out = shape.inputs
    mjd = shape.mjd
    mag = shape.mag
    hump = notch = -np.inf
    for i in range(shape.n):
        before = shape.before[i]
        after = shape.after[i]
        while before >= 0 and mjd[i] - mjd[before] < KINK_DAYS[0]:
            before = shape.before[before]
        while after >= 0 and mjd[after] - mjd[i] < KINK_DAYS[0]:
            after = shape.after[after]
        if min(before, after) < 0 or shape.band_count[shape.band[i]] < 3:
            continue
        lead = mjd[i] - mjd[before]
        lag = mjd[after] - mjd[i]
        if max(lead, lag) < KINK_DAYS[1]:
            below = mag[i] - (mag[before] * lag + mag[after] * lead) / (lead + lag)
            error = shape.error[i] + (shape.error[before] + shape.error[after]) / 4
            notch = max(notch, below - error - 0.001 * lead * lag)
            if mjd[before] > top - KINK_DAYS[0] and mjd[i] > top + KINK_DAYS[0]:
                hump = max(hump, -below - error - 0.001 * lead * lag)
    out.hump = hump if np.isfinite(hump) else np.nan
    out.notch = notch if np.isfinite(notch) else np.nan


@step
def _summarise(shape: Shape) -> float:
    """Say how the curve was observed, and return the date of its top."""
    n = shape.n
    brightest = 0
    color = square = error = 0.0
    for i in range(n):
        if shape.mag[i] + shape.error[i] < shape.mag[brightest] + shape.error[brightest]:
            brightest = i
        color += shape.color[i]
        square += shape.color[i] ** 2
        error += shape.error[i]
    shape.brightest = brightest
    out = shape.inputs
    out.duration = shape.mjd[n - 1] - shape.mjd[0]
    out.count = n
    out.brightness = shape.mag[brightest] - 20
    out.mean_color = color / n
    out.color_spread = np.sqrt(max(square / n - out.mean_color**2, 0.0))
    out.usual_error = error / n
    weights = days = 0.0
    for i in range(n):
        weight = max(TOP_MAG - abs(shape.mag[i] - shape.mag[brightest]), 0.0) ** 2
        weights += weight
        days += weight * (shape.mjd[i] - shape.mjd[0])
    return shape.mjd[0] + days / weights


@step
def _smooth(shape: Shape) -> None:
    """At each stage, fit mag = level + slope u + redness c, with u in reaches from its centre.

    The line may miss a point by 0.05 u^2, so it forgets distant ones. Loose priors on the slope and
    the redness make it defined for any curve.
    """
    out = shape.inputs
    zero = shape.mag[shape.brightest]
    per_day = 1 / load(shape.reach, 0)
    w = wu = wc = wuc = wm = wum = wcm = filled(0.0)  # weighted sums of products of u, c and m
    wuu = filled(1.5**-2)
    wcc = filled(0.7**-2)
    for i in range(shape.n):
        u = (shape.mjd[i] - load(shape.centre, 0)) * per_day
        c = (out.mean_color - shape.color[i]) * (1 / BAND_STEP)
        m = shape.mag[i] - zero
        miss = 0.05 * u * u
        weight = 1 / (shape.error[i] ** 2 + SCATTER**2 + (0.08 * c * c) ** 2 + miss * miss)
        w = w + weight
        wu = wu + weight * u
        wc = wc + weight * c
        wm = wm + weight * m
        wuu = wuu + weight * u * u
        wuc = wuc + weight * u * c
        wum = wum + weight * u * m
        wcc = wcc + weight * (c * c)
        wcm = wcm + weight * (c * m)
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
    lever = (u * u * cc - 2 * u * mean_c * uc + mean_c * mean_c * uu) * inverse
    store(shape.level, 0, wm / w - slope * u - redness * mean_c)
    store(shape.slope, 0, slope * per_day)
    store(shape.redness, 0, redness)
    store(shape.slope_error, 0, sqrt(cc * inverse) * per_day)
    store(out.level_error, 0, sqrt(1 / w + lever))
    store(out.color_error, 0, sqrt(uu * inverse))


@step
def shared_misfit(residuals: np.ndarray) -> float:
    """The root mean square of what successive residuals of the fit have in common."""
    total = weights = 0.0
    for i in range(1, len(residuals)):
        one = residuals[i - 1]
        other = residuals[i]
        weight = 1 / (one.error**2 + other.error**2 + 0.1**2)
        shared = min(one.mag**2, other.mag**2)
        total += weight * (shared if one.mag * other.mag > 0 else -shared)
        weights += weight
    return np.sqrt(max(total, 0.0) / weights) if weights > 0 else np.nan


@step
def other_light(points: np.ndarray, shape: Shape) -> float:
    """The light that comes and goes before and after the fitted episode.

    A flawed template leaves a steady flux, which is taken off. So are two nights, for strays.
    """
    start = shape.mjd[0] - NIGHT_DAYS
    end = shape.mjd[shape.n - 1] + NIGHT_DAYS
    peak = np.exp(FLUX_PER_MAG * (AB_ZERO_POINT - shape.measured[shape.brightest]))
    steady = shape.band_best
    for band in range(MAX_BANDS):
        steady[band] = np.inf
    total = 0.0
    counted = -np.inf
    for is_summing in (False, True):
        for point in points:
            before = start - EPISODE_DAYS < point.mjd < start
            if not (before or end < point.mjd < end + EPISODE_DAYS) or point.distrusted:
                continue
            if point.detected and point.flux > point.flux_err > 0 and point.band < MAX_BANDS:
                steady[point.band] = min(steady[point.band], point.flux + point.flux_err)
                extra = point.flux - 2 * point.flux_err - steady[point.band]
                if is_summing and extra > 0 and point.mjd > counted + NIGHT_DAYS:
                    total += min(extra / peak, 1.0)
                    counted = point.mjd
    return np.log(max(total - 1, 1.0))
