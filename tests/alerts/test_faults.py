"""Faults that other brokers have reported, from the message to its packet."""

import math

import pytest

from broker_module.history.store import open_store
from broker_module.pipeline import Pipeline
from tests.alerts.samples import decode, detection, forced, limit, rubin, source, ztf


def packets(*messages):
    with open_store(None) as store:
        return Pipeline(store).process(decode(*messages)).to_pylist()


def supernova(fids=(1, 2) * 5, **fields):
    """A ZTF message: a curve that rises and falls, with a point every three days."""
    rows = [
        detection(3 * i, 18 + math.hypot(0.3, 0.15 * (i - 4)), fid=fid, **fields)
        for i, fid in enumerate(fids)
    ]
    return ztf(rows[-1], rows[:-1])


def test_a_source_fainter_than_its_reference_is_no_transient():
    assert packets(supernova(isdiffpos="t"))[0]["status"] == "ok"
    [packet] = packets(supernova(isdiffpos="f"))
    assert packet["status"] == "not_transient"
    assert max(packet["photometry"]["flux"]) < 0


def test_forced_rows_with_warnings_do_not_become_deep_limits():
    cases = [("0", 500.0), ("56", 3.0), ("61", -99999.0), ("0", None)]
    rows = [forced(-i, flux, procstatus=status) for i, (status, flux) in enumerate(cases, 1)]
    [packet] = packets(ztf(forced=rows))
    assert (packet["photometry"]["kind"], packet["n_bad_rows"]) == (["forced", "detection"], 3)


@pytest.mark.parametrize("second_pid", [1, 2])
def test_one_exposure_is_one_point(second_pid):
    twins = [
        detection(-1, 14.90, candid=11, pid=1),
        detection(-1, 14.98, candid=12, pid=second_pid),
    ]
    [packet] = packets(ztf(previous=twins))
    assert packet["photometry"]["flux"] == pytest.approx([10 ** (0.4 * 16.42), 91201.08], rel=1e-5)
    [packet] = packets(ztf(previous=twins, forced=[forced(-1, 26_000.0, pid=1)]))
    assert packet["photometry"]["flux"] == pytest.approx([26 * 144543.98, 91201.08], rel=1e-5)
    assert packet["n_detections"] == 2


@pytest.mark.parametrize("unknown", [(), (4,)])
def test_a_lone_point_in_a_third_band_is_used_and_an_unknown_band_is_not(unknown):
    [packet] = packets(supernova((1, 2, 1, 2, 3, 1, 2, *unknown, 1, 2, 1, 2)))
    assert (packet["status"], packet["n_points"], packet["n_rejected"]) == ("ok", 11, 0)
    assert packet["n_bad_rows"] == len(unknown)


@pytest.mark.parametrize("absent", [0, None])
def test_rubin_asteroids_share_no_history(absent):
    found = packets(
        *(
            rubin(
                source(day, diaObjectId=absent, ssObjectId=day, ra=ra), ssSource={"ssObjectId": day}
            )
            for day, ra in [(1, 10.0), (2, 200.0)]
        )
    )
    assert [(p["status"], p["n_points"]) for p in found] == [("solar_system", 1)] * 2
    assert [p["matched_ids"] for p in found] == [["lsst:1"], ["lsst:2"]]


def test_an_asteroid_seen_often_under_one_ztf_id_is_still_an_asteroid():
    previous = [detection(-0.01 * i) for i in (1, 2, 3)]
    moving, fixed = packets(
        ztf(previous=previous, ssdistnr=0.0, ssnamenr="2499", ndethist=4),
        ztf(previous=previous, ssdistnr=-999.0, ssnamenr="null", ndethist=4),
    )
    assert (moving["status"], fixed["status"]) == ("solar_system", "too_few_points")


@pytest.mark.parametrize("history", [None, [], [limit(-3), limit(-1)]])
def test_a_single_detection_leaves_its_batch_alone(history):
    [alone] = packets(supernova())
    single, beside = packets(ztf(previous=history, name="ZTF25zzzzzzz", ra=10.0), supernova())
    assert (single["status"], single["t0"]) == ("too_few_points", None)
    assert single["peak_mjd_lo"] < single["peak_mjd"] < single["peak_mjd_hi"]
    assert beside | {"processed_at": None} == alone | {"processed_at": None}
    assert alone["status"] == "ok"
