"""One light curve as each service writes it must read as the clean table does.

The writers follow the services' own code and documentation, which `reading/layouts.py` lists.
"""

import csv
import gzip
import json
import zipfile
from typing import NamedTuple, Optional

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from astropy.io import fits
from astropy.table import Table

import broker_module as rb
from broker_module.alerts.rubin import QUALITY
from broker_module.photometry import FLUX_PER_MAG, flux_of, mag_of
from broker_module.tables.columns import plain
from broker_module.tables.layouts import LAYOUTS
from tests.desk.photometry import run, supernova

RA, DEC, RUBIN_ID = 150.125, 2.25, 170000000000000001


class Point(NamedTuple):
    """A measurement in nJy, or with no `error` a 5-sigma limit."""

    mjd: float
    band: str
    flux: float
    error: Optional[float] = None

    @property
    def mag(self):
        return float(mag_of(abs(self.flux)))

    @property
    def jd(self):
        return self.mjd + 2_400_000.5

    @property
    def fid(self):
        return "gr".index(self.band) + 1

    @property
    def mag_err(self):
        return self.error and self.error / abs(self.flux) / FLUX_PER_MAG

    def at(self, zp):
        """The flux and its error at another zero point."""
        return self.flux / float(flux_of(zp)), self.error / float(flux_of(zp))


SEEN = [
    Point(float(mjd), band[-1], float(flux), float(error))
    for mjd, flux, error, band in list(zip(*supernova(bands=("ztf_g", "ztf_r"))))[2:16]
]
LIMITS = [Point(59990.25, "g", 2e4), Point(59993.25, "r", 1.5e4)]
NEGATIVE = Point(59900.25, "g", -3e4, 3e3)
FAILED = Point(60011.0, "r", 50.0, 10.0)


def write(path, rows, above="", separator=","):
    """Records as JSON, or as delimited text with every key that any of them has."""
    if path.suffix == ".json":
        path.write_text(json.dumps(rows))
        return path
    with path.open("w", newline="", encoding="utf-8") as file:
        file.write(above)
        names = list(dict.fromkeys(key for row in rows for key in row))
        writer = csv.DictWriter(file, names, delimiter=separator)
        writer.writeheader()
        writer.writerows(rows)
    return path


def check(paths, layout, points, survey="ztf", kind="detection", failed=0, **facts):
    """With no option, the files give these points and facts, and the summary names the layout."""
    paths = paths if isinstance(paths, list) else [paths]
    table = rb.read_table(*paths).sort_by("mjd").to_pydict()
    points = sorted(points)
    assert len(set(table["object_id"])) == 1
    assert table["mjd"] == pytest.approx([p.mjd for p in points], abs=1e-6)
    assert table["band"] == [f"{survey}_{p.band}" for p in points]
    assert table["flux"] == pytest.approx([p.flux for p in points], rel=1e-5)
    assert table["flux_err"] == pytest.approx([p.error or p.flux / 5 for p in points], rel=1e-5)
    assert table["detected"] == [bool(p.error) for p in points]
    if kind:
        assert table["kind"] == [kind if p.error else "limit" for p in points]
    assert {name: table[name][0] for name in facts} == pytest.approx(facts)
    summary = run("fit", *paths).output
    assert f"layout: {layout}" in summary
    assert "1 ok" in summary
    lost = [int(line.split()[2]) for line in summary.splitlines() if line.startswith("left out")]
    assert sum(lost) == failed
    return table


def alert_row(p):
    row = {"jd": p.jd, "fid": p.fid, "diffmaglim": 20.5 if p.error else p.mag}
    if p.error:
        row.update(magpsf=p.mag, sigmapsf=p.mag_err, isdiffpos="tf"[p.flux < 0], magzpsci=26.1)
        row.update(candid=int(p.mjd * 1e13), ra=RA, dec=DEC, rb=0.7, drb=0.99, sgscore1=0.25)
    return row


def forced_row(p, zp=26.0):
    flux, error = p.at(zp)
    row = {"jd": p.jd, "fid": p.fid, "diffmaglim": 20.5, "magzpsci": zp, "procstatus": "0"}
    return {**row, "forcediffimflux": flux, "forcediffimfluxunc": error}


def rubin_row(p, **more):
    row = {"diaObjectId": RUBIN_ID, "midpointMjdTai": p.mjd, "band": p.band, "ra": RA, "dec": DEC}
    return {**row, "psfFlux": p.flux, "psfFluxErr": p.error, "scienceFlux": p.flux + 9e5, **more}


def test_ztf_forced_photometry(tmp_path):
    def line(p, status, bits=0, flux=None):
        zp = 26 + p.mjd % 1
        measured = flux or "{} {}".format(*p.at(zp))
        return f" 0 ZTF_{p.band} {bits} 26.3 20.5 {zp} {p.jd} 600120116 {measured} 19.5 {status}\n"

    text = (
        f"# Requested input R.A. = {RA} degrees\n# Requested input Dec. = {DEC} degrees\n"
        "# filter = Filter string: ZTF_g, ZTF_r, ZTF_i\n# zpdiff = zero point [mag]\n#\n"
        " index, filter, infobitssci, zpmaginpsci, diffmaglim, zpdiff, jd, rfid, forcediffimflux,"
        " forcediffimfluxunc, nearestrefmag, procstatus\n#\n"
    )
    text += line(FAILED, "56,57") + line(FAILED, 0, bits=2**25) + line(FAILED, 0, flux="null null")
    text += line(FAILED, 0, flux="-99999 -99999") + line(NEGATIVE, 57)
    (tmp_path / "lc.txt").write_text(text + "".join(line(p, 0) for p in SEEN) + "# ----\n")
    facts = {"ra": RA, "dec": DEC, "reference_mag": 19.5, "template": 600120116}
    check(tmp_path / "lc.txt", "ZTF forced", [NEGATIVE, *SEEN], kind="forced", failed=4, **facts)
    assert len(rb.read_table(tmp_path / "lc.txt", where={"procstatus": "0"})) == len(SEEN)


def test_atlas_forced_photometry(tmp_path):
    def line(p, err=0, depth=19.2):
        flux, error = p.at(23.9)
        m = p.mag * np.sign(flux)
        return f"{p.mjd} {m} 0.1 {flux} {error} {p.band} {err} 1.1 {RA} {DEC} {depth} 21 02a1o\n"

    points = [p._replace(band="co"[p.fid - 1]) for p in [NEGATIVE, *SEEN]]
    text = "###MJD  m  dm  uJy  duJy F err chi/N  RA  Dec  mag5sig Sky  Obs\n"
    text += "".join(map(line, points)) + line(points[3], err=3) + line(points[4], depth=5.0)
    (tmp_path / "job1.txt").write_text(text + line(FAILED._replace(band="H")))
    check(tmp_path / "job1.txt", "ATLAS", points, "atlas", "forced", failed=3, ra=RA, dec=DEC)


@pytest.mark.parametrize("suffix", [".csv", ".json"])
def test_fink(tmp_path, suffix):
    def row(p, tag):
        cells = {f"i:{key}": value for key, value in alert_row(p).items()}
        added = {"d:tns": "SN Ia", "v:classification": "SN candidate", "v:lastdate": "2023-03-01"}
        return {**cells, "i:objectId": "ZTF23aaaaaaa", "d:tag": tag, **added}

    rows = [row(p, "valid") for p in [NEGATIVE, *SEEN]] + [row(p, "upperlim") for p in LIMITS]
    path = write(tmp_path / f"ztf{suffix}", [*rows, row(FAILED, "badquality")])
    facts = {"object_id": "ZTF23aaaaaaa", "known_class": "SN Ia", "star_score": 0.25}
    check(path, "ZTF alerts", [NEGATIVE, *LIMITS, *SEEN], failed=1, real_bogus=0.99, **facts)

    rows = [
        rubin_row(p, diaSourceId=i, psfFlux_flag=False, isDipole=i == 2) for i, p in enumerate(SEEN)
    ]
    rows += [rubin_row(FAILED, psfFlux_flag=True), rubin_row(FAILED, timeWithdrawnMjdTai=61000.0)]
    path = write(tmp_path / f"lsst{suffix}", [{f"r:{k}": v for k, v in r.items()} for r in rows])
    table = check(path, "Rubin sources", SEEN, "lsst", failed=2, object_id=str(RUBIN_ID))
    assert np.flatnonzero(table["distrusted"]).tolist() == [2]


def alerce_row(p, **more):
    row = {"tid": "ztf", "mjd": p.mjd, "fid": p.fid, "diffmaglim": 20.5 if p.error else p.mag}
    if p.error:
        row.update(pid=1, isdiffpos=int(np.sign(p.flux)), mag=p.mag, e_mag=p.mag_err, mag_corr=17.0)
    return {**row, **more}


def test_alerce_for_ztf(tmp_path):
    parts = {
        "detections": [alerce_row(p) for p in [NEGATIVE, *SEEN[:9]]],
        "non_detections": [alerce_row(p) for p in LIMITS],
        "forced_photometry": [alerce_row(p, procstatus="0") for p in SEEN[5:]]
        + [alerce_row(FAILED, procstatus="56"), alerce_row(FAILED, procstatus="0", mag=100)],
    }
    paths = [write(tmp_path / f"{name}.csv", rows) for name, rows in parts.items()]
    with zipfile.ZipFile(tmp_path / "ZTF23aaaaaaa_20230401.zip", "w") as archive:
        for path in paths:
            archive.write(path, path.name)
    for row in parts["forced_photometry"]:
        row["extra_fields"] = {"procstatus": row.pop("procstatus")}
    for source in (
        paths,
        tmp_path / "ZTF23aaaaaaa_20230401.zip",
        write(tmp_path / "a.json", parts),
    ):
        table = check(source, "ALeRCE (ZTF)", [NEGATIVE, *LIMITS, *SEEN], kind=None, failed=2)
        assert table["kind"][3:] == ["detection"] * 5 + ["forced"] * 9


def test_limits_in_a_file_of_their_own_join_their_object(tmp_path):
    seen = write(tmp_path / "sn.csv", [alerce_row(p, oid="ZTF23a") for p in SEEN])
    for ids in ({}, {"oid": "ZTF23a"}):
        limits = write(tmp_path / "upper.csv", [alerce_row(p, **ids) for p in LIMITS])
        check([limits, seen], "ALeRCE", [*LIMITS, *SEEN], object_id="ZTF23a")
    other = write(tmp_path / "other.csv", [alerce_row(p) for p in SEEN])
    with pytest.raises(rb.InputError, match="only limits, and of which object"):
        rb.read_table(seen, other, write(tmp_path / "upper.csv", list(map(alerce_row, LIMITS))))


@pytest.mark.parametrize("suffix", [".csv", ".json"])
def test_alerce_for_rubin(tmp_path, suffix):
    def row(p):
        cells = {"oid": RUBIN_ID, "survey_id": "lsst", "measurement_id": 5, "mjd": p.mjd}
        unused = dict.fromkeys(
            ("mag", "e_mag", "isdiffpos", "magzpsci", "procstatus", "diffmaglim")
        )
        return {**cells, **unused, "band": p.fid, "psfFlux": p.flux, "psfFluxErr": p.error}

    path = write(tmp_path / f"forced_photometry{suffix}", list(map(row, SEEN)))
    check(path, "ALeRCE (Rubin)", SEEN, "lsst", "forced", object_id=str(RUBIN_ID))
    rows = [{**row(p), "diaObjectId": RUBIN_ID, "reliability": 0.9} for p in SEEN]
    check(write(tmp_path / f"detections{suffix}", rows), "ALeRCE (Rubin)", SEEN, "lsst")


@pytest.mark.parametrize(("survey", "code"), [("ztf", 1), ("lsst", 4)])
def test_antares(tmp_path, survey, code):
    def row(p):
        return {
            "ant_mjd": p.mjd,
            "ant_survey": code if p.error else 2,
            "ant_ra": RA,
            "ant_dec": DEC,
            "ant_passband": p.band.replace("r", "R" if survey == "ztf" else "r"),
            "ant_mag": p.mag if p.error else None,
            "ant_magerr": p.mag_err,
            "ant_maglim": p.mag,
            "ant_mag_corrected": 17.0,
        }

    points = [*SEEN, *(LIMITS if survey == "ztf" else [])]
    rows = [{"time": "2023-03-01 10:00:00", "alert_id": f"a:{p.mjd}", **row(p)} for p in points]
    path = write(tmp_path / "lightcurve.csv", rows)
    check(path, "ANTARES", points, survey, ra=RA)
    locus = {
        "data": {"type": "locus", "id": "ANT1", "attributes": {"lightcurve": path.read_text()}}
    }
    check(write(tmp_path / "locus.json", locus), "ANTARES", points, survey, object_id="ANT1")

    def alert(p):
        own = {f"ztf_{k}": v for k, v in alert_row(p).items()}
        if survey == "lsst":
            own = {f"lsst_diaSource_{k}": v for k, v in rubin_row(p).items()}
        attributes = {"mjd": p.mjd, "properties": {**row(p), **own}}
        return {"type": "alert", "id": f"a:{p.mjd}", "attributes": attributes}

    path = write(tmp_path / "alerts.json", {"data": [alert(p) for p in [NEGATIVE, *points]]})
    check(path, "ANTARES", [NEGATIVE, *points], survey)


@pytest.mark.parametrize("suffix", [".csv", ".json"])
def test_lasair_exports(tmp_path, suffix):
    def row(p, forced=False):
        status = "limit" if not p.error else "positive" if p.flux > 0 else "negative"
        cells = {"MJD": p.mjd, "filter": p.band, "unforced_mag": p.mag + forced}
        cells.update(unforced_mag_error=p.mag_err or "", unforced_mag_status=status)
        cells.update(zip(("forced_ujy", "forced_ujy_error"), p.at(23.9) if forced else ("", "")))
        return {key: str(value) for key, value in cells.items()}

    rows = [row(p) for p in [NEGATIVE, *LIMITS, *SEEN[1:-1]]] + [row(SEEN[-1], forced=True)]
    rows.append({**row(SEEN[0], forced=True), "unforced_mag_status": "limit"})
    points = [NEGATIVE, *LIMITS, *SEEN]
    table = check(write(tmp_path / f"ztf{suffix}", rows), "Lasair (ZTF)", points, kind=None)
    assert table["kind"] == ["detection", "limit", "limit", "forced", *["detection"] * 12, "forced"]

    rows = [
        {"MJD": p.mjd, "UTC": "2023-03-01 10:00:00", "band": p.band}
        | {"target diff flux": f"{p.flux} ± {p.error}", "reliability": "0.93", "images": "ref"}
        for p in SEEN
    ]
    check(write(tmp_path / f"lsst{suffix}", rows), "Lasair (Rubin)", SEEN, "lsst", real_bogus=0.93)


def test_lasair_answers(tmp_path):
    answer = {
        "objectId": "ZTF23aaaaaaa",
        "objectData": {"ramean": RA, "decmean": DEC, "jdmin": 2460000.5},
        "candidates": [{**alert_row(p), "mjd": p.mjd, "magpsf": p.mag} for p in LIMITS + SEEN[:8]],
        "forcedphot": [{**forced_row(p), "mjd": p.mjd} for p in SEEN[4:]]
        + [{**forced_row(FAILED), "mjd": FAILED.mjd, "forcediffimflux": -99999.0}],
        "sherlock": {"classification": "SN", "z": 0.9},
        "TNS": {"type": "SN II", "z": 0.03, "name": "2023x"},
    }
    facts = {"object_id": "ZTF23aaaaaaa", "redshift": 0.03, "known_class": "SN II", "dec": DEC}
    check(
        write(tmp_path / "z.json", answer),
        "ZTF alerts",
        LIMITS + SEEN,
        kind=None,
        failed=1,
        **facts,
    )

    lite = [
        {k: rubin_row(p)[k] for k in ("midpointMjdTai", "band", "psfFlux", "psfFluxErr")}
        for p in SEEN
    ]
    answer = {"diaObjectId": RUBIN_ID, "diaObject": {"ra": RA, "decl": DEC}}
    answer.update(diaSourcesList=lite[:8], diaForcedSourcesList=lite[4:])
    other = {**answer, "diaObjectId": 5}
    assert len(rb.read_table(write(tmp_path / "two.json", [answer, other]))) == 2 * len(SEEN)
    table = check(write(tmp_path / "r.json", answer), "Rubin sources", SEEN, "lsst", None, dec=DEC)
    assert table["kind"] == ["detection"] * 4 + ["forced"] * 10


def test_skyportal(tmp_path):
    def row(p):
        cells = {"id": int(p.mjd * 100), "mjd": p.mjd, "mag": p.mag if p.error else None}
        cells.update(magerr=p.mag_err, mag_corr=p.mag - 0.1 if p.error else None, extinction=0.1)
        cells.update(limiting_mag=21.0 if p.error else p.mag, filter=f"ztf{p.band}")
        # In a download, a limit's fluxerr is the whole limit.
        flux, error = p.at(23.9) if p.error else (None, p.flux / 1000)
        return {**cells, "instrument_name": "ZTF", "flux": flux, "fluxerr": error}

    rows = [
        *map(row, LIMITS + SEEN),
        {**row(FAILED), "filter": "swiftxrt", "instrument_name": "XRT"},
    ]
    check(write(tmp_path / "sn_photometry.csv", rows), "SkyPortal", LIMITS + SEEN, failed=1)
    rows[-1] = {**row(FAILED), "validations": [{"validated": False}]}
    source = {"id": "sn", "ra": RA, "dec": DEC, "redshift": 0.02}
    source["photometry"] = [
        {**row, "obj_id": "sn", "ra": None, "altdata": {"zp": 3}} for row in rows
    ]
    path = write(tmp_path / "source.json", {"status": "success", "data": source})
    check(path, "SkyPortal", LIMITS + SEEN, failed=1, object_id="sn", ra=RA, redshift=0.02)
    assert rb.read_table(path, column={"mag": "mag_corr"})["ebv"][0].as_py() == 0

    def in_flux(p):
        flux, error = p.at(25) if p.error else (None, p._replace(error=p.flux / 5).at(25)[1])
        cells = {"filter": f"ztf{p.band}", "mjd": p.mjd, "flux": flux}
        return {**cells, "zp": 25, "magsys": "ab", "fluxerr": error}

    path = write(tmp_path / "flux.csv", list(map(in_flux, LIMITS + SEEN)))
    check(path, "SkyPortal", LIMITS + SEEN, kind="forced")
    assert rb.fit(rb.read_table(path).slice(0, 3)).rise_rate > 0


def test_tns(tmp_path):
    def cells(p):
        if p is SEEN[3]:
            return p.flux / 1e6, p.error / 1e6, None, "mJy"
        return (p.mag, p.mag_err, 21.0, "ABMag") if p.error else (None, None, p.mag, "ABMag")

    points, unlike = LIMITS + SEEN, {"Units": "erg cm(-2) sec(-1)", "Filter": "g-ZTF"}
    rows = [
        {"ID": i, "Obs-date": "2023-03-01 10:00:00", "JD": p.jd}
        | dict(zip(("Mag. / Flux", "Err", "Lim. Mag./Flux", "Units"), cells(p)))
        | {"Filter": f"{p.band}-ZTF", "Tel / Inst": "P48_ZTF-Cam", "Remarks": "near the limit"}
        for i, p in enumerate(points)
    ]
    rows += [{**rows[4], "Filter": "Clear-", "Tel / Inst": "Other"}, {**rows[4], **unlike}]
    check(write(tmp_path / "tns.csv", rows), "TNS", points, kind=None, failed=2)
    johnson = {"Filter": "B-Johnson", "Units": "VegaMag", "Mag. / Flux": 19.09}
    [point] = rb.read_table(write(tmp_path / "b.csv", [rows[4] | johnson])).to_pylist()
    assert (point["band"], point["flux"]) == ("bessell_b", pytest.approx(flux_of(19)))

    photometry = [
        {"jd": p.jd, "obsdate": "2023-03-01 10:00:00", "flux_unit": {"id": 1, "name": cells(p)[3]}}
        | dict(zip(("flux", "fluxerr", "limflux"), (cell or "" for cell in cells(p))))
        | {"instrument": {"id": 196, "name": "ZTF-Cam"}, "filters": {"id": 110, "name": p.band}}
        for p in points
    ]
    reply = {"objname": "2023x", "ra": "10:00:30.0", "dec": "+02:15:00", "redshift": 0.03}
    reply.update(object_type={"name": "SN Ia", "id": 3}, photometry=photometry)
    reply.update(spectra=[{"jd": 2460010.5, "obsdate": "2023-03-01", "exptime": 600}])
    path = write(tmp_path / "tns.json", {"id_code": 200, "data": reply})
    check(path, "TNS", points, kind=None, object_id="2023x", known_class="SN Ia", ra=RA, dec=DEC)


SNANA_HEADER = f"""SURVEY: LSST
SNID: 2023x
RA: {RA} deg
DECL: {DEC} deg
MWEBV: 0.25 +- 0.01  MW E(B-V)
REDSHIFT_HELIO: -9 +- -9
REDSHIFT_FINAL: 0.05 +- 0.001  # CMB
PHOTFLAG_MSKREJ: 16
FILTERS: gr
"""


@pytest.mark.parametrize("zp", [None, 31.4])
def test_snana_text(tmp_path, zp):
    def line(p, flag=0):
        return "OBS: {} {} NULL {} {} {} 33.3\n".format(p.mjd, p.band, *p.at(zp or 27.5), flag)

    text = SNANA_HEADER + f"ZP_FLUXCAL: {zp}  # mag = ZP_FLUXCAL - 2.5*log10(FLUXCAL)\n" * bool(zp)
    text += "VARLIST: MJD BAND FIELD FLUXCAL FLUXCALERR PHOTFLAG ZPT\n" + line(FAILED, 20)
    text += "TRIGGER: 1\n" + "".join(map(line, SEEN)) + "END_PHOTOMETRY:\nSPEC: 4000 4010 1 1\n"
    path = tmp_path / "sn.dat.gz"
    path.write_bytes(gzip.compress(text.encode()))
    facts = {"object_id": "2023x", "ra": RA, "dec": DEC, "redshift": 0.05}
    check(path, "SNANA", SEEN, "lsst", "forced", failed=1, ebv=0.25, **facts)
    path.write_bytes(gzip.compress(f"MWEBV_APPLYFLAG: 1\n{text}".encode()))
    assert not rb.fit(rb.read_table(path)).dereddened
    path.write_bytes(gzip.compress((text + text.replace("2023x", "2023y")).encode()))
    with pytest.raises(rb.InputError, match="several SNANA"):
        rb.read_table(path)


@pytest.mark.filterwarnings("ignore:Keyword name")
@pytest.mark.parametrize("ending", ["FITS", "FITS.gz"])
def test_snana_fits(tmp_path, ending):
    def save(half, table, **keys):
        primary = fits.PrimaryHDU(header=fits.Header(keys))
        fits.HDUList([primary, fits.table_to_hdu(table)]).writeto(tmp_path / f"s_{half}.{ending}")
        return tmp_path / f"s_{half}.{ending}"

    rows = [(p.mjd, f"LSST-{p.band}  ", *p.at(31.4), 4096 * (p != SEEN[0]), 30.1) for p in SEEN]
    rows = [*rows, (-777.0, "-", -777.0, -777.0, 0, 0.0)] * 2
    names = ("MJD", "BAND", "FLUXCAL", "FLUXCALERR", "PHOTFLAG", "ZEROPT")
    points = save("PHOT", Table(rows=rows, names=names))
    names = ("SNID", "RA", "DEC", "MWEBV", "REDSHIFT_HELIO", "PTROBS_MIN", "PTROBS_MAX")
    heads = Table(
        rows=[("1   ", RA, DEC, 0.1, 0.2, 1, 14), ("2", RA, DEC, 0.3, -9, 16, 29)], names=names
    )
    objects = save("HEAD", heads, SURVEY="LSST", ZP_FLUXCAL=31.4, PHOTFLAG_DETECT=4096)
    for paths in ([objects], [points], [objects, points]):
        table = rb.read_table(*paths).to_pydict()
        assert table["object_id"] == ["1"] * 14 + ["2"] * 14
        assert table["flux"] == pytest.approx([p.flux for p in SEEN] * 2)
        assert table["detected"] == [False, *[True] * 13] * 2
        np.testing.assert_equal(
            [table["ebv"][::14], table["redshift"][::14]], [[0.1, 0.3], [0.2, np.nan]]
        )
    assert "layout: SNANA" in run("fit", objects).output
    objects.unlink()
    with pytest.raises(rb.InputError, match="HEAD file must lie beside it"):
        rb.read_table(points)


SNCOSMO_HEADS = {
    "ascii": "@z 0.05\n@mwebv 0.1\ntime band flux fluxerr zp zpsys\n",
    "short names": "@z 0.05\n@mwebv 0.1\ndate flt f fe zpt zpmagsys\n",
    "salt2": "@REDSHIFT 0.05\n@MWEBV 0.1\n"
    + "".join(
        f"#{name} :\n"
        for name in ("Date", "Filter", "FluxPsf", "FluxPsferr", "ZP", "MagSys", "end")
    ),
    "snana": "MWEBV: 0.1\nREDSHIFT: 0.05\nVARLIST: MJD FLT FLUXCAL FLUXCALERR ZPT ZPSYS\n",
}


@pytest.mark.parametrize("form", [*SNCOSMO_HEADS, "json", "fits", "ecsv"])
def test_sncosmo(tmp_path, form):
    rows = [(p.mjd, f"sdss{p.band}", *p.at(25), 25.0, "ab") for p in SEEN]
    names, meta = ("time", "band", "flux", "fluxerr", "zp", "zpsys"), {"z": 0.05, "mwebv": 0.1}
    path = tmp_path / ("lc.dat" if form in SNCOSMO_HEADS else f"lc.{form}")
    if form in SNCOSMO_HEADS:
        lines = ["OBS: " * (form == "snana") + " ".join(map(str, row)) for row in rows]
        path.write_text(SNCOSMO_HEADS[form] + "\n".join(lines))
    elif form == "json":
        write(path, {"meta": meta, "data": dict(zip(names, zip(*rows)))})
    else:
        Table(rows=rows, names=names, meta=meta).write(path)
    check(path, "sncosmo", SEEN, "sdss", "forced", redshift=0.05, ebv=0.1)


def rubin_forced(p):
    row = {"midpointMjdTai": p.mjd, "band": p.band, "psfFlux": p.flux + 9e5, "psfFluxErr": 50.0}
    row.update(psfFlux_flag=p is SEEN[5], psfDiffFlux_flag=p is FAILED, psfMag=17.0, psfMagErr=0.1)
    return {**row, "psfDiffFlux": p.flux, "psfDiffFluxErr": p.error}


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".xml"])
def test_rubin_forced_sources_give_the_difference_flux(tmp_path, suffix):
    rows = [{"diaObjectId": RUBIN_ID, **rubin_forced(p), "coord_ra": RA} for p in [*SEEN, FAILED]]
    Table(rows).write(tmp_path / f"f{suffix}", format={".xml": "votable"}.get(suffix))
    check(tmp_path / f"f{suffix}", "Rubin forced", SEEN, "lsst", "forced", failed=1, ra=RA)


@pytest.mark.parametrize("shape", ["list of structs", "struct of lists", "lists"])
def test_nested_tables(tmp_path, shape):
    nests = {
        "diaSource": [
            {k: v for k, v in rubin_row(p).items() if k != "diaObjectId"} for p in SEEN[:6]
        ],
        "diaObjectForcedSource": list(map(rubin_forced, [*SEEN[3:], FAILED])),
    }
    if shape != "list of structs":
        nests = {name: pa.Table.from_pylist(rows).to_pydict() for name, rows in nests.items()}
    points = SEEN
    if shape == "lists":
        nests, points = nests["diaObjectForcedSource"], SEEN[3:]
    source = {"diaObjectId": RUBIN_ID, "ra": RA, "dec": DEC, **nests}
    table = pa.Table.from_pylist([source, {"diaObjectId": 7}])
    pq.write_table(table, tmp_path / "n.parquet")
    facts = {"object_id": str(RUBIN_ID), "ra": RA}
    check(tmp_path / "n.parquet", "Rubin forced", points, "lsst", None, failed=1, **facts)
    nameless = pa.concat_tables([table[:1]] * 3).drop(["diaObjectId"])
    results = rb.fit_table(nameless).to_pydict()
    assert (results["object_id"], results["n_points"]) == (["1", "2", "3"], [len(points) + 1] * 3)


def test_rubins_tables_are_distrusted_for_the_flags_that_its_alerts_are():
    rubin = next(layout for layout in LAYOUTS if layout.name == "Rubin sources")
    ours = {*rubin.distrust, *(failure.column for failure in rubin.failures)}
    assert ours >= {plain(name) for name, kind in QUALITY.items() if kind == "flag"}
