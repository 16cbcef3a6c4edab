"""Fink's filter for early TDEs, on histories from the labelled sets and not from Fink's servers."""

from __future__ import annotations

from pathlib import Path
from types import ModuleType
from unittest import mock

import numpy as np
import pandas as pd
import xgboost
from fink_filters.ztf.filter_early_tde_candidates import filter as tde_filter
from fink_filters.ztf.filter_early_tde_candidates.prefilter import is_rising, mag2fluxcal

from broker_module.schema.epochs import JD_OF_MJD_ZERO

MODULE = "fink_filters.ztf.filter_early_tde_candidates.lcs"
ALERT_DAYS = 30  # of history in an alert
FEWEST_DETECTIONS = 5  # Fink's own cut
NUCLEAR_ARCSEC = 0.3  # stands in for `distnr`, so that its light curve decides a source's fate


def rising_history(rows: pd.DataFrame) -> pd.DataFrame | None:
    """A source's history in Fink's columns, up to the last rising alert that Fink would fit."""
    history = pd.DataFrame(
        {
            "i:jd": rows.mjd + JD_OF_MJD_ZERO,
            "i:fid": rows.band.map({"g": 1, "r": 2}),
            "i:magpsf": rows.mag,
            "i:sigmapsf": rows.mag_err,
            "i:isdiffpos": np.where(rows.flux < 0, "f", "t"),
            "i:diffmaglim": rows.limit_mag,
            "i:distnr": NUCLEAR_ARCSEC,
        }
    ).reset_index(drop=True)
    photometry = (history[f"i:{name}"] for name in ("magpsf", "sigmapsf", "isdiffpos"))
    history["FLUXCAL"], history["FLUXCALERR"] = mag2fluxcal(*photometry)
    history["FLUXCALUPPER"] = mag2fluxcal(history["i:diffmaglim"], 0.0)[0]
    detections = history[history.FLUXCAL.notna()]
    columns = detections[["i:jd", "FLUXCAL", "FLUXCALERR", "i:fid"]].to_numpy().T
    jds = columns[0]
    for jd in jds[jds < jds.min(initial=np.inf) + 2 * ALERT_DAYS][::-1]:
        alert = columns[:, (jds <= jd) & (jds > jd - ALERT_DAYS)]
        if alert.shape[1] >= FEWEST_DETECTIONS and len(set(alert[-1])) > 1 and is_rising(*alert):
            return history[history["i:jd"] <= jd]
    return None


def classifiers() -> list[xgboost.XGBClassifier]:
    loaded = []
    for path in sorted(Path(tde_filter.__file__).with_name("data").glob("*.ubj")):
        loaded.append(xgboost.XGBClassifier(n_jobs=1))
        loaded[-1].load_model(path)
    return loaded


def decide(lcs: ModuleType, history: pd.DataFrame, trained: list) -> bool | None:
    """Whether Fink reports the source. None if its cuts on the fit keep it from the classifiers."""
    alert = pd.DataFrame({"objectId": ["local"], "jd": history["i:jd"].max()})
    watched = [mock.Mock(wraps=each, feature_names_in_=each.feature_names_in_) for each in trained]
    # These two would ask Fink for the history, and fetch a dust map.
    local = {"request_lc": lambda _: history, "get_lc": lambda *_, **__: history}
    np.random.seed(0)  # Fink draws parameters from the covariance
    with mock.patch.object(tde_filter, "lcs", lcs), mock.patch.multiple(lcs, **local):
        found = tde_filter.find_candidates(alert, classifiers=watched, skip_classified=False)
    return bool(found) if watched[0].predict.called else None
