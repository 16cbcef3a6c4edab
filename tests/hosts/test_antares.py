"""The ANTARES filter, run by the real devkit."""

import json
import math
from collections import Counter

import pandas as pd
import pytest
from antares_devkit.utils import filter_report
from hypothesis import given
from hypothesis import strategies as st

from broker_module import filters
from broker_module.alerts.decoder import Decoder
from broker_module.brokers.antares import Rainbow
from broker_module.history.store import open_store
from broker_module.packets.reading import to_batch
from broker_module.pipeline import Pipeline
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

DECLARED = {each["name"]: each["type"] for each in Rainbow.OUTPUT_LOCUS_PROPERTIES}


def run(locus, rainbow=Rainbow):
    """The locus's rainbow properties after a run, without their prefix."""
    outcome = rainbow().run(locus)
    assert outcome.status == "Succeeded", outcome.traceback
    found = {key: value for key, value in locus.properties.items() if key.startswith("rainbow_")}
    assert all(type(value).__name__ == DECLARED[key] for key, value in found.items())
    return {key.removeprefix("rainbow_"): value for key, value in found.items()}


def assert_same(found, packet):
    rising = int(filters.rising(to_batch([packet]))[0])
    expected = {**packet, "alert_id": str(packet["alert_id"]), "rising": rising}
    expected["flags"] = ",".join(packet["flags"])
    names = [key.removeprefix("rainbow_") for key in DECLARED]
    assert not differences({name: found.get(name) for name in names}, expected)


@pytest.fixture(scope="module")
def supernova(data):
    """The successive alerts of SN 2021rhu."""
    return messages_in(data / "ztf_alerts/sequence_ZTF21abiuvdk")


@pytest.fixture(scope="module")
def rising_entries(supernova):
    return entries_of(records_of(supernova)[7])


def test_the_workers_numbers(data, supernova, kafka, tmp_path):
    rubin = messages_in(data / "rubin_alerts/deep_field_2026-03_v10_0.avro")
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
        assert locus.tags == ({"rainbow_rising"} if found["rising"] else set())
        rising += [found["mjd"]] * found["rising"]
    assert len(rising) >= 3
    assert max(rising) < 59411.4 + 3  # its brightest point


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
    (alert,) = records_of(messages_in(data / "rubin_alerts/deep_field_2026-03_v10_0.avro")[:1])
    alert["diaSource"]["diaSourceId"] = 2**62 + 1
    alert["prvDiaSources"] = None
    found = run(locus_of(entries_of(alert)))
    (copy,) = json.loads(pd.DataFrame([found, {}]).dropna(how="all").to_json(orient="records"))
    assert int(copy["alert_id"]) == 2**62 + 1


def blanked(found):
    return {name for name, value in found.items() if value != value or value in (0, "")}


@pytest.mark.parametrize(
    ("change", "status"),
    [
        ({"ztf_ssdistnr": 0.0}, "solar_system"),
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
        assert math.isnan(after["peak_mjd"])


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
    assert [tag["name"] for tag in Rainbow.OUTPUT_LOCUS_TAGS] == ["rainbow_rising"]


def test_the_manuals_examples(rising_entries):
    names = run_examples("antares.md", locus=locus_of(rising_entries))
    assert names["locus"].properties["rainbow_status"] == "ok"
    assert "sigmoid+constant" in run(locus_of(rising_entries), names["RisingRainbow"])["model"]
