"""Fold alerts into their objects' reports one by one, giving each the light curve of its day."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from broker_module.alerts.batch import Alerts, Head, offsets_of
from broker_module.compiled import kernel, step
from broker_module.history import merge
from broker_module.history.curves import (
    MAX_POINTS,
    copy_rows,
    light_curve,
    one_per_exposure,
)
from broker_module.history.discredited import withdraw_discredited
from broker_module.history.matching import (
    Sightings,
    alerts_elsewhere,
    arrived_before,
    position_among,
)
from broker_module.history.merge import REPEAT
from broker_module.history.moved_rows import settle_moved_rows
from broker_module.history.reports import REPORT, Report, sort
from broker_module.history.sky import MATCHED, NOBODY, OWN
from broker_module.photometry import POINT, Curves
from broker_module.schema.dtypes import dtype_of


class _Object:
    """An object's reports are those at the positions `order[start : start + count]` of the pool."""

    start: int
    count: int
    in_order: int  # how many of them are sorted


_OBJECT = dtype_of(_Object)


class _Pool(NamedTuple):
    reports: np.ndarray  # the stored ones, then room for the new
    owners: np.ndarray  # for each new report, its object
    used: np.ndarray  # one number: how many reports there are so far
    order: np.ndarray
    objects: np.ndarray  # _OBJECT


class _Scratch(NamedTuple):
    rows: np.ndarray  # REPORT: the alert's rows, as they come
    own: np.ndarray  # REPORT: the same, one per exposure
    member: np.ndarray  # REPORT: the points of one member
    curve: np.ndarray  # REPORT: the points of all the members so far
    orders: np.ndarray  # two rows of positions
    dates: np.ndarray  # of one member's alerts that lay elsewhere


class _Memory(threading.local):
    """Each thread's room for reports. It is large and mostly unused, and so slow to get anew."""

    def __init__(self) -> None:
        self._reports = np.empty(0, REPORT)

    def reports(self, count: int) -> np.ndarray:
        if count > len(self._reports):
            self._reports = np.empty(2 * count, REPORT)
        return self._reports[:count]


_MEMORY = _Memory()


class Folded(NamedTuple):
    curves: Curves  # of the first alerts: one at least, and all if their points fit the limit
    news: np.ndarray  # REPORT: what those alerts added to the history, object by object
    news_offsets: np.ndarray


def fold(
    alerts: Alerts,
    members: np.ndarray,
    matched_surveys: np.ndarray,
    sightings: Sightings,
    stored: Sequence[Sequence[bytes]],
    point_limit: int,
) -> Folded:
    """Join alerts to their members' reports, until their light curves pass `point_limit`.

    `matched_surveys` has for each alert the survey of its broker's match, right or wrong.
    `stored` has each object's reports, as runs of bytes.
    """
    rows = np.diff(alerts.offsets)
    most_news = 3 * rows + 2  # each row, and the moved and discredited rows that are withdrawn
    sizes = np.array([sum(map(len, runs)) for runs in stored], np.int64) // REPORT.itemsize
    reporting = members[:, : MATCHED + 1].ravel() - NOBODY
    room = sizes + np.bincount(reporting, most_news.repeat(2), len(sizes) + 1)[1:].astype(np.int64)
    n_stored = int(sizes.sum())
    starts = offsets_of(room)

    objects = np.zeros(len(sizes), _OBJECT)
    objects["start"] = starts[:-1]
    objects["count"] = sizes
    reports = _MEMORY.reports(n_stored + int(most_news.sum()))
    memory = reports.view(np.uint8).data
    position = 0
    for runs in stored:
        for run in runs:
            memory[position : position + len(run)] = run
            position += len(run)
    owners = np.empty(len(reports), np.int32)
    order = np.empty(starts[-1], np.int32)
    pool = _Pool(reports, owners, np.zeros(1, np.int64), order, objects)

    most_points = rows + np.append(room, 0)[members].sum(axis=1)
    longest = most_points.max(initial=0)
    orders = np.empty((2, longest), np.int32)
    dates = np.empty(len(sightings.rows))
    scratch = _Scratch._make([*np.empty((4, longest), REPORT), orders, dates])
    points = np.empty(min(most_points.sum(), point_limit + MAX_POINTS), POINT)
    offsets = np.zeros(len(rows) + 1, np.int64)
    batch = alerts.heads, alerts.rows, alerts.offsets, members, matched_surveys
    done = _fold(*batch, sightings, pool, scratch, Curves(points, offsets), point_limit)

    new = slice(n_stored, pool.used[0])
    by_owner = np.argsort(owners[new], kind="stable")
    return Folded(
        Curves(points[: offsets[done]], offsets[: done + 1]),
        reports[new].take(by_owner),
        offsets_of(np.bincount(owners[new], minlength=len(sizes))),
    )


@kernel(allocates=False)
def _fold(
    heads: np.ndarray,
    rows: np.ndarray,
    row_offsets: np.ndarray,
    members: np.ndarray,
    matched_surveys: np.ndarray,
    sightings: Sightings,
    pool: _Pool,
    scratch: _Scratch,
    curves: Curves,
    point_limit: int,
) -> int:
    """Returns how many of the alerts it has folded."""
    for index in range(len(pool.objects)):
        start = pool.objects[index].start
        for k in range(pool.objects[index].count):
            pool.order[start + k] = pool.used[0] + k
        pool.used[0] += pool.objects[index].count

    offsets = curves.offsets
    roles = scratch.orders[0]
    for i in range(len(heads)):
        if offsets[i] > point_limit:
            return i
        head = heads[i]
        total = 0
        for slot in range(members.shape[1]):
            member = members[i, slot]
            if member == NOBODY and slot != OWN:
                continue
            points = scratch.curve if slot == OWN else scratch.member
            count = 0
            previous_mjd = 0.0
            if member != NOBODY:
                start, stop = arrived_before(sightings, member, i)
                seen = sightings.rows[start:stop]
                count, previous_mjd = _points_before(head, seen, pool, member, scratch, points)
            if slot <= MATCHED:
                given = rows[row_offsets[i] : row_offsets[i + 1]]
                copied = copy_rows(given, head, matched_surveys[i], slot == MATCHED, scratch.rows)
                distinct = one_per_exposure(scratch.rows[:copied], scratch.orders, scratch.own)
                own = scratch.own[:distinct]
                count = merge.unite(points, count, own, roles, previous_mjd)
                if previous_mjd:
                    withdrawn = settle_moved_rows(
                        points[:count], own, roles, head, previous_mjd, scratch.rows
                    )
                    room = scratch.rows[withdrawn : withdrawn + len(own)]
                    withdrawn += withdraw_discredited(
                        points[:count], own, roles, head.mjd, previous_mjd, room
                    )
                    for k in range(withdrawn):
                        _keep(scratch.rows[k], pool, member)
                if member != NOBODY:
                    for k in range(max(len(own) - MAX_POINTS, 0), len(own)):
                        if roles[k] != REPEAT:
                            _keep(own[k], pool, member)
            if slot == OWN:
                total = count
            else:
                _undate(scratch.curve[:total], head.mjd)
                _undate(points[:count], head.mjd)
                total = merge.unite(scratch.curve, total, points[:count], roles, 0.0)
        written = light_curve(scratch.curve[:total], head, curves.points[offsets[i] :])
        offsets[i + 1] = offsets[i] + written
    return len(heads)


@step
def _points_before(
    head: Head, seen: np.ndarray, pool: _Pool, index: int, scratch: _Scratch, out: np.ndarray
) -> tuple[int, float]:
    """Merge what earlier alerts at this alert's place reported of an object, which was `seen` so.

    Returns the number of points, and the MJD of the last such alert of this programme, or 0.
    """
    source = pool.objects[index]
    order = pool.order[source.start : source.start + source.count]
    if source.in_order < source.count:
        sort(pool.reports, order, scratch.orders[1])
        source.in_order = source.count
    elsewhere = scratch.dates[: alerts_elsewhere(seen, head, scratch.dates)]
    count = 0
    previous_mjd = 0.0
    for k in range(len(order)):
        report = pool.reports[order[k]]
        if report.reported >= head.mjd:
            continue
        if len(elsewhere) and position_among(elsewhere, report.reported) != NOBODY:
            continue
        count = merge.append(out, count, report, False)
        if report.reported > previous_mjd and report.programme == head.programme:
            previous_mjd = report.reported
    return count, previous_mjd


@step
def _undate(points: np.ndarray, mjd: float) -> None:
    """Repeats are not stored, so which of two ids last reported an exposure cannot decide."""
    for k in range(len(points)):
        if points[k].reported < mjd:
            points[k].reported = 0.0


@step
def _keep(report: Report, pool: _Pool, index: int) -> None:
    """Add a report to an object, unless it has it already."""
    source = pool.objects[index]
    order = pool.order[source.start : source.start + source.in_order]
    low, high = 0, len(order)
    while low < high:
        middle = (low + high) // 2
        if pool.reports[order[middle]].exposure < report.exposure:
            low = middle + 1
        else:
            high = middle
    while low < len(order) and pool.reports[order[low]].exposure == report.exposure:
        if merge.identical(pool.reports[order[low]], report):
            return
        low += 1
    position = pool.used[0]
    pool.reports[position] = report
    pool.owners[position] = index
    pool.order[source.start + source.count] = position
    pool.used[0] += 1
    source.count += 1
