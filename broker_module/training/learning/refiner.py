"""Teach trained networks a little more, without touching what they know of classes.

The curve network's hidden layers stay as they are. Its last layer learns, and the whole band
network. Each output of that layer has a column of its own, so a class's odds can move only where
labelled sources ask for it. Every weight is drawn back to where it began, the more the fewer the
sources are.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from broker_module.forecast.inputs import BAND_FEATURES, FEATURES
from broker_module.forecast.network import Network
from broker_module.forecast.outputs import BAND_OUTPUTS, CLASS_MIX, OUTPUTS, SUMMARY
from broker_module.schema.classes import CLASSES
from broker_module.training.learning.descent import BATCH, STEPS_A_CALL, Pace, minimised
from broker_module.training.learning.examples import Examples
from broker_module.training.learning.learner import Scaling, network_of
from broker_module.training.learning.loss import WEIGHTS, Inputs, Layers, forecasts, losses

PACE = Pace(rate=1e-3, decay=0.0)
STIFFNESS = 1.0  # the cost of moving a weight by 1, in units of one source's loss
_TAUGHT = ("date", "peak_mag", "outlook")
_NO_CHANCE = 1e-6


def is_refinable(curve: Network | None, band: Network | None) -> bool:
    """Whether both are there, and the band network is laid out as this release's is."""
    if curve is None or band is None:
        return False
    return (band.inputs, band.outputs) == (BAND_FEATURES.names, BAND_OUTPUTS.names)


def hidden_values(curve: Network, features: np.ndarray) -> np.ndarray:
    """What the curve network's last layer is given."""
    taken = [FEATURES.names.index(name) for name in curve.inputs]
    values = _unscaled(FEATURES.scales[taken], curve.low, curve.high)(features[:, taken])
    for layer in curve.layers[:-1]:
        values = np.maximum(values @ layer[:-1] + layer[-1], 0)
    return values


def refined_networks(
    curve: Network,
    band: Network,
    examples: Examples,
    n_sources: int,
    teaches_classes: bool,
    steps: int,
    rng: np.random.Generator,
    advance: Callable[[int], None],
) -> tuple[Network, Network]:
    """The two networks after `steps` batches. The examples' `features` are `hidden_values`."""
    columns = [OUTPUTS.names.index(name) for name in curve.outputs]
    last = np.zeros((len(curve.layers[-1]), len(OUTPUTS.names) + 1), np.float32)
    last[:, columns] = curve.layers[-1]
    classes = tuple(name for name in CLASSES if f"class_odds.{name}" in curve.outputs)

    scaling = _band_scaling(band, examples.band_features)
    own_scaling = Scaling(*(part[len(SUMMARY) :] for part in scaling))
    start = Layers([last], [_unfolded(band.layers[0], scaling), *band.layers[1:]])
    inputs = Inputs(examples.features, own_scaling(examples.band_features))
    if teaches_classes:
        favour = _log_favour(examples.class_index)
        examples = examples._replace(class_favour=examples.class_favour + favour)
    taught = (*_TAUGHT, "class") if classes and teaches_classes else _TAUGHT

    def loss(layers: Layers, rows: tuple[Inputs, Examples]) -> Any:
        inputs, batch = rows
        parts = losses(forecasts(layers, inputs, batch, classes), batch, classes)
        total = sum(WEIGHTS[name] * parts[name].mean() for name in taught)
        moves = jax.tree.map(lambda now, before: ((now - before) ** 2).sum(), layers, start)
        return total + STIFFNESS / n_sources * sum(jax.tree.leaves(moves))

    def draw_rows() -> tuple[np.ndarray]:
        return (rng.integers(len(examples.features), size=(STEPS_A_CALL, BATCH)),)

    layers = minimised(loss, start, ((inputs, examples),), draw_rows, PACE, steps, advance)
    return (
        curve._replace(layers=[*curve.layers[:-1], layers.curve[0][:, columns]]),
        network_of(BAND_FEATURES.names, BAND_OUTPUTS.names, scaling, layers.band),
    )


def widened(band: Network, factor: float) -> Network:
    """The band network with every interval so many times as wide."""
    last = band.layers[-1].copy()
    columns = BAND_OUTPUTS.split(last)
    for end in ("bright", "faint"):
        columns[f"{end}_width"][-1] += np.log(factor)
    return band._replace(layers=[*band.layers[:-1], last])


def _log_favour(class_index: np.ndarray) -> np.ndarray:
    """How much commoner each class is among the labelled rows than in the forecast's own mix.

    A catalogue favours some classes, and that must not be learned as their being more probable.
    """
    counts = np.bincount(class_index[class_index >= 0].astype(int), minlength=len(CLASSES))
    mix = np.array([CLASS_MIX[name] for name in CLASSES])
    return np.log((counts + _NO_CHANCE) / mix).astype(np.float32)


def _unscaled(scales: np.ndarray, low: np.ndarray, high: np.ndarray) -> Scaling:
    """To a trained network's own inputs, which are squashed and clipped but not standardised."""
    parts = (scales, low, high, np.zeros(len(scales)), np.ones(len(scales)))
    return Scaling(*(part.astype(np.float32) for part in parts))


def _band_scaling(band: Network, band_features: np.ndarray) -> Scaling:
    """The network's own range. Its features are standardised, so that all learn at one pace."""
    padding = (0, BAND_FEATURES.width - len(band.inputs))
    scaling = _unscaled(BAND_FEATURES.scales, np.pad(band.low, padding), np.pad(band.high, padding))
    own = slice(len(SUMMARY), None)
    values = Scaling(*(part[own] for part in scaling))(band_features)
    scaling.mean[own] = values.mean(axis=(0, 1), dtype=float)
    scaling.spread[own] = values.std(axis=(0, 1), dtype=float) + 0.02
    return scaling


def _unfolded(first: np.ndarray, scaling: Scaling) -> np.ndarray:
    """A first layer for standardised inputs: what `network_of` undoes."""
    weights = np.pad(first[:-1], [(0, len(scaling.mean) - len(first) + 1), (0, 0)])
    return np.vstack([weights * scaling.spread[:, None], first[-1] + scaling.mean @ weights])
