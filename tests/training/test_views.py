import numpy as np
import pytest

from broker_module.model.cosmology import distance_modulus
from broker_module.photometry import BANDS, LIMIT, mag_of
from broker_module.schema.classes import TRANSIENTS
from broker_module.training.augmentation.redshifts import draw_redshift
from broker_module.training.augmentation.reporting import reported
from broker_module.training.augmentation.surroundings import ENVIRONMENTS, draw_surroundings
from broker_module.training.augmentation.views import RUBIN_SKY, ZTF_SKY, View, reobserved
from broker_module.training.objects import TrainingObject, draw_chances, group_shares
from tests.training.supernovae import PEAK_MJD, supernova

ORIGINAL = View(supernova(np.arange(-12, 50, 2.0)), PEAK_MJD, 17.71, ZTF_SKY, 0.05)


def test_views_keep_the_peak_true_under_every_kind_of_observing():
    kept, rng = ORIGINAL.points.copy(), np.random.default_rng(0)
    views = [
        reobserved(ORIGINAL, True, k % 4 == 0, False, rng.uniform(0, 0.2), rng) for k in range(300)
    ]
    curves = [reported(view, "ia", rng) for view in views]
    assert (ORIGINAL.points == kept).all()
    assert all((np.diff(points["mjd"]) >= 0).all() for points in curves)
    surveys = {frozenset(BANDS[band][:3] for band in points["band"]) for points in curves}
    assert surveys >= {frozenset(names) for names in (["ztf"], ["lss"], ["ztf", "lss"])}
    assert {kind for points in curves for kind in points["kind"]} == {0, 1, 2}

    misses = []
    for points, view in zip(curves, views):
        top = points[(np.abs(points["mjd"] - view.peak_mjd) < 1) & (points["kind"] != LIMIT)]
        misses += [mag_of(top["flux"].max()) - view.peak_mag] if len(top) else []
    assert np.percentile(np.abs(misses), 90) < 0.2


@pytest.mark.parametrize("class_name", ENVIRONMENTS)
def test_whether_limits_or_surroundings_are_given_says_nothing_of_the_class(class_name):
    rng = np.random.default_rng(1)
    limits = [(reported(ORIGINAL, class_name, rng)["kind"] == LIMIT).any() for _ in range(300)]
    scores = [draw_surroundings(class_name, False, rng)[0]["star_score"] for _ in range(600)]
    assert np.mean(limits) == pytest.approx(0.52, abs=0.1)
    assert np.isfinite(scores).mean() == pytest.approx(0.33, abs=0.07)


def test_the_classes_have_the_same_shares_at_either_depth():
    deep = ORIGINAL._replace(sky=RUBIN_SKY)
    kinds = [(ORIGINAL, "Ia")] * 9 + [(deep, "Ia")] * 7 + [(ORIGINAL, "TDE")] * 4
    objects = [
        TrainingObject(view, True, 0, 0, g, str(i), "own") for i, (view, g) in enumerate(kinds)
    ]
    for at_depth in (False, True):
        assert draw_chances(objects, group_shares(objects), at_depth)[-4:].sum() == pytest.approx(
            1 / 3
        )


@pytest.mark.parametrize(("deep", "faint"), [(False, False), (True, False), (False, True)])
def test_a_view_at_another_distance_is_about_as_luminous(deep, faint):
    rng = np.random.default_rng(2)
    views = [reobserved(ORIGINAL, True, deep, faint, 0.0, rng) for _ in range(200)]
    absolute = np.array([view.peak_mag - distance_modulus(view.redshift) for view in views])
    assert np.abs(absolute - (ORIGINAL.peak_mag - distance_modulus(0.05))).max() < 0.3
    if faint:  # most peak within a magnitude of the limit
        assert np.median([ORIGINAL.depth - view.peak_mag for view in views]) < 1


@pytest.mark.parametrize("class_name", TRANSIENTS)
def test_half_of_every_class_has_a_redshift_and_some_of_those_are_wrong(class_name):
    rng = np.random.default_rng(3)
    drawn = np.array([draw_redshift(class_name, 0.05, np.nan, False, rng) for _ in range(3000)])
    redshift, error = drawn[np.isfinite(drawn[:, 0])].T
    assert len(redshift) / len(drawn) == pytest.approx(0.5, abs=0.03)
    is_wrong = np.abs(redshift - 0.05) > 4 * np.fmax(error, 0.002)
    assert 0.01 < is_wrong.mean() < 0.1
