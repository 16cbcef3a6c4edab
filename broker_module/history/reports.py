"""A report: what one alert said of one exposure. Reports of an exposure merge into a point."""

from __future__ import annotations

import numpy as np

from broker_module.compiled import step
from broker_module.schema.dtypes import Int32, UInt8, dtype_of


class Report:
    """The store holds these bytes: a change here is a change of its format."""

    exposure: int  # see `alerts.batch.exposure_at`
    reported: float  # the MJD of the alert
    mjd: float
    flux: float
    flux_err: float
    source_id: int
    template: Int32
    band: UInt8
    kind: UInt8
    programme: UInt8
    marks: UInt8


REPORT = dtype_of(Report).newbyteorder("<")

# The marks.
DETECTED = 1
WITHDRAWN = 2
DISTRUSTED = 4
BULK = 8  # its alert had more points than surveys send, so it goes first when a limit is reached
VETTED = 16  # the survey's own row, so that it means something if it has neither of the DOUBTS
HELD = 32  # it goes against what was known, and does not count unless another alert agrees
DISPUTED = 64  # on a point: one of its reports is held
CONFIRMED = 128  # two alerts agree on it
DOUBTS = WITHDRAWN | DISTRUSTED

# In units of `exposure`. Brokers round times, so reports of one exposure can be a second apart.
ONE_SECOND = 256
LONGEST_EXPOSURE_DAYS = 1 / 24


@step(forceinline=True)
def same_exposure(a: Report, b: Report) -> bool:
    """Whether they are of one exposure. Programmes stay apart, so that none can colour another."""
    apart = abs(a.exposure - b.exposure)  # a caller that numbers exposures itself may use any step
    rounded_apart = apart == ONE_SECOND and abs(a.mjd - b.mjd) < LONGEST_EXPOSURE_DAYS
    return (apart == 0 or rounded_apart) and a.band == b.band and a.programme == b.programme


@step
def withdraw(points: np.ndarray, index: int, mjd: float, out: np.ndarray, count: int) -> int:
    """Withdraw a point as of the alert at `mjd`, add that report to `out`, and count them."""
    points[index].marks |= WITHDRAWN
    out[count] = points[index]
    out[count].reported = mjd
    out[count].marks &= DETECTED | WITHDRAWN
    return count + 1


@step
def sort(reports: np.ndarray, order: np.ndarray, spare: np.ndarray) -> None:
    """Sort `order`, which holds positions in `reports`, by exposure, alert and kind.

    Photometry comes as a few ascending runs, so merging neighbouring runs takes a few passes.
    """
    count = len(order)
    start = 0
    while True:
        middle = _end_of_run(reports, order, start)
        if middle == count:
            if start == 0:
                return
            start = 0
            continue
        stop = _end_of_run(reports, order, middle)
        for k in range(middle, stop):
            spare[k] = order[k]
        i = middle - 1
        j = stop - 1
        while j >= middle:
            place = i + j - middle + 1
            if i >= start and _precedes(reports[spare[j]], reports[order[i]]):
                order[place] = order[i]
                i = i - 1
            else:
                order[place] = spare[j]
                j = j - 1
        if stop == count and start == 0:
            return
        start = stop if stop < count else 0


@step
def _end_of_run(reports: np.ndarray, order: np.ndarray, start: int) -> int:
    stop = start + 1
    while stop < len(order) and not _precedes(reports[order[stop]], reports[order[stop - 1]]):
        stop += 1
    return stop if stop < len(order) else len(order)


@step(forceinline=True)
def _precedes(a: Report, b: Report) -> bool:
    if a.exposure != b.exposure:
        return a.exposure < b.exposure
    return a.reported < b.reported or (a.reported == b.reported and a.kind < b.kind)
