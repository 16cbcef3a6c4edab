import numpy as np
import pytest

from broker_module.photometry import BANDS
from broker_module.training.cuts import alerts_of
from broker_module.training.peaks import smoothed_peak
from tests.training.supernovae import PEAK_MJD, supernova


@pytest.mark.parametrize(("stretch", "is_ia"), [(1, True), (1, False), (3, False)])
def test_the_smoother_finds_a_known_maximum(stretch, is_ia):
    points = supernova(np.arange(-15, 50, 2.0) * stretch, 18 * stretch, 16 * stretch)
    points["flux"][9] *= 3  # a wild point
    mjd, error, mag = smoothed_peak(points, 0.03, is_ia)
    assert mjd == pytest.approx(PEAK_MJD, abs=1.2 * stretch)
    assert 0 < error < 2 * stretch
    assert mag == pytest.approx(17.71, abs=0.06)


@pytest.mark.parametrize(
    "days", [np.arange(5, 40, 2), np.arange(-15, -4), np.r_[-15:-11, 25:45:2], np.arange(2)]
)
def test_a_curve_that_does_not_show_its_maximum_has_none(days):
    assert np.isnan(smoothed_peak(supernova(days), 0.03, False)).all()


def test_red_light_stands_in_for_blue_only_at_a_redshift():
    points = supernova(np.arange(-15, 50, 2.0))
    red = points[points["band"] == BANDS.index("ztf_r")]
    assert np.isnan(smoothed_peak(red, 0.03, True)[0])
    assert smoothed_peak(red, 0.4, True)[0] == pytest.approx(PEAK_MJD, abs=2)


def test_the_smoother_agrees_with_bayesn(public):
    sample = public("bts")
    sample = sample.select(np.isfinite(sample.objects["fitted_peak_mjd"]))
    found = [
        smoothed_peak(sample.curve(i), z, True)[0] for i, z in enumerate(sample.objects["redshift"])
    ]
    gaps = (found - sample.objects["fitted_peak_mjd"])[np.isfinite(found)]
    assert len(gaps) > 70
    assert abs(np.median(gaps)) < 0.3
    assert np.median(np.abs(gaps)) < 0.7


def test_alerts_start_at_the_third_detection_of_the_transient_itself():
    points = supernova([-10, -10, -8, -6])
    points["mjd"][:2] -= 400
    assert alerts_of(points, PEAK_MJD).tolist() == [4, 5, 6, 7]
