"""Catalogues as users have them, and their indexes."""

import gzip
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from astropy.table import MaskedColumn, Table

from broker_module.errors import InputError, RainbowError
from broker_module.galaxies import cache, chosen_galaxies, indexing
from tests.galaxies.catalogues import DEC, RA, has_host, host, hosts, save

PECULIAR = 0.001  # 300 km/s
AT_100_MPC = 0.02219


def text(tmp_path, header, row):
    path = tmp_path / "galaxies.csv"
    path.write_text(f"ra,dec,{header}\n{RA},{DEC},{row}\n", encoding="utf-8")
    return path


@pytest.mark.parametrize(
    ("header", "row", "redshift", "error"),
    [
        ("redshift", "0.05", 0.05, np.hypot(0.01, PECULIAR)),
        ("z,z_err", "0.05,0.002", 0.05, np.hypot(0.002, PECULIAR)),
        ("redshift,z_err", "0.05,0", 0.05, PECULIAR),
        ("redshift,redshift_err", "0.05,-99", 0.05, np.hypot(0.01, PECULIAR)),
        ("z_spec,z_phot,z_phot_err", "0.05,0.07,0.03", 0.05, PECULIAR),
        ("z_spec,z_phot,z_phot_err", "-99,0.07,0.03", 0.07, 0.03),
        ("photoz", "0.05", 0.05, 0.02),
        ("z,z_tech", "0.05,SPEC", 0.05, PECULIAR),
        ("cz", "15000", 0.05, PECULIAR),
        ("distance", "100", AT_100_MPC, np.hypot(0.2 * AT_100_MPC, PECULIAR)),
        ("distance (kpc),distance_err", "1e5,1e4", AT_100_MPC, 0.1 * AT_100_MPC),
        ("z,dist_mpc,dist_err", "null,100,1", AT_100_MPC, 0.05 * AT_100_MPC),
        ("z,distance", "-0.0003,100", AT_100_MPC, np.hypot(0.2 * AT_100_MPC, PECULIAR)),
        ("zspec,distance,e_distance", "0.004,10,1", 0.002253, 0.0002253),
        ("g,r,i,z,distance,e_distance", "9,9,9,9,100,10", AT_100_MPC, 0.1 * AT_100_MPC),
        ("z", "0.0004", np.nan, np.nan),
        ("z", "", np.nan, np.nan),
    ],
)
def test_redshifts_and_distances_with_their_errors(tmp_path, header, row, redshift, error):
    found = host(text(tmp_path, header, row))
    assert has_host(found)
    assert found["redshift"] == pytest.approx(redshift, rel=0.003, nan_ok=True)
    assert found["redshift_err"] == pytest.approx(error, rel=0.003, nan_ok=True)


@pytest.mark.parametrize(
    ("header", "row", "radius"),
    [
        ("z,radius_arcsec", "0.05,30", 30),
        ("z,radius (arcmin)", "0.05,0.5", 30),
        ("z,Diam", "0.05,60", 30),
        ("z,d25", "0.05,1", 30),
        ("z,logd25", "0.05,1", 30),
        ("z,shape_r", "0.05,12", 30),
        ("z,radius (pixel)", "0.05,99", 11.9),
        ("z,radius", "0.05,", 11.9),
        ("z,Mstar", "0.05,1e11", 19.7),
        ("z,stellarmass", "0.05,8", 2.5),
        ("distance", "10", 78),
    ],
)
def test_sizes_are_read_or_guessed(tmp_path, header, row, radius):
    path = text(tmp_path, header, row)
    assert has_host(host(path, north=1.45 * radius))
    assert not has_host(host(path, north=1.55 * radius))


@pytest.mark.parametrize("suffix", [".txt", ".txt.gz"])
def test_glade_as_it_is_published(tmp_path, suffix):
    def line(number, names, dec, redshift):
        return f"{number} {names} G {RA} {dec} {'null ' * 17}{redshift} 1 0.3 0 1.2 0.1\n"

    lines = line(1, "17 null 17 null null null", 0, "0.03 0.031 1 0.0005 0.00015 137 2 3")
    lines += line(
        2, "null null null 10000000+0100000 null null", 1, "0.06 0.06 0 null 0.015 270 70 1"
    )
    lines += line(3, "null null null null null null", 2, "null null 0 null null null null 0")
    path = tmp_path / f"GLADE+{suffix}"
    path.write_bytes(gzip.compress(lines.encode()) if ".gz" in suffix else lines.encode())
    found = hosts(path, RA, [0, 1, 2])
    assert found["host_name"].tolist() == [b"PGC 17", b"2MASX J10000000+0100000", b"GLADE+ 3"]
    assert found["redshift"] == pytest.approx([0.03, 0.06, np.nan], nan_ok=True)
    assert found["redshift_err"][:2] == pytest.approx([0.00101, 0.015], rel=0.01)


@pytest.mark.parametrize("suffix", [".fits", ".vot", ".ecsv", ".csv"])
def test_the_columns_of_ned_lvs(tmp_path, suffix):
    columns = {
        "objname": ["NGC 0001", "MESSIER 101"],
        "ra": [RA, RA],
        "dec": [0.0, 5.0],
        "z": [0.0151, 0.0008],
        "z_unc": MaskedColumn([0.0, 1e-5], mask=[True, False]),
        "z_tech": ["SPEC", "SPEC"],
        "DistMpc": [62.0, 6.7],
        "DistMpc_unc": [0.1, 0.67],
        "DistMpc_method": ["Redshift", "zIndependent"],
        "Diam": MaskedColumn([0.0, 1400.0], mask=[True, False]),
        "Mstar": [7.9e10, 2e10],
    }
    path = tmp_path / f"ned{suffix}"
    table = Table(columns, units={"ra": "deg", "DistMpc": "Mpc", "Diam": "arcsec"})
    table.write(path, **({"format": "votable"} if suffix == ".vot" else {}))
    found = hosts(path, RA, [0.01, 5.2])
    assert found["host_name"].tolist() == [b"NGC 0001", b"MESSIER 101"]
    assert found["redshift"] == pytest.approx([0.0151, 0.00151], rel=0.01)
    assert found["redshift_err"] == pytest.approx([PECULIAR, 0.000151], rel=0.01)


def test_the_columns_of_hecate(tmp_path):
    path = tmp_path / "HECATE.csv"
    path.write_text(
        "PGC,OBJNAME,RA,DEC,R1,R2,PA,T,V,E_V,V_VIR,E_V_VIR,D,E_D,G,R,I,Z,E_Z,LOGM_HEC\n"
        f"2,UGC12889,{RA},0,0.9,0.7,0,3.1,5017,20,5200,40,72.1,9,15,14,14,13.6,0.1,10.9\n"
        f"4,,{RA},1,,,,,,,,,100,10,,,,,,\n"
    )
    found = hosts(path, RA, [70 / 3600, 1])
    assert found["host_name"].tolist() == [b"UGC12889", b"PGC 4"]
    assert found["redshift"] == pytest.approx([0.01735, AT_100_MPC], rel=0.01)


def test_a_name_is_one_printable_line(tmp_path):
    path = save(tmp_path / "g.parquet", z=[0.03], name=["NGC\N{NO-BREAK SPACE}1\n\x1bA"])
    assert host(path)["host_name"] == b"NGC 1 A"


def test_rows_with_no_position_and_those_in_the_milky_way_are_passed_over(tmp_path):
    path = tmp_path / "galaxies.csv"
    path.write_text(
        "name;RA;Dec;distance\nlost;;;50\nM13;10:00:00;+00:00:00;0,007\nÅ;10:00:00;+00:00:03;50,5\n",
        encoding="utf-8",
    )
    assert host(path)["host_name"].decode() == "Å"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("ra,dec,mag\n1,2,3\n", "needs a column `redshift`"),
        ("x,y,redshift\n1,2,0.1\n", "a table with ra, dec"),
        ("ra,dec,z\n1,2,0.1\n1,2,4500\n", "line 3: '4500' in column 'z' is no redshift"),
        ("ra,dec,z\n1,95,0.1\n", "is no declination"),
        ("ra,dec,distance (Mpc/h)\n1,2,30\n", "unknown unit"),
        ("ra,dec,z\n", "has no galaxy"),
        ("", "empty"),
    ],
)
def test_a_bad_catalogue_is_refused_and_leaves_no_index(tmp_path, indexes, content, message):
    (tmp_path / "bad.csv").write_text(content)
    with pytest.raises(InputError, match=message):
        chosen_galaxies(tmp_path / "bad.csv")
    assert [path.name for path in indexes.iterdir()] == ["lock"]


def test_sizes_in_the_wrong_unit_are_refused_before_they_fill_the_disk(tmp_path):
    ra, dec = np.random.default_rng(0).uniform(0, 2, (2, 20_000))
    path = save(tmp_path / "g.parquet", ra=ra, dec=dec, z=0.1 + 0 * ra, r25=90 + 0 * ra)
    with pytest.raises(InputError, match="check the units"):
        chosen_galaxies(path)


def test_what_is_no_file_is_refused(tmp_path):
    with pytest.raises(InputError, match="no such file"):
        chosen_galaxies(tmp_path / "absent.csv")
    with pytest.raises(InputError, match="takes a file's name"):
        chosen_galaxies({"ra": [1]})


def test_an_index_is_made_once_and_again_if_the_file_changes(tmp_path, indexes, monkeypatch):
    made = []
    write_index = indexing.write_index
    monkeypatch.setattr(indexing, "write_index", lambda *given: made.append(write_index(*given)))
    path = text(tmp_path, "z", "0.03")
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(chosen_galaxies, [path] * 3))
    cache._opened.clear()  # as a new process would find it
    assert (host(path)["redshift"], len(made)) == (0.03, 1)

    os.utime(text(tmp_path, "z", "0.04"), ns=(1, 1))
    assert (host(path)["redshift"], len(made)) == (0.04, 2)
    [index] = indexes.glob("*.index")

    cache._opened.clear()
    os.truncate(index, index.stat().st_size - 100)
    assert (host(path)["redshift"], len(made)) == (0.04, 3)


def test_a_cache_that_cannot_be_written_is_named(tmp_path, indexes):
    indexes.parent.write_text("a file, not a folder")
    with pytest.raises(RainbowError, match="Set NUMBA_CACHE_DIR"):
        chosen_galaxies(text(tmp_path, "z", "0.03"))
