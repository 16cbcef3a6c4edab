"""Fold a batch into the histories alert by alert, giving each the light curve of its day."""

from __future__ import annotations

import math

import numpy as np

from broker_module.alerts.batch import Alerts
from broker_module.compiled import kernel, step
from broker_module.history.merge import STORED, merge, reduce_rows
from broker_module.history.sky import NOBODY
from broker_module.photometry import POINT, Curves

# For a stored history and for a joined light curve; the oldest points go first. Rubin's deep
# fields give a few thousand a year, and a packet with this many still fits Kafka's default 1 MB.
MAX_POINTS = 20_000


def fold(
    alerts: Alerts, owners: np.ndarray, members: np.ndarray, histories: list[bytes]
) -> tuple[Curves, list[memoryview]]:
    """The light curve of each alert, and `histories` once they hold the batch.

    `histories` are STORED bytes; `owners` and `members` index them, as in `sky.match`.
    """
    rows = np.diff(alerts.offsets)
    sizes = np.array([len(points) for points in histories], np.int64) // STORED.itemsize
    added = np.bincount(owners - NOBODY, rows, len(sizes) + 1)[1:].astype(np.int64)
    room = np.maximum(np.minimum(sizes + added, MAX_POINTS), sizes)

    # A history is read where it lies, in the first part of the pool, until it is first written.
    # It then moves to its own room in the second, so that nothing is copied just to be replaced.
    starts, homes = np.cumsum(sizes) - sizes, np.cumsum(room) - room + sizes.sum()
    pool = np.empty(sizes.sum() + room.sum(), STORED)
    pool_bytes = pool.view(np.uint8).data
    position = 0
    for points in histories:
        pool_bytes[position : position + len(points)] = points
        position += len(points)

    joined = np.append(room, 0)[members].sum(axis=1)
    longest = int((rows + joined).max(initial=0))
    scratch = np.empty((3, longest), STORED)
    sorting = np.empty((3, longest), np.int64)
    curves = np.empty(int(np.minimum(rows + joined, rows + 1000).sum()) + longest, POINT)
    offsets = np.zeros(len(rows) + 1, np.int64)
    done = 0
    while True:
        done = _fold(
            done, alerts.heads, alerts.rows, alerts.offsets, owners, members,
            pool, starts, sizes, homes, scratch, sorting, curves, offsets,
        )  # fmt: skip
        if done == len(rows):
            break
        curves = np.resize(curves, 2 * len(curves))

    spans = (np.stack([starts, starts + sizes]) * STORED.itemsize).tolist()
    return Curves(curves[: offsets[-1]], offsets), [pool_bytes[a:b] for a, b in zip(*spans)]


@kernel(_nrt=False)
def _fold(
    first: int,
    heads: np.ndarray,
    rows: np.ndarray,
    row_offsets: np.ndarray,
    owners: np.ndarray,
    members: np.ndarray,
    pool: np.ndarray,
    starts: np.ndarray,
    sizes: np.ndarray,
    homes: np.ndarray,
    scratch: np.ndarray,
    sorting: np.ndarray,
    curves: np.ndarray,
    offsets: np.ndarray,
) -> int:
    """Fold alerts from `first` on, and return the index of the first that `curves` cannot hold."""
    for i in range(first, len(heads)):
        if len(curves) - offsets[i] < scratch.shape[1]:
            return i
        head, reported = heads[i], rows[row_offsets[i] : row_offsets[i + 1]]
        for k in range(len(reported)):
            sorting[0, k] = reported[k].exposure
        order = sorting[_argsort(sorting, len(reported))]
        own = scratch[0][: reduce_rows(reported, order, head, scratch[0])]

        known, into, spare = own, scratch[1], scratch[2]
        for slot in range(members.shape[1]):
            member = members[i, slot]
            if member == NOBODY:
                break
            history = pool[starts[member] : starts[member] + sizes[member]]
            known = into[: merge(known, history, head.mjd, into)]
            into, spare = spare, into
        offsets[i + 1] = offsets[i] + _light_curve(known, head, sorting, curves[offsets[i] :])

        owner = owners[i]
        if owner != NOBODY:
            for k in range(len(own)):
                own[k].reported = head.mjd
            history = pool[starts[owner] : starts[owner] + sizes[owner]]
            count = merge(own, history, math.inf, into)
            kept = count if count < MAX_POINTS else MAX_POINTS
            starts[owner], sizes[owner] = homes[owner], kept
            for k in range(kept):
                pool[homes[owner] + k] = into[count - kept + k]
    return len(heads)


@step
def _light_curve(known: np.ndarray, head: np.record, sorting: np.ndarray, out: np.ndarray) -> int:
    """Write in time order the valid points that were observed by the time of the alert."""
    for k in range(len(known)):
        sorting[0, k] = np.float64(known[k].mjd).view(np.int64)  # positive floats sort as bits
    order = sorting[_argsort(sorting, len(known))]
    count = 0
    for k in range(len(known) - 1, -1, -1):
        point = known[order[k]]
        # Two reports of the triggering exposure can disagree on its middle by seconds.
        trigger = point.exposure == head.exposure and point.survey == head.survey
        if count < MAX_POINTS and not point.withdrawn and (point.mjd <= head.mjd or trigger):
            count += 1
        else:
            order[k] = NOBODY
    written = 0
    for k in range(len(known)):
        if order[k] != NOBODY:
            point, copy = known[order[k]], out[written]
            copy.mjd, copy.flux, copy.flux_err = point.mjd, point.flux, point.flux_err
            copy.band, copy.kind, copy.detected = point.band, point.kind, point.detected
            copy.distrusted, copy.template = False, 0
            written += 1
    return count


@step
def _argsort(sorting: np.ndarray, count: int) -> int:
    """Sort the first `count` keys in `sorting[0]`, and say which other row holds their order.

    Photometry comes as a few ascending runs, so merging neighbouring runs takes a few passes.
    """
    keys, current = sorting[0], 1
    for k in range(count):
        sorting[current, k] = k
    while _end_of_run(keys, sorting[current], 0, count) < count:
        order, merged = sorting[current], sorting[3 - current]
        start = 0
        while start < count:
            middle = _end_of_run(keys, order, start, count)
            stop = _end_of_run(keys, order, middle, count)
            i, j = start, middle
            for k in range(start, stop):
                if j == stop or (i < middle and keys[order[i]] <= keys[order[j]]):
                    merged[k], i = order[i], i + 1
                else:
                    merged[k], j = order[j], j + 1
            start = stop
        current = 3 - current
    return current


@step
def _end_of_run(keys: np.ndarray, order: np.ndarray, start: int, count: int) -> int:
    stop = start + 1
    while stop < count and keys[order[stop - 1]] <= keys[order[stop]]:
        stop += 1
    return stop if stop < count else count
