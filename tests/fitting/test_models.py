"""Replaceable terms, baselines and the paper's preset, all through the one solver."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import broker_module as rb
from tests.fitting.curves import PEAK, TRUTH, plus, supernova
from tests.pages import examples_of

MORE = {"contrast": 1.1, "t_delay": 10.0, "uv_cutoff": 3600.0}


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("sigmoid+constant", {}),
        ("linexp", {"t_rise": 12.0}),
        ("doublexp+delayed_logistic", {"t_rise": 14.0}),
        ("planck_uv", {}),
        ("effective", {}),
        ("paper", {}),
    ],
)
def test_each_built_in_model_fits_its_own_curves(name, changes):
    curve = supernova(model=name, truth={**TRUTH, **MORE, **changes})
    result, model = rb.fit(**curve, model=name), rb.Model.named(name)
    assert (result.status, result.model) == ("ok", model.name)
    assert result.chi2 < 1.3 * len(curve["mjd"])
    assert tuple(p["name"] for p in result.parameters) == model.parameter_names
    assert (result.peak_mjd, result.forecast_version) == (None, None)
    assert (result.peak_bolometric_mjd is None) == name.startswith("sigmoid")
    assert rb.Model.named(result.model).terms == model.terms


def test_baselines_are_fitted_per_band():
    curve = supernova(start=-15, stop=120)
    curve["flux"] += np.where(curve["band"] == "ztf_g", 0.3, -0.1) * PEAK
    result = rb.fit(**curve, model="baselines")
    found = {p["name"]: p["value"] / PEAK for p in result.parameters}
    assert [found["baseline_ztf_g"], found["baseline_ztf_r"]] == pytest.approx(
        [0.3, -0.1], abs=0.01
    )
    model = result.flux(curve["mjd"], curve["band"])
    np.testing.assert_allclose(model, curve["flux"], atol=0.04 * PEAK)


def test_the_papers_preset_cleans_nothing_and_keeps_to_its_bounds():
    curve = plus(supernova(truth={**TRUTH, "temp_min": 9000, "temp_delta": -4000}), 60.2, PEAK)
    result = rb.fit(**curve, model="paper")
    misses = (result.flux(curve["mjd"], curve["band"]) - curve["flux"]) / curve["flux_err"]
    assert result.n_rejected == 0
    assert result.chi2 == pytest.approx(misses @ misses)
    assert (result.temp_delta, "at_limit" in result.flags) == (0, True)


def test_the_manuals_own_term_fits_by_file_and_by_object(tmp_path, monkeypatch):
    term, use = examples_of("models.md")[-2:]
    (tmp_path / "my_terms.py").write_text(term)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    truth = {**TRUTH, "t_plateau": 50.0, "t_drop": 4.0}
    curve = supernova(stop=90, model="my_terms.py:PLATEAU", truth=truth)
    names = {"rb": rb, "points": curve}
    exec(use, names)
    found = {p["name"]: p["value"] for p in names["result"].parameters}
    assert found["t_plateau"] == pytest.approx(50, abs=1.5)
    assert names["result"].model == "plateau+logistic+planck"


def _power_law(kelvin, wavelength, index):
    return (wavelength / 5000) ** index


def test_a_users_spectrum_is_averaged_over_the_band():
    spectrum = rb.Term(_power_law, [rb.Parameter("index", 0, spread=2)])
    model = rb.Model(temperature="constant", spectrum=spectrum)
    result = rb.fit(**supernova(model=model, truth={**TRUTH, "index": -1.5}), model=model)
    assert result.parameters[-1]["value"] == pytest.approx(-1.5, abs=0.1)


def test_a_term_that_cannot_work_is_refused_with_the_cause():
    with pytest.raises(rb.InputError, match="must take"):
        rb.Model(bolometric=rb.Term(_power_law, [rb.Parameter("index", 0, spread=2)]))
    with pytest.raises(rb.InputError, match="factor above 1"):
        rb.Parameter("t_rise", 3)
    with pytest.raises(rb.InputError, match="cannot compile"):
        rb.fit(**supernova(), model=rb.Model(bolometric=rb.Term(lambda dt: Path(dt), [])))


def test_a_model_survives_pickling_without_its_addresses():
    model = rb.Model("linexp", baselines=True)
    expected = rb.fit(**supernova(), model=model).to_dict()
    copy = pickle.loads(pickle.dumps(model))
    assert "layout" not in vars(copy)
    assert rb.fit(**supernova(), model=copy).to_dict() == expected
