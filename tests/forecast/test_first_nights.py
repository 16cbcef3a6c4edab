"""The forecast of a source that has too few points for a fit."""

import numpy as np
import pytest

import broker_module as rb
from broker_module.photometry import flux_of
from broker_module.schema.classes import CLASSES

NOW = 61_000.3
IN_A_GALAXY = {"ra": 190.0, "dec": 25.0, "star_score": 0.02, "nearest_source_arcsec": 3.0}
ON_A_STAR = {"ra": 300.0, "dec": 35.0, "star_score": 0.99, "nearest_source_arcsec": 0.1}


def first_detection(mag=19.0, limit=20.5, days_before=2.0, **facts):
    flux = flux_of(np.array([limit, mag]))
    table = {
        "mjd": [NOW - days_before, NOW],
        "flux": flux,
        "flux_err": [flux[0] / 5] * 2,
        "band": ["ztf_g"] * 2,
        "kind": ["limit", "detection"],
        **{name: [value] * 2 for name, value in facts.items()},
    }
    return rb.fit(table)


@pytest.mark.parametrize("seed", range(20))
def test_one_or_two_detections_get_every_part_of_the_forecast(seed):
    rng = np.random.default_rng(seed)
    count = rng.integers(1, 3)
    band = rng.choice([["ztf_g", "ztf_r"], ["lsst_i", "lsst_u"]])[rng.integers(2, size=count)]
    flux = flux_of(rng.uniform(13, 23) + rng.normal(0, 0.3, count))
    result = rb.fit(NOW + np.cumsum(rng.uniform(0.01, 5, count)), flux, flux / 12, band)
    assert (result.status, result.amplitude) == ("too_few_points", None)
    assert sum(getattr(result, f"p_{name}") for name in CLASSES) == pytest.approx(1)
    assert result.peak_mjd_lo < result.peak_mjd < result.peak_mjd_hi
    assert result.peak_mag_lo < result.peak_mag <= min(row["mag"] for row in result.outlook)
    mag, low, high = result.predict(NOW + np.array([-20, 0, 5, 12, 100]), band[0])
    assert ((low < mag) & (mag < high) & np.isfinite(high)).all()


def test_limits_alone_get_no_forecast():
    result = rb.fit([NOW], [2e4], [4e3], "ztf_g", kind="limit")
    assert (result.p_ia, result.peak_mjd) == (None, None)
    with pytest.raises(rb.RainbowError, match="too_few_points"):
        result.predict(NOW + 1, "ztf_g")


def test_a_source_that_has_just_appeared_will_brighten_and_is_known_less_well_further_ahead():
    result = first_detection(**IN_A_GALAXY)
    mag, low, high = result.predict(NOW + np.array([0, 2, 7]), "ztf_g")
    assert mag[0] == pytest.approx(19, abs=0.2)
    assert mag[2] < 18.7
    assert (np.diff(high - low) > 0).all()
    assert result.p_rising > 0.8


@pytest.mark.parametrize("mag", [17.5, 18.0, 19.0])
def test_a_precise_first_detection_well_above_its_limit_is_not_forecast_to_fade(mag):
    result = first_detection(mag, **IN_A_GALAXY)
    assert result.predict(NOW + 7, "ztf_g")[0] < mag


def test_the_surroundings_tell_a_stars_outburst_on_its_first_night():
    assert first_detection(17.5, **IN_A_GALAXY).p_star < 0.2
    assert first_detection(17.5, **ON_A_STAR).p_star > 0.8
