"""The shipped forecast on objects that it was never trained or tuned on (docs/accuracy.md).

A bound that is named a guard is where the forecast stands, and only keeps it from getting worse.
One that is `missed` is not met today, and must lose that mark once it is.
"""

import numpy as np
import pytest

import broker_module as rb
from broker_module.forecast.outputs import CLASS_MIX
from broker_module.schema.classes import VARIABLES
from broker_module.scoring.calibration import class_calibration, rising_calibration
from broker_module.scoring.classes import NATURAL_MIX, called_right, macro_f1
from broker_module.scoring.magnitudes import by_horizon, mag_coverage, mag_error, within_horizons
from broker_module.scoring.outcomes import joined, latest, of_classes, phases, rising
from broker_module.scoring.peaks import date_coverage, date_error, peak_mag_error
from broker_module.training.hindcasts import hindcast
from broker_module.training.peaks import true_peaks
from validation.forecast_cases import ZTF_SETS, each_source_once, observed_otherwise
from validation.forecast_tables import epochs

pytestmark = pytest.mark.slow


def missed(*values, reason):
    return pytest.param(*values, marks=pytest.mark.xfail(reason=reason, strict=True))


@pytest.fixture(scope="module")
def samples(public):
    every = (public(name) for name in (*ZTF_SETS, "deep_snia"))
    *ztf, deep = (sample.select(sample.objects["split"] == "test") for sample in every)
    return [*each_source_once(ztf), deep]


@pytest.fixture(scope="module")
def scored(samples):
    return {sample.name: hindcast(sample, true_peaks(sample)) for sample in samples}


@pytest.fixture(scope="module")
def ztf(scored):
    return joined([scored[name] for name in ZTF_SETS]).alerts


def test_magnitudes_ahead(scored):
    later = scored["ztf_supernovae"].later
    errors = [mag_error(part).value for part in by_horizon(later).values()]
    assert (np.round(errors, 2) <= [0.06, 0.07, 0.09, 0.12]).all()
    assert 0.62 < mag_coverage(within_horizons(later)).value < 0.76


def test_the_bands_coverage_in_deep_surveys_guard(scored):
    assert 0.59 < mag_coverage(within_horizons(scored["deep_snia"].later)).value < 0.76


@pytest.mark.parametrize(
    ("stage", "least"),
    [
        ("Complete", 0.7),
        missed("Last alert before the peak", 0.6, reason="it is 0.58 ± 0.02"),
        ("Day 10", 0.52),
        ("Day 4", 0.42),
    ],
)
def test_macro_f1(scored, stage, least):
    alerts = epochs(scored["ztf_supernovae"].alerts)[stage]
    assert macro_f1(alerts, NATURAL_MIX).value >= least


@pytest.mark.parametrize(
    ("names", "least"), [missed(["tde"], 0.6, reason="18 of 32 are"), (VARIABLES, 0.75)]
)
def test_tdes_stars_and_agn_are_called_right_at_their_last_alert(ztf, names, least):
    assert called_right(of_classes(latest(ztf), *names)).value >= least


@pytest.mark.parametrize(
    "name",
    [
        *(name for name in CLASS_MIX if name not in ("ibc", "slsn", "tde")),
        missed("ibc", reason="half of the four sources over 0.8 are of another class"),
        missed("slsn", reason="0.5 comes true for 70% of 24 sources"),
        missed("tde", reason="0.5 comes true for all of 7 sources"),
    ],
)
def test_each_classs_probability_is_calibrated(ztf, name):
    for said, happened, sources in class_calibration(ztf, CLASS_MIX)[name]:
        allowed = max(0.1, 2 * np.sqrt(said * (1 - said) / max(sources, 1)))
        assert not said - happened.value > allowed
        assert not happened.value - said > allowed


def test_a_superluminous_supernova_is_no_type_ia_beside_its_own_luminosity(public):
    sample = public("slsn")
    sample = sample.select(sample.objects["split"] == "test")
    results = [
        rb.fit(sample.select([k]).table(), redshift=redshift)
        for k, redshift in enumerate(sample.objects["redshift"])
    ]
    luminous = [result for result in results if (result.peak_abs_mag or 0) <= -20.5]
    assert len(luminous) > 40
    assert max(result.p_ia for result in luminous) < 0.5


def test_how_a_source_was_observed_does_not_decide_its_class(samples):
    rare = [s.select(~np.isin(s.objects["group"], ("Ia", "II"))) for s in samples[:-1]]
    ordinary, *others = (called_right(last).value for last in observed_otherwise(rare).values())
    assert others == pytest.approx([ordinary] * len(others), abs=0.15)


def test_the_peak_date_while_rising(ztf):
    assert date_error(rising(of_classes(ztf, "ia"))).value < 1.1
    assert date_error(rising(of_classes(ztf, "tde"))).value < 13


def test_the_peak_date_against_the_published_ones_of_deep_surveys(samples):
    deep = samples[-1]
    deep = deep.select(np.isfinite(deep.objects["fitted_peak_mjd"]))
    alerts = hindcast(deep, true_peaks(deep)).alerts
    assert date_error(rising(of_classes(alerts, "ia"))).value < 1.25


@pytest.mark.parametrize("name", ["ia", "ii", "ibc", missed("tde", reason="40% of 11 do")])
def test_a_rising_source_peaks_inside_its_own_classs_interval(ztf, name):
    assert 0.6 < date_coverage(rising(of_classes(ztf, name)), own_class=True).value < 0.76


def test_slow_risers_guard(ztf):
    assert date_error(rising(of_classes(ztf, "ii", "ibc", "slsn"))).value < 6.6
    assert 0.5 < date_coverage(rising(of_classes(ztf, "slsn")), own_class=True).value < 0.76


def test_p_rising_is_calibrated(ztf):
    assert np.isfinite(rising(ztf)["p_rising"]).mean() >= 0.98
    for said, happened, _ in rising_calibration(ztf):
        assert said == pytest.approx(happened.value, abs=0.1)


def test_peak_mag_halves_the_error_of_the_brightest_point(ztf):
    early = ztf[phases(ztf) <= -5]
    assert peak_mag_error(early).value < peak_mag_error(early, "brightest_mag").value / 2
