import numpy as np
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from broker_module import filters
from broker_module.alerts.files import read_batches
from broker_module.cli import main
from broker_module.forecast.peak import FLOOR_DAYS
from broker_module.forecast.weights import built_in
from broker_module.history.store import open_store
from broker_module.model.rainbow import Model
from broker_module.photometry import BANDS, FORCED
from broker_module.pipeline import Pipeline
from broker_module.results.stages import fit_curves
from broker_module.schema.record import OK, TOO_FEW_POINTS
from broker_module.training.datasets.sample import join
from tests.forecast.curves import CUTS, fit, flat, forecasts, width
from tests.training.supernovae import PEAK_MJD, supernova

FORECAST_FIELDS = ("peak_mjd", "peak_mjd_lo", "peak_mjd_hi", "p_rising", "peak_mag")


def test_the_forecast_closes_in_on_the_peak():
    records = forecasts(*CUTS)
    assert np.abs(records["peak_mjd"] - PEAK_MJD).max() < 3
    assert np.abs(records["peak_mag"] - 17.71).max() < 0.3
    assert records["p_rising"][0] > 0.9
    assert records["p_rising"][-1] < 0.01
    assert width(records[-1]) < width(records[0])


@given(st.floats(-59_000, 2_400_001))
def test_shifting_all_times_shifts_the_forecast_by_just_that_much(shift):
    moved = join(CUTS)
    moved.points["mjd"] += shift
    before, after = forecasts(*CUTS), fit_curves(moved).records
    for name in FORECAST_FIELDS:
        expected = before[name] + shift * ("mjd" in name)
        np.testing.assert_allclose(after[name], expected, rtol=0, atol=1e-4)


def test_a_forecast_does_not_depend_on_its_batch():
    curves = [curve for cut in CUTS for curve in (cut, cut[:1])]
    together = forecasts(*curves)
    alone = np.concatenate([forecasts(curve) for curve in curves])
    for name in FORECAST_FIELDS:
        np.testing.assert_array_equal(together[name], alone[name])
    assert (together["status"][1::2] == TOO_FEW_POINTS).all()


@given(
    seed=st.integers(0, 999),
    log_pace=st.floats(-1.5, 2),
    log_gain=st.floats(-8, 8),
    scatter=st.sampled_from([0, 0.2, 1]),
    bands=st.lists(st.integers(0, len(BANDS) - 1), min_size=1, max_size=4),
)
def test_the_fields_agree_with_each_other_however_strange_the_curve(
    seed, log_pace, log_gain, scatter, bands
):
    rng = np.random.default_rng(seed)
    points = CUTS[seed % len(CUTS)].copy()
    points["mjd"] = PEAK_MJD + (points["mjd"] - PEAK_MJD) * 10**log_pace
    points["flux"] *= 10**log_gain * rng.lognormal(0, scatter, len(points))
    points["flux_err"] *= 10**log_gain
    points["band"] = rng.choice(bands, len(points))
    (record,) = forecasts(points)
    peak, low, high, rising, mag = (record[name] for name in FORECAST_FIELDS)
    has_forecast = record["status"] in (OK, TOO_FEW_POINTS)
    assert np.isfinite([peak, low, high, rising, mag]).tolist() == [has_forecast] * 5
    if has_forecast:
        assert min(peak - low, high - peak) > 0.9 * FLOOR_DAYS
        assert points["mjd"][0] - 320 < peak < points["mjd"][-1] + 320
        for date, chance in ((low, 0.84), (peak, 0.5), (high, 0.16)):
            after = date - points["mjd"][-1]
            assert abs(after) < 0.05 or (rising > chance) == (after > 0)
        assert peak < points["mjd"][-1] or mag <= record["mag"]
        assert record["peak_mag_lo"] < mag < record["peak_mag_hi"]


@pytest.mark.parametrize("start", [8, 20, 35])
def test_a_source_first_seen_fading_gets_a_wide_interval(start):
    (record,) = forecasts(supernova(np.arange(start, start + 25, 2.0), flux=1e6))
    assert width(record) > 5
    assert record["peak_mjd"] < PEAK_MJD + start
    assert record["p_rising"] < 0.1


def test_a_seasons_gap_over_the_peak_gives_a_wide_interval():
    days = np.r_[-52:-36:3, 55:100:3]
    gapped, whole = forecasts(*(supernova(d, 60, 50, 6e5) for d in (days, np.r_[-52:100:3])))
    assert width(gapped) > max(15, 3 * width(whole))
    assert abs(gapped["peak_mjd"] - PEAK_MJD) < width(gapped)


def test_a_source_that_hardly_changes_gets_a_wide_interval():
    (record,) = forecasts(supernova(np.arange(-90, -30, 2.0), rise=330))
    assert width(record) > 25


def test_non_detections_after_the_last_detection_count_as_now():
    points = supernova(np.r_[-13:-6:2, 0])
    points["mjd"][-2:] += 60
    points["flux"][-2:], points["kind"][-2:], points["detected"][-2:] = 0, FORCED, False
    assert forecasts(points)["p_rising"][0] < 0.05


@pytest.mark.parametrize("name", ["sigmoid+constant", "paper", "baselines", "linexp"])
def test_a_model_without_a_trained_forecast_says_so(name):
    fits = fit_curves(join(CUTS[-1:]), None, Model.named(name))
    assert fits.records["status"][0] == OK
    assert fits.forecast_version is None
    assert all(np.isnan(fits.records[field][0]) for field in FORECAST_FIELDS)


@pytest.mark.parametrize("model", ["default", "bazin+constant"])
@pytest.mark.parametrize(
    ("days", "unseen"),
    [
        (np.r_[-13:40:2], False),
        (np.r_[-13:-4:2], False),
        (np.r_[10:50:2], True),
        (np.r_[-15:-10, 14:40:2], True),
    ],
)
def test_a_peak_before_the_first_detection_or_in_a_gap_is_flagged(days, unseen, model):
    assert ("peak_not_seen" in fit(supernova(days, flux=1e6), model=model).flags) == unseen


def test_a_source_is_never_rising_to_a_fainter_magnitude_than_it_has():
    rng = np.random.default_rng(0)
    records = forecasts(*(flat(rng, rng.uniform(2, 9)) for _ in range(300)), *CUTS)
    rising = records[records["p_rising"] > 0.5]
    assert len(rising) > 3
    assert (rising["peak_mag"] <= rising["mag"]).all()


def test_sn_2021rhu_through_enrich(data, tmp_path):
    alerts, output = data / "ztf_alerts" / "sequence_ZTF21abiuvdk", tmp_path / "packets.parquet"
    assert CliRunner().invoke(main, ["enrich", str(alerts), "-o", str(output)]).exit_code == 0
    packets = [row for row in pq.read_table(output).to_pylist() if row["mjd"] > 59411.4 + 7]
    assert len(packets) > 10
    assert max(abs(row["peak_mjd"] - 59411.4) for row in packets) < 4
    assert {row["forecast_version"] for row in packets} == {built_in().version()}


def test_real_alerts_that_hardly_change(data):
    with open_store() as store:
        batches = read_batches([data / "ztf_alerts", data / "rubin_alerts"])
        batches = [Pipeline(store).process(decoded.alerts) for decoded in batches]
    rising = [row for batch in batches for row in batch.filter(filters.rising(batch)).to_pylist()]
    assert len(rising) > 30
    assert "170046091723538510" not in {row["object_id"] for row in rising}
    assert all(row["peak_mag"] <= row["mag"] for row in rising if row["p_rising"] > 0.5)
    assert any("ZTF25abxvhmk" in batch["object_id"].to_pylist() for batch in batches)
