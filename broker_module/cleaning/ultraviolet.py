"""Ultraviolet nights that may not lie on the black body.

Metal lines absorb most of a cool supernova's ultraviolet light, while a hot source's is the best
measure of its temperature. Cleaning holds back the doubtful nights, and the fit has the last word.
"""

from __future__ import annotations

import numpy as np

from broker_module.cleaning.nights import NIGHT_DAYS, REACH_DAYS, ceiling, is_bright, set_aside
from broker_module.cleaning.reasons import ULTRAVIOLET
from broker_module.compiled import step

BLUEST_OPTICAL = 3500.0  # Angstrom
AGREES = 0.7  # ultraviolet light under this fraction of what is expected has been absorbed


@step
def hold_back_ultraviolet(nights: np.ndarray, wavelength: np.ndarray) -> None:
    """Set aside all of a date's ultraviolet nights if one is much fainter than the optical."""
    for i, night in enumerate(nights):
        if wavelength[night.band] > BLUEST_OPTICAL or night.rejected:
            continue
        if ceiling(night) < AGREES * _optical_flux(nights, i, wavelength):
            for direction in (-1, 1):
                k = i
                while 0 <= k < len(nights) and abs(nights[k].mjd - night.mjd) < NIGHT_DAYS:
                    if wavelength[nights[k].band] <= BLUEST_OPTICAL:
                        set_aside(nights[k], ULTRAVIOLET)
                    k += direction


@step
def _optical_flux(nights: np.ndarray, i: int, wavelength: np.ndarray) -> float:
    """The flux of the optical detection nearest in time to night `i`, or 0 if none is near."""
    flux = 0.0
    nearest = REACH_DAYS
    for direction in (-1, 1):
        k = i + direction
        while 0 <= k < len(nights) and abs(nights[k].mjd - nights[i].mjd) < nearest:
            if wavelength[nights[k].band] > BLUEST_OPTICAL and is_bright(nights[k]):
                flux = nights[k].flux
                nearest = abs(nights[k].mjd - nights[i].mjd)
            k += direction
    return flux
