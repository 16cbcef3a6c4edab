"""The labelled sets of ZTF's alert photometry that others have gathered."""

from __future__ import annotations

import gzip
import io
from collections import defaultdict
from collections.abc import Iterator
from pathlib import PurePosixPath

import numpy as np

from broker_module.schema.epochs import JD_OF_MJD_ZERO
from broker_module.training.datasets.public.catalogue import held_out
from broker_module.training.datasets.public.formats import (
    Files,
    Row,
    csv_rows,
    ending,
    number,
    parquet_table,
)
from broker_module.training.datasets.public.matches import iau_name, matched, with_degrees
from broker_module.training.datasets.public.tables import (
    NANOJANSKYS_PER_MICROJANSKY,
    ZTF_BANDS,
    Point,
    Products,
    labelled_set,
    sign_of,
    source,
    ztf_detection,
)

FIRST_HELD_OUT_MJD = 60310.0  # supernovae first detected from 1 January 2024 are kept for scoring


def ztf_supernovae(files: Files) -> Products:
    """From ALeRCE's photometry, in files named `<class>/<ZTF id>_photometry.dat`."""
    classes: dict[str, str] = {}
    curves: dict[str, list[Point]] = defaultdict(list)
    for path, contents in ending(files, "_photometry.dat").items():
        *_, published_class, name = path.split("/")
        object_id = name.partition("_")[0]
        classes.setdefault(object_id, published_class)  # a few sources are filed under two
        curves[object_id] += _alerce_points(object_id, contents.decode())
    kept = [name for name in curves.keys() - held_out() if _is_early(curves[name])]
    points = (point for name in kept for point in dict.fromkeys(curves[name]))  # rows repeat
    return labelled_set(matched((source(name, classes[name]) for name in kept), files), points)


def _is_early(curve: list[Point]) -> bool:
    detected = [point.mjd for point in curve if point.mag is not None]
    return min(detected, default=0.0) < FIRST_HELD_OUT_MJD


def _alerce_points(object_id: str, text: str) -> Iterator[Point]:
    band = ""
    for line in text.splitlines():
        if line.startswith("# FILTER"):
            band = line.split()[-1]
        elif line.strip() and not line.startswith("#"):
            mjd, mag, mag_err, is_limit, *_ = line.split()
            if is_limit == "T":
                yield Point(object_id, float(mjd), "ZTF", band, limit_mag=float(mag))
            else:
                yield ztf_detection(object_id, float(mjd), band, float(mag), float(mag_err))


def tde_alerts(files: Files) -> Products:
    """From Fink's table of TDEs, which has a row for each source."""
    (contents,) = ending(files, ".parquet").values()
    sources = []
    points = []
    left_out = held_out()
    for row in parquet_table(contents).to_pylist():
        object_id = row["objectId"]
        if object_id in left_out:
            continue
        place = {"ra": row["i:ra"], "dec": row["i:dec"], "distnr": row["i:distnr"]}
        sources.append(source(object_id, "TDE", **place))
        fields = (row[f"i:{name}"] for name in ("jd", "fid", "magpsf", "sigmapsf", "isdiffpos"))
        for jd, fid, mag, mag_err, positive in zip(*fields):
            mjd = jd - JD_OF_MJD_ZERO
            sign = sign_of(positive)
            points.append(ztf_detection(object_id, mjd, ZTF_BANDS[fid], mag, mag_err, sign))
    return labelled_set(matched(sources, files), points)


def ztf_non_ia(files: Files) -> Products:
    """From Fink's matches with TNS, less the normal SNe Ia. These tables do not keep the sign."""
    sources: dict[str, Row] = {}
    points: dict[tuple[str, float, str], Point] = {}
    left_out = held_out()
    for row in _tns_detections(files):
        object_id = row["objectId"]
        published_class = row["TNS"].removeprefix("(TNS) ")
        if object_id in left_out or published_class == "SN Ia":
            continue
        known = sources.setdefault(object_id, source(object_id, published_class))
        if "ra" in row and "ra" not in known:
            known.update(ra=row["ra"], dec=row["dec"])
        mjd = float(row["cjd"]) - JD_OF_MJD_ZERO
        band = ZTF_BANDS[int(row["cfid"])]
        point = ztf_detection(object_id, mjd, band, float(row["cmagpsf"]), float(row["csigmapsf"]))
        points.setdefault((object_id, round(mjd, 5), band), point)  # alerts repeat their histories
    return labelled_set(matched(sources.values(), files), points.values())


def _tns_detections(files: Files) -> Iterator[Row]:
    """The CSV file has a row for each detection, and the Parquet files one for each alert."""
    names = ("cjd", "cfid", "cmagpsf", "csigmapsf")
    for contents in ending(files, ".csv.gz").values():
        yield from csv_rows(gzip.decompress(contents))
    for contents in ending(files, ".parquet").values():
        for alert in parquet_table(contents).to_pylist():
            for values in zip(*(alert[name] for name in names)):
                if all(value is not None and value == value for value in values):
                    yield {**alert, **dict(zip(names, values))}


def ztf_agn(files: Files) -> Products:
    """AGN over years: some that TNS lists, and some that only ALeRCE's classifier vouches for."""
    sources: dict[str, Row] = {}
    points: dict[tuple[str, float, str], Point] = {}
    for row, point in (*_lasair_agn(files), *_alerce_agn(files)):
        sources.setdefault(point.object_id, row)
        points.setdefault((point.object_id, point.mjd, point.band), point)
    return labelled_set(sources.values(), points.values())


def _lasair_agn(files: Files) -> Iterator[tuple[Row, Point]]:
    (search,) = ending(files, "tns_search_AGN_n.csv").values()
    reports = {r["Disc. Internal Name"]: r for r in with_degrees(csv_rows(search), "RA", "DEC")}
    for path, contents in ending(files, ".npy").items():
        object_id = PurePosixPath(path).name.partition("_")[0]
        report = reports[object_id]
        row = source(
            object_id,
            "AGN",
            iau_name=iau_name(report["Name"]),
            redshift=number(report["Redshift"]),
            ra=report["ra"],
            dec=report["dec"],
            label_source="TNS",
        )
        for mjd, fid, *microjanskys in np.load(io.BytesIO(contents)).tolist():
            flux, flux_err = (value * NANOJANSKYS_PER_MICROJANSKY for value in microjanskys)
            yield row, Point(object_id, mjd, "ZTF", ZTF_BANDS[int(fid)], flux, flux_err)


def _alerce_agn(files: Files) -> Iterator[tuple[Row, Point]]:
    (table,) = ending(files, "lightcurves.csv").values()
    for found in csv_rows(table):
        object_id = found["oid"]
        place = {"ra": float(found["ra"]), "dec": float(found["dec"])}
        row = source(object_id, "AGN", **place, label_source="ALeRCE")
        band = ZTF_BANDS[int(found["fid"])]
        mag = float(found["magpsf"])
        mag_err = float(found["sigmapsf"])
        sign = sign_of(found["isdiffpos"])
        yield row, ztf_detection(object_id, float(found["mjd"]), band, mag, mag_err, sign)
