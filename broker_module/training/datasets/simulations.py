"""PLAsTiCC and ELAsTiCC: simulations of Rubin's survey."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from broker_module.photometry import BANDS, DETECTION, FORCED, POINT
from broker_module.training.datasets.sample import OBJECT, Sample, assemble, records
from broker_module.training.datasets.tables import FLUXCAL, band_codes, read_set

_PLASTICC_CLASSES = {
    90: "SN Ia", 67: "SN Ia-91bg", 52: "SN Iax", 42: "SN II", 62: "SN Ibc", 95: "SLSN-I",
    15: "TDE", 64: "kilonova", 88: "AGN", 92: "RR Lyrae", 65: "M dwarf", 16: "eclipsing binary",
    53: "Mira", 6: "microlens",
}  # fmt: skip


def read_plasticc(folder: Path, name: str = "plasticc", prefix: str = "") -> Sample:
    meta, rows = read_set(folder, prefix)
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
        band=np.array([BANDS.index(f"lsst_{band}") for band in "ugrizy"])[rows["passband"]],
        kind=FORCED,
        detected=rows["detected"],
    )
    return assemble(name, objects, rows["object_id"], points)


def read_elasticc(folder: Path) -> Sample:
    """Each object's alerts merged: a curve ends at its last alert, often before the peak."""
    sources = {"prvDiaForcedSources": FORCED, "prvDiaSources": DETECTION, "diaSource": DETECTION}
    truth = ["SNID", "GENTYPE", "RA", "DEC", "ZHELIO", "MWEBV", "PEAKMJD"]
    bands = {name: f"lsst_{name.lower()}" for name in "ugrizY"}
    files = [pq.read_table(p, columns=[*truth, *sources]) for p in sorted(folder.glob("*.parquet"))]
    owners = []
    points = []
    for source, kind in sources.items():
        for alerts in files:
            rows = alerts[source].combine_chunks()
            owner = alerts["SNID"].to_numpy()
            if pa.types.is_list(rows.type):
                owner = owner[rows.value_parent_indices().to_numpy()]
                rows = rows.flatten()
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
