"""What the two networks give. To add an output, name it here, use it, and give it a loss.

Forecast files find their outputs by these names: if a meaning changes, so must the name. An output
that a file lacks is NaN, and what follows from it is null.
"""

from __future__ import annotations

import numpy as np

from broker_module.forecast.quantities import Quantity, Table
from broker_module.schema.classes import CLASS_NAMED, CLASSES, TRANSIENTS

# The share of each class among sources, before anything is seen of them
CLASS_MIX = {name: CLASS_NAMED[name].share for name in CLASSES}

# The dates of which a peak is a weighted mean: the last, first and brightest detections, the top
# of a parabola through the brightest, and the model's peak in its bluest and in its mean band.
ANCHORS = ("last", "first", "brightest", "vertex", "model_blue", "model_mean")
LAST, FIRST, BRIGHTEST, VERTEX, MODEL_BLUE, MODEL_MEAN = range(len(ANCHORS))

# The quantiles of a peak date. They lie positive gaps apart, and so cannot cross.
LEVELS = np.array([0.04, 0.16, 0.33, 0.5, 0.67, 0.84, 0.96])
LOW = 1
MEDIAN = 3
HIGH = 5
GAPS = tuple(f"{100 * a:.0f}_to_{100 * b:.0f}" for a, b in zip(LEVELS, LEVELS[1:]))

OUTLOOK_DAYS = np.array([0.0, 2, 4, 7, 10, 14, 21, 30])  # after the last exposure; one vector
DAYS = tuple(f"day_{days:.0f}" for days in OUTLOOK_DAYS)
SUMMARY = tuple(map(str, range(40)))

OFFSET_DAYS = 2.0
WIDTH_MAG = 0.1
LOG_BOUND = 5.5  # outputs that are logarithms are held within this

# fmt: off
OUTPUTS = Table(
    Quantity("class_odds", "ln", "Odds of the class, up to a constant", per=(CLASSES,)),
    Quantity("anchor_weight", "ln", "Weight of the anchor in the class's median peak date",
             per=(TRANSIENTS, ANCHORS)),
    Quantity("peak_offset", "asinh(days / 2)", "From the anchors' mean to that median",
             per=(TRANSIENTS,)),
    Quantity("peak_gap", "ln days", "Between two quantiles of the class's peak date",
             per=(TRANSIENTS, GAPS)),
    Quantity("brightening", "mag", "From the brightest detection to the maximum"),
    Quantity("peak_bright_width", "ln(mag / 0.1)", "From peak_mag to peak_mag_lo"),
    Quantity("peak_faint_width", "ln(mag / 0.1)", "From peak_mag to peak_mag_hi"),
    Quantity("summary", "", "What the band network is told of the curve", per=(SUMMARY,)),
)

BAND_OUTPUTS = Table(
    Quantity("doubt", "", "Share of the model's change until then that is dropped", per=(DAYS,)),
    Quantity("shift", "mag", "What is added to the magnitude after that", per=(DAYS,)),
    Quantity("bright_width", "ln(mag / 0.1)", "From mag to mag_lo", per=(DAYS,)),
    Quantity("faint_width", "ln(mag / 0.1)", "From mag to mag_hi", per=(DAYS,)),
)
# fmt: on
