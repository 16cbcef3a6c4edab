"""Forecast files. format_1.npz is the one that release 0.1.0 shipped, made by its `train`."""

from pathlib import Path

import numpy as np
import pytest

from broker_module.errors import InputError
from broker_module.forecast.inputs import BAND_FEATURES, FEATURES
from broker_module.forecast.outputs import BAND_OUTPUTS, OUTPUTS
from broker_module.forecast.weights import BUILT_IN, built_in, read_forecast
from broker_module.model.rainbow import Model
from tests.forecast.curves import CUTS, fit
from tests.training.supernovae import PEAK_MJD

FORMAT_1 = Path(__file__).with_name("format_1.npz")


@pytest.mark.parametrize(
    ("cut", "as_released"),  # the date, its interval, p_rising and peak_mag that 0.1.0 gave
    [
        (0, (-0.94544, -3.03627, 0.95197, 0.99832, 17.82355)),
        (6, (0.73930, 0.38583, 1.09590, 0.001, 17.70120)),
        (21, (0.74039, 0.44039, 1.04039, 0.001, 17.71686)),
    ],
)
def test_a_file_of_format_1_gives_what_it_gave_and_nothing_else(cut, as_released):
    result = fit(CUTS[cut], model=Model(calibration=FORMAT_1))
    dates = np.subtract([result.peak_mjd, result.peak_mjd_lo, result.peak_mjd_hi], PEAK_MJD)
    assert (*dates, result.p_rising, result.peak_mag) == pytest.approx(as_released, abs=1e-3)
    assert result.forecast_version == "1.828542e5"
    lacking = ("p_ia", "p_star", "class_peaks", "outlook", "peak_mag_lo", "peak_mag_hi")
    assert [result.to_dict()[name] for name in lacking] == [None] * len(lacking)


def test_the_shipped_file_names_and_explains_every_input_and_output():
    tables = (FEATURES, OUTPUTS, BAND_FEATURES, BAND_OUTPUTS)
    with np.load(BUILT_IN) as file:
        legends = [file[f"{a}_{b}"] for a in ("curve", "band") for b in ("inputs", "outputs")]
    for table, legend in zip(tables, legends):
        assert tuple(legend[:, 0].astype(str)) == table.names
        assert len(set(table.names)) == len(table.names)
        assert all(legend[:, 2])


def test_a_file_is_read_by_name_and_may_lack_inputs_and_outputs(tmp_path):
    whole, net = built_in(), built_in().curve_network
    rows = [k for k, name in enumerate(net.inputs) if name != "known_star"][::-1]
    columns = [k for k, name in enumerate(net.outputs) if name != "peak_faint_width"][::-1]
    shuffled = net._replace(
        inputs=tuple(np.take(net.inputs, rows)),
        outputs=tuple(np.take(net.outputs, columns)),
        low=net.low[rows],
        high=net.high[rows],
        layers=[net.layers[0][[*rows, -1]], *net.layers[1:-1], net.layers[-1][:, columns]],
    )
    whole._replace(curve_network=shuffled).save(tmp_path / "own.npz")
    own, stock = fit(CUTS[2], model=Model(calibration=tmp_path / "own.npz")), fit(CUTS[2])
    assert (own.peak_mjd, own.p_ia, own.outlook) == (stock.peak_mjd, stock.p_ia, stock.outlook)
    assert own.peak_mag_hi is None


def test_a_forecast_is_refused_for_another_model():
    with pytest.raises(InputError, match=r"trained for bazin\+logistic\+planck, not for linexp"):
        fit(CUTS[2], model=Model("linexp", calibration=BUILT_IN))


@pytest.mark.parametrize(
    ("path", "change", "message"),
    [
        (BUILT_IN, {"format": 3}, "train it again"),
        (BUILT_IN, {"curve_layer_1": np.zeros((3, 3))}, "wrong shapes"),
        (BUILT_IN, {"band_layer_0": np.zeros(3)}, "wrong shapes"),
        (BUILT_IN, {"band_inputs": np.array([[b"novelty", b"", b""]])}, "not know its 'novelty'"),
        (BUILT_IN, {"curve_outputs": np.zeros(3)}, "is not a forecast"),
        (BUILT_IN, {"prior_mean": np.full(6, np.nan)}, "not finite"),
        (BUILT_IN, {"prior_covariance": -np.eye(6)}, "positive definite"),
        (BUILT_IN, {"model": np.array([{}], object)}, "allow_pickle"),
        (BUILT_IN, {"curve_range": np.zeros(10**6)}, "too large"),
        (FORMAT_1, {"arr_3": np.zeros((49, 20))}, "wrong shapes"),
        (FORMAT_1, {"low": np.zeros(81)}, "wrong shapes"),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, path, change, message):
    with np.load(path) as arrays:
        np.savez(tmp_path / "bad.npz", **{**arrays, **change})
    with pytest.raises(InputError, match=message):
        read_forecast(tmp_path / "bad.npz")
