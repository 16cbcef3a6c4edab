"""Transmission curves, and the averages over them that equation 2 of the paper asks for."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from broker_module.errors import InputError
from broker_module.photometry import BANDS

SHORTEST_ANGSTROM, LONGEST_ANGSTROM = 1000.0, 60_000.0
HC_OVER_K = 1.438776877e8  # Angstrom K
R_V = 3.1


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
        centre, reach = (wavelength[-1] + wavelength[0]) / 2, (wavelength[-1] - wavelength[0]) / 2
        x = (wavelength - centre) / reach
        polynomials = np.polynomial.chebyshev.chebvander(x, order - 1)
        basis, _ = np.linalg.qr(np.sqrt(weight)[:, None] * polynomials)
        nodes, vectors = np.linalg.eigh(basis.T @ (x[:, None] * basis))
        return centre + reach * nodes, vectors[0] ** 2

    @property
    def extinction(self) -> float:
        """Magnitudes of Milky Way extinction per unit E(B-V), for a 10,000 K source."""
        wavelength, weight = self.samples
        light = weight / wavelength**3 / np.expm1(HC_OVER_K / wavelength / 10_000)
        return float(np.average(_cardelli(1e4 / wavelength), weights=light))


def _cardelli(x: np.ndarray) -> np.ndarray:
    """A / E(B-V) at `x` inverse microns: Cardelli, Clayton and Mathis (1989), equations 2 to 4."""
    infrared = (0.574 * R_V - 0.527) * x**1.61
    a = np.polyval([0.32999, -0.7753, 0.01979, 0.72085, -0.02427, -0.50447, 0.17699, 1], x - 1.82)
    b = np.polyval([-2.09002, 5.3026, -0.62251, -5.38434, 1.07233, 2.28305, 1.41338, 0], x - 1.82)
    far = (x - 5.9).clip(0)
    a_uv = 1.752 - 0.316 * x - 0.104 / ((x - 4.67) ** 2 + 0.341)
    b_uv = -3.090 + 1.825 * x + 1.206 / ((x - 4.62) ** 2 + 0.263)
    a_uv -= 0.04473 * far**2 + 0.009779 * far**3
    b_uv += 0.2130 * far**2 + 0.1207 * far**3
    return np.select([x < 1.1, x < 3.3], [infrared, a * R_V + b], a_uv * R_V + b_uv)


@cache
def built_in() -> dict[str, Passband]:
    """The bands that need no file, in the order of `BANDS`."""
    with np.load(Path(__file__).with_name("passbands.npz")) as curves:
        return {name: Passband(*curves[name]) for name in BANDS}
