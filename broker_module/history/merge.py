"""The merge rule: one point per exposure, however many alerts report it.

Of two reports that agree, the one of the better kind stands, then the one from the later alert,
then the one with the higher source id. Of two that contradict each other, a trusted detection beats
forced photometry, and otherwise the later stands. The latest of the survey's own rows says whether
a point is distrusted or withdrawn. A point once detected stays so.

An alert that overturns a settled point is believed in its own packet. Its report is stored as HELD,
and later packets pass over it unless a second alert says the same.

A report that only repeats what stands is not stored. So the order of arrival can matter where
alerts disagree about an exposure, until the next alerts that carry it.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from broker_module.compiled import step
from broker_module.history.reports import (
    BULK,
    CONFIRMED,
    DETECTED,
    DISPUTED,
    DISTRUSTED,
    DOUBTS,
    HELD,
    ONE_SECOND,
    VETTED,
    WITHDRAWN,
    Report,
    same_exposure,
)
from broker_module.photometry import DETECTION, LIMIT
from broker_module.schema.epochs import SECONDS_A_DAY

# Two fluxes of an exposure contradict each other if they differ by both of these.
CONTRADICTION_SIGMA = 5.0
CONTRADICTION_FRACTION = 0.5  # of the larger
CONTRADICTION_ERROR_RATIO = 5.0  # so do two of one kind whose errors differ by this factor

# What a report is to the points that it is merged into. A COMPLETION seconds a held addition, or
# brings an exposure's first detection or forced row.
REPEAT, REVISION, REVERSAL, COMPLETION, ADDITION = range(5)


@step(forceinline=True)
def append(points: np.ndarray, count: int, report: Report, one_alert: bool) -> int:
    """Merge a report into `points[:count]`, none of which is later, and return their new count.

    With `one_alert`, all are rows of the same alert, so none corrects another.
    """
    k = count - 1
    while k >= 0 and points[k].exposure >= report.exposure - ONE_SECOND:
        if same_exposure(points[k], report):
            _absorb(points, k, report, one_alert)
            return count
        k -= 1
    points[count] = report
    return count + 1


@step
def unite(
    points: np.ndarray, count: int, others: np.ndarray, roles: np.ndarray, previous_mjd: float
) -> int:
    """Merge `others` into `points[:count]`, and return their new count.

    Both are sorted, with one point per exposure. `roles` learns what each of `others` was, and they
    get the marks with which to store them. `previous_mjd` is that of the alert before theirs.
    """
    first = added = 0
    for j in range(len(others)):
        other = others[j]
        while first < count and points[first].exposure < other.exposure - ONE_SECOND:
            first += 1
        role = ADDITION
        k = first
        while k < count and points[k].exposure <= other.exposure + ONE_SECOND:
            if same_exposure(points[k], other):
                if _is_copy(other, points[k]):  # as most are
                    points[k].reported = max(points[k].reported, other.reported)
                    role = REPEAT
                    break
                settled = _is_settled(points[k], other, previous_mjd)
                role = _absorb(points, k, other, False)
                other.marks |= HELD if role == REVERSAL and settled else points[k].marks & CONFIRMED
                break
            k += 1
        roles[j] = role
        added += role == ADDITION

    # Additions are mostly the latest, so filling in from the end moves few points.
    total = count + added
    j = len(others) - 1
    while added:
        if roles[j] != ADDITION:
            j -= 1
        elif count and points[count - 1].exposure > others[j].exposure:
            points[count + added - 1] = points[count - 1]
            count -= 1
        else:
            points[count + added - 1] = others[j]
            added = added - 1
            j = j - 1
    return total


@step
def identical(a: Report, b: Report) -> bool:
    """Whether two reports are the same words of the same alert."""
    return (
        a.exposure == b.exposure
        and a.programme == b.programme
        and (a.marks ^ b.marks) & (DETECTED | DOUBTS | BULK) == 0
        and not (_beats(a, b) or _beats(b, a))
    )


def contradict(flux: Any, other_flux: Any, error: Any) -> Any:
    """Whether two fluxes cannot both be right, for numbers or arrays."""
    apart = np.abs(flux - other_flux)
    larger = np.maximum(np.abs(flux), np.abs(other_flux))
    return (apart > CONTRADICTION_SIGMA * error) & (apart > CONTRADICTION_FRACTION * larger)


step(forceinline=True)(contradict)


@step(forceinline=True)
def _is_copy(other: Report, point: Report) -> bool:
    """Whether a report of the point's exposure has the point's very values and marks."""
    return (
        (other.flux == point.flux)
        & (other.flux_err == point.flux_err)
        & (other.mjd == point.mjd)
        & (other.source_id == point.source_id)
        & (other.template == point.template)
        & (other.kind == point.kind)
        & (other.marks | CONFIRMED == point.marks | CONFIRMED)
    )


@step(forceinline=True)
def _is_settled(point: Report, other: Report, previous_mjd: float) -> bool:
    """Whether it takes two alerts to overturn the point as `other` would."""
    if point.marks & DISPUTED:
        return False  # this is the second
    # Repeats are not stored, so a point that the previous alert left alone counts as repeated.
    repeated = point.marks & CONFIRMED != 0 or point.reported < previous_mjd
    # A survey sets its flags when it measures a detection, so one that comes later is suspect.
    newly_flagged = other.marks & ~point.marks & DISTRUSTED != 0
    return repeated or newly_flagged or point.kind > other.kind


@step
def _absorb(points: np.ndarray, index: int, other: Report, one_alert: bool) -> int:
    """Merge another report of its exposure into a point, and return the report's role."""
    point = points[index]
    exposure = point.exposure
    if other.marks & HELD:
        point.marks |= DISPUTED
        return REPEAT
    if point.marks & HELD:
        points[index] = other
        point.exposure = exposure
        return COMPLETION

    before = point.marks
    verdict = _verdict(point, other, one_alert)
    doubts_changed = (before ^ verdict) & DOUBTS
    clash = _clash(point, other)
    if doubts_changed & before & WITHDRAWN:
        wins = True  # the value that was withdrawn does not come back with the point
    else:
        wins = _prevails(other, point, one_alert) if clash else _beats(other, point)

    if doubts_changed or (clash and wins):
        confirmed = other.marks & CONFIRMED
    elif clash or point.kind == LIMIT or other.kind == LIMIT or point.reported == other.reported:
        confirmed = (other.marks if wins else before) & CONFIRMED
    else:
        confirmed = CONFIRMED

    template = point.template
    source_id = point.source_id
    is_better_kind = wins and other.kind > point.kind
    changed = False
    if wins:
        changed = _differs(other, point)
        points[index] = other
        point.exposure = exposure
    # Forced rows and brokers' copies name neither their template nor their detection.
    if point.template == 0:
        point.template = template if template else other.template
    if point.source_id == 0:
        point.source_id = source_id if source_id else other.source_id
    lasting = (before | other.marks) & (DETECTED | DISPUTED)
    point.marks = (point.marks & BULK) | lasting | verdict | confirmed

    if point.marks & ~before & DETECTED:
        return COMPLETION
    if doubts_changed & verdict & WITHDRAWN:
        return REVISION  # a survey may announce a withdrawal only once
    if (clash and wins) or (doubts_changed and before & (VETTED | DOUBTS)):
        return REVERSAL
    if is_better_kind:
        return COMPLETION
    return REVISION if changed or doubts_changed or point.template != template else REPEAT


@step(forceinline=True)
def _verdict(point: Report, other: Report, one_alert: bool) -> int:
    """The DOUBTS that stand after both reports, and whether the point is then VETTED."""
    ours = point.marks & (DOUBTS | VETTED)
    theirs = other.marks & (DOUBTS | VETTED)
    if point.marks & ~other.marks & DETECTED:
        return ours | (theirs & DOUBTS)  # a forced row cannot vouch for a detection
    if other.marks & ~point.marks & DETECTED:
        return theirs | (ours & DOUBTS)
    if not one_alert:
        if other.reported > point.reported and theirs & VETTED:
            return theirs
        if other.reported < point.reported and ours & VETTED:
            return ours
        if ours & theirs & VETTED and other.source_id == point.source_id:
            # Two copies of one alert. A flag that only one of them has is not the survey's.
            return (ours & theirs) | ((ours | theirs) & WITHDRAWN)
    return ours | theirs


@step(forceinline=True)
def _clash(a: Report, b: Report) -> bool:
    """Whether two reports of an exposure contradict each other."""
    if a.kind == LIMIT or b.kind == LIMIT:
        return False
    if a.kind != b.kind:
        # Forced photometry's errors are often too small, so the detection's is the measure.
        marks = a.marks if a.kind == DETECTION else b.marks
        error = a.flux_err if a.kind == DETECTION else b.flux_err
        return marks & DISTRUSTED == 0 and contradict(a.flux, b.flux, error)
    smaller = min(a.flux_err, b.flux_err)
    unlike_errors = max(a.flux_err, b.flux_err) > CONTRADICTION_ERROR_RATIO * smaller
    return unlike_errors or contradict(a.flux, b.flux, smaller)


@step(forceinline=True)
def _prevails(other: Report, point: Report, one_alert: bool) -> bool:
    """Whether a report replaces the point that it contradicts."""
    if (other.marks ^ point.marks) & DETECTED:
        return other.marks & DETECTED != 0
    if other.reported != point.reported:
        return other.reported > point.reported
    is_sent_again = not one_alert and other.source_id == point.source_id
    return is_sent_again or _beats(other, point)


@step(forceinline=True)
def _beats(a: Report, b: Report) -> bool:
    if a.kind != b.kind:
        return a.kind > b.kind
    if a.reported != b.reported:
        return a.reported > b.reported
    if a.kind == DETECTION and a.source_id != b.source_id:
        return a.source_id > b.source_id
    # Limits and forced rows have no id. The values then decide, so that order never does.
    if a.flux_err != b.flux_err:
        return a.flux_err < b.flux_err
    if a.flux != b.flux:
        return a.flux > b.flux
    return a.mjd > b.mjd if a.mjd != b.mjd else a.template > b.template


@step(forceinline=True)
def _differs(a: Report, b: Report) -> bool:
    """Whether two measurements differ by more than a broker's rounding."""
    return (
        a.kind != b.kind
        or abs(a.flux - b.flux) > 1e-5 * abs(b.flux)
        or abs(a.flux_err - b.flux_err) > 1e-4 * b.flux_err
        or abs(a.mjd - b.mjd) > 2 / SECONDS_A_DAY
    )
