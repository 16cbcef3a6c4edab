"""Archives, papers and follow-up pipelines: each file gives the points of the clean table."""

import json

import numpy as np
import pytest
from astropy.table import MaskedColumn, Table

import broker_module as rb
from broker_module.photometry import flux_of
from tests.desk.photometry import run
from tests.tables.test_layouts import DEC, FAILED, LIMITS, RA, RUBIN_ID, SEEN, check, write

FACTS = {"ra": RA, "dec": DEC, "redshift": 0.05}


def test_yse_leaves_out_bad_rows_and_has_its_facts_in_the_header(tmp_path):
    def line(p, quality):
        flux, error = p.at(27.5)
        return f"OBS: {p.mjd} {p.band}-ZTF {flux} {error} {p.mag} 0.1 AB P48 ZTF-Cam {quality}\n"

    text = (
        f"# STATUS: Watch\n# BEST_SPEC_CLASS: None\n# NAME: 2023x\n# RA: {RA}\n# DEC: {DEC}\n"
        "# REDSHIFT: 0.05\n# NON_DETECT_LIMIT: 20.5\n# MW_EBV: 0.03\n# TNS_SPEC_CLASS: SN Ia\n\n"
        "VARLIST: MJD FLT FLUXCAL FLUXCALERR MAG MAGERR MAGSYS TELESCOPE INSTRUMENT DQ\n"
    )
    text += "".join(line(p, None) for p in SEEN) + line(FAILED, "Bad") + "# END: \n"
    (path := tmp_path / "download.snana.txt").write_text(text)
    facts = {"object_id": "2023x", "known_class": "SN Ia", "ebv": 0.03, **FACTS}
    check(path, "SNANA", SEEN, kind="forced", failed=1, **facts)
    assert "header keys not used: 'STATUS', 'NON_DETECT_LIMIT'" in run("fit", path).output


def test_the_open_supernova_catalog(tmp_path):
    def row(p):
        cells = {"time": str(p.mjd), "u_time": "MJD", "band": p.band, "magnitude": str(p.mag)}
        cells |= {"e_magnitude": str(p.mag_err)} if p.error else {"upperlimit": True}
        return cells | {"instrument": "ZTF", "source": "1"}

    x_rays = {"time": ["60001", "60002"], "u_time": "MJD", "flux": "1e-14", "energy": ["0.3", "10"]}
    model = row(FAILED) | {"model": "1", "realization": "0"}
    said = {"ra": ["10:00:30.0"], "dec": ["+02:15:00"], "redshift": ["0.05", "0.09"]}
    said |= {"ebv": ["0.35"], "claimedtype": ["Ia"], "hostra": ["01:00:00"]}
    event = {key: [{"value": v, "source": "1"} for v in values] for key, values in said.items()}
    event |= {"name": "SN2023x", "photometry": [*map(row, LIMITS + SEEN), x_rays, model]}
    event["spectra"] = [{"time": "60010", "u_fluxes": "erg", "data": [["4000", "1"]]}]
    path = write(tmp_path / "osc.json", {"SN2023x": event})
    facts = {"object_id": "SN2023x", "known_class": "Ia", "ebv": 0.35, **FACTS}
    check(path, "Open Supernova Catalog", LIMITS + SEEN, failed=2, **facts)


def test_otter(tmp_path):
    curve = {
        "raw": [p.flux / 1e9 for p in SEEN[1:]],
        "raw_err": [p.error / 1e9 for p in SEEN[1:]],
        "raw_units": "Jy",
        "date": [str(p.mjd) for p in SEEN[1:]],
        "filter_key": [f"{p.band}.ztf" for p in SEEN[1:]],
        "upperlimit": [False] * len(SEEN[1:]),
        "reference": ["one", "two"],
    }
    first = SEEN[0]
    single = {"raw": first.mag, "raw_err": first.mag_err, "raw_units": "mag(AB)", "date": first.jd}
    radio = {"raw": [1.0], "raw_units": ["mJy"], "date": [60020], "filter_key": ["5GHz"]}
    transient = {
        "name": {"default_name": "2023x", "alias": [{"value": "ZTF23a"}]},
        "coordinate": [
            {"l": 10.0, "b": 20.0, "coordinate_type": "galactic"},
            {"ra": "1", "dec": "1", "ra_units": "deg", "default": False},
            {"ra": RA / 15, "dec": DEC, "ra_units": "hourangle", "default": True},
        ],
        "distance": [
            {"value": "230", "distance_type": "luminosity"},
            {"value": "0.05", "distance_type": "redshift"},
        ],
        "classification": {"value": [{"object_class": "TDE", "confidence": 3}]},
        "filter_alias": [{"filter_key": "g.ztf", "freq_eff": 6e14}],
        "date_reference": [{"value": "60001", "date_format": "mjd"}],
        "photometry": [curve, single | {"filter_key": f"{first.band}.ztf"}, radio],
    }
    path = write(tmp_path / "otter.json", transient)
    check(path, "OTTER", SEEN, kind=None, failed=1, object_id="2023x", known_class="TDE", **FACTS)


def test_sousa_has_limits_where_it_is_not_saturated(tmp_path):
    offsets = {"b": -0.13, "v": -0.01}
    seen = [p._replace(band="bv"[p.fid - 1]) for p in SEEN]
    text = "# SN2023x magnitudes from Swift UVOT\n# U  0.0679  0.0404\n#\n"
    text += "# Filter MJD[days] Mag MagErr 3SigMagLim 0.98SatLim[mag] Rate[c/s] RateErr[c/s]\n#\n"
    text += "B 59990 NULL NULL 20.63 12.7 0.04 0.02\n"
    text += "B 60011 NULL NULL 20.6 12.7 410.0 95.0\nV 60012 NULL NULL 20.6 12.7 NULL NULL\n"
    for p in seen:
        text += f"{p.band.upper()} {p.mjd} {p.mag - offsets[p.band]} {p.mag_err} 20.6 12.7 1 0.1\n"
    (path := tmp_path / "sn_uvotB15.1.dat").write_text(text)
    limit = LIMITS[0]._replace(mjd=59990, band="b", flux=float(flux_of(20.5)) * 5 / 3)
    check(path, "SOUSA", [limit, *seen], "uvot", failed=2)


def test_asas_sn(tmp_path):
    def row(p, quality="G"):
        cells = {"asas_sn_id": 7, "jd": p.jd, "flux": p.flux / 1e6, "flux_err": p.error / 1e6}
        cells |= {"mag": 99.99, "mag_err": 99.99, "limit": 17.5, "fwhm": 1.5, "camera": "bF"}
        return cells | {"quality": quality, "phot_filter": p.band}

    rows = [*map(row, SEEN), row(FAILED, "B"), row(FAILED) | {"flux": 99.99, "flux_err": 99.99}]
    check(write(tmp_path / "a.csv", rows), "ASAS-SN", SEEN, "sdss", "forced", failed=2)
    text = "HJD,UT Date,Camera,FWHM,Limit,mag,mag_err,flux(mJy),flux_err,Filter\n"
    text += "2460000.5,2023-02-25.1,be,1.7,15.5,14.8,0.1,4.4,0.4,V\n"
    text += "2460001.5,2023-02-26.1,be,1.7,15.7,>15.7,99.990,0.2,0.4,V\n"
    (tmp_path / "b.csv").write_text(text)
    assert rb.read_table(tmp_path / "b.csv")["flux"].to_pylist() == pytest.approx([4.4e6, 2e5])


def test_alerce_with_numbered_bands(tmp_path):
    rows = [
        {"band": p.fid, "band_name": p.band, "mjd": p.mjd, "oid": RUBIN_ID, "survey_id": "lsst"}
        | {"psfFlux": p.flux, "psfFluxErr": p.error}
        for p in SEEN
    ]
    check(write(tmp_path / "a.csv", rows), "ALeRCE", SEEN, "lsst", None, object_id=str(RUBIN_ID))


def test_alerces_explorer_exports_one_source_of_two_surveys(tmp_path):
    def row(p, kind="alert_detection"):
        survey, oid = ("lsst", RUBIN_ID) if p in SEEN[:4] else ("ztf", "ZTF23aaaaaaa")
        cells = {"phot_type": kind, "survey": survey, "oid": oid, "band": p.band, "mjd": p.mjd}
        cells |= {"flux_diff_app_obs": p.flux, "e_flux_diff_app_obs": p.error}
        return cells | {"flux_sci_app_obs": p.flux + 3e5, "e_flux_sci_app_obs": p.error}

    above = (
        '# ALeRCE light curve export\n# oid: "ZTF23aaaaaaa"\n# flux_unit: nJy (AB ZP = 31.4)\n'
        "# redshift: 0.05\n# ebv: (unset)\n"
    )
    rows = [*map(row, SEEN), row(SEEN[-1], "forced_photometry")]
    table = rb.read_table(write(tmp_path / "export.csv", rows, above)).to_pydict()
    assert table["flux"] == pytest.approx([p.flux for p in SEEN])
    assert table["kind"] == ["detection"] * 13 + ["forced"]
    assert [band.split("_")[0] for band in table["band"]] == ["lsst"] * 4 + ["ztf"] * 10
    assert (set(table["object_id"]), table["redshift"][0]) == ({"ZTF23aaaaaaa"}, 0.05)


DELIMITED = ("basic", "csv", "tab", "commented_header", "fixed_width", "fixed_width_two_line")


@pytest.mark.parametrize(
    "form", ["ipac", "mrt", "rdb", "rst", "latex", "aastex", "html", *DELIMITED]
)
def test_what_astropy_writes_as_text(tmp_path, form):
    points = [*SEEN, FAILED]
    table = Table({"mjd": [p.mjd for p in points], "band": [f"ztf_{p.band}" for p in points]})
    table["mag"] = MaskedColumn([p.mag for p in points], unit="mag")
    table["mag_err"] = MaskedColumn([p.mag_err for p in points], mask=[p is FAILED for p in points])
    table.write(path := tmp_path / "sn.txt", format=f"ascii.{form}")
    assert rb.read_table(path)["flux"].to_pylist() == pytest.approx([p.flux for p in SEEN], 1e-5)


@pytest.mark.parametrize("form", ["ipac", "mrt", "latex", "aastex"])
def test_units_and_keywords_survive(tmp_path, form):
    table = Table({"mjd": [6e4], "band": ["ztfg"], "flux": [0.5], "fluxerr": [0.1]})
    table["flux"].unit = table["fluxerr"].unit = "uJy"
    table.meta["keywords"] = {"redshift": {"value": 0.05}}
    table.write(tmp_path / "sn.tbl", format=f"ascii.{form}")
    [point] = rb.read_table(tmp_path / "sn.tbl").to_pylist()
    assert (point["flux"], point["flux_err"]) == pytest.approx((500, 100))
    assert form != "ipac" or point["redshift"] == 0.05


def test_a_papers_latex(tmp_path):
    (tmp_path / "sn.tex").write_text(r"""
        \begin{deluxetable*}{ccc}
        \tablecaption{Magnitudes by filter and date, 2023\label{tab:phot}}
        \tablehead{
          \colhead{MJD} & \colhead{Filter} & \colhead{Magnitude\tablenotemark{a}} \\
          \colhead{(d)} & \colhead{} & \colhead{(AB mag)}
        }
        \startdata
        60000.5 & $g$ & $>$19.0 \\  % 5 sigma
        60001.5 & $r$ & $19.0 \pm 0.1$ \\ \hline
        60002.5 & \textit{g} & 19.0\,(0.1) \\
        60003.5 & $r$ & \nodata
        \enddata
        \tablenotetext{a}{Not corrected for 0.1 mag of extinction & so on.}
        \end{deluxetable*}
    """)
    table = rb.read_table(tmp_path / "sn.tex", survey="ztf").to_pydict()
    assert table["kind"] == ["limit", "detection", "detection"]
    np.testing.assert_allclose(table["flux"], flux_of(19.0))
    np.testing.assert_allclose(table["flux_err"][1:], 8399.93, 1e-5)
    (tmp_path / "two.tex").write_text((tmp_path / "sn.tex").read_text() * 2)
    with pytest.raises(rb.InputError, match="several tables"):
        rb.read_table(tmp_path / "two.tex")


@pytest.mark.parametrize(
    "document",
    [
        {"coordinate": [1, {"ra": None}], "photometry": []},
        {"distance": [{"value": 1}, None, []], "name": {"default_name": []}},
        {"classification": {"value": [{"object_class": {}}]}},
    ],
)
def test_a_catalogue_entry_without_photometry_is_refused(tmp_path, document):
    (tmp_path / "a.json").write_text(json.dumps(document))
    with pytest.raises(rb.InputError, match="no list in it has times"):
        rb.read_table(tmp_path / "a.json")
