import numpy as np
import pyarrow as pa
import pytest

from broker_module import filters
from broker_module.compiled.arrow import numbers
from broker_module.photometry import unknown_context
from broker_module.results.columns import fit_columns
from broker_module.results.stages import fit_curves
from broker_module.schema.classes import CLASSES, TRANSIENTS
from broker_module.training.datasets.sample import join
from tests.forecast.curves import CUTS, fit, flat

FORECASTS = ["peak_mjd", "peak_mjd_lo", "peak_mjd_hi", "p_rising", "class_peaks", "outlook"]
FORECASTS += ["peak_mag", "peak_mag_lo", "peak_mag_hi", *(f"p_{name}" for name in CLASSES)]


def among(curve, **surroundings):
    context = unknown_context(1)
    for name, value in surroundings.items():
        context[name] = value
    return fit_curves(join([curve]), context).records[0]


@pytest.mark.parametrize("points", CUTS[::4])
def test_the_peak_is_the_mixture_of_the_classes_peaks(points):
    result = fit(points)
    assert sum(getattr(result, f"p_{name}") for name in CLASSES) == pytest.approx(1)
    assert tuple(peak["name"] for peak in result.class_peaks) == TRANSIENTS
    shares = np.array([getattr(result, f"p_{name}") for name in TRANSIENTS])
    for suffix, level in (("_lo", 0.16), ("", 0.5), ("_hi", 0.84)):
        # What share of the mixture surely, and possibly, lies before the mixture's quantile
        date = getattr(result, f"peak_mjd{suffix}")
        own = np.array(
            [[peak[f"mjd{end}"] for end in ("_lo", "", "_hi")] for peak in result.class_peaks]
        )
        assert (np.diff(own) > 0).all()
        least = np.array([0, 0.16, 0.5, 0.84])[(own <= date + 0.01).sum(axis=1)]
        most = np.array([0.16, 0.5, 0.84, 1])[(own <= date - 0.01).sum(axis=1)]
        assert (
            np.average(least, weights=shares) - 0.02
            < level
            < np.average(most, weights=shares) + 0.02
        )


def test_early_on_a_slow_class_would_peak_later():
    dates = {peak["name"]: peak["mjd"] for peak in fit(CUTS[0]).class_peaks}
    assert dates["slsn"] > dates["ia"] + 3


@pytest.mark.parametrize("points", CUTS[::6])
def test_a_known_class_moves_no_forecast(points):
    plain, told = fit(points), fit(points, known_class="AGN")
    assert [getattr(told, name) for name in FORECASTS] == [
        getattr(plain, name) for name in FORECASTS
    ]


def test_the_surroundings_tell_a_star_from_a_supernova():
    alert = {"reference_mag": 17.5, "galactic_latitude": 40, "star_score": 0.02}
    in_a_galaxy = among(CUTS[0], **alert, nearest_source_arcsec=3, reference_arcsec=3)
    alert.update(galactic_latitude=3, star_score=0.99, earliest_mjd=58_500, n_earlier=400)
    on_a_star = among(CUTS[0], **alert, nearest_source_arcsec=0.1, reference_arcsec=0.1)
    assert in_a_galaxy["p_star"] < 0.02
    assert on_a_star["p_star"] > 0.5


@pytest.mark.parametrize("span", [(12, 24), (25, 60)])
def test_flat_sources_are_not_said_to_be_rising(span):
    rng = np.random.default_rng(span)
    fits = fit_curves(join([flat(rng, rng.uniform(*span)) for _ in range(1000)]))
    packets = pa.RecordBatch.from_pydict(
        {"mjd": numbers(fits.records["latest_mjd"]), **fit_columns(fits)}
    )
    assert filters.rising(packets).mean() < 0.01
