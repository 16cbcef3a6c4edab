"""Distances and redshifts in one flat universe, that of Planck Collaboration (2020)."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from broker_module.compiled import step

HUBBLE_CONSTANT = 67.66  # km/s/Mpc
MATTER_DENSITY = 0.3111
HUBBLE_DISTANCE = 299_792.458 / HUBBLE_CONSTANT  # Mpc
MEGAPARSEC = 3.0856776e24  # cm
_SIMPSON_STEPS = 16


@step
def luminosity_distance(redshift: Any) -> Any:
    """In Mpc, by Simpson's rule in ln(1 + z). Python may call it with an array too."""
    width = np.log(1 + redshift) / _SIMPSON_STEPS
    total = 0.0
    for k in range(_SIMPSON_STEPS + 1):
        weight = 1 if k % _SIMPSON_STEPS == 0 else 4 if k % 2 else 2
        expansion = np.exp(k * width)
        total += weight * expansion / np.sqrt(MATTER_DENSITY * (expansion**3 - 1) + 1)
    return (1 + redshift) * HUBBLE_DISTANCE * total * width / 3


@step
def distance_modulus(redshift: Any) -> Any:
    """Apparent less absolute AB magnitude, of the same light in the two frames."""
    return 5 * np.log10(luminosity_distance(redshift)) + 25 - 2.5 * np.log10(1 + redshift)


def redshift_at(mpc: ArrayLike) -> np.ndarray:
    """The redshift of a luminosity distance, from 0.1 Mpc to that of redshift 10."""
    log_distances, log_redshifts = _table()
    return np.exp(np.interp(np.log(mpc), log_distances, log_redshifts))


def redshift_of_modulus(modulus: float) -> float:
    """The inverse of `distance_modulus`, over the same range."""
    _, log_redshifts = _table()
    return float(np.exp(np.interp(modulus, _moduli(), log_redshifts)))


@cache
def _table() -> tuple[np.ndarray, np.ndarray]:
    redshifts = np.geomspace(1e-5, 10, 1000)
    return np.log(luminosity_distance(redshifts)), np.log(redshifts)


@cache
def _moduli() -> np.ndarray:
    return distance_modulus(np.exp(_table()[1]))
