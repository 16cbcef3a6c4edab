"""Fold alerts into their objects' reports one by one, giving each the light curve of its day."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from broker_module.alerts.batch import Alerts, offsets_of
from broker_module.compiled import kernel, step
from broker_module.history import merge
from broker_module.history.curves import (
    MAX_POINTS,
    NO_SURVEY,
    copy_rows,
    light_curve,
    one_per_exposure,
)
from broker_module.history.merge import REPEAT, REPORT
from broker_module.history.sky import MATCHED, NOBODY, OWN
from broker_module.photometry import POINT, Curves

# An object's reports are those at the positions `order[start : start + count]` of the pool.
_OBJECT = np.dtype([("survey", "i8"), ("start", "i8"), ("count", "i8"), ("in_order", "i8")])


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


class Folded(NamedTuple):
    curves: Curves  # of the first alerts: one at least, and all if their points fit the limit
    news: np.ndarray  # REPORT: what those alerts added to the history, object by object
    news_offsets: np.ndarray


def fold(
    alerts: Alerts,
    members: np.ndarray,
    surveys: np.ndarray,
    stored: Sequence[Sequence[bytes]],
    point_limit: int,
) -> Folded:
    """Join alerts to their members' reports, until their light curves pass `point_limit`.

    For each object, `surveys` has its survey and `stored` its reports, as runs of bytes.
    """
    rows = np.diff(alerts.offsets)
    sizes = np.array([sum(map(len, runs)) for runs in stored], np.int64) // REPORT.itemsize
    reporting = members[:, : MATCHED + 1].ravel() - NOBODY
    room = sizes + np.bincount(reporting, rows.repeat(2), len(sizes) + 1)[1:].astype(np.int64)
    n_stored, starts = int(sizes.sum()), offsets_of(room)

    objects = np.zeros(len(sizes), _OBJECT)
    objects["survey"], objects["start"], objects["count"] = surveys, starts[:-1], sizes
    reports = np.empty(n_stored + rows.sum(), REPORT)
    memory, position = reports.view(np.uint8).data, 0
    for runs in stored:
        for run in runs:
            memory[position : position + len(run)] = run
            position += len(run)
    owners, order = np.empty(len(reports), np.int32), np.empty(starts[-1], np.int32)
    pool = _Pool(reports, owners, np.zeros(1, np.int64), order, objects)

    most_points = rows + np.append(room, 0)[members].sum(axis=1)
    longest = most_points.max(initial=0)
    scratch = _Scratch._make([*np.empty((4, longest), REPORT), np.empty((2, longest), np.int32)])
    points = np.empty(min(most_points.sum(), point_limit + MAX_POINTS), POINT)
    offsets = np.zeros(len(rows) + 1, np.int64)
    batch = alerts.heads, alerts.rows, alerts.offsets
    done = _fold(*batch, members, pool, scratch, Curves(points, offsets), point_limit)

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

    offsets, roles = curves.offsets, scratch.orders[0]
    for i in range(len(heads)):
        if offsets[i] > point_limit:
            return i
        head, matched, total = heads[i], members[i, MATCHED], 0
        matched_survey = NO_SURVEY if matched == NOBODY else pool.objects[matched].survey
        for slot in range(members.shape[1]):
            member, count = members[i, slot], 0
            if member == NOBODY and slot != OWN:
                continue
            points = scratch.curve if slot == OWN else scratch.member
            if member != NOBODY:
                count = _points_before(head.mjd, pool, member, scratch.orders[1], points)
            if slot <= MATCHED:
                given = rows[row_offsets[i] : row_offsets[i + 1]]
                copied = copy_rows(given, head, matched_survey, slot == MATCHED, scratch.rows)
                distinct = one_per_exposure(scratch.rows[:copied], scratch.orders, scratch.own)
                own = scratch.own[:distinct]
                count = merge.unite(points, count, own, roles)
                if member != NOBODY:
                    _keep_news(own, roles, pool, member)
            if slot == OWN:
                total = count
            else:
                _undate(scratch.curve[:total], head.mjd)
                _undate(points[:count], head.mjd)
                total = merge.unite(scratch.curve, total, points[:count], roles)
        written = light_curve(scratch.curve[:total], head, curves.points[offsets[i] :])
        offsets[i + 1] = offsets[i] + written
    return len(heads)


@step
def _points_before(mjd: float, pool: _Pool, index: int, spare: np.ndarray, out: np.ndarray) -> int:
    """Merge what alerts earlier than `mjd` reported of an object, and count the points."""
    source, count = pool.objects[index], 0
    order = pool.order[source.start : source.start + source.count]
    if source.in_order < source.count:
        merge.sort(pool.reports, order, spare)
        source.in_order = source.count
    for k in range(len(order)):
        report = pool.reports[order[k]]
        if report.reported < mjd:
            count = merge.append(out, count, report)
    return count


@step
def _undate(points: np.ndarray, mjd: float) -> None:
    """Repeats are not stored, so which of two ids last reported an exposure cannot decide."""
    for k in range(len(points)):
        if points[k].reported < mjd:
            points[k].reported = 0.0


@step
def _keep_news(own: np.ndarray, roles: np.ndarray, pool: _Pool, index: int) -> None:
    """Add to an object those of an alert's reports that changed its points, unless it has them."""
    source, first = pool.objects[index], 0
    order = pool.order[source.start : source.start + source.count]
    for j in range(len(own)):
        if roles[j] == REPEAT or j < len(own) - MAX_POINTS:
            continue
        report, is_stored = own[j], False
        while first < len(order) and pool.reports[order[first]].exposure < report.exposure:
            first += 1
        k = first
        while k < len(order) and pool.reports[order[k]].exposure == report.exposure:
            is_stored |= merge.identical(pool.reports[order[k]], report)
            k += 1
        if not is_stored:
            position = pool.used[0]
            pool.reports[position] = report
            pool.owners[position] = index
            pool.order[source.start + source.count] = position
            pool.used[0] += 1
            source.count += 1
