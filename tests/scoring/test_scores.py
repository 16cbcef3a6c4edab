"""The scorer, on cases small enough to work out by hand."""

import numpy as np
import pytest

from broker_module.schema.classes import CLASSES
from broker_module.scoring import calibration, classes, magnitudes, outcomes, peaks
from broker_module.scoring.outcomes import ALERT_OUTCOME, LATER_DETECTION, Outcomes
from broker_module.scoring.score import median_error, share
from broker_module.scoring.selections import selection_scores
from broker_module.training.datasets.sample import records

NAN = np.nan
pytestmark = pytest.mark.filterwarnings("error")


def alerts(**columns):
    return records(ALERT_OUTCOME, **columns)


def said(**probabilities):
    """A forecast that knows only the classes that are named."""
    return [probabilities.get(name, NAN) for name in CLASSES]


def calls(*pairs):
    """An alert of its own source for each pair of a true class and a call, which may be empty."""
    return alerts(
        source=range(len(pairs)),
        true_class=[truth for truth, _ in pairs],
        probabilities=[said(**{call: 1}) for _, call in pairs],
    )


def test_the_median_error_skips_unknown_truths_and_counts_what_is_left():
    score = median_error(np.array([1, -2, 7, 9]), np.array([0, 0, 0, NAN]), np.array([0, 0, 1, 2]))
    assert (score.value, score.count, score.n_sources) == (2, 3, 2)


@pytest.mark.parametrize(
    ("answers", "expected"), [([NAN, 1, 3], 3), ([NAN, NAN, 1], np.inf), ([NAN, 1], np.inf)]
)
def test_a_missing_answer_is_a_miss(answers, expected):
    sources = np.arange(len(answers))
    assert median_error(np.array(answers), np.zeros(len(answers)), sources).value == expected


def test_a_shares_error_is_the_binomial_one():
    score = share(np.arange(400) < 100, np.arange(400))
    assert score.value == 0.25
    assert score.error == pytest.approx(np.sqrt(0.25 * 0.75 / 400), rel=0.15)


def test_a_medians_error_is_that_of_theory():
    # The median of n values that are uniform from 0 to 1 scatters by 1 / (2 sqrt n).
    score = median_error(np.linspace(0, 1, 400), np.zeros(400), np.arange(400))
    assert score.error == pytest.approx(0.025, rel=0.15)


def test_more_alerts_of_the_same_sources_do_not_shrink_the_error():
    happened = np.arange(100) < 30
    once = share(happened, np.arange(100))
    ten_times = share(np.tile(happened, 10), np.tile(np.arange(100), 10))
    assert ten_times.error == pytest.approx(once.error)
    assert np.isnan(share(happened, np.zeros(100)).error)


def test_nothing_to_score_gives_no_number():
    none, later = outcomes.joined([])
    for score in (
        magnitudes.mag_error(later),
        magnitudes.mag_coverage(later),
        peaks.date_error(outcomes.when_complete(none)),
        peaks.date_coverage(none),
        peaks.peak_mag_coverage(none),
        classes.accuracy(none, classes.NATURAL_MIX),
        classes.called_right(none),
        classes.macro_f1(none, classes.NATURAL_MIX),
        calibration.class_calibration(none, classes.NATURAL_MIX)["ia"][0].happened,
    ):
        assert score.count == score.n_sources == 0
        assert np.isnan([score.value, score.error]).all()


def test_joined_parts_keep_their_sources_apart_and_their_detections_attached():
    part = Outcomes(
        alerts(source=[0, 2], mjd=[10, 20]), records(LATER_DETECTION, source=[2], alert=[1])
    )
    both, later = outcomes.joined([part, outcomes.joined([]), part])
    assert outcomes.count_sources(both) == 4
    assert later["alert"].tolist() == [1, 3]
    assert later["source"].tolist() == both["source"][[1, 3]].tolist()
    assert part.alerts["source"].tolist() == [0, 2]


def test_each_sources_alert_is_chosen_by_date_in_whatever_order_they_come():
    mixed = alerts(
        source=[1, 0, 1, 0, 1, 0],
        mjd=[120, 130, 5, 10, 110, 25],
        age=[120, 130, 5, 10, 110, 25],
        true_peak_mjd=[NAN, 20, NAN, 20, NAN, 20],
    )
    assert outcomes.latest(mixed)["mjd"].tolist() == [130, 120]
    assert outcomes.at_age(mixed, 10)["mjd"].tolist() == [10, 5]
    assert outcomes.when_complete(mixed)["mjd"].tolist() == [25, 110]
    assert outcomes.rising(mixed)["mjd"].tolist() == [10]


def test_magnitudes_are_scored_by_nights_ahead_beside_a_baseline():
    later = records(
        LATER_DETECTION,
        days=[1, 2.4, 3, 14, 20],
        true_mag=19,
        mag=[19.1, 18.7, 19.5, 20, 25],
        last_seen_mag=17,
    )
    errors = [magnitudes.mag_error(part).value for part in magnitudes.by_horizon(later).values()]
    assert errors == pytest.approx([0.2, 0.5, NAN, 1], nan_ok=True)
    assert magnitudes.mag_error(later, "last_seen_mag").value == 2
    assert len(magnitudes.within_horizons(later)) == 4


@pytest.mark.parametrize(
    ("true_mag", "mag", "inside"),
    [(18.51, 19, 1), (18.49, 19, 0), (19.41, 19, 1), (19.42, 19, 0), (19, NAN, 0)],
)
def test_a_detections_own_error_widens_its_side_of_the_interval(true_mag, mag, inside):
    # With 0.4 in quadrature, the bright side's 0.3 is 0.5, and the faint side's 0.1 is 0.412.
    later = records(
        LATER_DETECTION, true_mag=[true_mag], true_mag_err=0.4, mag=mag, mag_lo=18.7, mag_hi=19.1
    )
    assert magnitudes.mag_coverage(later).value == inside


def test_each_source_counts_alike_inside_the_dates_interval():
    dated = alerts(
        source=[0, 0, 0, 0, 1, 2],
        true_peak_mjd=[10, 10, 10, 10, 10, NAN],
        peak_mjd=[11, 12, 13, NAN, 10, 10],
        peak_mjd_lo=[9, 11, 12, NAN, 9, 9],
        peak_mjd_hi=[12, 13, 14, NAN, 11, 11],
        own_class_mjd_lo=0,
        own_class_mjd_hi=[20, 20, 20, 20, 5, 20],
    )
    assert peaks.date_coverage(dated).value == (1 / 4 + 1) / 2
    assert peaks.date_coverage(dated, own_class=True).value == 1 / 2
    assert peaks.date_error(dated).value == 2
    assert peaks.date_error(dated, np.full(6, 17)).value == 7


def test_the_peaks_magnitude():
    early = alerts(
        true_peak_mag=[18, 18.25, 19, NAN], peak_mag=18, peak_mag_lo=17.5, peak_mag_hi=18.5
    )
    assert peaks.peak_mag_error(early).value == 0.25
    assert peaks.peak_mag_coverage(early).value == pytest.approx(2 / 3)


def test_a_class_without_a_probability_is_never_called():
    found = alerts(probabilities=[said(ii=0.4, tde=0.6), said()])
    assert classes.called(found).tolist() == ["tde", classes.NO_CALL]


def test_f1_and_accuracy_are_weighted_to_the_mix():
    found = calls(
        *[("ia", "ia")] * 3, ("ia", "ii"), ("ii", "ii"), ("ii", ""), ("tde", "ia"), ("", "ia")
    )
    mix = {"ia": 0.8, "ii": 0.2}  # each SN Ia weighs 0.2, each SN II 0.1, and the others nothing
    of_ia = 2 * 0.6 / (0.8 + 0.6)
    of_ii = 2 * 0.1 / (0.2 + 0.3)
    assert classes.f1(found, mix, "ia").value == pytest.approx(of_ia)
    assert classes.f1(found, mix, "ii").value == pytest.approx(of_ii)
    macro = classes.macro_f1(found, mix)
    assert (macro.value, macro.count) == (pytest.approx((of_ia + of_ii) / 2), 6)
    assert 0 < macro.error < 0.5
    assert classes.accuracy(found, mix).value == pytest.approx(0.7)
    assert classes.accuracy(found).value == pytest.approx(4 / 7)


def test_a_class_with_no_sources_has_no_f1_and_does_not_lower_the_mean():
    found = calls(("ia", "ia"), ("ii", "ii"))
    assert np.isnan(classes.f1(found, classes.NATURAL_MIX, "slsn").value)
    assert classes.macro_f1(found, classes.NATURAL_MIX).value == 1


def test_a_variable_source_is_right_unless_it_is_called_a_transient():
    found = calls(("star", "agn"), ("agn", ""), ("star", "ia"), ("ia", ""), ("ia", "ia"))
    assert classes.called_right(found).value == 3 / 5


def test_class_probabilities_are_set_against_the_mix():
    found = alerts(
        source=[7, 5, 3, 1],
        mjd=0,
        age=1,
        true_class=["ia", "ii", "ii", "ii"],
        probabilities=[said(ia=p, ii=1 - p) for p in (1, 0.9, 0.5, 0.5)],
    )
    bins = calibration.class_calibration(found, {"ia": 0.5, "ii": 0.5})
    assert [part.happened.n_sources for part in bins["ia"]] == [0, 0, 2, 0, 2]
    top = bins["ia"][-1]  # the SN Ia weighs three times as much as the SN II
    assert (top.said, top.happened.value) == pytest.approx((0.975, 0.75))
    assert top.effective_sources == pytest.approx((3 + 1) ** 2 / (3**2 + 1))
    assert not any(part.happened.count for part in bins["tde"])


def test_p_rising_is_set_against_the_true_peak():
    found = alerts(mjd=[1, 2, 9, 9, 1], true_peak_mjd=[5, 5, 5, 5, NAN], p_rising=0.7)
    found["p_rising"][3] = NAN
    bins = calibration.rising_calibration(found)
    assert [part.happened.count for part in bins] == [0, 0, 0, 3, 0]
    assert (bins[3].said, bins[3].happened.value) == pytest.approx((0.7, 2 / 3))


def test_a_filters_purity_and_completeness():
    passed = np.array([1, 0, 0, 0, 1], bool)
    wanted = np.array([1, 1, 1, 1, 0], bool)
    scores = selection_scores(passed, wanted, sources=np.array([0, 0, 1, 2, 2]))
    found = [(score.value, score.count) for score in scores]
    assert found == [(1 / 2, 2), (1 / 4, 4), (1 / 3, 3)]
