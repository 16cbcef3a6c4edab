"""Which of an alert's neighbours are its source, going by where they lay at its time."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from broker_module.alerts.batch import Head
from broker_module.compiled import kernel, step
from broker_module.history.programmes import BROKERS_MATCH, may_see
from broker_module.history.sky import (
    FIRST_NEIGHBOUR,
    MATCHED,
    NOBODY,
    OTHER_SURVEY_ARCSEC,
    OWN,
    SAME_SURVEY_ARCSEC,
    separation,
)
from broker_module.schema.dtypes import UInt8, dtype_of

ELSEWHERE_ARCSEC = 10.0  # no survey's scatter puts two alerts of one source this far apart


class Sighting:
    """Where one alert put its object. The store holds these bytes, so they are its format."""

    mjd: float
    ra: float
    dec: float
    programme: UInt8


class _Position:
    """A member of an alert, where it lay at the alert's time."""

    survey: int  # NOBODY if it lay nowhere
    ra: float
    dec: float
    arcsec: float  # from the alert


SIGHTING = dtype_of(Sighting, align=False).newbyteorder("<")
_POSITION = dtype_of(_Position)


class Sightings(NamedTuple):
    """Object `i` has `rows[offsets[i]:offsets[i + 1]]`: the stored ones, then the batch's."""

    rows: np.ndarray  # SIGHTING
    arrivals: np.ndarray  # for each, its alert's position in the batch; NOBODY if it was stored
    offsets: np.ndarray


@step(forceinline=True)
def arrived_before(sightings: Sightings, member: int, alert: int) -> tuple[int, int]:
    """The range of an object's sightings that came before this alert of the batch."""
    start, stop = sightings.offsets[member], sightings.offsets[member + 1]
    while stop > start and sightings.arrivals[stop - 1] >= alert:
        stop -= 1
    return start, stop


def match(
    heads: np.ndarray, members: np.ndarray, surveys: np.ndarray, sightings: Sightings
) -> None:
    """Empty the slots of `members` that hold another source. `surveys` has each object's."""
    _match(heads, members, surveys, sightings, np.empty(members.shape[1], _POSITION))


@kernel(allocates=False)
def _match(
    heads: np.ndarray,
    members: np.ndarray,
    surveys: np.ndarray,
    sightings: Sightings,
    positions: np.ndarray,
) -> None:
    for i in range(len(heads)):
        head = heads[i]
        slots = members[i]
        if slots[MATCHED] == NOBODY and slots[FIRST_NEIGHBOUR] == NOBODY:
            continue
        for slot in range(len(slots)):
            member = slots[slot]
            position = positions[slot]
            position.survey = NOBODY
            if member == NOBODY:
                continue
            start, stop = arrived_before(sightings, member, i)
            seen = sightings.rows[start:stop]
            found = locate(seen, head.mjd, head.programme)
            if found == NOBODY:
                continue
            # An object that has just jumped onto a known one is not believed to be there.
            is_known = positions[OWN].survey != NOBODY
            if slot >= FIRST_NEIGHBOUR and is_known and _has_jumped(seen, found, head.programme):
                continue
            there = seen[found]
            position.survey = surveys[member]
            position.ra = there.ra
            position.dec = there.dec
            position.arcsec = separation(head.ra, head.dec, there.ra, there.dec)

        if _is_elsewhere(positions[MATCHED]):
            slots[MATCHED] = NOBODY
        has_strayed = _is_elsewhere(positions[OWN])
        for slot in range(FIRST_NEIGHBOUR, len(slots)):
            if has_strayed or not _is_same_source(positions[slot], positions[MATCHED:], head):
                slots[slot] = NOBODY


@step(forceinline=True)
def _is_elsewhere(position: _Position) -> bool:
    return position.survey != NOBODY and position.arcsec > ELSEWHERE_ARCSEC


@step
def _has_jumped(sightings: np.ndarray, index: int, programme: int) -> bool:
    """Whether a sighting lies far from the one before it."""
    here = sightings[index]
    before = _latest(sightings, here.mjd, programme, here.programme == BROKERS_MATCH)
    return before != NOBODY and _lies_elsewhere(sightings[before], here.ra, here.dec)


@step(forceinline=True)
def _lies_elsewhere(sighting: Sighting, ra: float, dec: float) -> bool:
    if 3600 * (abs(sighting.ra - ra) + abs(sighting.dec - dec)) < ELSEWHERE_ARCSEC:
        return False  # nearly always, and with no trigonometry
    return separation(ra, dec, sighting.ra, sighting.dec) > ELSEWHERE_ARCSEC


@step
def alerts_elsewhere(sightings: np.ndarray, head: Head, out: np.ndarray) -> int:
    """Write in order the dates of an object's alerts that lay far from this one, and count them.

    Reports tell their alert only by its date, so one that lay here at the same time excuses it.
    """
    count = 0
    for k in range(len(sightings)):
        each = sightings[k]
        if _lies_elsewhere(each, head.ra, head.dec) and may_see(head.programme, each.programme):
            place = count
            while place and out[place - 1] > each.mjd:
                out[place] = out[place - 1]
                place -= 1
            out[place] = each.mjd
            count += 1
    for k in range(len(sightings)):
        if count == 0:
            break
        each = sightings[k]
        if may_see(head.programme, each.programme) and not _lies_elsewhere(each, head.ra, head.dec):
            place = position_among(out[:count], each.mjd)
            if place != NOBODY:
                count -= 1
                for later in range(place, count):
                    out[later] = out[later + 1]
    return count


@step
def position_among(dates: np.ndarray, mjd: float) -> int:
    """Where a date is among sorted ones; NOBODY if it is not."""
    low, high = 0, len(dates)
    while low < high:
        middle = (low + high) // 2
        if dates[middle] < mjd:
            low = middle + 1
        else:
            high = middle
    return low if low < len(dates) and dates[low] == mjd else NOBODY


@step
def _is_same_source(neighbour: _Position, everyone: np.ndarray, head: Head) -> bool:
    """Whether it is a second id of the alert's object, or an id of another survey's nearest."""
    if neighbour.survey == NOBODY:
        return False
    if neighbour.survey == head.survey:
        return neighbour.arcsec <= SAME_SURVEY_ARCSEC
    apart = nearest = math.inf
    for k in range(len(everyone)):
        other = everyone[k]
        if other.survey == neighbour.survey and other.arcsec < nearest:
            nearest = other.arcsec
            apart = separation(neighbour.ra, neighbour.dec, other.ra, other.dec)
    return nearest <= OTHER_SURVEY_ARCSEC and apart <= SAME_SURVEY_ARCSEC


@step
def locate(sightings: np.ndarray, mjd: float, programme: int) -> int:
    """Which sighting gives an object's position before `mjd`; NOBODY if the programme has none.

    That is the latest, unless it strays from the two before it, and they agree. Brokers' matches
    count only for an object that has had no alert of its own.
    """
    matches = False
    latest = _latest(sightings, mjd, programme, matches)
    if latest == NOBODY:
        matches = True
        latest = _latest(sightings, mjd, programme, matches)
    if latest == NOBODY:
        return latest
    second = _latest(sightings, sightings[latest].mjd, programme, matches)
    if second == NOBODY or _agree(sightings[latest], sightings[second]):
        return latest
    third = _latest(sightings, sightings[second].mjd, programme, matches)
    return second if third != NOBODY and _agree(sightings[second], sightings[third]) else latest


@step
def _latest(sightings: np.ndarray, mjd: float, programme: int, matches: bool) -> int:
    """The last before `mjd` of brokers' `matches`, or else of the object's own alerts."""
    found = NOBODY
    for k in range(len(sightings) - 1, -1, -1):
        new = sightings[k]
        wanted = new.mjd < mjd and (new.programme == BROKERS_MATCH) == matches
        visible = wanted and may_see(programme, new.programme)
        if visible and (found == NOBODY or _follows(new, sightings[found])):
            found = k
    return found


@step(forceinline=True)
def _follows(a: Sighting, b: Sighting) -> bool:
    """Position settles a tie, so that the order of arrival never does."""
    if a.mjd != b.mjd:
        return a.mjd > b.mjd
    return a.ra > b.ra if a.ra != b.ra else a.dec > b.dec


@step
def _agree(a: Sighting, b: Sighting) -> bool:
    return separation(a.ra, a.dec, b.ra, b.dec) <= OTHER_SURVEY_ARCSEC
