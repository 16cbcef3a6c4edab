"""Rubin's alerts, schemas 7.0 to 11.x. Fluxes are already signed nJy, and times mid-visit TAI."""

from __future__ import annotations

import numpy as np

from broker_module.alerts.asteroids import seen_before
from broker_module.alerts.batch import NO_BAND
from broker_module.alerts.conversion import Raw, Survey, within, word
from broker_module.compiled import kernel, step
from broker_module.photometry import BANDS, DETECTION, DETECTION_SNR, FORCED, LIMIT, mag_of
from broker_module.schema.epochs import FIRST_MJD, LAST_MJD
from broker_module.schema.surveys import SURVEY_NAMED

PREVIOUS, FORCED_HISTORY, LIMITS = 1, 2, 3  # positions in RUBIN.tables
_U = BANDS.index("lsst_u")
_LETTERS = tuple(word(band.letter) for band in SURVEY_NAMED["lsst"].bands)
_LOWER_CASE = word(" ")

# Flags of a detection that put its reality or its flux in doubt. Those that concern any
# pixel of its footprint, rather than its centre, are set on many good detections.
_DISTRUST = (
    "centroid_flag",
    "psfFlux_flag",
    "isDipole",
    "glint_trail",
    "pixelFlags_crCenter",
    "pixelFlags_nodataCenter",
    "pixelFlags_saturatedCenter",
    "pixelFlags_streakCenter",
    "pixelFlags_suspectCenter",
    "pixelFlags_injectedCenter",
    "pixelFlags_injected_templateCenter",
)
QUALITY = {"templateVersion": "label", **dict.fromkeys(_DISTRUST, "flag")}
# What is read from the triggering detection alone.
SOURCE_HEAD = {
    **dict.fromkeys(("diaObjectId", "ssObjectId"), "long"),
    **dict.fromkeys(("ra", "dec", "reliability", "templateFlux"), "double"),
}


@step
def lsst_band(letter: int) -> int:
    """The position in BANDS of a `word` such as "g" or "Y"."""
    for i in range(len(_LETTERS)):
        if np.int64(letter) | _LOWER_CASE == _LETTERS[i]:
            return _U + i
    return NO_BAND


@kernel
def _measure(raw: np.ndarray, rows: np.ndarray) -> None:
    for i in range(len(raw)):
        source = raw[i]
        row = rows[i]
        band = lsst_band(source.band)
        row.mjd = source.midpointMjdTai
        row.band = band
        row.source_id = source.diaSourceId
        row.withdrawn = FIRST_MJD < source.timeWithdrawnMjdTai < LAST_MJD
        row.distrusted = source.flagged != 0
        row.template = source.templateVersion
        if source.table == LIMITS:
            row.kind = LIMIT
            row.flux = DETECTION_SNR * source.diaNoise
            row.flux_err = source.diaNoise
        else:
            row.kind = FORCED if source.table == FORCED_HISTORY else DETECTION
            row.flux = source.psfFlux
            row.flux_err = source.psfFluxErr


def _first_given(*ids: np.ndarray) -> np.ndarray:
    """An absent id is null by the schema, and 0 in real alerts."""
    chosen = ids[0]
    for other in ids[1:]:
        chosen = np.where(chosen != 0, chosen, other)
    return chosen


def asteroids_among(
    marked: np.ndarray, fixed_ids: np.ndarray, raw: Raw, rows: np.ndarray
) -> np.ndarray:
    """The `marked` alerts, but for those of a fixed object that was there on an earlier night."""
    passed = marked & (fixed_ids != 0)  # without such an object, a history is the asteroid's own
    return marked & ~(passed & seen_before(raw, rows)) if passed.any() else marked


def _asteroids(raw: Raw, rows: np.ndarray, marked: np.ndarray | bool = False) -> np.ndarray:
    return asteroids_among(marked | (_moving_id(raw.heads) != 0), _fixed_id(raw.heads), raw, rows)


def _moving_id(raw: np.ndarray) -> np.ndarray:
    return _first_given(raw["diaSource.ssObjectId"], raw["ssSource.ssObjectId"])


def _fixed_id(raw: np.ndarray) -> np.ndarray:
    return _first_given(raw["diaSource.diaObjectId"], raw["diaObject.diaObjectId"])


def describe_source(
    raw: np.ndarray, record: str, triggers: np.ndarray, heads: np.ndarray, context: np.ndarray
) -> None:
    """Fill in what the triggering detection says. Its SOURCE_HEAD fields lie in `record`."""
    heads["ra"] = raw[f"{record}.ra"]
    heads["dec"] = raw[f"{record}.dec"]
    context["real_bogus"] = within(raw[f"{record}.reliability"], 0, 1)
    context["artefact"] = triggers["flagged"] != 0

    # The template's own error is far too small (blank sky reads -108 +/- 13 nJy), so a source
    # counts as being there if this visit alone would have detected it.
    template = raw[f"{record}.templateFlux"]
    mag = within(mag_of(template), 1, 40)
    seen = (template > DETECTION_SNR * triggers["psfFluxErr"]) & ~np.isnan(mag)
    context["reference_mag"] = np.where(seen, mag, np.nan)
    context["reference_arcsec"] = np.where(seen, 0, np.nan)


def _describe(
    raw: np.ndarray, triggers: np.ndarray, heads: np.ndarray, context: np.ndarray
) -> np.ndarray:
    describe_source(raw, "diaSource", triggers, heads, context)
    context["earliest_mjd"] = within(raw["diaObject.firstDiaSourceMjdTai"], FIRST_MJD, LAST_MJD)
    context["n_earlier"] = within(raw["diaObject.nDiaSources"], 0, 1e9)
    moving = np.where(context["solar_system"], _moving_id(raw), 0)
    return _first_given(moving, _fixed_id(raw), triggers["diaSourceId"]).astype("S20")


_EXPOSURE = {"midpointMjdTai": "double", "band": "word"}
_FORCED = {
    **_EXPOSURE,
    "psfFlux": "double",
    "psfFluxErr": "double",
    "timeWithdrawnMjdTai": "double",
    "templateVersion": "label",
}
_SOURCE = {"diaSourceId": "long", **_FORCED, **QUALITY}

RUBIN = Survey(
    name="lsst",
    marks=("diaSource.diaSourceId", "diaSource.midpointMjdTai", "diaSource.psfFlux"),
    ids=("diaSource.diaSourceId", "diaSource.diaObjectId"),
    head={
        **{f"diaSource.{name}": kind for name, kind in SOURCE_HEAD.items()},
        "diaObject.diaObjectId": "long",
        "diaObject.firstDiaSourceMjdTai": "double",
        "diaObject.nDiaSources": "double",  # a count, but null is not zero
        "ssSource.ssObjectId": "long",
    },
    tables={
        "diaSource": _SOURCE,
        "prvDiaSources": _SOURCE,
        "prvDiaForcedSources": _FORCED,
        "prvDiaNondetectionLimits": {**_EXPOSURE, "diaNoise": "double"},  # schemas 7.x only
    },
    measure=_measure,
    describe=_describe,
    asteroids=_asteroids,
    essential=("midpointMjdTai", "band", "psfFlux", "psfFluxErr", "diaNoise"),
)
