import subprocess
import sys

import numpy as np
import pytest
from astropy.time import Time

import broker_module as rb
from broker_module.photometry import BANDS, mag_of
from tests.forecast.curves import CUTS, fit
from tests.training.supernovae import PEAK_MJD, supernova

WHOLE = supernova(np.arange(-13, 60, 2.0), seed=1)


def columns(result, band):
    rows = [row for row in result.outlook if row["band"] == band]
    return np.transpose(
        [[row[name] for name in ("mjd", "mag", "mag_lo", "mag_hi")] for row in rows]
    )


@pytest.mark.parametrize(
    ("observed", "shown"),
    [
        (["ztf_r"], "ztf_g ztf_r"),
        (["lsst_u", "lsst_r"], "lsst_g lsst_r lsst_i lsst_z"),
        (["ztf_g", "atlas_o"], "ztf_g ztf_r atlas_c atlas_o"),
        (["uvot_b"], "uvot_b"),
    ],
)
def test_the_outlook_has_the_main_bands_of_each_survey(observed, shown):
    points = CUTS[3].copy()
    points["band"] = np.resize([BANDS.index(name) for name in observed], len(points))
    assert list(dict.fromkeys(row["band"] for row in fit(points).outlook)) == shown.split()


@pytest.mark.parametrize("points", CUTS[::5])
def test_predict_interpolates_the_outlook(points):
    result = fit(points)
    for band in ("ztf_g", "ztf_r"):
        dates, *mags = columns(result, band)
        assert (dates[0], dates[-1]) == (points["mjd"][-1], points["mjd"][-1] + 30)
        days = np.linspace(dates[0], dates[-1], 41)
        expected = [np.interp(days, dates, row) for row in mags]
        np.testing.assert_allclose(result.predict(days, band), expected, atol=1e-9)


@pytest.mark.parametrize("last", [-7, -1, 9, 25])
def test_predict_follows_the_source_before_and_after_the_last_exposure(last):
    result = fit(WHOLE[WHOLE["mjd"] < PEAK_MJD + last + 0.5])
    points = WHOLE[WHOLE["mjd"] < PEAK_MJD + last + 7]
    found = result.predict(points["mjd"], np.array(BANDS)[points["band"]])
    assert np.median(np.abs(found.mag - mag_of(points["flux"]))) < 0.05
    assert np.abs(found.mag - mag_of(points["flux"])).max() < 0.35


@pytest.mark.parametrize("points", CUTS[::3])
def test_the_magnitudes_agree_with_the_peaks_date_and_magnitude(points):
    result, days = fit(points), np.arange(-15, 40, 0.1) + PEAK_MJD
    blue, red = result.predict(days, [["ztf_g"], ["ztf_r"]]).mag
    assert abs(days[blue.argmin()] - result.peak_mjd) < 3
    assert min(blue.min(), red.min()) == pytest.approx(result.peak_mag, abs=0.12)
    assert result.peak_mag_lo < result.peak_mag < result.peak_mag_hi
    assert result.peak_mag <= min(row["mag"] for row in result.outlook)


@pytest.mark.parametrize("band", ["ztf_g", "lsst_y", "uvot_uvw2", "mine"])
def test_predict_is_ordered_and_continuous_in_any_band_at_any_date(band):
    result = fit(CUTS[2], model=rb.Model(passbands={"mine": 5600}))
    now = CUTS[2]["mjd"][-1]
    mag, low, high = result.predict(now + np.array([-1e4, -50, -1e-6, 0, 30, 30 + 1e-6, 1e3]), band)
    assert ((low < mag) & (mag < high) & np.isfinite(high)).all()
    for row in (mag, low, high):
        assert row[[2, 4]] == pytest.approx(row[[3, 5]], abs=1e-3)


def test_predict_broadcasts_and_refuses_what_it_cannot_do():
    result = fit(CUTS[2])
    assert np.shape(result.predict(PEAK_MJD, "ztf_g").mag) == ()
    as_time = Time(PEAK_MJD, format="mjd", scale="tai")
    assert result.predict(as_time, "ztf_g") == result.predict(PEAK_MJD, "ztf_g")
    assert result.predict([], "ztf_g").mag_lo.shape == (0,)
    assert result.predict([[PEAK_MJD], [np.nan]], ["ztf_g", "ztf_r", "ztf_i"]).mag.shape == (2, 3)
    with pytest.raises(rb.InputError, match="unknown band 'q'"):
        result.predict(PEAK_MJD, "q")
    with pytest.raises(rb.RainbowError, match="no forecast of magnitudes"):
        fit(CUTS[5], model="linexp").predict(PEAK_MJD, "ztf_g")


def test_dereddening_leaves_the_magnitudes_as_observed():
    plain, dusty = (fit(CUTS[6], ebv=ebv).predict(PEAK_MJD + 10, "ztf_g") for ebv in (0, 0.2))
    assert dusty.mag == pytest.approx(plain.mag, abs=0.08)


def test_a_source_that_is_long_gone_is_forecast_to_stay_so():
    quiet = WHOLE[-20:].copy()
    quiet["mjd"], quiet["flux"], quiet["flux_err"] = quiet["mjd"] + 400, 0, 4000
    result = fit(np.concatenate([WHOLE, quiet]))
    assert min(row["mag"] for row in result.outlook) > mag_of(5 * 4000)


@pytest.mark.parametrize("fewer", [0, 3, 10, 20])
@pytest.mark.public_curves
def test_the_magnitudes_follow_a_source_however_far_it_has_faded(at2018cow, fewer):
    points = at2018cow[: len(at2018cow) - fewer]
    last = points[-1]
    assert mag_of(last["flux"]) > mag_of(points["flux"].max()) + 5
    tomorrow = fit(points).predict(last["mjd"] + 1, BANDS[last["band"]])
    assert tomorrow.mag == pytest.approx(mag_of(last["flux"]), abs=0.8)


@pytest.mark.slow
def test_one_curve_needs_no_arrow():
    script = (
        "import sys, broker_module as rb\n"
        "result = rb.fit([0, 3, 6, 9], [1e5, 2e5, 3e5, 3.2e5], [5e3] * 4, 'ztf_g')\n"
        "assert result.p_ia > 0 and result.predict(12, 'ztf_r').mag < 20\n"
        "assert 'broker_module.results.columns' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
