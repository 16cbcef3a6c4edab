"""What an alert might say of a source's surroundings, drawn by its class.

Few labelled curves come with surroundings, and which do depends on their class. So every view gets
made-up ones, from distributions set to match ZTF's alerts of classified sources, or gets none.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from broker_module.model.dust import PLANE_DEGREES
from broker_module.photometry import unknown_context


class Habitat(NamedTuple):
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


_SUPERNOVA = Habitat(2.2, 1.25, 0.1, 0.02, 0.6, 2.0, 0.15, 2, 0.0, 0.005)
HABITATS = {
    "SLSN": Habitat(0.5, 1.0, 0.5, 0.08, 1.8, 1.5, 0.1, 2, 0.0, 0.005),
    "TDE": Habitat(0.17, 0.7, 0.02, 0.04, -0.5, 1.2, 0.35, 4, 0.0, 0.01),
    "AGN": Habitat(0.22, 0.7, 0.01, 0.55, -0.8, 1.0, 0.65, 50, 0.0, 0.05),
    "star": Habitat(0.18, 0.8, 0.1, 0.85, 0.5, 2.6, 0.8, 250, 0.7, 0.5),
}
MISPLACED = 0.02  # share with another class's surroundings, so that none rules a class out
WITH_POSITION, WITH_ALERT = 0.5, 0.33  # shares of the views; an alert has a position too


def draw_surroundings(group: str, deep: bool, rng: np.random.Generator) -> tuple[np.void, float]:
    """A CONTEXT row, and the true E(B-V).

    `reference_mag`, `earliest_mjd` and `n_earlier` are still to be added to the curve's own
    brightest magnitude, first date and number of detections.
    """
    habitat = HABITATS.get(group, _SUPERNOVA)
    if rng.random() < MISPLACED:
        habitat = [_SUPERNOVA, *HABITATS.values()][rng.integers(len(HABITATS) + 1)]
    if rng.random() < habitat.in_disc:
        latitude = min(rng.exponential(10), 90)
    else:
        latitude = np.degrees(np.arcsin(rng.uniform(0.15 if rng.random() < 0.9 else 0.02, 1)))
    ebv = min(0.022 / np.sin(np.radians(latitude + 1)) * rng.lognormal(0, 0.7), 0.8)

    context, luck = unknown_context(1)[0], rng.random()
    if luck < WITH_POSITION:
        context["galactic_latitude"] = latitude if rng.random() < 0.9 else np.nan
        if latitude > PLANE_DEGREES and rng.random() < 0.9:
            context["ebv"] = ebv * rng.lognormal(0, 0.15)
    if luck < WITH_ALERT:
        _add_host(context, habitat, deep, rng)
        if rng.random() < 0.85:
            context["earliest_mjd"] = -rng.exponential(2) * (rng.random() < 0.4)
            context["n_earlier"] = 0
            if rng.random() < habitat.active:
                context["earliest_mjd"] = -rng.uniform(20, 400 if deep else 2800)
                context["n_earlier"] = habitat.old_detections * rng.lognormal(0, 1.4)
        context["known_star"] = rng.random() < 0.5 * habitat.catalogued
    return context, ebv


def _add_host(context: np.void, habitat: Habitat, deep: bool, rng: np.random.Generator) -> None:
    offset = habitat.offset_arcsec * rng.lognormal(0, habitat.offset_scatter)
    mag, pointlike = rng.normal(habitat.host_mag, habitat.host_scatter), habitat.pointlike
    if rng.random() < habitat.hostless:  # the nearest source has nothing to do with it
        offset, mag, pointlike = 7 * rng.lognormal(0, 0.6), rng.normal(2, 2), 0.3
    if deep and rng.random() < 0.7:  # Rubin gives only the template's light under the source
        if offset < 3:
            context["reference_mag"], context["reference_arcsec"] = mag + min(offset, 2), 0
        return
    score = rng.beta(12, 0.5) if rng.random() < pointlike else rng.beta(0.5, 4)
    score = rng.choice([score, 0.5, rng.random()], p=[0.8, 0.13, 0.07])
    context["star_score"], context["nearest_source_arcsec"] = score, np.hypot(offset, 0.05)
    if rng.random() < 0.9:
        nearest = min(offset * rng.lognormal(0, 0.3), 4 * rng.lognormal(0, 0.6))
        context["reference_arcsec"] = np.hypot(nearest, rng.rayleigh(0.08))
        context["reference_mag"] = mag
