"""What the forecast is told of a curve: the fit's results, and the shape of the cleaned nights.

Only differences of times enter, and bands only by their wavelengths, so that nothing depends on the
date or on a survey's name. Every feature is squashed at the end, to be linear below 1 and nearly
logarithmic above: the factors here choose where that bend lies.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from broker_module.cleaning.nights import NIGHT_DAYS, brightest, ceiling, is_bright
from broker_module.compiled import step
from broker_module.compiled.vectors import WIDTH, if_above, load, sqrt, store
from broker_module.fitting.solutions import COORDINATES, COVARIANCE
from broker_module.forecast.trends import BEND, SLOPE, TERMS, fit_trends
from broker_module.photometry import LIMIT

# The dates of which the forecast takes a weighted mean: the last, first and brightest detections,
# the top of a parabola through the brightest, and the model's peak in its bluest and its mean band.
LAST, FIRST, TOP, VERTEX, MODEL_BLUE, MODEL_MEAN = range(6)
N_ANCHORS = 6
REACH_DAYS = 60.0  # no anchor lies farther than this from the detections

MAX_PARAMETERS = 8  # of the model's; a longer list is cut short
_HISTORY, _QUIET, _TRENDS, _MODEL, _PARAMETERS, N_FEATURES = 0, 15, 23, 55, 66, 80
_DAY = 0.2

# Where each trend is centred, and how fast it forgets: the latest days, the latest weeks, the
# start, and the top.
_CENTRES, _WANDERS = (LAST, LAST, FIRST, VERTEX), (0.5, 0.015, 0.2, 0.04)

DESCRIPTION = np.dtype(
    [
        ("anchors", "f8", N_ANCHORS),  # MJD
        ("features", "f8", N_FEATURES),
        ("flux", "f8"),  # of the brightest detection
        ("contrast", "f8"),  # the faintest that the source surely was, relative to that
    ]
)


@step
def describe(
    nights: np.ndarray,
    record: Any,
    solution: np.ndarray,
    bands: np.ndarray,
    colors: np.ndarray,
    trends: Any,
    row: Any,
) -> None:
    """Fill one fitted curve's DESCRIPTION. `colors` is each band's ln(wavelength)."""
    top, anchors, features = nights[brightest(nights)], row.anchors, row.features
    first, last, color = _history(nights, top, colors, row)
    _quiet(nights, first, last, features[_QUIET:])

    for k in range(WIDTH):
        trends.centre[k], trends.wander[k] = anchors[_CENTRES[k % 4]], _WANDERS[k % 4]
    fit_trends(nights, top.flux, colors, color, trends)
    for k in range(4):
        for j in range(TERMS):
            features[_TRENDS + 8 * k + j] = 2 * trends.normal[j, TERMS, k]
        for j in range(1, 4):
            features[_TRENDS + 8 * k + TERMS + j - 1] = 1000 * trends.normal[j, j, k]
    slope, bend = trends.normal[SLOPE, TERMS, 3], trends.normal[BEND, TERMS, 3]
    anchors[VERTEX] += min(max(5 * slope / max(-bend, 0.02), -20.0), 20.0)

    peak_flux, total, mean, bluest = 0.0, 1e-9, 0.0, np.inf
    anchors[MODEL_BLUE] = top.mjd
    for band in bands:
        if band.flux > 0:
            distance = abs(colors[band.band] - color)
            weight = min(band.flux / top.flux, 1e3) / (0.3**2 + distance**2)
            total, mean = total + weight, mean + weight * (band.mjd - top.mjd)
            peak_flux = max(peak_flux, band.flux) if distance < 0.45 else peak_flux
            if colors[band.band] < bluest:
                bluest, anchors[MODEL_BLUE] = colors[band.band], band.mjd
    anchors[MODEL_MEAN] = top.mjd + mean / total
    for k in range(VERTEX, N_ANCHORS):
        anchors[k] = min(max(anchors[k], anchors[FIRST] - REACH_DAYS), anchors[LAST] + REACH_DAYS)

    out, peak = features[_MODEL:], anchors[MODEL_MEAN]
    for k in range(MODEL_MEAN):
        out[k] = (peak - anchors[k]) * (_DAY if k < VERTEX else 3 * _DAY)
    out[5] = (peak - record.peak_bolometric_mjd) * _DAY
    out[6] = 2 * (max(peak_flux / top.flux, 0.5) - 1)
    out[7], out[8] = 5 * record.peak_blue_mjd_err, 5 * record.reduced_chi2
    out[9], out[10] = record.temperature / 2000, 100 * record.cooling_rate / record.temperature
    for j in range(1, MAX_PARAMETERS):
        value = variance = 0.0
        if j < solution.shape[1]:
            value, variance = solution[COORDINATES, j], solution[COVARIANCE + j, j]
        features[_PARAMETERS + 2 * j - 2] = (value - peak) * _DAY if j == 1 else value
        features[_PARAMETERS + 2 * j - 1] = 100 * variance

    for k in range(0, N_FEATURES, WIDTH):
        x = load(features, k)
        size = if_above(x, 0.0, x, -x)
        size = if_above(1e30, size, 8 * (sqrt(sqrt(sqrt(1 + size))) - 1), 0.0)  # NaN becomes 0
        store(features, k, if_above(x, 0.0, size, -size))


@step
def _history(nights: np.ndarray, top: Any, colors: np.ndarray, row: Any) -> tuple[int, int, float]:
    """How the detections lie. Returns the first, the last, and their mean ln(wavelength)."""
    first = last = -1
    count = visits = 0
    total = color = crest = centroid = widest = before = after = 0.0
    bluest, reddest, unit, faintest = np.inf, -np.inf, 1 / top.flux, top.flux
    for i in range(len(nights)):
        night = nights[i]
        if night.band == top.band and not night.rejected:
            faintest = min(faintest, ceiling(night))
        if not is_bright(night):
            continue
        gap = night.mjd - nights[last].mjd if last >= 0 else 0.0
        first, last = first if first >= 0 else i, i
        count, visits, widest = count + 1, visits + (gap > NIGHT_DAYS), max(widest, gap)
        if gap > NIGHT_DAYS and night.mjd < top.mjd + NIGHT_DAYS:
            before = gap
        elif gap > NIGHT_DAYS and after == 0:
            after = gap
        weight = night.flux**2 / (night.flux_err**2 + (0.1 * night.flux) ** 2)
        total, color = total + weight, color + weight * colors[night.band]
        bluest, reddest = min(bluest, colors[night.band]), max(reddest, colors[night.band])
        weight = min(night.flux * unit, 1.0) ** 8
        crest, centroid = crest + weight, centroid + weight * (night.mjd - top.mjd)
    color /= total
    start, now, anchors, out = nights[first], nights[last], row.anchors, row.features[_HISTORY:]
    anchors[FIRST], anchors[LAST] = start.mjd, now.mjd
    anchors[TOP], anchors[VERTEX] = top.mjd, top.mjd + centroid / crest
    row.flux, row.contrast = top.flux, faintest * unit

    out[0], out[1] = (now.mjd - start.mjd) * _DAY, (now.mjd - top.mjd) * _DAY
    out[2], out[3] = (top.mjd - start.mjd) * _DAY, np.sqrt(count * (visits + 1.0))
    out[4], out[5], out[6] = widest * _DAY, before * _DAY, after * _DAY
    out[7], out[8] = np.log(top.flux / 2e4) / 5, 30 * top.flux_err * unit
    out[9], out[10], out[11] = 3 * (top.flux / start.flux - 1), 3 * (top.flux / now.flux - 1), color
    out[12], out[13], out[14] = color - bluest, reddest - color, colors[top.band] - color
    return first, last, color


@step
def _quiet(nights: np.ndarray, first: int, last: int, out: np.ndarray) -> None:
    """What the non-detections before the first detection, and after the last, rule out."""
    opening = nights[first]
    lag = dark = 60.0  # days since the last of them, and since the last that was much fainter
    depth, pace, glimmer, seen = 1.0, 0.0, 0.0, False
    for night in nights[:first]:
        days, ratio = opening.mjd - night.mjd, ceiling(night) / opening.flux
        if night.rejected:
            continue
        if night.kind != LIMIT and night.flux > 2.5 * night.flux_err and days < 25:
            glimmer = max(glimmer, days)
        if ratio < 1.5:
            lag, depth, seen = days, ratio, True
        dark = days if ratio < 0.5 else dark
        pace = max(pace, (1 - np.sqrt(ratio)) / (days + 0.5))
    out[0], out[1], out[2], out[3] = seen, lag * _DAY, dark * _DAY, 10 * depth
    out[4], out[5] = 30 * pace, glimmer * _DAY
    drop = 1.5
    for night in nights[last + 1 :]:
        drop = drop if night.rejected else min(drop, ceiling(night) / nights[last].flux)
    out[6], out[7] = (nights[-1].mjd - nights[last].mjd) * _DAY, drop
