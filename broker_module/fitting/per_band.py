"""The paper's baseline: one Bazin fit per band, and its 5n + 1 features."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from iminuit import Minuit
from numpy.typing import ArrayLike

from broker_module.compiled import kernel
from broker_module.errors import InputError

PARAMETERS = ("amplitude", "t0", "t_rise", "t_fall")
BOUNDS = ((0.1, 1000), (-1000, 1000), (0.5, 100), (0.5, 500))
FIRST_RISE = 5.0
FIRST_FALL = 30.0


@kernel
def _bazin(days: np.ndarray, parameters: np.ndarray) -> np.ndarray:
    """Equation 3, with t_rise positive, arranged so that it cannot give infinity over infinity."""
    amplitude = parameters[0]
    t0 = parameters[1]
    t_rise = parameters[2]
    t_fall = parameters[3]
    flux = np.empty(len(days))
    for i in range(len(days)):
        dt = days[i] - t0
        rising = np.exp(dt / t_fall - dt / t_rise)
        falling = np.exp(dt / t_fall)
        flux[i] = amplitude / max(rising + falling, 1e-100)
    return flux


@dataclass(frozen=True)
class PerBandFit:
    """Amplitudes are relative to `flux_norm`, and each t0 counts from `reference_mjd`."""

    bands: tuple[str, ...]
    parameters: np.ndarray  # [band, PARAMETERS]; NaN for a band with fewer than four points
    chi2: np.ndarray  # of each band
    flux_norm: float  # the largest r flux, or that of any band without r
    reference_mjd: float  # when it was measured

    @property
    def features(self) -> dict[str, float]:
        """Four parameters and a chi-square for each band, then `flux_norm`."""
        names = [f"{name}_{band}" for band in self.bands for name in (*PARAMETERS, "chi2")]
        values = np.column_stack([self.parameters, self.chi2]).ravel().tolist()
        return {**dict(zip(names, values)), "flux_norm": self.flux_norm}

    def flux(self, mjd: ArrayLike, band: ArrayLike) -> np.ndarray:
        """The fitted curves, in the unit of the input; NaN in a band that has no fit."""
        days, names = np.broadcast_arrays(np.asarray(mjd, float) - self.reference_mjd, band)
        flux = np.full(days.shape, np.nan)
        for name, parameters in zip(self.bands, self.parameters):
            flux[names == name] = _bazin(days[names == name], parameters)
        return flux * self.flux_norm


def fit_per_band(
    mjd: ArrayLike,
    flux: ArrayLike,
    flux_err: ArrayLike,
    band: ArrayLike,
    *,
    bands: Sequence[str] | None = None,
) -> PerBandFit:
    """Fit each of `bands` (by default all) alone, as the paper does: one Migrad call on chi-square.

    Parameters
    ----------
    mjd, flux, flux_err : array_like
        Days, and fluxes in any one unit. Every usable point counts as a measured flux.
    band : array_like of str
        Each point's band. The names are only labels here.
    bands : sequence of str, optional
        Those to fit, in the order of the features.

    Returns
    -------
    PerBandFit
        Its `features` are the paper's 5n + 1, and `flux(mjd, band)` is the fitted curve.
    """
    times, fluxes, errors = (np.asarray(column, float) for column in (mjd, flux, flux_err))
    names = np.asarray(band, str)
    if not (times.ndim == 1 and times.shape == fluxes.shape == errors.shape == names.shape):
        raise InputError("mjd, flux, flux_err and band must be arrays of one length")
    chosen = tuple(sorted(set(names.tolist())) if bands is None else bands)
    usable = np.isfinite(times + fluxes + errors) & (errors > 0) & np.isin(names, chosen)
    parameters = np.full((len(chosen), len(PARAMETERS)), np.nan)
    chi2 = np.full(len(chosen), np.nan)

    positive = usable & (fluxes > 0)
    in_r = positive & np.isin(names, [name for name in chosen if name.split("_")[-1] == "r"])
    if not positive.any():
        return PerBandFit(chosen, parameters, chi2, np.nan, np.nan)
    brightest = np.where(in_r if in_r.any() else positive, fluxes, 0).argmax()
    norm = float(fluxes[brightest])
    reference = float(times[brightest])

    for row, name in enumerate(chosen):
        own = usable & (names == name)
        if own.sum() >= len(PARAMETERS):
            minuit = _migrad(times[own] - reference, fluxes[own] / norm, errors[own] / norm)
            parameters[row] = minuit.values
            chi2[row] = minuit.fval
    return PerBandFit(chosen, parameters, chi2, norm, reference)


def _migrad(days: np.ndarray, flux: np.ndarray, error: np.ndarray) -> Minuit:
    def chi_square(parameters: np.ndarray) -> float:
        residuals = (_bazin(days, parameters) - flux) / error
        return float(residuals @ residuals)

    start = np.array([flux.max(), days[flux.argmax()], FIRST_RISE, FIRST_FALL])
    minuit = Minuit(chi_square, start.clip(*np.transpose(BOUNDS)), name=PARAMETERS)
    minuit.limits = BOUNDS
    return minuit.migrad()
