"""Allocates the working arrays of cleaning, once for each thread."""

from __future__ import annotations

import threading

import numpy as np

from broker_module.cleaning.flat import TREND_SUMS
from broker_module.cleaning.medians import MEDIAN_MARGIN
from broker_module.cleaning.night_sums import NIGHT_SUMS
from broker_module.cleaning.scratch import Scratch
from broker_module.cleaning.stretches import STRETCH
from broker_module.model.rainbow import MAX_BANDS


class Memory(threading.local):
    """Each thread's scratch, which grows when a longer curve comes."""

    def __init__(self) -> None:
        self._longest = -1

    def scratch(self, n_points: int) -> Scratch:
        """The scratch, with room for a curve of this many points."""
        if n_points > self._longest:
            self._longest = 2 * n_points
            self._scratch = Scratch(
                night_sums=np.zeros(MAX_BANDS, NIGHT_SUMS),
                trend_sums=np.zeros(MAX_BANDS, TREND_SUMS),
                band_places=np.zeros(MAX_BANDS, np.int64),
                band_levels=np.zeros(MAX_BANDS),
                other_band_levels=np.zeros(MAX_BANDS),
                stretches=np.empty(self._longest, STRETCH),
                places=np.empty(self._longest + 1, np.int64),
                values=np.empty(self._longest + MEDIAN_MARGIN),
                owners=np.empty(self._longest, np.int64),
                reasons=np.empty(self._longest, np.uint8),
            )
        return self._scratch
