"""From an alert's rows to reports, and from reports to the light curve that the alert may see."""

from __future__ import annotations

import numpy as np

from broker_module.alerts.batch import PUBLIC, Alerts, Head, Measurement
from broker_module.compiled import kernel, step
from broker_module.history import merge
from broker_module.history.programmes import may_see
from broker_module.history.reports import (
    BULK,
    DETECTED,
    DISTRUSTED,
    HELD,
    ONE_SECOND,
    REPORT,
    VETTED,
    WITHDRAWN,
    Report,
    sort,
)
from broker_module.photometry import BANDS, DETECTION, FORCED, POINT, Curves
from broker_module.schema.surveys import ALERT_SURVEYS, SURVEY_OF_BAND

# In a light curve. Rubin's deep fields give a few thousand a year, and a packet with this many
# still fits Kafka's default 1 MB.
MAX_POINTS = 20_000
BULK_POINTS = 5_000  # more than this in one alert are marked BULK

NO_SURVEY = -1
_NO_ALERTS = -2  # the survey of a band that no alerts have
_SURVEY_OF_BAND = np.full(256, _NO_ALERTS)
_SURVEY_OF_BAND[: len(BANDS)] = [
    ALERT_SURVEYS.index(name) if name in ALERT_SURVEYS else _NO_ALERTS
    for name in (SURVEY_OF_BAND[band].name for band in BANDS)
]


def own_curves(alerts: Alerts) -> Curves:
    """The light curve of each alert, from its own rows alone."""
    longest = int((alerts.offsets[1:] - alerts.offsets[:-1]).max(initial=0))
    reports = np.empty((2, longest), REPORT)
    orders = np.empty((2, longest), np.int32)
    points = np.empty(len(alerts.rows), POINT)
    offsets = np.zeros(len(alerts.offsets), np.int64)
    _own_curves(alerts.heads, alerts.rows, alerts.offsets, reports, orders, points, offsets)
    return Curves(points[: offsets[-1]], offsets)


@kernel(allocates=False)
def _own_curves(
    heads: np.ndarray,
    rows: np.ndarray,
    row_offsets: np.ndarray,
    reports: np.ndarray,
    orders: np.ndarray,
    points: np.ndarray,
    offsets: np.ndarray,
) -> None:
    for i in range(len(heads)):
        head = heads[i]
        unmerged = reports[0]
        merged = reports[1]
        own = rows[row_offsets[i] : row_offsets[i + 1]]
        count = copy_rows(own, head, NO_SURVEY, False, unmerged)
        count = one_per_exposure(unmerged[:count], orders, merged)
        offsets[i + 1] = offsets[i] + light_curve(merged[:count], head, points[offsets[i] :])


@step
def copy_rows(rows: np.ndarray, head: Head, survey: int, of_survey: bool, out: np.ndarray) -> int:
    """Write as reports the rows in the bands of `survey`, or else the rest, and count them.

    Rows observed after their alert are left out: they would lie in wait for later alerts. All that
    a private alert says is private, even of a public exposure.
    """
    count = 0
    for k in range(len(rows)):
        row = rows[k]
        if (_SURVEY_OF_BAND[row.band] == survey) == of_survey and _observed_by(row, head):
            report = out[count]
            report.exposure = row.exposure
            report.reported = head.mjd
            report.mjd = row.mjd
            report.flux = row.flux
            report.flux_err = row.flux_err
            report.source_id = row.source_id
            report.template = row.template
            report.band = row.band
            report.kind = row.kind
            report.programme = head.programme if row.programme == PUBLIC else row.programme
            report.marks = DETECTED if row.kind == DETECTION else 0
            if row.withdrawn:
                report.marks |= WITHDRAWN
            if row.distrusted:
                report.marks |= DISTRUSTED
            if not row.abridged and (row.kind == FORCED or row.source_id != 0):
                report.marks |= VETTED
            count += 1
    return count


@step
def one_per_exposure(reports: np.ndarray, orders: np.ndarray, out: np.ndarray) -> int:
    """Merge one alert's reports into `out`, and count the points.

    `orders` is two rows of scratch.
    """
    order = orders[0][: len(reports)]
    count = 0
    for k in range(len(order)):
        order[k] = k
    sort(reports, order, orders[1])
    for k in range(len(order)):
        count = merge.append(out, count, reports[order[k]], True)
    if count > BULK_POINTS:
        for k in range(count):
            out[k].marks |= BULK
    return count


@step
def light_curve(points: np.ndarray, head: Head, out: np.ndarray) -> int:
    """Write in time order the points that the alert may see, and count them. Spoils `points`."""
    count = len(points)
    if head.programme != PUBLIC or count > MAX_POINTS:
        count = _choose(points, head)
    written = 0
    for k in range(count):
        if _is_usable(points[k], head):
            _insert(out, written, points[k])
            written += 1
    return written


@step
def _choose(points: np.ndarray, head: Head) -> int:
    """Close up the usable points, and mark those over the limit as withdrawn. Returns how many."""
    count = bulk = 0
    for k in range(len(points)):
        if _is_usable(points[k], head):
            points[k].programme = PUBLIC  # so that an exposure is one point even if two claim it
            count = merge.append(points, count, points[k], False)
    for k in range(count):
        bulk += points[k].marks & BULK != 0
    excess_bulk = count - MAX_POINTS
    excess_other = excess_bulk - bulk
    for k in range(count):
        point = points[k]
        if point.marks & BULK:
            if excess_bulk > 0:
                point.marks |= WITHDRAWN
            excess_bulk -= 1
        else:
            if excess_other > 0:
                point.marks |= WITHDRAWN
            excess_other -= 1
    return count


@step(forceinline=True)
def _is_usable(point: Report, head: Head) -> bool:
    visible = may_see(head.programme, point.programme) and _observed_by(point, head)
    return visible and not point.marks & (WITHDRAWN | HELD)


@step
def _observed_by(row: Measurement | Report, head: Head) -> bool:
    # Two reports of the triggering exposure can disagree on its middle by seconds.
    return row.mjd <= head.mjd or abs(row.exposure - head.exposure) <= ONE_SECOND


@step(forceinline=True)
def _insert(curve: np.ndarray, count: int, report: Report) -> None:
    """Add a point in time order, which differs a little from the order of exposures."""
    while count and curve[count - 1].mjd > report.mjd:
        curve[count] = curve[count - 1]
        count -= 1
    point = curve[count]
    point.mjd = report.mjd
    point.flux = report.flux
    point.flux_err = report.flux_err
    point.band = report.band
    point.kind = report.kind
    point.template = report.template
    point.detected = report.marks & DETECTED != 0
    point.distrusted = report.marks & DISTRUSTED != 0
