"""The labelled sets of real forced photometry: TDEs, and deep and bright supernovae."""

from __future__ import annotations

import gzip
import json
import math
from collections import defaultdict
from pathlib import PurePosixPath

import numpy as np

from broker_module.training.datasets.public.formats import Files, ending, read_snana, spaced_rows
from broker_module.training.datasets.public.matches import iau_name, with_ztf_ids
from broker_module.training.datasets.public.tables import (
    NANOJANSKYS_PER_MICROJANSKY,
    Point,
    Products,
    forced_point,
    labelled_set,
    source,
)
from broker_module.training.datasets.tables import FLUXCAL

_NANOJANSKYS_PER_JANSKY = 1e9
_WORST_ATLAS_ERROR = 160e3  # nJy, as ATClean cuts
_PANTHEON_SURVEYS = {"1": "SDSS", "4": "SNLS", "15": "PS1MD"}  # by `IDSURVEY`
_PANTHEON_FITS = "Pantheon+SH0ES.dat"
_FIT_COLUMNS = {
    "peak_mjd": "PKMJD",
    "peak_mjd_err": "PKMJDERR",
    "salt2_x1": "x1",
    "salt2_c": "c",
    "salt2_mB": "mB",
}


def tde_forced(files: Files) -> Products:
    """From manyTDE's JSON files, less their mid-infrared photometry."""
    sources = []
    points = []
    for tde in map(json.loads, ending(files, ".json").values()):
        name = tde["name"]
        sources.append(
            source(
                name,
                "TDE",
                iau_name=iau_name(name),
                redshift=tde["z"],
                ra=tde["ra"],
                dec=tde["dec"],
                peak_mjd=tde["peak_mjd"],
                mwebv=tde["extinction"]["e_bv"],
                peak_is_limit=bool(tde["peak_limit"]),
            )
        )
        for mjd, passband, flux, flux_err in tde["lightcurve"]["data"]:
            band, _, telescope = passband.partition(".")
            survey = telescope.upper() or "OTHER"
            if survey != "WISE":
                fluxes = (flux * _NANOJANSKYS_PER_JANSKY, flux_err * _NANOJANSKYS_PER_JANSKY)
                points.append(Point(name, mjd, survey, band, *fluxes, forced=survey == "ZTF"))
    return labelled_set(with_ztf_ids(sources, files), points)  # one TDE has two IAU names


def deep_snia(files: Files) -> Products:
    """From SNANA's text files, with the SALT2 fits that Pantheon+ published."""
    (table,) = ending(files, _PANTHEON_FITS)
    fits = {
        (_PANTHEON_SURVEYS.get(row["IDSURVEY"]), row["CID"]): row
        for row in spaced_rows(files[table])
    }
    sources = []
    points = []
    for path in files.keys() - {table}:
        contents = gzip.decompress(files[path]) if path.endswith(".gz") else files[path]
        file = read_snana(contents)
        header = {key: line.split()[0] for key, line in file.header.items()}
        survey = header["SURVEY"]
        number = header["SNID"]
        object_id = f"{survey}_{number}"
        fit = fits.get((survey, number), {})
        sources.append(
            source(
                object_id,
                "SN Ia",
                iau_name=header["IAUC"] if header["IAUC"][0].isdigit() else None,
                redshift=float(header["REDSHIFT_HELIO"]),
                ra=float(header["RA"]),
                dec=float(header.get("DECL") or header["DEC"]),
                mwebv=float(header["MWEBV"]),
                survey=survey,
                header_peak_mjd=float(header["SEARCH_PEAKMJD"]),
                **{ours: float(fit.get(theirs, math.nan)) for ours, theirs in _FIT_COLUMNS.items()},
            )
        )
        for row in file.observations:
            band = row["FLT"].removeprefix(f"{survey}-")
            if len(band) == 1:  # not another telescope's, such as "CSP-B/u"
                fluxes = (float(row[name]) * FLUXCAL for name in ("FLUXCAL", "FLUXCALERR"))
                points.append(forced_point(object_id, float(row["MJD"]), survey, band, *fluxes))
    return labelled_set(sources, points)


def atlas_bright(files: Files) -> Products:
    """From ATClean's copies of ATLAS's forced photometry, a file for each supernova and band."""
    sources = {}
    curves: dict[str, list[Point]] = defaultdict(list)
    for path in sorted(files):
        name = PurePosixPath(path).parent.name
        rows = spaced_rows(files[path])
        place = {"ra": float(rows[0]["RA"]), "dec": float(rows[0]["Dec"])}
        sources[name] = source(name, "SN", iau_name=name, **place)
        for row in rows:
            fluxes = (float(row[key]) * NANOJANSKYS_PER_MICROJANSKY for key in ("uJy", "duJy"))
            curves[name].append(forced_point(name, float(row["MJD"]), "ATLAS", row["F"], *fluxes))
    for name, curve in curves.items():
        sources[name]["rough_peak_mjd"] = _brightest_night(curve)
    return labelled_set(sources.values(), (point for curve in curves.values() for point in curve))


def _brightest_night(curve: list[Point]) -> float:
    """The night on which the running median of three nights is highest, in the orange band."""
    fluxes: dict[int, list[float]] = defaultdict(list)
    for point in curve:
        if point.band == "o" and 0 < (point.flux_err or 0) < _WORST_ATLAS_ERROR:
            fluxes[math.floor(point.mjd)].append(point.flux or 0)
    nights = sorted(fluxes)
    nightly = [np.median(fluxes[night]) for night in nights]
    running = np.median([nightly[:-2], nightly[1:-1], nightly[2:]], axis=0)
    return float(nights[1 + np.argmax(running)])
