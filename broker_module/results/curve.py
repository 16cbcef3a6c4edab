"""One curve's fit: its fields, and its model at any date."""

from __future__ import annotations

import math
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from broker_module.cleaning.curves import reasons_of
from broker_module.cleaning.reasons import REASONS
from broker_module.errors import RainbowError
from broker_module.fitting.solutions import COORDINATES, ERRORS, VALUES, Fits
from broker_module.model.flux import BOLOMETRIC_UNIT
from broker_module.model.rainbow import Evaluation
from broker_module.results.prediction import Prediction, model_flux, predict_band
from broker_module.results.stages import recipe_of
from broker_module.schema.fields import STATUSES, FitFields
from broker_module.schema.record import COUNTS, NUMBERS, PAPER_PARAMETERS, flag_names


def _dates(mjd: Any) -> np.ndarray:
    """MJDs, also of astropy's times."""
    return np.asarray(mjd.tai.mjd if hasattr(mjd, "tai") else mjd, float)


class FittedCurve(FitFields):
    """The packet's fields from `status` to `known_class` as attributes, None where null.

    `points` is the photometry as given, in time order, and `fits` the arrays behind the fields.
    """

    # Counts of the record that no packet has
    n_nights: int
    n_bands: int
    n_classes: int

    def __init__(self, fits: Fits, points: np.ndarray) -> None:
        self.fits = fits
        self.points = points
        self.status = STATUSES[fits.records[0]["status"]]

    def _field(self, name: str) -> Any:
        # Numbers come straight from the arrays; only the rest is worth a detour through Arrow.
        base = name.removesuffix("_err")
        if name == "flags":
            return flag_names(self.fits.records[0]["flags"])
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

    if not TYPE_CHECKING:  # which would take every probability for `Any`
        __getattr__ = _field

    @cached_property
    def _fields(self) -> dict[str, Any]:
        from broker_module.results.columns import fit_columns  # only now is Arrow needed

        return {name: column[0].as_py() for name, column in fit_columns(self.fits).items()}

    def to_dict(self) -> dict[str, Any]:
        """Every field by name, as plain Python values.

        Returns
        -------
        dict
            In the packet's order and units, with None for null.
        """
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

    @cached_property
    def set_aside(self) -> list[str | None]:
        """For each of `points`, None if it was used, or else why not, such as "a lone spike"."""
        recipe = recipe_of(self.fits.model)
        reasons = reasons_of(self.points, self.fits.context, recipe, self.nights)
        return [REASONS[reason] for reason in reasons]

    @property
    def used(self) -> np.ndarray:
        """For each of `points`, whether it was used: `set_aside` says why not."""
        return np.array([reason is None for reason in self.set_aside], bool)

    def _require_fit(self) -> None:
        if self.status != "ok":
            raise RainbowError(f"there is no fitted model: the status is {self.status}")

    def _evaluate(self, mjd: ArrayLike) -> Evaluation:
        self._require_fit()
        return self.fits.model.evaluate(self.fits.solutions[0, COORDINATES], _dates(mjd), "ztf_g")

    def _by_band(self, mjd: ArrayLike, band: ArrayLike) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """The dates, broadcast against the bands, and a mask of them for each band."""
        dates, names = np.broadcast_arrays(_dates(mjd), np.asarray(band))
        distinct = list(dict.fromkeys(np.ravel(band).tolist()))
        self.fits.model.band_numbers(distinct)  # refuses an unknown name
        return dates, {name: names == name for name in distinct}

    def predict(self, mjd: ArrayLike, band: ArrayLike) -> Prediction:
        """Forecast the magnitude at any dates, in any band of the model.

        For 30 days after the last exposure this is `outlook`, interpolated. Before, it follows the
        fitted model and the measurements; after, it fades steadily within a widening interval.
        It needs one detection, and no fit.

        Parameters
        ----------
        mjd : array_like or astropy.time.Time
            Dates, MJD (TAI).
        band : str or array_like of str
            Names such as ``"ztf_g"``, observed yet or not. They broadcast against `mjd`.

        Returns
        -------
        Prediction
            The arrays ``mag``, ``mag_lo`` and ``mag_hi``: AB magnitudes as observed, and the
            bright and faint ends of their 68% intervals.

        Raises
        ------
        RainbowError
            If there is no `outlook`: the source is no transient, or the model has no forecast.
        """
        dates, masks = self._by_band(mjd, band)
        if not self.fits.outlooks.n_bands[0]:
            self._require_fit()
            raise RainbowError(
                f"no forecast of magnitudes was trained for {self.fits.model.name}: "
                "use `flux` for the fitted model, or make one with `rainbow-broker train`"
            )
        mags = np.empty((3, *dates.shape))
        for name, mask in masks.items():
            mags[:, mask] = predict_band(self.fits, dates[mask], name)
        return Prediction(*mags)

    def flux(self, mjd: ArrayLike, band: ArrayLike) -> np.ndarray:
        """The fitted model as observed, with any extinction and baselines put back.

        After the last exposure, `predict` is the better guide.

        Parameters
        ----------
        mjd : array_like or astropy.time.Time
            Dates, MJD (TAI).
        band : str or array_like of str
            Names such as ``"ztf_g"``. They broadcast against `mjd`.

        Returns
        -------
        numpy.ndarray
            Flux density, nJy.
        """
        self._require_fit()
        dates, masks = self._by_band(mjd, band)
        fitted = self.fits.band_fits[: self.n_bands]
        flux = np.empty(dates.shape)
        for name, mask in masks.items():
            own = fitted["band"] == self.fits.model.band_names.index(name)
            baseline = np.nansum(fitted["baseline"][own])
            flux[mask] = model_flux(self.fits, dates[mask], name)[0] + baseline
        return flux[()]

    def temperature_at(self, mjd: ArrayLike) -> np.ndarray:
        """The fitted temperature.

        Parameters
        ----------
        mjd : array_like or astropy.time.Time
            Dates, MJD (TAI).

        Returns
        -------
        numpy.ndarray
            K, in the observer's frame.
        """
        return self._evaluate(mjd).temperature

    def bolometric_at(self, mjd: ArrayLike) -> np.ndarray:
        """The fitted bolometric flux.

        Parameters
        ----------
        mjd : array_like or astropy.time.Time
            Dates, MJD (TAI).

        Returns
        -------
        numpy.ndarray
            erg/s/cm^2.
        """
        return self._evaluate(mjd).bolometric * self.flux_norm * BOLOMETRIC_UNIT
