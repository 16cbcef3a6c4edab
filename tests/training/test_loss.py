"""The networks that are trained are the ones that the kernel runs."""

import numpy as np
import pytest

from broker_module.fitting.recipe import make_recipe
from broker_module.forecast.outputs import MEDIAN
from broker_module.forecast.weights import TrainedForecast, built_in
from broker_module.model.rainbow import DEFAULT_MODEL, Model
from broker_module.results.stages import solve
from broker_module.schema.classes import CLASSES, TRANSIENTS
from broker_module.training.cut_curves import TRUTH
from broker_module.training.datasets.sample import join, records
from broker_module.training.learning.examples import examples_of
from broker_module.training.learning.learner import Learner
from tests.forecast.curves import CUTS, fit
from tests.training.supernovae import PEAK_MJD, supernova


@pytest.mark.slow
@pytest.mark.parametrize(
    ("classes", "stage"),
    [(CLASSES, "fitted"), (("ii", "tde", "star"), "fitted"), (CLASSES, "early")],
)
def test_the_compiled_forecast_agrees_with_the_one_in_the_loss(tmp_path, classes, stage):
    rng, whole = np.random.default_rng(0), supernova(np.arange(-12, 90, 2.0))
    curves = CUTS[:3] if stage == "fitted" else [whole[:1], whole[:2], whole[2:4]]
    prior = built_in().prior_mean, built_in().prior_covariance
    fits = solve(join(curves), None, DEFAULT_MODEL, make_recipe(DEFAULT_MODEL, *prior))
    now = fits.records["latest_mjd"]
    first, end = (whole["mjd"].searchsorted(now + days) for days in (0.1, 30))
    truths = records(TRUTH, first_later=first, end_later=end, peak_mjd=PEAK_MJD)
    examples = getattr(examples_of(fits, truths, whole, rng), stage)
    learner = Learner(examples, classes, rng)
    for layers in learner.layers:
        layers[-1] *= 5  # far from the neutral answers that it starts with
    TrainedForecast(DEFAULT_MODEL.name, *prior, *2 * learner.networks()).save(
        tmp_path / "random.npz"
    )

    found = learner.forecasts(examples)
    is_learned = np.isin(CLASSES, classes)
    is_dated = np.isin(TRANSIENTS, classes)
    for row, curve in enumerate(curves):
        result = fit(curve, model=Model(calibration=tmp_path / "random.npz"))
        chances = np.array([getattr(result, f"p_{name}") for name in CLASSES], float)
        expected = np.where(is_learned, np.exp(found.log_chances[row]), np.nan)
        np.testing.assert_allclose(chances, expected, atol=1e-4)
        dates = np.array([peak["mjd"] for peak in result.class_peaks], float) - now[row]
        expected = np.where(is_dated, found.dates[row, :, MEDIAN], np.nan)
        np.testing.assert_allclose(dates, expected, atol=1e-2)

        days = now[row] + examples.later_days[row]
        later = whole[abs(whole["mjd"] - days[:, None]).argmin(axis=1)]
        level = 31.4 - 2.5 * np.log10(later["flux"]) - examples.later_mag[row]
        predicted = result.predict(days, np.array(DEFAULT_MODEL.band_names)[later["band"]])
        expected = level + found.later_mags[row].T
        np.testing.assert_allclose(predicted, expected, atol=2e-3)
