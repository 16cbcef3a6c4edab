"""The forecast of the blue maximum, from the fitted model and its covariance."""

from __future__ import annotations

import math

import numpy as np

from broker_module.fitting.fits import Fits


def forecast(fits: Fits) -> None:
    """Fill the records' forecast fields."""
    records = fits.records
    peak, error = records["peak_blue_mjd"], records["peak_blue_mjd_err"]
    records["peak_mjd"], records["peak_mjd_lo"], records["peak_mjd_hi"] = (
        peak,
        peak - error,
        peak + error,
    )
    ahead = (peak - records["latest_mjd"]) / error / np.sqrt(2)
    records["p_rising"] = [0.5 * math.erfc(-z) for z in ahead]
    fits.forecast_version = "direct"
