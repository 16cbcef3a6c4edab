"""The features of a redshift: how luminous it makes the source, and how far to trust that."""

from __future__ import annotations

import numpy as np

from broker_module.compiled import step
from broker_module.forecast.quantities import Quantities
from broker_module.model.cosmology import distance_modulus
from broker_module.photometry import FLUX_PER_MAG, Context
from broker_module.schema.record import FitRecord

USUAL_REDSHIFT = 0.05
USUAL_ABSOLUTE_MAG = -19.0
HALF_SURE_MAG = 0.5
OPTICAL_EXTINCTION = 3.1  # mag per unit E(B-V), between that of g and of r


@step
def describe_distance(
    context: Context, record: FitRecord, brightest_mag: float, last_mag: float, out: Quantities
) -> None:
    """Without a positive redshift the features are NaN, and become 0 in the network."""
    error = context.redshift_err if context.redshift_err > 0 else 0.0
    redshift = modulus = np.nan
    out.has_redshift = context.redshift > 0
    if context.redshift > 0:
        # A redshift that is small beside its error does not put the source next door.
        redshift = np.hypot(context.redshift, error / 2)
        modulus = distance_modulus(redshift)
    dust = OPTICAL_EXTINCTION * context.ebv if context.ebv > 0 else 0.0
    usual_mag = USUAL_ABSOLUTE_MAG + modulus + dust
    modulus_error = 2 * error / (redshift * FLUX_PER_MAG)

    out.log_redshift = np.log(redshift / USUAL_REDSHIFT)
    out.redshift_error = out.has_redshift * error
    out.sureness = 1 / (1 + (modulus_error / HALF_SURE_MAG) ** 2)
    out.luminosity = usual_mag - brightest_mag
    out.sure_luminosity = out.sureness * out.luminosity
    out.sure_last_luminosity = out.sureness * (usual_mag - last_mag)
    out.sure_peak_luminosity = out.sureness * (USUAL_ABSOLUTE_MAG - record.peak_abs_mag)
