"""Minimise a loss by gradient descent on batches of rows."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import optax

BATCH = 512
STEPS_A_CALL = 100  # of the compiled loop
LONGEST_SLOPE = 2.0

Weights = TypeVar("Weights")  # arrays, in any nest of lists and tuples


class Pace(NamedTuple):
    """AdamW's settings."""

    rate: float  # of learning, at its greatest: it rises briefly, and then falls to nothing
    decay: float  # of the weights
    memory: float = 0.99  # of the slopes' sizes, from one step to the next


def steps_taken(steps: int) -> int:
    """Rounded up to whole calls of the compiled loop."""
    return -(-steps // STEPS_A_CALL) * STEPS_A_CALL


def minimised(
    loss: Callable[..., Any],
    start: Weights,
    tables: tuple[Any, ...],
    draw_rows: Callable[[], tuple[np.ndarray, ...]],
    pace: Pace,
    steps: int,
    advance: Callable[[int], None] = lambda count: None,
) -> Weights:
    """The weights after about `steps` batches.

    `loss` takes the weights and a batch of each table. `draw_rows` gives, for each table, the rows
    of the next STEPS_A_CALL batches.
    """
    steps = steps_taken(steps)
    rates = optax.warmup_cosine_decay_schedule(0, pace.rate, steps // 30, steps)
    adam = optax.adamw(rates, b2=pace.memory, weight_decay=pace.decay)
    optimiser = optax.chain(optax.clip_by_global_norm(LONGEST_SLOPE), adam)

    @jax.jit
    def take_steps(state: Any, tables: Any, draws: Any) -> Any:
        def take_step(state: Any, rows: Any) -> tuple[Any, None]:
            layers, moments = state
            slopes = jax.grad(loss)(layers, *map(_batch, tables, rows))
            updates, moments = optimiser.update(slopes, moments, layers)
            return (optax.apply_updates(layers, updates), moments), None

        return jax.lax.scan(take_step, state, draws)[0]

    layers = jax.tree.map(jnp.asarray, start)
    state = (layers, optimiser.init(layers))
    tables = jax.device_put(tables)
    for _ in range(steps // STEPS_A_CALL):
        state = jax.block_until_ready(take_steps(state, tables, draw_rows()))
        advance(STEPS_A_CALL)
    return jax.tree.map(np.array, state[0])


def _batch(table: Any, rows: Any) -> Any:
    return jax.tree.map(lambda column: column[rows], table)
