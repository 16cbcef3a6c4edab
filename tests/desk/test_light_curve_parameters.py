"""The manual's section for people who come from light-curve, against that package."""

import sys

import numpy as np
import pytest

import broker_module as rb
from tests.desk.photometry import supernova
from tests.needs import missing

WAVELENGTHS = {"g": 4770.0, "r": 6231.0, "i": 7625.0}


def their_parameters(result):
    """The last table of docs/rainbowfit.md."""
    fall = result.t_fall
    rise = 1 / (1 / result.t_rise - 1 / fall)
    peak = result.bolometric_at(result.peak_bolometric_mjd)
    frequency = 2.99792458e18 / np.mean(list(WAVELENGTHS.values()))
    middle = result.temp_min + result.temp_delta / 2
    return {
        "reference_time": result.t0,
        "amplitude": peak * 1e32 / frequency,
        "rise_time": rise,
        "fall_time": fall,
        "T": middle,
        "T_amplitude": result.temp_delta / (2 * middle),
        "t_color": result.k_sig,
    }


@pytest.mark.slow
def test_our_parameters_give_theirs():
    if sys.version_info < (3, 11):
        pytest.skip("this release of light-curve needs Python 3.11")
    try:
        from light_curve import RainbowFit
    except ImportError:
        missing("light-curve is not installed")
    model = rb.Model(passbands=WAVELENGTHS, preset="paper")
    t, m, sigma, band = supernova(bands=list(WAVELENGTHS), model=model)
    result, peer = (
        rb.fit(t, m, sigma, band, model=model),
        RainbowFit.from_angstrom(WAVELENGTHS, with_baseline=False),
    )
    ours = [their_parameters(result)[name] for name in peer.names]
    np.testing.assert_allclose(peer.model(t, band, *ours), result.flux(t, band), rtol=1e-4)
    assert peer.peak_time(np.array(ours)) == pytest.approx(result.peak_bolometric_mjd, abs=0.01)
    fitted, errors = peer.fit_and_get_errors(t, m, sigma, band, sorted=True)
    assert fitted[-1] == pytest.approx(result.chi2 / (len(t) - 7) / 2, rel=0.02)
    assert (abs(fitted[:-1] - ours) < errors).all()
