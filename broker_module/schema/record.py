"""What the kernels write for each curve: the numbers of `fields.FitFields`, and a few more."""

from __future__ import annotations

import dataclasses
from typing import get_args

import numpy as np

from broker_module.schema.fields import FLAGS, STATUSES, FitFields, Number

OK, TOO_FEW_POINTS, SOLAR_SYSTEM, NOT_TRANSIENT, FAILED = range(len(STATUSES))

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
    PEAK_NOT_SEEN,
) = (1 << bit for bit in range(len(FLAGS)))

# These fields are not on the record: they come from the solution, and from the context.
PAPER_PARAMETERS = ("amplitude", "t0", "t_rise", "t_fall", "temp_min", "temp_delta", "k_sig")
GIVEN = ("ebv", "redshift")

NUMBERS = (
    *(
        entry.name
        for entry in dataclasses.fields(FitFields)
        if get_args(entry.type)[0] == Number
        and entry.name.removesuffix("_err") not in PAPER_PARAMETERS + GIVEN
    ),
    "latest_mjd",  # "now": the last exposure
    "peak_g_mjd_err",  # as peak_blue_mjd_err, but never moved by a redshift
    "latest_temperature",  # the model's at latest_mjd, whether or not a colour was measured then
    "latest_cooling_rate",
    "mag_mjd",  # the date of the detection that `mag` is of
    "mag_band",  # the number of its band
)
COUNTS = ("n_points", "n_detections", "n_rejected", "n_nights", "n_bands", "n_evaluations")

RECORD = np.dtype(
    [(name, "f8") for name in NUMBERS]
    + [(name, "i4") for name in COUNTS]
    + [("flags", "i4"), ("status", "i2"), ("dereddened", "i2")]
)
BLANK = np.zeros(1, RECORD)
BLANK[list(NUMBERS)] = np.nan


def flag_names(bits: int) -> list[str]:
    """The flags that a record's `flags` holds."""
    return [flag for bit, flag in enumerate(FLAGS) if int(bits) >> bit & 1]
