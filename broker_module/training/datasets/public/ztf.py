"""The three labelled sets of ZTF's alert photometry."""

from __future__ import annotations

import csv
import gzip
import io
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import pyarrow.parquet as pq

from broker_module.schema.epochs import JD_OF_MJD_ZERO
from broker_module.training.datasets.public.catalogue import held_out
from broker_module.training.datasets.public.tables import (
    ZTF_BANDS,
    Files,
    Point,
    Tables,
    labelled_set,
    source,
    ztf_detection,
)

FIRST_HELD_OUT_MJD = 60310.0  # supernovae first detected from 1 January 2024 are kept for scoring


def ztf_supernovae(files: Files) -> Tables:
    """From ALeRCE's photometry, in files named `<class>/<ZTF id>_photometry.dat`."""
    classes: dict[str, str] = {}
    curves: dict[str, list[Point]] = defaultdict(list)
    for path in sorted(files):
        published_class, _, name = path.partition("/")
        object_id = name.partition("_")[0]
        classes.setdefault(object_id, published_class)  # a few sources are filed under two
        curves[object_id] += _alerce_points(object_id, files[path].decode())
    kept = [name for name in curves.keys() - held_out() if _is_early(curves[name])]
    points = (point for name in kept for point in dict.fromkeys(curves[name]))  # rows repeat
    return labelled_set((source(name, classes[name]) for name in kept), points)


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


def tde_alerts(files: Files) -> Tables:
    """From Fink's table of TDEs, which has a row for each source."""
    (contents,) = files.values()
    sources, points, left_out = [], [], held_out()
    for row in _parquet_rows(contents):
        object_id = row["objectId"]
        if object_id in left_out:
            continue
        place = {"ra": row["i:ra"], "dec": row["i:dec"], "distnr": row["i:distnr"]}
        sources.append(source(object_id, "TDE", **place))
        fields = (row[f"i:{name}"] for name in ("jd", "fid", "magpsf", "sigmapsf", "isdiffpos"))
        for jd, fid, mag, mag_err, positive in zip(*fields):
            mjd, sign = jd - JD_OF_MJD_ZERO, 1 if positive in ("t", "1") else -1
            points.append(ztf_detection(object_id, mjd, ZTF_BANDS[fid], mag, mag_err, sign))
    return labelled_set(sources, points)


def ztf_non_ia(files: Files) -> Tables:
    """From Fink's matches with TNS, less the normal SNe Ia. These tables do not keep the sign."""
    sources: dict[str, dict[str, Any]] = {}
    points: dict[tuple[str, float, str], Point] = {}
    left_out = held_out()
    for row in _tns_detections(files):
        object_id, published_class = row["objectId"], row["TNS"].removeprefix("(TNS) ")
        if object_id in left_out or published_class == "SN Ia":
            continue
        known = sources.setdefault(object_id, source(object_id, published_class))
        if "ra" in row and "ra" not in known:
            known.update(ra=row["ra"], dec=row["dec"])
        mjd, band = float(row["cjd"]) - JD_OF_MJD_ZERO, ZTF_BANDS[int(row["cfid"])]
        point = ztf_detection(object_id, mjd, band, float(row["cmagpsf"]), float(row["csigmapsf"]))
        points.setdefault((object_id, round(mjd, 5), band), point)  # alerts repeat their histories
    return labelled_set(sources.values(), points.values())


def _tns_detections(files: Files) -> Iterator[dict[str, Any]]:
    """The CSV file has a row for each detection, and the Parquet files one for each alert."""
    names = ("cjd", "cfid", "cmagpsf", "csigmapsf")
    for path in sorted(files):
        if path.endswith(".csv.gz"):
            yield from csv.DictReader(gzip.decompress(files[path]).decode().splitlines())
            continue
        for alert in _parquet_rows(files[path]):
            for values in zip(*(alert[name] for name in names)):
                if all(value is not None and value == value for value in values):
                    yield {**alert, **dict(zip(names, values))}


def _parquet_rows(contents: bytes) -> list[dict[str, Any]]:
    return pq.read_table(io.BytesIO(contents)).to_pylist()
