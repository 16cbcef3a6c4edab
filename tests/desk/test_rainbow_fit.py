"""RainbowFit beside the light-curve that is installed: the latest, or in `.ci/hosts` 0.10.4."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import broker_module as rb
from broker_module.brokers import fink
from tests.desk.photometry import supernova
from tests.needs import missing

pytestmark = pytest.mark.filterwarnings("ignore:.*experimental")

WAVELENGTHS = {"g": 4770.0, "r": 6231.0, "i": 7625.0}
BOLOMETRIC = ("bazin", "sigmoid", "linexp", "doublexp")
TEMPERATURE = ("constant", "sigmoid", "delayed_sigmoid")
T, M, SIGMA, BAND = CURVE = supernova(
    bands=list(WAVELENGTHS), model=rb.Model(passbands=WAVELENGTHS)
)


@pytest.fixture(scope="module")
def both():
    """For any options, our fitter and light-curve's."""
    try:
        from light_curve.light_curve_py import RainbowFit
    except ImportError:
        missing("light-curve is not installed")
    ours = fink.RainbowFit if version("light-curve") == "0.10.4" else rb.RainbowFit
    return lambda **options: [
        each.from_angstrom(WAVELENGTHS, **{"with_baseline": False, **options})
        for each in (ours, RainbowFit)
    ]


@pytest.fixture(params=[rb.RainbowFit, fink.RainbowFit], ids=["today", "fink"])
def fitter(request):
    return request.param.from_angstrom(WAVELENGTHS, with_baseline=False)


def chi_square(fitter, values):
    return np.sum(((fitter.model(T, BAND, *values[:-1]) - M) / SIGMA) ** 2)


@pytest.mark.parametrize(("bolometric", "temperature"), list(product(BOLOMETRIC, TEMPERATURE)))
@pytest.mark.parametrize("with_baseline", [False, True])
def test_our_parameters_mean_what_light_curves_do(both, bolometric, temperature, with_baseline):
    ours, theirs = both(bolometric=bolometric, temperature=temperature, with_baseline=with_baseline)
    assert (ours.names, ours.size) == (theirs.names, theirs.size)
    assert [ours.p[name] for name in ours.names] == [theirs.p[name] for name in ours.names]
    values = ours(*CURVE)
    expected = theirs.model(T, BAND, *values[:-1])
    np.testing.assert_allclose(ours.model(T, BAND, *values), expected, atol=1e-5 * M.max())
    if bolometric != "doublexp":  # for which light-curve's raises
        assert ours.peak_time(values) == pytest.approx(theirs.peak_time(values), abs=1e-3)


@pytest.mark.parametrize("bolometric", ["bazin", "linexp", "doublexp"])
def test_peak_time_is_where_the_flux_is_greatest(bolometric):
    fitter = rb.RainbowFit.from_angstrom(WAVELENGTHS, bolometric=bolometric, temperature="constant")
    values = fitter(*CURVE)
    times = np.arange(T[0], T[-1], 0.01)
    brightest = times[fitter.model(times, "g", *values).argmax()]
    assert fitter.peak_time(values) == pytest.approx(brightest, abs=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("bolometric", BOLOMETRIC)
def test_we_fit_as_well_as_light_curve(both, bolometric):
    ours, theirs = both(bolometric=bolometric)
    assert chi_square(theirs, ours(*CURVE)) < 1.001 * chi_square(theirs, theirs(*CURVE)) + 0.1


@pytest.mark.parametrize("limits", [False, True])
def test_finks_private_call_gives_light_curves_values_errors_and_covariance(both, limits):
    early = np.arange(len(T)) < 3 if limits else None
    given = {"t": T, "m": np.where(early, M + 3 * SIGMA, M), "sigma": SIGMA, "band": BAND}
    (values, errors, covariance), expected = (
        each._eval_and_get_errors(**given, upper_mask=early, return_covariance=True, debug=False)
        for each in both(temperature="constant")
    )
    assert (abs(values[:-1] - expected[0][:-1]) < 0.1 * expected[1]).all()
    assert values[-1] == pytest.approx(expected[0][-1], rel=0.01)
    np.testing.assert_allclose(errors, expected[1], rtol=0.1)
    correlation = covariance / np.outer(errors, errors)
    np.testing.assert_allclose(correlation, expected[2] / np.outer(*[expected[1]] * 2), atol=0.1)


def changed(array, index, value):
    array = array.astype(type(value))
    array[index] = value
    return array


FAULTS = {
    "unsorted": ((T[::-1], M, SIGMA, BAND), ValueError),
    "repeated time": ((changed(T, 1, T[0]), M, SIGMA, BAND), ValueError),
    "NaN time": ((changed(T, 3, np.nan), M, SIGMA, BAND), ValueError),
    "infinite flux": ((T, changed(M, 3, np.inf), SIGMA, BAND), ValueError),
    "NaN error": ((T, M, changed(SIGMA, 3, np.nan), BAND), ValueError),
    "no bands": ((T, M, SIGMA), ValueError),
    "unknown band": ((T, M, SIGMA, changed(BAND, 3, "z")), TypeError),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_program_catches_the_exceptions_that_it_did(both, fault):
    arguments, exception = FAULTS[fault]
    for each in both():
        with pytest.raises(exception):
            each(*arguments)


@pytest.mark.parametrize("curve", [[each[:7] for each in CURVE], (T, 0 * M, SIGMA, BAND)])
def test_a_failed_fit_raises_or_is_filled(fitter, curve):
    with pytest.raises(RuntimeError, match="Fitting failed"):
        fitter(*curve)
    assert fitter(*curve, fill_value=-9.0).tolist() == [-9.0] * 7
    rows = fitter.many([CURVE, curve], fill_value=-9.0)
    assert rows.tolist() == [fitter(*CURVE).tolist(), [-9.0] * 8]


def test_each_release_has_its_names():
    common = ["reference_time", "amplitude", "rise_time", "fall_time"]
    today, finks = (each.from_nm({"g": 477}).names for each in (rb.RainbowFit, fink.RainbowFit))
    assert today == [*common, "T", "T_amplitude", "t_color", "baseline_g"]
    assert finks == [*common, "Tmin", "Tmax", "t_color", "baseline_g"]


@pytest.mark.parametrize(
    "option", [{"spectral": "logparabola"}, {"bolometric": object()}, {"optimizer": "ceres"}]
)
def test_an_option_that_we_lack_is_refused_by_name(option):
    with pytest.raises(rb.InputError, match=f"has no {next(iter(option))}="):
        rb.RainbowFit.from_angstrom(WAVELENGTHS, **option)


@given(st.floats(-20, 10), st.floats(-60_000, 2.4e6), st.permutations(range(len(T))))
def test_neither_units_nor_order_move_the_fit(decades, days, order):
    fitter = rb.RainbowFit.from_angstrom(WAVELENGTHS, with_baseline=False)
    unit = 10**decades
    columns = (each[order] for each in (T + days, M * unit, SIGMA * unit, BAND))
    values = fitter(*columns, sorted=False)
    values[fitter.p.reference_time] -= days
    values[fitter.p.amplitude] /= unit
    expected, errors = fitter.fit_and_get_errors(*CURVE)
    assert (abs(values[:-1] - expected[:-1]) < 0.05 * errors).all()


@given(
    st.sampled_from(BOLOMETRIC),
    st.booleans(),
    st.lists(st.tuples(st.integers(0, 2), st.integers(0, len(T) - 1), st.floats()), max_size=5),
)
def test_any_numbers_give_a_finite_fit_or_the_fill_value(bolometric, with_baseline, changes):
    points = np.array([T, M, SIGMA])
    for row, column, value in changes:
        points[row, column] = value
    options = {"bolometric": bolometric, "with_baseline": with_baseline}
    fitter = rb.RainbowFit.from_angstrom(WAVELENGTHS, **options)
    assert np.isfinite(fitter(*points, BAND, sorted=False, check=False, fill_value=-9.0)).all()


def test_pickles_and_threads_give_the_same_numbers(fitter):
    curves = [[each[:length] for each in CURVE] for length in range(12, len(T))] * 3
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(pickle.loads(pickle.dumps(fitter)), *zip(*curves)))
    np.testing.assert_array_equal(found, fitter.many(curves))
