"""Format 1, of release 0.1.0: a row for each object, with its merged points as one blob."""

from __future__ import annotations

import logging
from collections.abc import Sequence

import numpy as np

from broker_module.alerts.batch import offsets_of
from broker_module.alerts.conversion import GREATEST_FLUX, LEAST_ERROR
from broker_module.history import journal
from broker_module.history.database import PLACES, Database, Row, Table
from broker_module.history.matching import SIGHTING
from broker_module.history.merge import DETECTED, ONE_SECOND, REPORT, WITHDRAWN
from broker_module.photometry import BANDS
from broker_module.schema.epochs import FIRST_MJD, LAST_MJD, MJD_OF_UNIX_EPOCH, SECONDS_A_DAY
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
OLD_POINT = np.dtype(
    [
        ("mjd", "<f8"),
        ("flux", "<f8"),
        ("flux_err", "<f8"),
        ("exposure", "<i8"),  # ZTF: the raw jd in 1e-6 days. Rubin: the visit
        ("source_id", "<i8"),
        ("reported", "<f8"),  # MJD of the alert that these values are from
        ("first_reported", "<f8"),  # MJD of the earliest alert that had the exposure
        ("survey", "u1"),
        ("band", "u1"),
        ("kind", "u1"),
        ("detected", "u1"),
        ("withdrawn", "u1"),
    ],
    align=True,
)

log = logging.getLogger(__name__)


def copy_objects(rows: Sequence[Row], database: Database) -> None:
    """Write rows of OLD_OBJECTS to a database of today's format, which has none of them yet."""
    blobs = [points for *_, points in rows]
    counts = np.array([len(blob) // OLD_POINT.itemsize for blob in blobs], np.int64)
    whole = (blob[: count * OLD_POINT.itemsize] for blob, count in zip(blobs, counts.tolist()))
    points = np.frombuffer(b"".join(whole), OLD_POINT)
    sound = _is_sound(points)
    reports = _as_reports(points.compress(sound))
    ends = offsets_of(sound)[offsets_of(counts)].tolist()

    journals, places = [], []
    for row, start, stop in zip(rows, ends, ends[1:]):
        name, cell, ra, dec, first_mjd, last_mjd, written, blob = row
        if (stop - start) * OLD_POINT.itemsize != len(blob):
            log.warning("Some stored points of %s are damaged, and are left out.", name)
        new = journal.Journal(name)
        new.written = written + MJD_OF_UNIX_EPOCH
        # Only the latest position was kept. It has to stand for the object's first alert too.
        for mjd in (first_mjd, last_mjd):
            new.add_sighting(np.array((mjd, ra, dec, 0), SIGHTING).tobytes(), mjd)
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


def _as_reports(points: np.ndarray) -> np.ndarray:
    """Programmes were not kept, so every point becomes public."""
    reports = np.zeros(len(points), REPORT)
    for field in ("mjd", "flux", "flux_err", "source_id", "band", "kind"):
        reports[field] = points[field]
    reports["reported"] = points["first_reported"]
    reports["marks"] = DETECTED * points["detected"] + WITHDRAWN * points["withdrawn"]
    is_ztf = points["survey"] == ALERT_SURVEYS.index("ztf")
    stated_mjd = np.where(is_ztf, points["exposure"] / 1e6 - 2_400_000.5, points["mjd"])
    seconds = np.floor(SECONDS_A_DAY * stated_mjd + 0.5).astype(np.int64)
    reports["exposure"] = ONE_SECOND * seconds + points["band"]  # as `exposure_at` numbers them
    return reports
