"""A labelled set of ZTF's alerts as they came, with limits and signs, from brokers' test data.

It is the one set in which stars, AGN and supernovae were all observed alike.
"""

from __future__ import annotations

import io
import re
from collections import defaultdict
from collections.abc import Iterator

import fastavro
import numpy as np

from broker_module.schema.epochs import JD_OF_MJD_ZERO
from broker_module.training.datasets.public.catalogue import window_sources
from broker_module.training.datasets.public.formats import (
    Files,
    Row,
    csv_rows,
    ending,
    parquet_table,
)
from broker_module.training.datasets.public.matches import MATCHED_COLUMN, matched, with_degrees
from broker_module.training.datasets.public.tables import (
    ZTF_BANDS,
    Point,
    Products,
    labelled_set,
    sign_of,
    source,
    ztf_detection,
)
from broker_module.training.datasets.tables import same_place

_TNS_MATCHES = "ztf_tns_crossmatch.csv"
_CV_LIST = "cataclysmic_variables_catalog.txt"  # the AAVSO's, as Fink keeps it
_POINT_FIELDS = ("jd", "fid", "magpsf", "sigmapsf", "isdiffpos", "diffmaglim")
_SURROUNDINGS = (
    *("sgscore1", "distpsnr1", "srmag1", "sgmag1"),
    *("distnr", "magnr", "neargaia", "maggaia", "ndethist"),
)
_FINK_TYPES = {"simbad_type": "cdsxmatch", "vsx_type": "vsx", "gcvs_type": "gcvs"}
_NO_LABEL = re.compile(r"|nan|Unknown|Fail.*")
# The types of SIMBAD and VSX that the chosen sources have. The rest are those of variable stars.
_VARIABLE_CLASSES = {
    "AGN": re.compile("QSO|Seyfert|LINER|Blazar|BLLac", re.IGNORECASE),
    "CV": re.compile("CataclyV|Nova|DQ|UG"),
}


def ztf_windows(files: Files) -> Products:
    """From alerts in Avro files and Fink's tables. Only the chosen sources' are read."""
    alerts: dict[str, list[Row]] = defaultdict(list)
    points: dict[tuple[str, float, str], Point] = {}
    for alert in _alerts(files):
        object_id = alert["objectId"]
        alerts[object_id].append(alert)
        for exposure in _exposures(alert):
            point = _point(object_id, exposure)
            key = (object_id, round(point.mjd, 5), point.band)
            if key not in points or points[key].flux is None:  # alerts repeat their histories
                points[key] = point

    (tns_matches,) = ending(files, _TNS_MATCHES).values()
    tns_types = {row["objectId"]: row["tns"] for row in csv_rows(tns_matches)}
    (cv_list,) = ending(files, _CV_LIST).values()
    cvs = with_degrees(csv_rows(cv_list), "RA(J2000)", "DEC(J2000)")
    cv_ra, cv_dec = (np.array([cv[name] for cv in cvs]) for name in ("ra", "dec"))

    sources = []
    for row in matched((_place(own[-1]) for own in alerts.values()), files):
        object_id = row["object_id"]
        own = alerts[object_id]
        is_cv = same_place(row["ra"], row["dec"], cv_ra, cv_dec).any()
        reports = [tns_types.get(object_id), *_said(own, "tns", "TNS")]
        row["tns_type"] = _first_label(reports)
        row |= {ours: _first_label(_said(own, fink)) for ours, fink in _FINK_TYPES.items()}
        if labels := _labels([row[MATCHED_COLUMN], row["tns_type"], "CV" if is_cv else None]):
            sources.append(row | source(object_id, labels[0]))
        elif labels := _labels(_said(own, "vsx", "cdsxmatch")):
            sources.append(row | _variable(labels))
    labelled = {row["object_id"] for row in sources}
    return labelled_set(sources, (p for p in points.values() if p.object_id in labelled))


def _alerts(files: Files) -> Iterator[Row]:
    chosen = window_sources()
    for contents in ending(files, ".avro").values():
        for alert in fastavro.reader(io.BytesIO(contents)):
            if isinstance(alert, dict) and alert["objectId"] in chosen:
                yield alert
    for contents in ending(files, ".parquet").values():
        table = parquet_table(contents)
        yield from table.filter(
            [name in chosen for name in table["objectId"].to_pylist()]
        ).to_pylist()


def _exposures(alert: Row) -> list[Row]:
    """An alert's own exposure and its history, which some tables hold as a list for each field."""
    if "cjd" not in alert:
        return [alert["candidate"], *(alert["prv_candidates"] or ())]
    columns = (alert[f"c{name}"] for name in _POINT_FIELDS)
    return [dict(zip(_POINT_FIELDS, values)) for values in zip(*columns)]


def _point(object_id: str, exposure: Row) -> Point:
    mjd = exposure["jd"] - JD_OF_MJD_ZERO
    band = ZTF_BANDS[exposure["fid"]]
    mag = exposure["magpsf"]
    if mag is None or np.isnan(mag):
        point = Point(object_id, mjd, "ZTF", band)
    else:
        sign = sign_of(exposure["isdiffpos"])
        point = ztf_detection(object_id, mjd, band, mag, exposure["sigmapsf"], sign)
    return point._replace(limit_mag=exposure["diffmaglim"])


def _place(alert: Row) -> Row:
    candidate = alert["candidate"]
    known = {name: candidate[name] for name in ("ra", "dec", *_SURROUNDINGS)}
    first_alert_mjd = candidate["jdstarthist"] - JD_OF_MJD_ZERO
    return {"object_id": alert["objectId"], **known, "first_alert_mjd": first_alert_mjd}


def _said(alerts: list[Row], *columns: str) -> list[str | None]:
    """What Fink's matches say of a source, column by column."""
    return [alert.get(column) for column in columns for alert in alerts]


def _labels(cells: list[str | None]) -> list[str]:
    """The cells that name a type, without a prefix such as `(TNS)`."""
    labels = (re.sub(r"^\(\w+\) ", "", cell or "") for cell in cells)
    return [label for label in labels if not _NO_LABEL.fullmatch(label)]


def _first_label(cells: list[str | None]) -> str | None:
    return next(iter(_labels(cells)), None)


def _variable(labels: list[str]) -> Row:
    """The class of a source that only the catalogues of variables know."""
    for broad, pattern in _VARIABLE_CLASSES.items():
        for label in labels:
            if pattern.match(label):
                return {"class": label, "class_broad": broad}
    return {"class": labels[0], "class_broad": "VarStar"}
