"""The two methods that ours is set against. Their fits are slow, so they are kept in a cache."""

from __future__ import annotations

import hashlib
import inspect
import pickle
import sqlite3
import warnings
from collections.abc import Iterable
from contextlib import closing
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, Callable

import numpy as np
from light_curve import RainbowFit

from broker_module.fitting import per_band
from broker_module.photometry import BANDS, LIMIT
from validation.paper.samples import Colours

BAND_NAMES = np.array(BANDS)
N_FEATURES = 9
# Angstrom: our passbands' effective wavelengths to 0.2%, fixed here to keep the cache valid.
WAVELENGTHS = {
    "ztf_g": 4783, "ztf_r": 6391, "ztf_i": 7859,
    "lsst_u": 3703, "lsst_g": 4767, "lsst_r": 6194, "lsst_i": 7539, "lsst_z": 8669, "lsst_y": 9744,
    "ps1_g": 4832, "ps1_r": 6188, "ps1_i": 7525, "ps1_z": 8669, "ps1_y": 9622, "ps1_w": 6184,
    "atlas_c": 5328, "atlas_o": 6789,
    "bessell_u": 3578, "bessell_b": 4357, "bessell_v": 5466, "bessell_r": 6475, "bessell_i": 8007,
}  # fmt: skip


class Cache:
    """Results by a digest of all that they depend on."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._path = folder / "results-v1.sqlite"

    def each(self, function: Callable[..., Any], salt: str, calls: Iterable[tuple]) -> list[Any]:
        """`function` of each tuple of arguments; `salt` stands for the code that it calls."""
        stem = (inspect.getsource(function) + salt).encode()
        results = []
        with closing(sqlite3.connect(self._path, timeout=600, isolation_level=None)) as db:
            db.execute("PRAGMA synchronous = OFF")
            db.execute("CREATE TABLE IF NOT EXISTS results (key BLOB PRIMARY KEY, value BLOB)")
            for arguments in calls:
                key = hashlib.sha256(b"".join([stem, *map(_bytes_of, arguments)])).digest()
                row = db.execute("SELECT value FROM results WHERE key = ?", (key,)).fetchone()
                if row is None:
                    row = (pickle.dumps(function(*arguments)),)
                    db.execute("REPLACE INTO results VALUES (?, ?)", (key, *row))
                results.append(pickle.loads(row[0]))
        return results


def _bytes_of(argument: Any) -> bytes:
    return argument.tobytes() if isinstance(argument, np.ndarray) else repr(argument).encode()


def brightest_red(curve: np.ndarray) -> tuple[float, float]:
    """The date and flux of the brightest r point (of any band without r): the paper's origin."""
    lit = curve[(curve["kind"] != LIMIT) & (curve["flux"] > 0)]
    red = lit[np.char.endswith(BAND_NAMES[lit["band"]], "_r")]
    points = red if len(red) else lit
    if not len(points):
        return np.nan, np.nan
    brightest = points[points["flux"].argmax()]
    return float(brightest["mjd"]), float(brightest["flux"])


class BaselineFit:
    def __init__(self, fit: per_band.PerBandFit, colours: Colours) -> None:
        self._fit = fit
        self._colours = colours
        self.features = np.array(list(fit.features.values()))

    def flux(self, points: np.ndarray) -> np.ndarray:
        return self._fit.flux(points["mjd"], _colour_names(points, self._colours))


def _colour_names(points: np.ndarray, colours: Colours) -> np.ndarray:
    colour_of = {band: name for name, bands in colours.items() for band in bands}
    return np.array([colour_of.get(band, "") for band in BANDS])[points["band"]]


def _fit_baseline(*columns: Any) -> per_band.PerBandFit:
    return per_band.fit_per_band(*columns[:4], bands=columns[4])


def fit_baseline(curves: list[np.ndarray], colours: Colours, store: Cache) -> list[BaselineFit]:
    calls = (
        (c["mjd"], c["flux"], c["flux_err"], _colour_names(c, colours), tuple(colours))
        for c in curves
    )
    salt = inspect.getsource(per_band) + version("iminuit")
    return [BaselineFit(fit, colours) for fit in store.each(_fit_baseline, salt, calls)]


@cache
def _light_curve() -> RainbowFit:
    return RainbowFit.from_angstrom(
        WAVELENGTHS,
        with_baseline=False,
        bolometric="bazin",
        temperature="sigmoid",
        optimizer="least_squares",
    )


class LightCurveFit:
    """light-curve's Rainbow, on the curve normalised as in the paper."""

    def __init__(self, values: np.ndarray, origin: float, norm: float) -> None:
        self._parameters = values[:-1]
        self._origin = origin
        self._norm = norm
        self.features = np.append(values, norm)

    def flux(self, points: np.ndarray) -> np.ndarray:
        days = points["mjd"] - self._origin
        bands = BAND_NAMES[points["band"]]
        return self._norm * _light_curve().model(days, bands, *self._parameters)

    def temperature(self, mjd: np.ndarray) -> np.ndarray:
        return _light_curve().temp_func(mjd - self._origin, self._parameters)

    def bolometric_peak(self) -> float:
        return self._origin + _light_curve().peak_time(self._parameters)

    def blue_peak(self, redshift: float) -> float:
        model = _light_curve()
        days = np.arange(-150, 150, 0.05)
        wavelength_cm = WAVELENGTHS["bessell_b"] * (1 + redshift) * 1e-8
        kelvin = model.temp_func(days, self._parameters)
        spectrum = model.spectral_func(wavelength_cm, kelvin, self._parameters) / kelvin**4
        flux = model.bol_func(days, self._parameters) * spectrum
        return self._origin + days[np.nanargmax(flux)] if np.isfinite(flux).any() else np.nan


def _fit_light_curve(*columns: np.ndarray) -> np.ndarray:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return np.asarray(_light_curve()(*columns, sorted=True, check=False), float)
        except (RuntimeError, ValueError):  # it did not converge, or has too few points
            return np.full(N_FEATURES - 1, np.nan)


def fit_light_curve(curves: list[np.ndarray], store: Cache) -> list[LightCurveFit]:
    scales = [brightest_red(curve) for curve in curves]
    calls = (
        (c["mjd"] - origin, c["flux"] / norm, c["flux_err"] / norm, BAND_NAMES[c["band"]])
        for c, (origin, norm) in zip(curves, scales)
    )
    salt = inspect.getsource(_light_curve) + version("light-curve") + repr(WAVELENGTHS)
    fits = store.each(_fit_light_curve, salt, calls)
    return [LightCurveFit(values, *scale) for values, scale in zip(fits, scales)]
