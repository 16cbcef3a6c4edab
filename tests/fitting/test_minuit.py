import numpy as np
import pytest

import broker_module as rb
from broker_module.fitting.minuit import Objective
from broker_module.results.stages import recipe_of
from tests.desk.photometry import TRUTH, supernova


@pytest.mark.parametrize("model", ["default", "paper", "bazin+constant+baselines"])
def test_migrad_confirms_the_solvers_minimum(model):
    result = rb.fit(*supernova(), model=model, ebv=0.1)
    objective = Objective(result.fits, recipe_of(result.fits.model))
    assert -1e-3 < objective(objective.solved) - objective.migrad().fval < 0.5


def test_under_the_paper_preset_the_objective_is_the_plain_chi_square():
    mjd, flux, error, band = supernova()
    result = rb.fit(mjd, flux, error, band, model="paper")
    objective = Objective(result.fits, recipe_of(result.fits.model))
    values = np.array([TRUTH[name] for name in objective.names])
    values[:2] = values[0] * TRUTH["flux_norm"] / result.flux_norm, values[1] - objective.origin_mjd
    expected = np.sum(((rb.Model().flux(TRUTH, mjd, band) - flux) / error) ** 2)
    assert objective(values) == pytest.approx(expected, rel=1e-6)
    assert objective.migrad({**TRUTH, "t_rise": 5}).fval == pytest.approx(result.chi2, abs=0.1)


def test_minos_errors_match_the_covariance_where_the_fit_is_well_constrained():
    result = rb.fit_minuit(*supernova(), model="paper")
    assert result.chi2 == pytest.approx(result.minuit.fval)
    assert result.t_fall == pytest.approx(result.minuit.values["t_fall"], rel=1e-9)
    for name in ("t0", "t_rise", "t_fall", "temp_min"):
        lower, upper = result.minos[name]
        assert (-lower, upper) == pytest.approx([getattr(result, f"{name}_err")] * 2, rel=0.3)


def test_minos_errors_are_lopsided_on_a_rising_curve():
    result = rb.fit_minuit(*(column[:8] for column in supernova()))
    lower, upper = result.minos["t_fall"]
    assert upper > -1.3 * lower > 0
    assert result.peak_mjd_lo < result.peak_mjd < result.peak_mjd_hi


def test_what_the_solver_set_aside_stays_aside():
    mjd, flux, error, band = supernova()
    flux[20] *= 6
    ours, minuit = rb.fit(mjd, flux, error, band), rb.fit_minuit(mjd, flux, error, band)
    assert minuit.n_rejected == ours.n_rejected == 1
    assert minuit.t_fall == pytest.approx(ours.t_fall, rel=0.02)


def test_a_curve_with_no_fit_has_no_errors():
    result = rb.fit_minuit(*(column[:2] for column in supernova()))
    assert (result.status, result.minos, result.minuit) == ("too_few_points", {}, None)
