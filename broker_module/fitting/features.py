"""What the forecast is told of a curve: the fit's results, and the shape of the cleaned nights.

Only differences of times enter, and bands only by their wavelengths, so that nothing depends on the
date or on a survey's name. Fluxes are relative to the brightest detection.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from broker_module.compiled import step
from broker_module.fitting.fits import COORDINATES, COVARIANCE
from broker_module.fitting.nights import NIGHT_DAYS, brightest, ceiling, is_bright
from broker_module.fitting.solver import eliminate
from broker_module.photometry import LIMIT

# The dates of which the forecast takes a weighted mean: the last, first and brightest detections,
# the top of a parabola through the brightest, and the model's peak in its bluest and its mean band.
LAST, FIRST, TOP, VERTEX, MODEL_BLUE, MODEL_MEAN = range(6)
N_ANCHORS = 6
REACH_DAYS = 60.0  # no anchor lies farther than this from the detections

MAX_PARAMETERS = 8  # of the model's; a longer list is cut short
_HISTORY, _QUIET, _TRENDS, _MODEL, _PARAMETERS, N_FEATURES = 0, 15, 23, 55, 66, 80

# A trend is ln(flux) = level + slope u + bend u^2 + (color + reddening u) c, near one date, with u
# in tens of days and c in 0.3 of ln(wavelength). Loose priors make it defined for any curve.
TREND_TERMS = 5
TREND_SHAPE = (TREND_TERMS, 16)
_TREND_MEAN = np.array([0.0, 0.0, -0.2, 0.0, 0.0])
_TREND_PRECISION = np.array([2.0, 1.5, 0.6, 0.5, 0.25]) ** -2


@step
def _squash(days: float) -> float:
    """Linear within a few days and logarithmic beyond."""
    return np.copysign(np.log(1 + abs(days) / 5), days)


@step
def describe(
    nights: np.ndarray,
    record: Any,
    solution: np.ndarray,
    bands: np.ndarray,
    colors: np.ndarray,
    scratch: np.ndarray,
    logs: np.ndarray,
    anchors: np.ndarray,
    features: np.ndarray,
) -> float:
    """Fill one fitted curve's anchors (MJD) and features, and return its brightest flux.

    `colors` is each band's ln(wavelength), and `logs` has room for a number a night.
    """
    top = nights[brightest(nights)]
    first, last, color = _history(nights, top, colors, logs, anchors, features[_HISTORY:])
    _quiet(nights, first, last, record, features[_QUIET:])

    for k in range(4):  # the latest days, the latest weeks, the start and the top
        centre = anchors[(LAST, LAST, FIRST, VERTEX)[k]]
        out = features[_TRENDS + 8 * k :]
        _trend(nights, logs, colors, color, centre, (0.5, 0.015, 0.2, 0.06)[k], scratch, out)
    slope, bend = scratch[1, TREND_TERMS], scratch[2, TREND_TERMS]
    anchors[VERTEX] += min(max(5 * slope / max(-bend, 0.02), -20.0), 20.0)

    peak_flux, total, mean, bluest = 0.0, 1e-9, 0.0, np.inf
    anchors[MODEL_BLUE] = top.mjd
    for band in bands:
        if band.flux > 0:
            weight = min(band.flux / top.flux, 1e3) / (0.3**2 + (colors[band.band] - color) ** 2)
            total, mean = total + weight, mean + weight * (band.mjd - top.mjd)
            peak_flux = max(peak_flux, band.flux * (weight * 0.3**2 > 0.3 * band.flux / top.flux))
            if colors[band.band] < bluest:
                bluest, anchors[MODEL_BLUE] = colors[band.band], band.mjd
    anchors[MODEL_MEAN] = top.mjd + mean / total
    for k in range(VERTEX, N_ANCHORS):
        anchors[k] = min(max(anchors[k], anchors[FIRST] - REACH_DAYS), anchors[LAST] + REACH_DAYS)

    out, now, peak = features[_MODEL:], anchors[LAST], anchors[MODEL_MEAN]
    out[0], out[1] = _squash(peak - now), _squash(peak - anchors[FIRST])
    out[2], out[3] = _squash(peak - top.mjd), _squash(peak - anchors[VERTEX])
    out[4] = _squash(3 * (peak - anchors[MODEL_BLUE]))
    out[5] = _squash(peak - record.peak_bolometric_mjd)
    out[6] = np.log(max(peak_flux / top.flux, 0.5))
    out[7], out[8] = np.log(record.peak_blue_mjd_err + 0.1), np.log(record.reduced_chi2 + 0.3)
    out[9] = np.log(record.temperature)
    out[10] = _squash(500 * record.cooling_rate / record.temperature)
    out = features[_PARAMETERS:]
    for j in range(1, MAX_PARAMETERS):
        out[2 * j - 2] = out[2 * j - 1] = 0
        if j < solution.shape[1]:
            out[2 * j - 2] = (
                solution[COORDINATES, j] if j > 1 else _squash(solution[COORDINATES, j] - peak)
            )
            out[2 * j - 1] = np.log(solution[COVARIANCE + j, j] + 1e-4)
    for k in range(N_FEATURES):
        features[k] = features[k] if abs(features[k]) < 1e30 else 0
    return top.flux


@step
def _history(
    nights: np.ndarray, top: Any, colors: np.ndarray, logs: np.ndarray, anchors: Any, out: Any
) -> tuple[int, int, float]:
    """How the detections lie. Returns the first, the last, and their mean ln(wavelength)."""
    first = last = -1
    count = visits = 0
    total = color = crest = centroid = widest = before = after = 0.0
    bluest, reddest = np.inf, -np.inf
    for i in range(len(nights)):
        night = nights[i]
        measured = night.kind != LIMIT and night.flux > 2 * night.flux_err
        logs[i] = np.nan
        if is_bright(night) or (measured and not night.rejected):
            logs[i] = np.log(night.flux / top.flux)
        if not is_bright(night):
            continue
        gap = night.mjd - nights[last].mjd if last >= 0 else 0.0
        first, last = first if first >= 0 else i, i
        count, visits, widest = count + 1, visits + (gap > NIGHT_DAYS), max(widest, gap)
        if gap > NIGHT_DAYS and night.mjd < top.mjd + NIGHT_DAYS:
            before = gap
        elif gap > NIGHT_DAYS and after == 0:
            after = gap
        weight = 1 / ((night.flux_err / night.flux) ** 2 + 0.1**2)
        total, color = total + weight, color + weight * colors[night.band]
        bluest, reddest = min(bluest, colors[night.band]), max(reddest, colors[night.band])
        weight = min(night.flux / top.flux, 1.0) ** 8
        crest, centroid = crest + weight, centroid + weight * (night.mjd - top.mjd)
    color /= total
    anchors[FIRST], anchors[LAST] = nights[first].mjd, nights[last].mjd
    anchors[TOP], anchors[VERTEX] = top.mjd, top.mjd + centroid / crest

    out[0], out[1] = _squash(anchors[LAST] - anchors[FIRST]), _squash(anchors[LAST] - top.mjd)
    out[2], out[3] = _squash(top.mjd - anchors[FIRST]), np.log(count * (visits + 1.0))
    out[4], out[5], out[6] = _squash(widest), _squash(before), _squash(after)
    out[7], out[8] = np.log(top.flux), np.log(top.flux_err / top.flux + 0.03)
    out[9], out[10], out[11] = logs[first], logs[last], color
    out[12], out[13], out[14] = color - bluest, reddest - color, colors[top.band] - color
    return first, last, color


@step
def _quiet(nights: np.ndarray, first: int, last: int, record: Any, out: np.ndarray) -> None:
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
    out[0], out[1], out[2], out[3] = seen, _squash(lag), _squash(dark), np.log(depth + 0.05)
    out[4], out[5] = np.sqrt(pace), _squash(glimmer)
    drop = 1.5
    for night in nights[last + 1 :]:
        drop = drop if night.rejected else min(drop, ceiling(night) / nights[last].flux)
    out[6], out[7] = _squash(nights[-1].mjd - nights[last].mjd), drop


@step(fastmath={"contract"})
def _trend(
    nights: np.ndarray,
    logs: np.ndarray,
    colors: np.ndarray,
    color: float,
    centre: float,
    wander: float,
    normal: np.ndarray,
    out: np.ndarray,
) -> None:
    """A trend's five terms and the errors of three. It may miss a point by `wander` u^3."""
    n = TREND_TERMS
    for j in range(n):
        for k in range(n):
            normal[j, k], normal[j, n + 1 + k] = (j == k) * _TREND_PRECISION[j], j == k
        normal[j, n] = _TREND_PRECISION[j] * _TREND_MEAN[j]
    for i in range(len(nights)):
        if np.isnan(logs[i]):
            continue
        night = nights[i]
        u, c = (night.mjd - centre) / 10, (colors[night.band] - color) / 0.3
        miss = (wander * u * u * u) ** 2 + (0.08 * c * c) ** 2
        weight = 1 / ((night.flux_err / night.flux) ** 2 + 0.03**2 + miss)
        terms = (1.0, u, u * u, c, c * u, logs[i])
        for j in range(n):
            for k in range(j, n + 1):
                normal[j, k] += weight * terms[j] * terms[k]
    for j in range(n):
        for k in range(j):
            normal[j, k] = normal[k, j]
    eliminate(normal, n, 2 * n + 1)
    for j in range(n):
        out[j] = _squash(10 * normal[j, n])
    for j in range(1, 4):
        out[n + j - 1] = np.log(normal[j, n + 1 + j] + 1e-4)
