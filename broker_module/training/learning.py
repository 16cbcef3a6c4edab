"""Fit the forecast's network by quantile regression: plain numpy, and Adam."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from broker_module.forecast.network import (
    BRIGHTENING,
    FIRST_GAP,
    LEVELS,
    MIDDLE,
    N_ANCHORS,
    OFFSET,
    OFFSET_DAYS,
    OUTPUT_BOUND,
    WIDTHS,
    Network,
)

BATCH = 512
PAIRS = 96  # of a batch's rows come first with their twins
STEADINESS = 3.0  # how hard a forecast and its twin's are pulled together, beyond _SLACK_DAYS
_SLACK_DAYS = 0.3
RATE = 4e-3
DECAY = 0.1
JITTER = 0.2  # noise on the inputs, in their own standard deviations
_MAG_WEIGHT = 1.0
_MAG_SCALE = 0.03  # the loss on magnitudes is absolute beyond this, and quadratic within


class Examples(NamedTuple):
    """One row an alert, in float32. Times count from the alert."""

    features: np.ndarray
    anchors: np.ndarray
    days_to_peak: np.ndarray
    brightening: np.ndarray  # magnitudes, from the brightest point so far; NaN if unknown
    is_twin: np.ndarray  # 1 where the row is the one before it, with some points spoiled


def forward(layers: list[np.ndarray], inputs: np.ndarray) -> list[np.ndarray]:
    """Each layer's values, the inputs first. A layer's last row is its bias."""
    values = [inputs]
    for layer in layers:
        values.append(values[-1] @ layer[:-1] + layer[-1])
        if layer is not layers[-1]:
            np.maximum(values[-1], 0, out=values[-1])
    return values


# Which gaps lie between the median and each quantile, and on which side
_SIDES = np.array(
    [
        [(MIDDLE <= gap < level) - (level <= gap < MIDDLE) for level in range(len(LEVELS))]
        for gap in range(len(LEVELS) - 1)
    ],
    np.float32,
)


def quantiles_of(outputs: np.ndarray, anchors: np.ndarray) -> tuple[np.ndarray, ...]:
    """The quantiles of the days to peak, with the anchors' shares and the gaps that make them."""
    outputs = outputs.clip(-OUTPUT_BOUND, OUTPUT_BOUND)
    shares = np.exp(outputs[:, :N_ANCHORS])
    shares /= shares.sum(axis=1, keepdims=True)
    median = (shares * anchors).sum(axis=1) + OFFSET_DAYS * np.sinh(outputs[:, OFFSET])
    gaps = np.exp(outputs[:, FIRST_GAP:BRIGHTENING])
    return median[:, None] + gaps @ _SIDES, shares, gaps


def _loss_slopes(outputs: np.ndarray, batch: Examples) -> np.ndarray:
    """The derivative of the loss by each output.

    The pinball loss is divided by a power of the forecast's own width. That depends only on what
    the network sees, so the quantiles stay unbiased, and hopeless alerts do not drown the rest.
    """
    quantiles, shares, gaps = quantiles_of(outputs, batch.anchors)
    scale = (gaps[:, MIDDLE - 1 : MIDDLE + 1].sum(axis=1, keepdims=True) + 1) ** -0.8
    by_quantile = ((quantiles > batch.days_to_peak[:, None]) - LEVELS.astype(np.float32)) * scale
    by_median = by_quantile.sum(axis=1, keepdims=True)
    miss = quantiles[: 2 * PAIRS, MIDDLE] - batch.days_to_peak[: 2 * PAIRS]
    apart = (miss[:PAIRS] - miss[PAIRS:]) * batch.is_twin[:PAIRS]
    pull = STEADINESS * np.sign(apart) * (np.abs(apart) > _SLACK_DAYS) * scale[PAIRS : 2 * PAIRS, 0]
    by_median[: 2 * PAIRS, 0] += np.concatenate([pull, -pull])
    slopes = np.zeros_like(outputs)
    mixed = (shares * batch.anchors).sum(axis=1, keepdims=True)
    slopes[:, :N_ANCHORS] = (by_median * shares * (batch.anchors - mixed)).clip(-10, 10)
    slopes[:, OFFSET] = by_median[:, 0] * OFFSET_DAYS * np.cosh(outputs[:, OFFSET].clip(-4, 4))
    slopes[:, FIRST_GAP:BRIGHTENING] = by_quantile @ _SIDES.T * gaps
    miss = np.nan_to_num(outputs[:, BRIGHTENING] - batch.brightening)
    slopes[:, BRIGHTENING] = _MAG_WEIGHT * (miss / _MAG_SCALE).clip(-1, 1)
    slopes[(np.abs(outputs) > OUTPUT_BOUND) & (slopes * outputs < 0)] = 0
    return slopes / len(outputs)


def learn(
    examples: Examples, steps: int, rng: np.random.Generator, advance: Callable[[int], None]
) -> Network:
    """Train a network on `steps` batches, calling `advance` after each."""
    low, high = np.quantile(examples.features[:100_000], (0.001, 0.999), axis=0).astype(np.float32)
    inputs = examples.features.clip(low, high)
    mean, spread = inputs.mean(axis=0, dtype=float), inputs.std(axis=0, dtype=float) + 0.02
    inputs -= mean
    inputs /= spread
    data = examples._replace(features=inputs)

    layers = []
    for n_in, n_out in zip(WIDTHS, WIDTHS[1:]):
        weights = rng.normal(0, np.sqrt(1 / n_in), (n_in, n_out))
        layers.append(np.vstack([weights, np.zeros(n_out)]).astype(np.float32))
    layers[-1] *= 0.1
    means, squares = ([np.zeros_like(layer) for layer in layers] for _ in range(2))

    jitter = rng.normal(0, JITTER, (BATCH, WIDTHS[0])).astype(np.float32)
    twins = np.flatnonzero(data.is_twin)
    for step in range(1, steps + 1):
        rows = rng.integers(len(inputs), size=BATCH)
        if len(twins):
            rows[:PAIRS] = rng.choice(twins, PAIRS)
            rows[PAIRS : 2 * PAIRS] = rows[:PAIRS] - 1
        batch = Examples(*(column[rows] for column in data))
        noise = np.roll(jitter, step, 0)
        noise[:PAIRS] = noise[PAIRS : 2 * PAIRS]
        values = forward(layers, batch.features + noise)
        slopes = _loss_slopes(values[-1], batch)
        rate = float(RATE * min(step / 200, 1, 1.5 * (1 - (step - 1) / steps)))
        for k in reversed(range(len(layers))):
            gradient = np.vstack([values[k].T @ slopes, slopes.sum(axis=0)])
            if k:
                slopes = slopes @ layers[k][:-1].T * (values[k] > 0)
            means[k] += 0.1 * (gradient + 1e-20 - means[k])  # the constants keep off subnormals
            squares[k] += 0.01 * (gradient**2 + 1e-16 - squares[k])
            layers[k][:-1] *= 1 - rate * DECAY
            layers[k] -= rate * means[k] / np.sqrt(squares[k] / (1 - 0.99**step))
        advance(1)

    layers[0][:-1] /= spread[:, None]
    layers[0][-1] -= mean @ layers[0][:-1]
    for layer in layers:
        layer[np.abs(layer) < 1e-8] = 0
    return Network(low, high, layers)
