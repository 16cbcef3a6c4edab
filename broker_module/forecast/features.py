"""The curve network's features, as `inputs.py` names them."""

from __future__ import annotations

from typing import Annotated, NamedTuple

import numpy as np

from broker_module.cleaning.nights import NIGHT_DAYS, Night, brightest, ceiling, is_bright
from broker_module.cleaning.reasons import ULTRAVIOLET
from broker_module.compiled import step
from broker_module.compiled.alignment import aligned_record
from broker_module.fitting.solutions import COORDINATES, COVARIANCE
from broker_module.forecast.changes import describe_changes
from broker_module.forecast.distance import describe_distance
from broker_module.forecast.inputs import FEATURES, PARAMETERS
from broker_module.forecast.outputs import (
    ANCHORS,
    BRIGHTEST,
    FIRST,
    LAST,
    MODEL_BLUE,
    MODEL_MEAN,
    VERTEX,
)
from broker_module.forecast.quantities import Quantities
from broker_module.forecast.trends import TREND_WORK, Trends, describe_trends
from broker_module.model.flux import FIRST_TERM, T0
from broker_module.photometry import LIMIT, Context, mag_of
from broker_module.schema.record import MIXED_SIGN, MULTIPLE_EPISODES, PREVIOUSLY_ACTIVE, FitRecord

REACH_DAYS = 60.0  # no anchor lies farther than this from the detections
_N_PARAMETERS = len(PARAMETERS)
_RECURRENT = MULTIPLE_EPISODES | PREVIOUSLY_ACTIVE


class Description:
    """What the curve network is told of one curve, and the dates that its answers count from."""

    features: Annotated[Quantities, FEATURES.dtype]
    anchors: Annotated[np.ndarray, "f8", len(ANCHORS)]  # MJD
    brightest_mag: float
    contrast: float  # the feature of that name, which the network overwrites
    trends: Annotated[Trends, TREND_WORK]


DESCRIPTION = aligned_record(Description)

magnitude = step(mag_of)


class Curve(NamedTuple):
    """One curve's part of a `Fits`. With too few points for a fit, its solution is NaN."""

    nights: np.ndarray
    record: FitRecord
    solution: np.ndarray
    band_fits: np.ndarray
    context: Context


@step
def describe(curve: Curve, colors: np.ndarray, description: Description) -> None:
    """Fill a DESCRIPTION, but for the features of residuals. `colors` has one for each band."""
    nights = curve.nights
    features = description.features
    top = nights[brightest(nights)]
    description.brightest_mag = magnitude(top.flux)
    first, last = _detections(nights, top, colors, description)
    _non_detections(nights, first, last, features)
    features.rise_rate = curve.record.rise_rate
    describe_changes(nights, first, last, colors, features)
    describe_trends(nights, top.flux, colors, description.trends, description.anchors, features)
    _model(curve, top, colors, description)
    _cleaning(curve, features)
    _surroundings(curve, description.brightest_mag, features)
    last_mag = magnitude(nights[last].flux)
    describe_distance(curve.context, curve.record, description.brightest_mag, last_mag, features)


@step
def _detections(
    nights: np.ndarray, top: Night, colors: np.ndarray, description: Description
) -> tuple[int, int]:
    """How the detections lie. Returns the places of the first and the last."""
    first = last = -1
    count = visits = 0
    total = color = crest = centroid = widest = before = after = 0.0
    bluest = np.inf
    reddest = -np.inf
    unit = 1 / top.flux
    faintest = top.flux
    for i in range(len(nights)):
        night = nights[i]
        if night.band == top.band and not night.rejected:
            faintest = min(faintest, ceiling(night))
        if not is_bright(night):
            continue
        gap = night.mjd - nights[last].mjd if last >= 0 else 0.0
        first = first if first >= 0 else i
        last = i
        count += 1
        visits += gap > NIGHT_DAYS
        widest = max(widest, gap)
        if gap > NIGHT_DAYS and night.mjd < top.mjd + NIGHT_DAYS:
            before = gap
        elif gap > NIGHT_DAYS and after == 0:
            after = gap
        weight = night.flux**2 / (night.flux_err**2 + (0.1 * night.flux) ** 2)
        total += weight
        color += weight * colors[night.band]
        bluest = min(bluest, colors[night.band])
        reddest = max(reddest, colors[night.band])
        weight = min(night.flux * unit, 1.0) ** 8
        crest += weight
        centroid += weight * (night.mjd - top.mjd)
    color /= total
    start = nights[first]
    end = nights[last]
    anchors = description.anchors
    out = description.features
    anchors[FIRST] = start.mjd
    anchors[LAST] = end.mjd
    anchors[BRIGHTEST] = top.mjd
    anchors[VERTEX] = top.mjd + centroid / crest

    out.duration = end.mjd - start.mjd
    out.sampling = np.sqrt(count * (visits + 1.0))
    out.until_brightest = top.mjd - start.mjd
    out.since_brightest = end.mjd - top.mjd
    out.widest_gap = widest
    out.gap_before_brightest = before
    out.gap_after_brightest = after
    out.brightness = np.log(top.flux / 2e4)
    out.brightest_error = top.flux_err * unit
    out.growth = top.flux / start.flux - 1
    out.decline = top.flux / end.flux - 1
    out.mean_color = color
    out.brightest_color = colors[top.band] - color
    out.blue_reach = color - bluest
    out.red_reach = reddest - color
    out.contrast = description.contrast = faintest * unit
    return first, last


@step
def _non_detections(nights: np.ndarray, first: int, last: int, out: Quantities) -> None:
    """What the nights before the first detection, and after the last, rule out."""
    opening = nights[first]
    out.seen_quiet = out.least_pace = out.glimmer = 0.0
    out.quiet_lag = out.dark_lag = 60.0
    out.quiet_depth = 1.0
    out.drop = 1.5
    for night in nights[:first]:
        days = opening.mjd - night.mjd
        ratio = ceiling(night) / opening.flux
        if night.rejected:
            continue
        if night.kind != LIMIT and night.flux > 2.5 * night.flux_err and days < 25:
            out.glimmer = max(out.glimmer, days)
        if ratio < 1.5:
            out.seen_quiet = 1.0
            out.quiet_lag = days
            out.quiet_depth = ratio
        if ratio < 0.5:
            out.dark_lag = days
        out.least_pace = max(out.least_pace, (1 - np.sqrt(ratio)) / (days + 0.5))
    for night in nights[last + 1 :]:
        if not night.rejected:
            out.drop = min(out.drop, ceiling(night) / nights[last].flux)
    out.since_detection = nights[-1].mjd - nights[last].mjd


@step
def _model(curve: Curve, top: Night, colors: np.ndarray, description: Description) -> None:
    """The fitted model's peaks, which are also anchors, and its parameters."""
    anchors = description.anchors
    out = description.features
    record = curve.record
    peak_flux = 0.0
    total = 1e-9
    mean = 0.0
    bluest = np.inf
    anchors[MODEL_BLUE] = top.mjd
    for band in curve.band_fits:
        if band.flux > 0:
            distance = abs(colors[band.band] - out.mean_color)
            weight = min(band.flux / top.flux, 1e3) / (0.3**2 + distance**2)
            total += weight
            mean += weight * (band.mjd - top.mjd)
            peak_flux = max(peak_flux, band.flux) if distance < 0.45 else peak_flux
            if colors[band.band] < bluest:
                bluest = colors[band.band]
                anchors[MODEL_BLUE] = band.mjd
    anchors[MODEL_MEAN] = top.mjd + mean / total
    for k in range(VERTEX, MODEL_MEAN + 1):
        anchors[k] = min(max(anchors[k], anchors[FIRST] - REACH_DAYS), anchors[LAST] + REACH_DAYS)

    peak = anchors[MODEL_MEAN]
    solution = curve.solution
    out.peak_after_last = peak - anchors[LAST]
    out.peak_after_first = peak - anchors[FIRST]
    out.peak_after_brightest = peak - top.mjd
    out.peak_after_vertex = peak - anchors[VERTEX]
    out.peak_after_blue = peak - anchors[MODEL_BLUE]
    out.peak_after_bolometric = peak - record.peak_bolometric_mjd
    out.peak_excess = max(peak_flux / top.flux, 0.5) - 1
    out.peak_error = record.peak_g_mjd_err
    out.reduced_chi2 = record.reduced_chi2
    out.temperature = record.latest_temperature
    out.cooling = record.latest_cooling_rate / record.latest_temperature
    out.t0_after_peak = solution[COORDINATES, T0] - peak
    out.t0_variance = solution[COVARIANCE + T0, T0]
    for k in range(_N_PARAMETERS):
        j = FIRST_TERM + k
        exists = FIRST_TERM + k < solution.shape[1]
        out.parameter[k] = solution[COORDINATES, j] if exists else 0.0
        out.parameter_variance[k] = solution[COVARIANCE + j, j] if exists else 0.0


@step
def _cleaning(curve: Curve, out: Quantities) -> None:
    record = curve.record
    used = 0
    for night in curve.nights:
        # Cleaning explains these detections, so they are no sign of a variable source.
        is_explained = night.offset < 0 or (night.detected and night.reason == ULTRAVIOLET)
        used += night.count * (is_bright(night) or is_explained)
    out.mixed_sign = record.flags & MIXED_SIGN > 0
    out.recurrent = record.flags & _RECURRENT == _RECURRENT
    out.unused_share = max(1 - (used + 2) / record.n_detections, 0.0)


@step
def _surroundings(curve: Curve, brightest_mag: float, out: Quantities) -> None:
    """What is not known stays NaN here, and becomes 0 in the network."""
    context = curve.context
    record = curve.record
    out.has_latitude = np.isfinite(context.galactic_latitude)
    out.near_plane = 1 / (1 + (context.galactic_latitude / 10) ** 2)
    out.ebv = context.ebv
    out.has_catalog = np.isfinite(context.nearest_source_arcsec + context.star_score)
    out.on_catalog_source = out.has_catalog / (1 + context.nearest_source_arcsec**2)
    out.on_star = out.on_catalog_source * context.star_score
    out.has_reference = np.isfinite(context.reference_arcsec + context.reference_mag)
    out.on_reference = out.has_reference / (1 + (context.reference_arcsec / 0.5) ** 2)
    near = 1 / (1 + (context.reference_arcsec / 3) ** 2)
    out.over_reference = near * (context.reference_mag - brightest_mag)
    out.has_past = np.isfinite(context.earliest_mjd)
    out.past_days = record.first_detection_mjd - context.earliest_mjd
    out.past_detections = context.n_earlier / record.n_detections - 1
    out.known_star = context.known_star
