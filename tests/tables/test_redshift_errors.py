"""A redshift's error is read under its usual names, and stays with its own redshift."""

import pyarrow.parquet as pq
import pytest

import broker_module as rb
from tests.desk.photometry import run, supernova, write_supernovae

POINT = {"object_id": ["a"], "mjd": 6e4, "band": "ztf_g", "mag": 19.0, "mag_err": 0.1}
SNANA = "SURVEY: ZTF\nSNID: a\n{}\nVARLIST: MJD FLT FLUXCAL FLUXCALERR\nOBS: 60000 g 100 5\n"


def known(table, **options):
    [row] = rb.fit_table(rb.read_table(table, **options)).to_pylist()
    return row["redshift"], row["redshift_err"], row["redshift_origin"]


@pytest.mark.parametrize(
    ("columns", "error"),
    [
        *(({"z": 0.1, name: 0.02}, 0.02) for name in ("zerr", "z_err", "e_z", "redshift_err")),
        ({"redshift": 0.1, "REDSHIFT_FINAL_ERR": 0.02}, 0.02),
        ({"z": "0.1 ± 0.02"}, 0.02),
        ({"z": 0.1, "zerr": 0}, None),
        ({"z": 0.1, "zerr": -9}, None),
        ({"z_spec": 0.1, "z": 0.3, "zerr": 0.05}, None),
        ({"z_spec": 0.1, "z_spec_err": 0.001, "redshift_final_err": 0.05}, 0.001),
    ],
)
def test_columns(columns, error):
    assert known(POINT | columns) == (0.1, error, "user")


@pytest.mark.parametrize(
    ("keys", "error"),
    [
        ("REDSHIFT_FINAL: 0.1 +- 0.02 (CMB)", 0.02),
        ("REDSHIFT_FINAL: 0.1\nREDSHIFT_FINAL_ERR: 0.02", 0.02),
        ("REDSHIFT_HELIO: 0.1 +- 1e-3\nREDSHIFT_FINAL: 0.101 +- 0.02", 0.001),
        ("REDSHIFT_HELIO: -9 +- -9\nREDSHIFT_FINAL: 0.1 +- 0.02", 0.02),
        ("REDSHIFT_HELIO: -9 +- 0.5\nREDSHIFT_FINAL: 0.1", None),
        ("REDSHIFT_FINAL: 0.1\nHOSTGAL_SPECZ: 0.2 +- 0.001", None),
    ],
)
def test_snanas_header(tmp_path, keys, error):
    (tmp_path / "a.dat").write_text(SNANA.format(keys))
    assert known(tmp_path / "a.dat") == (0.1, error, "user")


def test_a_redshift_that_wins_does_not_get_the_error_of_the_one_that_lost(tmp_path):
    table = POINT | {"z": 0.1, "zerr": 0.02}
    assert known(table, redshift=0.2) == (0.2, None, "user")
    assert known(table, redshift=0.2, redshift_err=0.01) == (0.2, 0.01, "user")
    assert known(table, column={"redshift_err": ""}) == (0.1, None, "user")
    (tmp_path / "objects.csv").write_text("name,z\na,0.2\n")
    assert known(table, metadata=tmp_path / "objects.csv") == (0.2, None, "user")


def test_an_error_alone_says_nothing():
    assert known(POINT | {"zerr": 0.02}) == (None, None, None)


def test_the_argument_and_the_option(tmp_path):
    result = rb.fit(*supernova(), redshift=0.1, redshift_err=0.02)
    assert (result.redshift_err, result.redshift_origin) == (0.02, "user")
    for wrong in ({"redshift": 0.1, "redshift_err": -0.1}, {"redshift_err": 0.1}):
        with pytest.raises(rb.InputError, match="redshift_err"):
            rb.fit(*supernova(), **wrong)
    table = write_supernovae(tmp_path / "sn.csv", ["one"])
    run("fit", table, "--redshift", "0.1", "--redshift-err", "0.02", "-o", tmp_path / "a.parquet")
    assert pq.read_table(tmp_path / "a.parquet")["redshift_err"].to_pylist() == [0.02]
