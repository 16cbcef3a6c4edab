"""Years of real forced photometry, and flat sources at real cadences."""

import numpy as np
import pytest

from broker_module.schema import record
from validation import long_histories as long

pytestmark = pytest.mark.public_curves


@pytest.fixture(scope="module")
def atlas(data):
    return long.atlas_supernovae(data)


@pytest.fixture(scope="module")
def tdes(data):
    return long.ztf_tdes(data)


def result_of(histories, name):
    return long.fitted([history for history in histories if history.name == name])[0]


def test_atlas_supernovae_are_fitted_on_their_episode(atlas):
    assert long.on_right_episode(atlas).sum() >= 39
    assert np.sum(long.fitted(atlas)["flags"] & record.MIXED_SIGN > 0) <= 2


def test_tdes_are_fitted_on_their_episode_and_are_hot(tdes):
    assert long.on_right_episode(tdes).mean() >= 0.9
    assert np.mean(long.fitted(tdes)["peak_temperature"] > 9000) >= 0.9


@pytest.mark.parametrize(
    "change", [long.cut_short, long.with_new_template, long.with_young_episode]
)
def test_changed_histories_stay_on_the_right_episode(atlas, tdes, change):
    assert long.changed(atlas + tdes, change) >= 0.95


def test_sn_2018aoz_is_fitted_at_its_brightest(atlas):
    result = result_of(atlas, "2018aoz")
    assert result["peak_mjd"] == pytest.approx(58223, abs=3)
    assert result["peak_mag"] == pytest.approx(13.0, abs=0.3)


@pytest.mark.parametrize(("name", "mjd"), [("AT2019qiz", 58765), ("AT2019azh", 58565)])
def test_a_late_plateau_does_not_displace_a_tde(tdes, name, mjd):
    assert result_of(tdes, name)["peak_mjd"] == pytest.approx(mjd, abs=15)


@pytest.mark.parametrize("name", ["AT2019dsg", "AT2021ehb"])
def test_a_tde_is_still_hot_when_its_colour_was_last_measured(tdes, name):
    result = result_of(tdes, name)
    assert min(result["temperature"], result["peak_temperature"]) > 9000


def test_flat_sources_get_no_peak_and_do_not_rise(data):
    no_peak, rising = long.flat_outcomes(long.flat_sources(data))
    assert no_peak >= 0.9
    assert rising < 0.01


def test_slow_transients_are_not_taken_for_flat(data):
    assert np.mean(long.slow_transients(data) == record.OK) >= 0.9
