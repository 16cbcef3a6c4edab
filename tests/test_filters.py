import sys

import numpy as np
import pytest

from broker_module import filters
from broker_module.alerts.files import read_batches
from broker_module.errors import InputError
from broker_module.history.store import open_store
from broker_module.pipeline import Pipeline
from broker_module.schema.classes import CLASS_NAMED
from tests.packets.samples import made

NOW = 61000.0
RISING = {"mjd": NOW, "status": "ok", "peak_mjd": NOW + 5}
YOUNG = {"mjd": NOW, "status": "too_few_points", "first_detection_mjd": NOW - 1, "rise_rate": 0.3}
TDE = {"mjd": NOW, "status": "ok", "p_tde": 0.6, "p_agn": 0.25, "p_star": 0.0}
LIVE = {"mjd": NOW, "status": "ok", "mag": 21.0, "p_agn": 0.25, "p_star": 0.0}
RISING |= {"p_agn": 0.25, "p_star": 0.0}
YOUNG |= {"p_agn": 0.25, "p_star": 0.0}
RARE = {"mjd": NOW, "status": "too_few_points", "p_fast": 0.9, "oddity": 0.999}
TYPICAL = {"rising": RISING, "young": YOUNG, "tde-like": TDE, "class": TDE}
TYPICAL |= {"fast": RARE, "odd": RARE}
LEAST_FAST, LEAST_TDE = CLASS_NAMED["fast"].threshold, CLASS_NAMED["tde"].threshold


def passing(spec, packets):
    mask, errors = filters.load(spec)(packets)
    assert errors == 0
    return mask.tolist()


@pytest.mark.parametrize(
    ("spec", "field", "inside", "outside"),
    [
        ("rising", "peak_mjd", NOW + 9.9, NOW + 10.1),
        ("rising", "peak_mjd", NOW + 0.1, NOW - 0.1),
        ("rising", "peak_mjd", NOW + 1, None),
        ("rising:2.5", "peak_mjd", NOW + 2.4, NOW + 2.6),
        ("rising", "flags", ["nuclear"], ["nuclear", "previously_active"]),
        ("rising", "flags", ["previously_active", "few_detections"], ["poor_fit"]),
        ("young", "first_detection_mjd", NOW - 2.9, NOW - 3.1),
        ("young:1", "first_detection_mjd", NOW - 0.9, NOW - 1.1),
        ("young", "rise_rate", 0.11, 0.09),
        ("young", "rise_rate", 0.5, None),
        ("young", "status", "ok", "solar_system"),
        ("young", "flags", ["nuclear"], ["previously_active"]),
        ("rising", "p_star", 0.24, 0.26),
        ("rising", "p_star", None, 0.7),
        ("rising", "status", "ok", "too_few_points"),
        ("young", "p_star", 0.24, 0.26),
        ("tde-like", "p_tde", filters.TDE_LIKE + 0.01, filters.TDE_LIKE - 0.01),
        ("tde-like", "flags", ["nuclear", "previously_active", "stellar"], ["likely_bogus"]),
        ("class:tde", "p_tde", LEAST_TDE, LEAST_TDE - 0.01),
        ("fast", "p_fast", LEAST_FAST, LEAST_FAST - 0.01),
        ("fast:0.6", "p_fast", 0.61, 0.59),
        ("fast", "flags", ["stellar"], ["likely_bogus"]),
        ("odd", "oddity", 0.985, 0.975),
        ("odd:0.9", "oddity", 0.91, None),
        ("class:TDE:0.2", "p_tde", 0.21, 0.19),
        ("class:star:0", "p_star", 0.0, None),
    ],
)
def test_both_sides_of_each_threshold(spec, field, inside, outside):
    typical = TYPICAL[spec.partition(":")[0]]
    packets = made(*({**typical, field: value} for value in (outside, inside, outside, inside)))
    assert passing(spec, packets) == [False, True, False, True]
    assert passing(spec, packets[1:3]) == [True, False]
    assert passing(spec, packets[:0]) == []


@pytest.mark.parametrize("spec", ["rising", "young"])
@pytest.mark.parametrize("flag", ["stellar", "mixed_sign", "likely_bogus"])
def test_a_flag_decides_only_where_no_probability_has_weighed_it(spec, flag):
    flagged = {**TYPICAL[spec], "flags": ["nuclear", flag]}
    packets = made(flagged, {**flagged, "p_star": None, "p_agn": None})
    assert passing(spec, packets) == [flag != "likely_bogus", False]


def test_a_rising_source_passes_young_or_rising_at_every_distance_from_its_peak():
    older = {**RISING, "first_detection_mjd": NOW - 4, "rise_rate": 0.47}
    packets = made(*({**older, "peak_mjd": NOW + days} for days in (-1, 1, 9.9, 10.1, 40)))
    assert passing("rising", packets) == [False, True, True, False, False]
    assert passing("young", packets) == [False, False, False, True, True]
    assert not any(passing("young:3", packets))


def test_with_no_fit_a_peak_ahead_counts_only_if_the_source_was_seen_to_brighten():
    early = {**RISING, "status": "too_few_points"}
    packets = made(*({**early, "rise_rate": rate} for rate in (0.05, None, -0.05)))
    assert passing("rising", packets) == [True, False, False]


def detections(*rows):
    """Photometry from (days ago, band) or (days ago, band, whether detected)."""
    ago, bands, detected = zip(*((*row, True)[:3] for row in rows))
    fluxes = {name: [1e4] * len(rows) for name in ("flux", "flux_err")}
    dates, kinds = [NOW - days for days in ago], ["forced"] * len(rows)
    return {"mjd": dates, "band": bands, "detected": detected, "kind": kinds, **fluxes}


def test_tides_wants_three_of_griz_or_two_of_ztfs_bands_on_two_nights():
    enough = [(3, "lsst_g"), (0, "lsst_r"), (0, "lsst_z")]
    cases = [
        (True, enough, {}),
        (True, [(2, "ztf_g"), (0, "ztf_r")], {"status": "too_few_points", "p_agn": None}),
        (True, [(2, "lsst_i"), (1, "lsst_g"), (0, "ztf_r")], {}),
        (False, [(3, "lsst_g"), (0, "lsst_r"), (0, "lsst_y")], {}),
        (False, [(3, "lsst_g"), (0, "lsst_r"), (0, "lsst_z", False)], {}),
        (False, [(0.1, "lsst_g"), (0, "lsst_r"), (0, "lsst_z")], {}),
        (False, [(9, "lsst_g"), (6, "lsst_r"), (6, "lsst_z"), (0, "lsst_z", False)], {}),
        (False, enough, {"mag": 22.6}),
        (False, enough, {"p_star": 0.3}),
        (True, enough, {"flags": ["stellar"]}),
        (False, enough, {"flags": ["stellar"], "p_star": None, "p_agn": None}),
    ]
    packets = made(*({**LIVE, "photometry": detections(*rows), **own} for _, rows, own in cases))
    wanted = [case[0] for case in cases]
    assert passing("tides", packets) == wanted
    assert passing("tides", packets[2:5]) == wanted[2:5]
    assert passing("tides", packets[:0]) == []


def test_filters_take_plain_columns():
    numbers = {"mjd": [NOW] * 2, "peak_mjd": [NOW + 3] * 2, "p_star": [0.0] * 2, "p_agn": [0.1] * 2}
    numbers["rise_rate"] = [0.1] * 2
    columns = {name: np.array(values) for name, values in numbers.items()}
    texts = {"flags": [["nuclear"], ["likely_bogus"]], "status": ["ok"] * 2}
    assert filters.rising({**columns, **texts}).tolist() == [1, 0]


def test_a_real_tde_and_a_real_supernova_pass_the_right_filters(data):
    def packets_of(path):
        with open_store() as store:
            [batch] = read_batches([data / "ztf_alerts" / path])
            return Pipeline(store).process(batch.alerts)

    tde = passing("tde-like", packets_of("fink_parquet/tde_ZTF20abfcszi_202008.parquet"))
    assert tde[-1]
    assert sum(tde) > len(tde) / 2
    supernova = packets_of("sequence_ZTF21abiuvdk")
    assert passing("young", supernova)[0]
    assert any(passing("rising", supernova))
    assert not any(passing("rising", supernova)[-15:] + passing("tde-like", supernova))


@pytest.fixture
def own_code(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "broken.py").write_text("def f(:\n")
    (tmp_path / "my_cuts.py").write_text(
        "import sys\n"
        "LIMIT = 19\n"
        "def bright(packet): return packet['mag'] < LIMIT\n"
        "def greedy(packet): return packet.pop('photometry')['flux'][0] > 0\n"
        "def leaves(packet): sys.exit(1)\n"
    )


@pytest.mark.usefixtures("own_code")
class TestUsersOwn:
    @pytest.mark.parametrize("spec", ["my_cuts:bright", "my_cuts.py:bright"])
    def test_an_error_costs_only_its_own_packet_and_is_reported(self, spec, caplog):
        mask, errors = filters.load(spec)(made({"mag": 18.0}, {"mag": None}, {"mag": 20.0}))
        assert (mask.tolist(), errors) == ([True, False, False], 1)
        [message] = caplog.messages
        assert all(part in message for part in (spec, "ztf alert 1", "TypeError"))

    def test_one_that_always_fails_is_counted_in_full_and_logged_rarely(self, caplog):
        select, packets = filters.load("my_cuts.py:leaves"), made(*[{}] * 250)
        assert [select(packets)[1] for _ in range(2)] == [250, 250]
        assert len(caplog.messages) == 3

    def test_changing_the_packet_harms_nothing(self):
        packets = made({}, {})
        assert passing("my_cuts.py:greedy", packets) == passing("my_cuts.py:greedy", packets)
        assert passing("my_cuts.py:greedy", packets) == [True, True]

    @pytest.mark.parametrize(
        ("spec", "cause"),
        [
            ("bright", "unknown filter"),
            ("my_cuts.py", "unknown filter"),
            ("tde-like:3", "unknown filter"),
            ("class", "one of the classes ia, ii"),
            ("class:kilonova", "one of the classes"),
            ("class:ia:50", "probability from 0 to 1"),
            ("rising:0", "positive number"),
            ("young:", "positive number"),
            ("absent.py:f", "absent.py"),
            ("absent:f", "No module named"),
            ("broken.py:f", "SyntaxError"),
            ("my_cuts.py:dim", "defines no dim"),
            ("my_cuts.py:LIMIT", "not a function"),
        ],
    )
    def test_a_wrong_name_is_refused_at_once(self, spec, cause):
        with pytest.raises(InputError, match=cause):
            filters.load(spec)
