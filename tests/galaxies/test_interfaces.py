"""Every interface finds the same host, and gives the numbers that its redshift gives."""

import json

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import broker_module as rb
from broker_module.packets.files import read_packets, read_results
from tests.desk.photometry import run, supernova
from tests.galaxies.catalogues import DEC, RA, save
from tests.packets.samples import rows
from tests.worker.harness import command

HOST = ("host_name", "host_offset_arcsec", "redshift", "redshift_err", "redshift_origin")
SUPERNOVA = "ztf_alerts/sequence_ZTF21abiuvdk"


@pytest.fixture
def catalogue(tmp_path):
    return save(tmp_path / "galaxies.parquet", name=["=NGC 1"], zspec=[0.03])


@pytest.fixture
def ngc_7814(tmp_path):
    """The host of SN 2021rhu."""
    path = tmp_path / "near.csv"
    path.write_text("name,ra,dec,distance,distance_err\nNGC 7814,0.81221,16.14542,14.4,1.2\n")
    return path


def test_fit_and_fit_table_use_the_hosts_redshift(catalogue, tmp_path):
    result = rb.fit(*supernova(), ra=RA, dec=DEC + 0.001, galaxies=catalogue).to_dict()
    expected = ["=NGC 1", pytest.approx(3.6), 0.03, pytest.approx(0.001, rel=0.01), "host"]
    assert [result[name] for name in HOST] == expected
    known = {name: result[name] for name in ("redshift", "redshift_err", "ebv")}
    assert result["peak_abs_mag"] == rb.fit(*supernova(), **known).peak_abs_mag < -15

    points = dict(zip(("mjd", "flux_njy", "flux_err", "band"), supernova()))
    count = len(points["mjd"])
    places = {"on": DEC + 0.001, "off": DEC + 1, "nowhere": None}
    table = pa.concat_tables(
        pa.table(
            {"object_id": [name] * count, "ra": [RA] * count, **points}
            | {"dec": pa.array([dec] * count, pa.float64())}
        )
        for name, dec in places.items()
    )
    on, *others = rb.fit_table(table, galaxies=catalogue).to_pylist()
    assert {name: on[name] for name in result} == result
    assert {row[name] for row in others for name in HOST} == {None}

    pq.write_table(table, tmp_path / "sne.parquet")
    said = run("fit", tmp_path / "sne.parquet", "--galaxies", catalogue, "-o", tmp_path / "out.csv")
    assert "hosts: found for 1 object" in said.output
    [written] = read_results(tmp_path / "out.csv")
    assert [written[name][0].as_py() for name in HOST] == expected
    assert pyarrow.csv.read_csv(tmp_path / "out.csv")["host_name"][0].as_py() == "'=NGC 1"
    assert run("fit", tmp_path / "sne.parquet", "--galaxies", catalogue, "-o", catalogue).exit_code


def test_hosts_need_positions(catalogue):
    with pytest.raises(rb.InputError, match="finding hosts needs positions"):
        rb.fit(*supernova(), galaxies=catalogue)


def test_enrich_finds_hosts_for_alerts_and_for_packets_alike(data, ngc_7814, catalogue, tmp_path):
    def enrich(source, name, *options):
        assert run("enrich", source, "-o", tmp_path / name, *options).exit_code == 0
        return rows(read_packets(tmp_path / name))

    hosted = enrich(data / SUPERNOVA, "hosted.avro", "--galaxies", ngc_7814)
    assert {(row["host_name"], row["redshift_origin"]) for row in hosted} == {("NGC 7814", "host")}
    assert hosted[-1]["peak_abs_mag"] == pytest.approx(-18.4, abs=0.5)
    plain = enrich(data / SUPERNOVA, "plain.avro")
    assert enrich(tmp_path / "plain.avro", "again.avro", "--galaxies", ngc_7814) == hosted
    assert enrich(tmp_path / "hosted.avro", "again.avro") == hosted
    assert enrich(tmp_path / "hosted.avro", "again.avro", "--galaxies", catalogue) == plain
    result = rb.fit(plain[-1], galaxies=ngc_7814).to_dict()
    assert result == {name: hosted[-1][name] for name in result}


def test_the_setting_is_relative_to_its_file_and_is_checked(catalogue, tmp_path):
    settings = tmp_path / "settings.toml"
    cluster = "servers = 'localhost:1'"
    tables = f"[sources.ztf]\n{cluster}\ntopics = 'a'\n[output]\n{cluster}"
    settings.write_text(f"galaxies = 'galaxies.parquet'\n{tables}")
    shown = json.loads(run("run", "--config", settings, "--check").stdout)
    assert shown["galaxies"] == str(catalogue)
    refused = run("run", "--config", settings, "--check", "--galaxies", tmp_path / "absent.csv")
    assert "no such file of galaxies" in refused.output


@pytest.mark.slow
def test_two_workers_give_the_packets_of_enrich(data, kafka, ngc_7814, tmp_path):
    alerts = kafka.topic()
    packets = kafka.topic()
    where = ["--servers", kafka.servers, "--topic", alerts]
    assert run("replay", data / SUPERNOVA, *where).exit_code == 0
    flags = ["--output-topic", packets, "--group", alerts, "--to-end", "--workers", 2]
    done = command("run", *where, *flags, "--galaxies", ngc_7814, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("indexing the galaxies") == 1
    run("enrich", data / SUPERNOVA, "--galaxies", ngc_7814, "-o", tmp_path / "direct.avro")
    expected = rows(read_packets(tmp_path / "direct.avro"))
    sent = [packet.to_dict() for packet in rb.subscribe(kafka.servers, packets, follow=False)]
    assert [{name: packet[name] for name in expected[0]} for packet in sent] == expected
