"""The two tables of a labelled set: `metadata`, a row for each source, and `lightcurves`."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Union

import pyarrow as pa

from broker_module.photometry import FLUX_PER_MAG, flux_of
from broker_module.training.datasets.public.formats import Row

Products = Mapping[str, Union[pa.Table, bytes]]  # by the name of their file
LIGHT_CURVES = "lightcurves.parquet"
METADATA = "metadata.parquet"
NANOJANSKYS_PER_MICROJANSKY = 1e3

ZTF_BANDS = {1: "g", 2: "r", 3: "i"}  # by `fid`
_DEEPEST_ZTF_LIMIT = 25.0  # mag; a deeper one is a mistake

# The first start that a published class has gives its broad class.
_BROAD_CLASSES = {
    "SLSN": ("SLSN",),
    "SN II": ("SN II",),
    "SN Ia": ("SN Ia",),
    "SN Ibc": ("SN Ib", "SN Ic"),
    "TDE": ("TDE",),
    "AGN": ("AGN", "QSO"),
    "CV": ("CV", "Nova", "nova"),
    "VarStar": ("Varstar", "M dwarf"),
    "GRB": ("GRB",),
}

_SOURCE_COLUMNS = pa.schema(
    [
        *((name, pa.string()) for name in ("object_id", "iau_name", "class", "class_broad")),
        *((name, pa.float64()) for name in ("redshift", "ra", "dec", "peak_mjd", "mwebv")),
    ]
)
_POINT_COLUMNS = pa.schema(
    [
        ("object_id", pa.string()),
        ("mjd", pa.float64()),
        *((name, pa.string()) for name in ("survey", "band")),
        *((name, pa.float32()) for name in ("flux", "flux_err", "mag", "mag_err", "limit_mag")),
        *((name, pa.bool_()) for name in ("forced", "outlier")),
    ]
)


class Point(NamedTuple):
    """A row of `lightcurves`. Fluxes are in nJy; a limit has only `limit_mag`."""

    object_id: str
    mjd: float
    survey: str
    band: str
    flux: float | None = None
    flux_err: float | None = None
    mag: float | None = None
    mag_err: float | None = None
    limit_mag: float | None = None
    forced: bool = False
    outlier: bool = False  # in its authors' judgement


def detection(
    object_id: str, mjd: float, survey: str, band: str, mag: float, mag_err: float, sign: int = 1
) -> Point:
    """A point that was published as an AB magnitude."""
    flux = flux_of(mag)
    flux_err = flux * mag_err * FLUX_PER_MAG
    return Point(object_id, mjd, survey, band, sign * flux, flux_err, mag, mag_err)


def ztf_detection(
    object_id: str, mjd: float, band: str, mag: float, mag_err: float, sign: int = 1
) -> Point:
    """A point of ZTF's alert photometry."""
    return detection(object_id, mjd, "ZTF", band, mag, mag_err, sign)


def forced_point(
    object_id: str, mjd: float, survey: str, band: str, flux: float, flux_err: float
) -> Point:
    """A point of forced photometry."""
    return Point(object_id, mjd, survey, band, flux, flux_err, forced=True)


def sign_of(isdiffpos: str) -> int:
    """Of a ZTF detection's flux."""
    return 1 if isdiffpos in ("t", "1") else -1


def source(object_id: str, published_class: str, **known: Any) -> Row:
    """A row of `metadata`."""
    broad = (name for name, starts in _BROAD_CLASSES.items() if published_class.startswith(starts))
    classes = {"class": published_class, "class_broad": next(broad, "other")}
    return {"object_id": object_id, **classes, **known}


def labelled_set(sources: Iterable[Row], points: Iterable[Point]) -> Products:
    """The tables, in order of source and time. A set may add columns of its own to `metadata`."""
    rows = sorted(sources, key=lambda row: row["object_id"])
    columns = zip(*(point for point in points if _is_usable(point)))
    curves = pa.table(list(map(_column, columns, _POINT_COLUMNS.types)), _POINT_COLUMNS)
    order = [(name, "ascending") for name in ("object_id", "mjd", "band")]
    return {LIGHT_CURVES: curves.sort_by(order), METADATA: table_of(rows, _SOURCE_COLUMNS)}


def table_of(rows: Sequence[Row], first_columns: Iterable[pa.Field] = ()) -> pa.Table:
    """A table with every column that a row has, after `first_columns`."""
    types = {field.name: field.type for field in first_columns}
    names = dict.fromkeys([*types, *(name for row in rows for name in row)])
    return pa.table({n: _column([row.get(n) for row in rows], types.get(n)) for n in names})


def _is_usable(point: Point) -> bool:
    if point.flux is None or point.flux_err is None:
        deepest = _DEEPEST_ZTF_LIMIT if point.survey == "ZTF" else math.inf
        return point.limit_mag is not None and point.limit_mag < deepest
    return math.isfinite(point.flux) and point.flux_err > 0


def _column(values: Any, kind: pa.DataType | None) -> pa.Array:
    return pa.array(values, kind, from_pandas=True)  # which makes NaN null, and needs no pandas
