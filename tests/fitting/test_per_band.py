import numpy as np
import pytest

import broker_module as rb

SHAPES = {"g": (300, 60010, 2.5, 15), "r": (200, 60012, 4, 35)}
MJD = np.arange(59990.0, 60090)
BAND = np.resize(list(SHAPES), len(MJD))


def equation_3(mjd, amplitude, t0, t_rise, t_fall):
    return amplitude * np.exp(-(mjd - t0) / t_fall) / (1 + np.exp(-(mjd - t0) / t_rise))


FLUX = np.array([equation_3(mjd, *SHAPES[band]) for mjd, band in zip(MJD, BAND)])


def test_each_band_gets_its_own_parameters_and_five_features():
    fit = rb.fit_per_band(MJD, FLUX, np.ones(len(MJD)), BAND)
    features = fit.features
    assert len(features) == 5 * 2 + 1
    assert features["flux_norm"] == FLUX[BAND == "r"].max()
    for band, (amplitude, t0, t_rise, t_fall) in SHAPES.items():
        found = [features[f"{name}_{band}"] for name in ("amplitude", "t0", "t_rise", "t_fall")]
        expected = [amplitude / fit.flux_norm, t0 - fit.reference_mjd, t_rise, t_fall]
        assert found == pytest.approx(expected, rel=0.01)
        assert features[f"chi2_{band}"] < 0.01
    np.testing.assert_allclose(fit.flux(MJD, BAND), FLUX, atol=0.05)


def test_a_band_with_too_few_points_has_no_fit():
    band = np.where(np.arange(len(MJD)) < 3, "i", BAND)
    fit = rb.fit_per_band(MJD, FLUX, np.ones(len(MJD)), band, bands="gri")
    assert np.isnan(fit.chi2).tolist() == [False, False, True]
    assert np.isnan(fit.flux(60010, "i"))
    assert np.isnan(rb.fit_per_band(MJD, -FLUX, np.ones(len(MJD)), BAND).flux_norm)
    with pytest.raises(rb.InputError, match="one length"):
        rb.fit_per_band(MJD, FLUX[1:], FLUX, BAND)
