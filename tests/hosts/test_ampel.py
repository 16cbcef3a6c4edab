"""The AMPEL unit: on datapoints from AMPEL's own shapers, and in the manual's jobs."""

import random
from collections import Counter

import bson
import pytest
from ampel.enum.DocumentCode import DocumentCode

from broker_module import InputError, filters
from broker_module.alerts.decoder import Decoder
from broker_module.brokers.ampel.unit import FILTERS, LEFT_OUT
from broker_module.galaxies import chosen_galaxies
from broker_module.history.store import open_store
from broker_module.model.rainbow import Model
from broker_module.packets.reading import to_batch
from broker_module.pipeline import Pipeline
from tests.hosts.reference import differences, messages_in, records_of
from tests.hosts.states import COMPOUND, as_ampel_takes_it, datapoints_of, new_unit

SUPERNOVA = "ztf_alerts/sequence_ZTF21abiuvdk"
DEEP_FIELD = "rubin_alerts/deep_field_2026-03_v10_0.avro"


def run(datapoints, **options):
    result = new_unit(**options).process(COMPOUND, datapoints)
    assert bson.decode(bson.encode(result)) == result
    return result


def assert_same(result, packet, ignore=()):
    passed = {name: filters.BUILT_IN[name](to_batch([packet]))[0] for name in FILTERS}
    assert result.keys() == {*packet, *FILTERS} - set(LEFT_OUT)
    assert not differences(result, packet | passed, ignore)


@pytest.fixture(scope="module")
def supernova(data):
    """The successive alerts of SN 2021rhu."""
    return messages_in(data / SUPERNOVA)


@pytest.fixture(scope="module")
def rising(supernova):
    return records_of(supernova)[7]


@pytest.mark.parametrize("survey", ["ztf", "rubin"])
def test_the_numbers_of_enrich_on_every_alert_that_ampel_takes(data, survey):
    messages = messages_in(*sorted(data.glob(f"{survey}_alerts/**/*.avro")))
    decoded = Decoder().decode(messages)
    unit = new_unit()  # one for all, so that nothing may carry over from state to state
    statuses = Counter()
    for index, issued in enumerate(records_of(messages)):
        if survey == "rubin" and not issued["diaObject"]:
            continue  # AMPEL takes no asteroids
        message, alert = as_ampel_takes_it(decoded.schema(index), issued)
        (packet,) = Pipeline(None).process(Decoder().decode([message]).alerts).to_pylist()
        # AMPEL's supplier drops ZTF's meaningless limits before they can be counted.
        ignore = ["n_bad_rows"] if survey == "ztf" else []
        assert_same(unit.process(COMPOUND, datapoints_of(alert)), packet, ignore)
        statuses[packet["status"]] += 1
    assert statuses["ok"] > 20
    assert statuses["too_few_points"]


def test_rubins_usual_settings_still_give_the_fit(data):
    pairs = [
        (run(datapoints_of(alert, whole=False)), run(datapoints_of(alert)))
        for alert in records_of(messages_in(data / DEEP_FIELD)[:20])
        if alert["diaObject"]
    ]
    fitted = [(usual, whole) for usual, whole in pairs if whole["status"] == "ok"]
    assert len(fitted) >= 10
    for usual, whole in pairs:
        assert (usual["alert_id"], usual["mjd"]) == (whole["alert_id"], whole["mjd"])
    assert sum(usual["status"] == "ok" for usual, _ in fitted) >= 0.9 * len(fitted)


def test_neither_order_nor_other_instruments_matter(rising):
    datapoints = datapoints_of(rising)
    atlas = {"id": 1, "tag": ["ATLAS"], "body": {"jd": 2460000.0, "magpsf": 12.0}}
    mixed = random.Random(0).sample([*datapoints, atlas], len(datapoints) + 1)
    assert run(iter(mixed)) == run(datapoints)


def test_a_state_without_a_detection_gets_ampels_code_for_that(rising):
    limits = [each for each in datapoints_of(rising) if "magpsf" not in each["body"]]
    assert limits
    assert new_unit().process(COMPOUND, limits).code == DocumentCode.T2_MISSING_INFO


def test_a_public_alerts_result_has_no_trace_of_private_rows(rising):
    earlier = rising["prv_candidates"]
    private = [{**row, "programid": 2} for row in earlier[::2]]
    with_private = run(datapoints_of({**rising, "prv_candidates": [*private, *earlier[1::2]]}))
    assert with_private == run(datapoints_of({**rising, "prv_candidates": earlier[1::2]}))
    assert with_private["public"]
    candidate = {**rising["candidate"], "programid": 2}
    assert not run(datapoints_of({**rising, "candidate": candidate}))["public"]


def test_a_model_and_a_catalogue_are_the_pipelines(data, supernova, rising):
    catalogue = str(data / "hosts" / "mangrove.parquet")
    pipeline = Pipeline(None, Model.named("sigmoid+constant"), galaxies=chosen_galaxies(catalogue))
    (packet,) = pipeline.process(Decoder().decode(supernova[7:8]).alerts).to_pylist()
    result = run(datapoints_of(rising), model="sigmoid+constant", galaxies=catalogue)
    assert (result["host_name"], result["redshift_origin"]) == ("NGC7814", "host")
    assert_same(result, packet)


@pytest.mark.parametrize("option", [{"model": "bazim"}, {"galaxies": "absent.csv"}])
def test_a_bad_option_fails_before_any_state(option):
    with pytest.raises(InputError, match=next(iter(option.values()))):
        new_unit(**option)


def test_both_surveys_are_fitted_together(simulated):
    messages = messages_in(simulated)
    decoded = Decoder().decode(messages)
    with open_store(None) as store:
        packets = Pipeline(store).process(decoded.alerts).to_pylist()
    names = [f"{packet['survey']}:{packet['object_id']}" for packet in packets]
    alerts = records_of(messages)
    for alert in alerts:
        alert["objectId"] = "ZTF26aaaaaaa"  # AMPEL reads only the names that ZTF gives
        if "candidate" in alert:
            histories = [*(alert["prv_candidates"] or ()), *(alert["fp_hists"] or ())]
            for row in [alert["candidate"], *histories]:
                row.update(pid=0, programid=1)  # AMPEL needs these; the simulation has none
        else:
            for row in [*(alert["prvDiaSources"] or ()), *(alert["prvDiaForcedSources"] or ())]:
                row["visit"] = 0
                if "diaSourceId" not in row:
                    row["diaForcedSourceId"] = -1
    surveys = set()
    for later, packet in enumerate(packets):
        others = set(packet["matched_ids"]) - {names[later]}
        earlier = [index for index in range(later) if names[index] in others]
        if earlier and packets[earlier[-1]]["survey"] != packet["survey"]:
            pair = earlier[-1], later
            with open_store(None) as store:
                joined = Decoder().decode([messages[index] for index in pair]).alerts
                _, expected = Pipeline(store).process(joined).to_pylist()
            datapoints = [each for index in pair for each in datapoints_of(alerts[index])]
            assert_same(run(datapoints), expected)
            surveys.add(packet["survey"])
    assert surveys == {"ztf", "lsst"}
