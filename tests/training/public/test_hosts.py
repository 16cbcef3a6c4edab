"""The tables of host galaxies, built by the command from made-up files."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from broker_module.training.datasets.public.download import DownloadError
from broker_module.training.datasets.public.tables import source

FLEET_NUMBERS = [
    *("host_separation", "host_radius", "host_magnitude_g", "host_magnitude_r", "host_Pcc"),
    *("host_nature", "closest_separation", "closest_magnitude_g", "closest_magnitude_r"),
    *("closest_nature", "ra_deg", "dec_deg", "first_mjd", "brightest_mag", "bright_mjd"),
]


@pytest.fixture
def hosts(server, fetch, folder):
    """By ZTF id, the hosts that are made in a folder that has the labelled sets already."""
    unknown = {"iau_name": None, "redshift": None}
    others = ("tde_alerts", "tde_forced", "ztf_windows", "ztf_agn")
    sets = {
        **{f"labelled/{name}": [source("ZTF20bare", "AGN", **unknown)] for name in others},
        "labelled/ztf_supernovae": [source("ZTF20a", "SN IIb", **unknown)],
        "labelled/ztf_non_ia": [source("ZTF20a", "SN Ic", iau_name="2020a", redshift=0.02)],
        "real_sne/ztf_bts": [
            {"object_id": "ZTF20b", "IAUID": "SN2020b", "type": "SN Ia", "redshift": 0.05}
        ],
        "real_sne/slsn_catalog": [{"object_id": "2020c", "Redshift": 0.3}],
    }
    for place, rows in sets.items():
        (folder / place).mkdir(parents=True)
        pq.write_table(pa.Table.from_pylist(rows), folder / place / "metadata.parquet")

    numbers = " ".join(map(str, range(len(FLEET_NUMBERS))))
    fleet = [" ".join(["ztf_name", "tns_name", "hostless", *FLEET_NUMBERS])]
    fleet += [f"ZTF20{letter} 2020{letter} False {numbers}" for letter in "acz"]
    server.offer("ztf_hosts", "table_full_90.txt", "\n".join(fleet).encode())
    later = "oid,host_redshift_spec,host_redshift,host_redshift_error,host_redshift_type\n"
    later += "ZTF20a,True,0.02,NULL,SPEC\nZTF20b,False,0.2,0.05,photoz\nZTF20c,NULL,NULL,NULL,NULL"
    server.offer("ztf_hosts", "20220101_hosts.csv", later.encode())
    server.offer("ztf_hosts", "20200101_hosts.csv", b"oid,host_id,z\nZTF20a,M1,0.03\nZTF20z,M2,0.1")
    fetch("ztf_hosts")
    rows = pq.read_table(folder / "hosts/ztf_hosts.parquet").to_pylist()
    return {row["object_id"]: row for row in rows}


def columns(hosts, *names):
    return {name: tuple(row[column] for column in names) for name, row in hosts.items()}


def test_only_labelled_sources_have_a_host_under_whichever_name(hosts):
    assert columns(hosts, "iau_name", "class_broad", "redshift") == {
        "ZTF20a": ("2020a", "SN II", 0.02),
        "ZTF20b": ("2020b", "SN Ia", 0.05),
        "ZTF20c": ("2020c", "SLSN", 0.3),
    }


def test_the_host_and_the_nearest_source_are_told_apart(hosts):
    found = columns(hosts, "host_offset_arcsec", "host_mag_r", "nearest_arcsec", "nearest_mag_r")
    assert found["ZTF20a"] == (0, 3, 6, 8)
    assert found["ZTF20b"] == (None,) * 4


def test_a_hosts_redshift_is_that_of_the_first_night(hosts):
    assert columns(hosts, "alerce_host_z", "alerce_host_z_err", "alerce_host_z_is_spec") == {
        "ZTF20a": (0.03, None, None),
        "ZTF20b": (0.2, 0.05, False),
        "ZTF20c": (None, None, None),
    }


def test_asking_for_the_hosts_asks_for_the_sets_that_label_them(server, fetch):
    server.offer("ztf_supernovae", "curves.dat", b"")
    server.files.clear()
    with pytest.raises(DownloadError, match=r"curves\.dat"):
        fetch("ztf_hosts")


def test_galaxies_have_plain_names(server, fetch, folder):
    lines = ["HyperLEDA_name,2MASS_name,ra,dec,lum_dist,dist_err,stellarmass,ang_dist"]
    lines += ["b'NGC4993',b'None',197.44875,-23.38389,39.5,,10.5,38.75"]
    lines += ["b'None',b'13094770-2323017',1,2,3,,,3"]
    server.offer("galaxies", "mangrove_filtered.csv", "\n".join(lines).encode())
    fetch("galaxies")
    table = pq.read_table(folder / "hosts/mangrove.parquet").to_pydict()
    assert table["HyperLEDA_name"] == ["NGC4993", None]
    assert table["2MASS_name"] == [None, "13094770-2323017"]
    assert (table["ra"][0], table["lum_dist"][0]) == (197.44875, 39.5)
