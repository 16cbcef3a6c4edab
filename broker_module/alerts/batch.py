"""Decoded alerts of any survey, as arrays: the one type that later stages read."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

# Stored histories hold a survey as its position here: append only.
SURVEYS = ("ztf", "lsst", "elasticc")

HEAD = np.dtype(
    [
        ("alert_id", "i8"),
        ("object_id", "S32"),  # ASCII
        ("ra", "f8"),  # degrees
        ("dec", "f8"),
        ("mjd", "f8"),  # mid-exposure, TAI
        ("exposure", "i8"),  # of the triggering detection
        ("n_bad_rows", "i4"),  # photometry rows that could not be used
        ("survey", "u1"),
        ("band", "u1"),  # NO_BAND if the triggering row has none that we know
    ],
    align=True,
)
NO_BAND = 255

# One measurement as an alert reports it. An exposure can have several.
ROW = np.dtype(
    [
        ("mjd", "f8"),
        ("flux", "f8"),
        ("flux_err", "f8"),
        ("exposure", "i8"),  # within its survey. ZTF: the raw jd in 1e-6 days. Rubin: the visit
        ("source_id", "i8"),  # 0 if it has none
        ("band", "u1"),
        ("kind", "u1"),
        ("withdrawn", "?"),
    ],
    align=True,
)


class Alerts(NamedTuple):
    """Alert `i` is `heads[i]`, `context[i]` and the unordered `rows[offsets[i]:offsets[i+1]]`."""

    heads: np.ndarray  # HEAD
    context: np.ndarray  # photometry.CONTEXT
    rows: np.ndarray  # ROW
    offsets: np.ndarray  # int64
