"""Made-up light curves whose truth is known."""

import numpy as np

import broker_module as rb

TRUTH = {
    "amplitude": 1.0,
    "t0": 60_000.0,
    "t_rise": 3.0,
    "t_fall": 22.0,
    "temp_min": 6000.0,
    "temp_delta": 6000.0,
    "k_sig": 8.0,
}
PEAK = 1e5  # nJy


def supernova(start=-20, stop=70, step=1.5, noise=0.01, model="default", truth=TRUTH, seed=0):
    """Forced photometry in ZTF g and r by turns, as keyword arguments of `fit`."""
    mjd = TRUTH["t0"] + np.arange(start, stop, step)
    band = np.resize(["ztf_g", "ztf_r"], len(mjd))
    model = rb.Model.named(model) if isinstance(model, str) else model
    scale = PEAK / model.flux(truth, TRUTH["t0"] + np.arange(60.0), "ztf_r").max()
    error = np.full(len(mjd), noise * PEAK)
    flux = np.random.default_rng(seed).normal(scale * model.flux(truth, mjd, band), error)
    return {"mjd": mjd, "flux": flux, "flux_err": error, "band": band}


def as_alerts(curve):
    """As an alert has it without forced photometry: detections, and 5-sigma limits."""
    seen = curve["flux"] > 5 * curve["flux_err"]
    flux = np.where(seen, curve["flux"], 5 * curve["flux_err"])
    return {**curve, "flux": flux, "kind": np.where(seen, "detection", "limit")}


def plus(curve, days, flux, band="ztf_r", kind="detection", error=0.01 * PEAK):
    """The curve with more points, `days` from t0."""
    more = np.broadcast_arrays(TRUTH["t0"] + np.atleast_1d(days), flux, error, band, kind)
    curve = {"kind": np.full(len(curve["mjd"]), "forced"), **curve}
    names = ("mjd", "flux", "flux_err", "band", "kind")
    return {name: np.r_[curve[name], values] for name, values in zip(names, more)}


def joined(*curves):
    return {name: np.concatenate([curve[name] for curve in curves]) for name in curves[0]}


def shifted(curve, days):
    return {**curve, "mjd": curve["mjd"] + days}
