import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import broker_module as rb
from broker_module.desk.arrays import band_numbers
from broker_module.model.extinction import band_extinction
from broker_module.model.passbands import built_in
from broker_module.schema.arrow_types import FIELDS
from broker_module.schema.fields import STATUSES
from broker_module.schema.record import PAPER_PARAMETERS
from tests.fitting.curves import PEAK, TRUTH, supernova

PLACE = ["object_id", "ra", "dec", "mjd", "band", "last_detection_mjd"]


def table_of(curves, ids=None):
    ids = range(len(curves)) if ids is None else ids
    tables = [pa.table({"object_id": [i] * len(c["mjd"]), **c}) for i, c in zip(ids, curves)]
    return pa.concat_tables(tables)


def test_a_clean_curve_gives_back_its_parameters_and_its_fluxes():
    curve = supernova(noise=0.003)
    result = rb.fit(**curve)
    assert (result.status, result.flags, result.n_rejected) == ("ok", [], 0)
    for name in PAPER_PARAMETERS[1:]:
        assert abs(getattr(result, name) - TRUTH[name]) < 3 * getattr(result, f"{name}_err")
    model = result.flux(curve["mjd"], curve["band"])
    assert result.chi2 == pytest.approx((((model - curve["flux"]) / curve["flux_err"]) ** 2).sum())
    assert result.flux_norm == curve["flux"][curve["band"] == "ztf_r"].max()
    np.testing.assert_allclose(
        rb.Model().flux(result.to_dict(), curve["mjd"], curve["band"]), model
    )


def test_direct_peaks_are_the_models_maxima():
    result, days = rb.fit(**supernova()), TRUTH["t0"] + np.arange(-10, 40, 0.001)
    formula = result.t0 + result.t_rise * np.log(result.t_fall / result.t_rise - 1)
    assert result.peak_bolometric_mjd == pytest.approx(formula, abs=0.01)
    assert [peak["band"] for peak in result.band_peaks] == ["ztf_g", "ztf_r"]
    for peak in result.band_peaks:
        flux = result.flux(days, peak["band"])
        assert peak["mjd"] == pytest.approx(days[flux.argmax()], abs=0.01)
        assert peak["flux"] == pytest.approx(flux.max(), rel=1e-5)
    assert result.peak_blue_mjd == result.band_peaks[0]["mjd"]
    bolometric = result.bolometric_at(days)
    assert days[bolometric.argmax()] == pytest.approx(formula, abs=0.01)
    at_t0 = result.amplitude * result.flux_norm * 1e-17 / 2  # 1e15 Hz nJy is 1e-17 erg/s/cm^2
    assert result.bolometric_at(result.t0) / at_t0 == pytest.approx(1)
    now = result.temperature_mjd
    assert result.temperature == pytest.approx(result.temperature_at(now))
    fall = result.temperature_at(now - 0.05) - result.temperature_at(now + 0.05)
    assert result.cooling_rate == pytest.approx(10 * fall, rel=1e-3)


def test_a_redshift_moves_the_blue_peak_to_rest_frame_b():
    b, days = built_in()["bessell_b"], TRUTH["t0"] + np.arange(-10, 40, 0.001)
    model = rb.Model(passbands={"moved": rb.Passband(1.5 * b.wavelength, b.transmission)})
    result = rb.fit(**supernova(), redshift=0.5, model=model)
    assert result.peak_blue_mjd == pytest.approx(
        days[result.flux(days, "moved").argmax()], abs=0.01
    )


def test_dereddening_restores_the_temperature_and_keeps_fluxes_as_observed():
    curve = supernova(noise=0.003)
    dimming = np.array([band_extinction(built_in()[b]) for b in curve["band"]])
    dimming = 10 ** (-0.4 * 0.3 * dimming)
    dusty = {**curve, "flux": curve["flux"] * dimming, "flux_err": curve["flux_err"] * dimming}
    plain, corrected = rb.fit(**dusty), rb.fit(**dusty, ebv=0.3)
    assert (plain.dereddened, corrected.dereddened) == (False, True)
    assert plain.temp_min < 0.85 * TRUTH["temp_min"]
    assert corrected.temp_min == pytest.approx(rb.fit(**curve).temp_min, rel=0.05)
    model = corrected.flux(curve["mjd"], curve["band"])
    np.testing.assert_allclose(model, dusty["flux"], atol=0.01 * PEAK)
    assert corrected.band_peaks[1]["flux"] == pytest.approx(model[1::2].max(), rel=0.02)


@given(st.integers(0, 2**32 - 1))
def test_the_order_of_the_points_does_not_matter(seed):
    curve = supernova(step=0.7, seed=seed)
    curve["mjd"] = curve["mjd"] // 2 * 2  # so that times tie
    order = np.random.default_rng(seed).permutation(len(curve["mjd"]))
    assert rb.fit(**{k: v[order] for k, v in curve.items()}).to_dict() == rb.fit(**curve).to_dict()


def test_bad_rows_drop_only_themselves_and_are_counted():
    curve = supernova()
    clean = rb.fit(**{name: values[5:] for name, values in curve.items()})
    curve["mjd"][0], curve["flux"][1], curve["flux_err"][2:4] = np.nan, np.inf, (0, -1)
    curve["flux"] = np.ma.masked_where(np.arange(len(curve["flux"])) == 4, curve["flux"])
    result = rb.fit(**curve)
    assert (result.n_rejected, result.n_points, result.t0) == (5, clean.n_points + 5, clean.t0)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"band": "g"}, "unknown band 'g'"),
        ({"flux": [1.0, 2.0]}, "flux has 2 values"),
        ({"mjd": ["x"] * 60}, "'x' in column 'mjd' is not a plain number"),
        ({"kind": "upper"}, "unknown kind"),
        ({"model": "bazzin"}, "unknown model part"),
        ({"redshift": -0.5}, "redshift"),
        ({"ebv": -0.1}, "ebv"),
    ],
)
def test_bad_arguments_name_the_cause(change, cause):
    with pytest.raises(rb.InputError, match=cause):
        rb.fit(**{**supernova(), **change})


def test_too_few_points_is_a_status_with_nulls():
    for count in (0, 1, 2):
        result = rb.fit(60_000 + np.arange(count), [1e4] * count, [1e2] * count, "ztf_g")
        assert (result.status, result.t0) == ("too_few_points", None)
        assert (result.peak_mjd is None) == (count == 0)
    with pytest.raises(rb.RainbowError, match="too_few_points"):
        result.flux(60_000, "ztf_g")
    assert rb.fit([1, 1.1, 1.2], [1e4] * 3, [1e2] * 3, "ztf_g").status == "too_few_points"
    assert rb.fit([1, 1.1, 2.0], [1e4] * 3, [1e2] * 3, "ztf_g").status == "ok"


NUMBERS = st.floats(-1e6, 1e6) | st.floats()
ROWS = st.tuples(
    st.floats(0, 200) | NUMBERS,
    NUMBERS,
    st.floats(1e-3, 1e4) | NUMBERS,
    st.sampled_from(["ztf_g", "ztf_r", "lsst_u"]),
    st.sampled_from(["forced", "detection", "limit"]),
)


@given(st.lists(ROWS, min_size=1, max_size=40), st.sampled_from(["default", "linexp+baselines"]))
def test_any_numbers_give_a_status_and_fitted_values_only_if_ok(rows, model):
    *columns, kind = zip(*rows)
    result = rb.fit(*columns, kind=kind, model=model)
    assert result.status in STATUSES
    assert (result.t0 is not None) == (result.status == "ok")
    assert 0 <= result.n_rejected <= result.n_points == len(rows)


def test_fit_table_equals_fit_whatever_the_table_and_its_order():
    curves = [supernova(stop=stop, seed=stop + 99) for stop in (-15, 2, 30, 70)]
    ids = [2**62 + i for i in range(4)]
    expected = [rb.fit(**curve).to_dict() for curve in curves]
    table = table_of(curves, ids)
    assert rb.fit_table(table).schema.names == [*PLACE, *(field.name for field in FIELDS)]
    assert rb.fit_table(table)["object_id"].to_pylist() == ids
    frame = table.to_pandas().astype({"band": "category"})
    for points in (table, table.sort_by("mjd"), frame, table.to_pydict()):
        assert rb.fit_table(points).drop(PLACE).to_pylist() == expected
    assert rb.fit_table(table[:0]).num_rows == 0


def test_fit_table_gives_the_same_however_its_columns_are_held():
    curves = [supernova(stop=20 + seed, seed=seed) for seed in range(60)]
    whole = table_of(curves, [f"SN {n}" for n in range(60)]).combine_chunks()
    frame = whole.to_pandas()
    forms = [
        pa.Table.from_batches(whole.to_batches(7)),  # so that most objects span chunks
        pa.concat_tables([whole[:0], whole[:500], whole[:0], whole[500:]]),
        frame.astype({"band": "category", "object_id": "category"}),
        {name: np.array(values) for name, values in whole.to_pydict().items()},
        frame.sort_values("band", kind="stable"),
    ]
    assert len(whole) > 1000
    expected = rb.fit_table(whole).to_pylist()
    for form in forms:
        assert rb.fit_table(form).to_pylist() == expected


def test_fit_table_takes_polars():
    import polars

    table = table_of([supernova(), supernova(seed=1)], "ab")
    assert rb.fit_table(polars.from_arrow(table)).to_pylist() == rb.fit_table(table).to_pylist()


def test_results_depend_on_neither_slices_nor_threads():
    curves = [supernova(stop=stop, seed=stop + 99) for stop in range(-10, 90)]
    single = rb.fit_table(table_of(curves)).drop(PLACE).to_pylist()
    assert rb.fit_table(table_of(curves * 40)).drop(PLACE).to_pylist() == single * 40
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda curve: rb.fit(**curve).to_dict(), curves)) == single


def test_fit_table_names_a_missing_column():
    with pytest.raises(rb.InputError, match="no column flux_err"):
        rb.fit_table(table_of([supernova()]).drop(["flux_err"]))


def test_importing_the_package_loads_nothing_heavy():
    code = "import sys, broker_module.cli as c; c.main(['--help'], standalone_mode=False); "
    code += "assert not {'numba', 'pyarrow', 'pydantic', 'pandas'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)


def test_a_long_array_of_band_names_means_what_the_list_does():
    model, rng = rb.Model(), np.random.default_rng(0)
    names = rng.choice(model.band_names, 2000)[::2]
    assert band_numbers(model, names).tolist() == model.band_numbers(names.tolist()).tolist()
    for wrong in (np.append(names, "ztg_f"), np.arange(1000).astype(str)):
        with pytest.raises(rb.InputError, match="unknown band"):
            band_numbers(model, wrong)


def test_fit_table_leaves_the_users_columns_as_they_were():
    curve = supernova()
    curve["flux"][:3] = -99_999, np.nan, 5e3
    curve["kind"] = np.where(np.arange(len(curve["mjd"])) == 2, "limit", "forced")
    curve["redshift"] = np.full(len(curve["mjd"]), -9.0)
    before = {name: values.copy() for name, values in curve.items()}
    rb.fit_table(curve, limit_sigma=3, time_offset=1.0)
    np.testing.assert_equal(curve, before)
