"""Sources that the model cannot follow keep their real points, and the packet says so."""

import numpy as np
import pytest

import broker_module as rb
from broker_module.training.datasets.tables import read_set
from tests.fitting.curves import PEAK, TRUTH, as_alerts, plus, supernova
from validation import unusual

T0 = TRUTH["t0"]


@pytest.fixture(scope="module")
def cow(data):
    """Fits AT2018cow in some bands, up to a date."""
    _, rows = read_set(data / "labelled/fast")

    def fit(bands, until=np.inf):
        own = (rows["object_id"] == "AT2018cow") & np.isin(rows["band"], list(bands))
        own &= np.isfinite(rows["flux"]) & (rows["mjd"] <= until)
        columns = {name: rows[name][own] for name in ("mjd", "flux", "flux_err")}
        return rb.fit(**columns, band=[f"sdss_{band}" for band in rows["band"][own]])

    return fit


@pytest.mark.public_curves
def test_at2018cow_in_two_red_bands_keeps_its_peak_and_is_hot(cow):
    red, whole = cow("ri"), cow("ugriz")
    assert red.used.all()
    assert red.peak_temperature == pytest.approx(whole.peak_temperature, rel=0.15)
    assert red.peak_temperature_err > 3 * whole.peak_temperature_err


@pytest.mark.parametrize("bands", ["ri", "gr", "gri"])
@pytest.mark.public_curves
def test_at2018cow_is_said_to_fade_at_every_point_of_its_first_decline(cow, bands):
    dates = cow(bands).points["mjd"]
    dates = dates[(dates > 58288) & (dates < 58296)]
    assert len(dates) > 15
    assert max(cow(bands, until).rise_rate for until in dates) < 0


@pytest.mark.parametrize("bands", ["ri", "ugriz"])
@pytest.mark.public_curves
def test_a_model_far_under_at2018cows_tail_is_a_poor_fit(cow, bands):
    assert "poor_fit" not in cow(bands, until=58296).flags
    late = cow(bands, until=58321)
    assert "poor_fit" in late.flags
    assert late.reduced_chi2 > 4


@pytest.mark.public_curves
def test_double_peaked_supernovae_keep_their_first_peak(data):
    curves = unusual.curves_in(data / "rare/iib_double_peaked")
    kept = {name for name, points in curves.items() if unusual.keeps_first_peak(points)}
    assert len(kept) >= 12
    assert "2021gno" in kept


@pytest.mark.parametrize("exposures", [2, 3, 8])
def test_an_afterglow_that_fades_within_a_night_has_a_rate(exposures):
    result = rb.fit(
        mjd=T0 + np.linspace(0, 4 / 24, exposures),
        mag=np.linspace(18.0, 18.4, exposures),
        mag_err=np.full(exposures, 0.05),
        band=["ztf_r"] * exposures,
    )
    assert result.rise_rate == pytest.approx(-2.4, abs=0.01)
    assert result.used.all()


def test_noise_within_a_night_gives_no_rate():
    result = rb.fit(mjd=[T0, T0 + 0.05], mag=[19.0, 19.1], mag_err=[0.1] * 2, band=["ztf_r"] * 2)
    assert result.rise_rate is None


@pytest.mark.parametrize(
    ("days", "bands", "is_kept"),
    [
        ([20.3], ["ztf_r"], False),
        ([20.3, 20.35], ["ztf_r", "ztf_r"], True),
        ([20.3, 20.35], ["ztf_r", "ztf_g"], True),
    ],
)
def test_a_flare_is_real_if_a_second_exposure_or_band_shows_it(days, bands, is_kept):
    result = rb.fit(**plus(supernova(step=3), days, 2.5 * PEAK, bands))
    assert result.used[result.points["flux"] > 2 * PEAK].tolist() == [is_kept] * len(days)


@pytest.mark.parametrize(("last", "is_kept"), [(1.2, False), (0.5, True)])
def test_a_young_sources_high_point_is_real_only_if_it_then_fades(last, is_kept):
    flux = PEAK * np.array([1.0, 5.0, last])
    result = rb.fit(mjd=T0 + np.r_[0, 2, 4], flux=flux, flux_err=0.05 * flux, band=["ztf_r"] * 3)
    assert result.used.tolist() == [True, is_kept, True]


def test_a_kilonova_keeps_its_red_peak_beside_a_fainter_blue_point():
    result = rb.fit(
        mjd=T0 + np.r_[-2, 0, 0.01, 2],
        flux=PEAK * np.r_[0.18, 1.0, 0.63, 0.51],
        flux_err=np.full(4, 0.036 * PEAK),
        band=["ztf_r", "ztf_r", "ztf_g", "ztf_r"],
        kind=["limit", "detection", "detection", "detection"],
    )
    assert result.used.all()


def test_a_faint_wrong_point_is_set_aside_if_two_other_bands_deny_it():
    curve = as_alerts(supernova(start=-8))
    curve = plus(curve, -17, 0.16 * PEAK, "ztf_i")
    denied = plus(curve, [-17.1, -16.9], 0.0, ["ztf_g", "ztf_r"], "forced")
    assert rb.fit(**curve).used.all()
    assert [reason for reason in rb.fit(**denied).set_aside if reason] == ["far from the model"]


@pytest.mark.public_curves
def test_a_temperature_from_optical_bands_has_an_honest_error(data):
    pairs = unusual.tde_temperatures(data)
    off = dict(zip(pairs, unusual.sigmas_off(pairs)))
    assert 0.6 < np.mean(np.less([*off.values()], 1)) < 0.8
    assert np.mean(np.less([*off.values()], 2)) > 0.9
    assert off["AT2019dsg"] < 3
