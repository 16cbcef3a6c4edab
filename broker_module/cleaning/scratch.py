"""Working memory for cleaning."""

from __future__ import annotations

import threading
from typing import NamedTuple

import numpy as np

from broker_module.cleaning.medians import MEDIAN_MARGIN
from broker_module.cleaning.merging import NIGHT_SUMS
from broker_module.cleaning.steady import TREND_SUMS
from broker_module.cleaning.stretches import STRETCH
from broker_module.model.rainbow import MAX_BANDS


class Scratch(NamedTuple):
    """Arrays that any step may overwrite."""

    # An item for each band
    night_sums: np.ndarray
    trend_sums: np.ndarray
    band_places: np.ndarray
    band_levels: np.ndarray
    other_band_levels: np.ndarray
    # An item for each exposure of the longest curve
    stretches: np.ndarray
    places: np.ndarray
    values: np.ndarray


class Memory(threading.local):
    """Each thread's scratch, grown to its longest curve."""

    def __init__(self) -> None:
        self._longest = -1

    def scratch(self, n_points: int) -> Scratch:
        """The scratch, with room for a curve of this many points."""
        if n_points > self._longest:
            self._longest = longest = 2 * n_points
            self._scratch = Scratch(
                night_sums=np.zeros(MAX_BANDS, NIGHT_SUMS),
                trend_sums=np.zeros(MAX_BANDS, TREND_SUMS),
                band_places=np.zeros(MAX_BANDS, np.int64),
                band_levels=np.zeros(MAX_BANDS),
                other_band_levels=np.zeros(MAX_BANDS),
                stretches=np.empty(longest, STRETCH),
                places=np.empty(longest + 1, np.int64),
                values=np.empty(longest + MEDIAN_MARGIN),
            )
        return self._scratch
