import json
import os
import subprocess
import sys
from collections import Counter

import fastavro
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

from broker_module.cli import main
from broker_module.errors import RainbowError
from broker_module.history.store import Store
from broker_module.packets.files import read_packets
from broker_module.targets.planning import plan
from tests.alerts.samples import detection, ztf
from tests.packets.samples import full_messages, rows


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """The working folder, with three alerts of one object in `in`, named against their order."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in").mkdir()
    for name, day in zip("abc", (4, 2, 0)):
        (tmp_path / "in" / f"{name}.avro").write_bytes(ztf(detection(day, 19 - day / 4)))
    return tmp_path


def enrich(*arguments, fails=False):
    result = CliRunner().invoke(main, ["enrich", *map(str, arguments)], catch_exceptions=False)
    assert bool(result.exit_code) == fails, result.output
    return result.output


def column(path, name):
    return [packet[name] for packet in rows(read_packets(path))]


def ids_in(path):
    """The alerts of a public file, found without our decoder."""
    if path.parent.name == "confluent_framed":
        return [int(path.stem)]
    if path.suffix == ".avro":
        with path.open("rb") as file:
            records = list(fastavro.reader(file))
    else:
        names = {"candid", "diaSource"}.intersection(pq.read_schema(path).names)
        records = pq.ParquetFile(path).read(columns=sorted(names)).to_pylist()
    return [record.get("candid") or record["diaSource"]["diaSourceId"] for record in records]


def test_every_public_alert_gives_one_packet_and_no_rejection(data):
    folders = data / "ztf_alerts", data / "rubin_alerts"
    files = [
        path for top in folders for path in top.rglob("*") if path.suffix in (".avro", ".parquet")
    ]
    expected = Counter(alert_id for path in files for alert_id in ids_in(path))
    said = enrich(*folders, "-o", "out.parquet")
    assert Counter(column("out.parquet", "alert_id")) == expected
    assert f"{sum(expected.values())} packets: " in said
    assert "; 0 rejected" in said
    assert "failed" not in column("out.parquet", "status")


@pytest.mark.parametrize("suffix", [".parquet", ".avro", ".jsonl"])
def test_alerts_are_joined_in_time_order_and_counted_by_status(suffix):
    said = enrich("in", "-o", f"out{suffix}")
    assert column(f"out{suffix}", "n_points") == [1, 2, 3]
    assert "3 packets: 2 too_few_points, 1 ok; 0 rejected" in said


def test_history_is_temporary_unless_asked_for(folder):
    for options, n_points in (((), 1), (("--history", "history.db"), 2)):
        enrich("in/c.avro", "-o", "out.avro", *options)
        enrich("in/a.avro", "-o", "out.avro", *options)
        assert column("out.avro", "n_points") == [n_points]
    assert {path.name for path in folder.iterdir()} == {"in", "out.avro", "history.db"}


def test_rejections_are_reported_and_cost_nothing_else(folder):
    for number in range(12):
        (folder / "in" / f"cut{number:02}.avro").write_bytes(ztf()[:-30])
    said = enrich("in", "-o", "out.avro", "--rejected", "rejected.jsonl")
    assert len(column("out.avro", "mjd")) == 3
    assert "Rejected in/cut00.avro" in said
    assert "and 2 more" in said
    assert "; 12 rejected" in said
    listed = list(map(json.loads, (folder / "rejected.jsonl").read_text().splitlines()))
    assert ["truncated" in problem["reason"] for problem in listed] == [True] * 12


def test_filters_route_packets_and_a_broken_one_costs_none(folder):
    (folder / "mine.py").write_text("def picky(packet):\n    return packet['t_rise'] > 0\n")
    routes = ("--filter", "mine.py:picky", "mine.jsonl", "--filter", "rising:99", "rising.avro")
    said = enrich("in", "-o", "out.parquet", *routes)
    everything = rows(read_packets("out.parquet"))
    assert len(everything) == 3
    assert rows(read_packets("mine.jsonl")) == everything[2:]
    assert rows(read_packets("rising.avro")) == everything[1:]  # seen to brighten, with no fit yet
    assert "1 packet passed mine.py:picky; it raised an error on 2" in said


def test_a_filter_that_always_raises_fails_and_names_no_private_alert(folder, caplog):
    private = detection(-9, programid=2)
    (folder / "in" / "d.avro").write_bytes(ztf(private, name="ZTF25secrets", ra=10.0))
    (folder / "mine.py").write_text("def broken(packet):\n    raise KeyError(packet['object_id'])")
    said = enrich("in", "-o", "out.avro", "--filter", "mine.py:broken", "a.avro", fails=True)
    assert said.endswith("Error: the filter mine.py:broken raised an error on every packet\n")
    assert len(rows(read_packets("out.avro"))) == 4
    with pytest.raises(RainbowError, match="on every packet"):
        plan("out.avro", filter="mine.py:broken")
    assert "out.avro holds 1 private packet." in said
    assert "ZTF25aaaaaaa" in caplog.text
    caplog.clear()
    said = enrich("in/d.avro", "-o", "out.avro", "--filter", "mine.py:broken", "a.avro", fails=True)
    assert "secrets" not in said + caplog.text
    assert str(private["candid"]) not in said + caplog.text


def test_a_rejected_file_is_named_by_its_alerts_id_only_if_that_is_public(folder):
    for programid in (1, 2):
        message = ztf(detection(programid=programid))[:-20]
        (folder / "in" / f"{programid * 10**18}.avro").write_bytes(message)
    said = enrich("in", "-o", "out.avro")
    assert f"Rejected in/{10**18}.avro" in said
    assert "Rejected in/<id>.avro" in said
    assert str(2 * 10**18) not in said


@pytest.mark.parametrize("suffix", [".parquet", ".avro", ".jsonl"])
def test_an_earlier_output_among_the_inputs_is_replaced(suffix):
    for _ in range(2):
        said = enrich(".", "-o", f"out{suffix}", "--filter", "tde-like", f"none{suffix}")
        assert "3 packets: 2 too_few_points, 1 ok; 0 rejected" in said


def test_full_packets_are_alerts_and_are_not_replaced(folder):
    (folder / "full.avro").write_bytes(full_messages([ztf()])[2][0])
    assert "is an input too" in enrich(".", "-o", "full.avro", fails=True)


def test_a_filter_without_its_file_is_explained():
    assert "give its file too" in enrich("in", "--filter", "rising", "-o", "a.avro", fails=True)


def test_another_model():
    enrich("in", "-o", "out.avro", "--model", "sigmoid+constant")
    assert column("out.avro", "model")[-1].startswith("sigmoid+constant")


def test_a_dust_map(folder):
    from tests.desk.dust_maps import write_dust_map

    (folder / "dust").mkdir()
    write_dust_map(folder / "dust")
    enrich("in", "-o", "out.avro", "--dust", "dust")
    assert column("out.avro", "dereddened")[-1]
    assert column("out.avro", "ebv")[-1] > 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("absent -o out.avro", "no such file or folder: absent"),
        ("in -o out.csv", "one of .parquet, .avro, .jsonl"),
        ("in -o absent/out.avro", "cannot write absent/out.avro"),
        ("in -o in/a.avro", "in/a.avro is an input too"),
        ("in -o out.avro --filter young in/a.avro", "in/a.avro is an input too"),
        ("in -o out.avro --filter young ./out.avro", "two outputs"),
        ("in -o out.avro --history out.avro", "two outputs"),
        ("in -o out.avro --history in/a.avro", "not a database"),
        ("in -o out.avro --filter old x.avro", "unknown filter 'old'"),
        ("in -o out.avro --model spline", "spline"),
        ("in -o out.avro --dust in", "no dust map"),
    ],
)
def test_a_mistake_is_one_line_and_changes_no_file(folder, arguments, cause):
    def files():
        return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}

    before = files()
    [line] = enrich(*arguments.split(), fails=True).splitlines()
    assert cause in line
    assert files() == before


@pytest.mark.parametrize("name", ["h.db", "h.db-wal", "h.db-shm", "h.db-journal", "link"])
@pytest.mark.parametrize("options", [(), ("--history", "h.db")])
def test_no_output_overwrites_a_history(folder, name, options):
    enrich("in", "-o", "out.avro", "--history", "h.db")
    (folder / "link").symlink_to("h.db")
    before = (folder / "h.db").read_bytes()
    assert name in enrich("in", "-o", "out.avro", "--rejected", name, *options, fails=True).replace(
        "h.db is named", "link h.db"
    )
    assert (folder / "h.db").read_bytes() == before


def test_nothing_is_expired(folder, monkeypatch):
    enrich("in/c.avro", "-o", "out.avro", "--history", "h.db")
    (folder / "later.avro").write_bytes(ztf(detection(400), name="ZTF26bbbbbbb", ra=10.0))
    monkeypatch.setattr(Store, "expire", lambda *_, **__: pytest.fail("only the worker expires"))
    enrich("later.avro", "-o", "out.avro", "--history", "h.db")
    enrich("in/a.avro", "-o", "out.avro", "--history", "h.db")
    assert column("out.avro", "n_points") == [2]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("room", "output", "named"),
    [(100, "a.jsonl", "scratch"), *((9000, name, name) for name in ("a.avro", "a.parquet"))],
)
def test_a_full_disk_is_one_line_that_names_the_path(folder, room, output, named):
    enrich("in", "-o", "warm.avro")
    (folder / "scratch").mkdir()
    limited = f"import resource as r; r.setrlimit(r.RLIMIT_FSIZE, ({room}, {room}))"
    program = [sys.executable, "-B", "-c", f"{limited}; from broker_module.cli import main; main()"]
    run = subprocess.run(
        [*program, "enrich", "in", "-o", output],
        env=os.environ | {"TMPDIR": str(folder / "scratch")},
        capture_output=True,
        text=True,
    )
    [line] = run.stderr.splitlines()
    assert (run.returncode, named in line) == (1, True), line
    assert {path.name for path in folder.iterdir()} == {"in", "scratch", "warm.avro"}
