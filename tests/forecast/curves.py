"""Curves that the forecast's tests share."""

import numpy as np

import broker_module as rb
from broker_module.photometry import BANDS, FORCED, POINT
from broker_module.results.stages import fit_curves
from broker_module.schema.fields import KINDS
from broker_module.training.datasets.sample import join, records
from tests.training.supernovae import PEAK_MJD, supernova

CUTS = [supernova(np.arange(-13, last, 2.0), seed=last + 20) for last in range(-9, 60, 3)]


def forecasts(*curves):
    return fit_curves(join(curves)).records


def width(record):
    return record["peak_mjd_hi"] - record["peak_mjd_lo"]


def fit(points, **options):
    bands, kinds = np.array(BANDS)[points["band"]], np.array(KINDS)[points["kind"]]
    return rb.fit(points["mjd"], points["flux"], points["flux_err"], bands, kind=kinds, **options)


def flat(rng, days):
    """A constant source, at ZTF's depth or Rubin's, on five nights or more within `days`."""
    nights = np.sort([0, days, *rng.uniform(0, days, rng.integers(3, 14))]).repeat(2)
    first, sky = [(BANDS.index("ztf_g"), 5000), (BANDS.index("lsst_g"), 200)][rng.integers(2)]
    is_r = np.arange(len(nights)) % 2
    flux = sky * np.exp(rng.uniform(np.log(8), np.log(200)) + rng.normal(0, 0.3) * is_r)
    error = np.hypot(sky, 0.02 * flux)
    measured = {"flux": rng.normal(flux, error), "flux_err": error, "detected": True}
    return records(
        POINT, mjd=PEAK_MJD + nights + 0.04 * is_r, band=first + is_r, kind=FORCED, **measured
    )
