"""The working arrays of cleaning. Compiled steps cannot allocate, so they are handed these."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np


class Scratch(NamedTuple):
    """Arrays that any step may overwrite, and the trail that the last curve left."""

    # An item for each band
    night_sums: np.ndarray  # NIGHT_SUMS
    trend_sums: np.ndarray  # TREND_SUMS
    band_places: np.ndarray  # integers
    band_levels: np.ndarray  # floats
    other_band_levels: np.ndarray  # floats
    # An item for each exposure of the longest curve
    stretches: np.ndarray  # STRETCH
    places: np.ndarray  # integers
    values: np.ndarray  # floats
    # The trail
    owners: np.ndarray  # for each exposure, the index of its night, or minus why it has none
    reasons: np.ndarray  # for each night, why cleaning set it aside
