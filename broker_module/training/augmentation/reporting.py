"""How a survey might have reported a view: which nights, and its non-detections in which form."""

from __future__ import annotations

import numpy as np

from broker_module.photometry import DETECTION, DETECTION_SNR, FORCED, LIMIT, POINT, flux_of
from broker_module.schema.classes import VARIABLES
from broker_module.training.augmentation.views import RUBIN_SKY, TO_RUBIN, UNKNOWN_BAND, View
from broker_module.training.datasets.sample import join

# How often non-detections come as limits, not at all, or as forced fluxes: in the order of KINDS
SHALLOW_STYLES = (0.55, 0.25, 0.2)
DEEP_STYLES = (0.12, 0.18, 0.7)
JOINED_SHARE = 0.05  # of ZTF's transients, whose rise Rubin saw too
_IA_RISE = 17.5  # rest-frame days from first light to B maximum


def reported(view: View, class_name: str, rng: np.random.Generator) -> np.ndarray:
    """The points that a broker gets of an object. `class_name` is empty if not known."""
    if not (view.points["detected"] & (view.points["flux"] > 0)).any():
        return view.points
    styles = DEEP_STYLES if view.is_deep else SHALLOW_STYLES
    style = int(np.searchsorted(np.cumsum(styles), rng.random()))
    points = (
        view.points if style == DETECTION else _with_non_detections(view, class_name, style, rng)
    )
    points = _thinned(points, view.peak_mjd, rng)
    if style == DETECTION:  # the marginal points of a catalogue stay, as they do in YSE's
        marginal = (points["kind"] == DETECTION) & (points["flux"] > 4 * points["flux_err"])
        points = points[points["detected"] | marginal]
    missed = ~points["detected"] & (points["kind"] != LIMIT)
    points["kind"][missed] = style
    if style == LIMIT:
        points["flux"][missed] = DETECTION_SNR * points["flux_err"][missed]
    points["kind"][points["detected"]] = FORCED if style == FORCED else DETECTION
    return points


def _with_non_detections(
    view: View, class_name: str, style: int, rng: np.random.Generator
) -> np.ndarray:
    """Make up the visits that a set leaves out and, for forced fluxes, what lies under limits."""
    points = view.points.copy()
    found = points[points["detected"] & (points["flux"] > 0)]
    recent = found[found["mjd"] > view.peak_mjd - 150]
    is_transient = class_name not in VARIABLES and len(recent) > 0
    found = recent if is_transient else found
    start = found["mjd"][0]

    nights = np.empty(0)
    is_faint = ~points["detected"] & (points["flux"] < 4 * points["flux_err"])
    if np.count_nonzero(is_faint | (points["kind"] == LIMIT)) < 2:
        nights = np.arange(-35.0, min(found["mjd"][-1] - start, 400) + 20)
        nights = nights[(rng.random(len(nights)) < rng.uniform(0.1, 0.6)) & (nights != 0)]
        if rng.random() < 0.25:  # the Moon was in the way
            nights[nights < 0] -= rng.exponential(10)
        nights = np.append(nights, nights[rng.random(len(nights)) < 0.6] + 0.04)
    n_shallow = len(nights)
    if is_transient and not view.is_deep and rng.random() < JOINED_SHARE:
        nights = np.append(nights, -np.flatnonzero(rng.random(30) < 0.25) - 1.3)
    visits = np.zeros(len(nights), POINT)
    deep = np.arange(len(nights)) >= n_shallow
    visits["mjd"] = start + nights
    visits["kind"] = FORCED
    visits["band"] = rng.choice(found["band"], len(nights))
    sky = min(view.sky, 1.2 * found["flux_err"].min()) * rng.lognormal(0, 0.25)
    visits["flux_err"] = sky * rng.lognormal(0.1, 0.45, len(nights))

    limits = np.flatnonzero(points["kind"] == LIMIT) if style == FORCED else np.empty(0, int)
    dates = np.append(visits["mjd"], points["mjd"][limits])
    if is_transient:
        flux = _transient_flux(view, found, class_name == "ia", dates, rng)
    else:
        following = found["mjd"].searchsorted(dates).clip(max=len(found) - 1)
        is_near = np.abs(found["mjd"][following] - dates) < 3
        flux = np.where(is_near, found["flux"][following], 0.0)
    under = np.minimum(flux[len(visits) :], 0.6 * points["flux"][limits])
    points["flux"][limits] = rng.normal(under, points["flux_err"][limits])
    points["kind"][limits] = FORCED

    flux = flux[: len(visits)]
    visits["band"][deep] = TO_RUBIN[visits["band"][deep]]
    visits["flux_err"][deep] = np.hypot(RUBIN_SKY, 0.02 * flux[deep])
    visits["flux"] = rng.normal(flux, visits["flux_err"])
    visits["detected"] = visits["flux"] > DETECTION_SNR * visits["flux_err"]
    # The survey's own visits are kept only if they miss the source, as the real ones did.
    visits = visits[(deep | ~visits["detected"]) & (visits["band"] != UNKNOWN_BAND)]
    points = join([visits, points]).points
    return points[np.argsort(points["mjd"], kind="stable")]


def _transient_flux(
    view: View, found: np.ndarray, is_ia: bool, dates: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """A guess at the flux on other dates than those of the detections `found`.

    Before them the source rose as (1 - x^2)^2, x being the fraction of the rise still to come.
    """
    first = found[0]
    lead = max(view.peak_mjd - found["mjd"][0], 0.5)
    peak = flux_of(view.peak_mag) if np.isfinite(view.peak_mag) else found["flux"].max()
    rise = lead / np.sqrt(1 - np.sqrt(min(first["flux"] / peak, 0.85)))
    if is_ia:
        rise = _IA_RISE * (1 + view.redshift if view.redshift > 0 else 1.05)
    rise = lead + max(rise * rng.lognormal(0, 0.1) - lead, 1) * rng.lognormal(0, 0.2)
    to_come = np.minimum((lead + first["mjd"] - dates) / rise, 1)
    rising = first["flux"] * ((1 - to_come**2) / (1 - (lead / rise) ** 2)) ** 2
    fading = np.exp(np.minimum(found["mjd"][-1] - dates, 0) / 30)
    later = np.interp(dates, found["mjd"], found["flux"]) * fading
    return np.where(dates < first["mjd"], rising, later) * rng.lognormal(0, 0.1, len(dates))


def _thinned(points: np.ndarray, peak_mjd: float, rng: np.random.Generator) -> np.ndarray:
    """Lose nights, a band, the start of the curve or a season."""
    phase = points["mjd"] - peak_mjd
    keep = np.ones(len(points), bool)
    if rng.random() < 0.45:
        night = np.cumsum(np.diff(phase, prepend=phase[0]) > 0.4)
        keep &= (rng.random(night[-1] + 1) < rng.uniform(0.35, 0.95))[night]
    if rng.random() < 0.3:
        keep &= rng.random(len(points)) < 0.8
    if rng.random() < 0.06:
        keep &= points["band"] != rng.choice(points["band"])
    detections = phase[points["detected"]]
    draw = rng.random()
    if draw < 0.1:  # found late
        keep &= phase > rng.choice(detections) - 0.3
    elif draw < 0.16:  # a gap
        start = rng.uniform(min(detections[0], 0) - 10, 0)
        keep &= (phase < start) | (phase > start + np.exp(rng.uniform(np.log(10), np.log(150))))
    return points[keep]
