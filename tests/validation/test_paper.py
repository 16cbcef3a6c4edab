import importlib.util
import re
from types import SimpleNamespace

import numpy as np
import pytest
from click.testing import CliRunner

from broker_module.model.passbands import built_in
from broker_module.photometry import BANDS, POINT
from tests.needs import missing


@pytest.fixture(autouse=True)
def _peers():
    for name in ("light_curve", "sklearn", "matplotlib"):
        if not importlib.util.find_spec(name):
            missing(f"{name} is not installed")


@pytest.mark.slow
def test_a_quick_run_writes_every_experiment(data, tmp_path):
    from validation.paper.__main__ import EXPERIMENTS, main

    page = tmp_path / "validation.md"
    assert "give -o" in CliRunner().invoke(main, [str(data), "--quick"]).output
    outcome = CliRunner().invoke(
        main, [str(data), "--quick", "-o", str(page)], catch_exceptions=False
    )
    assert outcome.exit_code == 0, outcome.output
    text = page.read_text(encoding="utf-8")
    assert text.count("\n## ") == len(EXPERIMENTS) + 1
    pictures = re.findall(r"!\[.*\]\((.*)\)", text)
    assert [(tmp_path / picture).is_file() for picture in pictures] == [True] * 5


def test_two_whole_bins_are_held_out_and_never_the_last():
    from validation.paper.samples import LSST_GRI, generator, hold_out

    curve = np.zeros(66, POINT)
    curve["mjd"], curve["detected"] = 60000 + np.arange(66) // 3, np.arange(66) >= 15
    curve["band"] = BANDS.index("lsst_g") + np.arange(66) % 3
    for draw in range(20):
        _, kept, hidden = hold_out(0, curve, LSST_GRI, generator(draw))
        assert (len(kept), len(hidden)) == (36, 30)
        assert 60005 <= hidden["mjd"].min() < hidden["mjd"].max() < 60020
    assert hold_out(0, curve[:50], LSST_GRI, generator(0)) is None


def test_light_curve_gets_the_wavelengths_of_our_passbands():
    from validation.paper.peers import WAVELENGTHS

    ours = {name: built_in()[name].effective_wavelength for name in WAVELENGTHS}
    assert ours == pytest.approx(WAVELENGTHS, rel=0.002)


def test_the_metrics_are_the_papers():
    from validation.paper.classification import mcnemar
    from validation.paper.held_out import nrmseo
    from validation.paper.peak_times import gaussian

    points = np.zeros(2, POINT)
    points["flux"], points["flux_err"] = [2, -3], [2, 3]
    assert nrmseo(SimpleNamespace(flux=lambda _: 0), points) == pytest.approx(2**-0.5)
    assert nrmseo(SimpleNamespace(flux=lambda _: np.nan), points) == np.inf
    assert (mcnemar(35, 71), mcnemar(65, 113)) == pytest.approx((11.56, 12.41), abs=0.01)
    errors = np.r_[np.random.default_rng(0).normal(1, 3, 5000), [200] * 500, np.nan]
    assert gaussian(errors) == pytest.approx((1, 3), abs=0.15)
