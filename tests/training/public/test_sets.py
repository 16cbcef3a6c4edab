"""Each set of light curves, built by the command from made-up files in its origin's format."""

import gzip
import hashlib
import io
import json
import zipfile

import fastavro
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pytest import approx  # noqa: PT013

from broker_module.training.datasets.public.catalogue import Download, held_out, window_sources
from broker_module.training.datasets.public.download import DownloadError
from broker_module.training.datasets.public.tables import source
from tests.training.public.archives import tarball

HELD_OUT = min(held_out())
FLUX_AT_18_9 = 100_000  # nJy


@pytest.fixture
def build(fetch, folder):
    """The set's sources by name, and its points."""

    def build(part, place=None):
        fetch(part)
        assert not (folder / ".downloads").exists()
        sources, points = (
            pq.read_table(folder / (place or f"labelled/{part}") / f"{name}.parquet").to_pylist()
            for name in ("metadata", "lightcurves")
        )
        assert {point["object_id"] for point in points} == {row["object_id"] for row in sources}
        return {row["object_id"]: row for row in sources}, points

    return build


def values(rows, *names):
    return [tuple(row[name] for name in names) for row in rows]


def parquet(rows):
    out = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(rows), out)
    return out.getvalue()


def test_ztf_supernovae(server, build):
    def curve(mjd):
        limit, detection = "\t60000.5\t20.5\tnan\tT\tnan\n", f"\t{mjd}\t18.9\t0.1\tF\tnan\n"
        return f"# SNNAME:\n\n# FILTER g\n# MJD\n{limit}\n# FILTER r\n{detection * 2}".encode()

    files = {
        "SN IIb/ZTF23a_photometry.dat": curve(60309.9),
        "SN Ic/ZTF23a_photometry.dat": curve(60320.0),
        "SN Ia/ZTF23b_photometry.dat": curve(60310.1),
        f"SN Ia/{HELD_OUT}_photometry.dat": curve(58300.0),
    }
    archive = tarball({f"top/curves/{name}": contents for name, contents in files.items()})
    server.offer_folder("ztf_supernovae", "curves", files, archive)
    sources, points = build("ztf_supernovae")
    assert values(sources.values(), "object_id", "class", "class_broad") == [
        ("ZTF23a", "SN IIb", "SN II")
    ]
    detection = (approx(FLUX_AT_18_9), approx(9210.34), None)
    assert values(points, "mjd", "band", "flux", "flux_err", "limit_mag") == [
        (60000.5, "g", None, None, 20.5),
        (60309.9, "r", *detection),
        (60320.0, "r", *detection),
    ]


def test_tde_alerts_keep_their_sign(server, build):
    row = {"i:jd": [2459001.5, 2459000.5], "i:fid": [2, 1], "i:isdiffpos": ["f", "t"]}
    row |= {"i:magpsf": [18.9] * 2, "i:sigmapsf": [0.1] * 2, "i:ra": 1, "i:dec": 2, "i:distnr": 0.1}
    rows = [{"objectId": name, **row} for name in ("ZTF20a", HELD_OUT)]
    server.offer("tde_alerts", "tdes.parquet", parquet(rows))
    sources, points = build("tde_alerts")
    assert values(sources.values(), "object_id", "class", "ra", "dec") == [("ZTF20a", "TDE", 1, 2)]
    assert values(points, "mjd", "band", "flux") == [
        (59000, "g", approx(FLUX_AT_18_9)),
        (59001, "r", approx(-FLUX_AT_18_9)),
    ]


def test_ztf_non_ia_joins_its_files(server, build):
    lines = ["objectId,cjd,cfid,cmagpsf,csigmapsf,TNS"]
    lines += [f"{name},2459000.5,1,18.9,0.1,(TNS) Nova" for name in ("ZTF20a", "ZTF20a", HELD_OUT)]
    server.offer("ztf_non_ia", "all.csv.gz", gzip.compress("\n".join(lines).encode()))
    row = {"cjd": [2459000.5, 2459001.5, 2459002.5], "cfid": [1, 2, 2], "ra": 1.0, "dec": 2.0}
    row |= {"cmagpsf": [18.9, float("nan"), 19.0], "csigmapsf": [0.1, None, 0.1]}
    classes = {"ZTF20a": "CV", "ZTF20b": "SN Ia"}
    rows = [{"objectId": name, "TNS": label, **row} for name, label in classes.items()]
    server.offer("ztf_non_ia", "cross.parquet", parquet(rows))
    sources, points = build("ztf_non_ia")
    assert values(sources.values(), "object_id", "class", "class_broad", "ra") == [
        ("ZTF20a", "Nova", "CV", 1)
    ]
    assert values(points, "mjd", "band") == [(59000, "g"), (59002, "r")]


BTS_HEADER = "ZTFID,IAUID,RA,Dec,peakt,peakfilt,peakmag,peakabs,type,redshift,b,A_V"


def bts_table(*ids, redshift="0.05"):
    cells = f"01:00:00.00,-00:30:00.0,1000.5,g,18,-,SN Ia,{redshift},50,0.31"
    return "\n".join(["", BTS_HEADER, *(f"{name},SN2020a,{cells}" for name in ids)]).encode()


def offer_tdes(server, *ids):
    row = {"i:jd": [2459000.5], "i:fid": [1], "i:isdiffpos": ["t"], "i:magpsf": [18.9]}
    row |= {"i:sigmapsf": [0.1], "i:ra": None, "i:dec": None, "i:distnr": 0.1}
    server.offer("tde_alerts", "tdes.parquet", parquet([{"objectId": n, **row} for n in ids]))


def test_each_fact_comes_from_the_first_catalogue_that_has_it(server, build):
    offer_tdes(server, "ZTF20a", "ZTF20b", "ZTF20c", "ZTF20d")
    server.offer("tde_alerts", "bts_all_labeled.csv", bts_table("ZTF20a", "ZTF20z", redshift="-"))
    fleet = b"ztf_name tns_name ra_deg dec_deg redshift\nZTF20a 2020x 1 2 0.1\nZTF20b 2020b 3 4 nan"
    server.offer("tde_alerts", "table_full_90.txt", fleet)
    superphot = b"NAME,LABEL,Z\nZTF20a,TDE,0.9\nZTF20b,TDE,0.2\nZTF20c,TDE,-1"
    server.offer("tde_alerts", "training_set.csv", superphot)
    sources, _ = build("tde_alerts")
    assert values(sources.values(), "iau_name", "ra", "dec", "redshift", "mwebv", "class") == [
        ("2020a", 15, -0.5, 0.1, approx(0.1), "TDE"),
        ("2020b", 3, 4, 0.2, None, "TDE"),
        *[(None, None, None, None, None, "TDE")] * 2,
    ]


def test_a_set_without_the_catalogues_columns_is_made_again(server, fetch, build, folder):
    offer_tdes(server, "ZTF20a")
    fetch("tde_alerts")
    assert "already in" in fetch("tde_alerts")
    (folder / "labelled/tde_alerts/metadata.parquet").write_bytes(parquet([{"object_id": "old"}]))
    sources, _ = build("tde_alerts")
    assert list(sources) == ["ZTF20a"]


def test_bts_takes_the_longer_copy_of_each_curve(server, build):
    server.offer("bts", "SNIa/bts.csv", bts_table("ZTF20a", HELD_OUT))
    server.offer("bts", "data/ZTF_BTS_23_29__22_09_2021.csv", bts_table("ZTF20a", "ZTF20b"))
    for name, count in {"ZTF20a": 1, "ZTF20b": 3, HELD_OUT: 4}.items():
        rows = "".join(f"0,{59009 - day},g,19,0.1\n" for day in range(count))
        header = ",ant_mjd,ant_passband,ant_mag,ant_magerr\n"
        server.offer("bts", f"data/ANTARES/{name}.csv", (header + rows).encode())
    longer = b"time,mag,magerr,band\n59000,18,0.1,R\n59001,18,0.1,R\n"
    server.offer("bts", "SNIa/light-curves/ZTF20a.csv", longer)
    sources, points = build("bts", "real_sne/ztf_bts")
    assert values(sources.values(), "object_id", "peak_mjd", "peakabs") == [
        ("ZTF20a", 59000, None),
        ("ZTF20b", 59000, None),
    ]
    assert values(points, "mjd", "band") == [
        *((mjd, "R") for mjd in (59000, 59001)),
        *((mjd, "g") for mjd in (59007, 59008, 59009)),
    ]


def test_yse(server, build):
    lines = ["SNID: 2020a", "RA: 1 deg", "DECL: 2 deg", "MWEBV: 0.1 +- 0.01 MW E(B-V)"]
    lines += ["REDSHIFT_FINAL: 0.05 +- 0.005", "SEARCH_PEAKMJD: 59001", "SPEC_CLASS: SN Ia-norm"]
    lines += ["SPEC_CLASS_BROAD: NA", "VARLIST: MJD FLT FLUXCAL FLUXCALERR MAG MAGERR"]
    lines += ["OBS: 59001 g 100 10 22.5 0.1", "OBS: 59000 X 1000 10 20 0.01"]
    files = {"2020a.snana.dat": "\n".join(lines).encode(), "main.py": b""}
    archive = tarball({f"top/{name}": contents for name, contents in files.items()})
    server.offer_folder("yse", "", files, archive)
    fits = b"SNID SURVEY GRIZ_T0 GRIZ_T0_ERR\n2020a YSE 59002 0.5\n2020a FOUNDATION 1 1\n"
    server.offer("yse", "mnras_table.txt", fits)
    sources, points = build("yse", "real_sne/yse_dr1")
    assert values(sources.values(), "spec_class", "spec_class_broad", "redshift", "bayesn_t0") == [
        ("SN Ia-norm", None, 0.05, 59002)
    ]
    assert values(points, "band", "survey", "flux") == [("X", "ZTF", 1000), ("g", "PS1", 100)]


def test_superluminous_supernovae_and_their_temperatures(server, fetch, build, folder):
    table = b" Name RA_deg DEC_deg Redshift EBV Explosion Peak Quality\n2020a 1 2 0.3 0.1 1 9 Gold"
    server.offer("slsn", "sne_data.txt", table)
    curve = b"  MJD Mag Raw MagErr Telescope Instrument Filter UL System Ignore Source \n"
    curve += b"59000  19 nan   0.1       P48        ZTF      g True    AB  False  paper \n"
    server.offer("slsn", "supernovae/2020a/2020a.txt", curve)
    sources, points = build("slsn", "real_sne/slsn_catalog")
    assert values(sources.values(), "Redshift", "peak_mjd") == [(0.3, 9)]
    assert values(points, "mag", "mag_raw", "upper_limit", "ignore") == [(19, None, True, False)]

    fits = b'"Time (MJD)" B "Temp./1e3 (K)" "Temp. Err."\n-8.0 -21 9.5 3.0\n'
    server.offer("slsn_temperatures", "extrabol/2020a.txt", fits)
    fetch("slsn_temperatures")
    rows = pq.read_table(folder / "expected/slsn_extrabol_blackbody.parquet").to_pylist()
    assert values(rows, "object_id", "Time (MJD)", "Temp./1e3 (K)") == [("2020a", -8, 9.5)]


def test_an_atlas_peak_is_not_set_by_one_wild_night(server, build):
    fluxes = [0, 9000, 0, 0, 50, 70, 60, 0]
    rows = [f"{59000.5 + night} {flux} 10 o 1 2" for night, flux in enumerate(fluxes)]
    text = "\n".join(["MJD uJy duJy F RA Dec", *rows])
    server.offer("atlas_bright", "brightsne/2020a/2020a_i000.o.lc.txt", text.encode())
    sources, points = build("atlas_bright")
    assert values(sources.values(), "object_id", "ra", "rough_peak_mjd") == [("2020a", 1, 59005)]
    assert values(points, "flux", "flux_err", "forced")[4] == (50_000, 10_000, True)


def test_ztf_agn(server, build):
    report = b"Name,RA,DEC,Redshift,Disc. Internal Name\nAT 2020a,01:00:00,+02:00:00,0.1,ZTF20a"
    server.offer("ztf_agn", "tns_search_AGN_n.csv", report)
    array = io.BytesIO()
    np.save(array, [[59000, 2, 36, 3]])
    server.offer("ztf_agn", "flux/ZTF20a_flux.npy", array.getvalue())
    header = b"oid,mjd,fid,isdiffpos,magpsf,sigmapsf,ra,dec\n"
    server.offer("ztf_agn", "lightcurves.csv", header + b"ZTF20b,59001,1,-1,18.9,0.1,3,4\n" * 2)
    sources, points = build("ztf_agn")
    assert values(sources.values(), "iau_name", "ra") == [("2020a", 15), (None, 3)]
    assert values(points, "band", "flux") == [("r", 36_000), ("g", approx(-FLUX_AT_18_9))]


def test_ztf_windows_has_only_the_chosen_sources_that_a_catalogue_names(server, build):
    chosen = sorted(window_sources())[:5]
    limit = {"jd": 2459000.5, "fid": 1, "diffmaglim": 20.5}
    limit |= dict.fromkeys(("magpsf", "sigmapsf", "isdiffpos"))
    found = limit | {"jd": 2459001.5, "magpsf": 18.9, "sigmapsf": 0.1, "isdiffpos": "f", "dec": 0}
    found |= dict.fromkeys(("sgscore1", "distpsnr1", "srmag1", "sgmag1", "distnr", "magnr"), 1.0)
    found |= {"neargaia": 0.1, "maggaia": 19.0, "ndethist": 7, "jdstarthist": 2458000.5}
    types = ["QSO", "QSO", "(SIMBAD) Seyfert_1", "RRLyr", "Unknown", "QSO"]
    alerts = [
        {"objectId": name, "candidate": found | {"ra": 15.0 * hour}, "cdsxmatch": simbad}
        | {"prv_candidates": [limit]}
        for hour, (name, simbad) in enumerate(zip([*chosen, "ZTF20z"], types))
    ]
    server.offer("ztf_windows", "alerts.parquet", parquet(alerts * 2))
    server.offer("ztf_windows", "ztf_tns_crossmatch.csv", f"tns,objectId\nTDE,{chosen[0]}".encode())
    cvs = b"Name,RA(J2000),DEC(J2000)\nU Gem,01 00 00.0,+00 00 01"
    server.offer("ztf_windows", "cataclysmic_variables_catalog.txt", cvs)
    sources, points = build("ztf_windows")
    assert values(sources.values(), "object_id", "class_broad") == list(
        zip(chosen, ["TDE", "CV", "AGN", "VarStar"])
    )
    assert values(sources.values(), "tns_type", "simbad_type", "ndethist", "first_alert_mjd") == [
        ("TDE", "QSO", 7, 58000),
        *((None, simbad, 7, 58000) for simbad in ("QSO", "Seyfert_1", "RRLyr")),
    ]
    window = [(None, 20.5), (approx(-FLUX_AT_18_9), 20.5)]
    assert values(points, "flux", "limit_mag") == window * 4


def test_the_deep_field_is_put_back_in_rubins_schema(server, fetch, folder):
    def offer_record(name, **types):
        fields = [{"name": field, "type": kind} for field, kind in types.items()]
        schema = {"type": "record", "name": f"lsst.v10_0.{name}", "fields": fields}
        server.offer("deep_field", f"lsst.v10_0.{name}.avsc", json.dumps(schema).encode())

    offer_record("alert", diaSource="lsst.v10_0.diaSource", orbit=["null", "lsst.v10_0.orbit"])
    offer_record("diaSource", midpointMjdTai="double")
    offer_record("orbit", a="double")
    rows = [
        {"diaSource": {"midpointMjdTai": mjd}, "orbit": {"a": axis}, "publisher": "Fink"}
        for mjd, axis in ((2.0, 2.5), (1.0, None))
    ]
    server.offer("deep_field", "part.parquet", parquet(rows))
    fetch("deep_field")
    (container,) = folder.glob("rubin_alerts/*.avro")
    assert list(fastavro.reader(io.BytesIO(container.read_bytes()))) == [
        {"diaSource": {"midpointMjdTai": 1.0}, "orbit": None},
        {"diaSource": {"midpointMjdTai": 2.0}, "orbit": {"a": 2.5}},
    ]


def test_elasticc_has_a_table_for_each_class(server, fetch, folder):
    for alert, class_id in enumerate((111, 113, 111)):
        server.offer("elasticc", f"classId={class_id}/{alert}.parquet", parquet([{"id": alert}]))
    fetch("elasticc")
    tables = sorted(folder.glob("elasticc/alerts_tutorial_*"))
    assert [pq.read_table(path)["id"].to_pylist() for path in tables] == [[0, 2], [1]]


def test_tde_forced(server, build):
    bands = ("g.ztf", "UVW2.uvot", "W1.wise", "NUV")
    tde = {"name": "AT2020x", "z": 0.1, "ra": 15, "dec": -0.5, "peak_mjd": 59000}
    tde["peak_limit"] = False
    tde["extinction"] = {"e_bv": 0.25}
    tde["lightcurve"] = {"data": [[59000 + i, band, -1e-5, 1e-6] for i, band in enumerate(bands)]}
    server.offer("tde_forced", "AT2020x.json", json.dumps(tde).encode())
    server.offer("tde_forced", "bts_all_labeled.csv", bts_table("ZTF20a"))
    sources, points = build("tde_forced")
    assert sources["AT2020x"]["ztf_id"] == "ZTF20a"
    assert values(sources.values(), "iau_name", "redshift", "mwebv") == [("2020x", 0.1, 0.25)]
    assert values(points, "survey", "band", "flux", "flux_err", "forced") == [
        ("ZTF", "g", -10_000, 1000, True),
        ("UVOT", "UVW2", -10_000, 1000, False),
        ("OTHER", "NUV", -10_000, 1000, False),
    ]


def test_deep_snia(server, build):
    def snana(survey, dec, *bands):
        lines = [f"SURVEY: {survey}", "SNID: 07", "IAUC: UNKNOWN", "RA: 1 deg", f"{dec}: 2 deg"]
        lines += ["MWEBV: 0.1 +- 0.01", "REDSHIFT_HELIO: 0.5 +- 0.1", "SEARCH_PEAKMJD: 55001"]
        lines += ["VARLIST: MJD FLT FIELD FLUXCAL FLUXCALERR"]
        return "\n".join([*lines, *(f"OBS: 55000 {band} D1 -10 1" for band in bands)]).encode()

    fits = b"CID IDSURVEY PKMJD PKMJDERR x1 c mB\n07 15 55002.5 0.2 1 0.1 22\n07 51 1 1 1 1 1\n"
    server.offer("deep_snia", "fits/Pantheon+SH0ES.dat", fits)
    server.offer("deep_snia", "a.txt", snana("PS1MD", "DECL", "i"))
    server.offer("deep_snia", "b.dat.gz", gzip.compress(snana("SDSS", "DEC", "SDSS-u", "CSP-B/u")))
    sources, points = build("deep_snia")
    assert values(sources.values(), "object_id", "iau_name", "dec", "redshift", "peak_mjd") == [
        ("PS1MD_07", None, 2, 0.5, 55002.5),
        ("SDSS_07", None, 2, 0.5, None),
    ]
    assert values(points, "survey", "band", "flux") == [
        ("PS1MD", "i", approx(-363.078)),
        ("SDSS", "u", approx(-363.078)),
    ]


def test_mallorn(server, build):
    server.offer("mallorn", "log/train_log.csv", b"object_id,Z,EBV,SpecType\nelf,0.5,0.1,SN Ic\n")
    curves = b"object_id,Time (MJD),Flux,Flux_err,Filter\nelf,61000,-1.5,0.5,y\nelf,61001,,0.5,y\n"
    server.offer("mallorn", "split_01/curves.csv", curves)
    sources, points = build("mallorn")
    assert values(sources.values(), "class_broad", "redshift", "ra") == [("SN Ibc", 0.5, None)]
    assert values(points, "mjd", "band", "flux", "flux_err") == [(61000, "y", -1500, 500)]


def test_rubins_objects_have_each_visit_once_as_a_detection_and_once_forced(server, build):
    visit = {"visit": 7, "midpointMjdTai": 61088.5, "band": "r", "psfFlux": -9.0, "psfFluxErr": 2.0}
    lasair = {"tns_name": None, "ebv": 0.1, "sherlock": {"z": 0.2}}
    record = {"diaObjectId": "1", "lasairData": lasair, "diaObject": {"ra": 3, "decl": 4}}
    record |= {"diaSourcesList": [visit] * 2, "diaForcedSourcesList": [visit]}
    server.offer("rubin_2026", "1.json", json.dumps(record).encode())
    alert = {"diaSource": visit | {"diaObjectId": 2, "ra": 5.0, "dec": 6.0}}
    alert |= {"prvDiaSources": [visit], "prvDiaForcedSources": [visit]}
    alert["xm"] = {"tns_fullname": "SN 2026a", "tns_type": "SN Ia", "tns_redshift": 0.25}
    server.offer("rubin_2026", "alert.parquet", parquet([alert]))
    sources, points = build("rubin_2026")
    assert values(sources.values(), "object_id", "iau_name", "class", "dec", "host_z") == [
        ("1", None, None, 4, 0.2),
        ("2", "2026a", "SN Ia", 6, None),
    ]
    assert sorted(values(points, "object_id", "flux", "forced")) == [
        (name, -9, forced) for name in "12" for forced in (False, True)
    ]


def test_kilonova_spectra_follow_one_another_at_three_angles(server, fetch, folder):
    lines = [f"{wave} {angle} {wave + angle}" for angle in range(11) for wave in (1000, 2000)]
    text = "\n".join(["11 ", "2 ", "2 0.25 1.25 ", *lines])
    server.offer("kilonovae", "grid/nph1.0e+06_mej0.01_phi15_T3.0e+03.txt", text.encode())
    fetch("kilonovae")
    rows = pq.read_table(folder / "templates/kilonova_bulla2019.parquet").to_pylist()
    model = {"m_ej": 0.01, "phi": 15, "temperature": 3000, "phase": [0.5, 1], "wave": [1000, 2000]}
    assert rows == [
        model | {"angle_index": angle, "flux": [angle, angle, 1000 + angle, 2000 + angle]}
        for angle in (0, 5, 10)
    ]


def test_an_afterglow_counts_days_from_its_burst(server, build):
    server.offer("grb_afterglows", "grbinfo.txt", b"grb\tclass\tz\n000131A\tL\t4.5")
    lines = ["time_sec mag mag_err band telescope flag", "43200 18.9 0.1 R VLT yes/Y"]
    curve = "\n".join([*lines, "86400 26 0.0 R VLT no"]).replace(" ", "\t").encode()
    for burst in ("000131A", "050802A"):
        server.offer("grb_afterglows", f"{burst}_magAB_extcorr.txt", curve)
    sources, points = build("grb_afterglows", "rare/grb_afterglows")
    assert values(sources.values(), "object_id", "class_broad", "grb_class", "redshift") == [
        ("GRB000131A", "GRB", "L", 4.5),
        ("GRB050802A", "GRB", None, None),
    ]
    assert values(points[:2], "mjd", "flux", "limit_mag", "outlier") == [
        (0.5, approx(FLUX_AT_18_9), None, True),
        (1, None, 26, False),
    ]


def test_fast_transients_keep_their_optical_bands_as_observed(server, build):
    rows = ["18T00:00:00 ps1::g 17.4 0.1", "18T12:00:00 sdssu 21 inf", "19T00:00:00 2massj 17 0.1"]
    server.offer("fast", "AT2017gfo.dat", "".join(f"2017-08-{row}\n" for row in rows).encode())
    cow = b"MJD Tel Filt VMag ABMag Emag\n58281 P48 r >20 >20.5 -\n58285 ATLAS o 14 14 0.1"
    server.offer("fast", "at2018cow_photometry_table.dat", cow)
    xnd = b"#MJD facility filt mAB merr mABc\n59134 LT+IOO z  20.5 0.1 20.3"
    server.offer("fast", "at2020xnd_photometry_table.dat", xnd)
    sources, points = build("fast")
    assert values(sources.values(), "iau_name") == [("2017gfo",), ("2018cow",), ("2020xnd",)]
    assert values(points, "mjd", "survey", "band", "mag", "limit_mag") == [
        (57983, "various", "g", approx(17.4), None),
        (57983.5, "various", "u", None, 21),
        (58281, "ZTF", "r", None, 20.5),
        (59134, "LT+IOO", "z", 20.5, None),
    ]


def test_double_peaked_supernovae_are_named_by_their_files(server, build):
    curve = b"mag,err,mjd,filter\n18.9,0.1,59000,c\n18.9,0.1,59001,ZTF_g"
    for name in ("sn20ano", "snztf18"):
        server.offer("iib_double_peaked", f"outputs/{name}_cleaned_binned_cut.csv", curve)
    sources, points = build("iib_double_peaked", "rare/iib_double_peaked")
    assert list(sources) == ["2020ano", "ZTF18aalrxas"]
    assert values(points[:2], "survey", "band", "flux", "forced") == [
        ("ATLAS", "c", approx(FLUX_AT_18_9), True),
        ("ZTF", "g", approx(FLUX_AT_18_9), True),
    ]


@pytest.mark.slow
def test_plasticc_comes_through_pip(server, fetch, folder, tmp_path, monkeypatch):
    curves = "object_id,mjd,passband,flux,flux_err,detected_bool\n615,59750.5,2,-544.5,3.5,1\n"
    wheel = tmp_path / "wheels/made_up-1.0-py3-none-any.whl"
    wheel.parent.mkdir()
    with zipfile.ZipFile(wheel, "w") as package:
        for name, text in {
            "plasticc_train_lightcurves": curves,
            "sniabcii_test_lightcurves_example": curves,
            "plasticc_train_metadata": "object_id,ddf_bool,true_z\n    615,1, 0.25\n",
            "sniabcii_test_metadata_example": "object_id,ddf\n615,0\n",
        }.items():
            package.writestr(f"snmachine/example_data/{name}.csv", text)
        about = "Metadata-Version: 2.1\nName: made_up\nVersion: 1.0\n"
        package.writestr("made_up-1.0.dist-info/METADATA", about)
        package.writestr("made_up-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\n")
    checksum = hashlib.sha256(wheel.read_bytes()).hexdigest()
    server.catalogue.append(Download("plasticc", "package", "made_up", "1.0", "", 999, checksum))

    with pytest.raises(DownloadError, match="could not fetch made_up"):
        fetch("plasticc")
    monkeypatch.setenv("PIP_FIND_LINKS", str(wheel.parent))
    fetch("plasticc")
    tables = {path.stem: pq.read_table(path).to_pylist() for path in folder.glob("plasticc/*")}
    assert tables["metadata"] == [{"object_id": 615, "ddf": True, "true_z": 0.25}]
    assert tables["test5000_metadata"] == [{"object_id": 615, "ddf": False}]
    assert tables["lightcurves"] == tables["test5000_lightcurves"]
    assert values(tables["lightcurves"], "passband", "flux", "detected") == [(2, -544.5, True)]


@pytest.mark.parametrize("part", ["ztf_supernovae", "ztf_non_ia", "tde_alerts", "mallorn"])
def test_the_data_folder_has_these_broad_classes_and_no_held_out_source(data, part):
    rows = pq.read_table(data / "labelled" / part / "metadata.parquet").to_pylist()
    assert not held_out() & {row["object_id"] for row in rows}
    for row in rows:
        assert source("", row["class"])["class_broad"] == row["class_broad"]
