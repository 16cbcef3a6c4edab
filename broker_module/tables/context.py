"""What a user says of a source, as the context of its fit."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from broker_module.errors import InputError
from broker_module.model.dust import locate
from broker_module.photometry import SURROUNDING_MARKS, unknown_context

# A value outside these is a mistake, or a stand-in for "unknown".
RANGES = {
    "redshift": (-0.01, 20),
    "redshift_err": (0, 20),
    "ebv": (0, 20),
    "ra": (-180, 360),
    "dec": (-90, 90),
}
# These change from alert to alert, and the latest counts. A table's other values mean none.
SURROUNDINGS = {
    "real_bogus": (0, 1),
    "star_score": (0, 1),
    "nearest_source_arcsec": (0, 3600),
    "reference_mag": (1, 40),
    "reference_arcsec": (0, 3600),
    "earliest_mjd": (40_000, 100_000),
    "n_earlier": (0, 1e9),
    **dict.fromkeys(SURROUNDING_MARKS, (0, 1)),
}
_LIMITS = RANGES | SURROUNDINGS


def context_of(facts: Mapping[str, np.ndarray], count: int) -> np.ndarray:
    """CONTEXT rows from arrays named as its fields, or `ra` and `dec`.

    Where a position is known and E(B-V) is not, the coarse map gives it. 0 is no correction.
    """
    context = unknown_context(count)
    for role, values in facts.items():
        if role in _LIMITS:
            low, high = _LIMITS[role]
            if len(wrong := values[(values < low) | (values > high)]):
                raise InputError(
                    f"{role} is {wrong[0]:g}: give {low} to {high}, or nothing if unknown"
                )
        if role in SURROUNDING_MARKS:
            context[role] = values > 0
        elif role not in ("ra", "dec"):
            context[role] = values
    if "redshift_err" in facts:  # an error of 0 says that it is exact
        is_inexact = np.isfinite(context["redshift"]) & (context["redshift_err"] > 0)
        context["redshift_err"][~is_inexact] = np.nan
    if "ra" in facts and "dec" in facts:
        locate(context, facts["ra"], facts["dec"])
    if "ebv" in facts:
        context["ebv"][context["ebv"] == 0] = np.nan  # which results give as null
    return context
