"""The Milky Way's extinction law: Fitzpatrick (1999), for R_V = 3.1.

It is the law with which Schlafly & Finkbeiner (2011) set the scale of the dust maps.
"""

from __future__ import annotations

import numpy as np

from broker_module.model.passbands import HC_OVER_K, Passband

R_V = 3.1
SOURCE_KELVIN = 10_000.0  # one coefficient serves a band, whatever the source's temperature

# The anchors of the law's spline (his table 3): inverse microns, and A / E(B-V) there.
_ANCHORS = np.array([0.0, 0.377, 0.820, 1.667, 1.828, 2.141, 2.433, 3.704, 3.846])
_AT_ANCHORS = np.array([0.0, 0.265, 0.829, 2.688, 3.055, 3.806, 4.315, 6.265, 6.591])
_ULTRAVIOLET = 3.704  # beyond 2700 Angstrom a formula takes over


def band_extinction(band: Passband) -> float:
    """Magnitudes of extinction in a band, per unit E(B-V)."""
    wavelength, weight = band.samples
    light = weight / wavelength**3 / np.expm1(HC_OVER_K / wavelength / SOURCE_KELVIN)
    return float(np.average(extinction_per_ebv(wavelength), weights=light))


def extinction_per_ebv(wavelength: np.ndarray) -> np.ndarray:
    """Magnitudes of extinction per unit E(B-V), at wavelengths in Angstrom."""
    wavenumber = 1e4 / wavelength
    return np.where(wavenumber < _ULTRAVIOLET, _spline(wavenumber), _ultraviolet(wavenumber))


def _spline(wavenumber: np.ndarray) -> np.ndarray:
    """The natural cubic spline through the anchors: a line, plus a cubic kink at each anchor."""

    def basis(x: np.ndarray) -> np.ndarray:
        return np.column_stack([abs(x[:, None] - _ANCHORS) ** 3, np.ones(len(x)), x])

    # The kinks must cancel far from the anchors, which leaves the ends without curvature.
    at_anchors = basis(_ANCHORS)
    ends = np.pad(at_anchors[:, -2:].T, ((0, 0), (0, 2)))
    weights = np.linalg.solve(np.vstack([at_anchors, ends]), np.append(_AT_ANCHORS, [0, 0]))
    return basis(wavenumber) @ weights


def _ultraviolet(wavenumber: np.ndarray) -> np.ndarray:
    """A line, the bump at 2175 Angstrom, and the rise in the far ultraviolet."""
    slope = -0.824 + 4.717 / R_V
    line = R_V + 2.030 + slope * (wavenumber - 3.007)
    bump = 3.23 * wavenumber**2 / ((wavenumber**2 - 4.596**2) ** 2 + (0.99 * wavenumber) ** 2)
    far = (wavenumber - 5.9).clip(0)
    return line + bump + 0.41 * (0.5392 * far**2 + 0.05644 * far**3)
