"""A curve's detections in magnitudes, each wild one pulled in to where its neighbours allow."""

from __future__ import annotations

from typing import Annotated

import numpy as np

from broker_module.cleaning.nights import COMPANY_DAYS, NIGHT_DAYS, is_bright
from broker_module.compiled import step
from broker_module.compiled.alignment import aligned_record
from broker_module.compiled.vectors import WIDTH, load, log, store
from broker_module.model.rainbow import MAX_BANDS
from broker_module.photometry import AB_ZERO_POINT, FLUX_PER_MAG

MOST_DETECTIONS = 256  # of a longer episode, the latest are taken
SCATTER = 0.04  # mag: added to each error

# By this much a point may lie beyond what its neighbours allow, besides its error
BEND = 0.005  # mag, times the days to each of the two
DRIFT = 0.03  # mag a day, at the ends of a curve
TILT = 1.5  # mag per unit of ln(wavelength), where the neighbours are in other bands


class Detections:
    """One curve's detections in time order, one for each band and night."""

    mjd: Annotated[np.ndarray, "f8", MOST_DETECTIONS]
    measured: Annotated[np.ndarray, "f8", MOST_DETECTIONS]  # mag
    mag: Annotated[np.ndarray, "f8", MOST_DETECTIONS]  # the same, with wild points tamed
    error: Annotated[np.ndarray, "f8", MOST_DETECTIONS]
    color: Annotated[np.ndarray, "f8", MOST_DETECTIONS]  # ln(wavelength / 6000 Angstrom)
    band: Annotated[np.ndarray, "i8", MOST_DETECTIONS]
    before: Annotated[np.ndarray, "i8", MOST_DETECTIONS]  # the place of each one's neighbour, or -1
    after: Annotated[np.ndarray, "i8", MOST_DETECTIONS]
    band_count: Annotated[np.ndarray, "i8", MAX_BANDS]
    band_latest: Annotated[np.ndarray, "i8", MAX_BANDS]
    n: int
    least_error: float  # nJy


DETECTIONS = aligned_record(Detections)


@step
def tame_detections(
    nights: np.ndarray, colors: np.ndarray, extinction: np.ndarray, ebv: float, seen: Detections
) -> None:
    """Fill `seen` from the nights, with `ebv` of dust taken off."""
    _gather(nights, colors, extinction, ebv, seen)
    _link(seen)
    _tame(seen)
    _release(seen)


@step
def _gather(
    nights: np.ndarray, colors: np.ndarray, extinction: np.ndarray, ebv: float, seen: Detections
) -> None:
    start = len(nights)
    n = 0
    while start > 0 and n < MOST_DETECTIONS:
        start -= 1
        n += is_bright(nights[start])
    seen.n = n
    seen.least_error = np.inf
    i = 0
    for night in nights[start:]:
        if is_bright(night):
            seen.mjd[i] = night.mjd
            seen.measured[i] = night.flux
            seen.mag[i] = ebv * extinction[night.band] if ebv > 0 else 0.0
            seen.error[i] = night.flux_err / (night.flux * FLUX_PER_MAG)
            seen.color[i] = colors[night.band]
            seen.band[i] = night.band
            seen.band_count[night.band] = 0
            seen.band_latest[night.band] = -1
            seen.least_error = min(seen.least_error, night.flux_err)
            i += 1
    for i in range(0, n, WIDTH):
        log_flux = log(load(seen.measured, i)) + load(seen.mag, i)
        store(seen.measured, i, AB_ZERO_POINT - log_flux * (1 / FLUX_PER_MAG))
        store(seen.mag, i, load(seen.measured, i))


@step
def _link(seen: Detections) -> None:
    """Find each detection's neighbours: in its band if that has three, else in any."""
    n = seen.n
    for i in range(n):
        band = seen.band[i]
        seen.before[i] = seen.band_latest[band]
        seen.after[i] = -1
        if seen.before[i] >= 0:
            seen.after[seen.before[i]] = i
        seen.band_latest[band] = i
        seen.band_count[band] += 1
    for i in range(n):
        if seen.band_count[seen.band[i]] < 3:
            seen.before[i] = i - 1
            seen.after[i] = i + 1 if i + 1 < n else -1


@step
def _tame(seen: Detections) -> None:
    """Pull each magnitude to near the range of its two neighbours, as a running median does.

    At an end, that range runs from the nearest neighbour to where the next two point.
    """
    mjd = seen.mjd
    for at_ends in (False, True):
        for i in range(seen.n):
            near = max(seen.before[i], seen.after[i])
            far = min(seen.before[i], seen.after[i])
            if near < 0 or (far < 0) != at_ends:
                continue
            days = abs(mjd[near] - mjd[i])
            slack = seen.error[i] + SCATTER + TILT * abs(seen.color[near] - seen.color[i])
            if at_ends:
                far = seen.after[near] if near > i else seen.before[near]
                one = other = seen.mag[near]
                if far >= 0:
                    steps = days / max(abs(mjd[far] - mjd[near]), NIGHT_DAYS)
                    other += (one - seen.mag[far]) * min(1.5 * steps, 3.0)
                slack += seen.error[near] + DRIFT * days
            else:
                one = seen.measured[near]
                other = seen.measured[far]
                slack += BEND * days * (mjd[i] - mjd[far])
                slack += TILT * abs(seen.color[far] - seen.color[i]) / 2
            tamed = max(seen.measured[i], min(one, other) - slack)
            seen.mag[i] = min(tamed, max(one, other) + slack)


@step
def _release(seen: Detections) -> None:
    """Undo a pull as far as the next or the last detection, if as recent, was pulled the same way.

    What is left of it adds to the error, most of all at an end, where nothing holds a point.
    """
    earlier = 0.0  # the pull of the detection before
    for i in range(seen.n):
        pull = seen.mag[i] - seen.measured[i]
        if pull != 0:
            confirmed = 0.0
            if i > 0 and seen.mjd[i] - seen.mjd[i - 1] < COMPANY_DAYS:
                confirmed = max(earlier / pull, 0.0)
            if i + 1 < seen.n and seen.mjd[i + 1] - seen.mjd[i] < COMPANY_DAYS:
                confirmed = max(confirmed, (seen.mag[i + 1] - seen.measured[i + 1]) / pull)
            left = pull * max(1 - 2 * confirmed, 0.0)
            seen.mag[i] = seen.measured[i] + left
            seen.error[i] += abs(left) * (2.0 if min(seen.before[i], seen.after[i]) < 0 else 0.2)
        earlier = pull
