"""Where simulated sources lie: in the night sky of their dates, and behind the Galaxy's dust."""

from __future__ import annotations

import dataclasses
from functools import cache

import numpy as np
from numpy.random import Generator

from broker_module.model.dust import coarse_ebv
from broker_module.model.extinction import band_extinction
from broker_module.model.passbands import built_in
from broker_module.simulation.sources import Source

_AUTUMN_EQUINOX_MJD = 61_306.0  # when right ascension 0 is overhead at midnight
_FROM_MIDNIGHT = 60.0  # degrees of right ascension, either way
_SIN_DEC = -0.45, 0.2  # where both Palomar and Cerro Pachon can observe
_MOST_EBV = 0.25  # in front of an extragalactic source


def place(rng: Generator, mjd: float, extragalactic: bool) -> tuple[float, float, float]:
    """Right ascension and declination in degrees, and the E(B-V) in front of the source."""
    midnight = 360 * (mjd - _AUTUMN_EQUINOX_MJD) / 365.25
    while True:
        ra = (midnight + rng.uniform(-_FROM_MIDNIGHT, _FROM_MIDNIGHT)) % 360
        dec = float(np.degrees(np.arcsin(rng.uniform(*_SIN_DEC))))
        if not extragalactic:
            return ra, dec, 0.0
        if (ebv := float(coarse_ebv(ra, dec))) < _MOST_EBV:  # it is NaN in the Galactic plane
            return ra, dec, ebv


def behind_dust(source: Source, ebv: float) -> Source:
    """The source as it is seen through this much dust."""
    passed = 10 ** (-0.4 * ebv * _extinction())
    return dataclasses.replace(source, flux=lambda mjd, band: passed[band] * source.flux(mjd, band))


@cache
def _extinction() -> np.ndarray:
    return np.array([band_extinction(band) for band in built_in().values()])
