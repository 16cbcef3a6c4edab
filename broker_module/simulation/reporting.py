"""Simulated exposures as each survey's alerts report them, in its own fields and units."""

from __future__ import annotations

import numpy as np

from broker_module.alerts import rubin, ztf
from broker_module.alerts.batch import offsets_of, spans
from broker_module.alerts.conversion import TRIGGER, Raw, Survey, nulls, word
from broker_module.photometry import BANDS, DETECTION_SNR, FLUX_PER_MAG, flux_of, mag_of
from broker_module.schema.epochs import JD_OF_MJD_ZERO, SECONDS_A_DAY, TAI_MINUS_UTC

# One alert. Its history is the exposures from `first` up to its own, which is `last`.
ALERT = np.dtype(
    [
        ("first", "i8"),
        ("last", "i8"),
        ("object", "i8"),
        ("ra", "f8"),
        ("dec", "f8"),
        ("earliest_mjd", "f8"),
        ("n_earlier", "f8"),
        ("reference_mag", "f8"),
        ("reference_arcsec", "f8"),
        ("star_score", "f8"),
        ("moving", "?"),
        ("survey", "u1"),
    ],
    align=True,
)
HISTORY_DAYS = {"ztf": 30, "lsst": 365}

_ZERO_POINT = 26.2  # of ZTF's counts
_LETTERS = np.array([word(name[-1]) for name in BANDS], np.uint64)


def object_id(survey: str, number: int) -> str:
    """What the survey calls an object. No real ZTF name begins as these do."""
    if survey == "lsst":
        return str(number)
    return "ZTFsim" + ztf_letters(number)


def ztf_letters(number: int) -> str:
    """The seven letters that end a ZTF name, counting from aaaaaaa."""
    return "".join(chr(ord("a") + number // 26**i % 26) for i in reversed(range(7)))


def _rows(
    survey: Survey, alerts: np.ndarray, in_tables: list[np.ndarray], earlier: np.ndarray
) -> tuple[Raw, np.ndarray]:
    """Blank raw alerts, and the exposure of each row.

    `earlier` lists the exposures of each alert's history, and `in_tables` says which of those
    appear in the survey's first array, and in its second.
    """
    owner = np.repeat(np.arange(len(alerts)), alerts["last"] + 1 - alerts["first"])
    owners = np.concatenate([np.arange(len(alerts)), *(owner[mask] for mask in in_tables)])
    exposures = np.concatenate([alerts["last"], *(earlier[mask] for mask in in_tables)])
    sizes = [len(alerts), *(int(mask.sum()) for mask in in_tables)]
    order = np.argsort(owners, kind="stable")
    rows = nulls(survey.row_dtype, len(order))
    rows["table"] = np.repeat(np.arange(len(sizes)), sizes)[order]
    heads = nulls(survey.head_dtype, len(alerts))
    return Raw(heads, rows, offsets_of(np.bincount(owners))), exposures[order]


def _history(alerts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each alert's exposures up to its own, and whether each is before its own."""
    counts = alerts["last"] + 1 - alerts["first"]
    earlier = spans(alerts["first"], counts)
    return earlier, earlier < np.repeat(alerts["last"], counts)


def as_ztf(alerts: np.ndarray, exposures: np.ndarray, first_id: int) -> Raw:
    earlier, before = _history(alerts)
    forced = before & ~np.isnan(exposures["forced_flux"][earlier])
    (heads, rows, offsets), which = _rows(ztf.ZTF, alerts, [before, forced], earlier)
    seen = exposures.take(which)
    detected = seen["detected"]
    lag = (ztf.USUAL_EXPTIME / 2 + TAI_MINUS_UTC) / SECONDS_A_DAY
    rows["jd"] = seen["mjd"] + (JD_OF_MJD_ZERO - lag)
    rows["exptime"] = ztf.USUAL_EXPTIME
    rows["fid"] = seen["band"] - BANDS.index("ztf_g") + 1
    rows["candid"] = np.where(detected, first_id + which, 0)
    rows["isdiffpos"] = np.where(seen["flux"] > 0, word("t"), word("f")) * detected
    rows["magpsf"] = np.where(detected, mag_of(abs(seen["flux"])), np.nan)
    relative = seen["flux_err"] / abs(seen["flux"])
    rows["sigmapsf"] = np.where(detected, relative / FLUX_PER_MAG, np.nan)
    rows["diffmaglim"] = mag_of(DETECTION_SNR * seen["sky"])
    rows["forcediffimflux"] = seen["forced_flux"] / flux_of(_ZERO_POINT)
    rows["forcediffimfluxunc"] = seen["forced_err"] / flux_of(_ZERO_POINT)
    rows["magzpsci"] = _ZERO_POINT
    rows["procstatus"] = word("0")

    heads["objectId"] = [object_id("ztf", number) for number in alerts["object"].tolist()]
    heads["candid"] = first_id + alerts["last"]
    heads["candidate.ra"] = alerts["ra"]
    heads["candidate.dec"] = alerts["dec"]
    heads["candidate.rb"] = heads["candidate.drb"] = exposures["real_bogus"][alerts["last"]]
    heads["candidate.sgscore1"] = alerts["star_score"]
    heads["candidate.distpsnr1"] = heads["candidate.distnr"] = alerts["reference_arcsec"]
    heads["candidate.magnr"] = alerts["reference_mag"]
    heads["candidate.jdstarthist"] = alerts["earliest_mjd"] + (JD_OF_MJD_ZERO - lag)
    heads["candidate.ndethist"] = alerts["n_earlier"]
    rows["ssdistnr"] = np.repeat(np.where(alerts["moving"], 0, -999), np.diff(offsets))
    return Raw(heads, rows, offsets)


def as_rubin(alerts: np.ndarray, exposures: np.ndarray, first_id: int) -> Raw:
    earlier, before = _history(alerts)
    # Forced photometry starts at a fixed object's second detection, and includes that visit.
    known = (alerts["n_earlier"] > 1) & ~alerts["moving"]
    forced = np.repeat(known, alerts["last"] + 1 - alerts["first"])
    detections = before & exposures["detected"][earlier]
    (heads, rows, offsets), which = _rows(rubin.RUBIN, alerts, [detections, forced], earlier)
    seen = exposures.take(which)
    is_forced = rows["table"] == rubin.FORCED_HISTORY
    rows["diaSourceId"] = first_id + which
    rows["midpointMjdTai"] = seen["mjd"]
    rows["band"] = _LETTERS[seen["band"]]
    rows["psfFlux"] = np.where(is_forced, seen["forced_flux"], seen["flux"])
    rows["psfFluxErr"] = np.where(is_forced, seen["forced_err"], seen["flux_err"])

    moving = alerts["object"] * alerts["moving"]
    fixed = alerts["object"] * ~alerts["moving"]
    heads["diaSource.diaObjectId"] = heads["diaObject.diaObjectId"] = fixed
    heads["diaSource.ssObjectId"] = heads["ssSource.ssObjectId"] = moving
    heads["diaSource.ra"] = alerts["ra"]
    heads["diaSource.dec"] = alerts["dec"]
    heads["diaSource.reliability"] = seen["real_bogus"][rows["table"] == TRIGGER]
    under = flux_of(alerts["reference_mag"]) * np.exp(-2 * alerts["reference_arcsec"] ** 2)
    heads["diaSource.templateFlux"] = np.nan_to_num(under)
    heads["diaObject.nDiaSources"] = np.where(alerts["moving"], np.nan, alerts["n_earlier"])
    return Raw(heads, rows, offsets)


REPORTERS = {"ztf": as_ztf, "lsst": as_rubin}
