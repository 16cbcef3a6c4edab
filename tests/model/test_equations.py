"""The compiled model against the paper's equations, written out plainly."""

import numpy as np
import pytest

import broker_module as rb
from broker_module.model.passbands import built_in
from broker_module.photometry import BANDS

H, K, C, SIGMA = 6.62607015e-34, 1.380649e-23, 299792458.0, 5.670374419e-8
DAYS = np.linspace(-25, 120, 70) + 0.123
PAPER = {"amplitude": 3.0, "t0": 1.5, "t_rise": 4.0, "t_fall": 30.0, "k_sig": 6.0}
MODELS = [
    "default",
    "paper",
    "sigmoid+constant",
    "linexp+delayed_logistic",
    "doublexp+logistic+planck_uv",
    "effective",
]


def by_quadrature(p, days, band, dimming=lambda wavelength: 1):
    dt = days[:, None] - p["t0"]
    bolometric = p["amplitude"] * np.exp(-dt / p["t_fall"]) / (1 + np.exp(-dt / p["t_rise"]))
    kelvin = p["temp_min"] + p["temp_delta"] / (1 + np.exp(dt / p["k_sig"]))
    wavelength = np.linspace(band.wavelength[0], band.wavelength[-1], 8001)
    nu = C / (wavelength * 1e-10)
    planck = 2 * H * nu**3 / C**2 / np.expm1(H * nu / K / kelvin) * dimming(wavelength)
    weight = np.interp(wavelength, band.wavelength, band.transmission) / nu * np.gradient(nu)
    return 1e15 * np.pi * planck / (SIGMA * kelvin**4) * bolometric @ weight / weight.sum()


@pytest.mark.parametrize("band", BANDS)
@pytest.mark.parametrize(("late", "excess"), [(2500, 4000), (6000, 60_000), (12_000, -5000)])
def test_fluxes_match_direct_quadrature(band, late, excess):
    p = {**PAPER, "temp_min": late, "temp_delta": excess}
    expected = by_quadrature(p, DAYS, built_in()[band])
    np.testing.assert_allclose(rb.Model().flux(p, DAYS, band), expected, rtol=1e-4)


def test_the_papers_parametrisation_is_the_same_curve_and_also_allows_one_with_no_peak():
    paper, band = rb.Model(preset="paper"), built_in()["lsst_r"]
    for rise in (4.0, 50.0):
        p = {**PAPER, "t_rise": rise, "temp_min": 5000, "temp_delta": 7000}
        expected = by_quadrature(p, DAYS, band)
        np.testing.assert_allclose(paper.flux(p, DAYS, "lsst_r"), expected, rtol=1e-4)


@pytest.mark.parametrize("band", ["lsst_u", "ztf_g", "atlas_o"])
def test_ultraviolet_suppression_is_integrated_over_the_band(band):
    p = {**PAPER, "temp_min": 6000, "temp_delta": 7000, "uv_cutoff": 3800}
    expected = by_quadrature(p, DAYS, built_in()[band], lambda w: np.exp(-((3800 / w) ** 6)))
    flux = rb.Model(spectrum="planck_uv").flux(p, DAYS, band)
    np.testing.assert_allclose(flux, expected, rtol=2e-3)


def test_effective_wavelength_is_a_narrow_band_of_the_users_own():
    centre = built_in()["ztf_g"].effective_wavelength
    own = rb.Model(passbands={"narrow": rb.Passband([centre - 1, centre, centre + 1], [0, 1, 0])})
    p = {**PAPER, "temp_min": 4000, "temp_delta": 7000}
    effective = rb.Model(integrate=False).flux(p, DAYS, "ztf_g")
    np.testing.assert_allclose(effective, own.flux(p, DAYS, "narrow"), rtol=1e-6)
    assert np.abs(effective / own.flux(p, DAYS, "ztf_g") - 1).max() > 0.01


@pytest.mark.parametrize("name", MODELS)
def test_jacobian_matches_finite_differences(name):
    model, rng = rb.Model.named(name), np.random.default_rng(0)
    for _ in range(10):
        terms = [rng.normal(p.coordinate(p.typical), p.width / 2) for p in model.parameters]
        x, bands = np.array([0.3, rng.normal(), *terms]), rng.choice(BANDS, len(DAYS))
        found = model.evaluate(x, DAYS, bands)
        for row, nudge in zip(found.jacobian, 1e-5 * np.diag(np.maximum(np.abs(x), 1))):
            change = model.evaluate(x + nudge, DAYS, bands).flux
            change -= model.evaluate(x - nudge, DAYS, bands).flux
            expected = change / (2 * nudge.sum())
            np.testing.assert_allclose(row, expected, atol=1e-4 * np.abs(expected).max())


@pytest.mark.parametrize(
    ("wavelength", "transmission", "cause"),
    [
        ([400, 500], [1, 1], "Angstrom"),
        ([4000, 5000], [0, 0], "positive"),
        ([4000], [1, 1], "each"),
    ],
)
def test_a_bad_passband_is_refused(wavelength, transmission, cause):
    with pytest.raises(rb.InputError, match=cause):
        rb.Passband(wavelength, transmission)
