import io
import json
import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import broker_module as rb
from broker_module.tables.catalogues import read_catalogue
from broker_module.tables.formats import text as text_format

PLAIN = (
    "object_id,mjd,band,mag,mag_err\nA,59000.25,g,19,0.1\nA,59001.5,r,18.5,0.1\nB,59002,g,19,0.1\n"
)
MAG_19 = 91201.08  # nJy


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "sn.csv"

    def read(text, **conventions):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return rb.read_table(path, **{"survey": "ztf", **conventions}).to_pydict()

    return read


def test_magnitudes_become_nanojanskys(read):
    table = read(PLAIN)
    assert table["object_id"] == ["A", "A", "B"]
    assert table["mjd"] == [59000.25, 59001.5, 59002]
    assert table["band"] == ["ztf_g", "ztf_r", "ztf_g"]
    assert (table["flux"][0], table["flux_err"][0]) == pytest.approx((MAG_19, 8399.93), rel=1e-5)
    assert (table["kind"][0], table["detected"][0]) == ("detection", True)


SAVED_AS = {
    "byte-order mark and CRLF": "\ufeff" + PLAIN.replace("\n", "\r\n"),
    "old Mac": PLAIN.replace("\n", "\r"),
    "semicolons": "sep=;\n" + PLAIN.replace(",", ";"),
    "decimal commas": PLAIN.replace(",", ";").replace(".", ","),
    "tabs": PLAIN.replace(",", "\t"),
    "aligned": "  " + PLAIN.replace(",", "   "),
    "padded": PLAIN.replace(",", " , "),
    "quoted": '"' + PLAIN.strip().replace(",", '", "').replace("\n", '"\n"') + '"',
    "trailing separators": PLAIN.replace("\n", ",,\n") + ",,,,,,\n",
    "commented header": "# mjd and mag of my object, by band\n#" + PLAIN.replace(",", " "),
    "comments": "# made today\n" + PLAIN.replace("\nB", " # cloudy\n\n# night 3, 5 s\n  \nB"),
    "title": "Photometry, 2020\nz: 0.05\n\n" + PLAIN,
    "units and rule": PLAIN.replace("mag_err\n", "mag_err\n,d,,mag,mag\n---,---,---,---,---\n"),
    "a row commented out": PLAIN.replace("mag_err\n", "mag_err\n#A,58999,g,20,0.1\n"),
    "two files joined": PLAIN.replace("\nB", "\nobject_id,mjd,band,mag,mag_err\nB"),
    "other names": PLAIN.replace(PLAIN.split()[0], "Name,Time (MJD),FILTER,Magnitude,e_mag"),
    "Fink's names": PLAIN.replace(PLAIN.split()[0], "i:objectId,mjd,band,i:magpsf,i:sigmapsf"),
    "markdown": "|" + PLAIN.replace(",", "|").replace("\n", "|\n|"),
    "JD": "id,jd,band,mag,dmag\nA,2459000.75,g,19,0.1\nA,2459002,R,18.5,0.1\nB,2459002.5,g,19,0.1",
    "no-break spaces": PLAIN.replace("A,59001", "\xa0A\u200b\xa0,\xa059001"),
    "a title that names columns": "Type: Ia, band g, 19 mag\nNotes, by date\n" + PLAIN,
    "errors beside values": PLAIN.replace(",mag_err", "").replace(",0.1", " ± 0.1"),
    "full band names": PLAIN.replace(",g,", ",ztfg,").replace(",r,", ",ZTF_r,"),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_the_way_a_table_is_saved_changes_nothing(read, form):
    assert read(SAVED_AS[form]) == read(PLAIN)


@given(st.integers(1, 200), st.sampled_from(list(SAVED_AS)))
def test_the_size_of_a_block_changes_nothing(read, size, form):
    expected = read(PLAIN)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text_format, "BLOCK_CHARACTERS", size)
        assert read(SAVED_AS[form]) == expected


@given(st.integers(0, len(PLAIN)), st.integers(0, 5), st.text(',;"# \n\t\0e.-x9<(|', max_size=4))
def test_a_damaged_table_is_read_or_refused_but_never_crashes(read, place, cut, insert):
    try:
        table = read(PLAIN[:place] + insert + PLAIN[place + cut :])
    except rb.InputError as error:
        message = str(error)
    else:
        message = "sn.csv" if 1 <= len(table["mjd"]) <= 4 else ""
    assert "sn.csv" in message or "every row" in message


@pytest.mark.parametrize(
    ("columns", "cells", "conventions"),
    [
        ("flux,fluxerr", "2511.886,251.1886", {"zp": 27.5}),
        ("FLUXCAL,FLUXCALERR", "2511.886,251.1886", {}),
        ("flux,flux_err", "91.20108,9.120108", {"flux_unit": "\N{MICRO SIGN}Jy"}),
        ("uJy,duJy", "91.20108,9.120108", {}),
        ("flux (mJy),flux_err (uJy)", "0.09120108,9.120108", {}),
        ("psfFlux,psfFluxErr", "91201.08,9120.108", {}),
        ("flux,fluxerr,zp,zpsys", "100,10,24,ab", {}),
        ("flux,fluxerr,mag,magerr", "1,1,19,0.10857362", {"column": {"mag": "mag"}}),
        ("flux (nanomaggies),flux_err", "25.11886,2.511886", {}),
        ("flux (ZP=27.5),flux_err", "2511.886,251.1886", {}),
        ("flux [erg/s/cm2/Hz],flux_err", "9.120108e-28,9.120108e-29", {}),
        ("flux,flux_err,unit", "91.20108,9.120108,microJy", {}),
        ("flux,flux_err,unit", "19,0.10857362,AB mag", {}),
        ("flux,flux_err\n,,mJy,uJy", "0.09120108,9.120108", {}),
        ("FLUXCAL,FLUXCALERR,ZEROPT", "2511.886,251.1886,31", {}),
        ("flux_ujy,flux_err,zp", "91.20108,9.120108,26", {"column": {"zp": ""}}),
        ("a,b", "19,0.10857362", {"column": {"mag": "a", "mag_err": "B"}}),
    ],
)
def test_every_unit_gives_the_same_flux(read, columns, cells, conventions):
    table = read(f"mjd,band,{columns}\n59000,g,{cells}", **conventions)
    assert table["flux"] + table["flux_err"] == pytest.approx([MAG_19, MAG_19 / 10], rel=1e-5)
    assert table["object_id"] == ["sn"]


@pytest.mark.parametrize(
    ("columns", "cells"),
    [
        ("mag,mag_err,upper_limit", "19,-1,True"),
        ("mag,mag_err", ">19,"),
        ("mag,mag_err,limiting_mag", ",,19"),
        ("magpsf,sigmapsf,diffmaglim", "99,99,19"),
        ("mag,mag_err,detected", "19,nan,0"),
        ("mag,mag_err,type", "19,0.3,Upper limit"),
        ("l_mag,mag,e_mag", ">,19,0.3"),
        ("flux_njy,flux_err,mag,mag_err,ul", ",,19,,1"),
        ("flux_njy,flux_err,kind", "91201.08,,limit"),
    ],
)
def test_upper_limits(read, columns, cells):
    text = f"mjd,band,{columns}\n59000,g,{cells}"
    table = read(text)
    assert (table["kind"], table["detected"]) == (["limit"], [False])
    assert table["flux"] + table["flux_err"] == pytest.approx([MAG_19, MAG_19 / 5])
    assert read(text, limit_sigma=3)["flux"] == pytest.approx([MAG_19 * 5 / 3])


@pytest.mark.parametrize("cells", ["-99999,5,25", "4,1,", "4,1,-9", "4,1,0", "inf,1,25"])
def test_a_flux_that_cannot_be_used_never_becomes_a_limit(read, cells):
    text = "mjd,band,flux,fluxerr,zp,magsys,diffmaglim\n59000,g,5,1,25,ab,20\n"
    assert read(f"{text}59001,g,{cells},ab,20")["mjd"] == [59000]


def test_a_source_fainter_than_its_reference_keeps_its_sign(read):
    rows = "".join(f"2459000.5,1,19,0.1,{sign}\n" for sign in ("t", "1", "f", "0", "-1"))
    table = read("jd,fid,magpsf,sigmapsf,isdiffpos\n" + rows, survey=())
    assert table["flux"] == pytest.approx(MAG_19 * np.array([1, 1, -1, -1, -1]))
    assert set(table["band"]) == {"ztf_g"}


def test_a_first_row_whose_cells_look_like_column_names_is_data(read):
    text = "mjd,band,mag,mag_err,kind,isdiffpos\n59000,z,19,,limit,t\n59001,z,19,0.1,detection,t"
    assert read(text, survey="ps1")["mjd"] == [59000, 59001]


def test_vega_magnitudes_are_moved_to_ab(read):
    text = (
        "mjd,band,mag,mag_err,system\n59000,I,18.55,0.1,Vega\n59001,I,19,0.1,AB\n59002,R,18.79,0.1,"
    )
    assert read(text, survey="bessell", mag_system="vega")["flux"] == pytest.approx([MAG_19] * 3)


@pytest.mark.parametrize(
    ("label", "survey", "band", "offset"),
    [
        ("r'", "sdss", "sdss_r", 0.16),
        ("desz", (), "des_z", 0.53),
        ("megacam6::i", (), "megacam_i", 0.40),
        ("UVW1", (), "uvot_uvw1", 1.51),
        ("B", "swift", "uvot_b", -0.13),
        ("Ks", "2mass", "2mass_ks", 1.85),
    ],
)
def test_follow_up_bands_have_their_vega_offsets(read, label, survey, band, offset):
    text = f"# MAGSYS = Vega\nmjd,band,mag,mag_err\n59000,{label},{19 - offset},0.1"
    table = read(text, survey=survey)
    assert (table["band"], table["flux"]) == ([band], pytest.approx([MAG_19]))


@pytest.mark.parametrize(
    ("above", "column", "cell", "seconds"),
    [
        ("", "mjd", "59000.25", 0),
        ("", "MJD (UTC)", "59000.25", 37),
        ("# TIMESYS = TT\n", "jd", "2459000.75", -32.184),
        ("", "date", "2020-05-31 06:00:00", 37),
        ("", "date_obs", "2020-05-31T08:00:00.5+02:00", 37.5),
    ],
)
def test_a_stated_time_scale_is_moved_to_tai(read, above, column, cell, seconds):
    [mjd] = read(f"{above}{column},band,mag,mag_err\n{cell},g,19,0.1")["mjd"]
    assert (mjd - 59000.25) * 86400 == pytest.approx(seconds, abs=1e-3)


@pytest.mark.parametrize("cells", ["10:00:30,-00:30:00", "10h00m30s,-0d30m", "150.125,-0.5"])
def test_positions_in_any_spelling(read, cells):
    table = read(f"mjd,band,mag,mag_err,RA,Dec\n59000,g,19,0.1,{cells}\n59001,g,19,0.1,-999,-999")
    assert table["ra"] + table["dec"] == pytest.approx([150.125] * 2 + [-0.5] * 2)


@pytest.mark.parametrize(
    "above",
    [
        "RA: 150.125 deg   DECL: -0.5 deg   MWEBV: 0.25 0.01\n",
        "# R.A. = 10:00:30.0 (J2000)\n# Dec. = -00 30 00\n# E(B-V): 0,25  # was MWEBV: 0.3\n",
        "ra:,10h00m30s,,\ndec:,-0.5,,\nebv:,0.25,,\n",
    ],
)
def test_header_keys_in_any_spelling(read, above):
    table = read(f"{above}mjd,band,mag,mag_err\n59000,g,19,0.1")
    assert table["ra"] + table["dec"] + table["ebv"] == pytest.approx([150.125, -0.5, 0.25])


def test_the_latest_row_says_what_surrounds_a_source(read):
    text = "midpointMjdTai,band,psfFlux,psfFluxErr,templateFlux,reliability\n"
    table = read(
        f"{text}61002,g,900,100,{MAG_19},0.9\n61001,g,900,100,5000,0.2\n61003,g,900,100,50,"
    )
    assert (table["reference_mag"][0], table["real_bogus"][0]) == pytest.approx((19, 0.9))


@pytest.mark.parametrize("orient", ["records", "columns", "index", "split", "table", "lines"])
def test_json_as_pandas_writes_it(read, tmp_path, orient):
    frame = pytest.importorskip("pandas").read_csv(io.StringIO(PLAIN))
    options = {"orient": "records", "lines": True} if orient == "lines" else {"orient": orient}
    frame.to_json(tmp_path / "sn.json", **options)
    assert rb.read_table(tmp_path / "sn.json", survey="ztf").to_pydict() == read(PLAIN)


JSON_KEYS = st.sampled_from(["mjd", "band", "mag", "mag_err", "data", "columns", "ra", "id", "0"])
JSON_VALUES = st.recursive(
    st.sampled_from([None, True, 59000.5, 19, 0.1, "ztfg", "", 2**70]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(JSON_KEYS, inner, max_size=6),
    max_leaves=20,
)


@given(JSON_VALUES)
def test_any_json_is_read_or_refused_but_never_crashes(tmp_path_factory, document):
    path = tmp_path_factory.getbasetemp() / "any.json"
    path.write_text(json.dumps(document))
    try:
        assert len(rb.read_table(path))
    except rb.InputError as error:
        assert "any.json" in str(error) or "every row" in str(error)  # noqa: PT017


@pytest.mark.parametrize("name", ["a.json", "a.fits", "a.xml", "a.zip", "a.parquet", "a.csv.gz"])
@pytest.mark.parametrize("content", ["", PLAIN, "[" * 100_000], ids=["empty", "csv", "deep"])
def test_a_file_that_is_not_what_its_name_says_is_refused(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    with pytest.raises(rb.InputError, match=name):
        rb.read_table(tmp_path / name)


def test_a_survey_column_counts_for_more_than_the_option(read):
    rows = [("ZTF", "g"), ("Pan-STARRS", "g"), ("LCO", "g"), ("LCO", "V"), ("ZTF", "X")]
    text = "mjd,mag,mag_err,telescope,band\n" + "".join(f"59000,19,0.1,{a},{b}\n" for a, b in rows)
    table = read(text, survey="lsst", band={"LCO:V": "", "X": "ztfr"})
    assert table["band"] == ["ztf_g", "ps1_g", "lsst_g", "ztf_r"]


def test_the_forced_photometry_services(read):
    atlas = "###MJD   m   dm  uJy  duJy F err chi/N RA Dec\n59000.5 -19 0.1 -91.2 9 o 0 1.0 10 20"
    assert read(atlas, survey="atlas")["flux"] == pytest.approx([-91200])
    ztf = (
        "# Order of columns below:\n#\n index, filter, jd, zpdiff, forcediffimflux, "
        "forcediffimfluxunc, procstatus\n#\n 0 ZTF_g 2459000.5 26 1000 30 0\n"
        " 1 ZTF_r 2459001.5 25 3 30 56\n 2 ZTF_r 2459002.5 25 null null 0\n# ----\n"
    )
    assert read(ztf, where={"procstatus": "0,57"})["flux"] == pytest.approx([144543.98])


@pytest.mark.parametrize("suffix", [".ecsv", ".parquet"])
def test_units_that_astropy_wrote(tmp_path, suffix):
    table = pytest.importorskip("astropy.table").Table(
        {"name": ["SN 1", "SN 1"], "time": [59000.0, 59001.0], "band": ["ztfg", "ztfr"]}
    )
    table["flux"], table["flux_err"], table["note"] = [0.1, 0.2], [10.0, 20.0], ["", "a b"]
    table["flux"].unit, table["flux_err"].unit, table["time"].unit = "mJy", "uJy", "d"
    table.write(tmp_path / f"sn{suffix}")
    points = rb.read_table(tmp_path / f"sn{suffix}").to_pydict()
    assert points["flux"] + points["flux_err"] == pytest.approx([1e5, 2e5, 1e4, 2e4])
    assert points["object_id"] == ["SN 1", "SN 1"]


def test_parquet_ids_keep_every_digit(tmp_path):
    columns = {"mjd": [59000.0] * 2, "psfFlux": [1.0, 2.0], "psfFluxErr": [1.0, 1.0]}
    columns.update(diaObjectId=[2**60 + 1, 2**60 + 2], band=pa.array("gr").dictionary_encode())
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    ids = rb.read_table(tmp_path / "a.parquet", survey="lsst")["object_id"].to_pylist()
    assert ids == [str(2**60 + 1), str(2**60 + 2)]


def test_accents_saved_either_way_are_one_object(read):
    text = PLAIN.replace("A,59000", "é,59000").replace("A,", unicodedata.normalize("NFD", "é,"))
    assert read(text)["object_id"] == ["é", "é", "B"]


def test_redshift_and_reddening_belong_to_the_object(read):
    text = "name,mjd,band,mag,mag_err,z,mwebv\nA,59000,g,19,.1,,0.2\nA,59001,g,19,.1,0.05,0.2\n"
    table = read(text + "B,59000,g,19,.1,-9,0")
    np.testing.assert_equal(table["redshift"] + table["ebv"], [0.05, 0.05, np.nan, 0.2, 0.2, 0])
    assert "ebv" not in read(text, column={"ebv": ""})


@pytest.mark.parametrize(
    ("text", "conventions", "message"),
    [
        (PLAIN, {"survey": ()}, "which passbands are 'g', 'r'.*--survey"),
        (PLAIN, {"survey": ["ztf", "ps1"]}, "could be ztf_g or ps1_g.*--band"),
        (PLAIN.replace(",r,", ",R,"), {"survey": "ps1"}, "which passbands are 'R'"),
        (PLAIN, {"survey": "gaia"}, "--survey takes"),
        (PLAIN, {"band": {"g": "green"}}, "--band g=green"),
        (PLAIN.replace("mag", "flux"), {}, "unit of 'flux'.*--flux-unit.*--zp"),
        (PLAIN, {"zp": 25}, "holds magnitudes"),
        ("mjd,band,uJy,duJy\n59000,g,1,1", {"flux_unit": "nJy"}, "the table says"),
        ("mjd,band,flux,fluxerr,zp\n59000,g,1,1,25", {"zp": 27.5}, "has zero points"),
        ("mjd,band,flux_ujy,flux_err,zp\n59000,g,1,1,26", {}, "other zero points.*--column zp="),
        ("mjd,band,flux (erg/s/cm2/AA),fluxerr\n59000,g,1,1", {"zp": 25}, "per frequency"),
        ("mjd,band,mag (STmag),mag_err\n59000,g,19,.1", {}, "is in 'STmag'"),
        ("mjd,band,flux,fluxerr,mag" + "\n59000,g,100,1,20" * 3, {"zp": 31.4}, "6.4 mag from"),
        ("# zp: 25\nmjd,band,flux,fluxerr\n59000,g,1,1", {"zp": 27.5}, "has zero points"),
        ("# magsys: BD17\n" + PLAIN, {}, "'BD17' in the header magsys is not AB or Vega"),
        ("# TIMESYS = local\n" + PLAIN, {}, "'local' in the header TIMESYS"),
        ("date,band,mag,mag_err\n43982.25,g,19,.1", {}, "spreadsheet's date.*--time-offset 15018"),
        ("date,band,mag,mag_err\n01/02/2024,g,19,.1", {}, "no date written as 2024-03-22"),
        ("time,band,mag,mag_err\n9500.5,g,19,.1", {}, "49999.5 for JD - 2450000"),
        (PLAIN.replace("mjd", "time (s)"), {}, "is in s.*--time-offset"),
        (PLAIN, {"column": {"redshift": "zhost"}}, "no column is called 'zhost'"),
        ("mjd,band,mag,mag_err,ra,dec\n59000,g,19,.1,1,95", {}, "'95'.*is no dec"),
        (PLAIN.replace("mjd", "jd"), {}, "line 2: '59000.25'.*--time-offset"),
        (PLAIN.replace("59002", "12.5"), {}, "line 4: '12.5'.*--time-offset"),
        (PLAIN.replace(",19,", ",-19,"), {}, "'-19'.*no apparent magnitude"),
        ("mjd,band,mag,mag_err\n59000,V,19,0.1", {"survey": "bessell"}, "--mag-system"),
        (PLAIN, {"mag_system": "vega"}, "--vega-offset ztf_g"),
        ("mjd,band,mag,magpsf,mag_err\n59000,g,1,1,1", {}, "--column mag=NAME"),
        (PLAIN.replace("mag_err", "s"), {}, "no mag_err column.*--column"),
        ("sn,mjd,band,mag,mag_err\n2020abc,59000,g,19,0.1", {}, "seems to name objects"),
        ("id,mjd,band,m,dm" + "".join(f"\n{i},59000,g,19,.1" for i in range(5)), {}, "every row"),
        (PLAIN.replace("B,", "1.70E+17,"), {}, "lost digits"),
        (PLAIN.replace("B,", ","), {}, "line 4.*names no object"),
        (PLAIN.replace("A,59000", '"A\nx",59000'), {}, "line 2.*line break"),
        (PLAIN.replace(",", ";").replace("18.5", "18,5"), {}, "line 3: '18,5'.*plain number"),
        ("# note\n" + PLAIN.replace("18.5,", ""), {}, "line 4 has 4 cells"),
        (PLAIN.replace("0.1\nB", '"0.1\nB'), {}, "never closes"),
        ("mjd,band,mag,mag_err,z\n59000,g,19,.1,.1\n59001,g,19,.1,.3", {}, "only redshift"),
        (PLAIN.replace("0.1", ""), {}, "every row was left out: 3 without an error"),
        (PLAIN, {"where": {"object_id": "C"}}, "every row was left out: 3 by --where"),
        ("59000,g,19,0.1\n", {}, "no line names the columns"),
        (PLAIN.split()[0], {}, "no rows"),
        ("", {}, "empty"),
        (PLAIN.encode("utf-16"), {}, "UTF-8"),
        pytest.param(PLAIN + "9" * 6_000_000, {}, "a line is over", id="endless line"),
    ],
)
def test_what_is_ambiguous_or_broken_is_refused_by_name(read, text, conventions, message):
    with pytest.raises(rb.InputError, match=message):
        read(text, **conventions)


@pytest.mark.parametrize("row", [0, 1])
def test_a_spreadsheets_error_at_the_start_of_a_row_is_no_comment(read, caplog, row):
    def text(error):
        lines = ["59000,g,19,0.1", "# a note"]
        lines.insert(row, f"{error},r,19,0.1")
        return "\n".join(["mjd,band,mag,mag_err", *lines])

    assert read(text("#N/A"))["mjd"] == [59000]
    assert caplog.messages == ["left out: 1 row without a time"]
    with pytest.raises(rb.InputError, match=f"line {row + 2}: '#REF!' in column 'mjd'"):
        read(text("#REF!"))


@pytest.mark.parametrize("empty", ["--", "<NA>", "#N/A", "masked"])
def test_an_empty_cell_is_empty_in_every_column(read, empty):
    text = "mjd,band,mag,mag_err,class,template,procstatus\n59000,g,19,0.1,{0},{0},{0}\n"
    assert read(text.format(empty)) == read(text.format(""))


@pytest.mark.parametrize("headings", ["RAdeg,DEdeg", "RA_ICRS,DE_ICRS", "RAJ2000,DEJ2000"])
def test_viziers_positions_are_read_in_photometry_and_in_catalogues(read, tmp_path, headings):
    text = f"mjd,band,mag,mag_err,{headings}\n59000,g,19,0.1,150.25,-0.5\n"
    table = read(text)
    assert (table["ra"], table["dec"]) == ([150.25], [-0.5])
    (tmp_path / "list.csv").write_text(text)
    [entry] = read_catalogue(tmp_path / "list.csv")
    assert (entry.ra, entry.dec) == (150.25, -0.5)
