"""The traits by which a transient can be odd, and what is learned of them from ordinary ones.

A small network gives each trait's usual range, given the traits above it and how the curve was
observed. So the order matters: "too blue" means too blue for that rise and fall. A deviation is a
trait's distance from its usual value, in widths of that range, and a score combines them all.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from broker_module.forecast.quantities import Quantity, Table


class Trait(NamedTuple):
    """One thing that is measured of a light curve."""

    name: str
    unit: str
    meaning: str
    floor: float  # its usual range is never narrower than this, to either side
    if_low: str  # the reason that is given; if empty, that side is not odd
    if_high: str
    weight: float = 1.0  # of its deviation: chosen to catch bent supernovae of the tuning split


# The top is the middle of the brightest detections. Colours are about g - r, less the Milky Way's.
# fmt: off
TRAITS = (
    Trait("rebound", "mag", "Depth of the deepest valley between detections in one band",
          0.1, "", "rising again", weight=1.8),
    Trait("hump", "mag", "Most that a detection of the fall lies above those a week to each side",
          0.08, "", "a bump"),
    Trait("misfit", "mag", "Residual from the fit that successive detections share",
          0.04, "", "an unusual shape", weight=1.15),
    Trait("rise_time", "ln(1 + days)", "From the first detection to the top",
          0.1, "quick to peak", "slow to peak"),
    Trait("growth", "mag", "From the first detection to the top",
          0.15, "rising slowly", "rising fast", weight=0.7),
    Trait("fading", "mag", "From the top to the last detection",
          0.1, "fading slowly", "fading fast", weight=1.2),
    Trait("half_fall", "mag", "Fading at half of the time since the top, less half of all",
          0.08, "a plateau", "a sharp peak"),
    Trait("pace", "mag per 10 days", "How fast it is fading at the last detection",
          0.15, "turning upward", "fading fast"),
    Trait("early_fall", "mag", "Fading at 30% of that time, less 30% of all",
          0.08, "a plateau", "a sharp peak"),
    Trait("half_rise", "mag", "Growth in the later half of the time until the top",
          0.1, "a flat top", "a late surge", weight=1.4),
    Trait("late_fall", "mag", "Fading at 75% of the time since the top, less 75% of all",
          0.08, "a plateau", "a dip"),
    Trait("first_fall", "mag", "Fading at 12% of that time, less 12% of all",
          0.1, "a flat top", "a sharp peak"),
    Trait("middle_color", "mag", "Colour at half of the time since the top, less that at the top",
          0.1, "turning blue", "turning red"),
    Trait("reddening", "mag", "Change of colour since the top",
          0.1, "turning blue", "turning red", weight=0.75),
    Trait("top_color", "mag", "Colour at the top",
          0.08, "too blue", "too red", weight=1.2),
    Trait("notch", "mag", "Most that any detection lies below those a week to each side",
          0.08, "", "a dip"),
    Trait("steepest_fall", "mag per 10 days", "The fastest fading over a week, in one band",
          0.15, "", "a sudden fall", weight=1.3),
    Trait("other_light", "ln(1 + nights)", "Nights' worth of peak flux in other episodes",
          0.35, "", "another outburst"),
    Trait("luminosity", "mag", "Absolute magnitude of the brightest detection, plus 19",
          0.2, "too bright", "too faint"),
)
# fmt: on
NAMES = tuple(trait.name for trait in TRAITS)
REBOUND = NAMES.index("rebound")
GROWTH = NAMES.index("growth")
FADING = NAMES.index("fading")
FALL_SHAPE = tuple(k for k, name in enumerate(NAMES) if name.endswith("_fall"))
TOP_COLOR = NAMES.index("top_color")
LUMINOSITY = NAMES.index("luminosity")  # the last, so that a redshift changes no other's range

# The dates at which a curve is smoothed: before the top, as minus the share of the time since the
# first detection, and after it, as the share of the time until the last. They fill one vector.
STAGES = {
    "first": -1.0, "half_rise": -0.5, "top": 0.0, "first_fall": 0.12, "early_fall": 0.3,
    "half_fall": 0.5, "late_fall": 0.75, "last": 1.0,
}  # fmt: skip

# fmt: off
ODDITY_INPUTS = Table(
    *(Quantity(trait.name, trait.unit, trait.meaning, 0.5) for trait in TRAITS),
    Quantity("level_error", "mag", "Error of the smoothed magnitude", 10, (tuple(STAGES),)),
    Quantity("color_error", "mag", "Error of the smoothed colour", 10, (tuple(STAGES),)),
    Quantity("pace_error", "mag per 10 days", "Error of pace", 5),
    Quantity("duration", "days", "From the first detection to the last", 0.2),
    Quantity("count", "", "Number of detections, one for each band and night", 0.3),
    Quantity("brightness", "mag", "The brightest detection, less 20", 0.3),
    Quantity("mean_color", "ln", "Mean of the detections' ln(wavelength / 6000 Angstrom)", 3),
    Quantity("color_spread", "ln", "Its standard deviation", 5),
    Quantity("rebound_color", "ln", "The same, of the band that has the rebound", 3),
    Quantity("usual_error", "mag", "Mean error of the detections", 10),
)
ODDITY_OUTPUTS = Table(
    Quantity("usual", "the trait's", "The median of ordinary transients", per=(NAMES,)),
    Quantity("low_width", "ln", "From there down to their 4% quantile", per=(NAMES,)),
    Quantity("high_width", "ln", "From there up to their 96% quantile", per=(NAMES,)),
)
# fmt: on
TAIL = 0.04  # the share of ordinary transients beyond each width

# The scores of ordinary transients are tabulated at these oddities, for each of some groups: by
# age, by whether the survey is deep, and by whether there is a redshift.
ODDITIES = np.array([0.0, 0.02, 0.1, 0.25, 0.5, 0.7, 0.8, 0.9, 0.95, 0.98, 0.995])
AGE_EDGES = np.array([3.0, 6, 12, 24, 40, 64, 100])  # days since the first detection
DEEP_MAG = 22.0  # a curve whose best night is deeper than this, at 5 sigma, is of a deep survey
GROUPS = (len(AGE_EDGES) + 1, 2, 2)


def checked_scores(table: np.ndarray) -> np.ndarray:
    """A file's table of usual scores, as the kernel takes it. Raises ValueError if it cannot."""
    if table.shape != (*GROUPS, len(ODDITIES)):
        raise ValueError("its arrays have the wrong shapes")
    if not (np.isfinite(table).all() and (np.diff(table) > 0).all()):
        raise ValueError("its scores of oddity do not ascend")
    return np.ascontiguousarray(table, float)
