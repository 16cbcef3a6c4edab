"""Babamul, BOOM's public stream of both surveys' alerts in one layout of its own.

Its earlier rows have only a time, a band and a flux, and an alert may bring the rows of the other
survey's object at the same place. Times are Julian dates in UTC.
"""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from broker_module.alerts import rubin, ztf
from broker_module.alerts.asteroids import ztf_asteroids
from broker_module.alerts.batch import NO_BAND, exposure_at, spans
from broker_module.alerts.conversion import TRIGGER, Raw, Survey, is_object_id, within, word
from broker_module.compiled import kernel, step
from broker_module.photometry import BANDS, DETECTION, DETECTION_SNR, FORCED, LIMIT
from broker_module.schema.epochs import (
    FIRST_MJD,
    JD_OF_MJD_ZERO,
    LAST_LEAP_MJD,
    LAST_MJD,
    SECONDS_A_DAY,
    TAI_MINUS_UTC,
)
from broker_module.schema.surveys import SURVEY_NAMED

_ZTF_UNIT = 1e-6  # nJy. ZTF's fluxes are labelled nJy, but are microjanskys times 1e9
_WRONG_MATCH_ARCSEC = 5.0  # it matches within 2", of a position that may have moved since
_ZTF_G = BANDS.index("ztf_g")
_ZTF_LETTERS = tuple(word(band.letter) for band in SURVEY_NAMED["ztf"].bands)

# The public stream's rows have no `programid`, but BOOM's own copies of its alerts do.
_LIMIT = {"jd": "double", "band": "word", "psfFluxErr": "double", "programid": "long"}
_MEASURED = {**_LIMIT, "psfFlux": "double"}
# One kernel serves both surveys, so each names the fields of both surveys' candidates.
_CANDIDATE = {
    **_MEASURED,
    **dict.fromkeys(("fid", "candid", "diaSourceId"), "long"),
    **dict.fromkeys(("exptime", "ssdistnr", "midpointMjdTai"), "double"),
    **rubin.QUALITY,
}
_ARRAYS = {"prv_candidates": _MEASURED, "prv_nondetections": _LIMIT, "fp_hists": _MEASURED}
_KINDS = DETECTION, LIMIT, FORCED  # of those
_OWN, _OF_ZTF, _OF_RUBIN = range(3)  # whose they are, in the order of _OWNERS
_OWNERS = "", "survey_matches.ztf.", "survey_matches.lsst."
_TABLES = {
    "candidate": _CANDIDATE,
    **{owner + name: fields for owner in _OWNERS for name, fields in _ARRAYS.items()},
}
# Its `properties.star` is not read: that says a point source lies here, as under most AGN.
_HEAD = {"candid": "long", "objectId": "name", "properties.rock": "boolean"}


@step
def _tai(jd: Any) -> Any:
    """MJD in TAI. Some of Rubin's test alerts are dated before the last leap second."""
    utc = jd - JD_OF_MJD_ZERO
    return utc + (TAI_MINUS_UTC - (utc < LAST_LEAP_MJD)) / SECONDS_A_DAY


@kernel
def _measure(raw: np.ndarray, rows: np.ndarray) -> None:
    is_ztf_alert = False
    for i in range(len(raw)):
        source = raw[i]
        row = rows[i]
        if source.table == TRIGGER:
            is_ztf_alert = source.fid != 0
            owner = _OWN
            row.kind = DETECTION
            row.source_id = source.candid if is_ztf_alert else source.diaSourceId
            row.distrusted = source.flagged != 0
            row.template = source.templateVersion
        else:
            owner, array = divmod(source.table - 1, len(_KINDS))
            row.kind = _KINDS[array]
            row.abridged = True
        if owner == _OF_ZTF or (owner == _OWN and is_ztf_alert):
            row.band = NO_BAND
            for k in range(len(_ZTF_LETTERS)):
                if source.band == _ZTF_LETTERS[k]:
                    row.band = _ZTF_G + k
            ztf.set_time(row, source.jd, source.exptime)
            unit = _ZTF_UNIT
        else:
            row.band = rubin.lsst_band(source.band)
            unit = 1.0
            row.mjd = source.midpointMjdTai
            if math.isnan(row.mjd):  # `jd` is the middle of the exposure already
                row.mjd = _tai(source.jd)
            row.exposure = exposure_at(row.mjd, row.band)
        row.programme = ztf.programme_of(source.programid)
        row.flux_err = unit * source.psfFluxErr
        row.flux = DETECTION_SNR * row.flux_err if row.kind == LIMIT else unit * source.psfFlux


def _match_fields(other: str) -> dict[str, str]:
    fields = {"objectId": "name", "ra": "double", "dec": "double"}
    return {f"survey_matches.{other}.{name}": kind for name, kind in fields.items()}


def _is_wrong_match(raw: np.ndarray, other: str) -> np.ndarray:
    """For each alert, whether the `other` survey's object in it says that it lies elsewhere."""
    dec = raw["candidate.dec"]
    north = raw[f"survey_matches.{other}.dec"] - dec
    east = (raw[f"survey_matches.{other}.ra"] - raw["candidate.ra"] + 180) % 360 - 180
    return 3600 * np.hypot(north, east * np.cos(np.radians(dec))) > _WRONG_MATCH_ARCSEC


def _rows_of_wrong_matches(raw: Raw, other: str) -> np.ndarray:
    wrong = np.flatnonzero(_is_wrong_match(raw.heads, other))
    rows = spans(raw.offsets[wrong], np.diff(raw.offsets)[wrong])
    return rows[raw.rows["table"][rows] > len(_ARRAYS)]


def _add_match(raw: np.ndarray, heads: np.ndarray, other: str) -> None:
    names = raw[f"survey_matches.{other}.objectId"]
    is_match = is_object_id(names) & ~_is_wrong_match(raw, other)
    heads["matched_id"] = np.where(is_match, np.char.add(f"{other}:".encode(), names), b"")


def _describe_ztf(
    raw: np.ndarray, triggers: np.ndarray, heads: np.ndarray, context: np.ndarray
) -> np.ndarray:
    _add_match(raw, heads, "lsst")
    return ztf.ZTF.describe(raw, triggers, heads, context)


def _describe_rubin(
    raw: np.ndarray, triggers: np.ndarray, heads: np.ndarray, context: np.ndarray
) -> np.ndarray:
    _add_match(raw, heads, "ztf")
    rubin.describe_source(raw, "candidate", triggers, heads, context)
    earliest = _tai(raw["candidate.jdstarthist"])
    context["earliest_mjd"] = within(earliest, FIRST_MJD, LAST_MJD)
    context["n_earlier"] = within(raw["candidate.ndethist"], 0, 1e9)
    return raw["objectId"]


def _ztf_asteroids(raw: Raw, rows: np.ndarray) -> np.ndarray:
    return ztf_asteroids(raw, rows, raw.heads["properties.rock"] != 0)


def _rubin_asteroids(raw: Raw, rows: np.ndarray) -> np.ndarray:
    marked = raw.heads["properties.rock"] != 0
    return rubin.asteroids_among(marked, raw.heads["candidate.diaObjectId"], raw, rows)


_SHARED: dict[str, Any] = {
    "ids": ("candid",),
    "tables": _TABLES,
    "measure": _measure,
    "names_exposures": True,
    "essential": ("jd", "band", "psfFlux", "psfFluxErr"),
}
_MARKS = ("objectId", "candidate.jd", "candidate.psfFlux")

BABAMUL_ZTF = Survey(
    name="ztf",
    marks=(*_MARKS, "candidate.fid"),
    head={**ztf.ZTF.head, **_HEAD, **_match_fields("lsst")},
    describe=_describe_ztf,
    asteroids=_ztf_asteroids,
    foreign_rows=partial(_rows_of_wrong_matches, other="lsst"),
    **_SHARED,
)
BABAMUL_RUBIN = Survey(
    name="lsst",
    marks=(*_MARKS, "candidate.diaSourceId"),
    head={
        **_HEAD,
        **{f"candidate.{name}": kind for name, kind in rubin.SOURCE_HEAD.items()},
        "candidate.jdstarthist": "double",
        "candidate.ndethist": "double",
        **_match_fields("ztf"),
    },
    describe=_describe_rubin,
    asteroids=_rubin_asteroids,
    foreign_rows=partial(_rows_of_wrong_matches, other="ztf"),
    **_SHARED,
)
