"""The networks in JAX, what their outputs mean, and the loss that they are trained on."""

from __future__ import annotations

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from broker_module.forecast.inputs import BAND_FEATURES
from broker_module.forecast.outlook import network_weight
from broker_module.forecast.outputs import (
    BAND_OUTPUTS,
    HIGH,
    LEVELS,
    LOG_BOUND,
    LOW,
    MEDIAN,
    OFFSET_DAYS,
    OUTLOOK_DAYS,
    OUTPUTS,
    SUMMARY,
    WIDTH_MAG,
)
from broker_module.schema.classes import CLASSES, TRANSIENTS
from broker_module.training.learning.examples import Examples

Array = Any  # of JAX or numpy

# What each part counts in the loss
WEIGHTS = {
    "class": 1.2,
    "date": 1.0,
    "peak_mag": 0.3,
    "outlook": 1.5,
    "redshift": 0.3,
    "excess": 0.01,
}
STEADINESS = 0.8  # how hard the dates of an alert and its spoiled copy are pulled together
SLACK_DAYS = 0.3  # they may differ by this much for nothing
# Each class's date is also taught by other transients long past their peak, and by stars and AGN
# that look the part, at these weights. That keeps it sensible for a source unlike the class.
FADED_WEIGHT = 0.005
VARIABLE_WEIGHT = 0.5
FADED_DAYS = 15.0
RISING_WEIGHT = 1.5  # is added to that of a date which is forecast to lie ahead
RULED_OUT = -1e4  # the log odds of a class that is not learned
EQUAL_WORTH = np.ones(len(CLASSES), np.float32)
GREATEST_WEIGHT = 3.0  # of a row, in the loss of its magnitudes

_INTERVAL = LEVELS[[MEDIAN, LOW, HIGH]]
# [gap, quantile]: -1 or 1 if the gap lies between the median and that quantile, by its side
_GAP, _LEVEL = np.ogrid[: len(LEVELS) - 1, : len(LEVELS)]
_SIDES = ((_GAP >= MEDIAN) & (_GAP < _LEVEL)) * 1.0 - ((_GAP < MEDIAN) & (_GAP >= _LEVEL))


class Layers(NamedTuple):
    """Each layer's matrix, whose last row is its bias. The curve network also gives a redshift."""

    curve: list[Array]
    band: list[Array]


class Inputs(NamedTuple):
    """A batch's features as the first layers take them: squashed, clipped and standardised."""

    curve: Array
    band: Array


class Forecasts(NamedTuple):
    """What the compiled forecast makes of the outputs, before its safeguards."""

    log_chances: Array  # [row, class]
    dates: Array  # [row, transient class, quantile]
    brightening: Array  # [row, quantile]: the median, then the faint and the bright end
    later_mags: Array  # [row, later point, quantile]: the median, the bright and the faint end
    log_redshift: Array
    excess: Array  # how far the row's outputs lie beyond their bounds, where they have no slope
    # What the last layers were given
    curve_hidden: Array  # [row, value]
    band_hidden: Array  # [row, band, value]


def squash(x: Array, numpy: Any = jnp) -> Array:
    """Linear below 1, and nearly logarithmic above, as in `run_network`."""
    size = 8 * (numpy.sqrt(numpy.sqrt(numpy.sqrt(1 + abs(x)))) - 1)
    return numpy.where(x < 0, -size, size)


def _run(layers: list[Array], values: Array, masks: Any = ()) -> tuple[Array, Array]:
    """The outputs, and the last hidden values."""
    for k, layer in enumerate(layers[:-1]):
        values = jax.nn.relu(values @ layer[:-1] + layer[-1])
        values = values * masks[k] if k < len(masks) else values
    return values @ layers[-1][:-1] + layers[-1][-1], values


def _exp(x: Array) -> Array:
    return jnp.exp(x.clip(-LOG_BOUND, LOG_BOUND))


def forecasts(
    layers: Layers, inputs: Inputs, batch: Examples, classes: tuple[str, ...], masks: Any = ()
) -> Forecasts:
    """Run both networks. `masks` drop some of the curve network's hidden values.

    If any `classes` are learned, the others get no chance.
    """
    raw, curve_hidden = _run(layers.curve, inputs.curve, masks)
    out = OUTPUTS.split(raw)
    weights = _exp(out["anchor_weight"])
    median = (weights * batch.anchors[:, None]).sum(-1) / weights.sum(-1)
    median += OFFSET_DAYS * (_exp(out["peak_offset"]) - _exp(-out["peak_offset"])) / 2
    dates = median[..., None] + _exp(out["peak_gap"]) @ _SIDES
    fainter, brighter = (WIDTH_MAG * _exp(out[f"peak_{end}_width"]) for end in ("faint", "bright"))
    brightening = out["brightening"][:, None] + jnp.stack([0 * fainter, -fainter, brighter], -1)

    n_rows, n_bands = inputs.band.shape[:2]
    summary = squash(out["summary"])[:, None].repeat(n_bands, 1)
    both = jnp.concatenate([summary, inputs.band], -1).reshape(n_rows * n_bands, -1)
    band_raw, band_hidden = (x.reshape(n_rows, n_bands, -1) for x in _run(layers.band, both))
    band = BAND_OUTPUTS.split(band_raw)
    unsummarised = jnp.pad(batch.band_features, ((0, 0), (0, 0), (len(SUMMARY), 0)))
    change, silence = (BAND_FEATURES.split(unsummarised)[name] for name in ("change", "silence"))
    mags = change + network_weight(silence)[..., None] * (band["shift"] - band["doubt"] * change)
    bright, faint = (WIDTH_MAG * _exp(band[f"{end}_width"]) for end in ("bright", "faint"))
    grid = jnp.stack([mags, mags - bright, mags + faint], -1).reshape(n_rows, -1, 3)
    # Each later point lies between two days of one band's grid.
    place = jnp.interp(batch.later_days, OUTLOOK_DAYS, np.arange(len(OUTLOOK_DAYS), dtype="f4"))
    place += batch.later_band * len(OUTLOOK_DAYS)
    shares = jax.nn.relu(1 - abs(place[..., None] - np.arange(grid.shape[1])))
    later = (shares[..., None] * grid[:, None]).sum(2)
    excess = (jax.nn.relu(abs(raw) - 0.9 * LOG_BOUND) ** 2).sum(-1)
    is_possible = np.isin(CLASSES, classes or CLASSES)
    log_chances = jax.nn.log_softmax(jnp.where(is_possible, out["class_odds"], RULED_OUT))
    return Forecasts(
        log_chances, dates, brightening, later, raw[:, -1], excess, curve_hidden, band_hidden
    )


def _with_own_error(mags: Array, error: Array) -> Array:
    """Quantiles of magnitudes, widened by the error of the measurement that they are held to."""
    widths = jnp.sqrt((mags[..., 1:] - mags[..., :1]) ** 2 + error[..., None] ** 2)
    return jnp.concatenate([mags[..., :1], mags[..., :1] + widths * np.array([-1, 1])], -1)


def _pinball(quantiles: Array, truth: Array, levels: np.ndarray) -> Array:
    """The loss whose minimum is each level's quantile."""
    miss = truth[..., None] - quantiles
    return jnp.maximum(levels * miss, (levels - 1) * miss)


def _per_width(width: Array, least: float) -> Array:
    """A weight that keeps hopeless alerts from drowning the rest.

    It depends only on what the network sees, so the quantiles stay unbiased.
    """
    return jax.lax.stop_gradient((width / least + 1) ** -0.8 / least)


def _date_weights(found: Forecasts, class_index: Array, days_to_peak: Array) -> Array:
    """How much each row teaches each transient class's date: [row, class]."""
    found = jax.lax.stop_gradient(found)
    n = len(TRANSIENTS)
    # An object of unknown class teaches the classes that explain it.
    width = found.dates[..., HIGH] - found.dates[..., LOW]
    misfit = 2.5 * abs(found.dates[..., MEDIAN] - days_to_peak) / width + jnp.log(width)
    guess = jax.nn.softmax(found.log_chances[:, :n] - misfit)
    transient = jnp.where(class_index < 0, guess, class_index == np.arange(n))
    transient += FADED_WEIGHT * (days_to_peak < -FADED_DAYS)
    looks_variable = jnp.exp(found.log_chances[:, n:]).sum(-1, keepdims=True)
    variable = VARIABLE_WEIGHT * jax.nn.sigmoid(15 * (looks_variable - 0.5))
    return jnp.where(class_index < n, transient, variable)


def _as_in_the_sky(log_chances: Array, batch: Examples, worth: np.ndarray) -> Array:
    """Weights that give look-alike sources the shares that their classes have in the sky.

    `worth` is each class's share there over its share of the views. Each weight is divided by its
    own expectation, so a rare class still counts in full wherever it can be recognised.
    """
    weights = worth * jnp.exp(-batch.class_favour)
    expected = (jnp.exp(jax.lax.stop_gradient(log_chances)) * weights).sum(-1)
    own = (jax.nn.one_hot(batch.class_index.astype(int), len(CLASSES)) * weights).sum(-1)
    return jnp.where(batch.class_index < 0, 1, jnp.minimum(own / expected, GREATEST_WEIGHT))


def losses(
    found: Forecasts, batch: Examples, classes: tuple[str, ...], worth: np.ndarray = EQUAL_WORTH
) -> dict[str, Array]:
    """Each part of the loss, for each row. Without `classes`, all transients share one date."""
    parts = {}
    # What a set favours is granted, so nothing is gained by guessing a source's set.
    in_its_set = jax.nn.log_softmax(found.log_chances + batch.class_favour)
    if classes:
        is_class = jax.nn.one_hot(batch.class_index.astype(int), len(CLASSES))
        parts["class"] = -(is_class * in_its_set).sum(-1)

    known = jnp.isfinite(batch.days_to_peak)
    truth = jnp.nan_to_num(batch.days_to_peak)[:, None]
    width = found.dates[..., HIGH] - found.dates[..., LOW]
    by_class = _pinball(found.dates, truth, LEVELS).mean(-1) * _per_width(width, 1.0) * 3
    by_class *= 1 + RISING_WEIGHT * jax.nn.sigmoid(jax.lax.stop_gradient(found.dates[..., MEDIAN]))
    weight: Array = 1 / len(TRANSIENTS)
    if classes:
        weight = _date_weights(found, batch.class_index[:, None], truth)
    parts["date"] = known * (weight * by_class).sum(-1)

    natural = _as_in_the_sky(in_its_set, batch, worth)
    known = natural * jnp.isfinite(batch.brightening)
    truth = jnp.nan_to_num(batch.brightening)
    weight = known * _per_width(found.brightening[:, 2] - found.brightening[:, 1], 0.1)
    parts["peak_mag"] = weight * _pinball(found.brightening, truth, _INTERVAL).sum(-1)

    measured = jnp.isfinite(batch.later_error)
    mags = _with_own_error(found.later_mags, jnp.where(measured, batch.later_error, 0.1))
    missed = _pinball(mags, batch.later_mag, _INTERVAL)
    # A non-detection only says that the source was fainter than its limit.
    missed *= measured[..., None] | (mags < batch.later_mag[..., None])
    weight = batch.later_weight * _per_width(mags[..., 2] - mags[..., 1], 0.1)
    parts["outlook"] = natural * (weight * (missed @ np.array([2.0, 1, 1]))).mean(-1)

    miss = found.log_redshift - jnp.nan_to_num(batch.log_redshift + 3)
    parts["redshift"] = jnp.isfinite(batch.log_redshift) * jnp.sqrt(miss**2 + 0.01)
    return {**parts, "excess": found.excess}


def unsteadiness(found: Forecasts, batch: Examples, n_pairs: int) -> Array:
    """How far the dates of the first `n_pairs` rows, spoiled copies, lie from those that follow."""
    shares = jax.nn.softmax(jax.lax.stop_gradient(found.log_chances[:, : len(TRANSIENTS)]))
    dates = (shares[..., None] * found.dates).sum(1)
    misses = dates[:, MEDIAN] - jnp.nan_to_num(batch.days_to_peak)  # the last detections may differ
    apart = jax.nn.relu(abs(misses[:n_pairs] - misses[n_pairs : 2 * n_pairs]) - SLACK_DAYS)
    weight = _per_width(dates[:, HIGH] - dates[:, LOW], 1.0) * jnp.isfinite(batch.days_to_peak)
    return apart * weight[n_pairs : 2 * n_pairs] * batch.is_spoiled[:n_pairs]
