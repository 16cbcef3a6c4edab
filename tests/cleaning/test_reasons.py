"""`Result.set_aside`: why each point was left out."""

import numpy as np
import pytest

import broker_module as rb
from tests.fitting.curves import PEAK, TRUTH, as_alerts, joined, plus, shifted, supernova


def reasons(result):
    """The reasons, by days from t0."""
    days = (result.points["mjd"] - TRUTH["t0"]).round(2)
    return {day: reason for day, reason in zip(days, result.set_aside) if reason}


@pytest.mark.parametrize(
    ("day", "flux", "kind", "reason"),
    [
        (20.3, 4, "forced", "a lone spike"),
        (20.3, 0.05, "forced", "a lone dip"),
        (6.2, 0.01, "limit", "a limit that detections contradict"),
        (5.6, 0.01, "limit", "a limit that detections contradict"),  # in a detection's own night
        (-400, 0.5, "detection", "part of another episode"),
        (-400, 0.1, "limit", "long before or after the episode"),
        (41, 3, "forced", "far from the model"),
    ],
)
def test_the_one_wrong_point_is_named(day, flux, kind, reason):
    result = rb.fit(**plus(supernova(stop=40), day, flux * PEAK, kind=kind))
    assert reasons(result) == {day: reason}
    assert result.used.sum() == len(result.points) - 1


def test_an_exposure_is_set_aside_though_its_night_is_used():
    curve = joined(*(shifted(supernova(seed=k), k / 100) for k in range(4)))
    result = rb.fit(**plus(curve, 5.55, 3 * PEAK))
    assert reasons(result) == {5.55: "far from the night's other exposures"}


def test_a_source_with_no_fit_has_reasons_too():
    result = rb.fit(**plus(as_alerts(supernova(stop=-9)), -400, PEAK))
    assert result.status == "too_few_points"
    assert reasons(result) == {-400: "part of another episode"}


@pytest.mark.parametrize("seed", range(20))
def test_the_used_points_are_those_of_the_fitted_nights(seed):
    rng = np.random.default_rng(seed)
    curve = supernova(start=-200, stop=rng.uniform(0, 400), noise=0.03, seed=seed)
    curve["flux"] += (rng.random(len(curve["flux"])) < 0.05) * rng.normal(0, 3 * PEAK)
    result = rb.fit(**curve)
    nights = result.nights[~result.nights["rejected"]]
    assert result.points["mjd"][result.used].tolist() == nights["mjd"].tolist()
