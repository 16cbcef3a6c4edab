"""The ANTARES filter, run by the real devkit."""

import copy
import json
from collections import Counter
from itertools import product

import numpy as np
import pandas as pd
import pytest
from antares_devkit.utils import filter_report
from hypothesis import given
from hypothesis import strategies as st

from broker_module import filters
from broker_module.alerts.decoder import Decoder
from broker_module.brokers.antares import Rainbow
from broker_module.galaxies import chosen_galaxies
from broker_module.history.store import open_store
from broker_module.packets.reading import to_batch
from broker_module.pipeline import Pipeline
from broker_module.schema.classes import TRANSIENTS
from tests.hosts.loci import entries_of, locus_of
from tests.hosts.reference import (
    container,
    differences,
    first_packets,
    messages_in,
    one_for_each_object,
    records_of,
    worker_packets,
)
from tests.pages import run_examples

DEEP_FIELD = "rubin_alerts/deep_field_2026-03_v10_0.avro"
FLAGGED = 170112044523061253  # an alert there, with 40 distrusted detections before it
FILTERS = ("rising", "fast", "odd")
ENDS = ("", "_lo", "_hi")
DECLARED = {each["name"]: each["type"] for each in Rainbow.OUTPUT_LOCUS_PROPERTIES}


def run(locus, rainbow=Rainbow):
    """The locus's rainbow properties after a run, without their prefix."""
    outcome = rainbow().run(locus)
    assert outcome.status == "Succeeded", outcome.traceback
    found = {key: value for key, value in locus.properties.items() if key.startswith("rainbow_")}
    assert all(type(value).__name__ == DECLARED[key] for key, value in found.items())
    json.dumps(found, allow_nan=False)  # as the search index would refuse
    return {key.removeprefix("rainbow_"): value for key, value in found.items()}


def assert_same(found, packet):
    expected = {**packet, "alert_id": str(packet["alert_id"])}
    expected |= {name: int(filters.BUILT_IN[name](to_batch([packet]))[0]) for name in FILTERS}
    expected["flags"] = ",".join(packet["flags"])
    luminosity = packet["peak_luminosity"]
    expected["log_peak_luminosity"] = luminosity and pytest.approx(np.log10(luminosity))
    expected |= flattened(packet)
    names = [key.removeprefix("rainbow_") for key in DECLARED]
    assert not differences({name: found.get(name) for name in names}, expected)


def flattened(packet):
    """The packet's `class_peaks` and `outlook`, under the properties' names."""
    flat = {}
    peaks = {peak["name"]: peak for peak in packet["class_peaks"] or []}
    for name, end in product(TRANSIENTS, ENDS):
        flat[f"{name}_peak_mjd{end}"] = peaks[name][f"mjd{end}"] if peaks else None
    outlook = pd.DataFrame(
        packet["outlook"] or [], columns=["band", "mjd", "mag", "mag_lo", "mag_hi"]
    )
    curves = dict(list(outlook.groupby("band")))
    for colour, days, end in product("griz", (1, 3, 7, 14), ENDS):
        bands = [f"{survey}_{colour}" for survey in (packet["survey"], "ztf", "lsst")]
        curve = next((curves[band] for band in bands if band in curves), None)
        flat[f"mag_{colour}_{days}d{end}"] = (
            None
            if curve is None
            else pytest.approx(np.interp(packet["mjd"] + days, curve["mjd"], curve[f"mag{end}"]))
        )
    return flat


@pytest.fixture(scope="module")
def supernova(data):
    """The successive alerts of SN 2021rhu."""
    return messages_in(data / "ztf_alerts/sequence_ZTF21abiuvdk")


@pytest.fixture(scope="module")
def rising_entries(supernova):
    return entries_of(records_of(supernova)[7])


@pytest.fixture(scope="module")
def rubin_alert(data):
    return records_of(messages_in(data / DEEP_FIELD)[:1])[0]


def test_the_workers_numbers(data, supernova, kafka, tmp_path):
    rubin = messages_in(data / DEEP_FIELD)
    # ANTARES keeps no forced photometry of ZTF's, so the same photometry is that of schema 3.
    ztf = messages_in(data / "ztf_alerts/as_issued/v3.3")
    messages = one_for_each_object(rubin)[:20] + one_for_each_object(ztf + supernova[:12])
    packets, statuses = worker_packets(kafka, tmp_path, messages), Counter()
    for alert, packet in zip(records_of(messages), packets.values()):
        entries = [each for each in entries_of(alert) if each["mjd"] <= packet["mjd"]]
        assert_same(run(locus_of(entries)), packet)
        statuses[packet["survey"], packet["status"]] += 1
    assert sum(statuses.values()) == len(messages)
    assert statuses["ztf", "ok"]
    assert statuses["lsst", "ok"]


def test_a_supernova_is_tagged_while_it_rises(supernova):
    packets, rising = first_packets(supernova), []
    for alert in records_of(supernova):
        locus = locus_of(entries_of(alert))
        found = run(locus)
        assert_same(found, packets[alert["candid"]])
        assert locus.tags == {f"rainbow_{name}" for name in FILTERS if found[name]}
        rising += [found["mjd"]] * found["rising"]
    assert len(rising) >= 3
    assert max(rising) < 59411.4 + 3  # its brightest point


def test_a_host_and_its_redshift_are_the_pipelines(data, supernova, rising_entries):
    class WithHosts(Rainbow):
        GALAXIES = data / "hosts" / "mangrove.parquet"

    pipeline = Pipeline(None, galaxies=chosen_galaxies(WithHosts.GALAXIES))
    [packet] = pipeline.process(Decoder().decode(supernova[7:8]).alerts).to_pylist()
    found = run(locus_of(rising_entries), WithHosts)
    assert (found["host_name"], found["redshift_origin"]) == ("NGC7814", "host")
    assert 42.5 < found["log_peak_luminosity"] < 43.5
    assert_same(found, packet)


def test_both_surveys_are_fitted_together(simulated):
    messages = messages_in(simulated)
    with open_store(None) as store:
        packets = Pipeline(store).process(Decoder().decode(messages).alerts).to_pylist()
    alerts = records_of(messages)
    last, pairs = {}, []  # of each joined alert and the other survey's last before it
    for index, packet in enumerate(packets):
        own = f"{packet['survey']}:{packet['object_id']}"
        others = [name for name in packet["matched_ids"] if not name.startswith(packet["survey"])]
        pairs += [(last[name], index) for name in others]
        last[own] = index
    assert {packets[later]["survey"] for _, later in pairs} == {"ztf", "lsst"}
    for earlier, later in pairs:
        entries = entries_of(alerts[earlier]) + entries_of(alerts[later])
        # Forced photometry comes only with the incoming alert, and never with ZTF's.
        bare = [{**alerts[i], "fp_hists": []} for i in (earlier, later)]
        bare[0]["prvDiaForcedSources"] = []
        decoded = Decoder().decode([messages[earlier], messages[later]])
        pair = [container(decoded.schema(i).text, alert) for i, alert in enumerate(bare)]
        with open_store(None) as store:
            _, packet = Pipeline(store).process(Decoder().decode(pair).alerts).to_pylist()
        assert len(packet["matched_ids"]) == 2
        assert_same(run(locus_of(entries)), packet)


def test_a_late_alert_does_not_set_the_locus_back(rising_entries):
    in_order = run(locus_of(rising_entries))
    assert run(locus_of(rising_entries[::-1])) == in_order


def test_an_id_above_2_to_the_53_survives_pandas_and_json(data):
    (alert,) = records_of(messages_in(data / DEEP_FIELD)[:1])
    alert["diaSource"]["diaSourceId"] = 2**62 + 1
    alert["prvDiaSources"] = None
    found = run(locus_of(entries_of(alert)))
    (copy,) = json.loads(pd.DataFrame([found, {}]).dropna(how="all").to_json(orient="records"))
    assert int(copy["alert_id"]) == 2**62 + 1


def blanked(found):
    return {name for name, value in found.items() if value in (-999, 0, "")}


@pytest.mark.parametrize(
    ("change", "status"),
    [
        ({"ztf_jd": 2460500.0, "ztf_isdiffpos": "f"}, None),
        ({"ztf_magpsf": "bright"}, "failed"),
    ],
)
def test_nothing_stale_passes_for_fresh(rising_entries, change, status):
    first = locus_of(rising_entries)
    before = run(first)
    assert (before["status"], before["rising"]) == ("ok", 1)

    last = rising_entries[-1]
    properties = {**last["properties"], "ztf_candid": 7, "ztf_jd": last["mjd"] + 2400001.5}
    entries = [*rising_entries, {**last, "mjd": last["mjd"] + 1, "properties": properties | change}]
    after = run(locus_of(entries, user_properties=first.user_properties))
    fresh = run(locus_of(entries))
    assert {name: after[name] for name in fresh} == fresh
    assert after.keys() - fresh.keys() <= blanked(after)
    assert after["rising"] == 0
    if status:
        assert after["status"] == status
        assert after["peak_mjd"] == after["p_ia"] == after["mag_r_3d"] == -999


def test_the_nan_of_an_earlier_release_is_replaced():
    entries = [{"id": "a", "mjd": 61000.0, "properties": {"ant_survey": 1}}]
    assert run(locus_of(entries, user_properties={"rainbow_t0": np.nan}))["t0"] == -999


def test_a_rising_supernova_gets_every_forecast_and_is_dereddened(rising_entries):
    found = run(locus_of(rising_entries))
    assert 0 < found["ebv"] < 0.1
    assert found["p_ia"] > 0.5
    assert found["ia_peak_mjd_lo"] < found["ia_peak_mjd"] < found["ia_peak_mjd_hi"]
    assert found["mag_g_3d_lo"] < found["mag_g_3d"] < found["mag_g_14d"] < found["mag_g_14d_hi"]


def test_neither_earlier_results_nor_a_known_class_move_the_forecast(rising_entries):
    fresh = run(locus_of(rising_entries))
    earlier = {
        f"rainbow_{name}": value / 2 for name, value in fresh.items() if type(value) is float
    }
    catalogues = {"tns_public_objects": [{"type": "TDE", "redshift": 0.3}]}
    told = locus_of(rising_entries, user_properties=earlier, catalog_objects=catalogues)
    assert run(told) == fresh


@pytest.mark.parametrize("programid", [2, 3])
@pytest.mark.parametrize("private", [slice(0, None, 2), slice(-2, None), slice(None)], ids=str)
def test_private_rows_leave_no_trace(rising_entries, rubin_alert, private, programid):
    for others in ([], entries_of(rubin_alert)):
        entries = copy.deepcopy(rising_entries)
        for entry in entries[private]:
            entry["properties"]["ztf_programid"] = programid
        public = [entry for entry in entries if entry["properties"]["ztf_programid"] == 1]
        found = run(locus_of(entries + others))
        nothing = {"status": "too_few_points", **dict.fromkeys(FILTERS, 0)}
        assert found == (run(locus_of(public + others)) if public + others else nothing)
        assert found != run(locus_of(rising_entries + others))


def test_rubins_flags_on_earlier_detections_count(data):
    messages = messages_in(data / DEEP_FIELD)
    (message,) = [m for m, a in zip(messages, records_of(messages)) if a["diaSourceId"] == FLAGGED]
    (alert,) = records_of([message])
    found = run(locus_of(entries_of(alert)))
    assert_same(found, first_packets([message])[FLAGGED])
    for source in alert["prvDiaSources"]:
        source.update({name: False for name, value in source.items() if value is True})
    assert run(locus_of(entries_of(alert))) != found


@pytest.mark.parametrize("survey", [1, 2, 3, 4])
def test_a_locus_without_photometry_gets_a_status(survey):
    locus = locus_of([{"id": "a", "mjd": 61000.0, "properties": {"ant_survey": survey}}])
    assert run(locus)["status"] == "too_few_points"
    assert not locus.tags


FIELDS = ("jd", "fid", "magpsf", "sigmapsf", "isdiffpos", "diffmaglim", "candid", "ra", "drb")
VALUES = st.one_of(st.none(), st.floats(), st.integers(), st.booleans(), st.text(max_size=3))


@given(st.lists(st.tuples(st.integers(0, 99), st.sampled_from(FIELDS), VALUES), max_size=6))
def test_no_value_raises_in_the_host(rising_entries, changes):
    locus = locus_of(rising_entries)
    for index, field, value in changes:
        locus.alerts[-1 - index % len(locus.alerts)].properties[f"ztf_{field}"] = value
    assert run(locus)["status"] in ("ok", "too_few_points", "not_transient", "failed")


def test_the_devkits_report_lists_what_was_set(rising_entries):
    report = filter_report(Rainbow(), locus_of(rising_entries))
    assert "rainbow_peak_mjd" in str(report)
    assert [tag["name"] for tag in Rainbow.OUTPUT_LOCUS_TAGS] == [f"rainbow_{n}" for n in FILTERS]


def test_the_manuals_examples(rising_entries):
    names = run_examples("antares.md", locus=locus_of(rising_entries))
    assert names["locus"].properties["rainbow_status"] == "ok"
    assert "sigmoid+constant" in run(locus_of(rising_entries), names["RisingRainbow"])["model"]
