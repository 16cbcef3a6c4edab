"""The two traits of what the fit leaves over: its residuals, and the light of other episodes."""

from __future__ import annotations

from typing import Annotated

import numpy as np

from broker_module.cleaning.nights import NIGHT_DAYS
from broker_module.compiled import step
from broker_module.compiled.alignment import aligned_record
from broker_module.model.rainbow import MAX_BANDS
from broker_module.photometry import Point

EPISODE_DAYS = 300.0  # light this near the episode may be the same source's
TEMPLATE_SCATTER = 0.2  # of the steady flux that a flawed template leaves
STRAY_NIGHTS = 2.0  # so much other light is not yet an outburst


class OtherEpisodes:
    """The detections outside the fitted episode, summed by band."""

    flux: Annotated[np.ndarray, "f8", MAX_BANDS]
    count: Annotated[np.ndarray, "f8", MAX_BANDS]


OTHER_EPISODES = aligned_record(OtherEpisodes)


@step
def shared_misfit(residuals: np.ndarray, offset: float) -> float:
    """The root mean square of what successive residuals of the fit have in common.

    They come less the `offset` that moves the model to the last night, which one point can set.
    """
    total = weights = 0.0
    for i in range(1, len(residuals)):
        one = residuals[i - 1].mag + offset
        other = residuals[i].mag + offset
        weight = 1 / (residuals[i - 1].error ** 2 + residuals[i].error ** 2 + 0.1**2)
        shared = min(one**2, other**2)
        total += weight * (shared if one * other > 0 else -shared)
        weights += weight
    return np.sqrt(max(total, 0.0) / weights) if weights > 0 else np.nan


@step
def other_light(
    points: np.ndarray, first_mjd: float, last_mjd: float, peak_flux: float, sums: OtherEpisodes
) -> float:
    """The light that comes and goes before and after the episode between those dates.

    A flawed template leaves a steady flux, so only what lies above its band's mean is counted.
    """
    for band in range(MAX_BANDS):
        sums.flux[band] = sums.count[band] = 0.0
    for point in points:
        if _is_other(point, first_mjd, last_mjd):
            sums.flux[point.band] += point.flux
            sums.count[point.band] += 1
    nights = 0.0
    counted = -np.inf
    for point in points:
        if _is_other(point, first_mjd, last_mjd) and point.mjd > counted + NIGHT_DAYS:
            steady = (1 + TEMPLATE_SCATTER) * sums.flux[point.band] / sums.count[point.band]
            extra = point.flux - 2 * point.flux_err - steady
            if extra > 0:
                nights += min(2 * extra / peak_flux, 1.0)
                counted = point.mjd
    return np.log(1 + max(nights - STRAY_NIGHTS, 0.0))


@step(forceinline=True)
def _is_other(point: Point, first_mjd: float, last_mjd: float) -> bool:
    days_outside = max(first_mjd - point.mjd, point.mjd - last_mjd)
    is_light = point.detected and not point.distrusted and point.flux > point.flux_err > 0
    return is_light and point.band < MAX_BANDS and NIGHT_DAYS < days_outside < EPISODE_DAYS
