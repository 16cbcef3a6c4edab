"""The sets under `labelled/`, which share one layout: fluxes in nJy, and a limit's flux NaN."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from broker_module.model.dust import coarse_ebv
from broker_module.photometry import (
    BANDS,
    DETECTION,
    DETECTION_SNR,
    FORCED,
    LIMIT,
    POINT,
    flux_of,
)
from broker_module.training.datasets.classes import is_class
from broker_module.training.datasets.sample import OBJECT, Sample, assemble, records
from broker_module.training.datasets.tables import band_codes, read_set

LABELLED = (
    "ztf_supernovae",
    "tde_forced",
    "tde_alerts",
    "ztf_non_ia",
    "ztf_windows",
    "ztf_agn",
    "deep_snia",
    "mallorn",
)
# Rows of other telescopes, such as Swift's, are left out: only TDEs have them.
_SURVEYS = {"ZTF": "ztf", "PS1MD": "ps1", "SDSS": "sdss", "SNLS": "megacam", "LSST-sim": "lsst"}
_BANDS = {
    f"{survey} {name.partition('_')[2]}": name
    for survey, ours in _SURVEYS.items()
    for name in BANDS
    if name.startswith(f"{ours}_")
}
_FROM_ALERTS = {
    "star_score": "sgscore1",
    "nearest_source_arcsec": "distpsnr1",
    "reference_mag": "magnr",
    "reference_arcsec": "distnr",
    "earliest_mjd": "first_alert_mjd",
    "n_earlier": "ndethist",
}


def read_labelled(folder: Path) -> Sample:
    meta, rows = read_set(folder)
    unknown = np.full(len(meta["object_id"]), np.nan)

    def numbers(name: str) -> np.ndarray:
        return meta.get(name, unknown).astype(float)

    mapped_ebv = coarse_ebv(numbers("ra"), numbers("dec"))
    is_fitted = np.isfinite(numbers("peak_mjd_err"))
    objects = records(
        OBJECT,
        object_id=meta["object_id"],
        name=meta["object_id"],
        label=np.where(is_class(meta["class"]), meta["class"], meta["class_broad"]),
        ra=numbers("ra"),
        dec=numbers("dec"),
        redshift=numbers("redshift"),
        ebv=np.where(np.isnan(numbers("mwebv")), mapped_ebv, numbers("mwebv")),
        catalog_peak_mjd=numbers("peak_mjd"),
        fitted_peak_mjd=np.where(is_fitted, numbers("peak_mjd"), np.nan),
        fitted_peak_err=numbers("peak_mjd_err"),
        **{name: numbers(column) for name, column in _FROM_ALERTS.items()},
    )
    bands = band_codes(np.char.add(np.char.add(rows["survey"], " "), rows["band"]), _BANDS)
    points = points_of(rows, bands)
    # Of two rows of one exposure, the flux is kept.
    order = np.argsort(points["kind"] == LIMIT, kind="stable")
    return assemble(folder.name, objects, rows["object_id"][order], points[order])


def points_of(rows: dict[str, np.ndarray], bands: np.ndarray) -> np.ndarray:
    """A set's rows as points, given the numbers of their bands."""
    is_limit = np.isnan(rows["flux"])
    flux = np.where(is_limit, flux_of(rows["limit_mag"].astype(float)), rows["flux"])
    error = np.where(is_limit, flux / DETECTION_SNR, rows["flux_err"])
    return records(
        POINT,
        mjd=rows["mjd"],
        flux=flux,
        flux_err=error,
        band=bands,
        kind=np.select([is_limit, rows["forced"]], [LIMIT, FORCED], DETECTION),
        detected=~is_limit & (~rows["forced"] | (np.abs(flux) >= DETECTION_SNR * error)),
    )
