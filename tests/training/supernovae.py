"""Made-up supernovae with a known maximum, in a shape that is not the model's."""

import numpy as np

from broker_module.photometry import BANDS, DETECTION, POINT
from broker_module.training.datasets.sample import records

PEAK_MJD = 60_000.0


def supernova(days, rise=18.0, fall=16.0, flux=3e5, seed=0):
    """ZTF g and r on each of `days` from the peak, where they are detected."""
    days = np.repeat(np.asarray(days, float), 2) + np.resize([0, 0.04], 2 * len(days))
    is_r = np.arange(len(days)) % 2
    rising = (1 - np.minimum((days / rise) ** 2, 1)) ** 2
    fading = (1 + (days / (fall * (1 + 0.3 * is_r))) ** 2) ** -1.1
    level = flux * np.where(days < 0, rising, fading)
    error = np.hypot(4000, 0.03 * level)
    points = records(
        POINT,
        mjd=PEAK_MJD + days,
        flux=np.random.default_rng(seed).normal(level, error),
        flux_err=error,
        band=BANDS.index("ztf_g") + is_r,
        kind=DETECTION,
        detected=True,
    )
    return points[points["flux"] > 5 * error]
