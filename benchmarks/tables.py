"""Time `rainbow-broker fit` on each layout, and on ten million rows.

uv run python -m benchmarks.tables [--smoke]
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from astropy.table import Table
from click.testing import CliRunner
from pyarrow import csv

import broker_module as rb
from benchmarks.timing import command, duration, heading, on_cores, row, warm
from broker_module.cli import main
from broker_module.photometry import FLUX_PER_MAG, flux_of, mag_of

ALERTS, FORCED = 100, 2_000  # the usual rows of a broker's download, and of forced photometry
OBJECTS = 1_000  # in a usual catalogue
CURVE = 50  # rows of each
SUPERNOVA = {
    "amplitude": 1.5, "t0": 60010.0, "t_rise": 3.0, "t_fall": 25.0,
    "temp_min": 5000.0, "temp_delta": 9000.0, "k_sig": 8.0, "flux_norm": 2e5,
}  # fmt: skip


def photometry(size, objects=1):
    """Supernovae of `size` rows each, in every quantity that some layout has a column for."""
    rng = np.random.default_rng(0)
    mjd, fid = np.linspace(60002, 60070, size).round(6), np.arange(size) % 2 + 1
    true = rb.Model().flux(SUPERNOVA, mjd, np.array(["", "ztf_g", "ztf_r"])[fid])
    mjd, fid, true = (np.tile(values, objects) for values in (mjd, fid, true))
    error = (0.02 * true + 300).round(2)
    flux = (true + error * rng.standard_normal(len(true))).round(2)
    return {
        "id": np.arange(objects).repeat(size) + 1,
        "mjd": mjd,
        "fid": fid,
        "band": pa.array(["", "g", "r"]).take(fid),
        "flux": flux,
        "error": error,
    }


def with_derived(p):
    p = {**p, "band": p["band"].to_numpy(zero_copy_only=False).astype("U1")}
    p["jd"], p["full_band"] = p["mjd"] + 2_400_000.5, np.char.add("ztf", p["band"])
    p["mag"], p["mag_err"] = mag_of(p["flux"]), p["error"] / p["flux"] / FLUX_PER_MAG
    p["ujy"], p["ujy_err"] = p["flux"] / flux_of(23.9), p["error"] / flux_of(23.9)
    return {**p, "atlas": np.array(["", "c", "o"])[p["fid"]]}


# File name, usual rows, and each column's quantity or its one value.
RUBIN = "midpointMjdTai=mjd band=band psfFlux=flux psfFluxErr=error"
ALERT = "jd=jd fid=fid magpsf=mag sigmapsf=mag_err isdiffpos=t diffmaglim=20.5"
LAYOUTS = {
    "ZTF forced photometry": (
        "ztf.txt",
        FORCED,
        "filter=full_band jd=jd zpdiff=23.9 forcediffimflux=ujy "
        "forcediffimfluxunc=ujy_err procstatus=0",
    ),
    "ATLAS forced photometry": (
        "atlas.txt",
        FORCED,
        "###MJD=mjd uJy=ujy duJy=ujy_err F=atlas err=0",
    ),
    "Fink, ZTF, CSV": ("fink.csv", ALERTS, "i:" + ALERT.replace(" ", " i:")),
    "Fink, Rubin, JSON": ("fink.json", ALERTS, "r:" + RUBIN.replace(" ", " r:")),
    "ALeRCE": ("alerce.csv", ALERTS, "oid=id mjd=mjd fid=fid mag=mag e_mag=mag_err isdiffpos=1"),
    "ANTARES": (
        "antares.csv",
        ALERTS,
        "ant_mjd=mjd ant_survey=1 ant_passband=band ant_mag=mag ant_magerr=mag_err",
    ),
    "Lasair": (
        "lasair.csv",
        ALERTS,
        "MJD=mjd filter=band unforced_mag=mag unforced_mag_error=mag_err "
        "unforced_mag_status=positive",
    ),
    "SkyPortal": (
        "sky.csv",
        ALERTS,
        "mjd=mjd filter=full_band mag=mag magerr=mag_err limiting_mag=21 instrument_name=ZTF",
    ),
    "TNS": ("tns.csv", ALERTS, "JD=jd Mag./Flux=mag Err=mag_err Units=ABMag Filter=full_band"),
    "sncosmo": (
        "sncosmo.dat",
        ALERTS,
        "time=mjd band=full_band flux=ujy fluxerr=ujy_err zp=23.9 zpsys=ab",
    ),
    "SNANA text": (
        "snana.dat",
        ALERTS,
        "VARLIST:=OBS: MJD=mjd FLT=full_band FLUXCAL=flux FLUXCALERR=error",
    ),
}


def write_layout(path, size, columns):
    p = with_derived(photometry(size))
    pairs = [pair.split("=") for pair in columns.split()]
    cells = {name: p[key].tolist() if key in p else [key] * size for name, key in pairs}
    if path.suffix == ".json":
        path.write_text(json.dumps([dict(zip(cells, each)) for each in zip(*cells.values())]))
        return path
    separator = "," if path.suffix == ".csv" else " "
    lines = [separator.join(map(str, each)) for each in (cells, *zip(*cells.values()))]
    path.write_text("ZP_FLUXCAL: 31.4\n" * ("FLUXCAL" in cells) + "\n".join(lines))
    return path


def write_snana_fits(folder, objects):
    p, ends = with_derived(photometry(CURVE, objects)), CURVE * np.arange(1, objects + 1)
    points = {"MJD": p["mjd"], "BAND": p["band"], "FLUXCAL": p["flux"] / flux_of(27.5)}
    Table({**points, "FLUXCALERR": p["error"] / flux_of(27.5)}).write(
        folder / "s_PHOT.FITS", format="fits", overwrite=True
    )
    heads = {"SNID": np.arange(objects), "PTROBS_MIN": ends - CURVE + 1, "PTROBS_MAX": ends}
    Table(heads, meta={"SURVEY": "LSST"}).write(
        folder / "s_HEAD.FITS", format="fits", overwrite=True
    )
    return folder / "s_HEAD.FITS"


def write_nested(folder, objects):
    p, offsets = photometry(CURVE, objects), CURVE * np.arange(objects + 1, dtype="i4")
    pairs = dict(pair.split("=") for pair in RUBIN.split())
    lists = [pa.ListArray.from_arrays(offsets, p[key]) for key in pairs.values()]
    nest = pa.StructArray.from_arrays(lists, list(pairs))
    pq.write_table(
        pa.table({"diaObjectId": np.arange(objects), "diaSource": nest}), folder / "n.parquet"
    )
    return folder / "n.parquet"


def fit_here(path):
    """In this process, so that starting Python is not counted."""
    outcome = CliRunner().invoke(main, ["fit", str(path), "-o", str(path.parent / "out.parquet")])
    assert outcome.exit_code == 0, outcome.output
    assert " ok" in outcome.output, outcome.output


def layouts(folder, shrink):
    heading("Layout", "Rows", "`fit`", "Ten times the rows")
    for name, (file, size, columns) in LAYOUTS.items():
        times = [warm(fit_here, write_layout(folder / file, n, columns)) for n in (size, 10 * size)]
        row(name, f"{size:,}", *map(duration, times))
    count = OBJECTS // shrink
    for name, write in (("SNANA FITS", write_snana_fits), ("Rubin, nested", write_nested)):
        times = [warm(fit_here, write(folder, n)) for n in (count, 10 * count)]
        row(name, f"{count * CURVE:,}", *map(duration, times))


def many_rows(folder, size):
    def write(path, size):
        p = photometry(CURVE, size // CURVE)
        names = {
            "object_id": "id",
            "mjd": "mjd",
            "band": "band",
            "flux": "flux",
            "flux_err": "error",
        }
        table = pa.table({name: p[key] for name, key in names.items()})
        if path.suffix == ".csv":
            csv.write_csv(table, path, csv.WriteOptions(quoting_style="none"))
        else:
            pq.write_table(table, path, row_group_size=1_000_000)

    heading(f"{size:,} rows", "Time", "Peak memory")
    options = ("--survey", "ztf", "--flux-unit", "nJy", "-o", folder / "out.parquet")
    for path in (folder / "many.csv", folder / "many.parquet"):
        for rows in (CURVE, size):  # the first run compiles
            write(path, rows)
            seconds, megabytes = command("fit", path, *options)
        row(path.suffix, duration(seconds), f"{megabytes:.0f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--smoke", action="store_true", help="tiny sizes, to check that it runs")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, on_cores(1):
        layouts(Path(name), 100 if arguments.smoke else 1)
        many_rows(Path(name), 20_000 if arguments.smoke else 10_000_000)
