"""The published catalogues of real supernovae, each in a layout of its own."""

from __future__ import annotations

import csv
from pathlib import Path

import numpy as np

from broker_module.model.extinction import R_V
from broker_module.photometry import BANDS, DETECTION, DETECTION_SNR, FORCED, LIMIT, POINT, flux_of
from broker_module.schema.surveys import BAND_NAMED
from broker_module.tables.angles import declinations, right_ascensions
from broker_module.training.datasets.sample import (
    OBJECT,
    Sample,
    assemble,
    magnitude_to_flux,
    records,
)
from broker_module.training.datasets.tables import FLUXCAL, band_codes, read_set

YSE_PHOTOMETRIC_ERR = 0.04  # a source with no spectrum mostly has its host's photometric redshift


def read_bts(folder: Path) -> Sample:
    meta, rows = read_set(folder)
    objects = records(
        OBJECT,
        object_id=meta["object_id"],
        name=[name[2:] for name in meta["IAUID"]],
        label=meta["type"],
        ra=right_ascensions(meta["RA"]),
        dec=declinations(meta["Dec"]),
        redshift=meta["redshift"],
        ebv=meta["A_V"] / R_V,
        catalog_peak_mjd=meta["peak_mjd"],
    )
    points = records(
        POINT,
        mjd=rows["mjd"],
        **magnitude_to_flux(rows["mag"], rows["mag_err"]),
        band=band_codes(rows["band"], {"g": "ztf_g", "R": "ztf_r", "i": "ztf_i"}),
        kind=DETECTION,
        detected=True,
    )
    return assemble("bts", objects, rows["object_id"], points)


def read_yse(folder: Path) -> Sample:
    meta, rows = read_set(folder)
    objects = records(
        OBJECT,
        object_id=meta["object_id"],
        name=meta["object_id"],
        label=meta["spec_class"],
        ra=meta["ra"],
        dec=meta["dec"],
        redshift=meta["redshift"],
        redshift_err=np.where(meta["spec_class"] == "", YSE_PHOTOMETRIC_ERR, np.nan),
        ebv=meta["mwebv"],
        catalog_peak_mjd=meta["search_peakmjd"],
        fitted_peak_mjd=meta["bayesn_t0"],
        fitted_peak_err=meta["bayesn_t0_err"],
    )
    bands = {"X": "ztf_g", "Y": "ztf_r", **{name: f"ps1_{name}" for name in "griz"}}
    points = records(
        POINT,
        mjd=rows["mjd"],
        flux=rows["flux"] * FLUXCAL,
        flux_err=rows["flux_err"] * FLUXCAL,
        band=band_codes(rows["band"], bands),
        kind=DETECTION,  # only significant points were released, so none stands for a quiet night
        detected=rows["flux"] >= DETECTION_SNR * rows["flux_err"],
    )
    return assemble("yse", objects, rows["object_id"], points)


def read_slsn(folder: Path) -> Sample:
    meta, rows = read_set(folder)
    objects = records(
        OBJECT,
        object_id=meta["object_id"],
        name=meta["object_id"],
        label="SLSN-I",
        ra=meta["RA_deg"],
        dec=meta["DEC_deg"],
        redshift=meta["Redshift"],
        ebv=meta["EBV"],
        catalog_peak_mjd=meta["peak_mjd"],
    )
    # Follow-up telescopes get the nearest passband that we have; ultraviolet and infrared go.
    bands = {"cyan": "atlas_c", "orange": "atlas_o", "u": "lsst_u"}
    bands.update({name: f"ps1_{name}" for name in "grizyw"})
    bands.update({name: f"bessell_{name.lower()}" for name in "UBVRI"})
    band = band_codes(rows["band"], bands)
    at_palomar = band_codes(rows["band"], {name: f"ztf_{name.lower()}" for name in "griR"})
    band = np.where(rows["telescope"] == "P48", at_palomar, band)
    band[rows["ignore"] | (rows["telescope"] == "Swift")] = len(BANDS)

    # Some rows are given only dereddened: redden them as the others of their band are.
    mag = rows["mag_raw"].copy()
    ebv_of = dict(zip(meta["object_id"], meta["EBV"]))
    ebv = np.array([ebv_of[name] for name in rows["object_id"]])
    for name in bands:
        in_band = rows["band"] == name
        known = in_band & ~np.isnan(mag)
        lacking = in_band & np.isnan(mag)
        ratio = np.median((mag - rows["mag"])[known] / ebv[known]) if known.any() else 0
        mag[lacking] = (rows["mag"] + ratio * ebv)[lacking]
        mag[in_band & (rows["system"] == "Vega")] += BAND_NAMED[bands[name]].vega_offset or 0

    limit = rows["upper_limit"]
    fluxes = magnitude_to_flux(mag, rows["mag_err"])
    fluxes["flux_err"][limit] = fluxes["flux"][limit] / DETECTION_SNR
    kind = np.where(limit, LIMIT, DETECTION)
    points = records(POINT, mjd=rows["mjd"], **fluxes, band=band, kind=kind, detected=~limit)
    return assemble("slsn", objects, rows["object_id"], points)


def read_hsf(folder: Path) -> Sample:
    def read(path: Path) -> list[dict[str, str]]:
        header, *lines = path.read_text(encoding="utf-8").splitlines()
        return list(csv.DictReader(lines, header.split(), delimiter=" "))

    names = sorted(path.parent.name for path in folder.glob("*/all.phot"))
    rows = [{**row, "id": name} for name in names for row in read(folder / name / "all.phot")]
    fits = [  # the SALT fit to the most optical bands
        max(
            (fit for fit in read(folder / name / "salt_fits.dat") if "J" not in fit["bps_used"]),
            key=lambda fit: (fit["success"] == "True", len(fit["bps_used"])),
        )
        for name in names
    ]
    peaks = [float(fit["t0"]) for fit in fits]
    objects = records(
        OBJECT,
        object_id=names,
        name=names,
        label="SN Ia",
        catalog_peak_mjd=peaks,
        fitted_peak_mjd=peaks,
        fitted_peak_err=[float(fit["e_t0"]) for fit in fits],
    )
    column = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    mjd, flux, error, zero = (
        column[name].astype(float) for name in ("mjd", "flux", "fluxerr", "zp")
    )
    unit = flux_of(zero)
    bands = {"c": "atlas_c", "o": "atlas_o", "ztfg": "ztf_g", "ztfr": "ztf_r", "g": "ps1_g"}
    points = records(
        POINT,
        mjd=mjd,
        flux=flux * unit,
        flux_err=error * unit,
        band=band_codes(column["bandpass"], bands),
        kind=np.where(np.isin(column["bandpass"], ["c", "o"]), FORCED, DETECTION),
        detected=flux >= DETECTION_SNR * error,
    )
    return assemble("hsf", objects, column["id"], points)
