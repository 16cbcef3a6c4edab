"""The two labelled sets of real forced photometry: TDEs, and the SNe Ia of deep surveys."""

from __future__ import annotations

import csv
import gzip
import json
import math
from typing import Any

from broker_module.photometry import flux_of
from broker_module.training.datasets.public.tables import Files, Point, Tables, labelled_set, source

_NANOJANSKYS = 1e9  # in a jansky
_FLUXCAL = flux_of(27.5)  # SNANA's unit of flux, in nJy
_PANTHEON_SURVEYS = {"1": "SDSS", "4": "SNLS", "15": "PS1MD"}  # by `IDSURVEY`
_PANTHEON_FITS = "Pantheon+SH0ES.dat"
_FIT_COLUMNS = {
    "peak_mjd": "PKMJD",
    "peak_mjd_err": "PKMJDERR",
    "salt2_x1": "x1",
    "salt2_c": "c",
    "salt2_mB": "mB",
}


def tde_forced(files: Files) -> Tables:
    """From manyTDE's JSON files, less their mid-infrared photometry."""
    sources, points = [], []
    for tde in map(json.loads, files.values()):
        name = tde["name"]
        sources.append(
            source(
                name,
                "TDE",
                iau_name=name.removeprefix("AT") if name.startswith("AT") else None,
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
                fluxes = (flux * _NANOJANSKYS, flux_err * _NANOJANSKYS)
                points.append(Point(name, mjd, survey, band, *fluxes, forced=survey == "ZTF"))
    return labelled_set(sources, points)


def deep_snia(files: Files) -> Tables:
    """From SNANA's text files, with the SALT2 fits that Pantheon+ published."""
    (table,) = (path for path in files if path.endswith(_PANTHEON_FITS))
    fits = {
        (_PANTHEON_SURVEYS.get(row["IDSURVEY"]), row["CID"]): row
        for row in csv.DictReader(files[table].decode().splitlines(), delimiter=" ")
    }
    sources, points = [], []
    for path in files.keys() - {table}:
        contents = gzip.decompress(files[path]) if path.endswith(".gz") else files[path]
        header, observations = _read_snana(contents.decode())
        survey, number = header["SURVEY"], header["SNID"]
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
        for row in observations:
            band = row["FLT"].removeprefix(f"{survey}-")
            if len(band) == 1:  # not another telescope's, such as "CSP-B/u"
                fluxes = (float(row[name]) * _FLUXCAL for name in ("FLUXCAL", "FLUXCALERR"))
                point = Point(object_id, float(row["MJD"]), survey, band, *fluxes)
                points.append(point._replace(forced=True))
    return labelled_set(sources, points)


def _read_snana(text: str) -> tuple[dict[str, str], list[dict[str, Any]]]:
    """The first word of each header line, and the observations by column."""
    header, columns, observations = {}, [], []
    for line in text.splitlines():
        key, _, rest = line.partition(":")
        words = rest.split()
        if key == "VARLIST":
            columns = words
        elif key == "OBS":
            observations.append(dict(zip(columns, words)))
        elif words:
            header[key] = words[0]
    return header, observations
