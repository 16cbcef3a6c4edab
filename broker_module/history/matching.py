"""Which of an alert's neighbours are its source, going by where they lay at its time."""

from __future__ import annotations

import math

import numpy as np

from broker_module.compiled import kernel, step
from broker_module.history.curves import may_see
from broker_module.history.sky import (
    FIRST_NEIGHBOUR,
    MATCHED,
    NOBODY,
    OTHER_SURVEY_ARCSEC,
    SAME_SURVEY_ARCSEC,
    separation,
)

# Where one alert put its object. The store holds these bytes: a change here is a change of its
# format.
SIGHTING = np.dtype([("mjd", "<f8"), ("ra", "<f8"), ("dec", "<f8"), ("programme", "u1")])

# A member of an alert, where it lay at the alert's time.
_POSITION = np.dtype([("survey", "i8"), ("ra", "f8"), ("dec", "f8"), ("arcsec", "f8")])


def match(
    heads: np.ndarray,
    members: np.ndarray,
    surveys: np.ndarray,
    sightings: np.ndarray,
    objects: np.ndarray,
    arrivals: np.ndarray,
) -> None:
    """Empty the slots of `members` that hold a neighbour which is another source.

    `surveys` has each object's. For each sighting, `objects` says whose it is, and `arrivals`
    gives the position of its alert in `heads`, or NOBODY if it was stored before.
    """
    order = np.argsort(objects, kind="stable")
    offsets = np.searchsorted(objects[order], np.arange(len(surveys) + 1))
    scratch = np.empty(members.shape[1], _POSITION)
    _match(heads, members, surveys, sightings.take(order), arrivals[order], offsets, scratch)


@kernel(allocates=False)
def _match(
    heads: np.ndarray,
    members: np.ndarray,
    surveys: np.ndarray,
    sightings: np.ndarray,
    arrivals: np.ndarray,
    offsets: np.ndarray,
    positions: np.ndarray,
) -> None:
    for i in range(len(heads)):
        head, slots = heads[i], members[i]
        if slots[FIRST_NEIGHBOUR] == NOBODY:
            continue
        for slot in range(MATCHED, len(slots)):
            member, position = slots[slot], positions[slot]
            position.survey = NOBODY
            if member == NOBODY:
                continue
            start, stop = offsets[member], offsets[member + 1]
            while stop > start and arrivals[stop - 1] >= i:
                stop -= 1
            found = locate(sightings[start:stop], head.mjd, head.programme)
            if found != NOBODY:
                there = sightings[start + found]
                position.survey, position.ra, position.dec = surveys[member], there.ra, there.dec
                position.arcsec = separation(head.ra, head.dec, there.ra, there.dec)
        for slot in range(FIRST_NEIGHBOUR, len(slots)):
            if slots[slot] == NOBODY:
                break
            if not _is_same_source(positions[slot], positions[MATCHED:], head):
                slots[slot] = NOBODY


@step
def _is_same_source(neighbour: np.record, everyone: np.ndarray, head: np.record) -> bool:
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

    That is the latest, unless it strays from the two before it, and they agree.
    """
    latest = _latest(sightings, mjd, programme)
    if latest == NOBODY:
        return latest
    second = _latest(sightings, sightings[latest].mjd, programme)
    if second == NOBODY or _agree(sightings[latest], sightings[second]):
        return latest
    third = _latest(sightings, sightings[second].mjd, programme)
    return second if third != NOBODY and _agree(sightings[second], sightings[third]) else latest


@step
def _latest(sightings: np.ndarray, mjd: float, programme: int) -> int:
    found = NOBODY
    for k in range(len(sightings) - 1, -1, -1):
        new = sightings[k]
        visible = new.mjd < mjd and may_see(programme, new.programme)
        if visible and (found == NOBODY or _follows(new, sightings[found])):
            found = k
    return found


@step(forceinline=True)
def _follows(a: np.record, b: np.record) -> bool:
    """Position settles a tie, so that the order of arrival never does."""
    if a.mjd != b.mjd:
        return a.mjd > b.mjd
    return a.ra > b.ra if a.ra != b.ra else a.dec > b.dec


@step
def _agree(a: np.record, b: np.record) -> bool:
    return separation(a.ra, a.dec, b.ra, b.dec) <= OTHER_SURVEY_ARCSEC
