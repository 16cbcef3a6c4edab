"""What the kernels write for each curve: the numbers of `fields.FitFields`, and a few more."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, get_args

import numpy as np

from broker_module.schema.dtypes import Int32, dtype_of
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
GIVEN = ("ebv", "redshift", "redshift_err", "host_offset_arcsec")

_PUBLISHED = tuple(
    entry.name
    for entry in dataclasses.fields(FitFields)
    if get_args(entry.type)[0] == Number
    and entry.name.removesuffix("_err") not in PAPER_PARAMETERS + GIVEN
)


class FitRecord:
    """One curve's row. It has each published `Number` of `FitFields` as a float, and these."""

    latest_mjd: float  # "now": the last exposure
    peak_g_mjd_err: float  # as peak_blue_mjd_err, but never moved by a redshift
    latest_temperature: float  # the model's at latest_mjd, even if no colour was measured then
    latest_cooling_rate: float
    mag_mjd: float  # the date of the detection that `mag` is of
    mag_band: float  # the number of its band
    n_points: Int32
    n_detections: Int32
    n_rejected: Int32
    n_nights: Int32
    n_bands: Int32
    n_evaluations: Int32
    n_classes: Int32  # how many have a probability
    flags: Int32
    status: Int32
    dereddened: Int32

    if TYPE_CHECKING:

        def __getattr__(self, published: str) -> float: ...
        def __setattr__(self, published: str, value: float) -> None: ...


RECORD = np.dtype([(name, "f8") for name in _PUBLISHED] + dtype_of(FitRecord, align=False).descr)
NUMBERS = tuple(name for name in RECORD.names or () if RECORD[name].kind == "f")
COUNTS = tuple(name for name in RECORD.names or () if name.startswith("n_"))
BLANK = np.zeros(1, RECORD)
BLANK[list(NUMBERS)] = np.nan


def flag_names(bits: int) -> list[str]:
    """The flags that a record's `flags` holds."""
    return [flag for bit, flag in enumerate(FLAGS) if int(bits) >> bit & 1]
