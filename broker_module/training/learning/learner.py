"""Minimise the loss with AdamW, and write the result as the forecast's two networks."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from broker_module.forecast.inputs import BAND_FEATURES, FEATURES
from broker_module.forecast.network import Network
from broker_module.forecast.outputs import BAND_OUTPUTS, OUTPUTS, SUMMARY
from broker_module.schema.classes import CLASSES
from broker_module.training.learning.descent import BATCH, STEPS_A_CALL, Pace, minimised
from broker_module.training.learning.examples import Examples
from broker_module.training.learning.loss import (
    EQUAL_WORTH,
    STEADINESS,
    WEIGHTS,
    Forecasts,
    Inputs,
    Layers,
    forecasts,
    losses,
    squash,
    unsteadiness,
)

# Of the hidden layers
FITTED_WIDTHS = (160, 128, 128)
EARLY_WIDTHS = (96, 64, 64)
BAND_WIDTHS = (64,)
PAIRS = 32  # of a batch's rows are spoiled copies, and as many their originals
DECAY = 0.25
_NOISE_ROWS = 16 * BATCH  # noise is drawn once and reused: drawing it costs as much as a step


class Regime(NamedTuple):
    pace: Pace
    jitter: float  # noise on the curve network's inputs, in their own standard deviations
    dropout: float  # share of its hidden values that are left out


# Noise keeps the networks from learning the few objects of a rare class by heart. But they come to
# rely on it, and without it their dates are early, so they finish with a little quiet learning.
NOISY = Regime(Pace(3e-3, DECAY), jitter=0.06, dropout=0.14)
QUIET = Regime(Pace(8e-4, DECAY), jitter=0.0, dropout=0.0)


class Scaling(NamedTuple):
    """From raw features to a first layer's inputs."""

    scales: np.ndarray
    low: np.ndarray
    high: np.ndarray
    mean: np.ndarray
    spread: np.ndarray

    @staticmethod
    def of(features: np.ndarray, scales: np.ndarray) -> Scaling:
        some = features.reshape(-1, len(scales))[:: 1 + len(features) // 100_000]
        values = _squashed(some, scales)
        low, high = np.quantile(values, (0.001, 0.999), axis=0)
        values = values.clip(low, high)
        parts = (scales, low, high, values.mean(axis=0), values.std(axis=0) + 0.02)
        return Scaling(*(part.astype(np.float32) for part in parts))

    def __call__(self, features: np.ndarray) -> np.ndarray:
        scaled = np.empty_like(features)
        for start in range(0, len(features), 2000):  # in pieces that stay in the cache
            values = _squashed(features[start : start + 2000], self.scales)
            values = values.clip(self.low, self.high)
            scaled[start : start + 2000] = (values - self.mean) / self.spread
        return scaled


def _squashed(features: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """As the shipped network does, this takes what is missing or out of all range as zero."""
    with np.errstate(over="ignore"):
        return squash(np.nan_to_num(features * scales, posinf=0, neginf=0), np)


class Learner:
    """Both networks, as they are while they learn.

    It learns to tell `classes` apart. With none, it learns only dates and magnitudes.
    """

    def __init__(
        self,
        examples: Examples,
        classes: tuple[str, ...],
        rng: np.random.Generator,
        widths: tuple[int, ...] = FITTED_WIDTHS,
    ) -> None:
        self.classes = classes
        self.widths = widths
        self.rng = rng
        self.curve_scaling = Scaling.of(examples.features, FEATURES.scales)
        self.band_scaling = Scaling.of(examples.band_features, BAND_FEATURES.scales[len(SUMMARY) :])
        self.layers = Layers(
            random_layers((FEATURES.width, *widths, len(OUTPUTS.names) + 1), rng),
            random_layers((BAND_FEATURES.width, *BAND_WIDTHS, len(BAND_OUTPUTS.names)), rng),
        )

    def _inputs(self, examples: Examples) -> Inputs:
        return Inputs(
            self.curve_scaling(examples.features), self.band_scaling(examples.band_features)
        )

    def forecasts(self, examples: Examples) -> Forecasts:
        """What the networks now say of the examples, as numpy arrays."""
        run = jax.jit(forecasts, static_argnames="classes")
        return jax.device_get(run(self.layers, self._inputs(examples), examples, self.classes))

    def learn(
        self,
        examples: Examples,
        regime: Regime,
        steps: int,
        advance: Callable[[int], None],
        worth: np.ndarray = EQUAL_WORTH,
    ) -> None:
        """Take `steps` batches.

        `worth` is what each class counts in the magnitudes, where classes look alike.
        """
        rng = self.rng
        jitter = rng.normal(0, regime.jitter, (_NOISE_ROWS, FEATURES.width)).astype("f4")
        masks = [
            (rng.random((_NOISE_ROWS, n)) > regime.dropout) / (1 - regime.dropout)
            for n in self.widths[:-1]
        ]
        noise = [jitter, *(mask.astype("f4") for mask in masks)]
        # The inputs stand for the raw features, which are many: a single column keeps their place.
        truths = examples._replace(features=examples.class_index)
        spoiled = np.flatnonzero(examples.is_spoiled)

        def loss(layers: Layers, rows: tuple[Inputs, Examples], noise: list[Any]) -> Any:
            inputs, batch = rows
            jitter, *masks = noise
            jittered = inputs._replace(curve=inputs.curve + jitter)
            found = forecasts(layers, jittered, batch, self.classes, masks)
            parts = losses(found, batch, self.classes, worth)
            total = sum(WEIGHTS[name] * part.mean() for name, part in parts.items())
            return total + STEADINESS * unsteadiness(found, batch, PAIRS).mean()

        def draw_rows() -> tuple[np.ndarray, np.ndarray]:
            rows = rng.integers(len(examples.class_index), size=(STEPS_A_CALL, BATCH))
            noise_rows = rng.integers(_NOISE_ROWS, size=rows.shape)
            if len(spoiled):  # a spoiled copy follows its original, and shares its noise
                rows[:, :PAIRS] = rng.choice(spoiled, (STEPS_A_CALL, PAIRS))
                rows[:, PAIRS : 2 * PAIRS] = rows[:, :PAIRS] - 1
                noise_rows[:, PAIRS : 2 * PAIRS] = noise_rows[:, :PAIRS]
            return rows, noise_rows

        tables = ((self._inputs(examples), truths), noise)
        self.layers = minimised(loss, self.layers, tables, draw_rows, regime.pace, steps, advance)

    def _has_learned(self, output: str) -> bool:
        quantity, *labels = output.split(".")
        if not self.classes:
            return quantity != "class_odds"
        return all(label in self.classes for label in labels[:1] if label in CLASSES)

    def networks(self) -> tuple[Network, Network]:
        """The curve network and the band network, each taking its features as they are squashed.

        An output that was not learned is left out, so that what follows from it is null.
        """
        outputs = [name for name in OUTPUTS.names if self._has_learned(name)]
        last = self.layers.curve[-1][:, [OUTPUTS.names.index(name) for name in outputs]]
        curve_layers = [*self.layers.curve[:-1], last]
        summary = np.ones(len(SUMMARY), np.float32)
        unscaled = Scaling(summary, -100 * summary, 100 * summary, 0 * summary, summary)
        band_scaling = Scaling(*map(np.append, unscaled, self.band_scaling))
        return (
            network_of(FEATURES.names, tuple(outputs), self.curve_scaling, curve_layers),
            network_of(BAND_FEATURES.names, BAND_OUTPUTS.names, band_scaling, self.layers.band),
        )


def random_layers(widths: tuple[int, ...], rng: np.random.Generator) -> list[np.ndarray]:
    layers = [
        np.vstack([rng.normal(0, np.sqrt(1 / n_in), (n_in, n_out)), np.zeros(n_out)]).astype("f4")
        for n_in, n_out in zip(widths, widths[1:])
    ]
    layers[-1] *= 0.1
    return layers


def network_of(
    inputs: tuple[str, ...], outputs: tuple[str, ...], scaling: Scaling, layers: list[np.ndarray]
) -> Network:
    """Fold the standardising into the first layer, and drop the padding's rows."""
    n = len(inputs)
    weights = layers[0][:n] / scaling.spread[:n, None]
    first = np.vstack([weights, layers[0][-1] - scaling.mean[:n] @ weights])
    layers = [np.where(abs(layer) < 1e-8, 0, layer).astype("f4") for layer in (first, *layers[1:])]
    return Network(inputs, outputs, scaling.low[:n], scaling.high[:n], layers)
