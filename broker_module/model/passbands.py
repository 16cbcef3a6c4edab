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
        return float(np.average(_fitzpatrick(1e4 / wavelength), weights=light))


def _fitzpatrick(x: np.ndarray) -> np.ndarray:
    """A / E(B-V) at `x` inverse microns, by Fitzpatrick (1999) for R_V = 3.1.

    Schlafly and Finkbeiner (2011) calibrated the dust map's scale with this law.
    """
    knots = 1e4 / np.array([np.inf, 26500, 12200, 6000, 5470, 4670, 4110, 2700, 2600])
    values = np.r_[0, 0.265, 0.829, 2.688, 3.055, 3.806, 4.315, _ultraviolet(knots[-2:])]
    return np.where(x < knots[-2], _natural_spline(x, knots, values), _ultraviolet(x))


def _ultraviolet(x: np.ndarray) -> np.ndarray:
    """The law below 2700 Angstrom: a line, the bump at 2175 Angstrom and the far-UV rise."""
    slope = -0.824 + 4.717 / R_V
    bump = 3.23 * x**2 / ((x**2 - 4.596**2) ** 2 + (0.99 * x) ** 2)
    far = (x - 5.9).clip(0)
    return R_V + 2.030 + slope * (x - 3.007) + bump + 0.41 * (0.5392 * far**2 + 0.05644 * far**3)


def _natural_spline(x: np.ndarray, knots: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The cubic spline through the knots, as a line plus a sum of |x - knot|^3."""

    def basis(at: np.ndarray) -> np.ndarray:
        return np.column_stack([abs(at[:, None] - knots) ** 3, np.ones(len(at)), at])

    straight_ends = np.pad([np.ones(len(knots)), knots], ((0, 0), (0, 2)))
    return basis(x) @ np.linalg.solve(np.vstack([basis(knots), straight_ends]), np.r_[values, 0, 0])


@cache
def built_in() -> dict[str, Passband]:
    """The bands that need no file, in the order of `BANDS`."""
    with np.load(Path(__file__).with_name("passbands.npz")) as curves:
        return {name: Passband(*curves[name]) for name in BANDS}
