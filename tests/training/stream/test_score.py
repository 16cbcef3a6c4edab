"""`score` on packets whose forecasts, and whose later photometry, are known exactly."""

import json

import numpy as np
import pyarrow as pa
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from broker_module.cli import main
from broker_module.packets.framing import Framer
from broker_module.photometry import flux_of
from broker_module.training.stream import grading
from broker_module.training.stream.archive import Archive
from tests.targets.packets import JULY_4, made, odds, outlook, written

N_SOURCES = 25


def photometry(points, band="ztf_r"):
    """From each exposure's day, kind and magnitude. All reach magnitude 21 at five sigma."""
    days, kinds, mags = zip(*points)
    return {
        "mjd": [JULY_4 + day for day in days],
        "band": [band] * len(days),
        "flux": [float(flux_of(mag)) for mag in mags],
        "flux_err": [float(flux_of(21)) / 5] * len(days),
        "kind": list(kinds),
        "detected": [kind == "detection" for kind in kinds],
    }


SEEN = [(day, "detection", 18.0) for day in (-2, -1, 0)]


def first(name, **fields):
    """At the third detection, it forecasts a fading of 0.1 mag a day."""
    said = {"status": "ok", "outlook": outlook(JULY_4, {"ztf_r": 18.0}, 0.1)}
    return {"name": name, "mjd": JULY_4, "photometry": photometry(SEEN), **said, **fields}


def then(name, *points, history=SEEN, **fields):
    curve = photometry([*history, *points])
    return {"name": name, "mjd": curve["mjd"][-1], "photometry": curve, **fields}


def stream(*points, count=N_SOURCES, **fields):
    names = [f"ztf:s{number}" for number in range(count)]
    return [*map(first, names), *(then(name, *points, **fields) for name in names)]


def run(*arguments):
    return CliRunner().invoke(main, ["score", *map(str, arguments)], catch_exceptions=False)


@pytest.fixture
def scored(tmp_path):
    def tables(packets, *options):
        result = run(written(tmp_path / "packets.parquet", *packets), "--json", *options)
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)

    return tables


def values(row):
    return {name: cell["value"] if isinstance(cell, dict) else cell for name, cell in row.items()}


@pytest.mark.parametrize("history", [SEEN, []], ids=["with a history", "without"])
def test_a_later_detection_grades_the_forecast_and_last_seen(scored, history):
    table = scored(stream((3, "detection", 18.45), history=history))["ztf"]["detections"]
    assert list(table) == ["All", "3-5 days ahead", "Age under 5 days", "Mag 18-19"]
    expected = {"sources": 25, "count": 25, "Error": 0.15, "Last seen": 0.45, "Bias": -0.15}
    expected |= {"Inside": 1, "No answer": 0}
    assert values(table["3-5 days ahead"]) == pytest.approx(expected, abs=1e-5)


def test_a_source_that_faded_is_graded_by_its_limits_and_forced_fluxes(scored):
    later = [(2, "forced", 21.2), (4, "limit", 21.0), (8, "forced", 25.0), (20, "detection", 20.5)]
    tables = scored(stream(*later))["ztf"]
    assert tables["detections"] == {}
    errors = {label: row["Error"]["value"] for label, row in tables["exposures"].items()}
    assert errors["1-2 days ahead"] == pytest.approx(21.2 - 18.2, abs=1e-4)
    assert errors["3-5 days ahead"] == pytest.approx(21.0 - 18.4, abs=1e-4)
    at_three_sigma = 21 + 2.5 * np.log10(5 / 3)
    assert errors["6-9 days ahead"] == pytest.approx(at_three_sigma - 18.8, abs=1e-4)
    assert tables["exposures"]["All"]["Inside"]["value"] == 0
    assert values(tables["limits"]["All"]) == {
        "sources": 25, "count": 50, "Foreseen": 0, "Last seen": 0
    }  # fmt: skip


def test_a_shallow_limit_is_foreseen_and_tests_no_interval(scored):
    tables = scored(stream((4, "limit", 18.2), (20, "detection", 20.0)))["ztf"]
    assert tables["exposures"] == {}
    assert values(tables["limits"]["All"]) == {
        "sources": 25, "count": 25, "Foreseen": 1, "Last seen": 0
    }  # fmt: skip


def test_a_failed_subtraction_between_two_detections_is_no_limit(scored):
    tables = scored(stream((1, "limit", 21.0), (2, "detection", 18.2)))["ztf"]
    assert tables["limits"] == {}
    assert tables["exposures"]["All"]["Inside"]["value"] == 1


def test_silence_is_a_miss_unless_the_source_was_dismissed(scored):
    later = stream((3, "detection", 18.3))[N_SOURCES:]
    silent = [first(packet["name"], outlook=None, status="failed") for packet in later]
    row = scored(silent + later)["ztf"]["detections"]["All"]
    assert (row["count"], row["Error"]["value"], row["Inside"]["value"]) == (25, None, 0)
    assert row["No answer"]["value"] == 1
    dismissed = [{**packet, "status": "not_transient"} for packet in silent]
    assert scored(dismissed + later)["ztf"]["detections"] == {}


def test_another_surveys_packet_brings_the_later_points_of_a_joined_source(scored):
    packets = []
    for number in range(N_SOURCES):
        ids = [f"lsst:{number}", f"ztf:s{number}"]
        packets += [first(ids[1]), then(ids[0], (3, "detection", 18.3), matched_ids=ids)]
    tables = scored(packets)
    assert tables["ztf"]["detections"]["All"]["sources"] == N_SOURCES
    assert tables["lsst"]["detections"] == {}


def test_private_packets_count_only_when_asked_for(scored):
    packets = stream((3, "detection", 18.3), public=False)
    assert scored(packets)["ztf"]["detections"] == {}
    assert scored(packets, "--private")["ztf"]["detections"]["All"]["count"] == N_SOURCES


def test_a_filter_chooses_the_forecasts_but_not_the_photometry(scored):
    packets = stream((3, "detection", 18.3), count=30)
    for packet in packets[:22]:
        packet.update(odds(tde=1.0))
    assert scored(packets, "--filter", "class:tde")["ztf"]["detections"]["All"]["count"] == 22


def test_a_catalogue_grades_the_classes(scored, tmp_path):
    called = [first(f"ztf:s{k}", ra=10.0 + k, **odds(ia=0.9, ii=0.1)) for k in range(30)]
    kinds = ["SN Ia"] * 18 + ["SN IIn"] * 6 + [""] * 6
    rows = (f"{10 + k},30,{kind}\n" for k, kind in enumerate(kinds))
    (catalogue := tmp_path / "tns.csv").write_text("ra,dec,type\n" + "".join(rows))
    row = values(scored(called, "--catalogue", catalogue)["ztf"]["classes"]["Complete"])
    assert (row["sources"], row["Called right"]) == (24, 0.75)
    assert "classes" not in scored(called)["ztf"]


def test_it_says_when_there_is_too_little_to_judge(tmp_path):
    few = written(tmp_path / "few.parquet", *stream((3, "detection", 18.3), count=5))
    said = run(few, "--plot", tmp_path / "few.png").output
    assert "too little to judge. It takes 20 sources, not 5" in said
    assert "There is too little to judge" in said
    assert "±" not in said


def test_a_folder_is_read_and_the_figures_are_printed_and_drawn(tmp_path):
    packets = stream((3, "detection", 18.45))
    written(tmp_path / "monday.avro", *packets[:N_SOURCES])
    written(tmp_path / "thursday.jsonl", *packets[N_SOURCES:])
    said = run(tmp_path, "--plot", tmp_path / "score.svg").output
    assert "ZTF: 50 packets of 25 sources, 25 with later photometry." in said
    assert "3-5 days ahead 25 25 0.150 ± 0.000 0.450 -0.150 100% ± 0%" in " ".join(said.split())
    assert "ZTF: magnitudes" in (tmp_path / "score.svg").read_text()


def test_beyond_its_memory_it_grades_a_sample_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(grading, "MOST_SOURCES", 21)
    said = run(written(tmp_path / "many.parquet", *stream((3, "detection", 18.3)))).output
    assert "25 with later photometry. Magnitudes and peaks are of a random 21 of those" in said


def test_from_a_topic_whose_private_twin_is_read_only_when_asked(kafka, tmp_path):
    topics = {"topic": kafka.topic(partitions=2), "private_topic": kafka.topic()}
    packets = stream((3, "detection", 18.3), public=False)
    for topic, own in zip(topics.values(), (packets[:N_SOURCES], packets[N_SOURCES:])):
        keys, messages = Framer().frame(made(*own))
        kafka.send(topic, messages, keys)
    lines = (f'{key} = "{value}"\n' for key, value in {"servers": kafka.servers, **topics}.items())
    (config := tmp_path / "settings.toml").write_text("[output]\n" + "".join(lines))
    assert "Read 25 packets." in run("-c", config).output
    figures = json.loads(run("-c", config, "--private", "--json").stdout)
    assert figures["ztf"]["detections"]["All"]["count"] == N_SOURCES


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "give a FILE of packets"),
        ("absent.parquet", "absent.parquet"),
        ("empty", "holds no file of packets"),
        ("curve.csv", "such a file ends in"),
        ("empty --plot score.txt", "end it with .png"),
        ("empty --filter rising:soon", "rising:soon"),
    ],
)
def test_mistakes_are_named(tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").mkdir()
    (tmp_path / "curve.csv").write_text("mjd,mag\n60000,18\n")
    result = run(*arguments.split())
    assert result.exit_code
    assert cause in result.output


def graded(batches):
    with Archive() as archive:
        for packets in batches:
            archive.add(packets)
        return [rows.tobytes() for rows in grading.grade(archive, "ztf").outcomes]


MIXED = made(
    *stream((2, "limit", 20.0), (6, "detection", 19.0), count=2),
    then("ztf:s0", (2, "limit", 20.0), (6, "detection", 19.0), (9, "detection", 19.5), history=[]),
)


@settings(max_examples=15)
@given(st.permutations([*range(len(MIXED)), 0, 2]))
def test_neither_order_nor_repeats_change_the_outcomes(order):
    packets = pa.Table.from_batches([MIXED.slice(place, 1) for place in order])
    assert graded(packets.to_batches()) == graded([MIXED])
