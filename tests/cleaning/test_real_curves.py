"""The default fit on real and PLAsTiCC objects that it was not tuned on, and on real alerts."""

import numpy as np
import pyarrow as pa
import pytest

import broker_module as rb
from broker_module.alerts.files import read_batches
from broker_module.history.store import open_store
from broker_module.pipeline import Pipeline
from broker_module.training.datasets import load
from validation import dirty

pytestmark = pytest.mark.public_curves


@pytest.fixture(scope="module")
def bts(data):
    return dirty.side(data, "bts")


@pytest.fixture(scope="module")
def packets(data):
    pipeline = Pipeline(open_store(None))
    batches = read_batches([data / "ztf_alerts", data / "rubin_alerts"])
    return pa.Table.from_batches([pipeline.process(b.alerts) for b in batches]).to_pylist()


@pytest.mark.parametrize(
    "spoil", [dirty.with_added_outliers, dirty.with_false_limits, dirty.with_stray]
)
def test_dirt_rarely_moves_the_peak(bts, spoil):
    assert dirty.steadiness(bts, spoil) >= 0.95


def test_wild_points_and_a_stray_rarely_move_the_peak_of_forced_photometry(data):
    forced = dirty.as_forced(dirty.type_ia(dirty.side(data, "ztf_supernovae")))
    assert dirty.steadiness(forced, dirty.with_wild_points_and_stray) >= 0.95


def test_complete_curves_are_fitted_and_peak_near_the_catalogue(data):
    ok, far = dirty.complete_curves(load(data, "bts"))
    assert ok >= 0.98
    assert far <= 0.01


def test_variable_sources_are_marked_and_supernovae_are_not(data):
    variables, supernovae = dirty.called_variable(dirty.side(data, "plasticc"))
    assert variables >= 0.9
    assert supernovae <= 0.05


def test_stated_errors_cover_the_truth():
    assert all(0.6 <= share <= 0.76 for share in dirty.error_coverage().values())


def test_old_detections_do_not_pull_the_peak_back(data):
    sample = load(data, "bts")
    sample = sample.select(sample.objects["object_id"] == "ZTF18aaisqmw")
    [result] = rb.fit_table(sample.table()).to_pylist()
    assert abs(result["peak_mjd"] - sample.objects["catalog_peak_mjd"][0]) < 5


def test_known_alerts(packets):
    latest = {packet["object_id"]: packet for packet in packets}
    fading, young = latest["ZTF24aahdfsy"], latest["ZTF25aauurnj"]
    assert fading["p_rising"] < 0.1
    assert fading["peak_mjd_hi"] < fading["mjd"]
    abrupt = latest["ZTF25aaugqpe"]
    assert abrupt["p_rising"] < 0.2  # it rose in a day, and has since faded by half
    assert "stellar" in latest["ZTF18aabeyfi"]["flags"]
    assert latest["ZTF22aakyeps"]["status"] == "ok"
    assert (young["status"], young["n_detections"]) == ("too_few_points", 4)
    assert young["first_detection_mjd"] - young["last_limit_mjd"] == pytest.approx(1.9, abs=0.05)
    assert young["rise_rate"] > 0
    assert None not in (young["mag"], young["color"])


def test_flat_and_flawed_alerts(packets):
    latest = {packet["object_id"]: packet for packet in packets}
    star = latest["ZTF26aaebysu"]  # constant at 12.4 mag
    assert (star["status"], star["flags"]) == ("not_transient", ["stellar"])
    [flawed] = {p["status"] for p in packets if p["alert_id"] == 170112044523061253}
    assert flawed == "too_few_points"  # the survey distrusts all its detections


def test_sources_that_are_not_brightening_are_not_said_to_rise(packets):
    latest = {packet["object_id"]: packet for packet in packets}
    assert (latest["170046091723538510"]["p_rising"] or 0) < 0.5  # flat for 15 days
    near_peak = latest["ZTF25abxvhmk"]
    assert near_peak["p_rising"] < 0.5 or near_peak["peak_mag"] <= near_peak["mag"]


def test_no_rubin_object_is_too_sure_of_its_peak(packets):
    fitted = [p for p in packets if p["survey"] == "lsst" and p["status"] == "ok"]
    assert len(fitted) > 30
    assert np.min([p["peak_mjd_hi"] - p["peak_mjd_lo"] for p in fitted]) > 0.2
