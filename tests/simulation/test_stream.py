import io
from collections import Counter

import erfa
import fastavro
import numpy as np
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from broker_module import filters
from broker_module.alerts.batch import concatenate
from broker_module.alerts.files import read_batches
from broker_module.cli import main
from broker_module.errors import InputError
from broker_module.history.store import open_store
from broker_module.model.dust import coarse_ebv
from broker_module.pipeline import Pipeline
from broker_module.simulation.stream import START_MJD, simulate
from tests.alerts.samples import assert_same, decode


def alerts_of(simulation):
    return decode(*(message.value for message in simulation))


def last_packets(simulation):
    """Each object's truth, with the last packet about it."""
    with open_store(None) as store:
        packets = Pipeline(store).process(alerts_of(simulation))
    names = ["object_id", "mjd", "status", "flags", "peak_mjd", "matched_ids"]
    last = {row[0]: dict(zip(names, row)) for row in zip(*(packets[n].to_pylist() for n in names))}
    for truth in simulation.truth.to_pylist():
        own = [last[name] for name in (truth["ztf_id"], truth["lsst_id"]) if name]
        yield truth, max(own, key=lambda packet: packet["mjd"])


@settings(max_examples=25)
@given(
    st.integers(0, 400),
    st.sampled_from([1, 2, 30, 500]),
    st.integers(0, 2**32),
    st.sampled_from([("ztf",), ("lsst",), ("ztf", "lsst")]),
    st.booleans(),
    st.booleans(),
)
def test_any_stream_is_sound_and_in_order(count, nights, seed, surveys, dirty, rare):
    simulation = simulate(count, nights=nights, seed=seed, surveys=surveys, dirty=dirty, rare=rare)
    heads, times = alerts_of(simulation).heads, [message.mjd for message in simulation]
    assert len(simulation) == len(set(heads["alert_id"])) == count
    assert heads["mjd"] == pytest.approx(times, abs=1e-8, rel=0)
    assert times == sorted(times)
    assert all(START_MJD < mjd < START_MJD + nights for mjd in times)
    assert {message.survey for message in simulation} <= set(surveys)
    assert not heads["n_bad_rows"].any()
    seen = Counter(name.decode() for name in heads["object_id"])
    for truth in simulation.truth.to_pylist():
        assert seen.pop(truth["ztf_id"], 0) + seen.pop(truth["lsst_id"], 0) == truth["n_alerts"]
    assert not seen


def test_the_seed_decides_everything():
    assert list(simulate(200, seed=3)) == list(simulate(200, seed=3))
    ids = [set(alerts_of(simulate(200, seed=seed)).heads["object_id"]) for seed in (3, 4)]
    assert not ids[0] & ids[1]


def test_fastavro_reads_them_under_the_surveys_own_field_names():
    for message in simulate(60):
        [alert] = fastavro.reader(io.BytesIO(message.value))
        if message.survey == "ztf":
            assert alert["candidate"]["jd"] == pytest.approx(message.mjd + 2_400_000.5, abs=1e-3)
            assert alert["objectId"].startswith("ZTFsim")
        else:
            assert alert["diaSource"]["midpointMjdTai"] == message.mjd


def test_a_dirty_stream_has_every_kind_of_source_and_fault_and_a_clean_one_none():
    dirty, clean = (simulate(5000, dirty=dirty).truth.to_pydict() for dirty in (True, False))
    assert set(clean["kind"]) == {"sn_ia", "sn_ii", "tde"}
    assert set(dirty["kind"]) - set(clean["kind"]) == {"variable_star", "agn", "asteroid", "bogus"}
    for fault in ("n_spurious_limits", "n_outliers", "n_offset", "n_small_errors"):
        assert any(dirty[fault])
        assert not any(clean[fault])


def test_the_pipeline_finds_the_truth():
    errors, joined = [], 0
    for truth, packet in last_packets(simulate(4000)):
        assert (packet["status"] == "solar_system") == (truth["kind"] == "asteroid")
        ids = {f"{survey}:{truth[survey + '_id']}" for survey in ("ztf", "lsst")}
        assert set(packet["matched_ids"]) == {name for name in ids if not name.endswith("None")}
        joined += len(packet["matched_ids"]) == 2
        if (
            truth["kind"] == "sn_ia"
            and packet["mjd"] > truth["peak_mjd"] + 10
            and packet["peak_mjd"]
        ):
            errors.append(packet["peak_mjd"] - truth["peak_mjd"])
    assert min(joined, len(errors)) > 20
    assert np.median(np.abs(errors)) < 2


def test_the_rare_sources_are_found_in_the_last_nights():
    found = Counter()
    for seed in range(10):
        simulation = simulate(300, seed=seed, rare=True)
        truth = simulation.truth.to_pylist()
        kinds = {row[key]: row["kind"] for row in truth for key in ("ztf_id", "lsst_id")}
        with open_store(None) as store:
            packets = Pipeline(store).process(alerts_of(simulation))
        is_recent = packets["mjd"].to_numpy() > START_MJD + 53
        for name, passes in (("fast", filters.fast(packets, 0.014)), ("odd", filters.odd(packets))):
            passed = packets["object_id"].filter(passes & is_recent)
            found.update({(name, kinds[own]) for own in passed.to_pylist()})
    assert found["odd", "twin_peaks"] >= 8
    assert min(found["fast", kind] for kind in ("kilonova", "afterglow", "fast_blue")) >= 5
    assert found["fast", "sn_ia"] <= 1


def test_unknown_survey():
    with pytest.raises(InputError, match="only ztf and lsst"):
        simulate(surveys=["des"])


def test_the_command_writes_the_same_stream_and_leaves_nothing_of_an_earlier_one(tmp_path):
    folder = tmp_path / "new" / "night"
    for options, surveys in [([], ("ztf", "lsst")), (["--survey", "ztf"], ("ztf",))]:
        arguments = ["simulate", "-o", str(folder), "--alerts", "300", "--seed", "5", *options]
        result = CliRunner().invoke(main, arguments)
        assert "300 simulated alerts" in result.output
        expected = simulate(300, seed=5, surveys=surveys)
        assert pq.read_table(folder / "truth.parquet") == expected.truth
        batches = read_batches(folder)
        assert batches.problems == []
        assert_same(concatenate([batch.alerts for batch in batches]), alerts_of(expected))


@pytest.mark.parametrize("start", [START_MJD, START_MJD + 100, START_MJD + 290])
def test_transients_are_in_the_night_sky_and_behind_the_dust_that_the_fit_removes(start):
    truth = simulate(600, start_mjd=start, dirty=False).truth.to_pydict()
    x, y, _ = erfa.epv00(2_400_000.5, truth["peak_mjd"])[0]["p"].T  # the Earth, from the Sun
    assert (np.cos(np.radians(truth["ra"]) - np.arctan2(y, x)) > 0.4).all()
    assert truth["ebv"] == pytest.approx(coarse_ebv(truth["ra"], truth["dec"]))
