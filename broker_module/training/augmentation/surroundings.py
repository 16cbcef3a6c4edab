"""What an alert might say of a source's surroundings, drawn by its class.

Few labelled curves come with surroundings, and which do depends on their class. So every view gets
made-up ones, from distributions set to match ZTF's alerts of classified sources, or gets none.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from broker_module.model.dust import PLANE_DEGREES
from broker_module.photometry import unknown_context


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
    "agn": Environment(
        offset_arcsec=0.22, offset_scatter=0.7, hostless=0.01, pointlike=0.55, host_mag=-0.8,
        host_scatter=1.0, active=0.65, old_detections=50, in_disc=0.0, catalogued=0.05,
    ),
    "star": Environment(
        offset_arcsec=0.18, offset_scatter=0.8, hostless=0.1, pointlike=0.85, host_mag=0.5,
        host_scatter=2.6, active=0.8, old_detections=250, in_disc=0.7, catalogued=0.5,
    ),
}  # fmt: skip
_DISTINCT = tuple(dict.fromkeys(ENVIRONMENTS.values()))

MISPLACED = 0.02  # share with another class's surroundings, so that none rules a class out
WITH_POSITION = 0.5  # share of the views
WITH_ALERT = 0.33  # the same; an alert has a position too


def draw_surroundings(
    class_name: str, deep: bool, rng: np.random.Generator
) -> tuple[np.void, float]:
    """A CONTEXT row, and the true E(B-V).

    `reference_mag`, `earliest_mjd` and `n_earlier` are still to be added to the curve's own
    brightest magnitude, first date and number of detections.
    """
    environment = ENVIRONMENTS[class_name] if class_name else _SUPERNOVA
    if rng.random() < MISPLACED:
        environment = _DISTINCT[rng.integers(len(_DISTINCT))]
    if rng.random() < environment.in_disc:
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
        _add_host(context, environment, deep, rng)
        if rng.random() < 0.85:
            days_earlier = rng.exponential(2)
            context["earliest_mjd"] = -days_earlier if rng.random() < 0.4 else 0.0
            context["n_earlier"] = 0
            if rng.random() < environment.active:
                context["earliest_mjd"] = -rng.uniform(20, 400 if deep else 2800)
                context["n_earlier"] = environment.old_detections * rng.lognormal(0, 1.4)
        context["known_star"] = rng.random() < 0.5 * environment.catalogued
    return context, ebv


def _add_host(
    context: np.void, environment: Environment, deep: bool, rng: np.random.Generator
) -> None:
    offset = environment.offset_arcsec * rng.lognormal(0, environment.offset_scatter)
    mag = rng.normal(environment.host_mag, environment.host_scatter)
    pointlike = environment.pointlike
    if rng.random() < environment.hostless:  # the nearest source has nothing to do with it
        offset = 7 * rng.lognormal(0, 0.6)
        mag = rng.normal(2, 2)
        pointlike = 0.3
    if deep and rng.random() < 0.7:  # Rubin gives only the template's light under the source
        if offset < 3:
            context["reference_mag"] = mag + min(offset, 2)
            context["reference_arcsec"] = 0
        return
    score = rng.beta(12, 0.5) if rng.random() < pointlike else rng.beta(0.5, 4)
    score = rng.choice([score, 0.5, rng.random()], p=[0.8, 0.13, 0.07])
    context["star_score"] = score
    context["nearest_source_arcsec"] = np.hypot(offset, 0.05)
    if rng.random() < 0.9:
        nearest = min(offset * rng.lognormal(0, 0.3), 4 * rng.lognormal(0, 0.6))
        context["reference_arcsec"] = np.hypot(nearest, rng.rayleigh(0.08))
        context["reference_mag"] = mag
