"""What the kernels write for each curve. `fields.py` documents the part that users see."""

from __future__ import annotations

import numpy as np

STATUSES = ("ok", "too_few_points", "solar_system", "not_transient", "failed")
OK, TOO_FEW_POINTS, SOLAR_SYSTEM, NOT_TRANSIENT, FAILED = range(len(STATUSES))

FLAGS = (
    "few_detections",
    "one_band",
    "poor_fit",
    "at_limit",
    "likely_bogus",
    "stellar",
    "nuclear",
    "mixed_sign",
    "previously_active",
    "multiple_episodes",
)
(
    FEW_DETECTIONS,
    ONE_BAND,
    POOR_FIT,
    AT_LIMIT,
    LIKELY_BOGUS,
    STELLAR,
    NUCLEAR,
    MIXED_SIGN,
    PREVIOUSLY_ACTIVE,
    MULTIPLE_EPISODES,
) = (1 << bit for bit in range(len(FLAGS)))

NUMBERS = (
    # read off the photometry
    *("first_detection_mjd", "last_limit_mjd", "last_limit_mag", "mag", "rise_rate", "color"),
    # the fit
    *("chi2", "reduced_chi2", "flux_norm", "temperature", "cooling_rate"),
    *("peak_bolometric_mjd", "peak_blue_mjd", "peak_blue_mjd_err"),
    # the forecast
    *("peak_mjd", "peak_mjd_lo", "peak_mjd_hi", "p_rising", "peak_mag"),
    "latest_mjd",  # "now": the last exposure
)
COUNTS = ("n_points", "n_detections", "n_rejected", "n_nights", "n_bands", "n_evaluations")

RECORD = np.dtype(
    [(name, "f8") for name in NUMBERS]
    + [(name, "i4") for name in COUNTS]
    + [("flags", "i4"), ("status", "i2"), ("dereddened", "i2")]
)
BLANK = np.array([(np.nan,) * len(NUMBERS) + (0,) * (len(COUNTS) + 3)], RECORD)

# One band's exposures of one night, merged. The fields of POINT keep their meaning.
NIGHT = np.dtype(
    [
        ("mjd", "f8"),
        ("flux", "f8"),
        ("flux_err", "f8"),
        ("count", "i4"),  # exposures merged
        ("band", "u1"),
        ("kind", "u1"),
        ("detected", "?"),
        ("rejected", "?"),
    ]
)

# One band of a fitted curve. The baseline is NaN unless the model has them.
BAND_FIT = np.dtype(
    [(name, "f8") for name in ("mjd", "flux", "baseline", "baseline_err")] + [("band", "i8")]
)

PAPER_PARAMETERS = ("amplitude", "t0", "t_rise", "t_fall", "temp_min", "temp_delta", "k_sig")
