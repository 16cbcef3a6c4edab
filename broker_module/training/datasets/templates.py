"""What transients are made up from: spectral models, and the light curves of real afterglows."""

from __future__ import annotations

import tarfile
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow.parquet as pq

from broker_module.model.passbands import built_in
from broker_module.photometry import BANDS, flux_of
from broker_module.training.datasets.split import split_of
from broker_module.training.datasets.tables import read_set

SALT3 = "templates/salt3-f22.tar.gz"
KILONOVAE = "templates/kilonova_bulla2019.parquet"
AFTERGLOWS = "rare/grb_afterglows"

IA_ABSOLUTE_MAG = -19.45  # AB, in B at the maximum of a typical SN Ia
REDSHIFT_STEP = 0.005  # in ln(1 + z): light curves are worked out once for each step
_NJY_PER_CGS = 1e32 / 2.99792458e18  # from erg/s/cm^2/Å times Å^2

# The bands that an afterglow's curve is read from, and their wavelengths in Å
_AFTERGLOW_BANDS = {
    "g": 4750, "g'": 4750, "V": 5450, "r": 6200, "r'": 6200, "R": 6500, "Rc": 6500,
    "i": 7600, "i'": 7600, "I": 8000, "Ic": 8000,
}  # fmt: skip
AFTERGLOW_WAVELENGTH = 6500.0
AFTERGLOW_SLOPE = 0.8  # flux density goes as the wavelength to this power
_LOG_DAYS_STEP = 0.5  # an afterglow's points are merged into bins this wide
_FEWEST_BINS = 4  # after the first hour


class Spectra:
    """Models' spectra in time, `flux[model, phase, wavelength]`, in erg/s/cm^2/Å at 10 pc."""

    def __init__(self, phases: np.ndarray, wavelengths: np.ndarray, flux: np.ndarray) -> None:
        self.phases = phases  # rest-frame days
        self._wavelengths = wavelengths
        self._flux = flux * wavelengths**2 * _NJY_PER_CGS
        self._in_band = cache(self._integrated)

    def __len__(self) -> int:
        return len(self._flux)

    def in_band(self, band: int, redshift: float) -> np.ndarray:
        """`[model, phase]`: the flux at 10 pc, nJy, of the light that is redshifted into a band."""
        return self._in_band(int(band), round(np.log1p(redshift) / REDSHIFT_STEP))

    def _integrated(self, band: int, step: int) -> np.ndarray:
        observed, weights = built_in()[BANDS[band]].samples
        count = len(self._wavelengths)
        emitted = observed * np.exp(-step * REDSHIFT_STEP)
        place = np.interp(emitted, self._wavelengths, np.arange(count)).clip(max=count - 1.001)
        below = place.astype(int)
        on_grid = np.bincount(below, weights * (below + 1 - place), count)
        on_grid += np.bincount(below + 1, weights * (place - below), count)
        return self._flux @ on_grid


class Afterglow(NamedTuple):
    """A real afterglow's light curve at AFTERGLOW_WAVELENGTH."""

    log_days: np.ndarray  # after the burst
    log_flux: np.ndarray  # nJy
    redshift: float
    split: str


class Templates(NamedTuple):
    """Those that a data folder has."""

    salt3: Spectra | None = None  # a typical SN Ia, and the change for each unit of x1
    kilonovae: Spectra | None = None
    afterglows: tuple[Afterglow, ...] = ()

    def of_split(self, split: str) -> Templates:
        return self._replace(afterglows=tuple(a for a in self.afterglows if a.split == split))


NO_TEMPLATES = Templates()


def read_templates(data: Path) -> Templates:
    return Templates(
        _read_salt3(data / SALT3) if (data / SALT3).is_file() else None,
        _read_kilonovae(data / KILONOVAE) if (data / KILONOVAE).is_file() else None,
        _read_afterglows(data / AFTERGLOWS) if (data / AFTERGLOWS).is_dir() else (),
    )


def _read_salt3(path: Path) -> Spectra:
    with tarfile.open(path) as archive:
        files = [archive.extractfile(f"salt3-f22/salt3_template_{k}.dat") for k in (0, 1)]
        phase, wavelength, flux = np.array([np.loadtxt(file) for file in files if file]).T
    phases = np.unique(phase)
    wavelengths = np.unique(wavelength)
    flux = flux.T.reshape(2, len(phases), len(wavelengths))
    in_b = Spectra(phases, wavelengths, flux).in_band(BANDS.index("bessell_b"), 0.0)
    return Spectra(phases, wavelengths, flux * flux_of(IA_ABSOLUTE_MAG) / in_b[0].max())


def _read_kilonovae(path: Path) -> Spectra:
    table = pq.read_table(path)
    phases, wavelengths = (np.array(table[name][0].as_py()) for name in ("phase", "wave"))
    flux = table["flux"].combine_chunks().flatten().to_numpy()
    return Spectra(phases, wavelengths, flux.reshape(len(table), len(phases), -1))


def _read_afterglows(folder: Path) -> tuple[Afterglow, ...]:
    meta, rows = read_set(folder)
    wavelength = np.array([_AFTERGLOW_BANDS.get(band, np.nan) for band in rows["band"]])
    flux = rows["flux"] * (AFTERGLOW_WAVELENGTH / wavelength) ** AFTERGLOW_SLOPE
    usable = (flux > 0) & (rows["mjd"] > 0) & ~rows["outlier"]
    found = []
    for name, redshift, split in zip(
        meta["object_id"], meta["redshift"], split_of(meta["object_id"])
    ):
        own = usable & (rows["object_id"] == name)
        log_days = np.log(rows["mjd"][own])
        bins = np.floor(log_days / _LOG_DAYS_STEP)
        both = np.column_stack([log_days, np.log(flux[own])])
        merged = np.array([np.median(both[bins == k], axis=0) for k in np.unique(bins)])
        if len(merged) and np.sum(merged[:, 0] > np.log(1 / 24)) >= _FEWEST_BINS and redshift > 0:
            found.append(Afterglow(merged[:, 0], merged[:, 1], float(redshift), str(split)))
    return tuple(found)
