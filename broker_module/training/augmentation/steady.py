"""Made-up stars and AGN on the nights of real transients, since few real ones are labelled."""

from __future__ import annotations

import numpy as np

from broker_module.model.cosmology import redshift_of_modulus
from broker_module.photometry import DETECTION, DETECTION_SNR
from broker_module.training.augmentation.views import View
from broker_module.training.peaks import LOG_WAVELENGTH

WANDERING_SHARE = 0.7  # of the made-up AGN; the other sources are constant
AGN_ABSOLUTE_MAG = (-21.5, 1.8)  # the mean and the scatter, of the change in their light


def steady_source(view: View, class_name: str, rng: np.random.Generator) -> View:
    """No transient, on the nights of one: a constant source, or a damped random walk."""
    wanders = class_name == "agn" and rng.random() < WANDERING_SHARE
    points = view.points.copy()
    if not len(points):
        return view
    sky = np.minimum(points["flux_err"], view.sky * rng.lognormal(0, 0.3, len(points)))
    level = view.sky * np.exp(rng.uniform(np.log(4), np.log(60 if wanders else 600)))
    if not wanders and rng.random() < 0.1:
        level *= rng.uniform(1, 20)
    days = points["mjd"] - points["mjd"][0]
    wander = np.zeros(len(points))
    if wanders:
        periods = np.exp(rng.uniform(np.log(8), np.log(1500), 12))
        waves = np.sin(2 * np.pi * (days[:, None] / periods + rng.random(12)))
        wander = waves @ np.sqrt(periods / periods.sum()) * rng.lognormal(np.log(0.45), 0.5)
    tilt = rng.normal(-0.2, 0.6) if wanders else rng.normal(0.5, 1.3)
    flux = level * (1 + wander) * np.exp(tilt * (LOG_WAVELENGTH[points["band"]] - np.log(6000)))
    points["flux_err"] = np.hypot(sky, rng.uniform(0.003, 0.05) * flux)
    scatter = np.hypot(rng.uniform(0.8, 1.4) * points["flux_err"], rng.exponential(0.02) * flux)
    points["flux"] = rng.normal(flux, scatter)
    points["kind"] = DETECTION
    points["detected"] = np.abs(points["flux"]) > DETECTION_SNR * points["flux_err"]
    steady = View(points, points["mjd"][points["flux"].argmax()], np.nan, view.sky, np.nan)
    if class_name != "agn":
        return steady
    modulus = steady.brightest_mag - rng.normal(*AGN_ABSOLUTE_MAG)
    return steady._replace(redshift=redshift_of_modulus(modulus))
