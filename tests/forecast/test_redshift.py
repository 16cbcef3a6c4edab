"""What a redshift, and its error, do to the forecast."""

import numpy as np
import pytest

from broker_module.schema.classes import CLASS_NAMED
from tests.forecast.curves import fit
from tests.training.supernovae import supernova

YOUNG = supernova(np.arange(-12, -6, 2.0))  # at a redshift of 0.05 it will be a usual SN Ia


def test_a_source_too_luminous_for_a_type_ia_is_not_called_one():
    assert fit(YOUNG, redshift=0.055).p_ia > 0.8
    assert fit(YOUNG, redshift=0.25).p_ia < 0.3
    assert fit(YOUNG, redshift=0.012).p_ia < fit(YOUNG).p_ia - 0.2


def test_a_doubtful_redshift_counts_for_less():
    alone = fit(YOUNG).p_ia
    exact, rough = (fit(YOUNG, redshift=0.25, redshift_err=err).p_ia for err in (None, 0.1))
    assert abs(rough - alone) < abs(exact - alone) / 2


def test_a_nearby_source_that_is_still_dim_has_further_to_rise():
    near, far = (fit(YOUNG[:2], redshift=redshift) for redshift in (0.02, 0.09))
    assert near.peak_mag < far.peak_mag - 0.3


@pytest.mark.parametrize("redshift", [0.0, -0.001])
def test_a_redshift_that_gives_no_distance_is_not_used(redshift):
    assert fit(YOUNG, redshift=redshift).p_ia == fit(YOUNG).p_ia


@pytest.mark.public_curves
def test_at2018cow_is_no_star_at_its_distance(at2018cow):
    start = at2018cow["mjd"][at2018cow["detected"]][0]
    for days in (10, 20, 40):
        result = fit(at2018cow[at2018cow["mjd"] < start + days], redshift=0.0141)
        assert result.p_star < 0.1
        assert result.p_fast > CLASS_NAMED["fast"].threshold
