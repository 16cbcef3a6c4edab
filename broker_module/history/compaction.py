"""Which of an object's reports new alerts no longer need, and which go when there are too many."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from broker_module.history.curves import MAX_POINTS
from broker_module.history.matching import SIGHTING
from broker_module.history.merge import contradict
from broker_module.history.reports import BULK, DOUBTS, HELD, REPORT

# One object's journal is cut down to the first size when it passes the second. No alert adds more
# than MAX_POINTS, so none can push out a light curve.
KEPT_RECORDS = 2 * MAX_POINTS
MAX_RECORDS = 5 * MAX_POINTS // 2


class Compacted(NamedTuple):
    current: bytes
    superseded: bytes
    needed_until: float  # MJD: an alert later than this needs none of the superseded


def compact(stored: bytes) -> Compacted:
    """Sort reports, and set apart those that a later report of the same exposure makes idle."""
    reports = np.frombuffer(stored, REPORT)
    if (reports["exposure"][1:] > reports["exposure"][:-1]).all():
        return Compacted(stored, b"", -math.inf)
    reports = reports.take(np.lexsort((reports["reported"], reports["exposure"])))
    old = reports[:-1]
    new = reports[1:]
    superseded = np.zeros(len(reports), bool)
    superseded[:-1] = (
        (old["exposure"] == new["exposure"])
        & (old["programme"] == new["programme"])
        & (old["kind"] <= new["kind"])
        & (old["reported"] < new["reported"])
        & (old["marks"] & ~new["marks"] & ~np.uint8(BULK) == 0)
        & ((old["marks"] ^ new["marks"]) & DOUBTS == 0)
        & (new["marks"] & HELD == 0)
        & ~contradict(old["flux"], new["flux"], np.minimum(old["flux_err"], new["flux_err"]))
        & ((old["source_id"] == 0) | (new["source_id"] != 0))
        & ((old["template"] == new["template"]) | (old["template"] == 0))
        # The latest alert could be misdated, and would have everybody read what it superseded.
        & (new["reported"] < reports["reported"].max(initial=-math.inf))
    )
    return Compacted(
        reports.compress(~superseded).tobytes(),
        reports.compress(superseded).tobytes(),
        float(new["reported"][superseded[:-1]].max(initial=-math.inf)),
    )


def trim_reports(stored: bytes) -> bytes:
    """Keep KEPT_RECORDS reports. Those marked BULK go first, and then the oldest."""
    reports = np.frombuffer(stored, REPORT)
    by_worth = np.lexsort((reports["exposure"], reports["marks"] & BULK == 0))
    return reports.take(np.sort(by_worth[-KEPT_RECORDS:])).tobytes()


def trim_sightings(stored: bytes) -> bytes:
    """Keep the latest KEPT_RECORDS sightings."""
    sightings = np.frombuffer(stored, SIGHTING)
    return sightings.take(np.argsort(sightings["mjd"], kind="stable")[-KEPT_RECORDS:]).tobytes()
