"""How a survey sees a source: cadence, noise, and the faults of real photometry."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from broker_module.photometry import BANDS, DETECTION_SNR, flux_of
from broker_module.schema.epochs import SECONDS_A_DAY
from broker_module.simulation.sources import Source

SLOT_DAYS = 40 / SECONDS_A_DAY  # from one exposure to the next
_SLOTS = 700  # in a night
_DUSK = {"ztf": 0.14, "lsst": 0.02}  # as a fraction of the MJD
_CALIBRATION = 0.015  # of the flux

EXPOSURE = np.dtype(
    [
        ("mjd", "f8"),
        ("flux", "f4"),  # nJy, as a detection reports it
        ("flux_err", "f4"),
        ("sky", "f4"),  # the error where there is no source
        ("forced_flux", "f4"),  # NaN where forced photometry failed, or was not run
        ("forced_err", "f4"),
        ("real_bogus", "f4"),
        ("band", "u1"),
        ("detected", "?"),
    ],
    align=True,
)


class Cadence(NamedTuple):
    """A survey visits a field on some nights, in a pair of bands each time."""

    nights: float  # the fraction observed
    pairs: np.ndarray  # positions in BANDS
    depths: np.ndarray  # 5-sigma magnitudes, by position in BANDS
    forced: float  # the fraction of objects that have forced photometry


def _cadence(survey: str, nights: float, pairs: str, forced: float, **depths: float) -> Cadence:
    numbers = [[BANDS.index(f"{survey}_{band}") for band in pair] for pair in pairs.split()]
    by_band = [depths.get(name.removeprefix(f"{survey}_"), np.nan) for name in BANDS]
    return Cadence(nights, np.array(numbers), np.array(by_band), forced)


CADENCES = {
    "ztf": _cadence("ztf", 0.45, "gr gr gr rg rg rg ri", 0.5, g=20.6, r=20.5, i=19.9),
    "lsst": _cadence(
        "lsst", 0.3, "ug gr gr ri ri iz iz zy", 1.0, u=23.4, g=24.4, r=24.0, i=23.5, z=22.9, y=22.0
    ),
}


def observe(rng: Generator, survey: str, source: Source, first: int, last: int) -> np.ndarray:
    """EXPOSURE rows, in time order, from the night of MJD `first` to the one before `last`."""
    cadence = CADENCES[survey]
    observed = rng.random(last - first) < cadence.nights
    observed[-1] |= not observed.any()
    nights = first + np.flatnonzero(observed)
    slots = rng.integers(_SLOTS - 50, size=(len(nights), 1)) + np.array([0, 50])
    mjd = (nights[:, None] + _DUSK[survey] + slots * SLOT_DAYS).ravel()
    band = cadence.pairs[rng.integers(len(cadence.pairs), size=len(nights))].ravel()

    moon = 0.6 * np.cos(np.pi * mjd / 29.53) ** 4
    sky = flux_of(cadence.depths[band] - moon + rng.normal(0.2, 0.2, len(mjd))) / DETECTION_SNR
    truth = source.flux(mjd, band)
    error = np.hypot(sky, _CALIBRATION * truth)
    flux = rng.normal(truth, error)

    rows = np.zeros(len(mjd), EXPOSURE)
    rows["mjd"] = mjd
    rows["band"] = band
    rows["sky"] = sky
    rows["flux"] = flux
    rows["flux_err"] = error
    rows["forced_err"] = error
    rows["forced_flux"] = rng.normal(flux, 0.1 * error) if rng.random() < cadence.forced else np.nan
    rows["detected"] = abs(flux) >= DETECTION_SNR * sky
    rows["real_bogus"] = rng.uniform(*source.real_bogus, len(mjd))
    return rows


def spoil(rng: Generator, survey: str, rows: np.ndarray) -> Counter[str]:
    """Give some curves the faults that real ones have, and count the exposures of each."""
    faults: Counter[str] = Counter()
    detections = np.flatnonzero(rows["detected"])
    forced = ~np.isnan(rows["forced_flux"])

    if survey == "ztf" and len(detections) >= 10 and rng.random() < 0.25:
        length = int(rng.integers(3, 7))
        start = rng.integers(2, len(detections) - length - 1)
        run = detections[start : start + length]
        rows["detected"][run] = False
        rows["forced_flux"][run] = np.nan
        forced[run] = False
        faults["n_spurious_limits"] = length

    if rng.random() < 0.3:
        wild = (rng.random(len(rows)) < 0.05) & (forced | rows["detected"])
        jumps = rng.choice([-1, 1], wild.sum()) * rng.uniform(10, 40, wild.sum())
        for column in ("flux", "forced_flux"):
            rows[column][wild] += jumps * rows["flux_err"][wild]
        faults["n_outliers"] = len(jumps)

    if forced.any() and rng.random() < 0.2:  # the reference holds a little too much or too little
        rows["forced_flux"] += rng.normal(0, 2 * rows["sky"].mean(), len(BANDS))[rows["band"]]
        faults["n_offset"] = int(forced.sum())

    if forced.any() and rng.random() < 0.15:  # as on a bright host
        rows["forced_err"] /= 10 ** rng.uniform(0.3, 1.3)
        faults["n_small_errors"] = int(forced.sum())
    return faults
