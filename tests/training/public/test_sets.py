"""Each set of light curves, built by the command from made-up files in its origin's format."""

import gzip
import hashlib
import io
import json
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pytest import approx  # noqa: PT013

from broker_module.training.datasets.public.catalogue import Download, held_out
from broker_module.training.datasets.public.download import DownloadError
from broker_module.training.datasets.public.tables import source
from tests.training.public.archives import tarball

HELD_OUT = min(held_out())
FLUX_AT_18_9 = 100_000  # nJy


@pytest.fixture
def build(fetch, folder):
    """The set's sources by name, and its points."""

    def build(part):
        fetch(part)
        assert not (folder / ".downloads").exists()
        sources, points = (
            pq.read_table(folder / "labelled" / part / f"{name}.parquet").to_pylist()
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


def test_tde_forced(server, build):
    bands = ("g.ztf", "UVW2.uvot", "W1.wise", "NUV")
    tde = {"name": "AT2020x", "z": 0.1, "ra": 1, "dec": 2, "peak_mjd": 59000, "peak_limit": False}
    tde["extinction"] = {"e_bv": 0.25}
    tde["lightcurve"] = {"data": [[59000 + i, band, -1e-5, 1e-6] for i, band in enumerate(bands)]}
    server.offer("tde_forced", "AT2020x.json", json.dumps(tde).encode())
    sources, points = build("tde_forced")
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
