"""The shipped forecast on objects that it was never trained or tuned on (docs/accuracy.md).

A bound that is named a guard is where the forecast stands, and only keeps it from getting worse.
"""

import numpy as np
import pytest

from broker_module.training.peaks import true_peaks
from broker_module.training.scores import (
    NATURAL_MIX,
    coverage,
    f1_scores,
    forecast_alerts,
    joined,
    latest,
    mag_coverage,
    median_error,
)
from validation import forecast_tables as tables
from validation.forecast import ZTF_SETS, each_source_once, observed_otherwise


@pytest.fixture(scope="module")
def samples(public):
    every = (public(name) for name in (*ZTF_SETS, "deep_snia"))
    *ztf, deep = (sample.select(sample.objects["split"] == "test") for sample in every)
    return [*each_source_once(ztf), deep]


@pytest.fixture(scope="module")
def scored(samples):
    return {sample.name: forecast_alerts(sample, true_peaks(sample)) for sample in samples}


@pytest.fixture(scope="module")
def ztf(scored):
    return joined([scored[name] for name in ZTF_SETS]).alerts


@pytest.mark.all_data
def test_magnitudes_ahead(scored):
    later = scored["ztf_supernovae"].later
    assert (np.round(tables.mag_errors(later), 2) <= [0.06, 0.07, 0.09, 0.12]).all()
    assert 0.62 < mag_coverage(later[later["days"] < 14.5]) < 0.76


@pytest.mark.all_data
def test_the_bands_coverage_in_deep_surveys_guard(scored):
    later = scored["deep_snia"].later
    assert 0.59 < mag_coverage(later[later["days"] < 14.5]) < 0.76


@pytest.mark.all_data
def test_macro_f1(scored):
    epochs = tables.epochs(scored["ztf_supernovae"].alerts).values()
    scores = np.array([f1_scores(alerts, NATURAL_MIX).mean() for alerts in epochs])
    assert (scores >= [0.7, 0.6, 0.52]).all()


@pytest.mark.all_data
def test_tdes_stars_and_agn_at_their_last_alert(ztf):
    last = latest(ztf)
    assert tables.right_share(last[last["group"] == "TDE"]) >= 0.6
    assert tables.right_share(last[np.isin(last["group"], ("AGN", "star"))]) >= 0.75


@pytest.mark.all_data
def test_each_classs_probability_is_calibrated(ztf):
    for group, fifths in tables.reliability(ztf).items():
        for said, happened, sources in fifths:
            allowed = max(0.1, 2 * np.sqrt(said * (1 - said) / max(sources, 1)))
            assert not said - happened > allowed
            # A guard for TDEs and stars, which come true more often than is said.
            assert not happened - said > allowed + 0.1 * (group in ("TDE", "star"))


@pytest.mark.all_data
def test_how_a_source_was_observed_does_not_decide_its_class(samples):
    rare = [s.select(~np.isin(s.objects["group"], ("Ia", "II"))) for s in samples[:-1]]
    ordinary, *others = (tables.right_share(last) for last in observed_otherwise(rare).values())
    assert others == pytest.approx([ordinary] * len(others), abs=0.15)


def rising(alerts, *groups):
    return alerts[np.isin(alerts["group"], groups) & (alerts["phase"] < 0)]


@pytest.mark.all_data
def test_the_peak_date_while_rising(ztf, scored):
    deep = scored["deep_snia"].alerts
    assert tables.date_error(rising(ztf, "Ia")) < 1.1
    assert tables.date_error(rising(deep[deep["fitted"]], "Ia")) < 1.25
    assert tables.date_error(rising(ztf, "TDE")) < 13


@pytest.mark.parametrize("group", ["Ia", "II", "Ibc", "TDE"])
@pytest.mark.all_data
def test_a_rising_source_peaks_inside_its_own_classs_interval(ztf, group):
    assert 0.6 < coverage(rising(ztf, group), own_class=True) < 0.76


@pytest.mark.all_data
def test_slow_risers_guard(ztf):
    assert tables.date_error(rising(ztf, "II", "Ibc", "SLSN")) < 6.6
    assert 0.5 < coverage(rising(ztf, "SLSN"), own_class=True) < 0.76


@pytest.mark.all_data
def test_p_rising_is_calibrated(ztf):
    dated = ztf[np.isfinite(ztf["phase"])]
    assert np.isfinite(dated["p_rising"][dated["phase"] < 0]).mean() >= 0.98
    for fifth in range(5):
        said = dated[dated["p_rising"] * 5 // 1 == fifth]
        assert said["p_rising"].mean() == pytest.approx(np.mean(said["phase"] < 0), abs=0.1)


@pytest.mark.all_data
def test_peak_mag_halves_the_error_of_the_brightest_point(ztf):
    early = ztf[ztf["phase"] <= -5]
    ours, plain = (median_error(early[k], early["true_mag"]) for k in ("peak_mag", "brightest_mag"))
    assert ours < plain / 2


def test_a_missing_answer_is_a_miss():
    assert median_error(np.array([np.nan, np.nan, 1.0]), np.ones(3)) == np.inf
