import numpy as np
import pytest
from astropy.cosmology import Planck18

import broker_module as rb
from broker_module.fitting.black_body import COLOUR_SCATTER
from broker_module.forecast.weights import prior
from tests.fitting.curves import PEAK, TRUTH, plus, supernova

T0 = TRUTH["t0"]
STEADY = {**TRUTH, "temp_min": 12_000.0}


def test_a_young_source_has_the_temperature_of_its_last_night():
    curve = supernova(stop=15)
    result = rb.fit(**curve)
    assert result.temperature_mjd == pytest.approx(curve["mjd"][-1])
    assert result.temperature == pytest.approx(result.temperature_at(result.temperature_mjd))
    assert result.peak_temperature == pytest.approx(result.temperature_at(result.peak_blue_mjd))


def test_years_of_blank_sky_do_not_move_the_temperatures_date():
    result = rb.fit(**supernova(stop=1000, step=3))
    assert T0 + 40 < result.temperature_mjd < T0 + 80


def test_the_temperature_stays_with_the_last_colour_when_one_band_stops():
    curve = supernova()
    kept = (curve["band"] == "ztf_r") | (curve["mjd"] < T0 + 10)
    result = rb.fit(**{name: column[kept] for name, column in curve.items()})
    assert T0 + 5 < result.temperature_mjd < T0 + 17


def test_one_colour_of_light_gives_no_temperature_or_luminosity():
    curve = supernova()
    curve = {name: column[curve["band"] == "ztf_r"] for name, column in curve.items()}
    result = rb.fit(**plus(curve, 6, PEAK, "lsst_r"), redshift=0.05)
    assert result.status == "ok"
    assert {result.temperature, result.peak_temperature, result.peak_luminosity} == {None}


def test_a_source_is_hotter_than_its_error_allows_one_time_in_six():
    model, rng, curve = rb.Model(), np.random.default_rng(0), supernova(stop=30, noise=0.04)
    sigmas = []
    for shape in rng.multivariate_normal(*prior(model), 300):  # supernovae of the usual kinds
        truth = np.r_[0, T0, shape[1:]]
        flux = model.evaluate(truth, curve["mjd"], curve["band"]).flux
        flux[curve["band"] == "ztf_g"] *= rng.lognormal(0, COLOUR_SCATTER)  # lines and dust
        result = rb.fit(
            **{**curve, "flux": rng.normal(PEAK * flux / flux.max(), curve["flux_err"])}
        )
        if result.peak_temperature:
            dates = [result.temperature_mjd, result.peak_blue_mjd]
            fitted = [result.temperature, result.peak_temperature]
            misses = model.evaluate(truth, dates, "ztf_g").temperature - fitted
            sigmas.append(misses / [result.temperature_err, result.peak_temperature_err])
    assert len(sigmas) > 280
    # The error is that of the hot side. The cool side is narrower, so it holds more often.
    assert np.mean(np.greater(sigmas, 1), axis=0) == pytest.approx([0.16, 0.16], abs=0.06)
    assert np.all(np.mean(np.less(sigmas, -1), axis=0) < 0.2)


@pytest.mark.parametrize("redshift", [0.01, 0.3, 2.0])
def test_a_redshift_gives_the_black_bodys_luminosity_radius_and_absolute_magnitude(redshift):
    model = "bazin+constant"
    result = rb.fit(**supernova(model=model, truth=STEADY), model=model, redshift=redshift)
    distance = Planck18.luminosity_distance(redshift).to_value("cm")
    luminosity = 4 * np.pi * distance**2 * result.bolometric_at(result.peak_bolometric_mjd)
    assert result.peak_luminosity == pytest.approx(luminosity, rel=0.005)

    kelvin = result.peak_temperature * (1 + redshift)
    area = 4 * np.pi * result.peak_radius**2
    assert area * 5.670374e-5 * kelvin**4 == pytest.approx(result.peak_luminosity)
    frequency = 2.998e18 / 4380  # Bessell's B
    planck = 2 * 6.626e-27 * frequency**3 / 2.998e10**2 / np.expm1(4.799e-11 * frequency / kelvin)
    at_ten_parsecs = np.pi * planck * (result.peak_radius / 3.0857e19) ** 2
    assert result.peak_abs_mag == pytest.approx(-2.5 * np.log10(at_ten_parsecs) - 48.6, abs=0.02)


def test_a_redshift_changes_the_forecast_and_the_rest_frame_but_not_the_fit():
    forecast = ("p_", "class_peaks", "outlook", "peak_mjd", "peak_mag", "oddity")
    for curve in (supernova(), supernova(stop=2)):
        plain, distant = rb.fit(**curve).to_dict(), rb.fit(**curve, redshift=0.6).to_dict()
        changed = {name for name in plain if plain[name] != distant[name]}
        assert {name for name in changed if not name.startswith(forecast)} == {
            *("redshift", "redshift_origin", "peak_blue_mjd", "peak_blue_mjd_err"),
            *("peak_abs_mag", "peak_luminosity", "peak_radius"),
        }
        assert plain["peak_abs_mag"] is None


def two_bumps(dt, second):
    return np.exp(-((dt / 12) ** 2)) + second * np.exp(-(((dt - 44) / 4) ** 2))


@pytest.mark.parametrize("second", [0.8, 1.1])
def test_the_higher_of_a_users_two_bumps_is_the_peak(second):
    term = rb.Term(two_bumps, [rb.Parameter("second", 1, factor=2)], lead=20)
    model = rb.Model(bolometric=term, temperature="constant", preset="paper")
    curve = supernova(step=1, model=model, truth={**STEADY, "second": second})
    result = rb.fit(**curve, model=model)
    expected = pytest.approx(T0 + (44 if second > 1 else 0), abs=0.2)
    assert [result.peak_blue_mjd, result.peak_bolometric_mjd] == [expected] * 2
    assert [peak["mjd"] for peak in result.band_peaks] == [expected] * 2
