"""A packet's `outlook` on a grid that all sources share, and the magnitude on any night."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from broker_module.compiled.arrow import as_numpy, list_offsets
from broker_module.forecast.outputs import OUTLOOK_DAYS
from broker_module.model.passbands import built_in
from broker_module.targets.choices import REFERENCE_SURVEY

DAYS = OUTLOOK_DAYS.astype(int)  # the forecast's own steps, so nothing is lost
MILLIMAG = np.dtype("u2")  # 0 where there is no forecast
_STEP_OF_DAY = np.searchsorted(DAYS[1:-1], np.arange(DAYS[-1] + 1), "right")
_FOREIGN = 0.08  # another survey's band counts as this much further off, in ln wavelength
_APART = 1000.0  # days between one band's curve and the next, when all lie on one axis


class Outlook(NamedTuple):
    """The forecast of many sources in one band: a row of MILLIMAG at DAYS for each."""

    band: np.ndarray  # the band that stands for the one wanted; None if there is no forecast
    start: np.ndarray  # the MJD of day 0; NaN if there is no forecast
    mag: np.ndarray
    mag_lo: np.ndarray
    mag_hi: np.ndarray


def outlooks_in(packets: pa.RecordBatch, letters: Sequence[str]) -> list[Outlook]:
    """The forecast in the band nearest to each of these BANDS, preferring the alert's survey."""
    start = np.full(len(packets), np.nan)
    outlooks = [
        Outlook(
            np.full(len(packets), None), start, *np.zeros((3, len(packets), len(DAYS)), MILLIMAG)
        )
        for _ in letters
    ]
    column = packets.column("outlook")
    counts = np.diff(list_offsets(column)) * as_numpy(column.is_valid())
    if not counts.any():
        return outlooks
    records = column.flatten()
    points = dict(zip((field.name for field in records.type), records.flatten()))
    coded = points["band"].dictionary_encode()
    bands = coded.dictionary.to_pylist()

    # A curve is one packet's points in one band.
    packet = np.repeat(np.arange(len(packets)), counts)
    curve = packet * len(bands) + as_numpy(coded.indices)
    mjd = as_numpy(points["mjd"])
    has_any = counts > 0
    start[has_any] = np.minimum.reduceat(mjd, (counts.cumsum() - counts)[has_any])
    days = np.fmin(mjd - start[packet], _APART / 2)
    axis = curve * _APART + days
    order = axis.argsort(kind="stable")
    curves, starts, sizes = np.unique(curve[order], return_index=True, return_counts=True)
    owner, band = np.divmod(curves, len(bands))

    surveys = np.array(packets.column("survey").to_pylist(), object)
    foreign = np.array([name.partition("_")[0] for name in bands], object)[band] != surveys[owner]
    axis = axis[order]
    levels = [as_numpy(points[name])[order] for name in ("mag", "mag_lo", "mag_hi")]
    for letter, outlook in zip(letters, outlooks):
        distance = np.array([_distance(name, letter) for name in bands])[band] + _FOREIGN * foreign
        nearest_first = np.lexsort((distance, owner))
        chosen = nearest_first[np.unique(owner[nearest_first], return_index=True)[1]]

        first, last = (days[order[ends[chosen]], None] for ends in (starts, starts + sizes - 1))
        wanted = curves[chosen, None] * _APART + DAYS.clip(first, last)
        outlook.band[owner[chosen]] = np.array(bands, object)[band[chosen]]
        for level, grid in zip(levels, (outlook.mag, outlook.mag_lo, outlook.mag_hi)):
            mags = np.interp(wanted, axis, level)
            known = (last + 0.5 >= DAYS) & np.isfinite(mags)
            grid[owner[chosen]] = np.where(known, np.rint(mags.clip(0.001, 65) * 1000), 0)
    return outlooks


def magnitudes(grid: np.ndarray, ahead: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
    """AB magnitudes of a grid's `rows`, each on day `ahead`; NaN where there is no forecast.

    Day 0 stands for the day before it too: an exposure may come later than the middle of its night.
    """
    rows = np.arange(len(grid)) if rows is None else rows
    days = np.fmin(np.fmax(ahead, 0), DAYS[-1]).astype("f4")
    step = _STEP_OF_DAY[days.astype(int)]
    before = grid[rows, step].astype("f4")
    after = grid[rows, step + 1].astype("f4")
    share = (days - DAYS.astype("f4")[step]) / np.diff(DAYS).astype("f4")[step]
    known = (after > 0) & (ahead >= -1) & (ahead <= DAYS[-1])
    return np.where(known, (before + share * (after - before)) / 1000, np.nan)


def wavelength_of(band: str) -> float | None:
    """A band's effective wavelength, Angstrom; None if it is a user's own."""
    passband = built_in().get(band)
    return passband.effective_wavelength if passband else None


@lru_cache(1024)
def _distance(band: str, letter: str) -> float:
    """In ln wavelength. A user's own band is known only by the end of its name."""
    wavelength = wavelength_of(band)
    wanted = wavelength_of(REFERENCE_SURVEY.band_name(letter))
    if wavelength and wanted:
        return abs(math.log(wavelength / wanted))
    return 0.0 if band.rpartition("_")[2].lower() == letter else 10.0
