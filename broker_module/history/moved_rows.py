"""Measurements that one alert gave a wrong time or band, so that they seem to be new exposures.

The same measurement cannot be of two exposures. It is known by its source id, or, if it is forced
photometry, by its very flux and error.
"""

from __future__ import annotations

import numpy as np

from broker_module.alerts.batch import Head
from broker_module.compiled import step
from broker_module.history.merge import ADDITION, COMPLETION
from broker_module.history.reports import (
    HELD,
    LONGEST_EXPOSURE_DAYS,
    ONE_SECOND,
    WITHDRAWN,
    Report,
    same_exposure,
    withdraw,
)
from broker_module.photometry import FORCED, LIMIT

_NONE = -1
_MOST_COMPARISONS = 1_000_000  # for one alert


@step
def settle_moved_rows(
    points: np.ndarray,
    own: np.ndarray,
    roles: np.ndarray,
    head: Head,
    previous_mjd: float,
    withdrawals: np.ndarray,
) -> int:
    """Hold the alert's new points that are known at another exposure.

    If other reports bear out where the alert puts one, withdraw it at the other exposure.
    `points` have had `own` merged in. Writes the `withdrawals` to store, and counts them.
    """
    count = 0
    has_moved_rows = False
    searches = _MOST_COMPARISONS // (len(points) + 1)
    for j in range(len(own) - 1, -1, -1):
        if roles[j] < COMPLETION or searches == 0:
            continue
        searches -= 1
        is_earlier_row = own[j].exposure < head.exposure - ONE_SECOND
        forced_from = own[0].mjd if is_earlier_row else np.inf
        found = _elsewhere(points, own[j], forced_from)
        if found == _NONE or _elsewhere(own, own[j], forced_from) != _NONE:
            continue
        if roles[j] == ADDITION:
            own[j].marks |= HELD
            has_moved_rows = True
        else:
            count = withdraw(points, found, head.mjd, withdrawals, count)

    # Nothing tells one limit from another, so the new limits of such an alert wait as well.
    if has_moved_rows:
        for j in range(len(own)):
            if roles[j] == ADDITION and own[j].kind == LIMIT:
                own[j].marks |= HELD

    # An alert that was dated ahead came before the others that have its detection, but counts only
    # from its date on. So the first alert after that date has to look.
    k = len(points) - 1
    while k >= 0 and points[k].mjd > previous_mjd - LONGEST_EXPOSURE_DAYS and searches > 0:
        point = points[k]
        if point.reported == previous_mjd and not point.marks & (WITHDRAWN | HELD):
            searches -= 1
            if count <= len(own) and _elsewhere(points[:k], point, np.inf) != _NONE:
                count = withdraw(points, k, head.mjd, withdrawals, count)
        k -= 1
    return count


@step
def _elsewhere(points: np.ndarray, report: Report, forced_from: float) -> int:
    """Which point is this measurement at another exposure. Older forced ones are not compared."""
    is_forced = report.kind == FORCED and forced_from < np.inf
    if report.source_id == 0 and not is_forced:
        return _NONE
    for k in range(len(points)):
        point = points[k]
        same = point.source_id == report.source_id and point.source_id != 0
        if is_forced and point.flux == report.flux and point.flux_err == report.flux_err:
            same |= point.kind == FORCED and point.mjd >= forced_from
        if (
            same
            and point.programme == report.programme
            and not point.marks & (WITHDRAWN | HELD)
            and not same_exposure(point, report)
        ):
            return k
    return _NONE
