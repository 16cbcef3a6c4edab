"""What a redshift tells: how luminous it makes the source, and how far to trust that."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from broker_module.compiled import step
from broker_module.forecast.quantities import Quantities
from broker_module.model.cosmology import distance_modulus
from broker_module.photometry import FLUX_PER_MAG, Context
from broker_module.schema.classes import CLASS_NAMED, CLASSES
from broker_module.schema.record import FitRecord

USUAL_REDSHIFT = 0.05
USUAL_ABSOLUTE_MAG = -19.0
HALF_SURE_MAG = 0.5
OPTICAL_EXTINCTION = 3.1  # mag per unit E(B-V), between that of g and of r

# The sets hold too few sources that are far brighter than their class for a network to learn that
# there are none. So a class's odds fall by a plain rule, as far as the distance is sure.
MOST_LUMINOUS = np.array([CLASS_NAMED[name].most_luminous for name in CLASSES])
LOG_ODDS_PER_MAG = 4.0
MOST_LOG_ODDS = np.log(100)  # even a spectrum's redshift may be another source's
DOUBTFUL_MODULUS = 0.1  # mag: with a greater error the rule is off, and the network judges alone


class Distance(NamedTuple):
    """Each is NaN without a positive redshift."""

    redshift: float
    dimming: float  # mag: the distance modulus and the Galaxy's dust
    modulus_error: float


@step
def _distance(context: Context) -> Distance:
    if not context.redshift > 0:
        return Distance(np.nan, np.nan, np.nan)
    error = context.redshift_err if context.redshift_err > 0 else 0.0
    # A redshift that is small beside its error does not put the source next door.
    redshift = np.hypot(context.redshift, error / 2)
    dust = OPTICAL_EXTINCTION * context.ebv if context.ebv > 0 else 0.0
    modulus_error = 2 * error / (redshift * FLUX_PER_MAG)
    return Distance(redshift, distance_modulus(redshift) + dust, modulus_error)


@step
def describe_distance(
    context: Context, record: FitRecord, brightest_mag: float, last_mag: float, out: Quantities
) -> None:
    """Without a positive redshift the features are NaN, and become 0 in the network."""
    redshift, dimming, modulus_error = _distance(context)
    usual_mag = USUAL_ABSOLUTE_MAG + dimming
    out.has_redshift = context.redshift > 0
    out.log_redshift = np.log(redshift / USUAL_REDSHIFT)
    out.redshift_error = out.has_redshift * context.redshift_err
    out.sureness = 1 / (1 + (modulus_error / HALF_SURE_MAG) ** 2)
    out.luminosity = usual_mag - brightest_mag
    out.sure_luminosity = out.sureness * out.luminosity
    out.sure_last_luminosity = out.sureness * (usual_mag - last_mag)
    out.sure_peak_luminosity = out.sureness * (USUAL_ABSOLUTE_MAG - record.peak_abs_mag)


@step
def doubt_dim_classes(context: Context, brightest_mag: float, log_odds: np.ndarray) -> None:
    """Lower the odds of each class whose members never get as luminous as this source has."""
    redshift, dimming, modulus_error = _distance(context)
    trust = 1 - modulus_error / DOUBTFUL_MODULUS
    if trust > 0:
        absolute_mag = brightest_mag - dimming + 2.5 * np.log10(1 + redshift)
        for k in range(len(MOST_LUMINOUS)):
            excess = max(MOST_LUMINOUS[k] - absolute_mag, 0.0)
            log_odds[k] -= trust * min(LOG_ODDS_PER_MAG * excess, MOST_LOG_ODDS)
