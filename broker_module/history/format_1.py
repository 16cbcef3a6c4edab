"""Format 1, of release 0.1.0: a row for each object, with its merged points as one blob.

It did not keep ZTF's programmes, so only its owner knows whether its ZTF points are public.
"""

from __future__ import annotations

import logging
from collections.abc import Sequence

import numpy as np

from broker_module.alerts.batch import PUBLIC, offsets_of
from broker_module.alerts.conversion import GREATEST_FLUX, LEAST_ERROR
from broker_module.history import journal
from broker_module.history.database import PLACES, Database, Row, Table
from broker_module.history.matching import SIGHTING
from broker_module.history.reports import DETECTED, ONE_SECOND, REPORT, WITHDRAWN
from broker_module.photometry import BANDS
from broker_module.schema.dtypes import UInt8, dtype_of
from broker_module.schema.epochs import (
    FIRST_MJD,
    JD_OF_MJD_ZERO,
    LAST_MJD,
    MJD_OF_UNIX_EPOCH,
    SECONDS_A_DAY,
)
from broker_module.schema.fields import KINDS
from broker_module.schema.surveys import ALERT_SURVEYS

OLD_OBJECTS = Table(
    "rainbow_objects",
    {
        "name": "text",
        "cell": "bigint",
        "ra": "float8",
        "dec": "float8",
        "first_mjd": "float8",  # of its alerts
        "last_mjd": "float8",
        "written": "integer",  # days from 1970
        "points": "bytea",
    },
    ("name",),
)


class OldPoint:
    """An object's `points` are these."""

    mjd: float
    flux: float
    flux_err: float
    exposure: int  # ZTF: the raw jd in 1e-6 days. Rubin: the visit
    source_id: int
    reported: float  # MJD of the alert that these values are from
    first_reported: float  # MJD of the earliest alert that had the exposure
    survey: UInt8
    band: UInt8
    kind: UInt8
    detected: UInt8
    withdrawn: UInt8


OLD_POINT = dtype_of(OldPoint).newbyteorder("<")
_ZTF_PREFIX = "ztf:"

log = logging.getLogger(__name__)


def has_ztf_points(database: Database, table: Table) -> bool:
    """Whether OLD_OBJECTS, under this name, holds anything of ZTF's. Points lie with their ids."""
    query = f"SELECT 1 FROM {table.name} WHERE substr(name, 1, length(?)) = ? LIMIT 1"
    return bool(database.execute(query, [_ZTF_PREFIX, _ZTF_PREFIX]))


def copy_objects(rows: Sequence[Row], database: Database, ztf_programme: int) -> None:
    """Write rows of OLD_OBJECTS to a database of today's format, which has none of them yet."""
    blobs = [points for *_, points in rows]
    counts = np.array([len(blob) // OLD_POINT.itemsize for blob in blobs], np.int64)
    whole = (blob[: count * OLD_POINT.itemsize] for blob, count in zip(blobs, counts.tolist()))
    points = np.frombuffer(b"".join(whole), OLD_POINT)
    sound = _is_sound(points)
    reports = _as_reports(points.compress(sound), ztf_programme)
    ends = offsets_of(sound)[offsets_of(counts)].tolist()

    journals = []
    places = []
    for row, start, stop in zip(rows, ends, ends[1:]):
        name, cell, ra, dec, first_mjd, last_mjd, written, blob = row
        if (stop - start) * OLD_POINT.itemsize != len(blob):
            log.warning("Some stored points of %s are damaged, and are left out.", name)
        new = journal.Journal(name)
        new.written = written + MJD_OF_UNIX_EPOCH
        programme = ztf_programme if name.startswith(_ZTF_PREFIX) else PUBLIC
        # Only the latest position was kept. It has to stand for the object's first alert too.
        for mjd in (first_mjd, last_mjd):
            new.add_sighting(np.array((mjd, ra, dec, programme), SIGHTING).tobytes(), mjd)
        new.add_cell(cell)
        new.add_reports(reports[start:stop].tobytes())
        journals.append(new)
        places.append((cell, name, first_mjd, ra, dec))
    database.insert(PLACES, sorted(places))
    journal.write(database, journals, today=0)


def _is_sound(points: np.ndarray) -> np.ndarray:
    """Format 1 has no checksums, so damage shows only as impossible values."""
    sound = abs(points["flux"]) < GREATEST_FLUX
    sound &= (points["flux_err"] > LEAST_ERROR) & (points["flux_err"] < GREATEST_FLUX)
    for field in ("mjd", "first_reported"):
        sound &= (points[field] > FIRST_MJD) & (points[field] < LAST_MJD)
    counts = {"survey": len(ALERT_SURVEYS), "band": len(BANDS), "kind": len(KINDS)}
    for field, count in {**counts, "detected": 2, "withdrawn": 2}.items():
        sound &= points[field] < count
    return sound


def _as_reports(points: np.ndarray, ztf_programme: int) -> np.ndarray:
    reports = np.zeros(len(points), REPORT)
    for field in ("mjd", "flux", "flux_err", "source_id", "band", "kind"):
        reports[field] = points[field]
    reports["reported"] = points["first_reported"]
    reports["marks"] = DETECTED * points["detected"] + WITHDRAWN * points["withdrawn"]
    is_ztf = points["survey"] == ALERT_SURVEYS.index("ztf")
    reports["programme"] = np.where(is_ztf, ztf_programme, PUBLIC)
    stated_mjd = np.where(is_ztf, points["exposure"] / 1e6 - JD_OF_MJD_ZERO, points["mjd"])
    seconds = np.floor(SECONDS_A_DAY * stated_mjd + 0.5).astype(np.int64)
    reports["exposure"] = ONE_SECOND * seconds + points["band"]  # as `exposure_at` numbers them
    return reports
