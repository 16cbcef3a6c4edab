"""ZTF's alerts, schemas 3.0 to 4.02: magnitudes, limits and forced counts, to signed nJy."""

from __future__ import annotations

import math

import numpy as np

from broker_module.alerts.asteroids import ztf_asteroids
from broker_module.alerts.batch import LAST_PROGRAMME, NO_BAND, PUBLIC, Measurement, exposure_at
from broker_module.alerts.conversion import TRIGGER, Survey, within, word
from broker_module.compiled import kernel, step
from broker_module.photometry import (
    BANDS,
    DETECTION,
    DETECTION_SNR,
    FLUX_PER_MAG,
    FORCED,
    LIMIT,
    flux_of,
)
from broker_module.schema.epochs import (
    FIRST_MJD,
    JD_OF_MJD_ZERO,
    LAST_MJD,
    SECONDS_A_DAY,
    TAI_MINUS_UTC,
)

USUAL_EXPTIME = 30.0  # seconds; prv_candidates and the earliest alerts give none

PREVIOUS, FORCED_HISTORY = 1, 2  # positions in ZTF.tables
_G = BANDS.index("ztf_g")
_POSITIVE = word("t"), word("1"), word("true")
_NEGATIVE = word("f"), word("0"), word("false")
_LOWER_CASE = word(" " * 8)
_CLEAN = word("0")
_NO_FLUX = -99_999.0
_PUBLIC_PROGRAMID = 1

step(flux_of)


@step
def _njy(mag: float) -> float:
    """NaN for a magnitude that is a placeholder."""
    return flux_of(mag) if 0 < mag < 40 else np.nan


@step
def _sign(isdiffpos: int) -> float:
    """+1, -1, or NaN if it says neither."""
    text = np.int64(isdiffpos)
    text |= (text >> 1) & _LOWER_CASE  # a letter has the bit above the one that lowers it
    for i in range(len(_POSITIVE)):
        if text == _POSITIVE[i]:
            return 1.0
        if text == _NEGATIVE[i]:
            return -1.0
    return np.nan


@step
def set_time(row: Measurement, jd: float, exptime: float) -> None:
    """Date a row, whose band is set, by the start of its exposure in UTC."""
    seconds = exptime if 0 < exptime < 3600 else USUAL_EXPTIME
    row.mjd = jd - JD_OF_MJD_ZERO + (seconds / 2 + TAI_MINUS_UTC) / SECONDS_A_DAY
    row.exposure = exposure_at(jd - JD_OF_MJD_ZERO, row.band)


@step
def programme_of(programid: int) -> int:
    return PUBLIC if programid <= _PUBLIC_PROGRAMID else min(programid, LAST_PROGRAMME)


@kernel
def _measure(raw: np.ndarray, rows: np.ndarray) -> None:
    alerts_programid = 0
    for i in range(len(raw)):
        source = raw[i]
        row = rows[i]
        row.band = _G + source.fid - 1 if 1 <= source.fid <= 3 else NO_BAND
        set_time(row, source.jd, source.exptime)
        if source.table == TRIGGER:
            alerts_programid = source.programid
        # A row that does not say whose it is counts as private as its alert.
        row.programme = programme_of(source.programid or alerts_programid)
        sign = _sign(source.isdiffpos)
        if source.table == FORCED_HISTORY:
            row.kind = FORCED
            if source.procstatus == _CLEAN and source.forcediffimflux != _NO_FLUX:
                per_count = _njy(source.magzpsci)
                row.flux = source.forcediffimflux * per_count
                row.flux_err = source.forcediffimfluxunc * per_count
        elif source.table != TRIGGER and math.isnan(source.magpsf) and math.isnan(sign):
            row.kind = LIMIT
            row.flux = _njy(source.diffmaglim)
            row.flux_err = row.flux / DETECTION_SNR
        else:
            row.kind = DETECTION
            row.source_id = source.candid
            row.flux = sign * _njy(source.magpsf)
            row.flux_err = abs(row.flux) * source.sigmapsf * FLUX_PER_MAG


def _describe(
    raw: np.ndarray, triggers: np.ndarray, heads: np.ndarray, context: np.ndarray
) -> np.ndarray:
    heads["alert_id"] = np.where(raw["candid"] != 0, raw["candid"], triggers["candid"])
    heads["ra"] = raw["candidate.ra"]
    heads["dec"] = raw["candidate.dec"]
    deep = within(raw["candidate.drb"], 0, 1)
    context["real_bogus"] = np.where(np.isnan(deep), within(raw["candidate.rb"], 0, 1), deep)
    context["star_score"] = within(raw["candidate.sgscore1"], 0, 1)
    context["nearest_source_arcsec"] = within(raw["candidate.distpsnr1"], 0, 3600)
    context["reference_mag"] = within(raw["candidate.magnr"], 1, 40)
    context["reference_arcsec"] = within(raw["candidate.distnr"], 0, 3600)
    earliest = raw["candidate.jdstarthist"] - JD_OF_MJD_ZERO
    context["earliest_mjd"] = within(earliest, FIRST_MJD, LAST_MJD)
    context["n_earlier"] = within(raw["candidate.ndethist"], 0, 1e9)
    context["artefact"] = raw["candidate.nbad"] > 0
    return raw["objectId"]


_EXPOSURE = {"jd": "double", "fid": "long", "programid": "long"}
_DETECTION = {
    "candid": "long",
    "isdiffpos": "word",
    "magpsf": "double",
    "sigmapsf": "double",
    "ssdistnr": "double",
}

ZTF = Survey(
    name="ztf",
    marks=("objectId", "candidate.jd", "candidate.magpsf"),
    ids=("candid",),
    head={
        "objectId": "name",
        "candid": "long",
        "candidate.ra": "double",
        "candidate.dec": "double",
        "candidate.rb": "double",
        "candidate.drb": "double",
        "candidate.nbad": "long",
        "candidate.sgscore1": "double",
        "candidate.distpsnr1": "double",
        "candidate.magnr": "double",
        "candidate.distnr": "double",
        "candidate.jdstarthist": "double",
        "candidate.ndethist": "double",  # a count, but null is not zero
        "candidate.ssmagnr": "double",
    },
    tables={
        "candidate": {**_EXPOSURE, **_DETECTION, "exptime": "double"},
        "prv_candidates": {**_EXPOSURE, **_DETECTION, "diffmaglim": "double"},
        "fp_hists": {
            **_EXPOSURE,
            "exptime": "double",
            "forcediffimflux": "double",
            "forcediffimfluxunc": "double",
            "magzpsci": "double",
            "procstatus": "word",
        },
    },
    measure=_measure,
    describe=_describe,
    asteroids=ztf_asteroids,
    names_exposures=True,  # earlier rows have no `exptime`, so only the start is certain
    essential=("jd", "fid", "isdiffpos", "magpsf", "sigmapsf", "forcediffimflux", "magzpsci"),
)
