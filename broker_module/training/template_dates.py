"""Sharper dates for SNe Ia than the smoother's: those of SALT3, fitted to the complete curve."""

from __future__ import annotations

import numpy as np

from broker_module.training.datasets.sample import Sample
from broker_module.training.datasets.templates import Spectra
from broker_module.training.groups import class_of

PHASES = (-15, 40)  # rest-frame days that the template describes well
FEWEST_POINTS = 6
ERROR_FLOOR = 0.03  # of the flux
WORST_REDUCED_CHI2 = 4.0
X1_SCATTER = 1.3
_SHIFTS = np.linspace(-5, 5, 51)  # days from the smoother's date
_X1 = np.linspace(-3, 3, 17)


def with_template_dates(sample: Sample, peaks: np.ndarray, salt3: Spectra | None) -> np.ndarray:
    """`peaks`, with SALT3's date for each SN Ia that has a redshift and no published date."""
    peaks = peaks.copy()
    for index, known in enumerate(sample.objects):
        peak = peaks[index]
        is_wanted = class_of(known["group"]) == "ia" and known["split"] != "test"
        if salt3 and is_wanted and known["redshift"] > 0 and peak["mjd"] > 0 and not peak["fitted"]:
            mjd, error = template_date(sample.curve(index), known["redshift"], peak["mjd"], salt3)
            if error < peak["mjd_err"] + 0.5:
                peaks[index] = (mjd, error, peak["mag"], True)
    return peaks


def template_date(
    points: np.ndarray, redshift: float, guess: float, salt3: Spectra
) -> tuple[float, float]:
    """The B maximum near `guess`, and its error; NaN if SALT3 fits badly.

    Each band has an amplitude of its own, which stands for the distance and the dust.
    """
    phase = (points["mjd"] - guess) / (1 + redshift)
    points = points[points["detected"] & (phase > PHASES[0]) & (phase < PHASES[1])]
    bands = np.unique(points["band"])
    freedom = len(points) - len(bands) - 2
    if len(points) < FEWEST_POINTS or freedom < 1:
        return np.nan, np.nan
    chi2 = np.zeros((len(_X1), len(_SHIFTS)))
    for band in bands:
        own = points[points["band"] == band]
        error = np.hypot(own["flux_err"], ERROR_FLOOR * own["flux"])
        phases = (own["mjd"] - guess - _SHIFTS[:, None]) / (1 + redshift)
        typical, change = (
            np.interp(phases, salt3.phases, f) for f in salt3.in_band(band, redshift)
        )
        model = (typical + _X1[:, None, None] * change) / error
        measured = own["flux"] / error
        chi2 += measured @ measured - (model @ measured) ** 2 / ((model**2).sum(-1) + 1e-30)
    if chi2.min() > WORST_REDUCED_CHI2 * freedom:
        return np.nan, np.nan
    cost = chi2 / max(chi2.min() / freedom, 1) + (_X1[:, None] / X1_SCATTER) ** 2
    posterior = np.exp((cost.min() - cost) / 2).sum(axis=0)
    shift = np.average(_SHIFTS, weights=posterior)
    return guess + shift, np.sqrt(np.average((_SHIFTS - shift) ** 2, weights=posterior))
