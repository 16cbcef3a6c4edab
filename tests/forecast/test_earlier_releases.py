"""The forecast file of each earlier release gives what that release made of it."""

import pickle

import pytest

import broker_module as rb
from tests import releases

pytestmark = pytest.mark.slow

FILES = {"0.1.0": "fitting/calibration.npz", "0.2.0": "forecast/weights.npz"}
FIT = """
import numpy as np
import broker_module as rb

days = np.arange(-14.0, -2)
flux = 3e5 * np.exp(-days / 25) / (1 + np.exp(-(days + 6) / 2.5))
curve = {"mjd": 60_000 + days, "band": ["ztf_g", "ztf_r"] * 6, "flux": flux, "flux_err": flux / 30}
"""
SAVE = "import pickle; pickle.dump((curve, rb.fit(**curve).to_dict()), open('out', 'wb'))"


@pytest.mark.parametrize("release", releases.RELEASES)
def test_the_forecast_is_the_same(release, tmp_path):
    releases.python(release, "-c", FIT + SAVE, cwd=tmp_path)
    curve, expected = pickle.loads((tmp_path / "out").read_bytes())
    path = releases.source(release) / "broker_module" / FILES[release]
    result = rb.fit(**curve, model=rb.Model(calibration=path)).to_dict()
    forecast = [name for name in expected if name.startswith(("p_", "peak_mjd"))]
    assert len(forecast) >= 4
    assert None not in [expected[name] for name in forecast]
    for name in forecast:
        assert result[name] == pytest.approx(expected[name], abs=0.01), name
