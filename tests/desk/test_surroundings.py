"""A source's surroundings reach its fit from arguments and from tables, as from an alert."""

import csv

import pytest

import broker_module as rb
from broker_module.packets.files import read_packets, read_results
from broker_module.photometry import SURROUNDING_MARKS, SURROUNDING_NUMBERS
from tests.desk.photometry import run, supernova

SURROUNDINGS = (*SURROUNDING_NUMBERS, *SURROUNDING_MARKS)
KNOWN = ("ra", "dec", "ebv", "redshift", "redshift_err", "known_class", *SURROUNDINGS)


@pytest.fixture(scope="module")
def packets(data, tmp_path_factory):
    """The last packet of each real source, from both surveys."""
    path = tmp_path_factory.mktemp("real") / "packets.parquet"
    run("enrich", data / "ztf_alerts", data / "rubin_alerts", "-o", path)
    every = (row for batch in read_packets(path) for row in batch.to_pylist())
    last = {row["object_id"]: row for row in every if row["status"] != "solar_system"}
    assert all(any(row[name] for row in last.values()) for name in SURROUNDINGS)
    return [row for row in last.values() if row["photometry"]["mjd"]]


def differences(result, packet):
    """A table's redshift is the user's own, whoever gave the packet's."""
    fields = result.keys() & packet.keys() - {"mjd", "band", "redshift_origin"}
    return [name for name in fields if result[name] != packet[name]]


def test_arguments_give_the_packets_numbers(packets):
    for packet in packets[::3]:
        result = rb.fit(**packet["photometry"], **{name: packet[name] for name in KNOWN})
        assert differences(result.to_dict(), packet) == []


def test_a_csv_file_gives_the_packets_numbers(packets, tmp_path):
    with (tmp_path / "points.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["object_id", *packets[0]["photometry"], *KNOWN])
        for packet in packets:
            known = [packet[name] for name in KNOWN]
            points = zip(*packet["photometry"].values())
            table.writerows([packet["object_id"], *point, *known] for point in points)
    said = run("fit", tmp_path / "points.csv", "--flux-unit", "nJy", "-o", tmp_path / "out.parquet")
    assert said.exit_code == 0, said.output
    results = [row for batch in read_results(tmp_path / "out.parquet") for row in batch.to_pylist()]
    assert list(map(differences, results, packets)) == [[]] * len(packets)


def test_an_argument_out_of_range_is_refused_and_an_unknown_mark_is_not_set():
    with pytest.raises(rb.InputError, match="star_score is -999"):
        rb.fit(*supernova(), star_score=-999)
    assert "stellar" in rb.fit(*supernova(), known_star=True).flags
    assert "stellar" not in rb.fit(*supernova(), known_star=float("nan")).flags
