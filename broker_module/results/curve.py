"""One curve's fit: its fields, and its model at any date."""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from broker_module.errors import RainbowError
from broker_module.fields import STATUSES, FitFields
from broker_module.fitting.solutions import COORDINATES, ERRORS, VALUES, Fits
from broker_module.model.rainbow import Evaluation
from broker_module.record import COUNTS, NUMBERS, PAPER_PARAMETERS
from broker_module.results.columns import fit_columns


class FittedCurve(FitFields):
    """The packet's fields from `status` to `known_class` as attributes, None where null.

    `points` is the photometry as given, in time order, and `fits` the arrays behind the fields.
    """

    def __init__(self, fits: Fits, points: np.ndarray) -> None:
        self.fits, self.points = fits, points
        self.status = STATUSES[fits.records[0]["status"]]

    def __getattr__(self, name: str) -> Any:
        # Numbers come straight from the arrays; only the rest is worth a detour through Arrow.
        base = name.removesuffix("_err")
        if name in NUMBERS or name in COUNTS:
            value = self.fits.records[0][name].item()
        elif base in PAPER_PARAMETERS and base in self.fits.model.parameter_names:
            column = self.fits.model.parameter_names.index(base)
            value = self.fits.solutions.item(0, VALUES if base == name else ERRORS, column)
        elif not name.startswith("_") and name != "fits" and name in self._fields:
            return self._fields[name]
        else:
            raise AttributeError(f"a result has no field {name!r}")
        return value if math.isfinite(value) else None

    @cached_property
    def _fields(self) -> dict[str, Any]:
        return {name: column[0].as_py() for name, column in fit_columns(self.fits).items()}

    def to_dict(self) -> dict[str, Any]:
        return dict(self._fields)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._fields]

    def __repr__(self) -> str:
        shown = ("status", "flags", "n_detections", "peak_mjd", "peak_mjd_lo", "peak_mjd_hi")
        return f"Result({', '.join(f'{name}={getattr(self, name)!r}' for name in shown)})"

    @property
    def nights(self) -> np.ndarray:
        """What was fitted after cleaning; outliers that the fit found are marked `rejected`."""
        return self.fits.nights[: self.n_nights]

    def _evaluate(self, mjd: ArrayLike, band: ArrayLike) -> Evaluation:
        if self.status != "ok":
            raise RainbowError(f"there is no fitted model: the status is {self.status}")
        return self.fits.model.evaluate(self.fits.solutions[0, COORDINATES], mjd, band)

    def flux(self, mjd: ArrayLike, band: ArrayLike) -> np.ndarray:
        """The fitted model in nJy, as observed: with any extinction and baselines put back."""
        model, flux = self.fits.model, self._evaluate(mjd, band).flux * self.flux_norm
        names, ebv = np.asarray(band), self.fits.context[0]["ebv"]
        numbers = model.band_numbers(names.ravel().tolist()).reshape(names.shape)
        if ebv > 0:
            flux = flux * np.exp(-ebv * model.extinction[numbers])
        if model.baselines:
            fitted, baselines = self.fits.band_fits[: self.n_bands], np.zeros(len(model.bands))
            baselines[fitted["band"]] = np.nan_to_num(fitted["baseline"])
            flux = flux + baselines[numbers]
        return flux

    def temperature_at(self, mjd: ArrayLike) -> np.ndarray:
        """The fitted temperature, K."""
        return self._evaluate(mjd, "ztf_g").temperature

    def bolometric_at(self, mjd: ArrayLike) -> np.ndarray:
        """The fitted bolometric flux, erg/s/cm^2."""
        return self._evaluate(mjd, "ztf_g").bolometric * self.flux_norm * 1e15 * 1e-32
