"""Forecast files of format 1, which release 0.1.0 wrote with no names in them."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from broker_module.forecast.network import Network
from broker_module.schema.classes import TRANSIENTS

_VARIANCES = ("slope_variance", "bend_variance", "color_variance")
_TREND_TERMS = ("level", "slope", "bend", "color", "reddening", *_VARIANCES)
_PEAK_AFTER = ("last", "first", "brightest", "vertex", "blue", "bolometric")
_ANCHORS = ("last", "first", "brightest", "vertex", "model_blue", "model_mean")
_GAPS = ("4_to_16", "16_to_33", "33_to_50", "50_to_67", "67_to_84", "84_to_96")

INPUTS = (
    "duration", "since_brightest", "until_brightest", "sampling", "widest_gap",
    "gap_before_brightest", "gap_after_brightest", "brightness", "brightest_error", "growth",
    "decline", "mean_color", "blue_reach", "red_reach", "brightest_color", "seen_quiet",
    "quiet_lag", "dark_lag", "quiet_depth", "least_pace", "glimmer", "since_detection", "drop",
    *(f"trend_{term}.{at}" for at in ("days", "weeks", "start", "top") for term in _TREND_TERMS),
    *(f"peak_after_{date}" for date in _PEAK_AFTER),
    "peak_excess", "peak_error", "reduced_chi2", "temperature", "cooling", "t0_after_peak",
    "t0_variance",
    *(f"{name}.{j}" for j in range(2, 8) for name in ("parameter", "parameter_variance")),
)  # fmt: skip
# It knew one distribution of the peak date, which now stands for every class.
OUTPUTS = (
    *(f"anchor_weight.{{}}.{anchor}" for anchor in _ANCHORS),
    "peak_offset.{}",
    *(f"peak_gap.{{}}.{gap}" for gap in _GAPS),
    "brightening",
)


def migrated_network(file: Mapping[str, np.ndarray]) -> Network:
    """The file's network, with its inputs and outputs named."""
    *hidden, last = (file[f"arr_{k}"] for k in range(4))
    if last.shape[1:] != (len(OUTPUTS),):
        raise ValueError("its arrays have the wrong shapes")
    columns = {name.format(kind): k for k, name in enumerate(OUTPUTS) for kind in TRANSIENTS}
    layers = [*hidden, last[:, list(columns.values())]]
    return Network(INPUTS, tuple(columns), file["low"], file["high"], layers)
