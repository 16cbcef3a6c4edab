"""Fink's filter for early TDEs fits a rise, with only its import of RainbowFit changed."""

import importlib

import numpy as np
import pandas as pd

from tests.hosts.reference import messages_in, records_of
from validation.rainbowfit.switch import switched

MODULE = "fink_filters.ztf.filter_early_tde_candidates.lcs"


def test_finks_own_code_gets_the_features_that_it_did(data, tmp_path, monkeypatch):
    monkeypatch.setenv("DUSTMAPS_CONFIG_FNAME", str(tmp_path / "dustmaps"))  # its import writes it
    theirs = importlib.import_module(MODULE)
    alert = records_of(messages_in(data / "ztf_alerts/sequence_ZTF21abiuvdk"))[7]
    history = pd.DataFrame([*alert["prv_candidates"], alert["candidate"]]).add_prefix("i:")
    photometry = (history[f"i:{name}"] for name in ("magpsf", "sigmapsf", "isdiffpos"))
    history["FLUXCAL"], history["FLUXCALERR"] = theirs.mag2fluxcal(*photometry)
    history["FLUXCALUPPER"] = theirs.mag2fluxcal(history["i:diffmaglim"], 0.0)[0]
    # Its two later limits are failed subtractions, a thousand times fainter than the supernova.
    detected = history.FLUXCAL.notna()
    history = history[detected | ~detected.cummax()]
    assert history.FLUXCAL.isna().any()

    before = theirs.extract_features(history)
    now = switched(MODULE).extract_features(history, nsamples=3)
    assert (abs(now["params"][:-1] - before["params"][:-1]) < 0.1 * before["errors"]).all()
    np.testing.assert_allclose(now["params"][-1], before["params"][-1], rtol=0.01)
    np.testing.assert_allclose(now["errors"], before["errors"], rtol=0.1)
    assert len(now["samples"]) == 3
