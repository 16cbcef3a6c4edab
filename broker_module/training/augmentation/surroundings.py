"""What an alert might say of a source's surroundings.

Few labelled curves come with surroundings, and which do depends on their class. So whether a view
has any is drawn alike for every class. It then gets its own, or those of another real source of its
class, or made-up ones; `validation/surroundings.py` sets those beside the real.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from broker_module.model.dust import PLANE_DEGREES
from broker_module.photometry import mag_of, unknown_context
from broker_module.training.datasets.sample import contexts_of


class Environment(NamedTuple):
    """Where the sources of a class are found. Their host may be a galaxy, or the star itself."""

    offset_arcsec: float  # median distance from the host
    offset_scatter: float  # of its logarithm
    hostless: float  # share whose host is too faint for the catalogue
    pointlike: float  # share of the hosts that look like stars
    host_mag: float  # the host's magnitude less the source's at its brightest
    host_scatter: float
    active: float  # share with detections long before
    old_detections: float  # their median number
    in_disc: float  # share that belongs to the Milky Way's disc
    catalogued: float  # share that brokers find in catalogues of stars


_SUPERNOVA = Environment(
    offset_arcsec=2.2, offset_scatter=1.25, hostless=0.1, pointlike=0.02, host_mag=0.6,
    host_scatter=2.0, active=0.15, old_detections=2, in_disc=0.0, catalogued=0.005,
)  # fmt: skip
# A class that has no entry is not learned, since its probability would rest on a guess. Objects of
# no class are given a supernova's surroundings.
ENVIRONMENTS = {
    "ia": _SUPERNOVA,
    "ii": _SUPERNOVA,
    "ibc": _SUPERNOVA,
    "slsn": Environment(
        offset_arcsec=0.5, offset_scatter=1.0, hostless=0.5, pointlike=0.08, host_mag=1.8,
        host_scatter=1.5, active=0.1, old_detections=2, in_disc=0.0, catalogued=0.005,
    ),
    "tde": Environment(
        offset_arcsec=0.17, offset_scatter=0.7, hostless=0.02, pointlike=0.04, host_mag=-0.5,
        host_scatter=1.2, active=0.35, old_detections=4, in_disc=0.0, catalogued=0.01,
    ),
    # Kilonovae and fast blue transients lie in galaxies, and most afterglows in none that is seen.
    "fast": _SUPERNOVA._replace(offset_arcsec=2.0, hostless=0.4, active=0.08),
    "agn": Environment(
        offset_arcsec=0.22, offset_scatter=0.7, hostless=0.01, pointlike=0.55, host_mag=-0.8,
        host_scatter=1.0, active=0.65, old_detections=50, in_disc=0.0, catalogued=0.05,
    ),
    "star": Environment(
        offset_arcsec=0.18, offset_scatter=0.8, hostless=0.1, pointlike=0.85, host_mag=0.5,
        host_scatter=2.6, active=0.8, old_detections=250, in_disc=0.7, catalogued=0.5,
    ),
}  # fmt: skip
_NOTHING_KNOWN = unknown_context(1)[0]
_DISTINCT = tuple(dict.fromkeys(ENVIRONMENTS.values()))

MISPLACED = 0.02  # share with another class's surroundings, so that none rules a class out
WITH_POSITION = 0.5  # share of the views
WITH_ALERT = 0.33  # the same; an alert has a position too


def relative_surroundings(known: np.ndarray, points: np.ndarray) -> np.void | None:
    """A real OBJECT's surroundings in the form that `draw_surroundings` gives; None if unknown."""
    if np.isnan([known["nearest_source_arcsec"], known["reference_mag"]]).all():
        return None
    context = contexts_of(known, position=True, surroundings=True)[0]
    found = points[points["detected"]]
    context["reference_mag"] -= mag_of(found["flux"].max())
    context["earliest_mjd"] = np.minimum(context["earliest_mjd"] - found["mjd"][0], 0)
    context["n_earlier"] = np.maximum(context["n_earlier"] - len(found), 0)
    return context


def draw_surroundings(
    class_name: str, deep: bool, rng: np.random.Generator, real: np.void | None = None
) -> tuple[np.void, float]:
    """A CONTEXT row, and the true E(B-V). What `real` surroundings lack is made up.

    `reference_mag`, `earliest_mjd` and `n_earlier` are still to be added to the curve's own
    brightest magnitude, first date and number of detections.
    """
    environment = ENVIRONMENTS[class_name] if class_name else _SUPERNOVA
    if rng.random() < MISPLACED:
        environment = _DISTINCT[rng.integers(len(_DISTINCT))]
        real = None
    real = _NOTHING_KNOWN if real is None else real
    if np.isfinite(real["galactic_latitude"]):
        latitude = min(abs(real["galactic_latitude"]) * rng.lognormal(0, 0.15), 90)
    elif rng.random() < environment.in_disc:
        latitude = min(rng.exponential(10), 90)
    else:
        latitude = np.degrees(np.arcsin(rng.uniform(0.15 if rng.random() < 0.9 else 0.02, 1)))
    ebv = min(0.022 / np.sin(np.radians(latitude + 1)) * rng.lognormal(0, 0.7), 0.8)

    context = unknown_context(1)[0]
    draw = rng.random()
    if draw < WITH_POSITION:
        context["galactic_latitude"] = latitude if rng.random() < 0.9 else np.nan
        if latitude > PLANE_DEGREES and rng.random() < 0.9:
            context["ebv"] = ebv * rng.lognormal(0, 0.15)
    if draw < WITH_ALERT:
        _add_host(context, environment, deep, real, rng)
        if rng.random() < 0.85:
            _add_past(context, environment, deep, real, rng)
        context["known_star"] = rng.random() < 0.5 * environment.catalogued
    return context, ebv


def _add_host(
    context: np.void, environment: Environment, deep: bool, real: np.void, rng: np.random.Generator
) -> None:
    offset = environment.offset_arcsec * rng.lognormal(0, environment.offset_scatter)
    mag = rng.normal(environment.host_mag, environment.host_scatter)
    pointlike = environment.pointlike
    if rng.random() < environment.hostless:  # the nearest source has nothing to do with it
        offset = 7 * rng.lognormal(0, 0.6)
        mag = rng.normal(2, 2)
        pointlike = 0.3
    score = rng.beta(12, 0.5) if rng.random() < pointlike else rng.beta(0.5, 4)
    # Real values are blurred a little, or the network would know each source by them.
    offset = _or_else(real["nearest_source_arcsec"] * rng.lognormal(0, 0.2), offset)
    mag = _or_else(real["reference_mag"] + rng.normal(0, 0.4), mag)
    score = _or_else(real["star_score"], score)
    if deep and rng.random() < 0.7:  # Rubin gives only the template's light under the source
        if offset < 3:
            context["reference_mag"] = mag + min(offset, 2)
            context["reference_arcsec"] = 0
        return
    draw = rng.random()
    context["star_score"] = score if draw < 0.84 else 0.5 if draw < 0.95 else rng.random()
    context["nearest_source_arcsec"] = np.hypot(offset, 0.05)
    if rng.random() < 0.9:
        nearest = min(offset * rng.lognormal(0, 0.3), 4 * rng.lognormal(0, 0.6))
        nearest = _or_else(real["reference_arcsec"] * rng.lognormal(0, 0.2), nearest)
        context["reference_arcsec"] = np.hypot(nearest, rng.rayleigh(0.08))
        context["reference_mag"] = mag


def _add_past(
    context: np.void, environment: Environment, deep: bool, real: np.void, rng: np.random.Generator
) -> None:
    earliest = -rng.exponential(2) if rng.random() < 0.4 else 0.0
    count = 0.0
    if rng.random() < environment.active:
        earliest = -rng.uniform(20, 400 if deep else 2800)
        count = environment.old_detections * rng.lognormal(0, 1.4)
    context["earliest_mjd"] = _or_else(real["earliest_mjd"] * rng.lognormal(0, 0.3), earliest)
    context["n_earlier"] = _or_else(real["n_earlier"] * rng.lognormal(0, 0.3), count)


def _or_else(real: float, made_up: float) -> float:
    return made_up if np.isnan(real) else real
