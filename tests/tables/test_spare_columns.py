"""A column or key that we do not know is listed; one that may matter is read or asked about."""

import logging

import pytest

import broker_module as rb
from tests.desk.photometry import run

MAG_19 = 91201.08  # nJy
CURVE = {"mjd": [6e4, 60001.0, 60002.0], "band": "ztf_g", "mag": 19.0, "mag_err": 0.1}
FLUXES = {"mjd": CURVE["mjd"], "band": "ztf_g", "flux_nJy": [None, 9e4, 9e4], "flux_err": 900.0}


def as_file(folder, columns, above=""):
    lists = [value if isinstance(value, list) else [value] * 3 for value in columns.values()]
    lines = [",".join("" if c is None else str(c) for c in row) for row in (columns, *zip(*lists))]
    (folder / "sn.csv").write_text(above + "\n".join(lines))
    return folder / "sn.csv"


@pytest.fixture(params=["file", "memory"])
def read(request, tmp_path):
    def read(columns, **options):
        source = as_file(tmp_path, columns) if request.param == "file" else columns
        return rb.read_table(source, **options).to_pydict()

    return read


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("nondet", [True, False, False]),
        ("is_upper_limit", [1, 0, None]),
        ("UL", ["Y", "N", "N"]),
        ("limit", [">", None, None]),
        ("Fainter Than", [1, 0, 0]),
        ("obs", ["non-detection", "detection", "detection"]),
        ("flag", ["3-sigma upper limit", "det", "ok"]),
    ],
)
def test_marks_of_limits(read, name, cells):
    assert read(CURVE | {name: cells})["kind"] == ["limit", "detection", "detection"]


@pytest.mark.parametrize(
    ("name", "sigma"),
    [("limit", 5), ("upper_limit", 5), ("fiveSigmaDepth", 5), ("maglim_3sigma", 3), ("m5", 5)],
)
def test_depths_are_the_limits_of_rows_without_a_magnitude(read, name, sigma):
    table = read(CURVE | {"mag": [None, 18, 18], "mag_err": [None, 0.1, 0.1], name: [19, None, 21]})
    assert table["kind"] == ["limit", "detection", "detection"]
    assert table["flux"][0] == pytest.approx(MAG_19 * 5 / sigma)


def test_a_note_may_say_how_significant_the_limits_are(tmp_path):
    above = "# Errors are 1 sigma, and limits are 3-sigma.\n"
    table = rb.read_table(as_file(tmp_path, CURVE | {"mag": ">19"}, above))
    assert table["flux"].to_pylist() == pytest.approx([MAG_19 * 5 / 3] * 3)


def test_a_limit_beside_fluxes_must_say_what_it_is(read):
    assert read(FLUXES | {"flux_ul": [20, None, None]})["flux"][0] == 20
    with pytest.raises(rb.InputError, match="what does column 'limit' mark"):
        read(FLUXES | {"limit": [19, None, None]})
    table = read(FLUXES | {"limit": [19, None, None]}, column={"limiting_mag": "limit"})
    assert table["flux"][0] == pytest.approx(MAG_19)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("DQ", ["Bad", None, "Good"]),
        ("saturated", [True, False, False]),
        ("use", [0, 1, 1]),
        ("verdict", ["rejected", "fine", "fine"]),
    ],
)
def test_marks_of_bad_rows(read, name, cells):
    assert read(CURVE | {name: cells})["mjd"] == CURVE["mjd"][1:]
    assert rb.fit(CURVE | {name: cells}).n_rejected == 1
    assert read(CURVE | {name: cells}, skip_column=name)["mjd"] == CURVE["mjd"]
    assert read(CURVE | {name: cells}, where={name: str(cells[0])})["mjd"] == CURVE["mjd"][:1]


@pytest.mark.parametrize(
    ("name", "cells"),
    [("flag", [4, 0, 0]), ("phot_quality", ["C", "A", "A"]), ("below_limit", [1, 0, 0])],
)
def test_marks_that_we_cannot_read_are_asked_about(read, name, cells):
    table = CURVE | {name: cells}
    for door in (read, rb.fit, rb.fit_table):
        with pytest.raises(rb.InputError, match=f"what does column '{name}' mark.*--skip-column"):
            door(table)
    assert read(table, where={name: str(cells[1])})["mjd"] == CURVE["mjd"][1:]
    assert read(table, skip_column=[name]) == read(CURVE)


@pytest.mark.parametrize(
    "more",
    [
        {"flag": 0},
        {"flag": [0, None, 0]},
        {"name": ["a", "a", "b"], "z_quality": [3, 3, 1], "n_nondet": [1, 1, 0]},
        {"preliminary": True, "saturation_limit": 12.0},
        {"note": ["near the limit", "thin cloud", None], "airmass": [1.1, 1.5, 1.2]},
    ],
)
def test_columns_that_mark_no_row_change_nothing(read, more):
    assert read(CURVE | more)["kind"] == ["detection"] * 3


def test_the_command_lists_what_it_did_not_use(tmp_path):
    above = "# Name: A. Observer\n# z = 0.05\n# exposure: 300 s\n# host E(B-V): 0.4\n"
    path = as_file(tmp_path, CURVE | {"airmass": 1.2, "seeing": 0.9}, above)
    lines = run("fit", path).output.splitlines()
    assert "columns not used: 'airmass', 'seeing'" in lines
    assert "header keys not used: 'Name', 'exposure', 'host E(B-V)'" in lines
    assert "redshift: 'header z'" in lines
    assert "not used" not in run("fit", as_file(tmp_path, CURVE)).output
    flagged = as_file(tmp_path, CURVE | {"flag": [1, 2, 3]})
    assert "columns not used: 'flag'" in run("fit", flagged, "--skip-column", "flag").output


@pytest.mark.parametrize("door", [rb.read_table, rb.fit, rb.fit_table])
def test_python_logs_them_and_warns_of_a_fact_that_it_may_have_missed(caplog, door):
    table = CURVE | {"z_phot": 0.1, "airmass": 1.2}
    door(table)
    assert caplog.messages == [
        "is 'z_phot' the source's redshift? If so, give --column 'redshift=z_phot'"
    ]
    caplog.clear()
    with caplog.at_level(logging.INFO, "broker_module"):
        door(table, column={"redshift": "z_phot"})
    assert "columns not used: 'airmass'" in caplog.messages
    assert {record.levelname for record in caplog.records} == {"INFO"}


def test_a_table_of_one_band(tmp_path):
    bare = {name: values for name, values in CURVE.items() if name != "band"}
    path = as_file(tmp_path, bare)
    assert rb.read_table(path, band="ztf_r")["band"].to_pylist() == ["ztf_r"] * 3
    assert rb.read_table(path, band="r", survey="ps1")["band"].to_pylist() == ["ps1_r"] * 3
    assert rb.fit(bare, band="ztf_g").to_dict() == rb.fit(CURVE).to_dict()
    assert "1 object from 3 rows" in run("fit", path, "--band", "ztf_r").output
    assert "as in --band ztf_r" in run("fit", path).output
    with pytest.raises(rb.InputError, match="the bands are in 'band'"):
        rb.read_table(CURVE, band="ztf_r")
    with pytest.raises(rb.InputError, match="one band's name"):
        rb.fit(bare, band=["ztf_r"] * 3)
