"""Real sources of rare kinds: afterglows, fast transients and supernovae with two peaks."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import PurePosixPath

from astropy.time import Time

from broker_module.schema.epochs import SECONDS_A_DAY
from broker_module.training.datasets.public.formats import (
    Files,
    csv_rows,
    ending,
    number,
    spaced_rows,
)
from broker_module.training.datasets.public.matches import iau_name
from broker_module.training.datasets.public.tables import (
    Point,
    Products,
    detection,
    labelled_set,
    source,
)

_OPTICAL_BANDS = frozenset("ugrizy")
# The files of photometry do not give these.
_FAST_SOURCES = (
    ("AT2017gfo", "Kilonova", {"ra": 197.450374, "dec": -23.381495, "redshift": 0.0098}),
    ("AT2018cow", "LFBOT", {"ra": 244.000927, "dec": 22.268094, "redshift": 0.0141}),
    ("AT2020xnd", "LFBOT", {"ra": 335.008458, "dec": -2.840374, "redshift": 0.2433}),
)
_NAMELESS_IIB = {"snztf18": "ZTF18aalrxas"}  # by the start of its file's name
_NOT_IIB = {"2021gno": "Ca-rich"}


def grb_afterglows(files: Files) -> Products:
    """From grbLC's tables. `mjd` is days since the burst, and the fluxes are dereddened."""
    (table,) = ending(files, "grbinfo.txt").values()
    bursts = {row["grb"]: row for row in csv_rows(table, delimiter="\t")}
    sources = []
    points: list[Point] = []
    for path, contents in ending(files, "_magAB_extcorr.txt").items():
        name = PurePosixPath(path).name.partition("_")[0]
        object_id = f"GRB{name}"
        burst = bursts.get(name, {})
        known = {"redshift": number(burst.get("z", "")), "grb_class": burst.get("class")}
        sources.append(source(object_id, "GRB afterglow", **known))
        points += _afterglow_points(object_id, contents)
    return labelled_set(sources, points)


def _afterglow_points(object_id: str, contents: bytes) -> Iterator[Point]:
    for row in csv_rows(contents, delimiter="\t"):
        days = float(row["time_sec"]) / SECONDS_A_DAY
        exposure = (object_id, days, row["telescope"], row["band"])
        mag = float(row["mag"])
        mag_err = float(row["mag_err"])
        point = detection(*exposure, mag, mag_err) if mag_err else Point(*exposure, limit_mag=mag)
        yield point._replace(outlier=row["flag"] != "no")


def fast(files: Files) -> Products:
    """One kilonova and two fast blue transients, in the bands that ZTF and Rubin have."""
    sources = [
        source(name, published_class, iau_name=iau_name(name), **known)
        for name, published_class, known in _FAST_SOURCES
    ]
    points = (*_at2017gfo(files), *_at2018cow(files), *_at2020xnd(files))
    return labelled_set(sources, (point for point in points if point.band in _OPTICAL_BANDS))


def _at2017gfo(files: Files) -> Iterator[Point]:
    (contents,) = ending(files, "AT2017gfo.dat").values()
    for line in contents.decode().splitlines():
        date, passband, mag, mag_err = line.split()
        band = passband.removeprefix("ps1::").removeprefix("sdss")
        exposure = ("AT2017gfo", float(Time(date).mjd), "various", band)
        if mag_err == "inf":
            yield Point(*exposure, limit_mag=float(mag))
        else:
            yield detection(*exposure, float(mag), float(mag_err))


def _at2018cow(files: Files) -> Iterator[Point]:
    (contents,) = ending(files, "at2018cow_photometry_table.dat").values()
    for row in spaced_rows(contents):
        yield _published("AT2018cow", *(row[n] for n in ("MJD", "Tel", "Filt", "ABMag", "Emag")))


def _at2020xnd(files: Files) -> Iterator[Point]:
    (contents,) = ending(files, "at2020xnd_photometry_table.dat").values()
    for row in spaced_rows(contents):
        cells = (row[name] for name in ("#MJD", "facility", "filt", "mAB", "merr"))
        yield _published("AT2020xnd", *cells)


def _published(name: str, mjd: str, telescope: str, band: str, mag: str, mag_err: str) -> Point:
    """A row of a paper's table, in which `>` marks a limit."""
    exposure = (name, float(mjd), "ZTF" if telescope.startswith("P48") else telescope, band)
    if mag.startswith(">"):
        return Point(*exposure, limit_mag=float(mag[1:]))
    return detection(*exposure, float(mag), float(mag_err))


def iib_double_peaked(files: Files) -> Products:
    """From binned forced photometry, in files named like `sn20ano_cleaned_binned_cut.csv`."""
    sources = []
    points = []
    for path, contents in files.items():
        short_name = PurePosixPath(path).name.partition("_")[0]
        name = _NAMELESS_IIB.get(short_name, "20" + short_name.removeprefix("sn"))
        sources.append(source(name, _NOT_IIB.get(name, "SN IIb"), iau_name=iau_name(name)))
        for row in csv_rows(contents):
            survey, _, band = row["filter"].rpartition("_")  # "ZTF_g", or ATLAS's bare "o"
            exposure = (name, float(row["mjd"]), survey or "ATLAS", band)
            point = detection(*exposure, float(row["mag"]), float(row["err"]))
            points.append(point._replace(forced=True))
    return labelled_set(sources, points)
