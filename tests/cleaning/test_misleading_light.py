"""Photometry that misleads: the ultraviolet, light in templates, false limits and old colours."""

import numpy as np
import pytest

import broker_module as rb
from tests.fitting.curves import PEAK, TRUTH, as_alerts, joined, plus, supernova
from validation import dirty

T0 = TRUTH["t0"]
ULTRAVIOLET = "ultraviolet, and fainter than a black body"


def ultraviolet(truth, share):
    """Swift's points, at this share of the black body's flux."""
    model = rb.Model()
    mjd = (T0 + np.arange(-4, 30, 3.0)).repeat(3)
    band = np.resize(["uvot_uvw1", "uvot_uvm2", "uvot_uvw2"], len(mjd))
    scale = PEAK / model.flux(truth, T0 + np.arange(60.0), "ztf_r").max()
    flux = share * scale * model.flux(truth, mjd, band)
    return {"mjd": mjd, "flux": flux, "flux_err": 0.05 * flux, "band": band}


def test_absorbed_ultraviolet_changes_neither_the_peak_nor_the_class():
    optical = rb.fit(**supernova())
    result = rb.fit(**joined(supernova(), ultraviolet(TRUTH, 0.1)))
    assert set(result.set_aside) == {None, ULTRAVIOLET}
    assert result.flags == optical.flags
    assert result.peak_mjd == pytest.approx(optical.peak_mjd, abs=0.1)
    assert result.p_ia == pytest.approx(optical.p_ia, abs=0.02)


@pytest.mark.parametrize("kelvin", [9000.0, 22_000.0])
def test_ultraviolet_on_the_black_body_sharpens_the_temperature(kelvin):
    truth = {**TRUTH, "temp_min": kelvin}
    optical = rb.fit(**supernova(truth=truth))
    result = rb.fit(**joined(supernova(truth=truth), ultraviolet(truth, 1.0)))
    assert result.used.all()
    assert result.peak_temperature_err < optical.peak_temperature_err / 2


def test_a_supernova_in_its_own_template_is_fitted_as_without_it():
    curve = supernova(stop=100)
    flux = curve["flux"] - 0.3 * PEAK
    seen = (np.abs(flux) > 5 * curve["flux_err"]) & (curve["mjd"] > T0 - 3)
    sunk = {name: column[seen] for name, column in {**curve, "flux": flux}.items()}
    assert np.mean(sunk["flux"] < 0) > 0.5
    result = rb.fit(**sunk, kind=["detection"] * seen.sum())
    assert (result.status, result.flags) == ("ok", [])
    assert result.nights["offset"] == pytest.approx(-0.3 * PEAK, rel=0.1)
    assert result.peak_blue_mjd == pytest.approx(rb.fit(**curve).peak_blue_mjd, abs=1)


@pytest.mark.public_curves
def test_real_supernovae_in_their_own_template_are_fitted(data):
    count, ok, _ = dirty.sunken_tails(dirty.type_ia(dirty.side(data, "ztf_supernovae")))
    assert count > 100
    assert ok > 0.95


def test_a_source_that_swings_about_zero_is_given_no_offset():
    mjd = T0 + np.arange(0, 200, 2.0)
    flux = PEAK * np.sin((mjd - T0) / 10)
    seen = np.abs(flux) > 0.1 * PEAK
    result = rb.fit(
        mjd=mjd[seen],
        flux=flux[seen],
        flux_err=np.full(seen.sum(), 0.02 * PEAK),
        band=["ztf_r"] * seen.sum(),
        kind=["detection"] * seen.sum(),
    )
    assert "mixed_sign" in result.flags
    assert not result.nights["offset"].any()


@pytest.mark.parametrize("band", ["ztf_g", "ztf_r"])
def test_a_limit_minutes_before_the_first_detection_makes_no_infant(band):
    result = rb.fit(
        mjd=[T0 - 6, T0 - 35 / 1440, T0],
        mag=[19.9, 20.5, 19.05],
        mag_err=[np.nan, np.nan, 0.1],
        band=["ztf_r", band, "ztf_r"],
        kind=["limit", "limit", "detection"],
    )
    assert (result.last_limit_mjd, result.last_limit_mag) == pytest.approx((T0 - 6, 19.9), abs=1e-3)
    assert result.rise_rate == pytest.approx(0.85 / 6, abs=0.001)


def test_an_old_colour_comes_with_its_date():
    curve = as_alerts(supernova(stop=10.5))
    last_pair = curve["mjd"][-2:].mean()
    result = rb.fit(**plus(curve, [18, 24, 30], PEAK * np.r_[0.8, 0.6, 0.45]))
    assert result.color == rb.fit(**curve).color
    assert result.color_mjd == pytest.approx(last_pair, abs=1e-3)
