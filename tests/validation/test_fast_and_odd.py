"""The real sources, and the figures, that docs/oddity.md stands on."""

import numpy as np
import pytest

from broker_module.filters import ODD
from broker_module.forecast.oddity import REASONS
from broker_module.model.rainbow import DEFAULT_MODEL
from broker_module.training.datasets import load
from validation import fast, fast_surveys, oddity, oddity_bends


@pytest.fixture(scope="module")
def ztf(data):
    return load(data, "ztf_supernovae")


@pytest.fixture(scope="module")
def held_out(ztf):
    sources = oddity.supernovae(ztf, "test")
    return [
        source
        for source in sources
        if len(oddity_bends.detections(source)) >= 10 and source.place["redshift"] > 0
    ][:400]


def share_odd(sources, change):
    rng = np.random.default_rng(0)
    changed = [change(source, rng) for source in sources]
    return np.mean(oddity.last_oddities(changed, DEFAULT_MODEL) >= ODD)


def test_the_lensed_sn_zwicky_is_too_bright(ztf):
    zwicky = oddity.sources_of(ztf, ztf.objects["name"] == "2022qmx")
    fits = oddity.at_last_alert(zwicky, DEFAULT_MODEL)
    assert fits.records["oddity"][0] > ODD
    assert REASONS[fits.outlooks.verdicts["reason"][0]].startswith("too bright")
    assert oddity.last_oddities(zwicky, DEFAULT_MODEL, with_redshift=False)[0] < ODD


def test_few_real_supernovae_are_odd_and_half_of_the_bent_ones(held_out):
    assert share_odd(held_out, lambda source, rng: source) < 0.03
    assert np.mean([share_odd(held_out, bend) for bend in oddity_bends.BENDS.values()]) > 0.5


@pytest.mark.parametrize("fault", oddity_bends.FAULTS)
def test_a_fault_seldom_makes_a_real_supernova_odd(held_out, fault):
    assert share_odd(held_out, oddity_bends.FAULTS[fault]) < 0.06


@pytest.mark.parametrize("name", fast.REAL)
@pytest.mark.parametrize("survey", [("ztf", "gri", 20.5), ("lsst", "ugrizy", 24.0)])
def test_a_real_fast_transient_passes_within_a_week(data, name, survey):
    source = fast_surveys.replayed(data, name, *survey)
    assert fast.alerts_of([source], fast.Trial(DEFAULT_MODEL), False, 7)["passes"].any()
