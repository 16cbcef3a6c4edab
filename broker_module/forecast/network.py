"""The forecast's small network: its shape, what its outputs mean, and its compiled evaluation."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from broker_module.compiled import step
from broker_module.forecast.features import N_ANCHORS, N_FEATURES

LEVELS = np.array([0.04, 0.16, 0.33, 0.5, 0.67, 0.84, 0.96])  # the quantiles of the peak time
MIDDLE = len(LEVELS) // 2

# The outputs. The median is a softmax-weighted mean of a few dates, such as the fit's own peak,
# plus an offset; the other quantiles lie positive gaps away from it, and so cannot cross.
OFFSET = N_ANCHORS
FIRST_GAP = OFFSET + 1
BRIGHTENING = FIRST_GAP + len(LEVELS) - 1
OFFSET_DAYS = 2.0
OUTPUT_BOUND = 5.5

WIDTHS = (N_FEATURES, 64, 48, 48, BRIGHTENING + 1)
WIDEST = max(WIDTHS)


class Network(NamedTuple):
    """Inputs are clipped to the range seen in training. A layer's last row is its bias."""

    low: np.ndarray
    high: np.ndarray
    layers: list[np.ndarray]

    def packed(self) -> np.ndarray:
        """All the numbers end to end, as `run_network` takes them."""
        parts = (self.low, self.high, *self.layers)
        return np.concatenate([part.ravel() for part in parts]).astype(np.float32)


@step(fastmath={"contract"})
def run_network(packed: np.ndarray, values: np.ndarray) -> None:
    """Replace the features in `values[0]` by the outputs; `values[1]` is scratch."""
    inputs, sums = values[0], values[1]
    for i in range(N_FEATURES):
        inputs[i] = min(inputs[i], packed[N_FEATURES + i]) if inputs[i] > packed[i] else packed[i]
    at = 2 * N_FEATURES
    for layer in range(1, len(WIDTHS)):
        n_in, n_out = WIDTHS[layer - 1], WIDTHS[layer]
        bias = packed[at + n_in * n_out :]
        for k in range(n_out):
            sums[k] = bias[k]
        for i in range(0, n_in, 4):  # four rows at a time saves most of the stores
            a, b, c, d = inputs[i], inputs[i + 1], inputs[i + 2], inputs[i + 3]
            wa, wb = packed[at:], packed[at + n_out :]
            wc, wd = packed[at + 2 * n_out :], packed[at + 3 * n_out :]
            for k in range(n_out):
                sums[k] = sums[k] + a * wa[k] + b * wb[k] + c * wc[k] + d * wd[k]
            at += 4 * n_out
        at += n_out
        least = np.float32(0 if layer < len(WIDTHS) - 1 else -np.inf)
        for k in range(n_out):
            inputs[k] = max(sums[k], least)
