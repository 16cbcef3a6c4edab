"""The sources that training makes up, and the dates that it takes from SALT3."""

import numpy as np
import pytest

from broker_module.model.cosmology import distance_modulus
from broker_module.photometry import BANDS, mag_of
from broker_module.training.augmentation import shapes
from broker_module.training.augmentation.made_up import made_up
from broker_module.training.augmentation.views import ZTF_SKY, View
from broker_module.training.datasets.templates import read_templates
from broker_module.training.template_dates import template_date
from tests.training.supernovae import PEAK_MJD, supernova

NIGHTS = View(supernova(np.arange(-60, 90, 2.0), 80, 200), PEAK_MJD, 17.7, ZTF_SKY, 0.05)
G = BANDS.index("ztf_g")


@pytest.fixture(scope="module")
def templates(data):
    return read_templates(data)


def in_g(shape, days):
    return shape.flux(days, np.full(len(days), G))


def test_a_made_up_type_ia_is_a_standard_candle_that_peaks_when_it_says(templates):
    rng, days = np.random.default_rng(0), np.arange(0, 60, 0.1)
    drawn = [shapes.type_ia(templates.salt3, 18.0, rng) for _ in range(60)]
    absolute = [mag_of(in_g(s, days).max()) - distance_modulus(s.redshift) for s in drawn]
    assert np.median(absolute) == pytest.approx(-19.3, abs=0.25)
    assert max(abs(days[in_g(s, days).argmax()] - s.peak_days) for s in drawn) < 1.5


def test_every_fast_transient_is_dark_before_it_starts_and_soon_gone(templates):
    rng, days = np.random.default_rng(1), np.arange(-5, 60, 0.05)
    drawn = [
        *(shapes.kilonova(templates.kilonovae, 19.0, rng) for _ in range(20)),
        *(shapes.afterglow(templates.afterglows, 19.0, rng) for _ in range(20)),
        *(shapes.fast_blue(19.0, rng) for _ in range(20)),
    ]
    for shape in drawn:
        flux = in_g(shape, days)
        assert not flux[days < 0].any()
        assert 0.05 * np.sum(flux > flux.max() / 2) < 16 * (1 + shape.redshift)


def test_the_real_fast_transients_are_never_made_up_from(templates):
    assert 100 < len(templates.of_split("train").afterglows) < len(templates.afterglows)
    of_ngc_4993 = [glow for glow in templates.afterglows if glow.redshift == 0.009783]
    assert [glow.split for glow in of_ngc_4993] == ["test"]  # GRB 170817A, which is AT2017gfo


def test_the_template_finds_the_date_of_a_supernova_made_from_it(templates):
    rng = np.random.default_rng(2)
    misses = []
    for _ in range(40):
        view, _ = made_up("ia", NIGHTS, templates, False, 0.0, rng)
        found, error = template_date(view.points, view.redshift, view.peak_mjd + 2, templates.salt3)
        misses += [found - view.peak_mjd] if error < 0.5 else []
    assert len(misses) > 15
    assert np.median(np.abs(misses)) < 0.25
