"""The merge rule: one point per exposure, however many alerts report it.

Of two reports, the one of the better kind stands, then the one from the later alert, then the one
with the higher source id. The marks "detected", "withdrawn" and "distrusted" stick.

A report that only repeats what stands is not stored. Order of arrival can therefore matter in one
case: a survey returns to an earlier value, and the alert in between comes last. Its value then
stands until an alert next repeats the other.
"""

from __future__ import annotations

import numpy as np

from broker_module.compiled import step
from broker_module.schema.epochs import SECONDS_A_DAY

# What one alert said of one exposure. The store holds these bytes: a change here is a change of
# its format.
REPORT = np.dtype(
    [
        ("exposure", "<i8"),  # see `alerts.batch.exposure_at`
        ("reported", "<f8"),  # the MJD of the alert
        ("mjd", "<f8"),
        ("flux", "<f8"),
        ("flux_err", "<f8"),
        ("source_id", "<i8"),
        ("template", "<i4"),
        ("band", "u1"),
        ("kind", "u1"),
        ("programme", "u1"),
        ("marks", "u1"),
    ],
    align=True,
)
DETECTED, WITHDRAWN, DISTRUSTED = 1, 2, 4
STICKY = DETECTED | WITHDRAWN | DISTRUSTED
BULK = 8  # its alert had more points than surveys send, so it goes first when a limit is reached

# In units of `exposure`. Brokers round times, so reports of one exposure can be a second apart.
ONE_SECOND = 256
LONGEST_EXPOSURE_DAYS = 1 / 24

# What a report is to the points that it is merged into.
REPEAT, REVISION, ADDITION = range(3)


@step(forceinline=True)
def append(points: np.ndarray, count: int, report: np.record) -> int:
    """Merge a report into `points[:count]`, none of which is later, and return their new count."""
    k = count - 1
    while k >= 0 and points[k].exposure >= report.exposure - ONE_SECOND:
        if _same_exposure(points[k], report):
            _absorb(points, k, report)
            return count
        k -= 1
    points[count] = report
    return count + 1


@step
def unite(points: np.ndarray, count: int, others: np.ndarray, roles: np.ndarray) -> int:
    """Merge `others` into `points[:count]`, and return their new count.

    Both are sorted, with one point per exposure. `roles` learns what each of `others` was.
    """
    first = added = 0
    for j in range(len(others)):
        other = others[j]
        while first < count and points[first].exposure < other.exposure - ONE_SECOND:
            first += 1
        role, k = ADDITION, first
        while k < count and points[k].exposure <= other.exposure + ONE_SECOND:
            if _same_exposure(points[k], other):
                role = REVISION if _absorb(points, k, other) else REPEAT
                break
            k += 1
        roles[j] = role
        added += role == ADDITION

    # Additions are mostly the latest, so filling in from the end moves few points.
    total, j = count + added, len(others) - 1
    while added:
        if roles[j] != ADDITION:
            j -= 1
        elif count and points[count - 1].exposure > others[j].exposure:
            points[count + added - 1] = points[count - 1]
            count -= 1
        else:
            points[count + added - 1] = others[j]
            added, j = added - 1, j - 1
    return total


@step
def identical(a: np.record, b: np.record) -> bool:
    """Whether two reports are the same words of the same alert."""
    return (
        a.exposure == b.exposure
        and a.programme == b.programme
        and a.marks == b.marks
        and not (_beats(a, b) or _beats(b, a))
    )


@step
def sort(reports: np.ndarray, order: np.ndarray, spare: np.ndarray) -> None:
    """Sort `order`, which holds positions in `reports`, by exposure and then by alert.

    Photometry comes as a few ascending runs, so merging neighbouring runs takes a few passes.
    """
    count, start = len(order), 0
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
        i, j = middle - 1, stop - 1
        while j >= middle:
            place = i + j - middle + 1
            if i >= start and _precedes(reports[spare[j]], reports[order[i]]):
                order[place], i = order[i], i - 1
            else:
                order[place], j = spare[j], j - 1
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
def _precedes(a: np.record, b: np.record) -> bool:
    return a.exposure < b.exposure or (a.exposure == b.exposure and a.reported < b.reported)


@step(forceinline=True)
def _same_exposure(a: np.record, b: np.record) -> bool:
    """For reports within a second. Programmes stay apart, so that none can colour another."""
    apart = abs(a.exposure - b.exposure)  # a caller that numbers exposures itself may use any step
    rounded_apart = apart == ONE_SECOND and abs(a.mjd - b.mjd) < LONGEST_EXPOSURE_DAYS
    return (apart == 0 or rounded_apart) and a.band == b.band and a.programme == b.programme


@step(forceinline=True)
def _absorb(points: np.ndarray, index: int, other: np.record) -> bool:
    """Merge another report of its exposure into a point, and say whether that changed it."""
    point = points[index]
    exposure, template, marks = point.exposure, point.template, point.marks & STICKY
    changed = False
    if _beats(other, point):
        changed = _differs(other, point)
        points[index] = other
        point.exposure = exposure
    point.marks |= marks | (other.marks & STICKY)
    if point.template == 0:  # forced rows and brokers' copies do not name theirs
        point.template = template if template else other.template
    return changed or point.template != template or point.marks & STICKY != marks


@step(forceinline=True)
def _beats(a: np.record, b: np.record) -> bool:
    if a.kind != b.kind:
        return a.kind > b.kind
    if a.reported != b.reported:
        return a.reported > b.reported
    if a.source_id != b.source_id:
        return a.source_id > b.source_id
    # Limits and forced rows may have no id. The values then decide, so that order never does.
    if a.flux_err != b.flux_err:
        return a.flux_err < b.flux_err
    if a.flux != b.flux:
        return a.flux > b.flux
    return a.mjd > b.mjd if a.mjd != b.mjd else a.template > b.template


@step(forceinline=True)
def _differs(a: np.record, b: np.record) -> bool:
    """Whether two measurements differ by more than a broker's rounding."""
    return (
        a.kind != b.kind
        or abs(a.flux - b.flux) > 1e-5 * abs(b.flux)
        or abs(a.flux_err - b.flux_err) > 1e-4 * b.flux_err
        or abs(a.mjd - b.mjd) > 2 / SECONDS_A_DAY
    )
