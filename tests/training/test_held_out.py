"""The shipped forecast on objects that it was never trained or tuned on.

Where the forecast falls short of what it should reach (docs/forecast.md), the bound only keeps it
from getting worse.
"""

import numpy as np
import pytest

from broker_module.training.peaks import true_peaks
from broker_module.training.scores import coverage, forecast_alerts, median_error


@pytest.fixture(scope="module")
def alerts(public):
    samples = [public(name) for name in ("bts", "yse", "plasticc")]
    samples = [sample.select(sample.objects["split"] == "test") for sample in samples]
    return np.concatenate(
        [forecast_alerts(sample, true_peaks(sample)).alerts for sample in samples]
    )


@pytest.fixture(scope="module")
def real(alerts):
    return alerts[alerts["set"] != "plasticc"]


def error(alerts):
    assert len(alerts) > 300
    return median_error(alerts["peak_mjd"], alerts["true_mjd"])


def test_rising_type_ia(real):
    rising = real[(real["group"] == "Ia") & (real["phase"] < 0)]
    assert error(rising) < min(
        1.5, median_error(rising["mjd"] - rising["age"] + 12, rising["true_mjd"])
    )


def test_other_rising_transients(real):
    rising = real[(real["set"] == "bts") & (real["group"] != "Ia") & (real["phase"] < 0)]
    assert error(rising) < min(
        5.2, median_error(rising["mjd"] - rising["age"] + 12, rising["true_mjd"])
    )


def test_fading_type_ia_against_fitted_maxima(real):
    assert error(real[real["fitted"] & (real["phase"] >= 15)]) < 1.1


def test_rising_alerts_get_an_answer(real):
    assert np.isfinite(real["peak_mjd"][real["phase"] < 0]).mean() >= 0.98


@pytest.mark.parametrize("name", ["bts", "yse", "plasticc"])
@pytest.mark.parametrize("phases", [(-np.inf, 0), (0, np.inf), (-np.inf, np.inf)])
def test_the_interval_covers_the_peak_before_and_after_it(alerts, name, phases):
    chosen = (
        (alerts["set"] == name) & (phases[0] <= alerts["phase"]) & (alerts["phase"] < phases[1])
    )
    assert 0.62 < coverage(alerts[chosen]) < 0.74


def test_the_interval_covers_about_half_of_the_noisier_published_dates(real):
    assert coverage(real[real["fitted"]]) > 0.45


def test_p_rising_is_calibrated(real):
    for fifth in range(5):
        said = real[real["p_rising"] * 5 // 1 == fifth]
        assert said["p_rising"].mean() == pytest.approx(np.mean(said["phase"] < 0), abs=0.1)


def test_peak_mag_halves_the_error_of_the_brightest_point(real):
    early = real[(real["phase"] <= -5) & np.isfinite(real["true_mag"])]
    ours, plain = (median_error(early[k], early["true_mag"]) for k in ("peak_mag", "brightest_mag"))
    assert ours < plain / 2


def test_a_missing_answer_is_a_miss():
    assert median_error(np.array([np.nan, np.nan, 1.0]), np.ones(3)) == np.inf
