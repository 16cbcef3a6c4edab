"""Learn the network that gives each trait's usual range, from the traits above it."""

from __future__ import annotations

from itertools import compress
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from broker_module.forecast.network import Network
from broker_module.forecast.oddity_traits import ODDITY_INPUTS, ODDITY_OUTPUTS, TAIL, TRAITS
from broker_module.forecast.outputs import LOG_BOUND
from broker_module.training.learning.descent import STEPS_A_CALL, Pace, minimised
from broker_module.training.learning.learner import Scaling, network_of, random_layers

WIDTHS = (64, 64)  # of the hidden layers
BATCH = 256
MOST_STEPS = 8000
EPOCHS = 40  # a small set has fewer steps, or it would be learned by heart
PACE = Pace(rate=0.01, decay=0.05, memory=0.999)
FEWEST_MEASURED = 300  # alerts: a trait that fewer have is left out, and is never odd
_N_TRAITS = len(TRAITS)
_FLOORS = np.array([trait.floor for trait in TRAITS], np.float32)


def learn_ranges(inputs: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> Network:
    """Fit three quantiles of each trait to rows of ODDITY_INPUTS, drawn by their `weights`."""
    scaling = Scaling.of(inputs, ODDITY_INPUTS.scales)
    masks = _masks()
    n_calls = min(EPOCHS * len(inputs) // BATCH + 200, MOST_STEPS) // STEPS_A_CALL

    def loss(layers: list[Any], rows: tuple[Any, Any]) -> Any:
        values, traits = rows
        for layer, mask in zip(layers, masks):
            sums = values @ (layer * mask)[:-1] + layer[-1]
            values = jax.nn.relu(sums)
        usual, *log_widths = jnp.split(sums, 3, axis=1)
        low, high = (jnp.exp(width.clip(-LOG_BOUND, LOG_BOUND)) for width in log_widths)
        miss = jnp.nan_to_num(traits) - usual
        settled = jax.lax.stop_gradient(miss)
        cost = _pinball(miss, 0.5) + _pinball(settled + low, TAIL)
        cost += _pinball(settled - high, 1 - TAIL)
        # In units of its range, so that a well measured trait counts as much as a noisy one
        unit = jax.lax.stop_gradient(low + high) + _FLOORS
        return (jnp.isfinite(traits) * cost / unit).mean(axis=0).sum()

    layers = random_layers((ODDITY_INPUTS.width, *WIDTHS, len(ODDITY_OUTPUTS.names)), rng)
    batches = iter(
        rng.choice(len(inputs), (n_calls, STEPS_A_CALL, BATCH), p=weights / weights.sum())
    )
    tables = ((scaling(inputs), inputs[:, :_N_TRAITS]),)
    steps = n_calls * STEPS_A_CALL
    learned = minimised(loss, layers, tables, lambda: (next(batches),), PACE, steps)
    layers = [layer * mask for layer, mask in zip(learned, masks)]
    kept = np.tile(np.isfinite(inputs[:, :_N_TRAITS]).sum(axis=0) >= FEWEST_MEASURED, 3)
    layers[-1] = layers[-1][:, kept]
    outputs = tuple(compress(ODDITY_OUTPUTS.names, kept))
    return network_of(ODDITY_INPUTS.names, outputs, scaling, layers)


def _pinball(miss: Any, level: float) -> Any:
    """The loss that is least where `level` of the misses are negative."""
    return jnp.maximum(level * miss, (level - 1) * miss)


def _masks() -> list[np.ndarray]:
    """For each layer, 1 where a weight may be used: no output sees its own trait or a later one.

    That is a masked autoencoder (Germain et al. 2015). Each value has a rank, the number of traits
    that it may depend on, and takes only from values of no higher rank.
    """
    inputs = np.zeros(ODDITY_INPUTS.width)
    inputs[:_N_TRAITS] = 1 + np.arange(_N_TRAITS)
    hidden = [np.floor(_N_TRAITS * (np.arange(width) / width) ** 1.2) for width in WIDTHS]
    ranks = [inputs, *hidden, np.tile(np.arange(_N_TRAITS), 3)]
    return [
        (np.append(taken, 0)[:, None] <= given).astype(np.float32)  # the last row is the bias
        for taken, given in zip(ranks, ranks[1:])
    ]
