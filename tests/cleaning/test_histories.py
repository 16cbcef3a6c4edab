"""Offsets, the choice of episode, flat sources and distrusted points, on made-up curves."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import broker_module as rb
from broker_module.photometry import POINT
from broker_module.results.stages import solve
from broker_module.training.datasets.sample import join
from tests.fitting.curves import PEAK, TRUTH, as_alerts, joined, plus, shifted, supernova

T0 = TRUTH["t0"]


def seasons(start=-700, stop=1100, **options):
    """Forced photometry of a field that is up for 240 days a year; the supernova is mid-season."""
    curve = supernova(-200, 500, **options)
    mjd = T0 + np.arange(start, stop, 1.5)
    flux = np.random.default_rng(1).normal(0, 0.01 * PEAK, len(mjd))
    quiet = {"mjd": mjd, "flux": flux, "flux_err": np.full(len(mjd), 0.01 * PEAK)}
    quiet["band"] = np.resize(["ztf_g", "ztf_r"], len(mjd))
    curve = joined(curve, where(quiet, (mjd < T0 - 200) | (mjd > T0 + 500)))
    days = curve["mjd"] - T0
    return where(curve, ((days + 90) % 365 < 240) & (start <= days) & (days < stop))


def where(curve, chosen):
    return {name: values[chosen] for name, values in curve.items()}


def lowered(curve, fraction, chosen=True):
    return {**curve, "flux": curve["flux"] - fraction * PEAK * chosen}


def with_episode(curve, day, fraction):
    flux = rb.fit(**supernova()).flux(np.clip(curve["mjd"] - day, T0 - 99, None), curve["band"])
    return {**curve, "flux": curve["flux"] + fraction * flux}


def assert_is_the_supernova(result, flags=(), day=0):
    truth = rb.fit(**supernova())
    assert (result.status, result.flags) == ("ok", list(flags))
    assert result.peak_blue_mjd == pytest.approx(truth.peak_blue_mjd + day, abs=1)
    assert result.t_fall == pytest.approx(truth.t_fall, rel=0.15)


@pytest.mark.parametrize("fraction", [0.05, 0.3, 0.6])
@pytest.mark.parametrize("change", [200, 400, 700])
@pytest.mark.parametrize("later", [False, True])
def test_a_template_that_holds_the_supernova_shifts_nothing(fraction, change, later):
    curve = seasons()
    result = rb.fit(**lowered(curve, fraction, (curve["mjd"] > T0 + change) == later))
    assert_is_the_supernova(result)
    peak = result.nights[result.nights["flux"].argmax()]
    assert peak["flux"] == pytest.approx(rb.fit(**curve).nights["flux"].max(), rel=0.02)
    assert peak["offset"] == pytest.approx(0 if later else -fraction * PEAK, abs=0.01 * PEAK)


def test_a_later_template_outnumbers_a_sparse_supernova():
    days = np.r_[-100:-30:10, -6:36:3, 200:300:5.0]
    band = np.where((np.abs(days) < 40) & (days % 2 == 1), "atlas_c", "atlas_o")
    flux = np.where(days < 100, rb.fit(**supernova()).flux(T0 + days, band), -0.15 * PEAK)
    result = rb.fit(T0 + days, flux, np.full(len(days), 0.025 * PEAK), band)
    assert (result.status, result.flags) == ("ok", [])
    assert abs(result.peak_mjd - T0 - 6) < 4


def test_with_no_quiet_nights_before_it_an_episode_takes_the_later_offset():
    result = rb.fit(**lowered(seasons(start=-3), 0.15))
    assert (result.status, "mixed_sign" in result.flags) == ("ok", False)
    assert result.nights["offset"] == pytest.approx(-0.15 * PEAK, rel=0.05)


@pytest.mark.parametrize(("change", "stop"), [(8, 40), (20, 120), (30, 1100)])
def test_a_known_change_of_template_during_the_episode_is_bridged(change, stop):
    curve = seasons(stop=stop)
    is_new = curve["mjd"] > T0 + change
    result = rb.fit(**lowered(curve, 0.4, is_new), template=np.where(is_new, 7, 3))
    assert (result.status, result.flags) == ("ok", [])
    assert result.peak_blue_mjd == pytest.approx(rb.fit(**curve).peak_blue_mjd, abs=1.5)
    assert result.nights["offset"][-1] == pytest.approx(-0.4 * PEAK, abs=0.1 * PEAK)


def test_overlapping_fields_each_have_an_offset():
    curve = seasons()
    field = np.random.default_rng(0).integers(1, 3, len(curve["mjd"]))
    assert_is_the_supernova(rb.fit(**lowered(curve, 0.3, field == 2), template=field))


def test_an_unknown_template_is_taken_for_the_known_one():
    curve = lowered(seasons(), 0.3)
    assert_is_the_supernova(rb.fit(**curve, template=5 * (np.abs(curve["mjd"] - T0) < 10)))


def test_a_source_that_wanders_through_zero_is_not_repaired():
    curve = seasons()
    wandering = curve["flux_err"] * 30 * np.sin(curve["mjd"] / 70)
    result = rb.fit(**{**curve, "flux": wandering})
    assert "mixed_sign" in result.flags
    assert not result.nights["offset"].any()


def test_a_source_that_rises_for_years_is_previously_active():
    curve = seasons()
    result = rb.fit(**{**curve, "flux": PEAK * (1 + (curve["mjd"] - T0) / 1000)})
    assert "previously_active" in result.flags


def test_once_the_source_is_quiet_the_brightest_episode_is_fitted():
    result = rb.fit(**with_episode(seasons(), 730, 0.5))
    assert_is_the_supernova(result, ["previously_active", "multiple_episodes"])


@pytest.mark.parametrize("offset", [0, 0.1, 0.3])
@pytest.mark.parametrize("age", [4, 15, 40])
def test_a_young_episode_at_the_end_wins(age, offset):
    result = rb.fit(**lowered(with_episode(seasons(stop=730 + age), 730, 0.4), offset))
    assert result.status == "ok"
    assert result.first_detection_mjd == pytest.approx(T0 + 725, abs=6)
    assert "previously_active" in result.flags


def test_bad_images_in_the_quiet_years_are_no_episodes():
    curve = plus(seasons(), [-400.2, 350.2, 700.2], [3 * PEAK, -PEAK, 2 * PEAK], kind="forced")
    assert_is_the_supernova(rb.fit(**curve))


def test_a_long_plateau_neither_displaces_nor_outweighs_the_episode():
    curve = seasons(stop=2000)
    result = rb.fit(**lowered(curve, -0.08, np.clip((curve["mjd"] - T0 - 20) / 40, 0, 1)))
    assert (result.status, result.flags) == ("ok", [])
    assert result.flux(T0 + 6, "ztf_r") == pytest.approx(PEAK, rel=0.07)
    assert len(result.nights) < 150


def flat(days, seed=0, level=PEAK):
    rng = np.random.default_rng(seed)
    mjd = T0 + np.r_[0, np.sort(rng.uniform(0, days, 10)), days]
    band, error = np.resize(["ztf_g", "ztf_r"], 12), np.full(12, 0.08 * level)
    return {"mjd": mjd, "flux": rng.normal(level, error), "flux_err": error, "band": band}


@pytest.mark.parametrize("days", [25, 44, 400])
def test_flat_sources_get_no_peak(days):
    statuses = [rb.fit(**flat(days, seed)).status for seed in range(200)]
    assert statuses.count("ok") <= 20


def test_a_plateau_that_rose_from_limits_is_fitted():
    assert rb.fit(**flat(40)).status == "not_transient"
    assert rb.fit(**plus(flat(40), -5, 0.4 * PEAK, kind="limit")).status == "ok"
    assert rb.fit(**plus(flat(40), -5, 3 * PEAK, kind="limit")).status == "not_transient"


def test_a_bright_flat_source_is_a_star():
    assert rb.fit(**flat(30, level=100 * PEAK)).flags == ["stellar"]


def test_distrusted_points_are_set_aside():
    curve = supernova()
    bad = (curve["mjd"] > T0 + 25) & (curve["mjd"] < T0 + 40)
    result = rb.fit(**lowered(curve, -2, bad), distrusted=bad)
    assert_is_the_supernova(result)
    assert result.n_rejected == bad.sum()
    result = rb.fit(**curve, distrusted=curve["flux"] > 0.03 * PEAK)
    assert (result.status, "likely_bogus" in result.flags) == ("too_few_points", True)


@pytest.mark.parametrize(("seen", "is_bogus"), [("lsst_r", True), ("lsst_i", False)])
def test_light_that_both_neighbouring_bands_lack_is_bogus(seen, is_bogus):
    band = np.resize(["lsst_g", "lsst_r", "lsst_i"], 15)
    mjd = T0 + np.arange(15) // 3 + np.arange(15) / 100
    result = rb.fit(mjd, 1000.0 * (band == seen), np.full(15, 50.0), band)
    assert ("likely_bogus" in result.flags) == is_bogus


def test_a_later_stray_alert_does_not_hide_the_supernova():
    history = as_alerts(joined(supernova(), shifted(supernova(start=-90, stop=-30), 400)))
    result = rb.fit(**plus(history, 300, 0.3 * PEAK))
    assert_is_the_supernova(result, ["multiple_episodes"])


@given(st.integers(0, 2**32 - 1))
def test_any_history_is_cleaned_alike_alone_and_in_a_batch(seed):
    rng, curves = np.random.default_rng(seed), []
    for count in rng.integers(0, 400, 3):
        curve = np.zeros(count, POINT)
        curve["mjd"] = T0 + np.sort(rng.uniform(0, rng.choice([3, 60, 2000]), count)).round(1)
        episode = 40 * np.exp(-np.abs(curve["mjd"] - T0 - rng.uniform(0, 500)) / 30)
        curve["flux"] = (episode + rng.normal(rng.normal(0, 5), rng.choice([1, 9]), count)).round()
        curve["flux"][rng.random(count) < 0.01] = np.nan
        curve["flux_err"], curve["band"] = 1.0, rng.integers(0, rng.choice([2, 6, 60]), count)
        curve["kind"] = rng.choice(3, count, p=[0.05, 0.15, 0.8])
        curve["detected"], curve["distrusted"] = np.abs(curve["flux"]) > 5, rng.random(count) < 0.05
        curve["template"] = rng.integers(0, rng.choice([1, 3, 999]), count)
        curves.append(curve)
    together = solve(join(curves)).records
    assert together[2:].tobytes() == solve(join(curves[2:])).records.tobytes()
    assert (together["n_rejected"] <= together["n_points"]).all()
