"""What is odd, and what only looks so."""

import numpy as np
import pytest

from broker_module.filters import ODD
from broker_module.forecast.oddity import EXPLAINED, REASONS
from broker_module.photometry import BANDS, unknown_context
from broker_module.results.stages import fit_curves
from broker_module.schema.fields import REDSHIFT_ORIGINS
from broker_module.training.datasets.sample import join
from tests.forecast.curves import CUTS, fit
from tests.training.supernovae import PEAK_MJD, supernova

REDSHIFT = 0.06  # at which these peak near -19.4


def usual(seed=0, last=45):
    return supernova(np.arange(-13, last, 2.5), flux=3e5, seed=seed)


def times(points, gain):
    points = points.copy()
    points["flux"] *= gain
    points["flux_err"] *= gain
    return points


def judged(curves, **known):
    """The oddity of each curve, and its reason."""
    context = unknown_context(len(curves))
    for name, value in known.items():
        context[name] = value
    fits = fit_curves(join(curves), context)
    return fits.records["oddity"], [REASONS[k] for k in fits.outlooks.verdicts["reason"]]


def phases(points):
    return points["mjd"] - PEAK_MJD


def in_g(points):
    return points["band"] == BANDS.index("ztf_g")


def test_an_ordinary_supernova_is_never_odd():
    for redshift in (np.nan, REDSHIFT):
        oddities, reasons = judged(CUTS, redshift=redshift)
        assert 0 <= np.nanmin(oddities) <= np.nanmax(oddities) < ODD
        assert [bool(reason) for reason in reasons] == list(oddities >= EXPLAINED)


@pytest.mark.parametrize(
    ("reason", "gain"),
    [
        ("rising again", lambda p: 1 + 4 * np.exp(-0.5 * ((phases(p) - 35) / 4) ** 2)),
        ("too blue", lambda p: np.where(in_g(p), 2.5, 1)),
        ("too red", lambda p: np.where(in_g(p), 1, 4)),
    ],
)
def test_a_bent_one_is_odd_and_says_how(reason, gain):
    points = usual()
    [oddity], [given] = judged([times(points, gain(points))])
    assert oddity > ODD
    assert reason in given


def test_a_lensed_one_is_too_bright_only_if_its_redshift_is_sure():
    result = fit(usual(), redshift=4 * REDSHIFT)
    assert result.oddity > ODD
    assert result.oddity_reason.startswith("too bright")
    for doubt in ({"redshift_err": 0.05}, {"redshift_origin": REDSHIFT_ORIGINS.index("host")}):
        assert judged([usual()], redshift=4 * REDSHIFT, **doubt)[0] < ODD


@pytest.mark.parametrize("factor", [0.2, 0.5, 2, 5])
def test_one_wild_point_is_not_odd_wherever_it_falls(factor):
    points = usual()
    places = np.arange(len(points))
    curves = [times(points, np.where(places == wild, factor, 1)) for wild in places]
    assert judged(curves, redshift=REDSHIFT)[0].max() < ODD


def test_a_tail_that_the_model_misses_is_not_an_unusual_shape():
    tail = supernova([110.0], fall=60)[:1]
    [oddity], _ = judged([np.append(usual(last=30), times(tail, 3e4 / tail["flux"]))])
    assert oddity < ODD


def test_few_points_are_not_odd():
    rng = np.random.default_rng(0)
    points = usual()
    curves = [points[np.sort(rng.choice(len(points), 4, replace=False))] for _ in range(300)]
    oddities, _ = judged(curves, redshift=REDSHIFT)
    assert np.isfinite(oddities).mean() > 0.8
    assert np.mean(oddities >= ODD) <= 0.02


def test_bands_that_were_seen_on_different_nights_make_no_colour():
    points = usual()
    _, [reason] = judged([points[in_g(points) == (abs(phases(points)) < 10)]])
    assert "blue" not in reason


def residuals(days, flux, seed):
    """What a flawed template leaves, on those days from the supernova's peak."""
    points = usual()[:2][np.arange(2 * len(days)) % 2]
    points["mjd"] = PEAK_MJD + np.repeat(days, 2) + 0.04 * ~in_g(points)
    points["flux_err"] = 0.12 * flux
    points["flux"] = np.random.default_rng(seed).normal(flux, 0.18 * flux, len(points))
    return points


@pytest.mark.parametrize(
    "days", [[-250, -170, -120], [250, 253], np.arange(-290, -120, 2), np.arange(200, 330, 2)]
)
def test_bad_subtractions_before_or_after_are_not_odd(days):
    curves = [np.append(usual(seed), residuals(days, 6e4, seed)) for seed in range(30)]
    oddities, _ = judged([np.sort(curve, order="mjd") for curve in curves])
    assert np.mean(oddities >= ODD) <= 0.1  # now and then, cleaning takes them for the supernova


def test_the_steady_flux_of_a_flawed_template_is_not_odd():
    curves = [residuals(np.arange(0, 700, 4), 6e4, seed) for seed in range(20)]
    assert not (judged(curves)[0] >= ODD).any()


def test_a_second_outburst_is_odd():
    again = usual(1)
    again["mjd"] += 220
    [oddity], [reason] = judged([np.append(usual(), again)])
    assert oddity > ODD
    assert reason.startswith("another outburst")


def test_a_bogus_source_has_no_oddity():
    points = usual()
    bent = times(points, np.where(in_g(points), 2.5, 1))
    [oddity], [reason] = judged([bent], real_bogus=0.05)
    assert np.isnan(oddity)
    assert not reason


def test_a_curve_is_judged_alike_in_any_company():
    long = supernova(np.arange(-13, 400, 1.0), fall=150)
    together, _ = judged([long, *CUTS])
    alone = [judged([curve])[0][0] for curve in (long, *CUTS)]
    np.testing.assert_array_equal(together, alone)
