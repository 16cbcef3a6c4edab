"""Fink's two classifiers of superluminous supernovae, with nothing fetched from any server."""

from __future__ import annotations

import tarfile
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
import sncosmo
from fink_science.rubin.slsn import classifier as rubin_classifier

from broker_module.model.passbands import built_in
from broker_module.schema.epochs import JD_OF_MJD_ZERO
from validation.rainbowfit.curves import Curve
from validation.rainbowfit.peer import Kept

ZTF_MODULE = "fink_science.ztf.superluminous.slsn_classifier"
RUBIN_MODULE = "fink_science.rubin.slsn.feature_extraction"
OFFSET_ARCSEC = 1.0  # stands in for `distnr`


def give_sncosmo_its_files(data: Path, scratch: Path) -> None:
    """It would download ZTF's bands and SALT2. It gets ours, and SALT3, for both fitters alike."""
    with tarfile.open(data / "templates" / "salt3-f22.tar.gz") as archive:
        archive.extractall(scratch, filter="data")
    sncosmo.register(sncosmo.SALT3Source(str(scratch / "salt3-f22")), "salt2", force=True)
    for letter in "gr":
        band = built_in()[f"ztf_{letter}"]
        bandpass = sncosmo.Bandpass(band.wavelength, band.transmission, trim_level=1e-3)
        sncosmo.register(bandpass, f"ztf{letter}", force=True)


def ztf_features(
    module: ModuleType, source: pd.Series, rows: pd.DataFrame, kept: Kept
) -> pd.DataFrame:
    """One row of the ZTF classifier's inputs, by the steps of Fink's `superluminous_score`."""
    rows = rows[rows.flux.notna()]
    curve = {
        "objectId": source.object_id,
        "ra": source.ra,
        "dec": source.dec,
        "distnr": OFFSET_ARCSEC,
        "cjd": rows.mjd.to_numpy() + JD_OF_MJD_ZERO,
        "cfid": rows.band.map({"g": 1, "r": 2}).to_numpy(int),
        "cmagpsf": rows.mag.to_numpy(float),
        "csigmapsf": rows.mag_err.to_numpy(float),
    }
    fit_salt = module.fit_salt
    local = {
        "get_ebv": lambda ra, dec: np.nan_to_num([source.ebv_sfd_lowres]),
        "fit_salt": lambda *given: kept.get(("salt", source.object_id), lambda: fit_salt(*given)),
    }
    with mock.patch.multiple(module, **local):
        return module.extract_features(module.compute_flux(pd.DataFrame([curve])))


def ztf_decision(classifier: Any, features: pd.DataFrame) -> bool | None:
    """None if the source lacks a feature, and so is not scored."""
    if features.drop(columns=["ra", "dec"]).isna().any(axis=None):
        return None
    inputs = features[classifier.feature_names_in_].astype(float)
    return bool(classifier.predict_proba(inputs)[0, 1] > classifier.optimal_threshold)


def rubin_features(module: ModuleType, source: pd.Series, curve: Curve) -> pd.DataFrame:
    """One row of the Rubin classifier's inputs, by the steps of Fink's `slsn_classifier`."""
    alert = {
        "diaObjectId": source.object_id,
        "ra": source.ra,
        "dec": source.dec,
        **dict(zip(("cmidpointMjdTai", "cpsfFlux", "cpsfFluxErr", "cband"), curve.arguments)),
    }
    transformed, _ = module.transform_data(pd.DataFrame([alert]))
    return module.parametrise(transformed, metadata=False)


def rubin_decision(classifier: Any, features: pd.DataFrame) -> bool:
    # Fink has renamed three of these since the forest was trained, and it would refuse them.
    named = features.set_axis(["object_id", *classifier.feature_names_in_], axis=1)
    return bool(rubin_classifier.get_probabilities(classifier, named, [True])[0] > 0.5)
