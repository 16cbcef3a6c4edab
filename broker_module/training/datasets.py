"""The public sets of light curves, read from a data folder (docs/forecast.md has its layout)."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Callable

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from broker_module.desk.bands import VEGA_OFFSETS
from broker_module.errors import InputError
from broker_module.photometry import BANDS, DETECTION, DETECTION_SNR, FORCED, LIMIT, POINT
from broker_module.training.sample import OBJECT, Sample, assemble, magnitude_to_flux, records
from broker_module.training.split import held_out_half, split_of

FLUXCAL = 10 ** (0.4 * (31.4 - 27.5))  # nJy

_GROUPS = {
    "SLSN": "SLSN",
    "TDE": "TDE",
    "Ia": "(SN ?)?Ia",
    "II": "(SN ?)?II",
    "Ibc": "(SN ?)?I[bc]",
    "AGN": "AGN",
    "star": "RR Lyrae|M dwarf|eclipsing|Mira|microlens",
    "unknown": "(SN)?$",
}
_PLASTICC_CLASSES = {
    90: "SN Ia", 67: "SN Ia-91bg", 52: "SN Iax", 42: "SN II", 62: "SN Ibc", 95: "SLSN-I",
    15: "TDE", 64: "kilonova", 88: "AGN", 92: "RR Lyrae", 65: "M dwarf", 16: "eclipsing binary",
    53: "Mira", 6: "microlens",
}  # fmt: skip


def group_of(labels: Iterable[str]) -> list[str]:
    """The broad class of each catalogue class, such as `Ibc` for `SN Ic-BL`."""
    return [
        next((group for group, start in _GROUPS.items() if re.match(start, label, re.I)), "other")
        for label in labels
    ]


def columns_of(table: pa.Table) -> dict[str, np.ndarray]:
    """A table's flat columns, with missing strings empty and missing numbers NaN."""
    return {
        name: np.array(column.fill_null("").to_pylist(), str)
        if pa.types.is_string(column.type) or pa.types.is_large_string(column.type)
        else column.to_numpy()
        for name, column in zip(table.column_names, table.columns)
    }


def band_codes(names: np.ndarray, bands: Mapping[str, str]) -> np.ndarray:
    """Positions in BANDS; one past its end for a name that `bands` lacks."""
    unique, inverse = np.unique(names, return_inverse=True)
    codes = [BANDS.index(bands[name]) if name in bands else len(BANDS) for name in unique]
    return np.array(codes, int)[inverse]


def _read(folder: Path, prefix: str = "") -> list[dict[str, np.ndarray]]:
    return [
        columns_of(pq.read_table(folder / f"{prefix}{name}.parquet"))
        for name in ("metadata", "lightcurves")
    ]


def _degrees(sexagesimal: str) -> float:
    whole, minutes, seconds = (abs(float(part)) for part in sexagesimal.split(":"))
    return (whole + minutes / 60 + seconds / 3600) * (-1 if sexagesimal[0] == "-" else 1)


def _bts(folder: Path) -> Sample:
    meta, rows = _read(folder)
    objects = records(
        OBJECT,
        object_id=meta["object_id"],
        name=[name[2:] for name in meta["IAUID"]],
        label=meta["type"],
        ra=[15 * _degrees(ra) for ra in meta["RA"]],
        dec=[_degrees(dec) for dec in meta["Dec"]],
        redshift=meta["redshift"],
        ebv=meta["A_V"] / 3.1,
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


def _yse(folder: Path) -> Sample:
    meta, rows = _read(folder)
    objects = records(
        OBJECT,
        object_id=meta["object_id"],
        name=meta["object_id"],
        label=meta["spec_class"],
        ra=meta["ra"],
        dec=meta["dec"],
        redshift=meta["redshift"],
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


def _slsn(folder: Path) -> Sample:
    meta, rows = _read(folder)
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
        known, lacking = ((rows["band"] == name) & (np.isnan(mag) == gap) for gap in (False, True))
        ratio = np.median((mag - rows["mag"])[known] / ebv[known]) if known.any() else 0
        mag[lacking] = (rows["mag"] + ratio * ebv)[lacking]
        mag[(rows["band"] == name) & (rows["system"] == "Vega")] += VEGA_OFFSETS.get(bands[name], 0)

    limit = rows["upper_limit"]
    fluxes = magnitude_to_flux(mag, rows["mag_err"])
    fluxes["flux_err"][limit] = fluxes["flux"][limit] / DETECTION_SNR
    kind = np.where(limit, LIMIT, DETECTION)
    points = records(POINT, mjd=rows["mjd"], **fluxes, band=band, kind=kind, detected=~limit)
    return assemble("slsn", objects, rows["object_id"], points)


def _hsf(folder: Path) -> Sample:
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
    unit = 10 ** (0.4 * (31.4 - zero))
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


def _plasticc(folder: Path, name: str = "plasticc", prefix: str = "") -> Sample:
    meta, rows = _read(folder, prefix)
    label = np.array([_PLASTICC_CLASSES[target] for target in meta["true_target"]])
    reference = meta.get("true_peakmjd", np.nan)
    guessed = np.where(meta["hostgal_specz"] > 0, meta["hostgal_specz"], meta["hostgal_photoz"])
    objects = records(
        OBJECT,
        object_id=meta["object_id"],
        name=[f"plasticc{number}" for number in meta["object_id"]],
        label=label,
        ra=meta["ra"],
        dec=meta["decl"],
        redshift=meta.get("true_z", guessed),
        ebv=0.0,
        catalog_peak_mjd=reference,
        fitted_peak_mjd=np.where(label == "SN Ia", reference, np.nan),
        fitted_peak_err=0.0,
        deep_field=meta["ddf"],
    )
    points = records(
        POINT,
        mjd=rows["mjd"],
        flux=rows["flux"] * FLUXCAL,
        flux_err=rows["flux_err"] * FLUXCAL,
        band=rows["passband"] + BANDS.index("lsst_u"),
        kind=FORCED,
        detected=rows["detected"],
    )
    return assemble(name, objects, rows["object_id"], points)


def _elasticc(folder: Path) -> Sample:
    """Each object's alerts merged: a curve ends at its last alert, often before the peak."""
    sources = {"prvDiaForcedSources": FORCED, "prvDiaSources": DETECTION, "diaSource": DETECTION}
    truth = ["SNID", "GENTYPE", "RA", "DEC", "ZHELIO", "MWEBV", "PEAKMJD"]
    bands = {name: f"lsst_{name.lower()}" for name in "ugrizY"}
    files = [pq.read_table(p, columns=[*truth, *sources]) for p in sorted(folder.glob("*.parquet"))]
    owners, points = [], []
    for source, kind in sources.items():
        for alerts in files:
            rows, owner = alerts[source].combine_chunks(), alerts["SNID"].to_numpy()
            if pa.types.is_list(rows.type):
                rows, owner = rows.flatten(), owner[rows.value_parent_indices().to_numpy()]
            column = dict(zip((field.name for field in rows.type), rows.flatten()))
            filters = column["filterName"].dictionary_encode()
            codes = band_codes(np.array(filters.dictionary.to_pylist()), bands)
            owners.append(owner)
            points.append(
                records(
                    POINT,
                    mjd=column["midPointTai"].to_numpy(),
                    flux=column["psFlux"].to_numpy(),  # already nJy: it agrees with PEAKMAG
                    flux_err=column["psFluxErr"].to_numpy(),
                    band=codes[filters.indices.to_numpy()],
                    kind=kind,
                    detected=kind == DETECTION,
                )
            )
    meta = {name: np.concatenate([alerts[name].to_numpy() for alerts in files]) for name in truth}
    is_ia = meta["GENTYPE"] == 10
    objects = records(
        OBJECT,
        object_id=meta["SNID"],
        name=[f"elasticc{number}" for number in meta["SNID"]],
        label=np.where(is_ia, "SN Ia", "SN II"),
        ra=meta["RA"],
        dec=meta["DEC"],
        redshift=meta["ZHELIO"],
        ebv=meta["MWEBV"],
        catalog_peak_mjd=meta["PEAKMJD"],
        fitted_peak_mjd=np.where(is_ia, meta["PEAKMJD"], np.nan),
        fitted_peak_err=0.0,
    )[np.unique(meta["SNID"], return_index=True)[1]]
    return assemble("elasticc", objects, np.concatenate(owners), np.concatenate(points))


SETS: dict[str, tuple[str, Callable[[Path], Sample]]] = {
    "bts": ("real_sne/ztf_bts", _bts),
    "yse": ("real_sne/yse_dr1", _yse),
    "slsn": ("real_sne/slsn_catalog", _slsn),
    "hsf": ("real_sne/hsf_atlas_ztf", _hsf),
    "plasticc": ("plasticc", _plasticc),
    "plasticc_test": ("plasticc", lambda folder: _plasticc(folder, "plasticc_test", "test5000_")),
    "elasticc": ("elasticc", _elasticc),
}


def load(data: str | Path, name: str) -> Sample:
    """One of SETS from the data folder, with each object's broad class and split."""
    place, reader = SETS[name]
    if not Path(data, place).is_dir():
        raise InputError(f"{data} has no {place} folder")
    return classified(reader(Path(data, place)), Path(data))


def classified(sample: Sample, data: Path) -> Sample:
    """Fill in `group` and `split`, and give YSE's objects their fitted peak in whichever set."""
    objects = sample.objects
    held_out: frozenset[str] = frozenset()
    if (data / SETS["yse"][0]).is_dir():
        yse = columns_of(pq.read_table(data / SETS["yse"][0] / "metadata.parquet"))
        held_out = held_out_half(yse["object_id"][yse["spec_class_broad"] == "SN Ia"])
        _, ours, theirs = np.intersect1d(objects["name"], yse["object_id"], return_indices=True)
        lacking = np.isnan(objects["fitted_peak_mjd"][ours])
        objects["fitted_peak_mjd"][ours[lacking]] = yse["bayesn_t0"][theirs[lacking]]
        objects["fitted_peak_err"][ours[lacking]] = yse["bayesn_t0_err"][theirs[lacking]]
    objects["group"] = group_of(objects["label"])
    # PLAsTiCC's own test set stays one.
    objects["split"] = (
        "test" if sample.name == "plasticc_test" else split_of(objects["name"], held_out)
    )
    return sample
