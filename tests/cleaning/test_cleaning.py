import numba
import numpy as np
import pytest

import broker_module as rb
from broker_module.cleaning.medians import median
from broker_module.desk.result import Result
from broker_module.photometry import Curves, unknown_context
from broker_module.results.stages import fit_curves
from broker_module.schema.surveys import SURVEY_TABLE
from tests.fitting.curves import PEAK, TRUTH, as_alerts, joined, plus, shifted, supernova

T0 = TRUTH["t0"]


def assert_same_peak(result, curve, days=0.3):
    assert result.status == "ok"
    assert result.peak_blue_mjd == pytest.approx(rb.fit(**curve).peak_blue_mjd, abs=days)


@numba.njit
def compiled_median(values, n):
    return median(values, n)


@pytest.mark.parametrize("levels", [1, 3, 10**6])
@pytest.mark.parametrize("order", [np.copy, np.sort])
def test_the_median_is_numpys_whatever_lies_past_the_values(levels, order):
    rng = np.random.default_rng(0)
    for n in range(1, 300):
        values = order(rng.integers(levels, size=n))
        beyond = rng.choice([np.nan, -np.inf, np.inf, 0.5, 1], 8)
        assert compiled_median(np.r_[values, beyond], n) == np.median(values)


@pytest.mark.parametrize("days", [(5.2, 6.2, 7.2), (70, 71, 72), (-1.3, -0.3, 0.7)])
def test_a_run_of_false_limits_is_set_aside(days):
    curve = as_alerts(supernova(noise=0.001))
    result = rb.fit(**plus(curve, days, 0.005 * PEAK, kind="limit"))
    assert result.n_rejected == 3
    assert_same_peak(result, curve, 0.01)


def test_a_limit_is_one_sided():
    rise = as_alerts(supernova(start=-2, stop=3))
    shallow = rb.fit(**plus(rise, [-9, -8, -7], 3 * PEAK, kind="limit"))
    deep = rb.fit(**plus(rise, [-9, -8, -7], 0.01 * PEAK, kind="limit"))
    assert shallow.t_rise == pytest.approx(rb.fit(**rise).t_rise, rel=1e-3)
    assert deep.n_rejected == 0
    assert deep.t_rise < 0.9 * shallow.t_rise


@pytest.mark.parametrize(("day", "flux"), [(20.3, 4), (20.3, 0.05), (8.3, -2), (41, 3), (-22, 2)])
def test_a_wild_point_is_set_aside(day, flux):
    result = rb.fit(**plus(supernova(stop=40), day, flux * PEAK, kind="forced"))
    assert result.n_rejected == 1
    assert_same_peak(result, supernova(stop=40))


def test_a_detection_after_silence_is_a_new_young_episode():
    result = rb.fit(**plus(supernova(stop=100), 101, PEAK))
    assert (result.status, result.first_detection_mjd) == ("too_few_points", T0 + 101)
    assert "multiple_episodes" in result.flags


def test_a_deep_field_night_is_merged_by_a_clipped_mean():
    visits = [shifted(supernova(noise=0.05, seed=k), k / 500) for k in range(40)]
    for visit in visits[:2]:
        visit["flux"] = visit["flux"] + 2 * PEAK
    result = rb.fit(**joined(*visits))
    assert len(result.nights) == 60
    assert 120 <= result.n_rejected < 130
    assert_same_peak(result, supernova())


def test_offsets_seen_on_quiet_nights_are_removed():
    curve = supernova(start=-70)
    offset = np.where(curve["band"] == "ztf_g", -0.15, 0.1) * PEAK
    result, clean = rb.fit(**{**curve, "flux": curve["flux"] + offset}), rb.fit(**curve)
    assert result.flags == []
    assert result.t_fall == pytest.approx(clean.t_fall, rel=0.05)
    assert result.temp_min == pytest.approx(clean.temp_min, rel=0.05)
    assert result.first_detection_mjd == pytest.approx(clean.first_detection_mjd, abs=3.1)


def test_forced_errors_that_are_too_small_are_repaired():
    curve = supernova(start=-70, noise=0.03)
    result, honest = rb.fit(**{**curve, "flux_err": curve["flux_err"] / 30}), rb.fit(**curve)
    assert result.flags == []
    assert result.t0_err == pytest.approx(honest.t0_err, rel=0.4)
    assert result.first_detection_mjd > T0 - 15


def test_the_misfit_widens_the_errors():
    curve = supernova(start=-8, noise=0.05)
    result = rb.fit(**{**curve, "flux_err": curve["flux_err"] / 10})
    assert result.t_fall_err == pytest.approx(rb.fit(**curve).t_fall_err, rel=0.4)


@pytest.mark.parametrize("brightness", [0.1, 5])
def test_an_old_stray_detection_never_sets_the_peak(brightness):
    curve = as_alerts(supernova())
    result = rb.fit(**plus(curve, -365, brightness * PEAK))
    assert (result.flags, result.n_rejected) == (["multiple_episodes"], 1)
    assert result.first_detection_mjd == rb.fit(**curve).first_detection_mjd
    assert_same_peak(result, curve, 0.01)


@pytest.mark.parametrize("earlier", [90, 200, 900])
@pytest.mark.parametrize("stop", [3, 70])
def test_a_brighter_earlier_episode_never_sets_the_peak(earlier, stop):
    old, curve = shifted(supernova(seed=1), -earlier), supernova(stop=stop)
    old["flux"] = 2 * old["flux"]
    result = rb.fit(**as_alerts(joined(old, curve)))
    assert {"multiple_episodes", "previously_active"} <= set(result.flags)
    assert result.last_limit_mjd == rb.fit(**as_alerts(curve)).last_limit_mjd
    assert_same_peak(result, as_alerts(curve), 1)


@pytest.mark.parametrize("gap", [(60, 200), (0, 110)])
def test_a_supernova_stays_whole_across_a_seasons_gap(gap):
    curve = supernova(-60, 300, 3, truth={**TRUTH, "t_rise": 14, "t_fall": 150})
    seen = (curve["mjd"] < T0 + gap[0]) | (curve["mjd"] > T0 + gap[1])
    result = rb.fit(**as_alerts({name: values[seen] for name, values in curve.items()}))
    assert (result.status, result.n_rejected) == ("ok", 0)
    assert result.flags == (["peak_not_seen"] if gap[0] == 0 else [])


def test_flat_and_negative_sources_are_not_transients():
    curve = supernova(stop=100)
    assert rb.fit(**{**curve, "flux": -curve["flux"]}).status == "not_transient"
    flat = np.random.default_rng(0).normal(PEAK, curve["flux_err"])
    assert rb.fit(**{**curve, "flux": flat}).status == "not_transient"


def test_the_photometry_is_read_even_without_a_fit():
    curve = plus(
        {"mjd": [T0 - 2], "flux": [1e4], "flux_err": [2e3], "band": ["ztf_g"], "kind": ["limit"]},
        [0, 0.1],
        [1e5, 10**4.8],
        ["ztf_g", "ztf_r"],
    )
    result = rb.fit(**curve)
    assert (result.status, result.flags) == ("too_few_points", ["few_detections"])
    assert (result.first_detection_mjd, result.last_limit_mjd) == (T0, T0 - 2)
    observed = result.mag, result.color, result.last_limit_mag, result.rise_rate
    assert observed == pytest.approx((19.4, -0.5, 21.4, 2 / 2.1))
    assert rb.fit(**plus(curve, 2.1, 10**4.6)).rise_rate == pytest.approx(-0.25)


@pytest.mark.parametrize("survey", [s for s in SURVEY_TABLE if s.colour], ids=lambda s: s.name)
def test_the_colour_is_of_the_pair_that_the_survey_names(survey):
    bands = [survey.band_name(letter) for letter in survey.colour]
    result = rb.fit([T0, T0 + 0.1], [1e5, 10**4.8], [1e3, 1e3], bands)
    assert result.color == pytest.approx(-0.5)


@pytest.mark.parametrize(
    ("known", "flags"),
    [
        ({}, []),
        ({"real_bogus": 0.49}, ["likely_bogus"]),
        ({"real_bogus": 0.5}, []),
        ({"artefact": True}, ["likely_bogus"]),
        ({"known_star": True, "nearest_source_arcsec": 0.1}, ["stellar"]),
        ({"star_score": 0.76, "nearest_source_arcsec": 1.4}, ["stellar"]),
        ({"star_score": 0.76, "nearest_source_arcsec": 1.6}, []),
        ({"star_score": 0.74, "nearest_source_arcsec": 0.59}, ["nuclear"]),
        ({"star_score": 0.74, "nearest_source_arcsec": 0.61}, []),
        ({"reference_mag": 17.4, "reference_arcsec": 0}, ["stellar"]),
        ({"reference_mag": 18, "reference_arcsec": 0}, ["nuclear"]),
        ({"reference_mag": 19, "reference_arcsec": 0}, []),
        ({"earliest_mjd": T0 - 2000, "n_earlier": 500}, ["previously_active"]),
        ({"earliest_mjd": T0 - 2000, "n_earlier": 60}, []),
    ],
)
def test_flags_from_the_surroundings_never_hide_the_fit(known, flags):
    points, context = rb.fit(**supernova()).points, unknown_context(1)
    for name, value in known.items():
        context[name] = value
    result = Result(fit_curves(Curves(points, np.array([0, len(points)])), context), points)
    assert (result.status, result.flags) == ("ok", flags)


def test_flags_from_the_history():
    curve = supernova()
    assert rb.fit(**{**curve, "band": "ztf_r"}).flags == ["one_band"]
    assert rb.fit(**supernova(start=0, stop=9)).flags == ["few_detections"]
    assert rb.fit(**supernova(start=0, stop=10)).flags == []
    assert rb.fit(**plus(curve, [-200, -100], -0.5 * PEAK)).flags == ["mixed_sign"]
    wavy = curve["flux"] * (1 + 0.5 * np.sin(curve["mjd"] / 2))
    assert "poor_fit" in rb.fit(**{**curve, "flux": wavy}).flags
