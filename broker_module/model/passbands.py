"""Transmission curves, and the averages over them that equation 2 of the paper asks for."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from broker_module.errors import InputError
from broker_module.schema.surveys import BAND_NAMED

SHORTEST_ANGSTROM = 1000.0
LONGEST_ANGSTROM = 60_000.0
HC_OVER_K = 1.438776877e8  # Angstrom K


@dataclass(frozen=True, eq=False)
class Passband:
    """A filter's response to photons, on any scale, against wavelength in Angstrom."""

    wavelength: np.ndarray
    transmission: np.ndarray

    def __post_init__(self) -> None:
        wavelength = np.atleast_1d(np.asarray(self.wavelength, float))
        transmission = np.atleast_1d(np.asarray(self.transmission, float))
        if wavelength.ndim != 1 or wavelength.shape != transmission.shape:
            raise InputError("a passband needs one transmission for each wavelength")
        if not np.isfinite([wavelength, transmission]).all() or not (transmission > 0).any():
            raise InputError("a passband needs finite numbers and some positive transmission")
        lit = wavelength[transmission > 0]
        if lit.min() < SHORTEST_ANGSTROM or lit.max() > LONGEST_ANGSTROM:
            raise InputError(
                f"this passband spans {lit.min():g} to {lit.max():g}: give wavelengths in "
                f"Angstrom, between {SHORTEST_ANGSTROM:g} and {LONGEST_ANGSTROM:g}"
            )
        wavelength, order = np.unique(wavelength, return_index=True)
        object.__setattr__(self, "wavelength", wavelength)
        object.__setattr__(self, "transmission", transmission[order].clip(0))

    @cached_property
    def samples(self) -> tuple[np.ndarray, np.ndarray]:
        """Wavelengths, and weights that sum to one, for the mean over R dnu/nu."""
        if len(self.wavelength) == 1:
            return self.wavelength, np.ones(1)
        # The curve runs straight between its points: Gauss-Legendre on each stretch.
        nodes, weights = np.polynomial.legendre.leggauss(3 if len(self.wavelength) > 40 else 12)
        widths = np.diff(self.wavelength)[:, None]
        wavelength = self.wavelength[:-1, None] + widths * (1 + nodes) / 2
        weight = np.interp(wavelength, self.wavelength, self.transmission) * widths * weights
        lit = weight > 0
        weight = weight[lit] / wavelength[lit]
        return wavelength[lit], weight / weight.sum()

    @property
    def effective_wavelength(self) -> float:
        """The mean wavelength under equation 2's weights, Angstrom."""
        return float(np.dot(*self.samples))

    def monochromatic(self) -> Passband:
        """The band as its effective wavelength alone."""
        return Passband(np.array([self.effective_wavelength]), np.ones(1))

    def gauss_rule(self, order: int) -> tuple[np.ndarray, np.ndarray]:
        """`order` wavelengths and weights that average any smooth spectrum as the band does."""
        wavelength, weight = self.samples
        if len(wavelength) <= order:
            return np.resize(wavelength, order), np.pad(weight, (0, order - len(weight)))
        # Golub and Welsch: the nodes are the eigenvalues of x in the orthonormal polynomials.
        centre = (wavelength[-1] + wavelength[0]) / 2
        reach = (wavelength[-1] - wavelength[0]) / 2
        x = (wavelength - centre) / reach
        # The polynomials come by recurrence, with plain sums: a matrix product's last bits depend
        # on the number of threads, and the hosts must give the worker's numbers exactly.
        jacobi = np.zeros((order, order))
        previous = np.zeros_like(x)
        current = np.sqrt(weight)
        for k in range(order):
            jacobi[k, k] = (x * current**2).sum()
            following = (x - jacobi[k, k]) * current - jacobi[k, k - 1] * previous
            if k + 1 < order:
                jacobi[k + 1, k] = np.sqrt((following**2).sum())
                previous = current
                current = following / jacobi[k + 1, k]
        nodes, vectors = np.linalg.eigh(jacobi)
        return centre + reach * nodes, vectors[0] ** 2


@cache
def built_in() -> dict[str, Passband]:
    """The bands that need no file, in the order of `BANDS`."""
    with np.load(Path(__file__).with_name("passbands.npz")) as curves:
        return {
            name: _top_hat(*band.edges) if band.edges else Passband(*curves[name])
            for name, band in BAND_NAMED.items()
        }


def _top_hat(bluest: float, reddest: float) -> Passband:
    return Passband(np.array([bluest, reddest]), np.ones(2))
