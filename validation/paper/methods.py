"""The four ways of fitting a curve, behind one interface, on exactly the same points."""

from __future__ import annotations

from typing import Any

import numpy as np

from broker_module.fitting.solutions import COORDINATES, VALUES, Fits
from broker_module.model.rainbow import Model
from broker_module.photometry import unknown_context
from broker_module.results.stages import fit_curves
from broker_module.schema.record import OK
from broker_module.training.datasets.sample import join
from validation.paper.peers import BAND_NAMES, Cache, brightest_red, fit_baseline, fit_light_curve
from validation.paper.samples import Colours

DEFAULT = "Rainbow"
PAPER = "Rainbow, `paper` preset"
BASELINE = "Per band"
PEER = "light-curve"
METHODS = (DEFAULT, PAPER, BASELINE, PEER)
SPECTRAL = (DEFAULT, PAPER, PEER)
FEATURES = (*Model().parameter_names, "chi2", "flux_norm")


class OurFit:
    """One row of `Fits`; everything is NaN unless its status is ok."""

    def __init__(self, fits: Fits, index: int, curve: np.ndarray) -> None:
        self._model = fits.model
        self.record = fits.records[index]
        self._coordinates = fits.solutions[index, COORDINATES]
        self._values = fits.solutions[index, VALUES]
        self._curve = curve

    @property
    def features(self) -> np.ndarray:
        """The paper's nine, with t0 counted from the brightest r point."""
        features = np.r_[self._values, self.record["chi2"], self.record["flux_norm"]]
        features[FEATURES.index("t0")] -= brightest_red(self._curve)[0]
        return features

    def flux(self, points: np.ndarray) -> np.ndarray:
        if self.record["status"] != OK:
            return np.full(len(points), np.nan)
        model = self._model.evaluate(self._coordinates, points["mjd"], BAND_NAMES[points["band"]])
        return model.flux * self.record["flux_norm"]

    def temperature(self, mjd: np.ndarray) -> np.ndarray:
        if self.record["status"] != OK:
            return np.full(len(mjd), np.nan)
        return self._model.evaluate(self._coordinates, mjd, "ztf_g").temperature

    def bolometric_peak(self) -> float:
        return float(self.record["peak_bolometric_mjd"])

    def blue_peak(self, redshift: float) -> float:
        """The fit was given the redshift."""
        return float(self.record["peak_blue_mjd"])


def fit_with(
    method: str,
    curves: list[np.ndarray],
    colours: Colours,
    cache: Cache,
    redshift: np.ndarray | float = np.nan,
) -> list[Any]:
    """A fit of each curve. The redshift moves only `blue_peak`, never a feature."""
    if method == BASELINE:
        return fit_baseline(curves, colours, cache)
    if method == PEER:
        return fit_light_curve(curves, cache)
    context = unknown_context(len(curves))
    context["redshift"] = redshift
    fits = fit_curves(join(curves), context, Model.named("paper" if method == PAPER else "default"))
    return [OurFit(fits, index, curve) for index, curve in enumerate(curves)]
