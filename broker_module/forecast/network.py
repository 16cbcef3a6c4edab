"""A small dense network with named inputs and outputs, and its compiled evaluation."""

from __future__ import annotations

from typing import Annotated, NamedTuple

import numpy as np

from broker_module.compiled import step
from broker_module.compiled.alignment import aligned_zeros
from broker_module.compiled.products import STRIP, add_rows
from broker_module.compiled.vectors import WIDTH, if_above, load, sqrt, store
from broker_module.forecast.quantities import Table
from broker_module.schema.dtypes import dtype_of

WIDEST = 1024  # the most numbers that a layer may take or give
LAYER = np.dtype([("start", "i8"), ("n_in", "i8"), ("n_out", "i8")])


class Activations:
    """What passes from one layer to the next."""

    values: Annotated[np.ndarray, "f4", WIDEST]  # the last layer's, less those that are not active
    sums: Annotated[np.ndarray, "f4", WIDEST]  # this layer's, so far
    rows: Annotated[np.ndarray, "i4", WIDEST]  # of the matrix, that the values multiply


ACTIVATIONS = dtype_of(Activations)


class Packed(NamedTuple):
    """A network as `run_network` takes it, its inputs and outputs in the order of two tables."""

    scales: np.ndarray
    low: np.ndarray
    high: np.ndarray
    layers: np.ndarray  # LAYER; none if there is no network
    weights: np.ndarray  # float32: each layer in strips of STRIP columns, the bias last in each


class Network(NamedTuple):
    """Rectified linear layers, each a matrix whose last row is its bias.

    Squashed inputs are clipped between `low` and `high`, the range seen in training.
    """

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    low: np.ndarray
    high: np.ndarray
    layers: list[np.ndarray]

    def check(self, inputs: Table, outputs: Table) -> None:
        """Raise ValueError unless it is whole, and the tables have all that it names."""
        for names, table in ((self.inputs, inputs), (self.outputs, outputs)):
            if unknown := [name for name in names if name not in table.names]:
                raise ValueError(f"this release does not know its {unknown[0]!r}")
            if len(set(names)) < len(names):
                raise ValueError("its names repeat")
        if len(self.layers) < 2 or any(layer.ndim != 2 for layer in self.layers):
            raise ValueError("its arrays have the wrong shapes")
        widths = [len(self.inputs), *(layer.shape[1] for layer in self.layers)]
        if (
            [len(layer) - 1 for layer in self.layers] + [len(self.outputs)] != widths
            or {self.low.shape, self.high.shape} != {(len(self.inputs),)}
            or max(widths) > WIDEST
        ):
            raise ValueError("its arrays have the wrong shapes")
        if not all(np.isfinite(array).all() for array in (self.low, self.high, *self.layers)):
            raise ValueError("it holds values that are not finite")

    def packed(self, inputs: Table, outputs: Table) -> Packed:
        """Laid out for the tables: other inputs get no weight, and other outputs are NaN."""
        rows = [inputs.names.index(name) for name in self.inputs]
        low, high = np.zeros((2, inputs.width))
        low[rows] = self.low
        high[rows] = self.high
        first = np.zeros((inputs.width + 1, self.layers[0].shape[1]))
        first[[*rows, -1]] = self.layers[0]
        last = np.zeros((len(self.layers[-1]), outputs.width))
        last[-1] = np.nan
        last[:, [outputs.names.index(name) for name in self.outputs]] = self.layers[-1]
        matrices = [first, *self.layers[1:-1], last]
        strips = [_in_strips(matrix) for matrix in matrices]
        starts = np.cumsum([0, *map(len, strips)])
        layers = [(start, len(m) - 1, m.shape[1]) for start, m in zip(starts, matrices)]
        weights = aligned_zeros((starts[-1], STRIP), np.float32)
        weights[:] = np.concatenate(strips)
        return Packed(inputs.scales, low, high, np.array(layers, LAYER), weights)


NO_NETWORK = Packed(
    np.empty(0), np.empty(0), np.empty(0), np.empty(0, LAYER), np.empty((0, STRIP), "f4")
)


def _in_strips(matrix: np.ndarray) -> np.ndarray:
    padded = np.pad(matrix, [(0, 0), (0, -matrix.shape[1] % STRIP)])
    return np.concatenate(np.hsplit(padded, padded.shape[1] // STRIP))


@step
def run_network(
    network: Packed, inputs: np.ndarray, scratch: Activations, outputs: np.ndarray
) -> None:
    """Fill the vector `outputs` from the vector `inputs`, which is left squashed."""
    values = scratch.values
    sums = scratch.sums
    rows = scratch.rows
    for i in range(0, len(inputs), WIDTH):
        x = load(inputs, i) * load(network.scales, i)
        size = if_above(x, 0.0, x, -x)
        size = if_above(1e30, size, 8 * (sqrt(sqrt(sqrt(1 + size))) - 1), 0.0)  # NaN becomes 0
        x = if_above(x, 0.0, size, -size)
        low = load(network.low, i)
        high = load(network.high, i)
        store(inputs, i, if_above(x, high, high, if_above(low, x, low, x)))
    for i in range(len(inputs)):
        sums[i] = inputs[i]

    is_first = True  # zeros are left out and, after the inputs, so is what is negative
    for layer in network.layers:
        n_rows = 0
        start = layer.start
        for i in range(layer.n_in):
            value = sums[i]
            values[np.uint64(n_rows)] = value
            rows[np.uint64(n_rows)] = i
            n_rows += (value > np.float32(0)) | (is_first & (value < np.float32(0)))
        for column in range(0, layer.n_out, STRIP):
            strip = network.weights[start:]
            out = sums[column:]
            for k in range(STRIP):
                out[k] = strip[layer.n_in, k]
            add_rows(out, strip, rows, values, n_rows)
            start += layer.n_in + 1
        is_first = False
    for k in range(len(outputs)):
        outputs[k] = sums[k]
